# The nuisance model of Asgari et al. (2021) for COSEBIs. Each name gets the likelihood's prefix.
A_IA:
  prior: {min: -6, max: 6}
  ref: {dist: norm, loc: 0.3, scale: 0.2}
  proposal: 0.3
  latex: A_\mathrm{IA}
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
  latex: u_1
dz_mode_2:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_2
dz_mode_3:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_3
dz_mode_4:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_4
dz_mode_5:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_5
