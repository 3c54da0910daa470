# Flat LCDM from the WMAP3 temperature spectrum alone.
# First fetch the data: cobaya-install input_yamls/wmap3.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args: !defaults common/smith2003

likelihood:
  cobaya_copula_wl.WMAP:
    release: 3

params: !defaults [common/cmb, common/wmap3, common/amplitude, common/derived]

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/wmap3
