# The DES half of the joint DES Y3 + KiDS-1000 analysis, with that analysis's model.
# It is not the data vector of DES Y3's own release: for that, see des_y3_shear.yaml.
# First fetch the data: cobaya-install input_yamls/des_y3_joint.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: mead2020_feedback
      neutrino_hierarchy: normal

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: des_y3_joint

params: !defaults common/des_y3_kids1000

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/des_y3_joint
