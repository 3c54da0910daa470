"""Walls: the edges of regions where the posterior is zero, other than a parameter's own bounds.

A `prior:` such as x + y > 0 makes one, and so does CAMB by refusing w + wa > 0. Nothing says
where a wall is but that points beyond it are excluded. So it is found by bisection, and stood in
for by its tangent plane, which a minimiser can slide along. A curved wall or a corner takes several
planes (the supporting hyperplane method of Veinott 1967, Operations Research 15, 147).

Points are arrays of all sampled parameters. Distances are in units of each parameter's width.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from ..arrays import Array

# A plane lies this far inside its wall, which costs under 1e-3 in chi-square at three sigma.
MARGIN = 1e-4
# A wall's tilt is measured from this depth: well inside the margin, so that the other wall of a
# corner is not mistaken for it, and well above single precision, to which a theory may round.
_DEPTH = 1e-5
# A parameter that can move this far without meeting the wall tilts it by under 1e-3.
_PROBE = 0.02
_HALVINGS = 14  # of the logarithm of a distance from 1e-9 to `_PROBE`, which gives it to 1e-3
_ANCHOR_DEPTHS = (0.5, 0.1, 0.02, 0.004)  # the first of these that is allowed is used
_START_DEPTHS = (0.1, 10 * MARGIN, 0.0)  # a start needs room, but a narrow region has little
MOST_PLANES = 60  # a wall that curves in two directions took up to 30
_DRAWS = 200  # finds a region that holds 5% of the prior 99 times in 100, with half of them


class Blocked(Exception):
    """A step from the allowed point `inside` landed on the excluded point `outside`."""

    def __init__(self, inside: Array, outside: Array) -> None:
        self.inside, self.outside = inside, outside


@dataclass(frozen=True, eq=False)
class Plane:
    """Points with `normal @ point <= offset` are inside. The difference is a distance."""

    normal: Array
    offset: float

    def room(self, point: Array) -> float:
        """The distance of `point` from the plane, negative if it is outside."""
        return float(self.offset - self.normal @ point)


@dataclass(frozen=True, eq=False)
class Region:
    """The allowed points within the bounds `low` and `high`, on the scale of `widths`.

    `prior_allows` is a cheap part of `allows` that runs no theory.
    """

    allows: Callable[[Array], bool]
    prior_allows: Callable[[Array], bool]
    low: Array
    high: Array
    widths: Array

    def plane_for(self, step: Blocked, moving: Array, known: Sequence[Plane]) -> Plane | None:
        """A plane that cuts off a blocked step, tilted only along the indices `moving`.

        None if the excluded point is a mere speck, such as a lone failure of the theory.
        """
        if known:
            # Seen from the wall itself, the wall ahead is at a grazing angle. So step back first.
            plane = self._tangent(self._anchor(step.inside, moving, known), step.outside, moving)
            # A wall that curves away has tangents that would cut off allowed points.
            if plane and plane.room(step.inside) > -2 * MARGIN:
                return plane
        return self._tangent(step.inside, step.outside, moving)

    def allowed_like(self, wanted: Array, free: Array, start: Array) -> Array | None:
        """An allowed point that differs from the excluded `wanted` only at the indices `free`.

        The walls are followed from `start` if that is allowed. None if no such point is found.
        """
        if self.allows(start):
            moving = np.union1d(free, np.flatnonzero(wanted != start))
            planes: list[Plane] = []
            trial: Array | None = wanted
            while trial is not None and len(planes) < MOST_PLANES:
                if not (plane := self.plane_for(Blocked(start, trial), moving, planes)):
                    break
                planes.append(plane)
                trial = self._nearest(wanted, free, planes)
                if trial is not None and self.allows(trial):
                    return trial
        return next(filter(self.allows, self._scattered(wanted, free)), None)

    def _anchor(self, point: Array, moving: Array, planes: Sequence[Plane]) -> Array:
        """An allowed point near `point`, and further from the planes that are beside it."""
        inward = np.zeros(len(point))
        for plane in planes:
            if plane.room(point) < _ANCHOR_DEPTHS[0]:
                inward[moving] -= (plane.normal * self.widths)[moving]
        if not inward.any():
            return point
        inward *= self.widths / np.linalg.norm(inward)
        anchors = ((point + depth * inward).clip(self.low, self.high) for depth in _ANCHOR_DEPTHS)
        return next(filter(self.allows, anchors), point)

    def _tangent(self, inside: Array, outside: Array, moving: Array) -> Plane | None:
        allows = self.allows if self.prior_allows(outside) else self.prior_allows
        length = float(np.linalg.norm((outside - inside) / self.widths))
        if not length:
            return None
        along = (outside - inside) / length
        near, far = 0.0, length
        while far - near > max(_DEPTH / 10, 1e-12 * length):
            middle = (near + far) / 2
            near, far = (middle, far) if allows(inside + middle * along) else (near, middle)
        before, after = inside + (near - _DEPTH) * along, inside + (far + _DEPTH) * along
        if not allows(before):
            before = inside + near * along

        # A plane's normal is the reciprocals of its intercepts with the axes.
        tilt = np.zeros(len(inside))
        for i in moving:
            step = self.widths[i] * np.eye(len(inside))[i]
            tilt[i] = _closeness(allows, before, step) - _closeness(allows, before, -step)
            below, above = before[i] - self.low[i], self.high[i] - before[i]
            if not tilt[i] and min(below, above) < _PROBE * self.widths[i]:
                # The intercept may be past the bound. From beyond the wall it is on the other side.
                side = 1 if below < above else -1
                tilt[i] = -side * _closeness(lambda x: not allows(x), after, side * step)
        if not tilt @ (along / self.widths) > 0:
            return None
        depth = 1 / np.linalg.norm(tilt)
        normal = tilt * depth / self.widths
        return Plane(normal, float(normal @ before + min(depth, _DEPTH) - MARGIN))

    def _nearest(self, point: Array, free: Array, planes: Sequence[Plane]) -> Array | None:
        """The point inside all `planes` that `free` reach with the least total movement."""
        widths = self.widths[free]
        tilts = np.array([plane.normal[free] for plane in planes]) * widths
        room = np.array([plane.room(point) for plane in planes])
        # The unknowns are each parameter's move up, and then its move down.
        limits = np.r_[(self.high - point)[free] / widths, (point - self.low)[free] / widths]
        for depth in _START_DEPTHS:
            found = optimize.linprog(
                np.ones(len(limits)),
                np.c_[tilts, -tilts],
                room - depth,
                bounds=np.c_[np.zeros(len(limits)), limits],
            )
            if found.success:
                moved = point.copy()
                moved[free] += widths * (found.x[: len(free)] - found.x[len(free) :])
                return moved.clip(self.low, self.high)
        return None

    def _scattered(self, point: Array, free: Array) -> Iterator[Array]:
        """Seeded draws of `free`, by turns ever further from `point` and from all of the bounds."""
        rng = np.random.default_rng(0)
        low, high = self.low[free], self.high[free]
        bounded = np.isfinite(high - low)
        for i, distance in enumerate(np.geomspace(0.3, 100, _DRAWS)):
            values = rng.normal(point[free], distance * self.widths[free]).clip(low, high)
            if i % 2:
                values[bounded] = rng.uniform(low[bounded], high[bounded])
            moved = point.copy()
            moved[free] = values
            yield moved


def _closeness(holds: Callable[[Array], bool], point: Array, step: Array) -> float:
    """One over the number of `step`s from `point` at which `holds` ends; 0 if that is far."""
    near, far = 1e-9, _PROBE
    if holds(point + far * step):
        return 0.0
    for _ in range(_HALVINGS):
        middle = np.sqrt(near * far)
        near, far = (middle, far) if holds(point + middle * step) else (near, middle)
    return float(1 / np.sqrt(near * far))
