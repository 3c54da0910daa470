# Cobaya's own DES Y1 3x2pt likelihood, as cobaya-cosmo-generator writes it with DES's priors, and
# with sigma8 and S8 added. Only the names of the theory and the sampler are ours.
# First fetch the data: cobaya-install input_yamls/cobaya_des_y1.yaml -p packages --skip-global

theory:
  cobaya_copula_wl.FastCAMB:  # or camb
    extra_args:
      lens_potential_accuracy: 1
      num_massive_neutrinos: 1
      nnu: 3.044

likelihood:
  des_y1.joint:  # or des_y1.shear

params:
  As_1e9:
    prior: {min: 0.5, max: 5}
    ref: {dist: norm, loc: 2.1, scale: 0.5}
    proposal: 0.25
    latex: 10^9 A_\mathrm{s}
    drop: true
    renames: A
  As:
    value: "lambda As_1e9: 1e-9 * As_1e9"
    latex: A_\mathrm{s}
  ns:
    prior: {min: 0.87, max: 1.07}
    ref: {dist: norm, loc: 0.965, scale: 0.05}
    proposal: 0.002
    latex: n_\mathrm{s}
  H0:
    prior: {min: 55, max: 91}
    ref: {dist: norm, loc: 67, scale: 2}
    proposal: 2
    latex: H_0
  omegab:
    prior: {min: 0.03, max: 0.07}
    ref: {dist: norm, loc: 0.0495, scale: 0.004}
    proposal: 0.004
    latex: \Omega_\mathrm{b}
    drop: true
  omegam:
    prior: {min: 0.1, max: 0.9}
    ref: {dist: norm, loc: 0.316, scale: 0.02}
    proposal: 0.02
    latex: \Omega_\mathrm{m}
    drop: true
  ombh2:
    value: "lambda omegab, H0: omegab*(H0/100)**2"
    latex: \Omega_\mathrm{b} h^2
  omch2:
    value: "lambda omegam, omegab, mnu, H0: (omegam-omegab)*(H0/100)**2-(mnu*(3.044/3)**0.75)/94.0708"
    latex: \Omega_\mathrm{c} h^2
  omegamh2:
    derived: "lambda omegam, H0: omegam*(H0/100)**2"
    latex: \Omega_\mathrm{m} h^2
  mnu: 0.06
  omega_de:
    latex: \Omega_\Lambda
  YHe: 0.245341
  sigma8:
    latex: \sigma_8
  S8:
    derived: "lambda sigma8, omegam: sigma8*(omegam/0.3)**0.5"
    latex: S_8

sampler:
  cobaya_copula_wl.FastMCMC:  # or mcmc
    drag: true
    oversample_power: 0.4
    proposal_scale: 1.9
    covmat: auto
    Rminus1_stop: 0.01
    Rminus1_cl_stop: 0.2

output: chains/cobaya_des_y1
