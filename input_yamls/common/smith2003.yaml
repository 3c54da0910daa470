halofit_version: original
num_massive_neutrinos: 0
# WMAP cannot see the nonlinear part of CMB lensing.
lens_potential_accuracy: 0
