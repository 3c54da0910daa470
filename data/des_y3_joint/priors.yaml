# The DES nuisance model of DES and KiDS (2023). Each name gets the likelihood's prefix.
A_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 0.3, scale: 0.1}
  proposal: 0.3
  latex: A_\mathrm{IA}^\mathrm{DES}
eta_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 2, scale: 0.5}
  proposal: 2
  latex: \eta_\mathrm{IA}^\mathrm{DES}
dz_1:
  prior: {dist: norm, loc: 0, scale: 0.018}
  ref: {dist: norm, loc: 0, scale: 0.005}
  proposal: 0.016
  latex: \Delta z_1^\mathrm{DES}
dz_2:
  prior: {dist: norm, loc: 0, scale: 0.015}
  ref: {dist: norm, loc: 0, scale: 0.004}
  proposal: 0.013
  latex: \Delta z_2^\mathrm{DES}
dz_3:
  prior: {dist: norm, loc: 0, scale: 0.011}
  ref: {dist: norm, loc: 0, scale: 0.003}
  proposal: 0.0099
  latex: \Delta z_3^\mathrm{DES}
dz_4:
  prior: {dist: norm, loc: 0, scale: 0.017}
  ref: {dist: norm, loc: 0, scale: 0.005}
  proposal: 0.015
  latex: \Delta z_4^\mathrm{DES}
m_1:
  prior: {dist: norm, loc: -0.0063, scale: 0.0091}
  ref: {dist: norm, loc: -0.0063, scale: 0.003}
  proposal: 0.0082
  latex: m_1^\mathrm{DES}
m_2:
  prior: {dist: norm, loc: -0.0198, scale: 0.0078}
  ref: {dist: norm, loc: -0.0198, scale: 0.002}
  proposal: 0.007
  latex: m_2^\mathrm{DES}
m_3:
  prior: {dist: norm, loc: -0.0241, scale: 0.0076}
  ref: {dist: norm, loc: -0.0241, scale: 0.002}
  proposal: 0.0068
  latex: m_3^\mathrm{DES}
m_4:
  prior: {dist: norm, loc: -0.0369, scale: 0.0076}
  ref: {dist: norm, loc: -0.0369, scale: 0.002}
  proposal: 0.0068
  latex: m_4^\mathrm{DES}
