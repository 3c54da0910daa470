theory:
  cobaya_copula_wl.FastCAMB:
likelihood:
  distance:
    external: "lambda _self: -((_self.provider.get_comoving_radial_distance([2.0])[0] - 5300) / 50) ** 2"
    requires: {comoving_radial_distance: {z: [2.0]}}
params:
  ombh2: {prior: {min: 0.01, max: 0.04}, ref: 0.022, proposal: 0.005}
  omch2: {prior: {min: 0.05, max: 0.2}, ref: 0.11, proposal: 0.005}
  H0: 70
sampler:
  mcmc: {max_samples: 30, seed: 1, measure_speeds: false}
output: chains/mine
