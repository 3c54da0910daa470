# The cosmological priors of Hikage et al. (2019). The survey brings its own nuisance priors.
omch2:
  prior: {min: 0.03, max: 0.7}
  ref: {dist: norm, loc: 0.08, scale: 0.004}
  proposal: 0.005
  latex: \Omega_\mathrm{c} h^2
ombh2:
  prior: {min: 0.019, max: 0.026}
  ref: {dist: norm, loc: 0.0225, scale: 0.0007}
  proposal: 0.002
  latex: \Omega_\mathrm{b} h^2
H0:
  prior: {min: 60, max: 90}
  ref: {dist: norm, loc: 78, scale: 2}
  proposal: 3
  latex: H_0
logA:
  prior: {min: 1.5, max: 6}
  ref: {dist: norm, loc: 4.0, scale: 0.1}
  proposal: 0.1
  drop: true
  latex: \ln(10^{10} A_\mathrm{s})
ns:
  prior: {min: 0.87, max: 1.07}
  ref: {dist: norm, loc: 0.97, scale: 0.02}
  proposal: 0.04
  latex: n_\mathrm{s}
mnu: 0
