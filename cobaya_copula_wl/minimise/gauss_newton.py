"""Curvature from the slopes of a prediction, and a search that needs few runs of a slow theory.

With J the slopes of the prediction in units of the errors, a chi-square rises by |J d|^2 over a
step d from its minimum. Here a "curvature" is the matrix of such a form, like J' J.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize

from ..arrays import Array
from .best_fit import FitError, starting_points
from .objective import EXCLUDED, Objective
from .walls import MOST_PLANES, Blocked, Plane

Prediction = Callable[[], Array]
"""Gives the prediction at the point last evaluated, in units in which its errors are white."""

_STEP = 0.1  # in a parameter's width with the others held: above CAMB's noise, and still linear
_FIRST_DAMPING = 400.0  # a first step goes about a twentieth of the way across a prior
_DAMPING_FACTOR = 4.0
_SMALL_GAIN = 0.005  # in chi-square. Two in a row leave HSC's signal within 0.3% of `fit`'s.
_STALE_GAIN = 0.1  # after a step that gains more, the planes of curved walls are measured afresh
_MOST_STEPS = 100


def forward_differences(
    objective: Objective, point: Array, widths: Array, free: Array, prediction: Prediction
) -> tuple[Array, Array, Array]:
    """For each `free` parameter: the step taken, the rise in chi-square, and the column of J.

    `widths` are those of all parameters. Where walls leave no room, the rise and column are zero.
    """
    chi2, centre = objective(point), prediction()
    steps = _inward(objective, point, _STEP * widths)
    rises, slopes = np.zeros(len(point)), np.zeros((len(centre), len(point)))
    for i in objective.cheapest_first(free):
        for step in (steps[i], -steps[i]):
            moved = point + step * np.eye(len(point))[i]
            is_inside = objective.low[i] <= moved[i] <= objective.high[i]
            if is_inside and (there := objective(moved)) < EXCLUDED:
                steps[i], rises[i], slopes[:, i] = (
                    step,
                    there - chi2,
                    (prediction() - centre) / step,
                )
                break
    return steps[free], rises[free], slopes[:, free]


def curvature_of(
    chi2: Callable[[Array], float], objective: Objective, point: Array, widths: Array, free: Array
) -> Array:
    """That of one term of the objective, among the `free` parameters, over about their `widths`.

    No direction is left negative, and a wall counts as nothing.
    """
    steps = np.diag(_inward(objective, point, widths))[free]
    centre, singles = chi2(point), [chi2(point + step) for step in steps]
    bends = np.zeros((len(free), len(free)))
    for i, j in itertools.combinations_with_replacement(range(len(free)), 2):
        corners = [chi2(point + steps[i] + steps[j]), centre, singles[i], singles[j]]
        if np.isfinite(corners).all():
            bends[i, j] = bends[j, i] = np.dot(corners, [1, 1, -1, -1]) / 2
    values, vectors = np.linalg.eigh(bends)
    lengths = steps.sum(axis=1)
    return (vectors * values.clip(0)) @ vectors.T / np.outer(lengths, lengths)


def _inward(objective: Objective, point: Array, lengths: Array) -> Array:
    """Steps towards the farther bound of each parameter, short enough to be taken twice."""
    above, below = objective.high - point, point - objective.low
    return np.where(above >= below, 1, -1) * np.minimum(lengths, np.maximum(above, below) / 2.01)


def levenberg_marquardt(objective: Objective, prediction: Prediction) -> Array:
    """A point, downhill from the centre of `ref`, whose prediction is that of the best fit.

    It does not follow a flat valley to its end, so its parameters are no estimates. The objective
    must be the prior, and one likelihood of this `prediction`. Raises `FitError`.
    """
    if not (starts := starting_points(objective, 1, 0)):
        raise FitError("the likelihood is zero at `ref` and at every other start tried")
    point, everything = starts[0], np.arange(len(starts[0]))
    widths, damping, gains = objective.axis_widths(point), _FIRST_DAMPING, [np.inf]
    planes: list[Plane] = []
    for _ in range(_MOST_STEPS):
        chi2 = objective(point)
        steps, rises, slopes = forward_differences(objective, point, widths, everything, prediction)
        priors = curvature_of(objective.prior_chi2, objective, point, widths, everything)
        curvature = slopes.T @ slopes + priors
        gradient = rises / steps - curvature.diagonal() * steps
        widths = 1 / np.sqrt(curvature.diagonal() + objective.widths**-2.0)
        if gains[-1] > _STALE_GAIN:
            planes = []
        while True:
            damped = curvature + np.diag(damping / objective.widths**2)
            trial = _lowest_inside(objective, planes, point, gradient, damped)
            step, there = trial - point, objective(trial)
            hoped, gain = -gradient @ step - step @ curvature @ step, chi2 - there
            if gain > 0 or not hoped > _SMALL_GAIN / 10:
                break
            region, plane = objective.region(widths), None
            if there >= EXCLUDED and len(planes) < MOST_PLANES:
                plane = region.plane_for(Blocked(point, trial), everything, planes)
            if plane:
                planes.append(plane)
            else:
                damping *= _DAMPING_FACTOR
        point, gains = trial if gain > 0 else point, [*gains, gain]
        if max(gains[-2:]) < _SMALL_GAIN:
            return point
        if gain > hoped / 2:
            damping = max(damping / _DAMPING_FACTOR, 1)
    raise FitError("the fit did not converge. The likelihood may be noisy, or have no maximum.")


def _lowest_inside(
    objective: Objective, planes: list[Plane], point: Array, gradient: Array, curvature: Array
) -> Array:
    """`point` + d within the bounds and `planes`, with the least gradient . d + d' curvature d."""
    unit = 1 / np.sqrt(curvature.diagonal())
    # With d = axes u, that is slope . u + |u|^2.
    axes = unit[:, None] * np.linalg.inv(linalg.cholesky(curvature * np.outer(unit, unit)))
    slope = gradient @ axes
    sides = np.vstack([-axes, axes, *(plane.normal @ axes for plane in planes)])
    room = np.r_[point - objective.low, objective.high - point, [x.room(point) for x in planes]]
    size = np.linalg.norm(sides, axis=1)
    sides, room = (sides / size[:, None])[np.isfinite(room)], (room / size)[np.isfinite(room)]
    u = optimize.minimize(
        lambda u: (slope @ u + u @ u, slope + 2 * u),
        np.zeros(len(point)),
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda u: room - sides @ u, "jac": lambda _: -sides},
    ).x
    return (point + axes @ u).clip(objective.low, objective.high)
