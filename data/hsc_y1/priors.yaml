# The nuisance model of Hikage et al. (2019). Each name gets the likelihood's prefix.
A_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 0.5, scale: 0.3}
  proposal: 0.5
  latex: A_\mathrm{IA}
eta_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 0, scale: 1}
  proposal: 2
  latex: \eta_\mathrm{IA}
dz_1:
  prior: {dist: norm, loc: 0, scale: 0.0285}
  ref: {dist: norm, loc: 0, scale: 0.01}
  proposal: 0.025
  latex: \Delta z_1
dz_2:
  prior: {dist: norm, loc: 0, scale: 0.0135}
  ref: {dist: norm, loc: 0, scale: 0.005}
  proposal: 0.012
  latex: \Delta z_2
dz_3:
  prior: {dist: norm, loc: 0, scale: 0.0383}
  ref: {dist: norm, loc: 0, scale: 0.01}
  proposal: 0.03
  latex: \Delta z_3
dz_4:
  prior: {dist: norm, loc: 0, scale: 0.0376}
  ref: {dist: norm, loc: 0, scale: 0.01}
  proposal: 0.03
  latex: \Delta z_4
m:
  prior: {dist: norm, loc: 0, scale: 0.01}
  ref: {dist: norm, loc: 0, scale: 0.005}
  proposal: 0.01
  latex: \Delta m
psf_alpha:
  prior: {dist: norm, loc: 0.0573, scale: 0.0179}
  ref: {dist: norm, loc: 0.0573, scale: 0.01}
  proposal: 0.018
  latex: \tilde{\alpha}
psf_beta:
  prior: {dist: norm, loc: -1.216, scale: 0.743}
  ref: {dist: norm, loc: -1.2, scale: 0.3}
  proposal: 0.7
  latex: \tilde{\beta}
