format: 1
field: convergence
sources:
- 1.0
band_powers: survey_band_powers.txt
covariance: survey_covariance.txt
windows: survey_windows.txt
area: 25.0
