covmat_params: [Omega_dm, logA]
covmat:
  - [6.4969e-02, -3.4256e-01]
  - [-3.4256e-01, 2.0453e+00]
