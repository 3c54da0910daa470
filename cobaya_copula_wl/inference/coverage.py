"""How often an input's intervals hold the truth, from toys."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..minimise.best_fit import BestFit, find_best
from ..minimise.objective import Objective
from ..models import Info, Input, build_model, read_input
from ..parallel import check_workers, failing_together
from ..results import table
from ..stats.wilks import wilks_threshold
from .simulated_truth import truth_of_realisations
from .toys import (
    FAILED,
    FITTED,
    ZERO_LIKELIHOOD,
    Plan,
    check_can_draw,
    check_toy_options,
    goodness_of_fit,
    run_toys,
    surrogate_note,
    toy_realisations,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ParameterCoverage:
    """Over the fitted toys. A pull is the root of the rise in chi-square to the truth, signed."""

    truth: float
    coverage: float
    error: float
    bias: float
    bias_error: float
    scatter: float
    pull_mean: float
    pull_width: float
    estimates: Array = field(repr=False)  # of every toy, NaN if it has no fit
    pulls: Array = field(repr=False)


@dataclass(frozen=True)
class Coverage:
    level: float
    toys: int
    fitted: int
    zero_likelihood: int
    failed: int
    parameters: dict[str, ParameterCoverage]
    truth: dict[str, float]
    chi2: float  # the data's goodness of fit at their best fit, constraint terms included
    p_value: float  # the fraction of toys that fit worse
    surrogate_error: float | None
    toy_chi2: Array = field(repr=False)

    def __str__(self) -> str:
        shown = ("truth", "coverage", "error", "bias", "bias_error", "pull_mean", "pull_width")
        rows = [
            {"parameter": name} | {key: getattr(p, key) for key in shown}
            for name, p in self.parameters.items()
        ]
        lines = [
            table(rows),
            f"Coverage of {self.level:.1%} likelihood-ratio intervals, over {self.fitted} fitted "
            "toys "
            f"of {self.toys}: {self.zero_likelihood} had zero likelihood, and {self.failed} fits "
            "failed.",
        ]
        if self.failed:
            lines.append(
                "The failures could move a coverage by up to "
                f"{self.failed / (self.fitted + self.failed):.3f}."
            )
        lines.append(
            f"The data's goodness of fit: chi-square {self.chi2:.2f}, p = {self.p_value:.3g} from "
            "the toys."
        )
        return "\n".join(lines) + surrogate_note(self.surrogate_error)


@failing_together()
def coverage(
    source: Input,
    toys: int = 1000,
    draw_from: str = "own",
    at: Mapping[str, float] | None = None,
    names: Sequence[str] | None = None,
    fix: Mapping[str, float] | None = None,
    level: float = 0.95,
    seed: int = 0,
    area: float | None = None,
    realisations: str | Path | None = None,
    workers: int | None = None,
) -> Coverage:
    """Draw toys, refit each, and count how often the interval of each of `names` holds the truth.

    The true point has the values in `at`. The other parameters take the data's best fit or, if the
    toys are `realisations`, the values that best predict their mean. By default `names` are the
    free parameters that have flat priors.
    """
    wilks_threshold(level)
    if realisations is not None:
        if draw_from not in ("own", "realisations"):
            raise InputError(f"toys come from `realisations` or from {draw_from}: give only one")
        draw_from = "realisations"
    draw_from = check_toy_options(toys, draw_from, seed, area)
    check_workers(workers)
    info = read_input(source)
    objective = Objective(build_model(info), fix)
    check_can_draw(objective, draw_from)
    free = [name for name in objective.names if name not in objective.fix]
    names = list(names or [name for name in free if name not in objective.constraints] or free)
    at = dict(at or {})
    objective.check_names(names)
    objective.check_values(at)
    if fixed := (set(names) | at.keys()) & objective.fix.keys():
        raise InputError(f"{min(fixed)} is fixed")
    simulated = toy_realisations(objective, draw_from, realisations)

    best = find_best(objective)
    if simulated is not None and not set(free) <= at.keys():
        truth = truth_of_realisations(objective, best, simulated, at)
        _log.info(
            "The true %s is fitted to the mean of the realisations, so a bias of the model cannot "
            "show in it. If you know it, give it with --at.",
            ", ".join(
                f"{n} = {x:.5g}"
                for n, x in zip(objective.names, truth)
                if n in free and n not in at
            ),
        )
    elif at:
        held = objective.minimise(best.point, best.metric, at)
        if not held.converged:
            raise InputError(f"there is no fit with {at}, to serve as the true point")
        truth = held.point
    else:
        truth = best.point
    plan = Plan(names, objective.fix, best.metric, draw_from, seed, area, simulated)
    return coverage_at(info, objective, best, plan, truth, toys, level, workers)


def coverage_at(
    info: Info,
    objective: Objective,
    best: BestFit,
    plan: Plan,
    truth: Array,
    toys: int,
    level: float,
    workers: int | None,
) -> Coverage:
    """`coverage` for a model that is built and fitted, at the sampled parameters `truth`."""
    threshold, names = wilks_threshold(level), plan.names
    chi2 = goodness_of_fit(objective, best.point)
    (results,), surrogate_error = run_toys(info, objective, best, plan, [truth], toys, workers)
    fitted, n = results.status == FITTED, results.count(FITTED)
    if n < 2:
        raise InputError(
            f"no toys could be fitted: {results.count(ZERO_LIKELIHOOD)} had zero likelihood, and "
            f"{results.count(FAILED)} fits failed"
        )

    parameters = {}
    columns = zip(names, objective.values(truth, names), results.estimates.T, results.statistics.T)
    for name, true, estimates, statistics in columns:
        covered = np.mean(statistics[fitted] < threshold)
        pulls = np.sign(estimates - true) * np.sqrt(statistics)
        scatter = np.nanstd(estimates, ddof=1)
        parameters[name] = ParameterCoverage(
            truth=true,
            coverage=covered,
            error=np.sqrt(covered * (1 - covered) / n),
            bias=np.nanmean(estimates) - true,
            bias_error=scatter / np.sqrt(n),
            scatter=scatter,
            pull_mean=np.nanmean(pulls),
            pull_width=np.nanstd(pulls, ddof=1),
            estimates=estimates,
            pulls=pulls,
        )
    return Coverage(
        level=level,
        toys=len(fitted),
        fitted=n,
        zero_likelihood=results.count(ZERO_LIKELIHOOD),
        failed=results.count(FAILED),
        parameters=parameters,
        truth=dict(zip(objective.names, truth)),
        chi2=chi2,
        p_value=(np.sum(results.chi2 >= chi2) + 1) / (n + 1),
        surrogate_error=surrogate_error,
        toy_chi2=results.chi2[fitted],
    )
