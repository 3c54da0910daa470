"""A survey as the checks for contradictions see it: in C_ell, beside what lensing should give."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..physics.sources import Sources
from .record import Survey

# A rough C_ell for sources at z = 1: its plateau, the ell at which it turns, and its slope beyond.
# This is within a factor of two of Halofit's from ell = 10 to 10,000, for usual cosmologies.
_PLATEAU, _TURN, _SLOPE = 1.5e-8, 60.0, 1.35
# How fast a lens's share of C_ell grows with its distance. Fitted to Halofit for z of 0.2 to 2.
_DISTANCE_POWER = 0.9
# A window whose sum is less than this of the sum of its sizes is a filter, not a mean of C_ell.
# KiDS's windows, which ring, have 0.5 to 0.6.
_LEAST_MEAN = 0.2
# The sampling noise of a covariance is judged from at most this many of its rows.
_ROWS_FOR_SCATTER = 48
# A fiducial is too rough to judge a covariance by if its own sampling error is above this share of
# the power. With a narrow field's lowest bands and few realisations, it can be 1.
_ROUGH_FIDUCIAL = 0.1


class Evidence:
    """What the checks of band powers need. Arrays have one entry for each, unless they say not.

    `survey` is the part of the `whole` that holds band powers, and `places` are its rows there.
    """

    def __init__(self, whole: Survey) -> None:
        self._whole, self.places = whole, np.flatnonzero(whole.rows.is_band)
        survey = whole if whole.rows.is_band.all() else whole.take(self.places)
        self.survey, self.bands = survey, survey.rows
        weights = survey.windows.weights
        self.window_sizes = abs(weights)
        size = self.window_sizes @ np.ones(weights.shape[1])
        response = weights @ np.ones(weights.shape[1])
        is_mean = response > _LEAST_MEAN * size
        # Dividing by this turns a band power into C_ell, whatever the units.
        self.scale = np.where(is_mean, response, 1.0)
        # 1 for a plain mean. Undoing a mask gives a window negative lobes, and more scatter.
        self.ringing = np.where(is_mean, size / self.scale, 1.0)
        self.used = survey.kept & is_mean  # the rows that are judged
        self.autos = self.used & self.bands.is_auto
        self.value = survey.value / self.scale
        self.sigma = np.sqrt(survey.covariance.diagonal()) / self.scale
        self.noise = None if survey.noise is None else survey.noise / self.scale
        self.fiducial = None if survey.fiducial is None else survey.fiducial / self.scale
        self.band, self.low, self.high = self.bands.keys.T
        self.pair = self.low * survey.sources.n_bins + self.high

    def describe(self, row: int | np.integer) -> str:
        """A band power in the user's terms, with its number among the rows of the whole survey."""
        return self._whole.rows.describe(self.places[row])

    @property
    def fiducial_name(self) -> str:
        """What the user gave that became the fiducial."""
        return "fiducial" if self.survey.realisations is None else "mean of the realisations"

    @cached_property
    def ell(self) -> Array:
        """Where a spectrum that falls as 1 / ell equals its band power.

        In a wide band that is far above the centre.
        """
        sizes, ell = self.window_sizes, np.maximum(self.survey.windows.ell, 1)
        effective = sizes @ np.ones(len(ell)) / np.maximum(sizes @ (1 / ell), np.finfo(float).tiny)
        return np.clip(effective, self.bands.centre, self.bands.high)

    @cached_property
    def auto_rows(self) -> Array:
        """The row of each auto spectrum in use, bands by bins; -1 where there is none."""
        table = np.full((self.band.max() + 1, self.survey.sources.n_bins), -1)
        table[self.band[self.autos], self.low[self.autos]] = np.flatnonzero(self.autos)
        return table

    @cached_property
    def depth(self) -> Array:
        """The mean redshift of each bin, by the trapezium rule."""
        return depths(self.survey.sources)

    @cached_property
    def rough_signal(self) -> Array:
        """The C_ell to expect from the depth of the sources alone, to a factor of a few."""
        return rough_strength(self.depth[self.low], self.depth[self.high]) * self.rough_spectrum

    @cached_property
    def rough_spectrum(self) -> Array:
        """The C_ell to expect of sources at z = 1."""
        return rough_spectrum(self.ell)

    @cached_property
    def steps(self) -> tuple[Array, Array]:
        """The lower and the upper row of each step from a band to the next of the same pair."""
        used = np.flatnonzero(self.used)
        by_pair = used[np.lexsort((self.band[used], self.pair[used]))]
        follows = self.pair[by_pair[1:]] == self.pair[by_pair[:-1]]
        return by_pair[:-1][follows], by_pair[1:][follows]

    def slope(self, values: Array) -> float:
        """The median of d ln(values) / d ln(ell) where they are positive. NaN if nowhere."""
        below, above = self.steps
        both = (values[below] > 0) & (values[above] > 0)
        below, above, ell = below[both], above[both], self.ell
        return middle(np.log(values[above] / values[below]) / np.log(ell[above] / ell[below]))

    @cached_property
    def scatter(self) -> float:
        """The sampling error of the covariance's correlations: 1 / sqrt(realisations), or near 0.

        A file need not say that its covariance came from simulations. But most partial
        correlations of a model covariance are nearly 0, and those of a sample are its noise.
        """
        survey = self.survey
        if survey.realisations is not None:
            return len(survey.realisations) ** -0.5
        rows = np.flatnonzero(survey.kept)
        worst = (len(rows) + 1) ** -0.5  # with fewer realisations it would be singular
        rows = rows[spread(len(rows), _ROWS_FOR_SCATTER)]
        if len(rows) < 3:
            return worst
        inverse = np.linalg.inv(self.correlation(rows[:, None], rows))
        root = np.sqrt(np.abs(inverse.diagonal()))
        partial = np.sort(np.abs(inverse / np.outer(root, root))[np.triu_indices(len(rows), 1)])
        # Two fifths of a normal variable's draws lie within 0.52 standard deviations.
        return min(float(partial[2 * len(partial) // 5]) / 0.52, worst)

    @cached_property
    def has_firm_fiducial(self) -> Array:
        """Whether the fiducial of a row's band would be well known as a mean of simulations."""
        assert self.fiducial is not None and self.noise is not None
        power = np.abs(self.fiducial + self.noise)
        rough = self.autos & (self.sigma * self.scatter > _ROUGH_FIDUCIAL * power)
        return ~np.isin(self.band, self.band[rough])

    @cached_property
    def mask_difference(self) -> float:
        """How far the bins' masks differ, by the pair of bins whose windows are least typical.

        It is the summed size of a window's departure from the mean window of its band, both of unit
        sum. One mask gives 0, footprints of which one is 3/4 of the other 0.04, and half 0.15.
        """
        rows = np.flatnonzero(self.used)
        band, pair = np.unique(self.band[rows], return_inverse=True)[1], self.pair[rows]
        if len(np.unique(pair)) < 2:
            return 0.0
        own = self.survey.windows.scaled(by_row=1 / self.scale).weights[rows]
        averaging = sparse.csr_array((1 / np.bincount(band)[band], (band, np.arange(len(rows)))))
        departure = abs(own - (averaging @ own)[band]).sum(axis=1)
        return max(middle(departure[pair == x]) for x in np.unique(pair))

    def correlation(self, first: Array, second: Array) -> Array:
        """The covariance's correlation between rows. The two arrays of rows are broadcast."""
        covariance = self.survey.covariance
        variance = covariance.diagonal()
        return covariance[first, second] / (np.sqrt(variance[first]) * np.sqrt(variance[second]))


def depths(sources: Sources) -> Array:
    """The mean redshift of each bin, by the trapezium rule."""
    z, n = sources.z, sources.n
    return z if n is None else np.trapezoid(n * z, z) / np.trapezoid(n, z)


def rough_spectrum(ell: Array) -> Array:
    """The C_ell to expect of sources at z = 1."""
    return _PLATEAU / (1 + (ell / _TURN) ** _SLOPE)


def rough_strength(first: Array, second: Array) -> Array:
    """The lensing signal of sources at two redshifts, over that of sources at z = 1."""
    z = np.maximum(np.sort([first, second], axis=0), 0.01)
    near, far = 1.32 * z / (1 + 0.32 * z)  # distances, in units of that to z = 1
    # The integral of (1 - chi / near) (1 - chi / far) chi^p, over its value at z = 1.
    p = _DISTANCE_POWER
    return near ** (p + 1) * (p + 3 - (p + 1) * near / far) / 2


def spread(count: int, most: int) -> Array:
    """At most `most` indices below `count`, evenly spaced."""
    return np.arange(min(count, most)) * count // max(min(count, most), 1)


def middle(values: Array) -> float:
    """The median (the upper one of two), or NaN of nothing, so that any comparison fails."""
    return float(np.sort(values)[len(values) // 2]) if len(values) else np.nan
