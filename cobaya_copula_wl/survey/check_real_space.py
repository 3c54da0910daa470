"""Whether xi+/- and COSEBIs are in lensing's units, under their own names, and in the rows' order.

Data may honestly lie far from any one cosmology, so each check looks for one gross mistake.
"""

from functools import cache
from itertools import permutations

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.correlations import ARCMINUTE, windows_of
from ..physics.rows import CORRELATIONS
from ..physics.windows import Windows
from .evidence import depths, middle, rough_spectrum, rough_strength
from .limits import MIN_ANGLE
from .record import Rows, Survey

# The median values and errors of DES and KiDS are 0.1 to 1.2 times the rough signal, and the noise
# of one sparse square degree about 50. The usual slips, 1e4 and arcmin^2 for rad^2, lie beyond.
_FAR = 500.0
# Their median rows are measured to 1 to 4 errors. The whole sky without noise gives some hundreds.
_BEYOND_FULL_SKY = 3000.0

_SIGNIFICANT = 5.0  # standard deviations
_DEEP = 0.45  # mean redshift
# In arcminutes. Below this, xi- is about half of xi+ or less.
_SMALL_ANGLE = 20.0
# Over the rough signal, real surveys have 0.7 to 1.1. Few cosmologies of a wide prior lie beyond
_UNUSUAL, _LEAST_USUAL = 8.0, 0.4
# these, and none has this many times more on large scales than on small ones.
_FLATTER = 3.0
# Surveys reach to between 1 and this many degrees, so none ends at this many arcminutes.
_MOST_DEGREES = 10.0
# In arcminutes. Further out the rough xi+ turns negative, so its last value is used.
_LAST_ANGLE = 1200.0

# The second differences of ln(variance) along the scale have an rms of up to 0.2 in DES and KiDS,
# and of 0.6 or more in a wrong order. Another order must leave this fraction of it,
_LEAST_JAGGED, _JAGGED_LEFT = 0.4, 0.35
# and also make the pairs more alike, by more than rounding.
_UNEVEN_LEFT, _ROUNDING = 0.95, 1e-3
_FEWEST_BENDS = 12


def check_real_space_units(survey: Survey) -> None:
    """Refuse kept values or errors of a size that no survey has."""
    rows = survey.rows
    for statistic in (*CORRELATIONS, "cosebis"):
        own = np.flatnonzero(survey.kept & (rows.statistic == statistic))
        if not len(own):
            continue
        # At z = 1, since alignments can outweigh the lensing of nearer sources.
        if statistic == "cosebis":
            theta = np.sqrt(rows.low[own] * rows.high[own])
            rough = _rough_xi("xi_plus", theta) * (theta * ARCMINUTE) ** 2
            unit = "in square radians"
        else:
            rough, unit = _rough_xi(statistic, rows.centre[own]), "not times theta or 1e4"
        size, sigma = np.abs(survey.value[own]), np.sqrt(survey.covariance.diagonal()[own])
        advice = f"Give the values and their covariance in the same units: {unit}."
        if middle(size / rough) > _FAR:
            raise InputError(f"the values of {statistic} are far too large for lensing. {advice}")
        if middle(sigma) > 1 and middle(1 / sigma / rough) < _FAR:
            raise InputError(
                f"the covariance of {statistic} has the size of an inverse covariance (a "
                "precision matrix). Give the covariance itself."
            )
        if middle(sigma / rough) > _FAR:
            raise InputError(f"the errors of {statistic} are far too large for lensing. {advice}")
        if middle(np.minimum(size, rough) / sigma) > _BEYOND_FULL_SKY:
            raise InputError(
                f"the errors of {statistic} are far smaller than the whole sky could give. {advice}"
            )


def check_correlation_shapes(survey: Survey) -> None:
    """Refuse xi+ and xi- that are exchanged, multiplied by theta, or at angles in degrees."""
    rows, depth = survey.rows, depths(survey.sources)
    # Alignments can outweigh the lensing of nearer sources, and change its sign.
    is_deep = np.minimum(depth[rows.bin1], depth[rows.bin2]) > _DEEP
    is_plus, theta = rows.is_xi_plus & is_deep, rows.centre
    if not (kept := is_plus & survey.kept).any():
        return
    strength = rough_strength(depth[rows.bin1], depth[rows.bin2])
    signal = strength * _rough_xi("xi_plus", theta)

    first, second = _partners(survey, np.flatnonzero(is_plus & (theta < _SMALL_ANGLE)))
    plus, plus_error = _amplitude(survey, first, signal[first])
    minus, minus_error = _amplitude(survey, second, signal[first])
    is_positive = plus > _SIGNIFICANT * plus_error
    if is_positive and minus - plus > max(
        plus / 2, _SIGNIFICANT * np.hypot(plus_error, minus_error)
    ):
        raise InputError(
            f"xi_minus is {minus / plus:.2g} times xi_plus on small scales, where lensing makes it "
            "the smaller. The two seem to be exchanged."
        )

    small, large = kept & (theta < _SMALL_ANGLE / 2), kept & (theta > _SMALL_ANGLE)
    near, _ = _amplitude(survey, small, signal[small])
    far, error = _amplitude(survey, large, signal[large])
    if near > 0 and far - _SIGNIFICANT * error > max(_UNUSUAL, _FLATTER * near):
        raise InputError(
            "xi_plus is far too large, and hardly falls with angle. The values seem to be theta "
            "times xi+/-: give them, and their covariance, without that factor."
        )

    if theta[rows.is_xi_plus].max() < _MOST_DEGREES:
        given, error = _amplitude(survey, kept, signal[kept])
        in_degrees = strength[kept] * _rough_xi("xi_plus", 60 * theta[kept])
        is_low = _SIGNIFICANT * error < given < 1 / _UNUSUAL - _SIGNIFICANT * error
        if is_low and _amplitude(survey, kept, in_degrees)[0] > _LEAST_USUAL:
            raise InputError(
                f"xi_plus is far too small for angles of under {_MOST_DEGREES:g} arcmin, but right "
                "for as many degrees. Check the unit of the angles."
            )


def _partners(survey: Survey, plus: Array) -> tuple[Array, Array]:
    """Those of the rows `plus` that have a row of xi- at their angle, and those rows.

    Both are kept or both are cut, since new data replace only the kept rows.
    """
    rows = survey.rows
    keys = np.c_[rows.keys[:, 1:], survey.kept, np.log(rows.centre).round(2)]
    minus = {tuple(keys[row]): row for row in np.flatnonzero(rows.statistic == "xi_minus")}
    pairs = [(row, minus[key]) for row in plus if (key := tuple(keys[row])) in minus]
    first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
    return first, second


def _amplitude(survey: Survey, rows: Array, signal: Array) -> tuple[float, float]:
    """The values of some rows (numbers, or a mask) over `signal`, and its error. NaN of none."""
    if not len(signal):
        return np.nan, np.nan
    weights = signal / survey.covariance.diagonal()[rows]
    weights /= weights @ signal
    variance = weights @ survey.covariance[np.ix_(rows, rows)] @ weights
    error = np.sqrt(abs(variance))  # cut rows need not be definite
    return float(weights @ survey.value[rows]), float(error)


def _rough_xi(statistic: str, theta: Array) -> Array:
    """xi_plus or xi_minus to expect of sources at z = 1, at angles in arcminutes."""
    return np.exp(np.interp(np.log(theta), *_rough_xi_table(statistic)))


@cache
def _rough_xi_table(statistic: str) -> tuple[Array, Array]:
    theta = np.geomspace(MIN_ANGLE, _LAST_ANGLE, 16)
    bins = np.zeros(len(theta), dtype=int)
    rows = Rows.of_correlation(statistic, bins, bins, theta)
    windows = windows_of(rows, Windows.empty(len(theta)), "flat", "centre")
    return np.log(theta), np.log(windows.weights @ rough_spectrum(windows.ell))


def check_real_space_order(survey: Survey) -> None:
    """Refuse a covariance that nests statistics, pairs and scales otherwise than the rows do."""
    for names in (CORRELATIONS, ("cosebis",)):
        own = np.flatnonzero(np.isin(survey.rows.statistic, names))
        if not survey.kept[own].any():
            continue
        # Cut rows count too, since they have their places in the file.
        rows, ln_variance = survey.rows.take(own), np.log(survey.covariance.diagonal()[own])
        pair = np.unique(rows.keys[:, 1:], axis=0, return_inverse=True)[1].ravel()
        scale = np.log(_group_means(rows.centre, rows.group)).round(2)
        keys = {"statistic": ~rows.is_xi_plus, "pair of bins": pair, "scale": scale}
        if len(rows.statistics) == 1:
            del keys["statistic"]
        jagged, uneven = _roughness(ln_variance, rows, pair)
        if not jagged > _LEAST_JAGGED:
            continue
        for nesting in permutations(keys):
            place = np.argsort(np.lexsort([keys[name] for name in reversed(nesting)]))
            new_jagged, new_uneven = _roughness(ln_variance[place], rows, pair)
            if new_jagged < _JAGGED_LEFT * jagged and new_uneven < _UNEVEN_LEFT * uneven:
                raise InputError(
                    f"the covariance of {' and '.join(rows.statistics)} does not match the rows, "
                    f"but would if it ran by {', then '.join(nesting)}. Put it in the order of "
                    "the values."
                )


def _roughness(ln_variance: Array, rows: Rows, pair: Array) -> tuple[float, float]:
    """Variances are smooth in scale, and nearly a factor for the pair times one for the scale.

    Returns the rms departure from each of these; NaN, if there are too few rows to tell.
    """
    order = np.lexsort((rows.centre, pair, rows.statistic))
    series = np.where(rows.is_xi_plus, 2 * pair + 1, 2 * pair)[order]
    bends = np.diff(ln_variance[order], 2)[series[2:] == series[:-2]]
    if len(bends) < _FEWEST_BENDS:
        return np.nan, np.nan
    left = ln_variance
    for labels in (rows.group, pair) * 3:  # once is exact only if all pairs have all scales
        left = left - _group_means(left, labels)
    return bends.std(), left.std() + _ROUNDING


def _group_means(values: Array, labels: Array) -> Array:
    return (np.bincount(labels, values) / np.bincount(labels))[labels]
