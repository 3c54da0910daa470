"""The best fit from several starts, its HESSE covariance, and walks along the profile from it."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from cobaya.log import LoggedError

from .. import settings
from ..arrays import Array
from ..errors import InputError
from ..models import central_point
from .curvature import hesse
from .objective import EXCLUDED, Minimum, Objective

T = TypeVar("T")

_SAME_MINIMUM = 0.05  # in chi-square
_REFERENCE_DRAWS = 100  # Cobaya would draw for ever from a `ref` that a `prior:` excludes
_RESTARTS = 5  # of a walk that stalls; one is enough to leave a stationary point
# A surrogate's unchecked value shows that a point lies outside an interval, if it is this far
# above the interval's end in chi-square. Just past the checked region it errs by about one.
_CLEARANCE = 15.0
_log = logging.getLogger(__name__)


class FitError(InputError):
    """No trustworthy minimum was found."""


class LowerMinimum(Exception):
    """A walk along the profile fell below the best fit."""

    def __init__(self, point: Array) -> None:
        self.point = point


@dataclass(frozen=True, eq=False)
class BestFit:
    point: Array
    chi2: float
    covariance: Array  # HESSE's, with NaN for parameters that are fixed, at a bound or flat
    metric: Array  # the same made whole and no wider than the priors: for minimisers and proposals
    # Of each parameter: "", "fixed", "at lower bound", "at upper bound", "at a wall" or "flat".
    status: list[str]
    starts_agreeing: int


def find_best(
    objective: Objective, starts: int = 4, seed: int = 0, also_from: Array | None = None
) -> BestFit:
    """Raises `FitError` unless the lowest of the minima found has converged."""
    with objective.searching():
        points = starting_points(objective, starts, seed, also_from)
        minima = [_descend(objective, point) for point in points]
        if not minima:
            raise FitError("the likelihood is zero at `ref` and at every other start tried")
        best = min(minima, key=lambda minimum: minimum.chi2)
        if starts > 1:
            others = (_descend(objective, point) for point in _mirrored(objective, best.point))
            best = min([best, *others], key=lambda minimum: minimum.chi2)
    if objective.doubt(best.point) > 1:
        _log.info("The surrogate was never checked at this fit, so the real CAMB runs.")
        with objective.near(best.point):
            best = _descend(objective, min([best.point, points[0]], key=objective))
        minima = [best]
    for _ in range(4):
        with objective.near(best.point):
            covariance, metric, status, lowest = hesse(objective, best.point)
        again = objective.minimise(lowest, metric)
        settled = again.converged and again.chi2 > best.chi2 - 0.01
        best = again
        if settled:
            agreeing = max(sum(other.chi2 < best.chi2 + _SAME_MINIMUM for other in minima), 1)
            return BestFit(best.point, best.chi2, covariance, metric, status, agreeing)
    raise FitError("the fit did not converge. The likelihood may be noisy, or have no maximum.")


def starting_points(
    objective: Objective, count: int, seed: int, also_from: Array | None = None
) -> list[Array]:
    """The centre of `ref`, a draw from it, and then the best of a few draws from the prior."""
    prior, rng = objective.model.prior, np.random.default_rng(settings.count(seed, "seed", 0))
    points = [central_point(objective.model)] if also_from is None else [also_from]
    for i in range(1, count):
        if i == 1 and not prior.reference_is_pointlike:
            with contextlib.suppress(LoggedError):
                points.append(
                    prior.reference(_REFERENCE_DRAWS, warn_if_no_ref=False, random_state=rng)
                )
        else:
            points.append(
                min(prior.sample(6, ignore_external=True, random_state=rng), key=objective)
            )
    allowed = (_allowed_start(objective, np.array(point)) for point in points)
    return [point for point in allowed if point is not None]


def _allowed_start(objective: Objective, point: Array) -> Array | None:
    """`point` with the fixed values, and with the others moved if that is excluded."""
    held = np.array([objective.fix.get(name, x) for name, x in zip(objective.names, point)])
    if objective.is_allowed(held):
        return held
    region = objective.region(objective.rough_widths())
    if objective.fix and not objective.is_allowed(point):
        # Walls can be followed to the fixed values only from a point inside them.
        inside = region.allowed_like(point, np.arange(len(point)), point)
        point = point if inside is None else inside
    free = np.flatnonzero([name not in objective.fix for name in objective.names])
    return region.allowed_like(held, free, point)


def _mirrored(objective: Objective, point: Array) -> Iterator[Array]:
    """A parameter that ran to one end of its prior often has a second minimum at the other."""
    for i, (name, low, high) in enumerate(zip(objective.names, objective.low, objective.high)):
        at_bound = min(point[i] - low, high - point[i]) < 1e-6 * (high - low) < np.inf
        if at_bound and name not in objective.fix:
            mirrored = point.copy()
            mirrored[i] = low + high - point[i]
            if objective.is_allowed(mirrored):
                yield mirrored


def _descend(objective: Objective, point: Array) -> Minimum:
    """Widths measured far from the minimum are wrong at it, so measure again after a long fall."""
    for _ in range(3):
        before = objective(point)
        minimum = objective.minimise(point, np.diag(objective.axis_widths(point) ** 2))
        point = minimum.point
        if before - minimum.chi2 < 50:
            break
    # A derived parameter that missed its value may have bought a low chi-square with that.
    return (
        minimum
        if minimum.converged or not objective.fixed_derived
        else Minimum(point, np.inf, False)
    )


def spread(objective: Objective, best: BestFit, name: str, covariance: Array) -> float:
    """The standard deviation of a sampled or derived parameter under `covariance`."""
    if name in objective.names:
        return float(np.sqrt(max(covariance.diagonal()[objective.names.index(name)], 0)))
    everything = np.arange(len(best.point))
    widths = 1 / np.sqrt(np.linalg.inv(best.metric).diagonal())
    with objective.near(best.point):
        slope = objective.slopes(best.point, widths, everything, [name])[1]
    used = slope != 0
    if covariance is best.covariance:  # which holds parameters that are fixed or at a bound
        varies = used & (np.array(best.status) != "fixed")
        used &= np.isin(best.status, ["", "flat"])
        if varies.any() and not used.any():
            return np.nan
        if "flat" in np.array(best.status)[used]:  # then only the prior keeps the error finite
            covariance = best.metric
    return float(np.sqrt(np.maximum(slope[used] @ covariance[np.ix_(used, used)] @ slope[used], 0)))


def ceiling_of(objective: Objective, best: BestFit, rise: float) -> float:
    """The chi-square past which even an unchecked value shows that a point is above `rise`."""
    return best.chi2 + rise + _CLEARANCE if objective.doubt(best.point) <= 1 else np.inf


def profile_at(
    objective: Objective, best: BestFit, held: Mapping[str, float], start: Array, rise: float
) -> Minimum:
    """The minimum with `held`, which is accurate unless it lies far above `rise`.

    Raises `LowerMinimum` if it undercuts the best fit.
    """
    ceiling = ceiling_of(objective, best, rise)
    minimum = objective.minimise(start, best.metric, held, ceiling)
    if not minimum.converged and start is not best.point:
        minimum = objective.minimise(best.point, best.metric, held, ceiling)
    if minimum.converged and minimum.chi2 < best.chi2 - 0.02:
        raise LowerMinimum(minimum.point)
    return minimum


def crossing(
    objective: Objective, best: BestFit, name: str, side: int, rise: float
) -> tuple[float, str]:
    """MINOS: where the profile has risen by `rise`, below (`side` -1) or above (+1) the best fit.

    The status is "crossing", "bound" if the range ends first, or "failed". A failed end is NaN.
    """
    end, status = walk_out(objective, best, name, side, rise)
    return (np.nan if status == "failed" else end), status


def walk_out(
    objective: Objective, best: BestFit, name: str, side: int, rise: float
) -> tuple[float, str]:
    """As `crossing`, but a failed end is the last value that could be fitted."""
    start = best.point
    for _ in range(_RESTARTS):
        end, status, start = _secant_walk(objective, best, name, side, rise, start)
        if status != "bound" or name in objective.names or not np.isfinite(end):
            return end, status
        # No fit gave a further value. That is the end of a derived parameter's range, or only a
        # point where it is stationary, as x * y is at the origin.
        further = _further(objective, best, name, side, rise, start)
        if further is None:
            return end, status
        start = further
    return end, "failed"


def _further(
    objective: Objective, best: BestFit, name: str, side: int, rise: float, point: Array
) -> Array | None:
    """A point near `point` and under `rise` at which the derived `name` is clearly further out."""
    if objective.fixed_derived:  # a random step would not hold them
        return None
    free = np.flatnonzero([other not in objective.fix for other in objective.names])
    own = np.linalg.inv(np.linalg.inv(best.metric)[np.ix_(free, free)])
    directions = np.random.default_rng(0).standard_normal((4 + 2 * len(free), len(free)))
    directions *= np.sqrt(rise) / 2 / np.linalg.norm(directions, axis=1, keepdims=True)
    trials = np.tile(point, (2 * len(directions), 1))
    trials[:, free] += np.r_[directions, -directions] @ np.linalg.cholesky(own).T
    trials = trials.clip(objective.low, objective.high)
    with objective.near(point):
        chi2, values = np.transpose([objective.evaluate(trial, [name]) for trial in trials])
        gains = side * (values - objective.values(point, [name])[0])
    # The walk finds an end to 3e-4 of the parameter's spread, so a smaller gain is no news.
    clear = (chi2 < best.chi2 + rise) & (
        gains > 0.01 * np.abs(gains[chi2 < EXCLUDED]).max(initial=0)
    )
    return trials[clear][gains[clear].argmax()] if clear.any() else None


def _secant_walk(
    objective: Objective, best: BestFit, name: str, side: int, rise: float, start: Array
) -> tuple[float, str, Array]:
    """The end, its status and the last point under `rise`, walking outwards from `start`.

    The root of the rise is nearly linear in the parameter, so the secant method needs few steps.
    """
    centre = objective.values(best.point, [name])[0]
    inside = 0.0 if start is best.point else side * (objective.values(start, [name])[0] - centre)
    sigma, goal = max(spread(objective, best, name, best.metric), inside), np.sqrt(rise)
    if not sigma:
        return centre, "bound", start
    limit = side * (objective.range_of(name)[side > 0] - centre)
    outside, beyond, last, last_root = np.inf, "bound", 0.0, 0.0
    distance = min(inside + goal * sigma, limit)
    for _ in range(40):
        minimum = profile_at(objective, best, {name: centre + side * distance}, start, rise)
        root = np.sqrt(max(minimum.chi2 - best.chi2, 0)) if minimum.converged else np.nan
        if abs(root - goal) < 3e-4:
            return centre + side * distance, "crossing", start
        if root < goal:
            if distance == limit:
                return objective.range_of(name)[side > 0], "bound", start
            inside, start = distance, minimum.point
        else:
            # With no fit, the likelihood vanishes here or no point gives this derived value.
            stuck = name in objective.names and minimum.chi2 < EXCLUDED
            outside, beyond = (
                distance,
                "crossing" if minimum.converged else "failed" if stuck else "bound",
            )
        if outside - inside < 3e-4 * max(sigma, inside):
            return centre + side * inside, beyond, start
        secant = distance + (goal - root) * (distance - last) / ((root - last_root) or np.nan)
        last, last_root = distance, root
        if outside == np.inf:
            distance = min(secant if inside < secant < 3 * inside else 3 * inside, limit)
        else:
            # A wall just past the outer end makes the secant creep, so then halve the gap.
            useful = inside < secant < outside and root < 3 * goal
            distance = secant if useful else (inside + outside) / 2
    if outside == np.inf:
        return side * np.inf, "bound", start
    return centre + side * inside, "failed", start


def from_the_best(objective: Objective, starts: int, seed: int, work: Callable[[BestFit], T]) -> T:
    """Do `work` from the best fit, and start over if it comes upon a better one."""
    best = find_best(objective, starts, seed)
    for _ in range(4):
        try:
            return work(best)
        except LowerMinimum as lower:
            best = find_best(objective, 1, also_from=lower.point)
    raise FitError("lower minima keep turning up. The likelihood may be noisy, or have many modes.")
