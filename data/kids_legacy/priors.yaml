# The nuisance model of Wright et al. (2025). Each name gets the likelihood's prefix.
# Alignments follow each bin's red fraction and halo mass.
IA_mass: 1
# KiDS's code scaled the GI term of a bin with itself twice. Set this to 0 to scale it once.
IA_mass_twice: 1
# The correlated errors of their amplitude, their slope with mass and the six masses.
IA_mass_mode_1:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_1
IA_mass_mode_2:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_2
IA_mass_mode_3:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_3
IA_mass_mode_4:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_4
IA_mass_mode_5:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_5
IA_mass_mode_6:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_6
IA_mass_mode_7:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_7
IA_mass_mode_8:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: v_8
# The calibrated offsets of the redshift distributions (true minus estimated),
dz_1: 0.025825
dz_2: -0.013467
dz_3: 0.001512
dz_4: -0.008221
dz_5: 0.011414
dz_6: 0.054283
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
dz_mode_6:
  prior: {dist: norm, loc: 0, scale: 1}
  ref: {dist: norm, loc: 0, scale: 0.3}
  proposal: 0.9
  latex: u_6
