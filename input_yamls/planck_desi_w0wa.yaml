# Planck 2018 and DESI DR2 with w0-wa dark energy, as cobaya-cosmo-generator writes it, but with
# S8, and the Planck likelihoods that need no compiler. Only the names of the theory and the sampler
# are ours.
# First fetch the data: cobaya-install input_yamls/planck_desi_w0wa.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      lens_potential_accuracy: 1
      dark_energy_model: ppf
      num_massive_neutrinos: 1
      nnu: 3.044
      theta_H0_range: [20, 100]

likelihood:
  planck_2018_highl_plik.TTTEEE_lite_native:
  planck_2018_lowl.EE:
  planck_2018_lensing.native:
  bao.desi_dr2:

params:
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.05, scale: 0.001}
    proposal: 0.001
    latex: \log(10^{10} A_\mathrm{s})
    drop: true
  As:
    value: "lambda logA: 1e-10*np.exp(logA)"
    latex: A_\mathrm{s}
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.965, scale: 0.004}
    proposal: 0.002
    latex: n_\mathrm{s}
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.04109, scale: 0.0004}
    proposal: 0.0002
    latex: 100\theta_\mathrm{MC}
    drop: true
    renames: theta
  cosmomc_theta:
    value: "lambda theta_MC_100: 1.e-2*theta_MC_100"
    derived: false
  H0:
    latex: H_0
    min: 20
    max: 100
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.0224, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.001}
    proposal: 0.0005
    latex: \Omega_\mathrm{c} h^2
  omegam:
    latex: \Omega_\mathrm{m}
  omegamh2:
    derived: "lambda omegam, H0: omegam*(H0/100)**2"
    latex: \Omega_\mathrm{m} h^2
  mnu: 0.06
  w:
    prior: {min: -3, max: 1}
    ref: {dist: norm, loc: -0.99, scale: 0.02}
    proposal: 0.02
    latex: w_{0,\mathrm{DE}}
  wa:
    prior: {min: -3, max: 2}
    ref: {dist: norm, loc: 0, scale: 0.05}
    proposal: 0.05
    latex: w_{a,\mathrm{DE}}
  YHe:
    latex: Y_\mathrm{P}
  Y_p:
    latex: Y_P^\mathrm{BBN}
  DHBBN:
    derived: "lambda DH: 10**5*DH"
    latex: 10^5 \mathrm{D}/\mathrm{H}
  tau:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.055, scale: 0.006}
    proposal: 0.003
    latex: \tau_\mathrm{reio}
  zrei:
    latex: z_\mathrm{re}
  sigma8:
    latex: \sigma_8
  S8:
    derived: "lambda sigma8, omegam: sigma8*(omegam/0.3)**0.5"
    latex: S_8
  s8h5:
    derived: "lambda sigma8, H0: sigma8*(H0*1e-2)**(-0.5)"
    latex: \sigma_8/h^{0.5}
  s8omegamp5:
    derived: "lambda sigma8, omegam: sigma8*omegam**0.5"
    latex: \sigma_8 \Omega_\mathrm{m}^{0.5}
  s8omegamp25:
    derived: "lambda sigma8, omegam: sigma8*omegam**0.25"
    latex: \sigma_8 \Omega_\mathrm{m}^{0.25}
  A:
    derived: "lambda As: 1e9*As"
    latex: 10^9 A_\mathrm{s}
  clamp:
    derived: "lambda As, tau: 1e9*As*np.exp(-2*tau)"
    latex: 10^9 A_\mathrm{s} e^{-2\tau}
  age:
    latex: '{\rm{Age}}/\mathrm{Gyr}'
  rdrag:
    latex: r_\mathrm{drag}

sampler:
  cobaya_copula_wl.FastMCMC:  # or mcmc
    drag: true
    oversample_power: 0.4
    proposal_scale: 1.9
    covmat: auto
    Rminus1_stop: 0.01
    Rminus1_cl_stop: 0.2

output: chains/planck_desi_w0wa
