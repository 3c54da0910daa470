"""The Neyman construction with likelihood-ratio ordering (Feldman & Cousins 1998)."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from .. import settings
from ..arrays import Array
from ..errors import InputError
from ..minimise.best_fit import BestFit, FitError, crossing, from_the_best, profile_at
from ..minimise.objective import Objective
from ..models import Input, build_model, read_input
from ..parallel import check_workers, failing_together
from ..results import table
from ..stats.wilks import wilks_threshold
from .profile import MAX_POINTS, axis_to, scan
from .toys import (
    FAILED,
    FITTED,
    ZERO_LIKELIHOOD,
    Plan,
    check_can_draw,
    check_toy_options,
    run_toys,
    surrogate_note,
)

_MOST_FAILURES = 0.05
_ANY_RISE = 1e6  # a walk towards this ends only where the allowed values do
_SAME_END = 2e-3  # of the range scanned: MINOS places a wall several times better
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Belt:
    """A value is in the interval where the data's `rise` is under the toys' `threshold`."""

    name: str
    label: str
    level: float
    best: float
    interval: tuple[float, float]
    errors: tuple[float, float]  # of the ends, from the finite number of toys
    ends: tuple[str, str]  # "crossing", "bound", or "open" where the scan ended first
    has_gaps: bool
    wilks: tuple[float, float]
    values: Array
    rise: Array
    threshold: Array
    threshold_error: Array
    toys: int  # at each value
    zero_likelihood: Array
    failed: Array
    surrogate_error: float | None

    def __str__(self) -> str:
        columns = {self.name: self.values, "rise": self.rise, "threshold": self.threshold}
        columns |= {
            "error": self.threshold_error,
            "zero likelihood": self.zero_likelihood,
            "failed": self.failed,
        }
        low, high = (
            f"{end:.5g} " + (f"+- {error:.2g}" if status == "crossing" else f"({status})")
            for end, error, status in zip(self.interval, self.errors, self.ends)
        )
        lines = [
            table([dict(zip(columns, row)) for row in zip(*columns.values())]),
            f"{self.name} = {self.best:.5g}. {self.level:.1%} intervals, from {self.toys} toys a "
            "value:",
            f"  Neyman: {low} to {high}" + (", with gaps" if self.has_gaps else ""),
            f"  Wilks:  {self.wilks[0]:.5g} to {self.wilks[1]:.5g}",
        ]
        return "\n".join(lines) + surrogate_note(self.surrogate_error)


def _allowed_span(
    objective: Objective, best: BestFit, name: str, span: tuple[float, float]
) -> tuple[float, float]:
    """`span`, less any part at either end that lies beyond a wall."""
    ends = [min(span), max(span)]
    centre = objective.values(best.point, [name])[0]
    for i, side in enumerate((-1, 1)):
        outward = side * (ends[i] - centre) > 0
        if outward and not profile_at(objective, best, {name: ends[i]}, best.point, 0).converged:
            wall, status = crossing(objective, best, name, side, _ANY_RISE)
            if status == "bound" and ends[0] < wall < ends[1]:
                _log.info("The range of %s ends at %.5g: nothing beyond is allowed.", name, wall)
                ends[i] = wall
    return ends[0], ends[1]


@failing_together()
def neyman(
    source: Input,
    name: str,
    level: float = 0.95,
    toys: int = 1000,
    points: int = 11,
    span: tuple[float, float] | None = None,
    draw_from: str = "own",
    fix: Mapping[str, float] | None = None,
    seed: int = 0,
    area: float | None = None,
    workers: int | None = None,
) -> Belt:
    """The interval of `name`, with the threshold found from toys at `points` values of it.

    At each value the toys are drawn at the data's best fit of the other parameters.
    """
    wilks, info = wilks_threshold(level), read_input(source)
    points = settings.count(points, "points", least=3)
    if points > MAX_POINTS:
        raise InputError(f"{points} points are more than the limit of {MAX_POINTS}")
    if settings.count(toys, "toys") * min(level, 1 - level) < 5:
        raise InputError(f"{toys} toys are too few to find a {level:.1%} quantile")
    if draw_from == "realisations":
        raise InputError("realisations have one true value, and a belt needs toys at many")
    if span and not min(span) < max(span):
        raise InputError(f"the range of {name} must have two different ends")
    draw_from = check_toy_options(toys, draw_from, seed, area)
    check_workers(workers)
    objective = Objective(build_model(info), fix)
    objective.check_names([name])
    if name in objective.fix:
        raise InputError(f"{name} is fixed")
    for end in span or ():
        objective.check_values({name: end})
    check_can_draw(objective, draw_from)

    def finish(best: BestFit) -> Belt:
        if span:
            values = np.linspace(*_allowed_span(objective, best, name, span), points)
        else:
            values = axis_to(objective, best, name, (np.sqrt(wilks) + 1) ** 2, points)
        rows = scan(info, objective, best, {name: values}, workers)
        values, rows = values[np.isfinite(rows[:, 0])], rows[np.isfinite(rows[:, 0])]
        if len(values) < max(3, points - 2):
            raise FitError(f"the profile of {name} could not be found over the whole range")
        plan = Plan([name], objective.fix, best.metric, draw_from, seed, area)
        results, surrogate_error = run_toys(
            info, objective, best, plan, list(rows[:, 2:]), toys, workers
        )
        quantiles = []
        for value, result in zip(values, results):
            n = result.count(FITTED)
            if n < 2 or result.count(FAILED) > _MOST_FAILURES * toys:
                raise FitError(f"at {name} = {value:.5g}, only {n} of {toys} toys could be fitted")
            levels = level + np.sqrt(level * (1 - level) / n) * np.array([-1, 0, 1])
            quantiles.append(np.nanquantile(result.statistics, levels.clip(0, 1)))
        narrow, threshold, wide = np.transpose(quantiles)

        centre = objective.values(best.point, [name])[0]
        fine = np.linspace(values[0], values[-1], 4001)
        # The signed root of the rise is nearly a straight line, so it interpolates well.
        rise = PchipInterpolator(values, np.sign(values - centre) * np.sqrt(rows[:, 0]))(fine) ** 2
        if centre in (values[0], values[-1]):  # but from a bound the rise itself is smoother
            rise = PchipInterpolator(values, rows[:, 0])(fine)
        inner, accepted, outer = (
            fine[rise <= np.interp(fine, values, t) + 1e-9] for t in (narrow, threshold, wide)
        )
        if not len(inner):
            raise FitError(f"no value of {name} in this range is accepted")
        limits = [crossing(objective, best, name, side, wilks) for side in (-1, 1)]

        def status(side: int) -> str:
            if accepted[side] != fine[side]:
                return "crossing"
            if fine[side] in objective.range_of(name):
                return "bound"
            end, kind = crossing(objective, best, name, 1 if side else -1, rise[side] + 1)
            at_end = kind == "bound" and abs(end - fine[side]) < _SAME_END * np.ptp(fine)
            return "bound" if at_end else "open"

        return Belt(
            name=name,
            label=objective.model.parameterization.labels()[name],
            level=level,
            best=centre,
            interval=(accepted[0], accepted[-1]),
            errors=((inner[0] - outer[0]) / 2, (outer[-1] - inner[-1]) / 2),
            ends=(status(0), status(-1)),
            has_gaps=bool(np.diff(accepted).max(initial=0) > 1.5 * (fine[1] - fine[0])),
            wilks=(limits[0][0], limits[1][0]),
            values=values,
            rise=rows[:, 0],
            threshold=threshold,
            threshold_error=(wide - narrow) / 2,
            toys=toys,
            zero_likelihood=np.array([result.count(ZERO_LIKELIHOOD) for result in results]),
            failed=np.array([result.count(FAILED) for result in results]),
            surrogate_error=surrogate_error,
        )

    return from_the_best(objective, 4, 0, finish)
