format: 1
field: shear
band_powers: survey_band_powers.txt
covariance: survey_covariance.npy
sources: survey_sources.txt
area: 12300.0
