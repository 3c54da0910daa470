"""Gaussian-process regression with a linear trend and a learned distance."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from ..arrays import Array

_LN_NUGGET_RANGE = (np.log(1e-13), np.log(1e-3))
_MOST_POINTS_FOR_TUNING = 450  # which then takes about a second
# A rough kernel without noise and a smooth one with noise are separate optima. So the search also
# starts from one of each (a metric, over the points' spread, and a nugget), while that is cheap.
_FRESH_STARTS = ((0.3, 1e-9), (0.05, 1e-8))
_MOST_POINTS_FOR_FRESH_STARTS = 250


def matern(r: Array) -> Array:
    """The Matern 7/2 kernel: smooth, but forgiving of Halofit's kinks."""
    return (1 + r * (1 + r * (0.4 + r * (1 / 15)))) * np.exp(-r)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Points x and y correlate as matern(|(x - y) @ metric|), plus noise of variance `nugget`."""

    metric: Array
    nugget: float

    def __call__(self, x: Array, y: Array) -> Array:
        return matern(cdist(x @ self.metric, y @ self.metric))

    def factor(self, x: Array) -> Array:
        """The lower Cholesky factor of the covariance of noisy values at x."""
        nugget = self.nugget + 4e-16 * len(x)  # the rounding error of the factorisation itself
        return linalg.cholesky(self(x, x) + nugget * np.eye(len(x)), lower=True)


def trend_terms(x: Array) -> Array:
    return np.c_[np.ones(len(x)), x]


def can_tune(x: Array) -> bool:
    """Whether the points `x` (rows) are enough to show a kernel, besides the linear trend."""
    return len(x) >= 3 * (x.shape[1] + 1)


def untuned(x: Array) -> Kernel:
    """A smooth kernel, whose scale is ten times the spread of the points `x` (rows)."""
    return Kernel(np.diag(0.1 / (x.std(axis=0) + 1e-12)), 1e-10)


def tune(x: Array, y: Array, start: Kernel | None) -> Kernel:
    """Maximise the restricted likelihood of all columns of y, which share one amplitude."""
    if not can_tune(x):
        return untuned(x)
    n, d = x.shape
    scale = x.std(axis=0) + 1e-12
    if n > _MOST_POINTS_FOR_TUNING:
        # Runs of neighbours keep the close pairs, which show the noise.
        runs = np.arange(n) // 4 * (_MOST_POINTS_FOR_TUNING / n) % 1
        x, y = (a[runs < _MOST_POINTS_FOR_TUNING / n] for a in (x, y))
        n = len(x)
    u = (x - x.mean(axis=0)) / scale
    trend = linalg.orth(trend_terms(u), rcond=1e-7)
    dof = n - trend.shape[1]
    y = y - trend @ (trend.T @ y)  # the loss ignores the trend, but would keep its rounding error

    def loss(theta: Array) -> tuple[float, Array]:
        metric, nugget = theta[:-1].reshape(d, d), np.exp(theta[-1])
        z = u @ metric
        r = cdist(z, z)
        factor = linalg.cholesky(matern(r) + (nugget + 4e-16 * n) * np.eye(n), lower=True)
        white = linalg.lapack.dtrtri(factor, lower=1)[0]
        q, upper = np.linalg.qr(white @ trend)
        white -= q @ (q.T @ white)
        residual = white @ y
        total = np.sum(residual**2) + 1e-300
        weights = white.T @ residual
        pull = white.T @ white - dof / total * (weights @ weights.T)
        value = (
            dof * np.log(total)
            + 2 * np.log(np.abs(np.r_[factor.diagonal(), upper.diagonal()])).sum()
        )
        pairs = pull * (3 + r * (3 + r)) * np.exp(-r) * (-1 / 15)  # times the kernel's slope / r
        by_metric = 2 * u.T @ (pairs.sum(axis=1)[:, None] * z - pairs @ z)
        return value / n, np.r_[by_metric.ravel(), nugget * np.trace(pull)] / n

    starts = [np.r_[size * np.eye(d).ravel(), np.log(nugget)] for size, nugget in _FRESH_STARTS]
    if start:
        last = np.r_[(start.metric * scale[:, None]).ravel(), np.log(start.nugget)]
        starts = [last, *starts] if n <= _MOST_POINTS_FOR_FRESH_STARTS else [last]
    bounds = [(-10, 10)] * d**2 + [_LN_NUGGET_RANGE]
    # The loss is far more sensitive to the metric than to ln(nugget).
    unit = np.r_[np.full(d * d, 0.05), 2.0]

    def scaled(t: Array) -> tuple[float, Array]:
        value, gradient = loss(t * unit)
        return value, gradient * unit

    search = partial(
        optimize.minimize,
        scaled,
        jac=True,
        method="L-BFGS-B",
        bounds=np.array(bounds) / unit[:, None],
        options={"maxfun": 40, "ftol": 1e-4},
    )
    best = min((search(theta / unit) for theta in starts), key=lambda found: found.fun).x * unit
    return Kernel(best[:-1].reshape(d, d) / scale[:, None], float(np.exp(best[-1])))


@dataclass(frozen=True, eq=False)
class Process:
    """A fitted process, laid out for predicting one point at a time."""

    centre: Array
    metric: Array
    points: Array  # (x - centre) @ metric, transposed
    weights: Array  # outputs by (points, 1, x - centre)

    @classmethod
    def fit(cls, kernel: Kernel, x: Array, y: Array, near: Array) -> "Process":
        """The trend comes from the `near` points alone, so that remote ones act only locally."""
        centre = x[near].mean(axis=0)
        x = x - centre
        scale = np.r_[1, x[near].std(axis=0) + 1e-12]
        factor = kernel.factor(x[near])
        terms, values = (
            linalg.solve_triangular(factor, a[near], lower=True)
            for a in (trend_terms(x) / scale, y)
        )
        trend = linalg.lstsq(terms, values, cond=1e-7)[0] / scale[:, None]
        weights = linalg.cho_solve((kernel.factor(x), True), y - trend_terms(x) @ trend)
        return cls(
            centre, kernel.metric, (x @ kernel.metric).T.copy(), np.r_[weights, trend].T.copy()
        )

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        terms = np.ones(self.weights.shape[1])
        n = self.points.shape[1]
        return terms, terms[:n], terms[n + 1 :]

    @property
    def last_correlations(self) -> Array:
        """Of the point last predicted, with each of `points`."""
        return self._terms[1]

    def __call__(self, x: Array | list[float]) -> Array:
        terms, correlations, offset = self._terms
        np.subtract(x, self.centre, out=offset)
        gap = self.points - (offset @ self.metric)[:, None]
        gap *= gap
        correlations[:] = matern(np.sqrt(np.add.reduce(gap)))
        return self.weights @ terms


def _left_of(whitened: Array) -> Array:
    # Noise keeps a little variance everywhere, so that more points are still worth averaging.
    return np.maximum(1 - np.sum(whitened**2, axis=0), 0) + 1e-15


class Uncertainty:
    """The variance that is left at some candidate points, as more of them are chosen."""

    def __init__(self, kernel: Kernel, known: Array, candidates: Array) -> None:
        self._kernel, self._candidates, self._known = kernel, candidates, known
        self._factor = kernel.factor(known)
        self._rows = self._whitened(candidates)
        self.variance = _left_of(self._rows)

    def _whitened(self, points: Array) -> Array:
        correlations = self._kernel(self._known, points)
        return linalg.solve_triangular(self._factor, correlations, lower=True, check_finite=False)

    def at(self, candidates: Array, also_known: Array | None = None) -> "Uncertainty":
        """The same for other candidates, of which none is chosen yet."""
        known = self._known if also_known is None else np.vstack([self._known, also_known])
        return Uncertainty(self._kernel, known, candidates)

    def elsewhere(self, points: Array) -> Array:
        """The variance at other points, given the known ones alone."""
        return _left_of(self._whitened(points))

    def choose(self, weight: Array) -> int:
        """The candidate with the largest `weight` times error. It then counts as known."""
        i = int(np.argmax(weight**2 * self.variance))
        covariance = self._kernel(self._candidates[[i]], self._candidates)[0]
        covariance -= self._rows[:, i] @ self._rows
        row = covariance / np.sqrt(self.variance[i] + self._kernel.nugget + 1e-13)
        self._rows = np.vstack([self._rows, row])
        self.variance = np.maximum(self.variance - row**2, 1e-15)
        self.variance[i] = 0
        return i


def surprise(kernel: Kernel, x: Array, y: Array, given: Array) -> Array:
    """How many times its expected error a process that knows the rows `given` errs at each row.

    `x` is points by coordinates, and `y` points by columns, which share one amplitude.
    """
    process = Process.fit(kernel, x[given], y[given], np.ones(given.sum(), dtype=bool))
    weights = process.weights[:, : given.sum()].T
    amplitude = np.sum((kernel.factor(x[given]).T @ weights) ** 2) / given.sum() + 1e-300
    squares = np.sum((np.array([process(point) for point in x]) - y) ** 2, axis=1)
    variance = Uncertainty(kernel, x[given], x).variance + kernel.nugget
    return np.sqrt(squares / (amplitude * variance))
