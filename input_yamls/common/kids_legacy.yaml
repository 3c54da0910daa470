# The cosmological priors of Wright et al. (2025). The survey brings its own nuisance priors.
omch2:
  prior: {min: 0.051, max: 0.255}
  ref: {dist: norm, loc: 0.116, scale: 0.01}
  proposal: 0.02
  latex: \Omega_\mathrm{c} h^2
ombh2:
  prior: {min: 0.019, max: 0.026}
  ref: {dist: norm, loc: 0.0225, scale: 0.0007}
  proposal: 0.002
  latex: \Omega_\mathrm{b} h^2
H0:
  prior: {min: 64, max: 82}
  ref: {dist: norm, loc: 69, scale: 2}
  proposal: 4
  latex: H_0
S8:
  prior: {min: 0.5, max: 1}
  ref: {dist: norm, loc: 0.813, scale: 0.01}
  proposal: 0.015
  drop: true
  latex: S_8
ns:
  prior: {min: 0.84, max: 1.1}
  ref: {dist: norm, loc: 1.03, scale: 0.02}
  proposal: 0.05
  latex: n_\mathrm{s}
HMCode_logT_AGN:
  prior: {min: 7.3, max: 8.3}
  ref: {dist: norm, loc: 7.6, scale: 0.1}
  proposal: 0.25
  latex: \log_{10} T_\mathrm{AGN}
mnu: 0.06
sigma8:
  value: "lambda S8, omch2, ombh2, mnu, H0: S8 * (H0 / 100) * (0.3 / (omch2 + ombh2 + mnu / 93.14)) ** 0.5"
  latex: \sigma_8
omegam:
  latex: \Omega_\mathrm{m}
