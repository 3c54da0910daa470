"""Whether the covariance is in the order of the rows.

In a band, a Gaussian field's spectra have the covariance (T_ac T_bd + T_ad T_bc) / modes, where T
is signal plus noise. Masks, non-Gaussian terms and sampling noise all disturb that pattern, and a
forecast may use a mere diagonal. So a covariance is not refused for fitting it badly, but for
fitting it far better in another order.
"""

import logging
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .evidence import Evidence, spread
from .row_orders import usual_orders

log = logging.getLogger(__name__)

# Another order wins if it leaves less than these fractions of the hard and of the whole misfit,
_MISFIT_LEFT, _TOTAL_LEFT = 0.3, 0.5
# or less than this fraction of the whole, if the correlations also speak for it;
_NEARLY_NONE = 0.15
# and if it gains at least this for each row that it moves,
_GAIN_A_ROW = 0.02
# and gains this many times the sampling variance of a correlation.
_SIGNIFICANT = 80.0
# Two misfits this close are equal but for rounding.
_TIE = 1e-6
# A wrong order gives the rows of some pair a mean misfit above this. Real surveys have 0.03.
_GOOD_FIT = 0.06
# Bins whose masks differ may put this much into the logarithm of a ratio of variances, unseen in
# their windows.
_MASK_SLACK = 0.1
# They also have other numbers of modes, which the fiducial does not tell. That moves the logarithm
# of a variance by up to this many times `mask_difference`: 3 to 6 for stripes, discs and caps.
_MODES_BY_MASK = 6.0
# A cross spectrum is measured where two masks overlap. That raises the logarithm of its variance,
# and its correlation with the smaller bin's auto spectrum, by up to these multiples.
_OVERLAP_BY_MASK, _LEAN_BY_MASK = 3.0, 2.0
# With this much leeway in that logarithm, the variances of most bins could be one another's.
_BLIND_LEEWAY = 1.0
# Modes go as ell^2 in bands of equal width in ln ell. This allows for bands that widen too.
_FASTEST_MODES = 3.0
# The search by exchanging pairs stops after this many trials, to bound its time.
_MOST_TRIALS = 400
# Inverting a covariance of more rows than this, for a second opinion, would take too long.
_MOST_INVERTED = 3000
# Variances are jumbled if this fraction of the cross spectra, and also of the steps in ell, are
# out by more than this in the logarithm. In a random order a quarter or more are.
_MOST_JUMBLED, _JUMBLED_BY = 0.15, 0.5
# A row is astray if it correlates with a stranger this many times better than with any relative,
_STRANGER_FACTOR = 1.5
# and by a margin of this, plus this many sampling errors. None is in a real survey.
_STRANGER_MARGIN, _STRANGER_ERRORS = 0.05, 4.0
# This many rows are looked at, and the covariance is refused if this fraction is astray.
_ROWS_SAMPLED, _MOST_ASTRAY = 48, 0.15

_NOISE_ADVICE = "Check the order of `n_gal` and `sigma_e`, or of the column `noise`."
_ADVICE = "The covariance must run in the order of the band powers: check that, and their labels."


def check_covariance_order(evidence: Evidence) -> None:
    """Refuse a covariance whose pattern belongs to another order of the rows."""
    e = evidence
    pattern = _Pattern(e, e.noise)
    given = pattern.misfit(np.arange(len(e.band)))
    if _is_poor(given, e):
        _search(e, pattern, given)
    _check_partners(e)
    has_model = e.fiducial is not None and e.noise is not None
    if has_model and _MODES_BY_MASK * e.mask_difference > _BLIND_LEEWAY:
        log.info(
            "The bins' masks differ so much that the fiducial cannot show whether the covariance "
            "has the bins in the right order."
        )


@dataclass(frozen=True)
class _Misfit:
    """Sums of squared departures from the pattern, in the logarithms of variances."""

    hard: float  # those that hardly any honest covariance has
    # Non-Gaussian terms or marginalised systematics can make the next two.
    low: float  # cross spectra with too little variance
    lopsided: float  # cross spectra that correlate better with one auto spectrum than the other
    by_row: Array  # all of them, row by row
    jumbled: bool

    @property
    def total(self) -> float:
        return self.hard + self.low + self.lopsided


class _Pattern:
    """How far the covariance is from what band powers must have, for any order of its rows."""

    def __init__(self, e: Evidence, noise: Array | None) -> None:
        self._e = e
        self._ln_scale = 2 * np.log(e.scale)
        first, second = e.auto_rows[e.band, e.low], e.auto_rows[e.band, e.high]
        whole = np.flatnonzero(e.used & (first >= 0) & (second >= 0))
        self._cross = whole[e.low[whole] != e.high[whole]]
        # A diagonal, often set by hand, is too little to judge the pairs by, but for the fiducial.
        sample = e.survey.covariance[spread(len(e.band), _ROWS_SAMPLED)]
        if np.count_nonzero(sample) == len(sample):
            self._cross = whole[:0]
        self._first, self._second = first[self._cross], second[self._cross]

        # Variances fall with ell. Narrower bands may make them rise, but hardly as fast as ell.
        below, above = e.steps
        step = np.log(e.bands.centre[above] / e.bands.centre[below])
        self._least_rise, self._most_rise = np.full(len(step), -np.inf), step

        self._modelled = whole[:0]
        if e.fiducial is not None and noise is not None:
            total = e.fiducial + noise
            gaussian = np.abs(total[first] * total[second]) + total**2
            rows = self._modelled = whole[(total[whole] != 0) & (e.fiducial[whole] != 0)]
            ln_gaussian = np.full(len(total), np.nan)
            ln_gaussian[rows] = np.log(gaussian[rows])
            self._gaussian = self._about_band_mean(ln_gaussian[rows])
            # Non-Gaussian terms go as the signal instead. Errors set by hand go as that, or as
            # signal plus noise.
            self._towards = [
                self._about_band_mean(2 * np.log(np.abs(power[rows]))) - self._gaussian
                for power in (e.fiducial, total)
            ]
            # Where the noise rises, as when a beam is divided out, so may the variance.
            rise = ln_gaussian[above] - ln_gaussian[below]
            self._most_rise = step + np.fmax(rise, 0)
            self._least_rise = np.fmax(np.minimum(rise, 0) - _FASTEST_MODES * step, -np.inf)
        # Ringing can multiply a variance by up to its square, and the end bands ring far less.
        slack = 2 * np.abs(np.log(e.ringing[above] / e.ringing[below]))
        self._least_rise, self._most_rise = self._least_rise - slack, self._most_rise + slack
        self._rows = np.concatenate((self._cross, self._cross, above, self._modelled))

    def misfit(self, place: Array, covariance: Array | None = None) -> _Misfit:
        """The departures if row i of the survey is row `place[i]` of its (or this) covariance."""
        e = self._e
        covariance = e.survey.covariance if covariance is None else covariance
        sigma = np.sqrt(covariance.diagonal()[place])
        ln_variance = 2 * np.log(sigma) - self._ln_scale

        def correlation(rows: Array, others: Array) -> Array:
            return covariance[place[rows], place[others]] / (sigma[rows] * sigma[others])

        # A cross spectrum has from half to all of the geometric mean of its autos' variances,
        autos = (ln_variance[self._first] + ln_variance[self._second]) / 2
        ratio = ln_variance[self._cross] - autos
        high = np.maximum(ratio - _MASK_SLACK - _OVERLAP_BY_MASK * e.mask_difference, 0)
        low = np.minimum(ratio + np.log(2), 0)
        # and correlates with each of them equally, and better than they do with one another.
        # Alignments can make it negative, and these correlations with it.
        one, other = correlation(self._cross, self._first), correlation(self._cross, self._second)
        mutual = correlation(self._first, self._second)
        excess = np.maximum(mutual - abs(one), 0) + np.maximum(mutual - abs(other), 0)

        rise = ln_variance[e.steps[1]] - ln_variance[e.steps[0]]
        rise -= np.clip(rise, self._least_rise, self._most_rise)
        hard = [high, excess, rise]
        if len(self._modelled):
            residual = self._about_band_mean(ln_variance[self._modelled]) - self._gaussian
            leeway = _MODES_BY_MASK * e.mask_difference
            left = (_left(residual, x) for x in self._towards)
            hard.append(min((x - x.clip(-leeway, leeway) for x in left), key=lambda x: x @ x))
        squares = np.concatenate(hard) ** 2
        lopsided = 4 * np.maximum(abs(one - other) - _LEAN_BY_MASK * e.mask_difference, 0) ** 2
        by_row = np.bincount(self._rows, squares, len(place)).astype(float)
        by_row[self._cross] += low**2 + lopsided
        jumbled = all(
            (x > _JUMBLED_BY).sum() > max(_MOST_JUMBLED * len(x), 2) for x in (high, rise)
        )
        return _Misfit(squares.sum(), low @ low, lopsided.sum(), by_row, jumbled)

    def misfit_within_bands(self, place: Array) -> _Misfit:
        """The departures of each band's covariance once all the other bands are known.

        That takes away what moves the bands together, such as a marginalised systematic.
        """
        e = self._e
        rows, band = place[e.used], e.band[e.used]
        sigma = np.sqrt(e.survey.covariance.diagonal())
        inverse = np.linalg.pinv(e.correlation(rows[:, None], rows), hermitian=True)
        within = np.diag(sigma**2)
        for members in (np.flatnonzero(band == i) for i in np.unique(band)):
            block = np.linalg.pinv(inverse[np.ix_(members, members)], hermitian=True)
            own = rows[members]
            within[np.ix_(own, own)] = block * np.outer(sigma[own], sigma[own])
        with np.errstate(invalid="ignore", divide="ignore"):  # cut rows need not be definite
            return self.misfit(place, within)

    def _about_band_mean(self, values: Array) -> Array:
        band = self._e.band[self._modelled]
        return values - np.bincount(band, values)[band] / np.bincount(band)[band]


def _left(residual: Array, towards: Array) -> Array:
    """What is left of `residual` after the best share, from none to all, of `towards`."""
    return residual - min(max(residual @ towards / max(towards @ towards, 1e-12), 0), 1) * towards


def _is_poor(misfit: _Misfit, e: Evidence) -> bool:
    """Whether there is enough to gain for a search. For most surveys there is not."""
    by_pair = np.bincount(e.pair, misfit.by_row) / np.maximum(np.bincount(e.pair, e.used), 1)
    return bool(
        by_pair.max() > _GOOD_FIT and misfit.total > (_SIGNIFICANT + e.used.sum()) * e.scatter**2
    )


def _search(e: Evidence, pattern: _Pattern, given: _Misfit) -> None:
    """Try the usual orders, exchanges of pairs, and the noise of the bins in reverse."""
    if order := _better_order(e, pattern, given):
        # If the fit is good without the noise, the noise may as well be what is out of order.
        alone = _Pattern(e, None).misfit(np.arange(len(e.band)))
        if alone.total < _NEARLY_NONE * given.total:
            order += f" Or the noise is out of order. {_NOISE_ADVICE}"
    elif e.noise is not None and e.fiducial is not None:
        # The fiducial may be out of order too, as the mean of realisations is.
        plain = _Pattern(e, None)
        order = _better_order(e, plain, plain.misfit(np.arange(len(e.band))))
    if cause := order or _reversed_noise(e, given):
        raise InputError(cause)
    if given.jumbled:
        raise InputError(
            "the covariance does not match the rows: its variances jump up and down from band to "
            f"band and from pair to pair. {_ADVICE}"
        )


def _better_order(e: Evidence, pattern: _Pattern, given: _Misfit) -> str | None:
    if not _is_poor(given, e):
        return None
    own = np.arange(len(e.band))
    best, least = None, np.inf
    for words, place in usual_orders(e):
        misfit = pattern.misfit(place)
        # The likelier orders come first, and keep their place against an equal fit.
        if misfit.total < least - _TIE and _wins(misfit, given, e, place):
            best, least = (place, f"in the order {words}"), misfit.total
    if best is None:
        place = _by_exchanging_pairs(e, pattern)
        if not _wins(pattern.misfit(place), given, e, place):
            return None
        row = (place != own).argmax()
        where = f"the entries for {e.describe(row)} seem to be in row {e.places[place[row]] + 1}"
        best = place, f"with the pairs of bins in another order: {where}"
    place, remedy = best
    # A systematic that was marginalised can imitate another order, but not band by band.
    if len(own) <= _MOST_INVERTED:
        own_misfit, new_misfit = (pattern.misfit_within_bands(p).total for p in (own, place))
        if own_misfit < max(_TOTAL_LEFT * new_misfit, _NEARLY_NONE * given.total):
            return None
    subject = "covariance does" if e.survey.realisations is None else "realisations do"
    return f"the {subject} not match the rows, but would {remedy}. {_ADVICE}"


def _reversed_noise(e: Evidence, given: _Misfit) -> str | None:
    if e.noise is None or e.fiducial is None or (e.auto_rows < 0).any():
        return None
    own, reverse = np.arange(len(e.band)), e.noise.copy()
    reverse[e.auto_rows] = e.noise[e.auto_rows[:, ::-1]]
    if not _wins(_Pattern(e, reverse).misfit(own), given, e, own):
        return None
    return (
        "the noise does not match the covariance, but would with the source bins in reverse. "
        + _NOISE_ADVICE
    )


def _wins(new: _Misfit, given: _Misfit, e: Evidence, place: Array) -> bool:
    """Whether the misfit is so much smaller in the new order that the given one is wrong."""
    # Sampling noise leaves a misfit in every order.
    floor = min(e.scatter**2 * e.used.sum(), new.hard)
    n_moved = (e.used & (place != np.arange(len(place)))).sum()
    least_gain = max(_GAIN_A_ROW * n_moved, _SIGNIFICANT * e.scatter**2)
    left = (new.total - floor) / max(given.total - floor, np.finfo(float).eps)
    if given.hard - new.hard > least_gain and left < _TOTAL_LEFT:
        return bool(new.hard - floor < _MISFIT_LEFT * (given.hard - floor) or left < _NEARLY_NONE)
    return bool(
        left < _NEARLY_NONE
        and new.hard < given.hard + least_gain / 4
        and given.total - new.total > 2 * least_gain
        and given.lopsided - new.lopsided > least_gain / 4
    )


def _by_exchanging_pairs(e: Evidence, pattern: _Pattern) -> Array:
    """Exchange the pair of bins that fits worst with another, for as long as that helps."""
    place = np.arange(len(e.band))
    pair = np.unique(e.pair, return_inverse=True)[1]
    n_pairs = pair.max() + 1
    if n_pairs * (e.band.max() + 1) != len(place):  # pairs with other bands cannot be exchanged
        return place
    rows = np.lexsort((e.band, pair)).reshape(n_pairs, -1)
    misfit, settled = pattern.misfit(place), np.zeros(n_pairs, dtype=bool)
    for _ in range(_MOST_TRIALS // n_pairs):
        blame = np.bincount(pair, misfit.by_row) * ~settled
        worst = blame.argmax()
        if blame[worst] < _GAIN_A_ROW * rows.shape[1]:
            break
        settled[worst], start = True, place
        for other in range(n_pairs):
            trial = start.copy()
            trial[rows[[worst, other]]] = start[rows[[other, worst]]]
            if (trial_misfit := pattern.misfit(trial)).total < misfit.total:
                place, misfit = trial, trial_misfit
                settled[:] = False
    return place


def _check_partners(e: Evidence) -> None:
    """In any order: a row correlates best with its relatives, those of its own band or pair."""
    used = np.flatnonzero(e.used)
    if not len(used) or np.bincount(e.pair[used]).max() < len(np.unique(e.band[used])):
        return  # the pairs have different bands, which may overlap
    rows = used[spread(len(used), _ROWS_SAMPLED)]
    strength = np.abs(e.correlation(rows[:, None], used)) * (rows[:, None] != used)
    related = (e.band[rows, None] == e.band[used]) | (e.pair[rows, None] == e.pair[used])
    strangers = strength * ~related
    lead = strangers.max(axis=1) - _STRANGER_FACTOR * (strength * related).max(axis=1)
    if lead.max() < _STRANGER_MARGIN:
        return
    astray = lead > _STRANGER_MARGIN + _STRANGER_ERRORS * e.scatter
    if astray.sum() > max(_MOST_ASTRAY * len(rows), 2):
        i = lead.argmax()
        raise InputError(
            f"the covariance does not match the rows: {e.describe(rows[i])} correlates far "
            f"better with {e.describe(used[strangers[i].argmax()])} than with any row of "
            f"its own band or bins. {_ADVICE}"
        )
