# The paper's parameters and priors. The amplitude is at k = 0.05/Mpc: see docs/statistics.md.
Omega_dm:
  prior: {min: 0.002, max: 1.0}
  ref: {dist: norm, loc: 0.196, scale: 0.002}
  proposal: 0.002
  drop: true
  latex: \Omega_\mathrm{dm}
logA:
  prior: {min: -2.5, max: 8.0}
  ref: {dist: norm, loc: 3.02, scale: 0.005}
  proposal: 0.005
  drop: true
  latex: \ln(10^{10} \Delta_\mathcal{R}^2)
omch2: {value: "lambda Omega_dm, H0: Omega_dm * (H0 / 100) ** 2", derived: false}
# The rest stay at their WMAP3 values.
H0: 73.2
ombh2: 0.022504608
ns: 0.958
tau: 0.089
mnu: 0
