"""One-point distributions of positive variables, and their normal scores q = Phi^-1(F(x))."""

from typing import Any, Protocol

import numpy as np
from scipy import special

from ..arrays import Array

LN_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)

_TAIL_SCORE = 4.0
_LAGUERRE_NODES, _LAGUERRE_WEIGHTS = np.polynomial.laguerre.laggauss(24)


class Marginals(Protocol):
    """A vector of positive variables with unit mean and variance 1 / `shape`."""

    def __init__(self, shape: Array) -> None: ...

    def scores(self, x: Array) -> tuple[Array, Any]:
        """The normal scores of x, and the sum of its log densities, along the last axis."""

    def from_scores(self, q: Array) -> Array:
        """The values that have these scores. The last axis runs over the variables."""


class Gamma:
    """Eq. 7 of Sato, Ichiki & Takeuchi (2010), whose Upsilon is `shape`."""

    def __init__(self, shape: Array) -> None:
        self.shape = shape
        self._ln_norm = shape * (np.log(shape) - 1) - special.gammaln(shape)
        self._ln_norm_sum = self._ln_norm.sum()

    def scores(self, x: Array) -> tuple[Array, Any]:
        ln_x = np.log(x)
        fall = ln_x - (x - 1)
        q = special.ndtri(special.gammainc(self.shape, self.shape * x))
        if np.vdot(q, q) > _TAIL_SCORE**2 and (far := np.abs(q) > _TAIL_SCORE).any():
            q[far] = self._tail_scores(x[far], fall[far], far.nonzero()[-1])
        return q, self._ln_norm_sum + fall @ self.shape - np.add.reduce(ln_x, axis=-1)

    def _tail_scores(self, x: Array, fall: Array, which: Array) -> Array:
        """Scores from the logarithm of the nearer tail, which never rounds to 0 or 1.

        The density of ln x falls off almost exponentially out there, so Gauss-Laguerre quadrature
        gives the tail's area to ten digits, on either side and for any shape.
        """
        shape = self.shape[which]
        rate = shape * (x - 1)
        step = _LAGUERRE_NODES[:, None] / rate
        area = _LAGUERRE_WEIGHTS @ np.exp(shape * x * (step - np.expm1(step))) / np.abs(rate)
        ln_tail = self._ln_norm[which] + shape * fall + np.log(area)
        return np.copysign(special.ndtri_exp(ln_tail), rate)

    def from_scores(self, q: Array) -> Array:
        shape, tail = np.broadcast_arrays(self.shape, special.ndtr(-np.abs(q)))
        high = np.broadcast_to(q > 0, shape.shape)
        x = np.empty(shape.shape)
        x[high] = special.gammainccinv(shape[high], tail[high])
        x[~high] = special.gammaincinv(shape[~high], tail[~high])
        return x / shape


class LogNormal:
    """The same mean and variance as the gamma, with a heavier upper tail."""

    def __init__(self, shape: Array) -> None:
        self._sigma = np.sqrt(np.log1p(1 / shape))
        self._ln_norm_sum = -np.sum(np.log(self._sigma) + LN_ROOT_TWO_PI)

    def scores(self, x: Array) -> tuple[Array, Any]:
        ln_x = np.log(x)
        q = ln_x / self._sigma + 0.5 * self._sigma
        return q, self._ln_norm_sum - 0.5 * np.vecdot(q, q) - np.add.reduce(ln_x, axis=-1)

    def from_scores(self, q: Array) -> Array:
        return np.exp(self._sigma * (q - 0.5 * self._sigma))


MARGINALS: dict[str, type[Marginals]] = {"gamma": Gamma, "lognormal": LogNormal}
