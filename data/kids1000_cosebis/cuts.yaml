# Asgari et al. (2021) use the first five of the file's twenty modes.
- {statistic: cosebis, n_max: 5}
