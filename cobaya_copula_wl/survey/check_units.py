"""Whether the values, covariance, fiducial and noise are in the same units, and in lensing's.

C_ell and D_ell = ell (ell + 1) C_ell / 2 pi differ by 100 at ell = 25 and by 160,000 at 1000, so
the limits here can lie far from any honest survey. Each is applied to the median row.
"""

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .evidence import Evidence, middle

# This many times off its expected size, a column is in other units. The rough signal is good to a
# factor of a few, and a cosmology at the edge of a wide prior changes it by ten.
_FAR = 100.0
# The noise sigma_e^2 / n of 0.01 galaxies per square arcminute, which no survey reaches, is 1e-6.
_MOST_NOISE = 1e-5
# A sparse survey's noise, with 0.5 galaxies per square arcminute.
_SPARSE_NOISE = 1e-8
# Noise in the wrong units goes as ell^2 or ell^-2, to within this in the power. It should be flat.
_SLOPE_SLACK = 0.35
# The whole sky has ell^2 modes below ell, so power over error is at most ell. The mean of many
# simulations could claim this many times more.
_BEYOND_FULL_SKY = 10.0
# This many times is enough if something else points the same way.
_FAIRLY_FAR = 15.0
# Errors fall against the power as ell rises. Those of D_ell rise against C_ell, faster than this.
_RISING = 0.5

_SAME_UNITS = "Give the values, noise, fiducial and covariance in the same units."


def check_units(evidence: Evidence) -> None:
    """Refuse a survey of which a part is in D_ell and a part in C_ell, or of an impossible size."""
    _check_sizes(evidence)
    ell = evidence.bands.centre[evidence.used]
    # The windows tell the units, whether by `units: dl` or by their own weights.
    in_dl = middle(evidence.scale[evidence.used] / np.sqrt(ell * (ell + 1) / (2 * np.pi))) > 1
    if in_dl:
        _check_none_is_cl(evidence)
    else:
        _check_none_is_dl(evidence)


def _check_sizes(evidence: Evidence) -> None:
    survey, rows = evidence.survey, evidence.survey.kept
    # Ten times the lensing of the CMB, which no galaxy survey exceeds.
    ceiling = (evidence.window_sizes @ (2e-6 / (1 + survey.windows.ell / 100)))[rows]
    value, sigma = np.abs(survey.value[rows]), np.sqrt(survey.covariance.diagonal()[rows])
    if np.median(value / ceiling) > 1:
        raise InputError(
            "the band powers are far too large for C_ell. If they are ell(ell+1)C/2pi, set "
            "`units: dl` in the survey file."
        )
    if np.median(sigma / ceiling) > 1:
        if np.median(1 / sigma / ceiling) < 1:
            raise InputError(
                "the covariance has the size of an inverse covariance (a precision matrix). Give "
                "the covariance itself."
            )
        raise _errors_too_large()
    if np.median((value + sigma) / ceiling) < 1e-6:
        raise InputError(
            "the band powers are far too small for lensing. If they are C_ell, do not set "
            "`units: dl`."
        )


def _check_none_is_cl(e: Evidence) -> None:
    """For a survey in D_ell."""
    used, autos = e.used, e.autos
    size, rough = np.abs(e.value), e.rough_signal
    cause = f"C_ell, though the survey is in ell(ell+1)C/2pi. {_SAME_UNITS}"
    power = np.maximum(size, rough)
    tiny_errors = middle((power / e.sigma / e.bands.high)[used]) > _BEYOND_FULL_SKY
    tiny_values = _is_tiny(e, size / rough, used)
    if tiny_values and tiny_errors:
        raise InputError(
            "the band powers are far too small for lensing. If they are C_ell, do not set "
            "`units: dl`."
        )
    if tiny_values and middle((size / e.sigma)[used]) < 1 / _FAIRLY_FAR:
        raise InputError(f"the values are far smaller than their errors. They look like {cause}")
    if tiny_errors:
        source = "covariance looks" if e.survey.realisations is None else "realisations look"
        raise InputError(
            f"the errors are far smaller than the whole sky could give. The {source} like {cause}"
        )
    if e.fiducial is not None:
        ratio = e.fiducial / rough
        if _is_tiny(e, ratio, autos):
            raise InputError(f"the {e.fiducial_name} is far too small. It looks like {cause}")
    if e.noise is not None:
        slope, level = e.slope(e.noise), middle(e.noise[autos])
        # With one band there is no slope, but no survey has a millionth of a sparse one's noise.
        if abs(slope + 2) < _SLOPE_SLACK or (np.isnan(slope) and 0 < level < _SPARSE_NOISE / 1e4):
            raise InputError(f"the noise is far too small. It looks like {cause}")


def _is_tiny(e: Evidence, ratio: Array, rows: Array) -> bool:
    """Whether a column, over the rough signal, is as small as C_ell taken for D_ell would be."""
    level = middle(ratio[rows])
    falls = abs(e.slope(ratio) + 2) < 2 * _SLOPE_SLACK
    return 0 < level < 1 / (_FAIRLY_FAR if falls else _FAR)


def _check_none_is_dl(e: Evidence) -> None:
    """For a survey in C_ell."""
    used, autos = e.used, e.autos
    cause = f"ell(ell+1)C/2pi, though the survey is in C_ell. {_SAME_UNITS}"
    size = np.abs(e.value)
    too_large = middle((size / e.rough_signal)[used]) > _FAR
    if too_large and middle((size / e.sigma / e.bands.high)[used]) > 1:
        raise InputError(f"the values are far too large. They look like {cause}")
    if e.fiducial is not None:
        expected = size + e.sigma + e.rough_signal
        ratio = e.fiducial / e.rough_signal
        if middle((e.fiducial / expected)[autos]) > (_FAIRLY_FAR if e.slope(ratio) > 1 else _FAR):
            raise InputError(f"the {e.fiducial_name} is far too large. It looks like {cause}")
    noise = _SPARSE_NOISE if e.noise is None else e.noise
    if e.noise is not None:
        if abs(e.slope(e.noise) - 2) < _SLOPE_SLACK:
            raise InputError(f"the noise rises as ell^2. It looks like {cause}")
        if middle(e.noise[autos]) > _MOST_NOISE:
            raise InputError(
                "the noise is far too large for C_ell. It must be sigma_e^2 over the galaxies per "
                "steradian, and not ell(ell+1)/2pi times that."
            )
    relative = e.sigma / (size + e.rough_signal + noise)
    if middle(relative[autos]) > (_FAIRLY_FAR / 3 if e.slope(relative) > _RISING else _FAR):
        raise _errors_too_large()


def _errors_too_large() -> InputError:
    return InputError(
        "the errors are far too large for these band powers. The covariance must be of the "
        "values as given: not of ell(ell+1)C/2pi when they are C_ell, and not a correlation."
    )
