# KiDS-1000 COSEBIs with their published model.
# First fetch the data: cobaya-install input_yamls/kids1000_cosebis.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: mead2016

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: kids1000_cosebis
    k_max: 10  # CAMB is faster than at the default, and chi-square moves by 0.02 or less

params: !defaults common/kids1000

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/kids1000_cosebis
