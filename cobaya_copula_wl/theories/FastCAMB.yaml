# FastCAMB takes the `extra_args`, `renames` and `path` of `camb` (see `cobaya-doc camb`), and these.

# The rms error in chi-square over the posterior that training must reach.
# By default 0.05, though with one or two cosmological parameters it first tries for 0.01.
tolerance:
# The surrogate is trained up to this chi-square above the best. Beyond it, the real CAMB runs
# where a value is needed.
reach: 25
# Training gives up after this many runs of CAMB. By default 250 for each cosmological parameter,
# and 250 more.
max_runs:
