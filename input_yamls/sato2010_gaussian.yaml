# Sato, Ichiki & Takeuchi (2010), Figure 1: 25 square degrees alone, Gaussian likelihood.

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args: !defaults common/smith2003

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: sato2010_25deg2

params: !defaults [common/sato2010, common/amplitude, common/derived]

sampler:
  cobaya_copula_wl.FastMCMC: !defaults [common/mcmc, common/proposals/sato2010]  # or mcmc

output: chains/sato2010_gaussian
