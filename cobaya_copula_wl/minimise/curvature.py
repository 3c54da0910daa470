"""The covariance at a minimum from MINUIT's HESSE, with bounds and flat directions told apart."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from iminuit import Minuit

from ..arrays import Array
from .objective import EXCLUDED, Objective

AT_WALL = "at a wall"
# A parameter is held if a wall is within the first of these many widths that leaves HESSE room.
_WALL_DISTANCES = (0.01, 0.3, 3.0)


class _NoRoom(Exception):
    """One of HESSE's steps along a parameter was excluded."""


class Curvature(NamedTuple):
    covariance: Array  # NaN for parameters that have a status
    metric: Array  # the same made whole, and no wider than the priors
    status: list[str]  # of each parameter, as in `BestFit`
    lowest: Array  # where MIGRAD ends from here


def hesse(objective: Objective, point: Array) -> Curvature:
    """The curvature at the minimum `point`, with parameters at a bound or a wall held there."""
    before, widths = objective.exclusions, objective.axis_widths(point)
    status = [_status(objective, point, widths, i) for i in range(len(point))]
    for distance in _WALL_DISTANCES:
        if objective.exclusions > before:
            for i, step in enumerate(np.diag(distance * widths)):
                if (
                    not status[i]
                    and max(objective(point + step), objective(point - step)) >= EXCLUDED
                ):
                    status[i] = AT_WALL
        with contextlib.suppress(_NoRoom):
            return _curvature(objective, point, widths, status)
    return _curvature(objective, point, widths, [state or AT_WALL for state in status])


def _curvature(objective: Objective, point: Array, widths: Array, status: list[str]) -> Curvature:
    size, status = len(point), list(status)
    inner = np.flatnonzero([not state for state in status])
    covariance, metric = np.full((size, size), np.nan), np.diag(widths**2)
    if not len(inner):
        return Curvature(covariance, metric, status, point)

    def place(u: Array) -> Array:
        moved = point.copy()
        moved[inner] += widths[inner] * u
        return moved

    # A fixed derived parameter enters through its Lagrange multiplier, and is projected out below.
    held = objective.fixed_derived
    slopes = np.zeros((1, len(inner)))
    if held:
        slopes = objective.slopes(point, widths, inner, held) * widths[inner]
    multipliers = np.linalg.lstsq(slopes[1:].T, slopes[0])[0]
    stiffness = 1 / (np.sum(slopes[1:] ** 2, axis=1) + 1e-300)
    centre = objective.evaluate(point, held)

    def cost(u: Array) -> float:
        outputs = objective.evaluate(place(u), held)
        if outputs[0] >= EXCLUDED:
            return EXCLUDED
        change = outputs - centre
        return change[0] - multipliers @ change[1:] + stiffness @ change[1:] ** 2

    room = np.array([objective.low - point, objective.high - point])[:, inner] / widths[inner]
    ceiling = (objective.widths / widths)[inner] ** 2
    found, forced, end = _covariance(cost, room, ceiling)
    lowest = (
        point if held else min(point, place(end).clip(objective.low, objective.high), key=objective)
    )

    block, scale = np.ix_(inner, inner), np.outer(widths[inner], widths[inner])
    metric[block] = _within(found, ceiling) * scale
    flat = found.diagonal() > ceiling
    if forced:  # MINUIT made up a curvature for the flattest direction
        flat |= np.abs(np.linalg.eigh(found)[1][:, -1]) > 0.05
    along = found @ slopes[1:].T
    covariance[block] = (found - along @ np.linalg.pinv(slopes[1:] @ along) @ along.T) * scale
    for i in inner[flat]:
        status[i] = "flat"
        covariance[i] = covariance[:, i] = np.nan
    return Curvature(covariance, metric, status, lowest)


def _status(objective: Objective, point: Array, widths: Array, i: int) -> str:
    if objective.names[i] in objective.fix:
        return "fixed"
    if widths[i] == objective.widths[i] / 4:
        across = 4 * widths[i] * np.eye(len(point))[i]
        if np.ptp([objective(point + k * across) for k in (-1, 0, 1)]) < 1e-3:
            return "flat"
    if point[i] - objective.low[i] < 1e-3 * widths[i]:
        return "at lower bound"
    return "at upper bound" if objective.high[i] - point[i] < 1e-3 * widths[i] else ""


def _within(covariance: Array, ceiling: Array) -> Array:
    return np.linalg.inv(np.linalg.inv(covariance) + np.diag(4 / ceiling))


@functools.cache
def _hesse_sag() -> float:
    """How far HESSE climbs a parabola when `errordef` is one."""
    heights = []

    def parabola(x: float) -> float:
        heights.append(x * x)
        return x * x

    Minuit(parabola, 0).hesse()
    return heights[-1]


def _covariance(
    cost: Callable[[Array], float], room: Array, ceiling: Array
) -> tuple[Array, bool, Array]:
    """The covariance about zero, whether MINUIT forced it positive, and where MIGRAD ends.

    In a narrow, curved valley, differences along the parameters' own axes lose the long direction.
    So HESSE is repeated along the principal axes that it found.
    """
    n = len(ceiling)
    # HESSE's steps must climb well above the noise, and no further, or a valley's bend spoils them.
    nearby = [cost(np.full(n, 2e-3 * k / np.sqrt(n))) for k in range(-3, 4)]
    if max(nearby) >= EXCLUDED:
        raise _NoRoom
    noise = np.std(np.diff(nearby, 3)) / 4.5
    sag = np.clip(500 * noise, 1e-6, 0.03)
    axes, found, forced, end = np.eye(n), np.diag(ceiling * 4), True, np.zeros(n)
    strayed = excluded = False

    def turned(v: Array) -> float:
        nonlocal strayed, excluded
        u = axes @ v
        value = cost(u)
        excluded = excluded or value >= EXCLUDED
        strayed = strayed or excluded or not ((room[0] <= u) & (u <= room[1])).all()
        return value

    for turn in range(4):
        strayed = False
        minuit = Minuit(turned, np.zeros(n))
        # HESSE ignores `precision`, and sizes its steps by `errordef` alone.
        minuit.errordef = up = sag / _hesse_sag()
        minuit.errors = np.full(n, np.sqrt(up))
        if not turn:
            minuit.limits = [(a if a > -1 else None, b if b < 1 else None) for a, b in room.T]
        minuit.hesse()
        assert minuit.fmin
        if excluded and not turn:
            raise _NoRoom
        if minuit.covariance is None or minuit.fmin.hesse_failed or (turn and strayed):
            break
        own = np.array(minuit.covariance) / up
        found, forced = axes @ own @ axes.T, minuit.fmin.has_made_posdef_covar
        if np.linalg.cond(own) < 20 and not forced:
            if minuit.fmin.edm > 1e-3:
                minuit.errordef, minuit.precision = Minuit.LEAST_SQUARES, sag**2
                end = axes @ np.array(minuit.migrad(ncall=40 * n, iterate=1).values)
            break
        variances, vectors = np.linalg.eigh(_within(found, ceiling))
        axes = vectors * np.sqrt(variances)
    return found, forced, end
