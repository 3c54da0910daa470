"""Following a surrogate's posterior from one fit to the next.

Annealing gives particles at a ladder of temperatures. They are kept, and annealed again only from
where a new fit has changed the posterior by too much for them to stand for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..proposals.learnt import resampled
from ..proposals.tempering import LogDensity, Stage, anneal, prior_stage, settle
from .climbing import find_tips
from .process import Uncertainty
from .task import FARTHEST, Problem, Surrogate, TrainingError

_PARTICLES, _PARTICLES_EACH = 160, 20  # for each parameter: enough for a covariance and two modes
_FIRST_SHARE = 0.4  # of them follow the first fit, which is rough. They are not kept.
_HOT = 0.01  # an inverse temperature at which the posterior is ten times wider
_FEW_HOT_STAGES = 3  # so many between the prior and that temperature are cheap to repeat
_RUNG_RATIO = 3.0  # between the kept temperatures, whose ranges of chi-square then overlap
_LEAST_EFFECTIVE = 0.5  # the share of a rung that must survive reweighting, as in annealing
# A mode may be opening where the chi-square above the best has fallen by this factor. The offset
# excuses small changes near the peak, which reweighting takes care of.
_SURPRISE, _SURPRISE_OFFSET = 1.5, 10.0
_REGION_MARGIN = 1.2  # times the reach, so that the region's edge is well inside what is mapped
# The most sweeps of Metropolis steps: to renew reweighted particles, and to spread from one point.
_SWEEPS, _SWEEPS_FROM_START = 10, 60


class Candidates(NamedTuple):
    """Points (rows) at which the exact function could be run."""

    points: Array
    coordinates: Array
    rise: Array  # chi-square above the best

    def where(self, chosen: Array) -> "Candidates":
        """Those of a mask, or of some indices."""
        return Candidates(*(array[chosen] for array in self))


@dataclass(frozen=True, eq=False)
class _Rung:
    """Particles as they were `drawn`, with their ln posterior `now`."""

    drawn: Stage
    now: Array

    @property
    def weights(self) -> Array:
        gain = self.drawn.beta * np.nan_to_num(self.now - self.drawn.ln_posterior, neginf=0)
        return np.exp(gain - gain.max()) * np.isfinite(self.now)

    @property
    def is_sound(self) -> bool:
        """Whether the particles can be reweighted to the present posterior."""
        weights = self.weights
        return bool(weights.sum() ** 2 > _LEAST_EFFECTIVE * len(weights) * (weights @ weights))

    def resampled(self, rng: np.random.Generator) -> Stage:
        chosen = resampled(self.weights, len(self.now), rng.random())
        return Stage(self.drawn.beta, self.drawn.points[chosen], self.now[chosen])


def jitter(problem: Problem, point: Array, step: Array, rng: np.random.Generator) -> Array:
    """A point about one `step` from `point`, or nearer if that is outside the prior."""
    shrinking = 0.9 ** np.arange(40)[:, None]
    trials = point + step * shrinking * rng.standard_normal((len(shrinking), len(point)))
    inside = np.isfinite(problem.ln_density(trials))
    return trials[inside.argmax()] if inside.any() else point


class Explorer:
    """Maps a posterior, its tails and its other modes, for each new fit of a surrogate.

    `start` is a point at which the posterior is not zero, and `step` a modest step from it.
    """

    def __init__(
        self, problem: Problem, reach: float, start: Array, step: Array, rng: np.random.Generator
    ) -> None:
        self._problem, self._reach, self._rng = problem, reach, rng
        self._start, self._step = start, step
        self._size = _PARTICLES + _PARTICLES_EACH * len(start)
        self._nuisances = int(np.sum(~(problem.slow | problem.fast)))
        self._ladder: list[_Rung] = []  # from hot to cold
        self._prior_is_far = False
        self._best_when_annealed = self.best = -np.inf  # the highest ln posterior
        nowhere = Candidates(np.empty((0, len(start))), np.empty((0, 0)), np.empty(0))
        self.particles = self.tips = nowhere

    @property
    def lowest(self) -> float:
        """The lowest ln posterior that is within reach."""
        return self.best - (self._reach + self._nuisances) / 2

    @property
    def cold(self) -> Array:
        """Points that are roughly from the posterior. For a fair sample, see `draws`."""
        return self._ladder[-1].drawn.points

    @property
    def candidates(self) -> Candidates:
        """The particles at all temperatures, and then the tips."""
        if not len(self.tips.points):
            return self.particles
        return Candidates(*map(np.concatenate, zip(self.particles, self.tips)))

    @property
    def region(self) -> Candidates:
        """Points that fill the region within reach."""
        candidates = self.candidates
        return candidates.where(self.is_in_region(candidates.rise))

    def is_in_region(self, rise: Array) -> Array:
        """Whether points this far above the best count as within reach."""
        return np.less(rise, _REGION_MARGIN * self._reach)

    def rise(self, ln_posterior: Array) -> Array:
        """Chi-square above the best, less the part that the nuisance parameters could undo."""
        return np.maximum(2 * (self.best - ln_posterior) - self._nuisances, 0)

    def follow(self, surrogate: Surrogate) -> None:
        """Bring the particles up to date with a new fit."""
        ln_posterior = partial(self._problem.approximate, surrogate)
        full = [rung for rung in self._ladder if len(rung.now) == self._size]
        ladder = [_Rung(rung.drawn, ln_posterior(rung.drawn.points)) for rung in full]
        if not (kept := self._still_good(ladder)):
            ladder = self._annealed(ln_posterior, [], self._first_stage(ln_posterior))
        elif len(kept) < len(ladder):
            ladder = self._annealed(ln_posterior, kept[:-1], self._renewed(ln_posterior, kept[-1]))
        self._ladder = ladder
        self.best = ladder[-1].now.max()
        points = np.vstack([rung.drawn.points for rung in ladder])
        points, first = np.unique(points, axis=0, return_index=True)
        self.particles = self._candidates(points, np.concatenate([r.now for r in ladder])[first])
        if len(tips := self.tips.points):
            self.tips = self._candidates(tips, ln_posterior(tips))

    def draws(self, surrogate: Surrogate) -> Array:
        """A fair sample of the posterior of the surrogate that was last followed."""
        stage = self._renewed(partial(self._problem.approximate, surrogate), self._ladder[-1])
        self._ladder[-1] = _Rung(stage, stage.ln_posterior)
        return stage.points

    def climb(self, surrogate: Surrogate, doubt: Uncertainty) -> None:
        """Walk to where the surrogate is least certain, without leaving its reach.

        Those places are the tips and corners of the region. They hold too little volume for the
        particles to find, but a long chain or a profile gets there. Each walk goes on from the
        tips of the last, so a long ridge is followed further in each round.
        """
        problem, region = self._problem, self.candidates
        region = region.where(region.rise < self._reach)

        def rise_at(points: Array) -> Array:
            rise = np.full(len(points), np.inf)
            if (inside := np.isfinite(problem.ln_density(points))).any():
                rise[inside] = self.rise(problem.approximate(surrogate, points[inside]))
            return rise

        doubt = doubt.at(region.coordinates)
        tips = find_tips(region.points, problem.coordinates, doubt, rise_at, self._reach, self._rng)
        tips = np.unique(tips, axis=0)
        self.tips = self._candidates(tips, problem.approximate(surrogate, tips))

    def _candidates(self, points: Array, ln_posterior: Array) -> Candidates:
        return Candidates(points, self._problem.coordinates(points), self.rise(ln_posterior))

    def _still_good(self, ladder: Sequence[_Rung]) -> Sequence[_Rung]:
        """The rungs, from the hottest, that are sound and that no hotter one calls into doubt."""
        best = max((rung.now.max() for rung in ladder), default=-np.inf)
        for i, rung in enumerate(ladder):
            if not rung.is_sound:
                return ladder[:i]
            then = 2 * (self._best_when_annealed - rung.drawn.ln_posterior) + _SURPRISE_OFFSET
            now = 2 * (best - rung.now) + _SURPRISE_OFFSET
            if np.any((then > _SURPRISE * now) & (now < FARTHEST)):
                return ladder[: i + 1]
        return ladder

    def _renewed(self, ln_posterior: LogDensity, rung: _Rung) -> Stage:
        if np.array_equal(rung.now, rung.drawn.ln_posterior):
            return rung.drawn
        return settle(ln_posterior, self._problem, rung.resampled(self._rng), self._rng, _SWEEPS)

    def _annealed(
        self, ln_posterior: LogDensity, hotter: Sequence[_Rung], first: Stage
    ) -> list[_Rung]:
        """The `hotter` rungs, and a few of the stages from `first` down to the posterior."""
        stages = anneal(ln_posterior, self._problem, first, self._rng)
        self._best_when_annealed = stages[-1].ln_posterior.max()
        self._prior_is_far |= sum(0 < stage.beta <= _HOT for stage in stages) > _FEW_HOT_STAGES
        kept = [stages.pop()]
        for stage in reversed(stages):
            if self._prior_is_far and kept[-1].beta <= _HOT:
                break
            if stage.beta * _RUNG_RATIO <= kept[-1].beta or stage is first:
                kept.append(stage)
        return [*hotter, *(_Rung(stage, stage.ln_posterior) for stage in reversed(kept))]

    def _first_stage(self, ln_posterior: LogDensity) -> Stage:
        """Hot particles, when none of the last ones can be reweighted."""
        problem, rng = self._problem, self._rng
        size = self._size if self._ladder else int(_FIRST_SHARE * self._size)

        def spread(beta: float, points: Array, sweeps: int) -> Stage | None:
            values = ln_posterior(points)
            if len(alive := np.flatnonzero(np.isfinite(values))) < len(points) // 10:
                return None
            alive = np.resize(alive, size)
            stage = Stage(beta, points[alive], values[alive])
            return settle(ln_posterior, problem, stage, rng, sweeps)

        # A posterior that is tiny within its prior is not sought from scratch every time.
        if self._prior_is_far:
            hottest = self._ladder[0].drawn
            if stage := spread(hottest.beta, hottest.points, _SWEEPS):
                return stage
        if stage := prior_stage(ln_posterior, problem, size, rng):
            return stage
        # Nearly all of the prior is excluded, so spread out from the start.
        cloud = np.array([jitter(problem, self._start, self._step, rng) for _ in range(size)])
        if stage := spread(_HOT, cloud, _SWEEPS_FROM_START):
            self._prior_is_far = True
            return stage
        raise TrainingError("the posterior is zero at the start and wherever it was tried")
