As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
