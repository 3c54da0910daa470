# DES Y3 cosmic shear with its fiducial scale cuts, TATT alignments and published priors.
# First download DES's own two-point file into the working directory, from the folder
# likelihood/des-y3 of https://github.com/cosmosis-developers/cosmosis-standard-library
#
# This input has been tested only on a stand-in file, so DES's real covariance is untried.
# It leaves out the shear ratios, with which DES tightened its alignments and redshifts.

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: takahashi
      num_massive_neutrinos: 3

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: 2pt_NG_final_2ptunblind_02_24_21_wnz_covupdate.v2.fits
    statistics: [xi_plus, xi_minus]
    sky: curved
    angles: average
    ia_pivot: 0.62
    cuts:  # in arcminutes
      - {statistic: xi_plus, bins: [1, 1], theta_min: 2.475}
      - {statistic: xi_plus, bins: [1, 2], theta_min: 6.217}
      - {statistic: xi_plus, bins: [1, 3], theta_min: 6.217}
      - {statistic: xi_plus, bins: [1, 4], theta_min: 4.938}
      - {statistic: xi_plus, bins: [2, 2], theta_min: 6.217}
      - {statistic: xi_plus, bins: [2, 3], theta_min: 6.217}
      - {statistic: xi_plus, bins: [2, 4], theta_min: 6.217}
      - {statistic: xi_plus, bins: [3, 3], theta_min: 6.217}
      - {statistic: xi_plus, bins: [3, 4], theta_min: 6.217}
      - {statistic: xi_plus, bins: [4, 4], theta_min: 4.938}
      - {statistic: xi_minus, bins: [1, 1], theta_min: 24.75}
      - {statistic: xi_minus, bins: [1, 2], theta_min: 62.169}
      - {statistic: xi_minus, bins: [1, 3], theta_min: 62.169}
      - {statistic: xi_minus, bins: [1, 4], theta_min: 49.383}
      - {statistic: xi_minus, bins: [2, 2], theta_min: 62.169}
      - {statistic: xi_minus, bins: [2, 3], theta_min: 78.266}
      - {statistic: xi_minus, bins: [2, 4], theta_min: 78.266}
      - {statistic: xi_minus, bins: [3, 3], theta_min: 78.266}
      - {statistic: xi_minus, bins: [3, 4], theta_min: 78.266}
      - {statistic: xi_minus, bins: [4, 4], theta_min: 62.169}

params: !defaults common/des_y3

sampler:
  cobaya_copula_wl.FastMCMC: !defaults [common/mcmc, common/proposals/des]  # or mcmc

output: chains/des_y3_shear
