"""From the correlation of skewed variables to the correlation of their normal scores."""

import numpy as np
from numpy.polynomial import hermite_e
from scipy.linalg import lapack
from scipy.special import factorial

from ..arrays import Array

HERMITE_NODES, _WEIGHTS = hermite_e.hermegauss(32)
_ORDERS = 10
_HERMITE = hermite_e.hermevander(HERMITE_NODES, _ORDERS) / np.sqrt(factorial(range(_ORDERS + 1)))


def hermite_terms(values: Array) -> Array:
    """E[g(q) He_k(q)] / sqrt(k!) for k = 0, 1, ..., from g at `HERMITE_NODES` (first axis)."""
    return _HERMITE.T * (_WEIGHTS / _WEIGHTS.sum()) @ values


def to_correlation(covariance: Array) -> Array:
    scale = covariance.diagonal() ** -0.5
    correlation = covariance * scale
    correlation *= scale[:, None]
    return correlation


def first_indefinite_row(matrix: Array) -> int | None:
    """The row at which a Cholesky factorisation fails, or None for a positive definite matrix."""
    _, info = lapack.dpotrf(matrix.T, clean=0)
    return info - 1 if info else None


def score_correlation(pearson: Array, terms: Array) -> Array:
    """The correlation of scores that gives the variables the correlation `pearson`.

    The first variables are skewed, and `terms` holds the Hermite terms of each in units of its
    standard deviation; the rest are normal. By Mehler's formula, scores that correlate as rho give
    variables that correlate as the sum over k of c_ik c_jk rho^k.
    """
    n = terms.shape[1]
    linear = np.ones(len(pearson))
    linear[:n] = terms[1]
    scores = pearson / linear
    scores /= linear[:, None]
    for start in range(0, n, 64):  # in strips, to stay in the processor's cache
        strip = slice(start, min(start + 64, n))
        rho = scores[strip, :n]
        products = terms[1:, strip, None] * terms[1:, None, :]
        for _ in range(5):
            value, slope = products[-1] * rho, products[-1]
            for product in products[-2::-1]:
                value += product
                slope = slope * rho + value
                value *= rho
            rho -= (value - pearson[strip, :n]) / np.maximum(slope, 0.1)
            np.clip(rho, -1, 1, out=rho)
    np.fill_diagonal(scores, 1)
    # Not every correlation can be had with these marginals. Then go as far as is possible.
    for _ in range(8):
        if first_indefinite_row(scores) is None:
            return scores
        scores += pearson
        scores /= 2
    return pearson
