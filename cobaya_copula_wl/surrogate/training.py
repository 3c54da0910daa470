"""Training a surrogate where a posterior needs it, until it passes a check on fresh points.

Each round fits the results so far, follows the surrogate's posterior from hot to cold, and runs
the exact function where the surrogate's likely error is largest against what is allowed there.
Every run is a test of the surrogate before it becomes a part of the next one.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Array
from .checking import MARGINS, Errors
from .cross_checks import CrossChecks, can_cross_check
from .explorer import Explorer, jitter
from .fitting import Fit, Fitter
from .picking import pick
from .process import Uncertainty
from .task import Exact, Problem, Target, Trained, TrainingError, spread_of

_PATIENCE = 70  # runs, before `Target.aim` is given up: twice what it usually takes
# A round has this many runs for each slow parameter, or for two if there is only one. Fewer would
# be a weak test, and need more fits. All batches are even, for two ranks to share.
_RUNS_EACH = 4
_GROWTH = 1 / 8  # in a long training a round adds at least this share, to keep the fits few
# If the less certain half of a round errs by under this share of what is allowed, the other half
# is not run. But small errors say nothing of where the function fails.
_CLEAR_PASS = 0.3
# A round usually cuts the worst error by ten. A pass straight after a round that erred by more than
# this many times what is allowed may be luck, and must be repeated.
_SETTLED = 30.0
_FEWEST_DRAWS = 4  # in a batch of posterior draws, besides one for each cosmological parameter
_DRAWS_TO_CONFIRM = 2  # where earlier results have passed already: one for each of two ranks
_DRAWS_FOR_SPREAD = 50  # enough for the width of a derived parameter, to 10%


def train(
    problem: Problem,
    target: Target,
    known: Sequence[Exact],
    report: Callable[[int, str], None],
) -> Trained:
    """Train from the `known` results, which may be none, or enough already.

    The result depends on the arguments alone. `report` gets the runs so far, and the fault.
    """
    trainer = _Trainer(problem, target._replace(tolerance=target.aim), known)
    # The first fit knows no region, and only shows roughly where the posterior is.
    trainer.refit()
    worst = 0.0 if known else trainer.test_least_certain(climbing=False)
    while True:
        trainer.refit()
        before, worst = worst, trainer.test_least_certain()
        fault = f"the worst point errs by {worst:.2g} times what is allowed"
        if worst < 1 and before < _SETTLED:
            draws = trainer.explorer.draws(trainer.fit.surrogate)
            errors, fault = trainer.test_draws(draws)
            if not fault:
                return trainer.finished(draws, errors)
        report(trainer.runs, fault)
        if trainer.runs >= target.budget:
            raise TrainingError(f"after {trainer.runs} runs of CAMB, {fault}")
        if trainer.runs > _PATIENCE:
            trainer.target = target


class _Trainer:
    fit: Fit

    def __init__(self, problem: Problem, target: Target, known: Sequence[Exact]) -> None:
        self.problem, self.target = problem, target
        self.runs = 0
        self._known = known
        self._results = {r.coordinates.tobytes(): r for r in known if r.vector is not None}
        self._blocked: list[Array] = []
        self._witness = np.empty(0), np.empty(0)
        self._rng = np.random.default_rng([1, len(known)])
        rng = np.random.default_rng(0)  # every training starts alike, and so from the cache
        start, step = problem.start(rng)
        self.explorer = Explorer(problem, target.reach, start, step, self._rng)
        cloud = _cloud(problem, start, step, rng)
        self._fitter = Fitter(problem, self.explorer, np.vstack(cloud), self._rng)
        if len(self._results) < sum(map(len, cloud)):
            self._run(cloud)

    def _run(self, groups: Sequence[Array]) -> list[Exact]:
        found = zip(self.problem.exact(groups), np.vstack(groups))
        results = [result._replace(point=point) for result, point in found]
        self._results |= {result.coordinates.tobytes(): result for result in results}
        self.runs += len(groups)
        return results

    def refit(self) -> None:
        """Fit the results so far, and explore the new surrogate's posterior."""
        self.fit = self._fitter.fit(self._results.values(), self._blocked, self.target)
        self.explorer.follow(self.fit.surrogate)

    def test_least_certain(self, climbing: bool = True) -> float:
        """Run the least certain points, and return the worst error over what is allowed."""
        problem, surrogate = self.problem, self.fit.surrogate
        # Where the function has failed it need not be tried again.
        failed = [result.coordinates for result in self._results.values() if result.vector is None]
        known = np.vstack([self.fit.x, *failed])
        doubt = Uncertainty(self.fit.kernel, known, known[:0])
        if climbing:
            self.explorer.climb(surrogate, doubt)
        half = _even(max(_RUNS_EACH * max(problem.slow.sum(), 2), _GROWTH * self.runs) / 2)
        picks = pick(problem, self.target, surrogate, self.explorer, doubt, 2 * half, self._rng)
        if checks := self._cross_checks():
            picks = checks.still_to_run(picks)
        worst = 0.0
        for batch in filter(None, [picks[:half], picks[half:]]):
            errors = self._measure([points for points, _ in batch])
            slack = np.concatenate([np.full(len(points), slack) for points, slack in batch])
            worst = max(worst, np.max(errors.ratio / slack))
            if worst < _CLEAR_PASS and not surrogate.failures:
                break
        return worst

    def test_draws(self, draws: Array) -> tuple[Errors, str]:
        """The errors at as many of these posterior draws as it takes to tell, and the fault."""
        problem, target = self.problem, self.target
        fresh = self._rng.permutation(np.unique(draws, axis=0))
        size = _even(_FEWEST_DRAWS + int(np.sum(problem.slow | problem.fast)))
        some = problem.approximate(self.fit.surrogate, fresh[:_DRAWS_FOR_SPREAD], derived=True)
        spreads = dict(zip(problem.derived_names, spread_of(some[:, 1:])))
        if (checks := self._cross_checks()) and checks.pass_at(fresh, spreads):
            errors = self._measure(list(fresh[-_DRAWS_TO_CONFIRM:, None]))
            if not errors.fault(target, MARGINS[-1], spreads):
                return errors, ""
        batches = []
        for margin, start in zip(MARGINS, range(0, len(fresh), size)):
            batches.append(self._measure(list(fresh[start : start + size, None])))
            errors = Errors.joined(batches)
            fault = errors.fault(target, margin, spreads)
            if not fault or errors.fault(target, MARGINS[-1], spreads):
                break
        return errors, fault

    def _cross_checks(self) -> CrossChecks | None:
        """If earlier results can test the last fit."""
        new = self.runs * (1 + self.problem.variants)
        if self._blocked or not can_cross_check(self._known, new, self.explorer.region.coordinates):
            return None
        return CrossChecks(self.problem, self.target, self.fit, self.explorer)

    def _measure(self, groups: Sequence[Array]) -> Errors:
        """Run the exact function, keep the results, and see how the surrogate did."""
        surrogate, points = self.fit.surrogate, np.vstack(groups)
        guess = self.problem.approximate(surrogate, points, derived=True)
        results = self._run(groups)
        truth = np.full_like(guess, -np.inf)
        for row, point, result in zip(truth, points, results):
            if result.vector is not None and np.isfinite(result.ln_posterior):
                row[:] = result.ln_posterior, *result.derived
                self._witness = point, result.vector
        rise = self.explorer.rise(np.maximum(guess[:, 0], truth[:, 0]))
        self._blocked += [
            result.coordinates
            for result, height in zip(results, rise)
            if result.vector is None and height < 2 * self.target.reach
        ]
        # Near a known failure the exact function will be asked.
        excused = np.array([surrogate.failures.doubtful(r.coordinates) for r in results])
        return Errors.of(guess, truth, rise, excused, self.target)

    def finished(self, draws: Array, errors: Errors) -> Trained:
        """The last fit, which has passed with these `errors` at some of its `draws`."""
        explorer, region = self.explorer, self.explorer.region
        return Trained(
            surrogate=self.fit.surrogate,
            trust=self.fit.trust(region.coordinates),
            best=explorer.best,
            lowest=explorer.lowest,
            witness=self._witness,
            rms=errors.rms,
            tolerance=self.target.tolerance,
            n_checked=int(errors.finite.sum()),
            runs=self.runs,
            draws=draws,
            region=region.points,
        )


def _cloud(problem: Problem, start: Array, step: Array, rng: np.random.Generator) -> list[Array]:
    """Groups of points about the start: twice as many as a linear fit needs."""
    moving = problem.slow | problem.fast
    groups = []
    for i in range(2 * (1 + int(np.sum(problem.slow if problem.variants else moving)))):
        centre = jitter(problem, start, step * moving * (i > 0), rng)
        others = [
            jitter(problem, centre, step * problem.fast, rng) for _ in range(problem.variants)
        ]
        groups.append(np.array([centre, *others]))
    return groups


def _even(count: float) -> int:
    return 2 * math.ceil(count / 2)
