# This prior stands in for WMAP's polarisation.
tau:
  prior: {dist: truncnorm, loc: 0.089, scale: 0.030, a: -2.6, b: 6}
  ref: {dist: norm, loc: 0.085, scale: 0.005}
  proposal: 0.005
  latex: \tau
mnu: 0
