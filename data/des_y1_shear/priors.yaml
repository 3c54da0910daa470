# The nuisance model of Troxel et al. (2018). Each name gets the likelihood's prefix.
A_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 1.1, scale: 0.2}
  proposal: 0.5
  latex: A_\mathrm{IA}
eta_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 2.5, scale: 0.5}
  proposal: 1.5
  latex: \eta_\mathrm{IA}
dz_1:
  prior: {dist: norm, loc: -0.001, scale: 0.016}
  ref: {dist: norm, loc: -0.001, scale: 0.005}
  proposal: 0.014
  latex: \Delta z_1
dz_2:
  prior: {dist: norm, loc: -0.019, scale: 0.013}
  ref: {dist: norm, loc: -0.019, scale: 0.004}
  proposal: 0.012
  latex: \Delta z_2
dz_3:
  prior: {dist: norm, loc: 0.009, scale: 0.011}
  ref: {dist: norm, loc: 0.009, scale: 0.003}
  proposal: 0.0099
  latex: \Delta z_3
dz_4:
  prior: {dist: norm, loc: -0.018, scale: 0.022}
  ref: {dist: norm, loc: -0.018, scale: 0.007}
  proposal: 0.02
  latex: \Delta z_4
m_1:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  ref: {dist: norm, loc: 0.012, scale: 0.007}
  proposal: 0.021
  latex: m_1
m_2:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  ref: {dist: norm, loc: 0.012, scale: 0.007}
  proposal: 0.021
  latex: m_2
m_3:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  ref: {dist: norm, loc: 0.012, scale: 0.007}
  proposal: 0.021
  latex: m_3
m_4:
  prior: {dist: norm, loc: 0.012, scale: 0.023}
  ref: {dist: norm, loc: 0.012, scale: 0.007}
  proposal: 0.021
  latex: m_4
