# The cosmological priors of Troxel et al. (2018). The survey brings its own nuisance priors.
omegam:
  prior: {min: 0.1, max: 0.9}
  ref: {dist: norm, loc: 0.3, scale: 0.005}
  proposal: 0.01
  drop: true
  latex: \Omega_\mathrm{m}
omegab:
  prior: {min: 0.03, max: 0.07}
  ref: {dist: norm, loc: 0.048, scale: 0.002}
  proposal: 0.008
  drop: true
  latex: \Omega_\mathrm{b}
H0:
  prior: {min: 55, max: 90}
  ref: {dist: norm, loc: 70, scale: 1}
  proposal: 3
  latex: H_0
As_1e9:
  prior: {min: 0.5, max: 5}
  ref: {dist: norm, loc: 2.35, scale: 0.05}
  proposal: 0.1
  drop: true
  latex: 10^9 A_\mathrm{s}
ns:
  prior: {min: 0.87, max: 1.07}
  ref: {dist: norm, loc: 1.0, scale: 0.01}
  proposal: 0.04
  latex: n_\mathrm{s}
# In eV. The published range is 0.0006 to 0.01 in Omega_nu h^2.
mnu:
  prior: {min: 0.056, max: 0.93}
  ref: {dist: norm, loc: 0.45, scale: 0.03}
  proposal: 0.1
  latex: \sum m_\nu
ombh2: {value: "lambda omegab, H0: omegab * (H0 / 100) ** 2", derived: false}
omch2:
  value: "lambda omegam, omegab, mnu, H0: (omegam - omegab) * (H0 / 100) ** 2 - mnu / 93.14"
  derived: false
As: {value: "lambda As_1e9: 1e-9 * As_1e9", derived: false}
sigma8:
  latex: \sigma_8
S8:
  derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"
  latex: S_8
