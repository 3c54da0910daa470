"""The largest survey that is accepted. Beyond these, memory or the theory gives out."""

MAX_POINTS = 25_000
MAX_BINS = 50
MAX_ELL = 1e6
MIN_ANGLE, MAX_ANGLE = 0.05, 5400.0  # arcminutes
MAX_REDSHIFT = 20.0
