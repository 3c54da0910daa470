# The path of a survey file, a SACC file or a CosmoSIS two-point file. Or a built-in survey:
#   band powers: sato2010_25deg2, sato2010_2000deg2, lsst_y1, hsc_y1, kids1000
#   xi+/- or COSEBIs: kids1000_xipm, kids1000_cosebis, kids_legacy,
#   des_y1_shear, des_y3_joint, kids1000_joint
survey:
# A table of data, such as `copula-wl mock` writes, to replace the survey's measured values.
data:
# standard: the density of the data. sato2010: data and theory swapped, to reproduce the paper.
convention: standard
# wishart suits unmasked band powers, whose matrices are positive definite. power takes any values:
# masked band powers, xi+/- and COSEBIs. auto tells which from the windows and the covariance.
form: auto
# Of the Wishart form: gamma, as in the paper, or lognormal, which has a heavier tail.
marginal: gamma
# With noise or several bins, integrate over an amplitude of the signal that all bands share, so
# that the errors which it causes follow the signal and not the noise.
common_mode: true
# Which statistics to use: one or a list of cl, xi_plus, xi_minus and cosebis; or all.
statistics:
# The angular range of COSEBIs in arcminutes, like [2, 300], if their file does not record it.
cosebis_range:
# Source bins to leave out, with every pair that they are in, like [1].
drop_bins:
# Keep only the bands whose centres lie in this range.
ell_min:
ell_max:
# Scale cuts, like [{statistic: xi_minus, bins: [1, 2], theta_min: 24.75}], with limits on ell,
# theta (in arcminutes) or the COSEBIs' n. Or the path of a CosmoSIS .ini file.
cuts:
# curved or flat. By default the survey's own, or else curved.
sky:
# For xi+/-: average over each bin's area, or centre. By default the survey's own, or else average
# where the bins have edges.
angles:
# The redshift at which the alignments have the amplitude wl_A_IA. By default the survey's own, or
# else 0.62.
ia_pivot:
# The noise, if the survey does not give it: {sigma_e: per component, n_gal: per square arcminute},
# each one number or one for each bin; or 0. Only the copula uses it.
shape_noise:
# Where the covariance holds, in place of the survey's fiducial signal: a cosmology under CAMB's
# names, or best_fit for the Gaussian best fit to this survey. Only the copula uses it.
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
