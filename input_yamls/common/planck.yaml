tau:
  prior: {min: 0.01, max: 0.8}
  ref: {dist: norm, loc: 0.054, scale: 0.002}
  proposal: 0.002
  latex: \tau
mnu: 0.06
