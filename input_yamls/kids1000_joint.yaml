# The KiDS half of the joint DES Y3 + KiDS-1000 analysis, with that analysis's model.
# First fetch the data: cobaya-install input_yamls/kids1000_joint.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: mead2020_feedback
      neutrino_hierarchy: normal

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: kids1000_joint

params: !defaults common/des_y3_kids1000

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/kids1000_joint
