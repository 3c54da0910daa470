# The path of a survey file or a SACC file, or a built-in survey: sato2010_25deg2,
# sato2010_2000deg2, lsst_y1, hsc_y1 or kids1000.
survey:
# A table of band powers, such as `copula-wl mock` writes, to replace the survey's measured values.
data:
# Keep only the bands whose centres lie in this range.
ell_min:
ell_max:
# Cuts for single pairs of bins, like [{bins: [1, 2], ell_max: 1000}].
cuts:
# The noise, if the survey does not give it: {sigma_e: per component, n_gal: per square arcminute},
# each one number or one for each bin; or 0. Only the copula uses it.
shape_noise:
# The cosmology for which the covariance holds, under CAMB's names, if the survey gives no fiducial
# signal. Only the copula uses it.
fiducial:
# Your own effects, like [my_module.MyEffect]: subclasses of cobaya_copula_wl.Systematic.
systematics:
# Begins the names of the goodness of fit (wl_chi2) and of the nuisance parameters, which have no
# effect when absent. Give each survey its own. The parameters are:
#   alignments: wl_A_IA, wl_eta_IA, wl_A_IA_1...; and for TATT wl_A2_IA, wl_eta2_IA, wl_bias_TA
#   photo-z: wl_dz_1..., wl_stretch_1...;  shear bias: wl_m_1..., wl_m, wl_c;  baryons: wl_A_mod
prefix: wl_
# P(k) is a power law beyond this, in 1/Mpc. By default it follows from the survey.
k_max:
speed: 5000
