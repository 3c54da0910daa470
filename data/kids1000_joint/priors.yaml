# The KiDS nuisance model of DES and KiDS (2023). Each name gets the likelihood's prefix.
A_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 1.0, scale: 0.2}
  proposal: 0.5
  latex: A_\mathrm{IA}^\mathrm{KiDS}
eta_IA:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 3, scale: 0.5}
  proposal: 2
  latex: \eta_\mathrm{IA}^\mathrm{KiDS}
# The calibrated offsets of the redshift distributions (true minus estimated),
dz_1: 0
dz_2: -0.002
dz_3: -0.013
dz_4: -0.011
dz_5: 0.006
# and their correlated errors: unit normals that multiply the Cholesky factor of their covariance.
dz_mode_1:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_1^\mathrm{KiDS}
dz_mode_2:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_2^\mathrm{KiDS}
dz_mode_3:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_3^\mathrm{KiDS}
dz_mode_4:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_4^\mathrm{KiDS}
dz_mode_5:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_5^\mathrm{KiDS}
