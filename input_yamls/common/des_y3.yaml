# The priors of Amon et al. (2022) and Secco et al. (2022).
omegam:
  prior: {min: 0.1, max: 0.9}
  ref: {dist: norm, loc: 0.275, scale: 0.005}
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
  prior: {min: 55, max: 91}
  ref: {dist: norm, loc: 70, scale: 1}
  proposal: 3
  latex: H_0
As_1e9:
  prior: {min: 0.5, max: 5}
  ref: {dist: norm, loc: 2.45, scale: 0.05}
  proposal: 0.1
  drop: true
  latex: 10^9 A_\mathrm{s}
ns:
  prior: {min: 0.87, max: 1.07}
  ref: {dist: norm, loc: 0.97, scale: 0.01}
  proposal: 0.04
  latex: n_\mathrm{s}
mnu:
  prior: {min: 0.06, max: 0.6}
  ref: {dist: norm, loc: 0.2, scale: 0.03}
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
# TATT alignments
wl_A_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: -0.4, scale: 0.1}
  proposal: 0.3
  latex: A_1
wl_eta_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 3, scale: 0.5}
  proposal: 2
  latex: \eta_1
wl_A2_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 1.2, scale: 0.1}
  proposal: 0.5
  latex: A_2
wl_eta2_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 3, scale: 0.5}
  proposal: 2
  latex: \eta_2
wl_bias_TA:
  prior: {min: 0, max: 2}
  ref: {dist: norm, loc: 1, scale: 0.2}
  proposal: 0.5
  latex: b_\mathrm{TA}
# Photo-z shifts and shear calibration
wl_dz_1:
  prior: {dist: norm, loc: 0, scale: 0.018}
  ref: {dist: norm, loc: 0, scale: 0.005}
  proposal: 0.016
  latex: \Delta z_1
wl_dz_2:
  prior: {dist: norm, loc: 0, scale: 0.015}
  ref: {dist: norm, loc: 0, scale: 0.004}
  proposal: 0.013
  latex: \Delta z_2
wl_dz_3:
  prior: {dist: norm, loc: 0, scale: 0.011}
  ref: {dist: norm, loc: 0, scale: 0.003}
  proposal: 0.0099
  latex: \Delta z_3
wl_dz_4:
  prior: {dist: norm, loc: 0, scale: 0.017}
  ref: {dist: norm, loc: 0, scale: 0.005}
  proposal: 0.015
  latex: \Delta z_4
wl_m_1:
  prior: {dist: norm, loc: -0.0063, scale: 0.0091}
  ref: {dist: norm, loc: -0.0063, scale: 0.003}
  proposal: 0.0082
  latex: m_1
wl_m_2:
  prior: {dist: norm, loc: -0.0198, scale: 0.0078}
  ref: {dist: norm, loc: -0.0198, scale: 0.002}
  proposal: 0.007
  latex: m_2
wl_m_3:
  prior: {dist: norm, loc: -0.0241, scale: 0.0076}
  ref: {dist: norm, loc: -0.0241, scale: 0.002}
  proposal: 0.0068
  latex: m_3
wl_m_4:
  prior: {dist: norm, loc: -0.0369, scale: 0.0076}
  ref: {dist: norm, loc: -0.0369, scale: 0.002}
  proposal: 0.0068
  latex: m_4
