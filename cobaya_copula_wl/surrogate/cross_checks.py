"""Testing a surrogate on results that are there already, in place of new runs.

A Gaussian process can tell how far it would have missed each of its results, had that run been
left out of the fit. Such a miss, scaled by the uncertainty here over the uncertainty there, is a
sample of the error at a point nearby. Added to the surrogate, it shows what that error does to
this posterior, whatever posterior the results were computed for.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import linalg

from ..arrays import Array
from .checking import Errors
from .explorer import Explorer
from .fitting import Fit
from .picking import Pick
from .process import Uncertainty
from .task import Exact, Problem, Target

_NEIGHBOURS = 4  # runs whose misses are tried at each point
# The kernel and the trend have seen the run that is left out, so its miss is somewhat too small.
# Errors that are foreseen may therefore take only this share of what is allowed.
_SHARE = 0.5
# Within reach, a miss speaks for points that are at most this many times as uncertain.
_MOST_SCALED = 2.0
_DRAWS = 24  # each with all its neighbours: they give the rms error to about a fifth


class CrossChecks:
    """The errors that the results of a `fit` foretell for the posterior of `explorer`."""

    def __init__(self, problem: Problem, target: Target, fit: Fit, explorer: Explorer) -> None:
        self._problem, self._target, self._fit, self._explorer = problem, target, fit, explorer
        x = fit.x
        # The results of one run share their slow coordinates, and are left out together.
        varies = np.ptp(x, axis=0) > 0
        self._same_run = (x[:, None] == x)[..., varies].any(axis=2)
        inverse = linalg.cho_solve((fit.kernel.factor(x), True), np.eye(len(x)))
        weights = fit.surrogate.emulator.process.weights[1:, : len(x)]
        # Rasmussen & Williams (2006), Eq. 5.12, for a block of points.
        self._misses, self._variances = np.empty(weights.T.shape), np.empty(len(x))
        for i, run in enumerate(self._same_run):
            covariance = linalg.pinvh(inverse[np.ix_(run, run)])[run[:i].sum()]
            self._misses[i] = weights[:, run] @ covariance
            self._variances[i] = abs(covariance[run[:i].sum()])
        self._doubt = Uncertainty(fit.kernel, x, x[:0])

    def still_to_run(self, picks: Sequence[Pick]) -> list[Pick]:
        """Those at which the surrogate is not clearly good enough."""
        left = []
        for pick in picks:
            errors, scaled, rise = self._foreseen(pick.points[:1])
            ratio = np.sqrt(np.mean(errors.ratio**2)) / pick.slack
            unlike = scaled.min() > _MOST_SCALED and self._explorer.is_in_region(rise).any()
            if unlike or not ratio < _SHARE:
                left.append(pick)
        return left

    def pass_at(self, draws: Array, spreads: Mapping[str, float]) -> bool:
        """Whether the errors at posterior `draws` are clearly small. See `Errors.fault`."""
        errors, _, _ = self._foreseen(draws[:_DRAWS])
        return not errors.fault(self._target, _SHARE, spreads)

    def _foreseen(self, points: Array) -> tuple[Errors, Array, Array]:
        """A row for each point and neighbour: the error, the miss's scaling, and the rise."""
        problem, surrogate, kernel = self._problem, self._fit.surrogate, self._fit.kernel
        x = problem.coordinates(points)
        variances = self._doubt.elsewhere(x) + kernel.nugget
        moved, scaled = [], []
        for point, variance, closeness in zip(points, variances, kernel(x, self._fit.x)):
            for _ in range(_NEIGHBOURS):
                nearest = closeness.argmax()
                closeness[self._same_run[nearest]] = -1
                scaled.append(np.sqrt(variance / self._variances[nearest]))
                step = scaled[-1] * self._misses[nearest]
                other = surrogate._replace(emulator=surrogate.emulator.shifted(step))
                moved.append(problem.approximate(other, point[None], derived=True)[0])
        guess = problem.approximate(surrogate, points, derived=True).repeat(_NEIGHBOURS, axis=0)
        truth = np.array(moved)
        rise = self._explorer.rise(np.maximum(guess[:, 0], truth[:, 0]))
        errors = Errors.of(guess, truth, rise, np.zeros(len(rise), dtype=bool), self._target)
        return errors, np.array(scaled), rise


def can_cross_check(known: Sequence[Exact], new: int, region: Array) -> bool:
    """Whether `known` results can stand in for new ones in the `region` (rows of coordinates).

    They must outnumber the `new` ones so far. They cannot show where the function fails, so it
    must not have failed in the box about the region.
    """
    if len(known) <= new or not len(region):
        return False
    low, high = region.min(axis=0), region.max(axis=0)
    failed = [result.coordinates for result in known if result.vector is None]
    return not any(np.all((low <= x) & (x <= high)) for x in failed)
