# The joint DES Y3 + KiDS-1000 analysis: two independent surveys with one cosmology.
# First fetch the data: cobaya-install input_yamls/des_y3_kids1000.yaml -p packages --skip-global
# For what to cite: cobaya-bib cobaya_copula_wl.GaussianLikelihood

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: mead2020_feedback
      neutrino_hierarchy: normal

likelihood:
  des:
    class: cobaya_copula_wl.GaussianLikelihood
    survey: des_y3_joint
    prefix: des_
  kids:
    class: cobaya_copula_wl.GaussianLikelihood
    survey: kids1000_joint
    prefix: kids_

params: !defaults common/des_y3_kids1000

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/des_y3_kids1000
