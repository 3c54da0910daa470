"""-2 ln L of a Cobaya model, and its minimum with any parameters held."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.model import Model
from scipy import optimize

from ..arrays import Array
from ..errors import InputError, check_known
from ..internals import ln_posterior_inside_bounds
from ..models import fast_camb
from ..ranges import check_inside_prior
from .walls import MOST_PLANES, Blocked, Plane, Region

_STEP = 0.03  # of finite differences, in units of a parameter's width with the others held
EXCLUDED = 1e9  # stands for -2 ln 0, since minimisers need finite values
_TOLERANCE = 2e-3  # in chi-square
# SLSQP shortens an excluded step tenfold. If one this short (in sigma) is still excluded, a wall
# is in the way, and the step was not just too bold.
_SHORT_STEP = 0.3
# Along a wall that curves away each pass gains a fixed share of what is left, so the last gain
# must be well under the tolerance.
_WALL_TOLERANCE = _TOLERANCE / 20
_MOST_PASSES = 60  # enough if that share is a fifth


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a search ended. Its `point` and `chi2` mean nothing unless it has `converged`."""

    point: Array
    chi2: float
    converged: bool


@dataclass(frozen=True, eq=False)
class _Search:
    """What one minimisation may move, on what scale, and what it must hold."""

    free: Array  # the indices of the parameters that move
    axes: Array  # free by free: steps along the columns raise the chi-square by about a half
    widths: Array  # of every parameter with the others held
    derived: list[str]  # the derived parameters that are held
    targets: Array  # and their values


class Objective:
    """Flat priors are bounds. Other priors are constraint terms in the chi-square.

    A point is an array of the sampled parameters, in the order of `names`.
    """

    def __init__(self, model: Model, fix: Mapping[str, float] | None = None) -> None:
        self.model, self.evaluations = model, 0
        self._camb, self._searching = fast_camb(model), False
        self.exclusions = 0  # how many of the evaluations found a posterior of zero
        prior = model.prior
        self.names: list[str] = prior.params
        self.derived = [name for name in model.derived_params if not name.startswith("chi2__")]
        self.low, self.high = prior.bounds().T
        self.fix = dict(fix or {})
        self.check_values(self.fix)
        self.fixed_derived = [name for name in self.fix if name not in self.names]
        if set(self.names) <= self.fix.keys():
            raise InputError("no parameter is left to fit: give one a `prior`")

        pdfs = dict(zip(self.names, prior.pdf))
        self.constraints = {
            name: _describe(pdf) for name, pdf in pdfs.items() if pdf.dist.name != "uniform"
        }
        self.constraints |= dict.fromkeys(prior.external, "external prior")
        flat = [pdf.dist.name == "uniform" for pdf in prior.pdf]
        self._flat_term = -np.log(self.high - self.low)[flat].sum()
        # The range of a flat prior; for others, far more than any error can be.
        self.widths = np.array([pdf.std() for pdf in prior.pdf]) * np.where(flat, np.sqrt(12), 30)
        self.widths[~np.isfinite(self.widths)] = 1e6
        self.gaussian = np.flatnonzero(
            [pdf.dist.name in ("norm", "truncnorm") for pdf in prior.pdf]
        )
        self.centres, self.sigmas = (
            np.array([prior.pdf[i].kwds.get(key, default) for i in self.gaussian], dtype=float)
            for key, default in (("loc", 0), ("scale", 1))
        )
        self.redrawn: Array | None = None  # a toy's centres of the Gaussian constraints
        # Cheap parameters first, while Cobaya's cache still holds the theory at the centre.
        self._cost = np.array([len(set(model.sampled_dependence[name])) for name in self.names])

    def check_names(self, names: Any) -> None:
        check_known(names, self.names + self.derived, "parameter")

    def check_values(self, values: Mapping[str, float]) -> None:
        self.check_names(values)
        for name, value in values.items():
            check_inside_prior(name, value, *self.range_of(name))

    def range_of(self, name: str) -> tuple[float, float]:
        if name not in self.names:
            return -np.inf, np.inf
        return self.low[self.names.index(name)], self.high[self.names.index(name)]

    def __call__(self, point: Array) -> float:
        return self.evaluate(point)[0]

    def evaluate(self, point: Array, derived: tuple[str, ...] | list[str] = ()) -> Array:
        """The chi-square, then these derived parameters."""
        self.evaluations += 1
        point = np.minimum(np.maximum(point, self.low), self.high)
        result = ln_posterior_inside_bounds(self.model, point, bool(derived))
        if not result.logpost > -EXCLUDED / 2:
            self.exclusions += 1
            return np.r_[EXCLUDED, np.zeros(len(derived))]
        chi2 = -2 * (result.logpost - self._flat_term)
        if self.redrawn is not None:
            chi2 += self.constraint_chi2(point) - self.constraint_chi2(point, self.centres)
        return np.array(
            [chi2, *(result.derived[self.model.derived_params.index(p)] for p in derived)]
        )

    def constraint_chi2(self, point: Array, centres: Array | None = None) -> float:
        if centres is None:
            centres = self.centres if self.redrawn is None else self.redrawn
        pulls = (point[self.gaussian] - centres) / self.sigmas
        return float(pulls @ pulls)

    def prior_chi2(self, point: Array) -> float:
        """-2 ln of all priors, which needs no theory."""
        return float(-2 * self.model.prior.logp(point))

    def cheapest_first(self, indices: Array) -> Array:
        """These parameters, in the order in which to move them one by one."""
        return indices[np.argsort(self._cost[indices], kind="stable")]

    def values(self, point: Array, names: list[str]) -> Array:
        """Sampled and derived parameters alike."""
        known = dict(zip(self.names, point))
        if derived := [name for name in names if name not in known]:
            known |= dict(zip(derived, self.evaluate(point, derived)[1:]))
        return np.array([known[name] for name in names])

    def doubt(self, point: Array) -> float:
        """Over 1 where a surrogate is in use, and was never checked."""
        return self._camb.doubt(point.clip(self.low, self.high)) if self._camb else 0.0

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Inside this block values and minima may be a surrogate's guesses. Check what you keep."""
        before, self._searching = self._searching, True
        try:
            with self._camb.guessing() if self._camb else nullcontext():
                yield
        finally:
            self._searching = before

    def near(self, point: Array) -> AbstractContextManager[None]:
        """Inside this block one smooth function answers, which is accurate about `point`."""
        if not self._camb or self._searching:
            return nullcontext()
        return self._camb.exactly() if self.doubt(point) > 1 else self._camb.guessing()

    def is_allowed(self, point: Array) -> bool:
        return self(point) < EXCLUDED

    def region(self, widths: Array) -> Region:
        """The allowed points, to be explored on the scale of these `widths` of the parameters."""

        def prior_allows(point: Array) -> bool:
            return bool(self.model.prior.logp(point.clip(self.low, self.high)) > -EXCLUDED / 2)

        return Region(self.is_allowed, prior_allows, self.low, self.high, widths)

    def slopes(self, point: Array, widths: Array, free: Array, derived: Any = ()) -> Array:
        """The gradient of each output of `evaluate`: outputs by `free` parameters."""
        slopes = np.zeros((1 + len(derived), len(free)))
        for column in np.argsort(self._cost[free], kind="stable"):
            i = free[column]
            # A corner between two walls may leave room only for a much shorter step.
            for step in _STEP * widths[i] * np.array([1, 1e-3, 1e-6]):
                if (slope := self._slope(point, i, step, derived)) is not None:
                    slopes[:, column] = slope
                    break
        return slopes

    def _slope(self, point: Array, i: int, step: float, derived: Any) -> Array | None:
        """The derivative of `evaluate` along parameter `i`, or None if walls leave no room."""

        def at(value: float) -> Array:
            moved = point.copy()
            moved[i] = value
            return self.evaluate(moved, derived)

        ends = np.clip(point[i] + step * np.array([-1, 1]), self.low[i], self.high[i])
        rows = [at(end) for end in ends]
        if rows[0][0] < EXCLUDED and rows[1][0] < EXCLUDED:
            return (rows[1] - rows[0]) / (ends[1] - ends[0]) if ends[1] > ends[0] else None
        for end, row in zip(ends, rows):
            if row[0] < EXCLUDED and end != point[i]:  # a parabola through the side that is open
                centre, halfway = at(point[i]), at((point[i] + end) / 2)
                if max(centre[0], halfway[0]) < EXCLUDED:
                    return (4 * halfway - 3 * centre - row) / (end - point[i])
        return None

    def rough_widths(self) -> Array:
        """Each parameter's `proposal`, or else a small part of its prior."""
        proposals = self.model.parameterization.get_sampled_params_proposals().values()
        longest = self.widths / 4
        return np.minimum([p or w / 10 for p, w in zip(proposals, longest)], longest)

    def axis_widths(self, point: Array) -> Array:
        """For each parameter alone, the step that raises the chi-square by about one."""
        widths, longest, centre = self.rough_widths(), self.widths / 4, self(point)
        for i in self.cheapest_first(np.arange(len(point))):
            step, cramped = widths[i], False
            for _ in range(8):
                bend = self._bend(point, centre, i, step)
                if bend is None:
                    step, cramped = step / 5, True
                    continue
                factor = 1 / np.sqrt(bend + 1e-30)
                # Between two walls a longer step cannot be tried, so this one must serve.
                factor = factor if cramped else np.clip(factor, 0.05, 20)
                step = widths[i] = min(step * factor, longest[i])
                if cramped or 0.5 < factor < 2 or step == longest[i]:
                    break
        return widths

    def _bend(self, point: Array, centre: float, i: int, step: float) -> float | None:
        """The rise over one `step` of parameter `i`, less its linear part. None between walls."""
        axis = step * np.eye(len(point))[i]
        chi2 = functools.cache(lambda k: self(point + k * axis) if k else centre)
        # Beside a bound or a wall, three points on the inner side show the same curvature.
        inward = int(point[i] - step < self.low[i]) - int(point[i] + step > self.high[i])
        for middle in [inward] if inward else [0, -1, 1]:
            if all(chi2(middle + k) < EXCLUDED for k in (-1, 0, 1)):
                return abs(chi2(middle - 1) + chi2(middle + 1) - 2 * chi2(middle)) / 2
        return None

    def minimise(
        self,
        start: Array,
        covariance: Array,
        held: Mapping[str, float] | None = None,
        ceiling: float = np.inf,
    ) -> Minimum:
        """The lowest point near `start`, with `held` and `fix` at their values.

        A minimum that lies where a surrogate was never checked is found again with the real CAMB,
        unless its chi-square is over `ceiling`. Then it is only known to be that high.
        """
        if self._searching:
            return self._minimise(start, covariance, held)
        if ceiling < np.inf or self.doubt(start) <= 1:
            with self.searching():
                guess = self._minimise(start, covariance, held)
            if guess.chi2 > ceiling or self.doubt(guess.point) <= 1:
                return guess
            start = guess.point if guess.converged else start
        assert self._camb  # without one nothing is in doubt
        with self._camb.exactly():
            return self._minimise(start, covariance, held)

    def _minimise(
        self, start: Array, covariance: Array, held: Mapping[str, float] | None
    ) -> Minimum:
        """`minimise`, on whichever function answers now.

        This is SLSQP, in coordinates in which `covariance` is the identity. Unlike MIGRAD it holds
        derived parameters too, and settles on a bound exactly. It follows walls, and if the held
        values put `start` beyond one, it first looks for an allowed point that has them.
        """
        held = self.fix | dict(held or {})
        derived = [name for name in held if name not in self.names]
        targets = np.array([held[name] for name in derived])
        free = np.flatnonzero([name not in held for name in self.names])
        point = np.array([held.get(name, x) for name, x in zip(self.names, start)])
        if not len(free):
            chi2, *values = self.evaluate(point, derived)
            return Minimum(point, chi2, chi2 < EXCLUDED and np.allclose(values, targets))

        scale = np.sqrt(covariance.diagonal())
        precision = np.linalg.inv(covariance / np.outer(scale, scale))
        widths = scale / np.sqrt(precision.diagonal())
        own = np.linalg.inv(precision[np.ix_(free, free)])
        axes = scale[free, None] * np.linalg.cholesky(own / 2)
        if (point != start).any():  # follow the correlations, if that helps
            guess = point.copy()
            guess[free] -= scale[free] * (own @ precision[free] @ ((point - start) / scale))
            point = min(guess.clip(self.low, self.high), point, key=self)

        search = _Search(free, axes, widths, derived, targets)
        minimum = self._settle(point, search)
        if minimum.chi2 >= EXCLUDED:
            allowed = self.region(widths).allowed_like(point, free, start)
            if allowed is not None:
                return self._settle(allowed, search)
        return minimum

    def _settle(self, point: Array, search: _Search) -> Minimum:
        """Run SLSQP until it stays where it is."""
        previous = np.inf
        for _ in range(6):  # a fresh start forgets a curvature that no longer holds
            try:
                point, chi2, satisfied, steps = self._descend(point, search, [], _SHORT_STEP)
            except Blocked as step:
                return self._slide(step.inside, search)
            at_once = previous == np.inf and steps <= 3 + len(search.free)
            if satisfied and (at_once or abs(previous - chi2) < _TOLERANCE):
                return Minimum(point, chi2, chi2 < EXCLUDED)
            previous = chi2
        return Minimum(point, chi2, False)

    def _slide(self, point: Array, search: _Search) -> Minimum:
        """The minimum beside walls, each of which becomes a plane when a step runs into it.

        Planes hold only near where they were measured. So each pass measures them afresh, and
        the search has converged when a pass gains nothing.
        """
        region, previous, missed = self.region(search.widths), np.inf, 0
        planes: list[Plane] = []
        for _ in range(_MOST_PASSES):
            earlier, planes, reach = planes, [], np.inf
            for _ in range(MOST_PLANES):
                try:
                    point, chi2, satisfied, _ = self._descend(point, search, planes, reach)
                    break
                except Blocked as step:
                    point = step.inside
                    if plane := region.plane_for(step, search.free, planes or earlier):
                        planes.append(plane)
                    else:  # a speck, which a shorter step avoids
                        reach = min(reach, _SHORT_STEP) / 2
            else:
                break
            if satisfied and previous - chi2 < _WALL_TOLERANCE:
                return Minimum(point, chi2, chi2 < EXCLUDED)
            previous, missed = (chi2, 0) if satisfied else (np.inf, missed + 1)
            if missed > 2:  # the walls keep a derived parameter from its value
                break
        return Minimum(point, self(point), False)

    def _descend(
        self, origin: Array, search: _Search, planes: Sequence[Plane], reach: float
    ) -> tuple[Array, float, bool, int]:
        """One run of SLSQP inside `planes`: the point, chi-square, if targets are met, its steps.

        Raises `Blocked` if a step shorter than `reach` is excluded.
        """
        free, axes, widths = search.free, search.axes, search.widths
        derived, targets = search.derived, search.targets

        def place(u: Array) -> Array:
            point = origin.copy()
            point[free] += axes @ u
            return point.clip(self.low, self.high)

        @functools.cache
        def outputs(u: bytes) -> Array:
            return self.evaluate(place(np.frombuffer(u)), derived)

        @functools.cache
        def gradients(u: bytes) -> Array:
            return self.slopes(place(np.frombuffer(u)), widths, free, derived) @ axes

        zero = np.zeros(len(free))
        offset = outputs(zero.tobytes())[0]
        if offset >= EXCLUDED:
            return origin, offset, True, 0
        norm = np.linalg.norm(axes, axis=1)
        sides = np.r_[axes, -axes] / np.r_[norm, norm][:, None]
        room = np.r_[(origin - self.low)[free], (self.high - origin)[free]] / np.r_[norm, norm]
        for plane in planes:
            sides = np.vstack([sides, -plane.normal[free] @ axes])
            room = np.append(room, plane.room(origin))
        sides, room = sides[np.isfinite(room)], room[np.isfinite(room)]
        constraints: list[Any] = []
        if len(room):
            constraints.append(
                {"type": "ineq", "fun": lambda u: room + sides @ u, "jac": lambda _: sides}
            )
        unit = np.linalg.norm(gradients(zero.tobytes())[1:], axis=1) + 1e-300

        def miss(u: Array) -> Array:
            return (outputs(u.tobytes())[1:] - targets) / unit

        if derived:
            constraints.append(
                {
                    "type": "eq",
                    "fun": miss,
                    "jac": lambda u: gradients(u.tobytes())[1:] / unit[:, None],
                }
            )
        current = zero

        def rise(u: Array) -> float:
            chi2 = outputs(u.tobytes())[0]
            if chi2 >= EXCLUDED and np.linalg.norm(u - current) < reach:
                raise Blocked(place(current), place(u))
            return chi2 - offset

        def gradient(u: Array) -> Array:
            nonlocal current
            if outputs(u.tobytes())[0] >= EXCLUDED:  # the line search gave up beyond a wall
                raise Blocked(place(current), place(u))
            current = u.copy()
            return gradients(u.tobytes())[0].copy()

        result = optimize.minimize(
            rise,
            zero,
            jac=gradient,
            method="SLSQP",
            constraints=constraints,
            options={"ftol": 2e-5, "maxiter": 20 + 4 * len(free)},
        )
        u = result.x if np.isfinite(result.x).all() else zero
        if not derived and outputs(u.tobytes())[0] > offset:
            u = zero
        satisfied = bool(np.all(np.abs(miss(u)) < 1e-3))
        return place(u), outputs(u.tobytes())[0], satisfied, result.nit if result.success else 10**6


def _describe(pdf: Any) -> str:
    if pdf.dist.name in ("norm", "truncnorm"):
        return f"{pdf.kwds.get('loc', 0):g} +- {pdf.kwds.get('scale', 1):g}"
    return f"{pdf.dist.name}({', '.join(f'{key}={x:g}' for key, x in pdf.kwds.items())})"
