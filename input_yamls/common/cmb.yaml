# Flat LCDM for a CMB fit, but for tau, whose prior depends on the data.
ombh2:
  prior: {min: 0.005, max: 0.1}
  ref: {dist: norm, loc: 0.0224, scale: 0.0001}
  proposal: 0.0001
  latex: \Omega_\mathrm{b} h^2
omch2:
  prior: {min: 0.001, max: 0.99}
  ref: {dist: norm, loc: 0.119, scale: 0.001}
  proposal: 0.0005
  latex: \Omega_\mathrm{c} h^2
theta_MC_100:
  prior: {min: 0.5, max: 10}
  ref: {dist: norm, loc: 1.041, scale: 0.0003}
  proposal: 0.0002
  drop: true
  latex: 100 \theta_\mathrm{MC}
cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
logA:
  prior: {min: 1.61, max: 3.91}
  ref: {dist: norm, loc: 3.04, scale: 0.003}
  proposal: 0.002
  drop: true
  latex: \ln(10^{10} A_\mathrm{s})
ns:
  prior: {min: 0.8, max: 1.2}
  ref: {dist: norm, loc: 0.967, scale: 0.004}
  proposal: 0.002
  latex: n_\mathrm{s}
H0: {latex: H_0}
