"""A cubic of symmetric matrices, which skews normal ones as power spectra are skewed.

    Z = H + (g / 3) H^2 + k H^3

If H is normal with a small variance v, an entry on the diagonal of Z has the third cumulant
2 g v^2. So the skew g is 1 for a Wishart matrix over its mean, whose cube root is nearly normal
(Wilson & Hilferty 1931). Unlike that matrix, Z can be any symmetric one.
"""

from functools import cache

import numpy as np

from ..arrays import Array

# k is this times |g|, and a little more. The cubic is monotonic for k > g^2 / 27. Held-out ln L on
# masked maps is best near this, and a smaller k gives false alarms, by too light a lower tail.
_CUBIC_A_SKEW, _LEAST_CUBIC = 0.08, 0.002
# Pairs of points that stand for a normal matrix: at least so many, and so many for each entry.
# They have its first three moments exactly, and its fourth to about 10%.
_PAIRS, _PAIRS_AN_ENTRY = 1024, 4
# Each round of `normal_moments` halves the miss.
_ROUNDS, _SETTLED = 60, 1e-5


class Cubic:
    """The cubic with the skew `g`, from -1 to 1: a number, or one for each of many matrices."""

    def __init__(self, g: Array) -> None:
        self._s = s = np.asarray(g)[..., None] / 3
        self._k = k = _LEAST_CUBIC + _CUBIC_A_SKEW * np.abs(3 * s)
        # About its point of inflection a cubic is a sinh of three times an arcsinh.
        self._h0 = h0 = -s / (3 * k)
        self._z0, slope = h0 + s * h0**2 + k * h0**3, 1 + s * h0
        self._width = 2 * np.sqrt(slope / (3 * k))
        self._height = slope * self._width / 3

    def __call__(self, h: Array) -> Array:
        square = h @ h
        return h + self._s[..., None] * square + self._k[..., None] * (square @ h)

    def inverse(self, z: Array) -> tuple[Array, Array]:
        """H, and its eigenvalues."""
        values, vectors = np.linalg.eigh(z)
        values = self._h0 + self._width * np.sinh(
            np.arcsinh((values - self._z0) / self._height) / 3
        )
        return vectors * values[..., None, :] @ vectors.mT, values

    def slopes(self, a: Array, b: Array | float) -> Array:
        """The divided differences between eigenvalues `a` and `b` of H.

        Their product over all pairs, each eigenvalue with itself too, is the Jacobian |dZ / dH|.
        """
        total = a + b
        return 1 + total * (self._s + self._k * total) - self._k * a * b


def normal_moments(cubic: Cubic, covariance: Array, place: Array) -> tuple[Array, Array]:
    """The normal H whose `cubic` has zero mean and this `covariance` of its entries.

    `place` is a symmetric matrix with the number of each entry. Returns H's mean, and the matrix
    that takes a vector with that covariance to one with H's.
    """
    i, j = np.array(np.unravel_index(np.unique(place, return_index=True)[1], place.shape))
    wanted, points = _power(covariance, 0.5), _normal_points(len(covariance))
    mean, factor, identity = np.zeros(len(covariance)), wanted, np.eye(len(covariance))
    for _ in range(_ROUNDS):
        z = cubic((mean + points @ factor.T)[:, place])[:, i, j]
        to_unit = _power(np.atleast_2d(np.cov(z.T, ddof=0)), -0.5)
        shift, stretch = to_unit @ z.mean(axis=0), wanted @ to_unit
        if max(np.abs(shift).max(), np.abs(stretch - identity).max()) < _SETTLED:
            break
        mean -= _power(factor @ factor.T, 0.5) @ shift / 2
        factor = (identity + stretch) / 2 @ factor
    return mean, _power(factor @ factor.T, 0.5) @ _power(covariance, -0.5)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T


@cache
def _normal_points(entries: int) -> Array:
    """Points by `entries`. NumPy promises never to change the stream of `RandomState`."""
    half = np.random.RandomState(0).standard_normal(
        (max(_PAIRS, _PAIRS_AN_ENTRY * entries), entries)
    )
    half = half @ _power(half.T @ half / len(half), -0.5)
    return np.concatenate((half, -half))
