"""Training a surrogate where a posterior needs it, until it passes a check on fresh points.

Each round fits the results so far, explores the surrogate's posterior from hot to cold, and runs
the exact function where the surrogate's likely error is largest against what is allowed there.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..proposals.tempering import Stage, anneal, prior_stage, settle
from .climbing import find_tips
from .emulator import Emulator, fit_emulator
from .failures import Failures
from .process import Kernel, Uncertainty
from .task import Exact, Problem, Surrogate, Target, Trained, TrainingError
from .trust import Trust

_RANKS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_PATIENCE = 70  # runs, before `Target.aim` is given up
_FARTHEST = 2500.0  # in chi-square: beyond it the exact function tells little, and may crash
_HOT = 0.01  # an inverse temperature at which the posterior is ten times wider
# The tips of the region hold about 1e-4 of the posterior, so twice the usual error does no harm.
_SLACK_AT_EXTREMES = 2.0
# Compression serves the region that matters. A remote result that it misses by more than this
# rms fraction, and by more than three times the usual, vouches for nothing.
_LARGEST_SOUND_MISS = 1e-3
_CONSTANT = 1e-30  # a derived parameter that is always below this is zero


def train(
    problem: Problem,
    target: Target,
    known: Sequence[Exact],
    report: Callable[[int, str], None],
) -> Trained:
    """The result depends on the arguments alone. `report` gets the runs so far, and the fault."""
    trainer = _Trainer(problem, target._replace(tolerance=target.aim), known)
    trainer.begin()
    if known:  # they may be enough: find the region that matters, and go straight to a check
        trainer.explore()
    promising = bool(known)
    while True:
        surrogate = trainer.explore()
        errors = trainer.measure(surrogate, trainer.pick(surrogate))
        fault = f"the worst point errs by {errors.worst:.2g} times its allowance"
        # Passing takes two good rounds at the least certain points, and then the posterior draws.
        if promising and errors.worst < 1:
            if not (fault := trainer.check_extremes(surrogate)):
                errors, fault = trainer.check(surrogate)
            if not fault:
                return Trained(
                    surrogate,
                    trainer.trust(surrogate),
                    *trainer.heights(),
                    trainer.witness,
                    errors.rms,
                    trainer.target.tolerance,
                    errors.points,
                    trainer.runs,
                    trainer.draws,
                    trainer.region,
                )
        report(trainer.runs, fault)
        if trainer.runs >= target.budget:
            raise TrainingError(f"after {trainer.runs} runs of CAMB, {fault}")
        if trainer.runs > _PATIENCE:
            trainer.target = target
        promising = errors.worst < 4


class _Errors(NamedTuple):
    points: int
    rms: float  # in chi-square
    worst: float  # over its allowance
    derived: float  # the worst parameter's rms, over its spread among the points
    worst_derived: str = ""


class _Trainer:
    def __init__(self, problem: Problem, target: Target, known: Sequence[Exact]) -> None:
        self.problem, self.target = problem, target
        self.results = {result.coordinates.tobytes(): result for result in known}
        self.runs = 0
        self.region = np.empty((0, len(problem.slow)))
        self._rng = np.random.default_rng([1, len(known)])
        self._moving = problem.slow | problem.fast
        self._particles = 160 + 20 * len(problem.slow)
        self._kernel: Kernel | None = None
        self._stages: list[Stage] = []
        self._extremes: list[Stage] = []
        self._seeks_extremes = bool(self._moving.sum() <= 2)
        self._hot: Stage | None = None
        self._blocked: list[Array] = []
        self._fitted: tuple[Array, Array] = np.empty(0), np.empty(0)  # x and vectors
        self.witness = np.empty(0), np.empty(0)

    def begin(self) -> None:
        """Run the function at a small cloud of points about the start."""
        problem, rng = self.problem, np.random.default_rng(0)
        self._start, step = problem.start(rng)
        self._step = step
        count = 2 * (1 + int(np.sum(problem.slow if problem.variants else self._moving)))
        groups = []
        for i in range(count):
            centre = self._jitter(self._start, step * self._moving * (i > 0), rng)
            others = [
                self._jitter(centre, step * problem.fast, rng) for _ in range(problem.variants)
            ]
            groups.append(np.array([centre, *others]))
        self._add(groups)

    def _jitter(self, point: Array, step: Array, rng: np.random.Generator) -> Array:
        trials = (
            point + step * rng.standard_normal((40, len(point))) * 0.9 ** np.arange(40)[:, None]
        )
        inside = np.isfinite(self.problem.ln_density(trials))
        return trials[inside.argmax()] if inside.any() else point

    def _add(self, groups: Sequence[Array]) -> list[Exact]:
        results = self.problem.exact(groups)
        self.results |= {result.coordinates.tobytes(): result for result in results}
        self.runs += len(groups)
        return results

    @property
    def draws(self) -> Array:
        return self._stages[-1].points

    def explore(self) -> Surrogate:
        """Fit the results so far, and anneal the surrogate's posterior."""
        problem, surrogate = self.problem, self._fit()

        def ln_posterior(points: Array) -> Array:
            return problem.approximate(surrogate, points)

        def stage_of(beta: float, points: Array) -> Stage | None:
            values = ln_posterior(points)
            alive = np.flatnonzero(np.isfinite(values))
            if len(alive) < max(len(points) // 10, 1):
                return None
            alive = np.resize(alive, len(points))
            return Stage(beta, points[alive], values[alive])

        rng, size = self._rng, self._particles
        # A posterior that is tiny within its prior is not sought from scratch every time.
        first = self._hot and stage_of(self._hot.beta, self._hot.points)
        if first:
            first = settle(ln_posterior, problem, first, rng, 10)
        elif not (first := prior_stage(ln_posterior, problem, size, rng)):
            # Nearly all of the prior is excluded, so spread out from the start.
            cloud = np.array([self._jitter(self._start, self._step, rng) for _ in range(size)])
            if not (first := stage_of(_HOT, cloud)):
                raise TrainingError("the posterior is zero at the start and wherever it was tried")
            first = settle(ln_posterior, problem, first, rng, 60)
        stages = self._stages = anneal(ln_posterior, problem, first, rng)
        hot = [stage for stage in stages if 0 < stage.beta <= _HOT]
        self._hot = hot[-1] if len(hot) > 3 or first.beta else None
        self._extremes = []
        if self._seeks_extremes:
            self._climb(surrogate)
        self._map_region()
        return surrogate

    def _map_region(self) -> None:
        points, rise = self._candidates()
        self.region = points[rise < 1.2 * self.target.reach]

    def check_extremes(self, surrogate: Surrogate) -> str:
        """Test the tips of the region too, and return the fault if there is one.

        Seeking them in every round costs little in two dimensions, but took a third more runs for
        HSC. So in more dimensions that starts only after a failure here.
        """
        if self._seeks_extremes:  # then this round has picked from them
            return ""
        assert self._kernel
        self._climb(surrogate)
        self._map_region()
        points = self._extremes[0].points
        doubt = Uncertainty(self._kernel, self._fitted[0], self.problem.coordinates(points))
        count = min(2 * math.ceil(max(self.problem.slow.sum(), 1) / 2), len(points))
        chosen = [doubt.choose(np.ones(len(points))) for _ in range(count)]
        worst = self.measure(surrogate, list(points[chosen, None])).worst
        self._seeks_extremes = worst > _SLACK_AT_EXTREMES
        return (
            f"a tip of the region errs by {worst:.2g} times its allowance"
            if self._seeks_extremes
            else ""
        )

    def _climb(self, surrogate: Surrogate) -> None:
        """Walk to where the surrogate is least certain, without leaving its reach.

        Those places are the tips and corners of the region. They hold too little volume for the
        particles to find, but a long chain or a profile gets there.
        """
        assert self._kernel
        points, rise = self._candidates()
        region, coordinates = points[rise < self.target.reach], self.problem.coordinates
        doubt = Uncertainty(self._kernel, self._fitted[0], coordinates(region))

        def rise_at(points: Array) -> Array:
            rise = np.full(len(points), np.inf)
            if (inside := np.isfinite(self.problem.ln_density(points))).any():
                rise[inside] = self._rise(self.problem.approximate(surrogate, points[inside]))
            return rise

        tips = find_tips(region, coordinates, doubt, rise_at, self.target.reach, self._rng)
        self._extremes = [Stage(0.0, tips, self.problem.approximate(surrogate, tips))]

    def heights(self) -> tuple[float, float]:
        """The highest ln posterior, and the lowest at which `_rise` is within reach."""
        best = self._stages[-1].ln_posterior.max()
        return best, best - (self.target.reach + np.sum(~self._moving)) / 2

    def trust(self, surrogate: Surrogate) -> Trust:
        """The part of the coordinates that the checks of the last fit speak for."""
        assert self._kernel
        x, vectors = self._fitted
        miss = np.array([surrogate.emulator.miss(*pair) for pair in zip(x, vectors)])
        sound = miss <= max(_LARGEST_SOUND_MISS, 3 * np.median(miss))
        return Trust.of_region(self._kernel, x, sound, self.problem.coordinates(self.region))

    def _candidates(self) -> tuple[Array, Array]:
        stages = self._stages + self._extremes
        points, first = np.unique(np.vstack([s.points for s in stages]), axis=0, return_index=True)
        return points, self._rise(np.concatenate([s.ln_posterior for s in stages])[first])

    def _rise(self, ln_posterior: Array) -> Array:
        """Chi-square above the best, less the part that the nuisance parameters could undo."""
        best = self._stages[-1].ln_posterior.max()
        return np.maximum(2 * (best - ln_posterior) - np.sum(~self._moving), 0)

    def _fit(self) -> Surrogate:
        good = [result for result in self.results.values() if result.vector is not None]
        x = np.array([result.coordinates for result in good])
        if len(good) < 3:
            raise TrainingError("CAMB fails at nearly all points about the start")
        remoteness, scale = np.zeros(len(x)), x.std(axis=0) + 1e-12
        if len(self.region) > 2 * x.shape[1]:
            region = self.problem.coordinates(self.region)
            scale = region.std(axis=0) + 1e-12
            centre, covariance = region.mean(axis=0), np.atleast_2d(np.cov((region / scale).T))
            whiten = np.linalg.inv(np.linalg.cholesky(covariance + 1e-6 * np.eye(len(scale)))).T
            distance, own = (
                np.linalg.norm((a - centre) / scale @ whiten, axis=1) for a in (x, region)
            )
            fewest = np.sort(distance)[: 8 * (len(scale) + 1)][-1]
            remoteness = distance / max(1.5 * own.max(), fewest)
        vectors = np.array([result.vector for result in good])
        self._fitted = x, vectors
        emulator, self._kernel = fit_emulator(
            x, vectors, self.problem.segments, remoteness, self._kernel
        )
        failures = Failures(x / scale, np.reshape(self._blocked, (-1, len(scale))) / scale, scale)
        return self._compressed(
            lambda rank: Surrogate(emulator.truncated(rank), failures), emulator
        )

    def _compressed(self, at_rank: Callable[[int], Surrogate], full: Emulator) -> Surrogate:
        """The lowest rank that makes no difference to the posterior, within reach."""
        if not len(self.region):
            return at_rank(48)
        points = np.vstack(
            [self._stages[-1].points[:: self._particles // 16], self._rng.choice(self.region, 16)]
        )
        reference = self.problem.approximate(at_rank(full.rank), points)
        points, reference = points[np.isfinite(reference)], reference[np.isfinite(reference)]
        if not len(points):
            return at_rank(48)
        allowed = self.target.allowed(2 * (reference.max() - reference))
        for rank in _RANKS:
            if rank < full.rank and full.left_out[rank] < 5e-4:
                error = 2 * (self.problem.approximate(at_rank(rank), points) - reference)
                if np.sqrt(np.mean((error / allowed) ** 2)) < 0.04:
                    return at_rank(rank)
        return at_rank(full.rank)

    def fresh_draws(self, batches: int) -> list[Array]:
        """Distinct posterior draws, each as a group of one."""
        points = np.unique(self.draws, axis=0)
        count = min(batches * (8 + 2 * int(self._moving.sum())), len(points))
        return list(self._rng.choice(points, count, replace=False)[:, None])

    def pick(self, surrogate: Surrogate) -> list[Array]:
        """Groups of points where the error is likely to be worst for its allowance."""
        size = 4 * math.ceil(max(self.problem.slow.sum(), self.runs / 30, 1))
        problem, rng = self.problem, self._rng
        assert self._kernel
        known = np.array([result.coordinates for result in self.results.values()])

        def weight(rise: Array) -> Array:
            rise = np.minimum(0.8 * rise, _FARTHEST)  # the surrogate may overstate it
            return np.sqrt(rise + 4) / self.target.allowed(rise) * (rise < _FARTHEST)

        points, rise = self._candidates()
        doubt = Uncertainty(self._kernel, known, problem.coordinates(points))
        centres = points[[doubt.choose(weight(rise)) for _ in range(size)]]
        if not problem.variants:
            return list(centres[:, None])

        tries = 24
        steps = rng.choice(self.region, (2, size * tries)) * problem.fast
        lengths = np.exp(rng.uniform(-2.5, 0, (size * tries, 1)))
        trials = centres.repeat(tries, axis=0) + lengths * (steps[0] - steps[1])
        inside = np.isfinite(problem.ln_density(trials))
        trials[~inside] = centres.repeat(tries, axis=0)[~inside]
        weights = weight(self._rise(problem.approximate(surrogate, trials))) + 1e-9
        known = np.vstack([known, problem.coordinates(centres)])
        doubt = Uncertainty(self._kernel, known, problem.coordinates(trials))
        groups = []
        for i, centre in enumerate(centres):
            own = weights * (np.arange(len(trials)) // tries == i)
            chosen = [doubt.choose(own) for _ in range(problem.variants)]
            groups.append(np.vstack([centre, trials[chosen]]))
        return groups

    def check(self, surrogate: Surrogate) -> tuple[_Errors, str]:
        """The errors on fresh posterior draws, and the fault if there is one."""
        tolerance = self.target.tolerance
        # A few draws may flatter the surrogate. So it needs a wide margin, or many more draws.
        errors, margin = self.measure(surrogate, self.fresh_draws(1)), 0.6
        if margin * tolerance < errors.rms < tolerance and errors.worst < 1:
            errors, margin = self.measure(surrogate, self.fresh_draws(3)), 0.85
        if errors.rms > margin * tolerance:
            fault = (
                f"the rms error in chi-square is {errors.rms:.2g}, not safely under {tolerance:g}"
            )
        elif errors.worst > 1:
            fault = f"a posterior draw errs by {errors.worst:.2g} times its allowance"
        elif errors.derived > max(tolerance, 0.02):
            name = errors.worst_derived
            fault = f"the derived parameter {name} errs by {errors.derived:.2g} sigma"
        else:
            fault = ""
        return errors, fault

    def measure(self, surrogate: Surrogate, groups: list[Array]) -> _Errors:
        """Run the exact function, keep the results, and see how the surrogate did."""
        approximate = self.problem.approximate(surrogate, np.vstack(groups), derived=True)
        results = self._add(groups)
        exact = np.array([result.ln_posterior for result in results])
        rise = self._rise(np.maximum(exact, approximate[:, 0]))
        finite = np.isfinite(exact) & np.isfinite(approximate[:, 0])
        error = np.zeros(len(exact))
        error[finite] = 2 * np.abs(approximate[finite, 0] - exact[finite])
        for i in np.flatnonzero(~finite):
            # Where one posterior vanishes the other must be negligible, unless it is near a known
            # failure: there the exact function is asked.
            known = surrogate.failures.doubtful(results[i].coordinates)
            error[i] = np.inf if rise[i] < self.target.reach and not known else 0
            if results[i].vector is None and rise[i] < 2 * self.target.reach:
                self._blocked.append(results[i].coordinates)
        worst = np.max(
            error / self.target.allowed(np.minimum(rise, _FARTHEST)) * (rise < _FARTHEST)
        )
        if finite.mean() < 0.5:
            return _Errors(len(exact), np.inf, np.nan_to_num(worst, nan=np.inf), np.inf)
        truth = np.array([result.derived for result, keep in zip(results, finite) if keep])
        miss = np.sqrt(np.mean((approximate[finite, 1:] - truth) ** 2, axis=0))
        spread = truth.std(axis=0) + 5e-4 * np.abs(truth).max(axis=0) + _CONSTANT
        rms = float(np.sqrt(np.mean(error[finite] ** 2)))
        # A user's function may be undefined at some points, whatever the theory.
        undefined = ~np.isfinite(truth).all(axis=0)
        ratios = np.r_[0, np.where(undefined, 0, miss / spread)]
        name = ["", *self.problem.derived_names][ratios.argmax()]
        first = int(finite.argmax())
        self.witness = np.vstack(groups)[first], np.asarray(results[first].vector)
        return _Errors(int(finite.sum()), rms, worst, ratios.max(), name)
