# DES Y1 cosmic shear with its published model.
# First fetch the data: cobaya-install input_yamls/des_y1_shear.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: takahashi
      num_massive_neutrinos: 3

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: des_y1_shear

params: !defaults common/des_y1

sampler:
  cobaya_copula_wl.FastMCMC: !defaults [common/mcmc, common/proposals/des]  # or mcmc

output: chains/des_y1_shear
