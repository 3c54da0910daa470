# A forecast for a survey like the first year of LSST, with noiseless data.

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: takahashi
      num_massive_neutrinos: 0

likelihood:
  cobaya_copula_wl.CopulaLikelihood:
    survey: lsst_y1

params:
  omch2:
    prior: {min: 0.05, max: 0.25}
    ref: {dist: norm, loc: 0.12, scale: 0.0002}
    proposal: 0.0003
    latex: \Omega_\mathrm{c} h^2
  sigma8:
    prior: {min: 0.5, max: 1.2}
    ref: {dist: norm, loc: 0.83, scale: 0.001}
    proposal: 0.001
    latex: \sigma_8
  w:
    prior: {min: -2, max: -0.33}
    ref: {dist: norm, loc: -1, scale: 0.01}
    proposal: 0.01
    latex: w
  wl_A_IA:
    prior: {min: -5, max: 5}
    ref: {dist: norm, loc: 0, scale: 0.01}
    proposal: 0.02
    latex: A_\mathrm{IA}
  H0: 67.3
  ombh2: 0.0222
  ns: 0.965
  mnu: 0
  omegam:
    latex: \Omega_\mathrm{m}
  S8:
    derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"
    latex: S_8

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/lsst_y1_copula
