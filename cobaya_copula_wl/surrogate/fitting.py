"""Fitting a surrogate to the exact results so far, for the region that a posterior fills."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .checking import Errors
from .effects import effects_on
from .emulator import Compressed, Emulator
from .explorer import Explorer
from .failures import Failures
from .process import Kernel, can_tune, surprise, tune, untuned
from .task import Exact, Problem, Surrogate, Target, TrainingError
from .trust import Trust

_RANKS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_ROUGH_RANK = 48  # before there is a posterior to choose one by
# Compression may take this much of the allowed error in chi-square, and this rms fraction of the
# vector. Both are then small beside the errors of the fit.
_COMPRESSION_SHARE, _MOST_LEFT_OUT = 0.04, 5e-4
# Compression serves the region that matters. A far result that it misses by more than this
# rms fraction, and by more than three times the usual, vouches for nothing.
_LARGEST_SOUND_MISS = 1e-3
# Results set the trend and the kernel if they are within this many radii of the region, or among
# this many of the nearest for each term of the trend.
_NEAR_RADII, _FEWEST_NEAR_EACH = 1.5, 8
_PROBES = 16  # from the posterior, and as many from the region, to compress a fit by
_EFFECT_POINTS = 8  # of those, to tune it by: each costs an evaluation for each component
# The kernel is tuned on this many components. With HSC, 16 gave four times the error of all of
# them, and 48 one and a half times.
_TUNED_RANK = 96
# One result beyond a kink, as where Halofit gives up, can spoil a smooth fit everywhere. So one is
# left out if it lies this many reaches away, and is this many sigma from what the near ones
# predict, and the fit takes under this share of the error allowed there without it.
_FAR, _MOST_SURPRISE, _SHARE_IF_LEFT_OUT = 2.0, 5.0, 0.5


@dataclass(frozen=True, eq=False)
class Fit:
    """A surrogate, with the kernel and the results that made it."""

    surrogate: Surrogate
    kernel: Kernel
    x: Array  # points by coordinates
    vectors: Array  # points by entries
    far: Array  # which of the points lie well out of reach

    def trust(self, region: Array) -> Trust:
        """Where it is as certain as at the coordinates `region`, which have been checked."""
        miss = np.array([self.surrogate.emulator.miss(*pair) for pair in zip(self.x, self.vectors)])
        sound = ~self.far | (miss <= max(_LARGEST_SOUND_MISS, 3 * np.median(miss)))
        return Trust.of_region(self.kernel, self.x, sound, region)


class Fitter:
    """Fits ever more results. Each fit starts from the kernel of the last."""

    def __init__(
        self, problem: Problem, explorer: Explorer, cloud: Array, rng: np.random.Generator
    ) -> None:
        """The points `cloud` (rows) stand for the posterior until `explorer` has found it."""
        self._problem, self._explorer, self._cloud, self._rng = problem, explorer, cloud, rng
        self._kernel: Kernel | None = None

    def fit(self, results: Iterable[Exact], blocked: Sequence[Array], target: Target) -> Fit:
        """`blocked` are coordinates where the function fails although the posterior is not low."""
        problem, explorer = self._problem, self._explorer
        good = [result for result in results if result.vector is not None]
        if len(good) < 3:
            raise TrainingError("CAMB fails at nearly all points about the start")
        x, vectors = np.array([r.coordinates for r in good]), np.array([r.vector for r in good])
        remoteness, scale, probes = np.zeros(len(x)), x.std(axis=0) + 1e-12, self._cloud
        far, region = np.zeros(len(x), dtype=bool), explorer.region
        if explored := len(region.points) > 2 * x.shape[1]:
            scale = region.coordinates.std(axis=0) + 1e-12
            remoteness = _remoteness(x / scale, region.coordinates / scale)
            far = self._far(good, remoteness, target)
            parts = explorer.cold, region.points
            probes = np.vstack([self._rng.choice(points, _PROBES) for points in parts])
        failures = Failures(x / scale, np.reshape(blocked, (-1, len(scale))) / scale, scale)

        compressed = Compressed.of(x, vectors, problem.segments, remoteness)
        core = compressed.near & ~far
        if not can_tune(x[core]):
            core, far = compressed.near, np.zeros_like(far)
        goals = self._goals(compressed, core, failures, probes, target)
        kernel = self._kernel = tune(x[core], goals[core], self._kernel)

        used = ~(far & (surprise(kernel, x, goals, core) > _MOST_SURPRISE))
        emulator = compressed.fitted(kernel, used)
        if missed := self._missed(Surrogate(emulator, failures), good, ~used, target):
            used[missed] = True
            emulator = compressed.fitted(kernel, used)

        def ln_posterior(rank: int) -> Array:
            return problem.approximate(Surrogate(emulator.truncated(rank), failures), probes)

        rank = _lowest_rank(emulator, ln_posterior, target) if explored else _ROUGH_RANK
        surrogate = Surrogate(emulator.truncated(rank), failures)
        return Fit(surrogate, kernel, x[used], vectors[used], far[used])

    def _far(self, results: Sequence[Exact], remoteness: Array, target: Target) -> Array:
        """Which results lie well out of reach. Of earlier ones only the coordinates can tell."""
        rise = self._explorer.rise(np.array([result.ln_posterior for result in results]))
        earlier = np.array([result.point is None for result in results])
        return np.where(earlier, remoteness > 1 / _NEAR_RADII, rise > _FAR * target.reach)

    def _goals(
        self, compressed: Compressed, core: Array, failures: Failures, probes: Array, target: Target
    ) -> Array:
        """What the kernel is tuned to predict, as points by columns, in allowed errors."""
        leading = compressed.coefficients[:, :_TUNED_RANK]
        # The vector as a whole counts for little: an rms error of 100% is one allowed error.
        whole = leading / np.sqrt(compressed.basis.shape[1])
        if not can_tune(compressed.x[core]):
            return whole
        first = compressed.fitted(self._kernel or untuned(compressed.x[core]), core)
        few = probes[np.unique(np.linspace(0, len(probes) - 1, _EFFECT_POINTS).astype(int))]
        effects = effects_on(self._problem, target, few, first.truncated(_TUNED_RANK), failures)
        return np.c_[whole, leading @ effects]

    def _missed(
        self, surrogate: Surrogate, results: Sequence[Exact], left_out: Array, target: Target
    ) -> list[int]:
        """The indices of the results that are `left_out`, and that `surrogate` gets wrong."""
        own = [i for i in np.flatnonzero(left_out).tolist() if results[i].point is not None]
        if not own:
            return []
        guess = self._problem.approximate(surrogate, np.array([results[i].point for i in own]))
        truth = np.array([results[i].ln_posterior for i in own])
        rise = self._explorer.rise(np.maximum(guess, truth))
        errors = Errors.of(guess[:, None], truth[:, None], rise, np.zeros(len(own), bool), target)
        return [i for i, ratio in zip(own, errors.ratio) if ratio > _SHARE_IF_LEFT_OUT]


def _remoteness(x: Array, region: Array) -> Array:
    """How far each row of `x` is from the `region`. Up to 1, it counts as near."""
    covariance = np.atleast_2d(np.cov(region.T)) + 1e-6 * np.eye(x.shape[1])
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
    distance, own = (
        np.linalg.norm((points - region.mean(axis=0)) @ whiten, axis=1) for points in (x, region)
    )
    fewest = np.sort(distance)[: _FEWEST_NEAR_EACH * (x.shape[1] + 1)][-1]
    return distance / max(_NEAR_RADII * own.max(), fewest)


def _lowest_rank(full: Emulator, ln_posterior: Callable[[int], Array], target: Target) -> int:
    """The lowest that makes no difference to `ln_posterior`, which takes a rank."""
    reference = ln_posterior(full.rank)
    if not (alive := np.isfinite(reference)).any():
        return _ROUGH_RANK
    allowed = target.allowed(2 * (reference[alive].max() - reference[alive]))
    for rank in _RANKS:
        if rank < full.rank and full.left_out[rank] < _MOST_LEFT_OUT:
            error = 2 * (ln_posterior(rank)[alive] - reference[alive])
            if np.sqrt(np.mean((error / allowed) ** 2)) < _COMPRESSION_SHARE:
                return rank
    return full.rank
