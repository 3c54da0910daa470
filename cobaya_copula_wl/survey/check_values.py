"""Whether the values and the fiducial are a lensing signal: free of noise, and in the rows' order.

Data may honestly lie far from the fiducial. So each fit is free in amplitude and slope and allows
for a wrong shape, and a survey is refused only if one named mistake explains what is left.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .check_noise_level import noise_in_fiducial_advice
from .evidence import Evidence, middle
from .row_orders import usual_orders

# A mistake must lower the chi-square by this (over five standard deviations),
_SIGNIFICANT = 30.0
# and leave an excess over the degrees of freedom of less than this fraction of that gain.
_EXCESS_LEFT = 0.3
# How far another cosmology's shape may stray, once amplitude and slopes are fitted: from the
# fiducial, from the rough signal, and from a power law over the range below.
_FIDUCIAL_ERROR, _ROUGH_ERROR, _POWER_LAW_ERROR = 0.08, 0.25, 0.05
# How far its slope may differ, as standard deviations: in ell from the fiducial and from the rough
# signal, and in depth.
_TILT, _ROUGH_TILT, _DEPTH_TREND = 0.07, 0.2, 0.7
# What alignments of amplitude 2 or 3 add to a spectrum, as a fraction of the lensing at z = 1.
_ALIGNMENTS = 0.1
# Errors are scaled for data of up to this many times the fiducial's amplitude, or as many less.
_FAR_AMPLITUDE = 3.5
# Above this ell, lensing spectra fall as ell^-0.9 to ell^-1.6, and noise does not fall.
_FALLING_FROM = 150.0
_SLOPES = np.linspace(0.7, 1.9, 7)
# A flat part that is not the stated noise must be this much of the last band. The one-halo term
# also flattens a spectrum, but less.
_FLAT_SHARES = np.linspace(0.6, 1, 5)
# A spectrum is not white if a constant leaves this much more than its share of chi-square.
_NOT_WHITE = 12.0
# With no fiducial, the data may be of a larger signal than the covariance's, and scatter more.
_UNKNOWN_SCATTER = 1.7
# A bin this many times deeper than another has about twice its power. Alignments can add to the
# nearer bin, but not make it this many times the stronger.
_DEEPER, _STRONGER = 1.3, 2.0
# Lensing of sources beyond this redshift outweighs any likely alignments.
_DEEP = 0.7
# Power is positive, so the median auto spectrum is not this many errors below 0.
_NEGATIVE = 2.5

_NOISE_IN_VALUES = (
    "the values seem to include the noise: the auto spectra have a part that does not fall with "
    "ell. Subtract the noise from them."
)


@dataclass(frozen=True)
class _Fit:
    chi2: float
    dof: int

    def beats(self, other: "_Fit") -> bool:
        gain = other.chi2 - self.chi2
        # Errors that are too small for both must not make the difference look significant.
        poor = max(1.0, self.chi2 / max(self.dof, 1))
        return gain > _SIGNIFICANT * poor and self.chi2 - self.dof < _EXCESS_LEFT * gain


def check_fiducial_is_signal(evidence: Evidence) -> None:
    """Refuse a fiducial, or realisations, whose auto spectra have the noise in them."""
    e = evidence
    if e.fiducial is not None and _has_flat_part(e, e.fiducial, e.sigma):
        also = " The values seem to include it too." if _has_flat_part(e, e.value, e.sigma) else ""
        raise InputError(_noise_in_fiducial(e) + also)


def check_values(evidence: Evidence) -> None:
    """Refuse noise left in or taken out twice, and columns or source bins in another order."""
    e = evidence
    if not e.autos.any():
        return
    shape = _Shape(e, e.fiducial)
    given = shape.fit(e.value)
    if given.chi2 > _SIGNIFICANT:
        _check_noise_is_out(e, shape, given)
    if e.fiducial is not None and given.chi2 > _SIGNIFICANT + 2 * given.dof:
        _check_order(e, e.fiducial, shape, given)
    sigma = np.minimum(shape.sigma, _UNKNOWN_SCATTER * e.sigma)
    if _has_flat_part(e, e.value, sigma):
        raise InputError(_NOISE_IN_VALUES)
    if middle((e.value / sigma)[e.autos]) < -_NEGATIVE:
        raise InputError(
            "most auto spectra are well below 0. The noise may have been subtracted twice."
        )
    _check_depths(e, shape.sigma)


def _noise_in_fiducial(e: Evidence) -> str:
    return f"the {e.fiducial_name} seems to include the noise. {noise_in_fiducial_advice(e)}"


class _Shape:
    """Fits of a signal (or the rough one) with a free amplitude, and some freedom of shape."""

    def __init__(self, e: Evidence, signal: Array | None) -> None:
        known = signal is not None
        signal = e.rough_signal if signal is None else signal
        rows = self._rows = np.flatnonzero(e.used)
        weight = signal[rows] / e.sigma[rows] ** 2
        amplitude = float(abs(weight @ e.value[rows]) / (weight @ signal[rows] or 1))
        amplitude = min(max(amplitude, 1 / _FAR_AMPLITUDE), _FAR_AMPLITUDE)
        # The errors of the values: a signal above the fiducial scatters more than the covariance.
        self.sigma = e.sigma * _UNKNOWN_SCATTER
        if known:
            noise = np.zeros(len(signal)) if e.noise is None else e.noise
            power, floor = (np.bincount(e.band, np.abs(x) * e.autos) for x in (signal, noise))
            share = power / np.maximum(power + floor, np.finfo(float).tiny)
            self.sigma = e.sigma * (1 + max(amplitude - 1, 0) * share[e.band])
        fitted = amplitude * signal
        self._error = np.hypot(self.sigma, (_FIDUCIAL_ERROR if known else _ROUGH_ERROR) * fitted)

        ln_ell = np.log(e.ell)
        ln_depth = np.log(np.maximum(np.minimum(e.depth[e.low], e.depth[e.high]), 0.01))
        alignments = _ALIGNMENTS * amplitude * e.rough_spectrum
        # Each template has a unit normal prior, but for the first, whose amplitude is free.
        templates = [
            fitted,
            fitted * (ln_ell - ln_ell[rows].mean()) * (_TILT if known else _ROUGH_TILT),
            fitted * (ln_depth - ln_depth[rows].mean()) * _DEPTH_TREND,
            np.where(e.bands.is_auto, alignments, 0),
            alignments * ~e.bands.is_auto,
        ]
        self._templates = (np.array(templates) / self._error)[:, rows]
        prior = np.diag([1e-9, 1, 1, 1, 1])
        self._inverse = np.linalg.inv(self._templates @ self._templates.T + prior)

    def fit(self, values: Array) -> _Fit:
        scaled = (values / self._error)[self._rows]
        overlap = self._templates @ scaled
        return _Fit(float(scaled @ scaled - overlap @ self._inverse @ overlap), len(scaled) - 1)


def _check_noise_is_out(e: Evidence, shape: _Shape, given: _Fit) -> None:
    if e.noise is None or not e.noise.any():
        # Any noise that matters is most of the last band's auto spectra.
        last = e.auto_rows[e.band[e.autos].max()]
        level = np.maximum(e.value[last], 0)[e.low] * (last >= 0)[e.low] * e.bands.is_auto
        if e.bands.centre[last.max()] > 2 * _FALLING_FROM and any(
            shape.fit(e.value - share * level).beats(given) for share in _FLAT_SHARES
        ):
            raise InputError(_NOISE_IN_VALUES)
        return
    if shape.fit(e.value - e.noise).beats(given):
        raise InputError(_NOISE_IN_VALUES)
    if shape.fit(e.value + e.noise).beats(given):
        twice = "the auto spectra are too low by the noise. It may have been subtracted twice."
        raise InputError(twice if e.fiducial is None else f"{twice} Or {_noise_in_fiducial(e)}")
    if e.fiducial is not None:  # the same, if the data are also of another amplitude
        signal = e.fiducial - e.noise
        if middle(signal[e.autos]) > 0 and _Shape(e, signal).fit(e.value).beats(given):
            raise InputError(_noise_in_fiducial(e))


def _check_order(e: Evidence, fiducial: Array, shape: _Shape, given: _Fit) -> None:
    trials = [(words, e.survey.value[place] / e.scale) for words, place in usual_orders(e)]
    if not trials:
        return
    words, values = min(trials, key=lambda trial: shape.fit(trial[1]).chi2)
    # Strong alignments can also reshuffle the pairs, so here the fiducial must fit as it is.
    error = np.hypot(shape.sigma, 2 * _FIDUCIAL_ERROR * fiducial)[e.used]
    signal, scaled = fiducial[e.used] / error, values[e.used] / error
    chi2 = scaled @ scaled - max(signal @ scaled, 0) ** 2 / max(signal @ signal, 1e-300)
    if shape.fit(values).beats(given) and chi2 < 2 * given.dof:
        raise InputError(
            f"the values do not match the {e.fiducial_name}, but would in the order {words}. "
            "Check the order of both against the labels of the rows."
        )


def _has_flat_part(e: Evidence, values: Array, sigma: Array) -> bool:
    """Whether the auto spectra are a falling power law only once white noise is taken away."""
    rows = np.flatnonzero(e.autos & (e.bands.centre >= _FALLING_FROM))
    rows = rows[np.lexsort((e.band[rows], e.low[rows]))]
    if len(rows) < 2 or np.ptp(values[rows]) <= 1e-9 * np.abs(values[rows]).max():
        return False  # one number throughout stands in for data that are yet to come
    starts = np.flatnonzero(np.diff(e.low[rows], prepend=-1))
    y, lasts = values[rows], np.append(starts[1:], len(rows)) - 1
    weight = 1 / (sigma[rows] ** 2 + (_POWER_LAW_ERROR * y) ** 2)
    laws = (e.ell[rows] / _FALLING_FROM) ** -_SLOPES[:, None]

    def dot(first: Array | float, second: Array | float) -> Array:
        """The weighted product within each bin: bins, or slopes by bins."""
        return np.add.reduceat(first * weight * second, starts, axis=-1)

    def power_law(x: Array) -> _Fit:
        chi2 = dot(x, x) - np.maximum(dot(laws, x), 0) ** 2 / dot(laws, laws)
        return _Fit(float(chi2.min(axis=0).sum()), len(rows) - len(starts))

    given = power_law(y)
    if given.chi2 < _SIGNIFICANT:
        return False
    if e.noise is not None and power_law(y - e.noise[rows]).beats(given):
        return True
    if e.noise is not None and not e.noise.any():
        constant = dot(y, y) - dot(y, 1) ** 2 / dot(np.ones(len(y)), 1)
        if constant.sum() < len(rows) + _NOT_WHITE:
            return False  # white throughout, and said to be no noise: a null test
    # The noise is not known, or is not what was left in: try levels up to the last band's power.
    last = np.repeat(np.maximum(y[lasts], 0), lasts + 1 - starts)
    levels = _FLAT_SHARES[:, None, None] * last
    chi2 = dot(y - levels, y - levels) - np.maximum(dot(laws, y - levels), 0) ** 2 / dot(laws, laws)
    # A deep bin may have little noise, and so keeps the plain power law if that is better.
    plain = dot(y, y) - np.maximum(dot(laws, y), 0) ** 2 / dot(laws, laws)
    best = np.minimum(chi2.min(axis=(0, 1)), plain.min(axis=0))
    return _Fit(float(best.sum()), max(len(rows) - 2 * len(starts), 0)).beats(given)


def _check_depths(e: Evidence, sigma: Array) -> None:
    """Deeper sources are lensed more, so the deepest bin cannot have much the less power."""
    values = e.value if e.fiducial is None else e.fiducial
    deepest = e.depth.argmax()
    for near in np.flatnonzero(e.depth * _DEEPER < e.depth[deepest]):
        rows = e.auto_rows[:, [near, deepest]]
        first, second = rows[(rows >= 0).all(axis=1)].T
        excess = values[first] - _STRONGER * values[second]
        error = np.hypot(sigma[first], _STRONGER * sigma[second])
        if e.fiducial is not None:
            stronger = middle(excess) > 0 and middle(values[second]) > 0
        else:
            # Strong alignments could do this too, but would make the cross spectrum negative.
            cross = e.used & (e.pair == min(near, deepest) * len(e.depth) + max(near, deepest))
            stronger = (excess / error).sum() > np.sqrt(_SIGNIFICANT * len(first))
            stronger = stronger and middle(values[cross]) > max(middle(values[second]), 0)
            # They can also outweigh the lensing of two bins that are both near.
            stronger = stronger and e.depth[deepest] > _DEEP
        if stronger:
            raise InputError(
                f"source bin {near + 1} (mean z = {e.depth[near]:.2f}) has far more power than the "
                f"deeper bin {deepest + 1} (z = {e.depth[deepest]:.2f}). The sources are probably "
                "in another order than the bins of the band powers."
            )
