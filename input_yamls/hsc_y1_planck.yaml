# HSC Y1 cosmic shear (copula likelihood) with Planck 2018.
# First fetch the data: cobaya-install input_yamls/hsc_y1_planck.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: mead2016
      bbn_predictor: PArthENoPE_880.2_standard.dat
      lens_potential_accuracy: 1
      recfast_approx_model: planck
      num_massive_neutrinos: 1
      nnu: 3.044

likelihood:
  cobaya_copula_wl.CopulaLikelihood:
    survey: hsc_y1
  planck_2018_highl_plik.TTTEEE_lite_native:
  planck_2018_lowl.EE:
  planck_2018_lensing.native:

params: !defaults [common/cmb, common/planck, common/amplitude, common/derived]

sampler:
  cobaya_copula_wl.FastMCMC: !defaults [common/mcmc, common/proposals/planck]  # or mcmc

output: chains/hsc_y1_planck
