"""Whether a covariance shows a common mode beyond doubt, and how large."""

import numpy as np
from scipy import linalg

from ..arrays import Array

# Standard errors. Chance alone passes this once in 160 times.
_SIGNIFICANT = 2.5


def common_scatter(
    covariance: Array, signal: Array, group: Array, realisations: int | None, by_mask: float = 0
) -> float:
    """The fractional scatter of the signal that all scales share; 0 if none is beyond doubt.

    It is the covariance of two estimates of the amplitude, from the large and the small scales.
    Each of those is smooth in ell, so a mask couples them far less than it does single bands.
    It may still correlate them by `by_mask`. `group` numbers the rows' scales from the largest, and
    `realisations` is the size of the sample behind the covariance, if it came from one.
    """
    information = np.bincount(group, signal**2 / covariance.diagonal()).cumsum()
    gap = int(len(information) > 3)  # with few bands, neighbours must serve
    balance = information[: -1 - gap] * (information[-1] - information[gap:-1])
    if not (len(balance) and balance.max() > 0):
        return 0.0
    estimators = np.zeros((2, len(signal)))
    for estimator, own in zip(
        estimators, (group <= balance.argmax(), group > balance.argmax() + gap)
    ):
        factor = linalg.cho_factor(covariance[np.ix_(own, own)], overwrite_a=True)
        estimator[own] = linalg.cho_solve(factor, signal[own])
        estimator /= estimator @ signal
    (first, shared), (_, second) = estimators @ covariance @ estimators.T
    chance = _SIGNIFICANT / np.sqrt(realisations) if realisations else 0.0
    doubt = np.hypot(chance, by_mask)
    return float(np.sqrt(shared)) if shared > doubt * np.sqrt(first * second) else 0.0
