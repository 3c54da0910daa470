"""Profile likelihoods of one or two parameters, sampled or derived."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..chains import chain_samples, credible_interval
from ..errors import InputError, check_known
from ..minimise.best_fit import (
    BestFit,
    FitError,
    LowerMinimum,
    ceiling_of,
    crossing,
    from_the_best,
    profile_at,
    walk_out,
)
from ..minimise.objective import EXCLUDED, Objective
from ..models import Info, Input, build_model, read_input
from ..parallel import Worker, check_workers, failing_together, model_key, run_jobs
from ..results import table
from ..stats.wilks import wilks_threshold
from .fit import ONE_SIGMA

MAX_POINTS = 200
_EDGE_LEVEL = 0.9973  # the grid reaches this far, unless told otherwise
_WORTH_A_POOL = 10.0  # seconds

Line = list[dict[str, float]]


@dataclass(frozen=True)
class Marginal:
    """A chain's posterior of the profiled parameters, with a peak of one."""

    axes: list[Array]
    density: Array
    contours: list[float]  # in two dimensions, the densities that enclose 68% and 95%
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Profile:
    names: list[str]
    labels: list[str]
    axes: list[Array]
    # In chi-square, over the grid of `axes`. NaN where there is no fit, and infinite where it is
    # only known to be far outside the contours.
    rise: Array
    best: dict[str, float]
    level: float
    intervals: dict[str, tuple[float, float]]
    ends: dict[str, tuple[str, str]]  # "crossing", "bound" or "failed"
    conditional: Array | None  # the rise with all others held at the best fit
    marginal: Marginal | None
    evaluations_per_point: float

    def __str__(self) -> str:
        if len(self.names) == 1:
            columns = {
                self.names[0]: self.axes[0],
                "profile": self.rise,
                "conditional": self.conditional,
            }
            shown = {name: column for name, column in columns.items() if column is not None}
            lines = [table([dict(zip(shown, row)) for row in zip(*shown.values())])]
        else:
            first, second = self.names
            rows = [
                {first: x} | {f"{y:.4g}": round(r, 1) for y, r in zip(self.axes[1], row)}
                for x, row in zip(self.axes[0], self.rise)
            ]
            lines = [f"Rise in chi-square; columns are {second}.", table(rows)]
        for name, (low, high) in self.intervals.items():
            marks = ["" if end == "crossing" else f" ({end})" for end in self.ends[name]]
            lines.append(
                f"{name} = {self.best[name]:.5g}, {self.level:.1%} interval {low:.5g}{marks[0]} to "
                f"{high:.5g}{marks[1]}"
            )
            if self.marginal:
                low, high = self.marginal.intervals[name]
                lines.append(f"  credible interval of the chain: {low:.5g} to {high:.5g}")
        if np.isinf(self.rise).any():
            lines.append("inf: far outside the contours. With a range, the real CAMB gives those.")
        if missing := int(np.isnan(self.rise).sum()):
            lines.append(f"No fit at {missing} points: they are excluded, unreachable or FAILED.")
        return "\n".join([*lines, f"{self.evaluations_per_point:.0f} evaluations a point."])


def walk(objective: Objective, best: BestFit, edge: float, line: Line) -> Array:
    """Rows of the rise, the evaluations and the point, each fit starting from the one before."""
    rows, start = [], best.point
    for held in line:
        before = objective.evaluations
        try:
            minimum = profile_at(objective, best, held, start, edge)
            rise = minimum.chi2 - best.chi2 if minimum.converged else np.nan
            point = minimum.point
            if rise + best.chi2 > ceiling_of(objective, best, edge) and objective.doubt(point) > 1:
                rise = np.inf
        except LowerMinimum as lower:
            point, rise = lower.point, -np.inf
        start = start if np.isnan(rise) else point
        rows.append([rise, objective.evaluations - before, *point])
    return np.reshape(rows, (len(line), 2 + len(start)))


def _worker(info: Info, fix: Mapping[str, float], best: BestFit, edge: float) -> Worker:
    return partial(walk, Objective(build_model(info), fix), best, edge)


def scan(
    info: Info,
    objective: Objective,
    best: BestFit,
    axes: Mapping[str, Array],
    workers: int | None,
    edge: float = np.inf,
) -> Array:
    """`walk`'s rows over a grid. Lines run along the last axis, outwards from the best fit.

    A rise far above `edge`, where a surrogate was never checked, is given as infinite.
    """
    *outer, (name, inner) = axes.items()
    middle = int(np.searchsorted(inner, objective.values(best.point, [name])[0]))
    rows = [{outer[0][0]: x} for x in outer[0][1]] if outer else [{}]
    lines = [
        [row | {name: x} for x in half]
        for row in rows
        for half in (inner[:middle][::-1], inner[middle:])
    ]
    began = time.perf_counter()
    objective(best.point + 1e-3 * np.sqrt(best.metric.diagonal()))
    evaluations = len(rows) * len(inner) * 10 * len(best.point) ** 1.5
    if workers is None and evaluations * (time.perf_counter() - began) < _WORTH_A_POOL:
        workers = 1
    key = [model_key(info, objective.model), objective.fix, best.point, best.metric, edge]
    worker, ready = (
        partial(_worker, info, objective.fix, best, edge),
        partial(walk, objective, best, edge),
    )
    halves = run_jobs(worker, lines, key, "Profiling", workers, ready)
    grid = np.array([np.r_[left[::-1], right] for left, right in zip(halves[::2], halves[1::2])])
    if (lower := grid[..., 0] == -np.inf).any():
        raise LowerMinimum(grid[lower][0, 2:])
    grid[..., 0] = np.maximum(grid[..., 0], 0)
    return grid if outer else grid[0]


def axis_to(objective: Objective, best: BestFit, name: str, rise: float, points: int) -> Array:
    """Even steps over the range in which the profile stays under `rise`."""
    low, high = (walk_out(objective, best, name, side, rise)[0] for side in (-1, 1))
    if not -np.inf < low < high < np.inf:
        raise FitError(
            f"the profile of {name} has no range to scan: from {low:g} to {high:g}. Give one."
        )
    return np.linspace(low, high, points)


@failing_together()
def profile(
    source: Input,
    names: str | Sequence[str],
    points: int | None = None,
    ranges: Sequence[tuple[float, float]] | None = None,
    fix: Mapping[str, float] | None = None,
    level: float = ONE_SIGMA,
    conditional: bool = False,
    chain: str | Path | None = None,
    starts: int = 4,
    seed: int = 0,
    workers: int | None = None,
) -> Profile:
    """The profile likelihood of one or two parameters, on `points` values of each."""
    names = [names] if isinstance(names, str) else list(names)
    if len(names) not in (1, 2) or len(set(names)) < len(names) or set(names) & set(fix or ()):
        raise InputError("name one or two different parameters that are not fixed")
    size = settings.count(
        (30 if len(names) == 1 else 15) if points is None else points, "points", 3
    )
    if size > MAX_POINTS:
        raise InputError(f"{size} points are more than the limit of {MAX_POINTS}")
    check_workers(workers)
    rise, info = wilks_threshold(level), read_input(source)
    marginal = None if chain is None else _marginal(chain_samples(chain, True), names, level)
    objective = Objective(build_model(info), fix)
    objective.check_names(names)
    if conditional and not set(names) <= set(objective.names):
        raise InputError(
            "a conditional slice needs sampled parameters: a derived one cannot move alone"
        )
    if ranges is not None:
        if len(ranges) != len(names):
            raise InputError("give one range for each parameter")
        for name, (low, high) in zip(names, ranges):
            if not objective.range_of(name)[0] <= low < high <= objective.range_of(name)[1]:
                raise InputError(f"the range of {name} must rise, and lie inside its prior")

    def finish(best: BestFit) -> Profile:
        edge = max(wilks_threshold(_EDGE_LEVEL, len(names)), 1.5 * rise)
        axes = (
            [axis_to(objective, best, n, edge, size) for n in names]
            if ranges is None
            else [np.linspace(*r, size) for r in ranges]
        )
        ends = {n: [crossing(objective, best, n, side, rise) for side in (-1, 1)] for n in names}
        # Most of a rectangle that we chose lies far from the contours, and nobody asked for it.
        needed = edge if ranges is None and len(names) == 2 else np.inf
        grid = scan(info, objective, best, dict(zip(names, axes)), workers, needed)
        labels = objective.model.parameterization.labels()
        return Profile(
            names=names,
            labels=[labels[name] for name in names],
            axes=axes,
            rise=grid[..., 0],
            best=dict(zip(names, objective.values(best.point, names))),
            level=level,
            intervals={name: (low[0], high[0]) for name, (low, high) in ends.items()},
            ends={name: (low[1], high[1]) for name, (low, high) in ends.items()},
            conditional=_slice(objective, best, names, axes, needed) if conditional else None,
            marginal=marginal,
            evaluations_per_point=float(grid[..., 1].mean()),
        )

    return from_the_best(objective, settings.count(starts, "starts"), seed, finish)


def _slice(
    objective: Objective, best: BestFit, names: list[str], axes: list[Array], edge: float
) -> Array:
    """The rise with all other parameters at the best fit. `edge` is as for `scan`."""
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    points = np.tile(best.point, (*grid.shape[:-1], 1))
    points[..., [objective.names.index(name) for name in names]] = grid

    def rise_at(point: Array) -> float:
        with objective.searching():
            chi2 = objective(point)
        if objective.doubt(point) > 1:
            if ceiling_of(objective, best, edge) < chi2 < EXCLUDED:
                return np.inf
            chi2 = objective(point)
        return chi2 - best.chi2 if chi2 < EXCLUDED else np.nan

    return np.apply_along_axis(rise_at, -1, points)


def _marginal(samples: Any, names: list[str], level: float) -> Marginal:
    check_known(names, samples.getParamNames().list(), "parameter of the chain")
    intervals = {name: credible_interval(samples, name, level) for name in names}
    if len(names) == 1:
        density = samples.get1DDensity(names[0])
        return Marginal([density.x], density.P, [], intervals)
    density = samples.get2DDensity(*names)
    contours = density.getContourLevels([0.68, 0.95]).tolist()
    return Marginal([density.x, density.y], density.P.T, contours, intervals)
