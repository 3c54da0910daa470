# The 2000 square degree survey of Sato, Ichiki & Takeuchi (2010). To regenerate it:
#   copula-wl forecast data/sato2010_2000deg2/recipe.yaml data/sato2010_2000deg2 --force
area: 2000
patch_area: 25
modes: lattice
bands: {ell_min: 7.5887442, ell_max: 1244.7203, number: 17}  # centred on 72 exp(0.3 i)
sources: 1.0
shape_noise: 0
cosmology:  # WMAP3: Omega_dm 0.196, Omega_b 0.042, h 0.732
  H0: 73.2
  ombh2: 0.022504608
  omch2: 0.105021504
  As: 20.45e-10  # at k = 0.05/Mpc; the paper misprints the pivot as 0.002/Mpc
  ns: 0.958
  tau: 0.089
  mnu: 0
  num_massive_neutrinos: 0
  halofit_version: original
