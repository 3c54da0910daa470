theory:
  cobaya_copula_wl.FastCAMB:
    tolerance: null
    reach: 25
    max_runs: null
    version: 2.1.0+be561449cafe
    path: null
    speed: 0.3
    stop_at_error: false
    extra_args: null
    ignore_obsolete: false
    external_primordial_pk: false
    use_non_linear_ratio: false
    renames:
      omegabh2: ombh2
      omegach2: omch2
      omegal: omega_de
      omegak: omk
      yhe: YHe
      yheused: YHe
      YpBBN: Y_p
    input_params:
    - ombh2
    - omch2
    - H0
    output_params: []
likelihood:
  distance:
    type: []
    speed: -1
    stop_at_error: false
    version: null
    external: 'lambda _self: -((_self.provider.get_comoving_radial_distance([2.0])[0]
      - 5300) / 50) ** 2'
    requires:
      comoving_radial_distance:
        z:
        - 2.0
    input_params: []
    output_params: []
params:
  ombh2:
    prior:
      min: 0.01
      max: 0.04
    ref: 0.022
    proposal: 0.005
    renames:
    - omegabh2
  omch2:
    prior:
      min: 0.05
      max: 0.2
    ref: 0.11
    proposal: 0.005
    renames:
    - omegach2
  H0:
    value: 70
sampler:
  mcmc:
    sampler_type: mcmc
    supports_periodic_params: true
    burn_in: 0
    max_tries: 40d
    covmat: null
    covmat_params: null
    proposal_scale: 2.4
    output_every: 60s
    learn_every: 40d
    temperature: 1
    learn_proposal: true
    learn_proposal_Rminus1_max: 2.0
    learn_proposal_Rminus1_max_early: 30.0
    learn_proposal_Rminus1_min: 0.0
    max_samples: 30
    Rminus1_stop: 0.01
    Rminus1_cl_stop: 0.2
    Rminus1_cl_level: 0.95
    Rminus1_single_split: 4
    measure_speeds: false
    oversample_power: 0.4
    oversample_thin: true
    drag: false
    blocking:
    - - 1
      - - ombh2
    - - 1
      - - omch2
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: mine
version: 3.6.2
