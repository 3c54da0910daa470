# Sato, Ichiki & Takeuchi (2010), Figure 3: 2000 square degrees with WMAP3, copula likelihood.
# First fetch the data: cobaya-install input_yamls/sato2010_2000deg2_wmap3_copula.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args: !defaults common/smith2003

likelihood:
  cobaya_copula_wl.CopulaLikelihood:
    survey: sato2010_2000deg2
  cobaya_copula_wl.WMAP:
    release: 3

params: !defaults [common/sato2010, common/sato2010_w, common/amplitude, common/derived]

sampler:
  cobaya_copula_wl.FastMCMC: !defaults [common/mcmc, common/proposals/sato2010_2000deg2_wmap3]  # or mcmc

output: chains/sato2010_2000deg2_wmap3_copula
