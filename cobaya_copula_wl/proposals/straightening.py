"""A map that straightens curved ridges, and evens out their width.

It replaces a coordinate by its residual from a smooth function of the others, over a smooth
function for the scatter. Which coordinates, and which terms, are chosen from the samples. This is
a sparse triangular transport map (Parno & Marzouk 2018, arXiv:1412.5492).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Array

# Each coordinate t gives these factors: t, t^2, and the first powers of tanh(t / 2), which level
# off where there are no samples. A term is the product of two factors.
_POWERS = 5
_FACTORS = 2 + _POWERS
_MOST_PAIRED = 32  # coordinates, the most correlated, whose products are terms: 500 of them
_MOST_TERMS = 24  # for the mean of one coordinate, and as many for its scatter
# A term must raise twice the log-likelihood of the independent samples by this. Of 500 useless
# terms, about one does so by chance.
_PENALTY = 10.0
_LEAST_GAIN = 0.01  # in ln density per sample: a smaller one does not pay for its time in a step
_SCATTER_STEPS = 6  # of Fisher scoring, which has settled by then
_OUTLIER = 5.0  # a residual counts as at most this many times the scatter, which keeps them stable
_COLLINEAR = 1e-8  # a term with less than this share of its variance left adds only rounding


def _factors(t: Array) -> Array:
    """For coordinates by samples: coordinates by `_FACTORS` by samples."""
    factors = np.empty((len(t), _FACTORS, t.shape[1]))
    factors[:, 0], factors[:, 1] = t, t * t
    factors[:, 2:] = np.tanh(0.5 * t)[:, None]
    np.multiply.accumulate(factors[:, 2:], axis=1, out=factors[:, 2:])
    return factors


def _table(scores: Array) -> Array:
    """All factors of samples by coordinates, one a row, and a last row of ones."""
    return np.vstack([_factors(scores.T).reshape(-1, len(scores)), np.ones(len(scores))])


class Bend(NamedTuple):
    """How one coordinate depends on others."""

    coordinate: int
    left: Array  # each term's two rows in the table of factors
    right: Array
    coefficients: Array  # of each term: in the mean, and in ln scatter
    gain: float  # in ln density per held-out sample, over a linear mean and a constant scatter

    def moments(self, table: Array) -> tuple[Array, Array]:
        """The mean and ln scatter for each sample."""
        mean, ln_scatter = self.coefficients @ (table[self.left] * table[self.right])
        return mean, ln_scatter


@dataclass(frozen=True, eq=False)
class Straightening:
    """No bend depends on the coordinate of an earlier one, so the map can be undone."""

    bends: list[Bend]

    @classmethod
    def fit(cls, fitted: Array, held_out: Array, worth: float) -> "Straightening":
        """Both are standard scores, as samples by coordinates. Each is `worth` independent ones."""
        d = fitted.shape[1]
        regression = _Regression(fitted, held_out, worth * len(fitted))
        free = np.ones(d, dtype=bool)
        first = [regression.bend(i, free) for i in range(d)] if d > 1 else []
        bends: list[Bend] = []
        for promising in sorted(first, key=lambda bend: -bend.gain):
            if promising.gain > _LEAST_GAIN and free.sum() > 1:
                bend = regression.bend(promising.coordinate, free) if bends else promising
                if bend.gain > _LEAST_GAIN:
                    bends.append(bend)
                    free[bend.coordinate] = False
        return cls(bends)

    def forward(self, scores: Array) -> tuple[Array, Array]:
        """The straightened coordinates, and ln |d straight / d scores| for each row."""
        straight, ln_jacobian = scores.copy(), np.zeros(len(scores))
        table = _table(scores)
        for bend in self.bends:
            mean, ln_scatter = bend.moments(table)
            straight[:, bend.coordinate] = (scores[:, bend.coordinate] - mean) * np.exp(-ln_scatter)
            ln_jacobian -= ln_scatter
        return straight, ln_jacobian

    def backward(self, straight: Array) -> tuple[Array, Array]:
        """The scores, and the same Jacobian as `forward` gives."""
        scores, ln_jacobian = straight.copy(), np.zeros(len(straight))
        table = _table(scores)
        for bend in reversed(self.bends):
            i = bend.coordinate
            mean, ln_scatter = bend.moments(table)
            scores[:, i] = mean + straight[:, i] * np.exp(ln_scatter)
            table[i * _FACTORS : (i + 1) * _FACTORS] = _factors(scores[None, :, i])[0]
            ln_jacobian -= ln_scatter
        return scores, ln_jacobian


def gains_as_given(
    fitted: Array, held_out: Array, worth: float, given: Array
) -> tuple[Array, Array]:
    """Each coordinate's gain from a first bend: as a score, and in the form that is `given`.

    The first three arguments are as for `Straightening.fit`. `given` has the rows of both sets,
    and the caller must add its Jacobian to the second gains.
    """
    regression = _Regression(fitted, held_out, worth * len(fitted))
    free = np.ones(fitted.shape[1], dtype=bool)
    gains = [
        [regression.bend(i, free, y).gain for y in (None, given[:, i])] for i in range(len(free))
    ]
    as_scores, as_given = np.transpose(gains)
    return as_scores, as_given


class _Regression:
    """Sparse least squares on all terms, whose products are summed once for all coordinates."""

    def __init__(self, scores: Array, held_out: Array, effective: float) -> None:
        n, d = scores.shape
        self._scores, self._effective = scores, effective
        one = d * _FACTORS
        tied = np.abs(np.atleast_2d(scores.T @ scores) - n * np.eye(d)).max(axis=0)
        paired = np.sort(np.argsort(-tied)[:_MOST_PAIRED])
        first, second = (paired[i] * _FACTORS + 2 for i in np.triu_indices(len(paired), 1))
        self._left = np.r_[np.arange(one + 1), first]
        self._right = np.r_[np.full(one + 1, one), second]
        self._constant = one
        table = _table(scores)
        self._terms = table[self._left] * table[self._right]
        table = _table(held_out)
        self._held_out, self._held_terms = held_out, table[self._left] * table[self._right]
        self._gram = self._terms @ self._terms.T / n
        rows = np.array([self._left, self._right])
        self._bounded = ((rows % _FACTORS >= 2) | (rows == one)).all(axis=0)

    def bend(self, index: int, free: Array, given: Array | None = None) -> Bend:
        """Coordinate `index` as a function of the other `free` ones.

        `given` takes its place, for the fitted and then the held-out samples.
        """
        usable = np.r_[free, True]
        usable[index] = False
        allowed = usable[self._left // _FACTORS] & usable[self._right // _FACTORS]
        linear = (np.flatnonzero(usable) * _FACTORS).tolist()  # and the constant
        y, y_held = self._scores[:, index], self._held_out[:, index]
        baseline = self._ln_held_out(y_held, self._coefficients(y, linear, [self._constant]))
        if given is not None:
            y, y_held = given[: len(y)], given[len(y) :]
        in_mean = self._select(y, linear, allowed)
        size = np.abs(y - self._solve(in_mean, y) @ self._terms[in_mean])
        in_scatter = self._select(size, [self._constant], allowed & self._bounded)
        coefficients = self._coefficients(y, in_mean, in_scatter)
        gain = self._ln_held_out(y_held, coefficients) - baseline
        used = coefficients.any(axis=0)
        return Bend(index, self._left[used], self._right[used], coefficients[:, used], gain)

    def _coefficients(self, y: Array, in_mean: list[int], in_scatter: list[int]) -> Array:
        """Of all terms, in the mean and in ln scatter, which is the mean absolute residual."""
        coefficients = np.zeros((2, len(self._terms)))
        coefficients[0, in_mean] = self._solve(in_mean, y)
        size = np.abs(y - coefficients[0, in_mean] @ self._terms[in_mean]) + 1e-12
        terms = self._terms[in_scatter]
        fitted = np.r_[np.log(size.mean()), np.zeros(len(in_scatter) - 1)]
        for _ in range(_SCATTER_STEPS if len(in_scatter) > 1 else 0):
            excess = size * np.exp(-fitted @ terms) - 1
            fitted += self._solve(in_scatter, np.minimum(excess, _OUTLIER))
        coefficients[1, in_scatter] = fitted
        return coefficients

    def _ln_held_out(self, y: Array, coefficients: Array) -> float:
        """The mean ln density, but for a constant, if residuals follow Laplace's distribution."""
        mean, ln_scatter = coefficients @ self._held_terms
        return float(np.mean(-np.abs(y - mean) * np.exp(-ln_scatter) - ln_scatter))

    def _solve(self, chosen: list[int], y: Array) -> Array:
        return np.linalg.solve(self._block(chosen), self._terms[chosen] @ y / len(y))

    def _block(self, chosen: list[int]) -> Array:
        return self._gram[np.ix_(chosen, chosen)] + 1e-11 * np.eye(len(chosen))

    def _select(self, y: Array, given: list[int], allowed: Array) -> list[int]:
        """The `given` terms, and then one at a time the one that explains most of what is left."""
        cross = self._terms @ y / len(y)
        factor = np.linalg.cholesky(self._block(given))
        basis = linalg.solve_triangular(factor, self._gram[given], lower=True, check_finite=False)
        explained = linalg.solve_triangular(factor, cross[given], lower=True, check_finite=False)
        cross -= explained @ basis
        own = self._gram.diagonal()
        variance = own - np.sum(basis**2, axis=0)
        left = max(y @ y / len(y) - explained @ explained, 1e-14)
        chosen = list(given)
        while len(chosen) - len(given) < _MOST_TERMS:
            useful = allowed & (variance > _COLLINEAR * own)
            drops = useful * cross**2 / np.where(useful, variance, 1)
            best = int(drops.argmax())
            spare = self._effective - len(chosen)
            if drops[best] >= left or -spare * np.log1p(-drops[best] / left) < _PENALTY:
                break
            row = (self._gram[best] - basis[:, best] @ basis) / np.sqrt(variance[best])
            cross -= cross[best] / np.sqrt(variance[best]) * row
            variance -= row**2
            basis = np.vstack([basis, row])
            left -= drops[best]
            chosen.append(best)
        return chosen
