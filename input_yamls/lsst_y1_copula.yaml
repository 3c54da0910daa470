# A forecast for a survey like the first year of LSST, with noiseless data.

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      halofit_version: takahashi
      num_massive_neutrinos: 0
      dark_energy_model: ppf  # much faster than the default at high k

likelihood:
  cobaya_copula_wl.CopulaLikelihood:
    survey: lsst_y1

params:
  omch2:
    prior: {min: 0.05, max: 0.25}
    ref: {dist: norm, loc: 0.12, scale: 0.0002}
    proposal: 0.0003
    latex: \Omega_\mathrm{c} h^2
  logA:
    prior: {min: 2, max: 4}
    ref: {dist: norm, loc: 3.060, scale: 0.002}
    proposal: 0.003
    drop: true
    latex: \ln(10^{10} A_\mathrm{s})
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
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
  sigma8:
    latex: \sigma_8
  S8:
    derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"
    latex: S_8

sampler:
  cobaya_copula_wl.FastMCMC: !defaults common/mcmc  # or mcmc

output: chains/lsst_y1_copula
