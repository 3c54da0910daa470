# A survey like the first year of LSST, in five bins. To regenerate it:
#   copula-wl forecast data/lsst_y1/recipe.yaml data/lsst_y1 --force
area: 12300
field: shear
bands: {ell_min: 20, ell_max: 3000, number: 15}
sources: {z0: 0.13, alpha: 2, beta: 0.78, bins: 5, sigma_z: 0.05}
shape_noise: {sigma_e: 0.26, n_gal: 2}  # in each bin
cosmology:
  H0: 67.3
  ombh2: 0.0222
  omch2: 0.12
  sigma8: 0.83
  ns: 0.965
  mnu: 0
  num_massive_neutrinos: 0
  halofit_version: takahashi
