# KiDS-Legacy COSEBIs with their published model.
# First fetch the data: cobaya-install input_yamls/kids_legacy.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: mead2020_feedback

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: kids_legacy

params: !defaults common/kids_legacy

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/kids_legacy
