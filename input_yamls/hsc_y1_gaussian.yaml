# HSC Y1 cosmic shear with its published model, Gaussian likelihood.
# First fetch the data: cobaya-install input_yamls/hsc_y1_gaussian.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: takahashi
      num_massive_neutrinos: 0

likelihood:
  cobaya_copula_wl.GaussianLikelihood:
    survey: hsc_y1

params: !defaults [common/hsc_y1, common/amplitude, common/derived]

sampler:
  cobaya_copula_wl.FastMCMC: !defaults [common/mcmc, common/proposals/hsc_y1]  # or mcmc

output: chains/hsc_y1_gaussian
