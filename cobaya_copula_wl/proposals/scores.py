"""From parameters with bounds to scores without any, of zero mean and unit variance.

A posterior that runs into a bound has a sharp edge. In the normal score of its range, the same
edge is a Gaussian tail.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ..arrays import Array

_TINY = np.finfo(float).tiny  # a point on a bound counts as this far inside
# A bound further than this many standard deviations is ignored: it would only cost precision.
_FAR = 1e4
_LN_SQRT_2PI = 0.5 * np.log(2 * np.pi)
_ARCS = 12  # a periodic range is cut in the middle of the emptiest of this many arcs
# In the scale of a parameter that no sample has moved, relative to its value.
_LEAST_SPREAD = 1e-12


@dataclass(frozen=True, eq=False)
class Scores:
    """An invertible map of each parameter by itself. Points and scores are rows."""

    boxed: Array  # the indices of the parameters with two bounds,
    low: Array  # their lower bounds,
    high: Array  # their upper bounds,
    turn: Array  # and the fraction of the range by which a periodic one is rotated
    walled: Array  # the indices of those with one bound,
    wall: Array  # that bound,
    side: Array  # and +1 if they lie above it, or -1
    centre: Array
    scale: Array

    @classmethod
    def fit(cls, points: Array, bounds: Array, periodic: Array | None = None) -> "Scores":
        """`bounds` is parameters by (low, high), and `periodic` is true for those that wrap."""
        d = len(bounds)
        low, high = bounds.T
        reach = _FAR * points.std(axis=0)
        finite = (np.abs(bounds.T - points.mean(axis=0)) < reach).T
        boxed = np.flatnonzero(finite.all(axis=1))
        walled = np.flatnonzero(finite.sum(axis=1) == 1)
        turn = np.zeros(d)
        for i in () if periodic is None else np.flatnonzero(periodic):
            turn[i] = 1 - _emptiest((points[:, i] - low[i]) / (high[i] - low[i]))
        unscaled = cls(
            boxed,
            low[boxed],
            high[boxed],
            turn[boxed],
            walled,
            np.where(finite[:, 0], low, high)[walled],
            np.where(finite[walled, 0], 1.0, -1.0),
            np.zeros(d),
            np.ones(d),
        )
        raw = unscaled.forward(points)[0]
        centre = raw.mean(axis=0)
        scale = raw.std(axis=0) + _LEAST_SPREAD * np.where(centre == 0, 1, np.abs(centre))
        return replace(unscaled, centre=centre, scale=scale)

    @cached_property
    def width(self) -> Array:
        return self.high - self.low

    def forward(self, points: Array) -> tuple[Array, Array]:
        """The scores, and ln |d scores / d points| for each."""
        raw = points.astype(float)
        # From the nearer bound, since a log-uniform prior has samples very close to one.
        boxed = points[:, self.boxed]
        below = (boxed - self.low) / self.width + self.turn
        below -= below > 1
        above = np.where(self.turn, 1 - below, (self.high - boxed) / self.width)
        tails = ndtri(np.maximum(np.minimum(below, above), _TINY))
        raw[:, self.boxed] = np.copysign(tails, below - above)
        if len(self.walled):
            distances = self.side * (points[:, self.walled] - self.wall)
            raw[:, self.walled] = np.log(np.maximum(distances, _TINY))
        return (raw - self.centre) / self.scale, self._ln_jacobian(raw)

    def backward(self, scores: Array) -> tuple[Array, Array]:
        """The points, and the same Jacobian as `forward` gives."""
        points = scores * self.scale + self.centre
        ln_jacobian = self._ln_jacobian(points)
        boxed = points[:, self.boxed]
        below = ndtr(boxed) - self.turn
        points[:, self.boxed] = np.where(
            (boxed > 0) & (self.turn == 0),
            self.high - self.width * ndtr(-boxed),
            self.low + self.width * (below + (below < 0)),
        )
        if len(self.walled):
            with np.errstate(over="ignore"):
                points[:, self.walled] = self.wall + self.side * np.exp(points[:, self.walled])
        return points, ln_jacobian

    def ln_slopes(self, points: Array) -> Array:
        """For each parameter, the mean over the points of ln |d score / d parameter|."""
        raw, slopes = self.forward(points)[0] * self.scale + self.centre, -np.log(self.scale)
        squares = np.mean(raw[:, self.boxed] ** 2, axis=0)
        slopes[self.boxed] += 0.5 * squares + _LN_SQRT_2PI - np.log(self.width)
        slopes[self.walled] -= raw[:, self.walled].mean(axis=0)
        return slopes

    def _ln_jacobian(self, raw: Array) -> Array:
        boxed = raw[:, self.boxed]
        constant = np.sum(_LN_SQRT_2PI - np.log(self.width)) - np.log(self.scale).sum()
        return constant + 0.5 * np.vecdot(boxed, boxed) - raw[:, self.walled].sum(axis=1)


def _emptiest(fractions: Array) -> float:
    """The place on a circle, from 0 to 1, that has the fewest of these places about it."""
    middles = (np.arange(_ARCS) + 0.5) / _ARCS
    # Smoothing over a few arcs finds the middle of a wide gap.
    crowding = np.exp(4 * np.cos(2 * np.pi * (fractions[:, None] - middles))).sum(axis=0)
    return float(middles[crowding.argmin()])
