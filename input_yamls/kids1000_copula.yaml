# KiDS-1000 cosmic shear with its published model, copula likelihood.
# First fetch the data: cobaya-install input_yamls/kids1000_copula.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: mead2016

likelihood:
  cobaya_copula_wl.CopulaLikelihood:
    survey: kids1000

params: !defaults common/kids1000

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/kids1000_copula
