"""What a covariance shows of a mask: it correlates bands or modes that would be independent.

Rows are entries of `blocks`. `keys` has each one's group and two bins, and `power` its signal plus
noise. They are whitened first, so that the entries of one matrix are independent witnesses.
`realisations` is the size of the sample behind the covariance, if it came from one.
"""

import numpy as np

from ..arrays import Array
from .blocks import Blocks
from .correlation import to_correlation

# Standard errors. Of several tests, chance alone passes one about once in 200 times.
_SIGNIFICANT = 3.0
# Neighbouring bands of a covariance that has no sampling noise anticorrelate by more than this
# only through a mask. Caps of 30% of the sky give -0.1 in their first bands.
_LEAST_COUPLING = 0.02
# A mask alone correlates the amplitudes of large and small scales, by less than it anticorrelates
# bands or else by less than this. A common mode so weak adds a fifth to the amplitude's variance.
_LEAST_REACH = 0.1
# A band keeps half its skewness where its correlations with both neighbours sum to minus the first
# number. For a mode of xi+/- it is the second, and counting overstates their skewness by the third.
# They fit the third moments of masked maps: 0.5 to 0.9 on caps, and 0.1 to 0.4 in narrow fields.
_HALF_SKEW_OF_BANDS, _HALF_SKEW_OF_MODES, _SKEW_OF_MODES = 0.44, 0.68, 0.85
# Modes of xi+/- overlap in ell. That leaves about this share of the excess variance that a Wishart
# matrix's chi-square has, which the cubic of each mode cannot remove. It is capped at the second.
_OVERLAP, _MOST_EXCESS = 0.3, 0.5


class BandCoupling:
    """The mean `correlation` of each band with the next. Undoing a mask makes it negative."""

    def __init__(
        self, blocks: Blocks, keys: Array, covariance: Array, power: Array, realisations: int | None
    ) -> None:
        whitening = blocks.whitening(power)
        product = whitening @ covariance
        sigma = np.sqrt(whitening.multiply(product).sum(axis=1))
        place = {tuple(key): i for i, key in enumerate(keys[blocks.rows].tolist())}
        found = [
            (g, i, place[g + 1, a, b]) for (g, a, b), i in place.items() if (g + 1, a, b) in place
        ]
        group, first, second = np.array(found, dtype=int).reshape(-1, 3).T
        each = whitening[second].multiply(product[first]).sum(axis=1) / sigma[first] / sigma[second]
        self._rows = np.bincount(group, minlength=keys[:, 0].max())
        self._realisations = realisations or np.inf
        self.correlation = np.bincount(group, each, len(self._rows)) / self._rows.clip(1)

    def shows_mask(self) -> bool:
        """Whether the first bands, which have the fewest modes, anticorrelate beyond doubt."""
        rows = self._rows.cumsum().clip(1)
        mean, error = (
            (self.correlation * self._rows).cumsum() / rows,
            (rows * self._realisations) ** -0.5,
        )
        return bool((mean < -np.maximum(_LEAST_COUPLING, _SIGNIFICANT * error)).any())

    def reach(self) -> float:
        """The most by which this mask could correlate the amplitudes of large and small scales."""
        return max(_LEAST_REACH, -(self.correlation @ self._rows) / max(self._rows.sum(), 1))

    def skew_factors(self) -> Array:
        """For each group, the factor by which the mask has lowered its skewness."""
        sides = np.pad(self.correlation, 1, "edge") if len(self._rows) else np.zeros(2)
        return 1 / (1 - ((sides[:-1] + sides[1:]).clip(max=0) / _HALF_SKEW_OF_BANDS) ** 3)


class ModeCoupling:
    """As `BandCoupling`, for modes of xi+/- or COSEBIs. Any two may be coupled, either way."""

    def __init__(
        self, blocks: Blocks, keys: Array, covariance: Array, power: Array, realisations: int | None
    ) -> None:
        whitening, (group, first, second) = blocks.whitening(power), keys[blocks.rows].T
        whitened = whitening @ (whitening @ covariance).T
        correlation, groups = to_correlation(whitened), keys[:, 0].max() + 1
        total, rows = np.zeros((2, groups, groups))
        for a, b in np.unique(np.c_[first, second], axis=0):
            own = np.flatnonzero((first == a) & (second == b))
            total[np.ix_(group[own], group[own])] += correlation[np.ix_(own, own)]
            rows[np.ix_(group[own], group[own])] += 1
        by_chance = (rows > 0) / (rows.clip(1) * (realisations or np.inf))
        self._squares = ((total / rows.clip(1)) ** 2 - by_chance) * (1 - np.eye(groups))
        self._negative, self._blocks, self._points = total < 0, blocks, len(whitened)
        self._autos = group[: blocks.n_autos], whitened.diagonal()[: blocks.n_autos].copy()

    def reach(self) -> float:
        """See `BandCoupling`. A common mode would give positive correlations only."""
        negative = np.sqrt((self._squares * self._negative).sum(axis=1).clip(0))
        # Far scales are coupled through the modes between them, and so at second order.
        return max(_LEAST_REACH, negative.mean() ** 2)

    def skew_factors(self) -> Array:
        """See `BandCoupling`. Here the correlations add in quadrature."""
        coupling = np.sqrt(2 * self._squares.sum(axis=1).clip(0))
        return _SKEW_OF_MODES / (1 + (coupling / _HALF_SKEW_OF_MODES) ** 3)

    def excess(self) -> float:
        """The share by which the modes' overlap raises the variance of the chi-square."""
        (group, variance), n = self._autos, np.repeat(self._blocks.sizes, self._blocks.sizes)
        # A mask adds variance that has lighter tails than the field's own, but heavier than normal.
        inverse_modes = self.skew_factors()[group] ** (2 / 3) * variance / 2
        return min(
            _OVERLAP * (2 * n**2 + 5 * n + 5) @ inverse_modes / (2 * self._points), _MOST_EXCESS
        )
