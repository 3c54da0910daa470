omegam:
  latex: \Omega_\mathrm{m}
sigma8:
  latex: \sigma_8
S8:
  derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"
  latex: S_8
