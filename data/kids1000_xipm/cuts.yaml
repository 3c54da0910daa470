# The scale cut of Asgari et al. (2021), in arcminutes.
- {statistic: xi_minus, theta_min: 4}
