w:
  prior: {min: -6, max: 0}
  ref: {dist: norm, loc: -1, scale: 0.01}
  proposal: 0.01
  latex: w
