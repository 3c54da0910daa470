"""The multivariate normal density, with the correction for an estimated covariance."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import blas, cholesky, lapack

from ..arrays import Array
from .marginals import LN_ROOT_TWO_PI

# Up to this size, one product with the inverse whitens several vectors faster than a solve of each.
_MOST_TO_INVERT = 256


@dataclass(frozen=True)
class FiniteSample:
    """A covariance came from `realisations` simulations, and constrains `parameters` parameters."""

    realisations: int
    parameters: int

    def exponent(self, points: int) -> float:
        """m of Percival et al. (2022), for which credible intervals have the right coverage."""
        n, p, k = self.realisations, points, min(self.parameters, points)
        excess = (p - k) * (n - p - 2) / ((n - p - 1) * (n - p - 4))
        return k + 2 + (n - 1 + excess) / (1 + excess)

    def jacobian_weight(self, points: int) -> float:
        """The power to which a copula must raise the Jacobian of its scores.

        The corrected form is Student's t, whose exponent is `realisations`, tempered by the power
        m / `realisations`. The Jacobian must be tempered alike. At full strength it outweighs the
        chi-square, and pulls the fit towards a weaker signal.
        """
        return self.exponent(points) / self.realisations

    def mean_chi2(self, points: int) -> float:
        """The mean chi-square of a right model. The noise of the covariance raises it."""
        return points * (self.realisations - 1) / (self.realisations - points - 2)


def p_value(chi2: float, points: int, realisations: int | None = None, fitted: float = 0) -> float:
    """The chance that a right model has a larger chi-square than `chi2`.

    With a covariance from n `realisations` of p `points`, chi2 is Hotelling's T^2: that is,
    chi2 (n - p) / (p (n - 1)) follows the F distribution with p and n - p degrees of freedom.
    Each `fitted` parameter takes one from p. It is NaN if less than half a point is left.
    """
    if (left := points - fitted) < 0.5:
        return math.nan
    if realisations is None:
        return float(special.chdtrc(left, chi2))
    spare = realisations - left
    return float(special.fdtrc(left, spare, chi2 * spare / (left * (realisations - 1))))


def fewest_realisations(points: int) -> int:
    """Below this the scatter of the inverse covariance, and so its correction, is infinite."""
    return points + 5


class Normal:
    """A zero-mean normal vector. With `sample`, -chi^2/2 becomes -(m/2) ln(1 + chi^2/(n - 1)).

    With `latent`, the vector has one more entry: an independent unit normal, for the caller to
    integrate over.
    """

    def __init__(
        self, covariance: Array, sample: FiniteSample | None = None, latent: bool = False
    ) -> None:
        self._factor = cholesky(covariance.T, lower=True, check_finite=False)
        points = len(covariance) + latent
        self._ln_norm = -np.log(self._factor.diagonal()).sum() - points * LN_ROOT_TWO_PI
        self._m = self._scale = 0.0
        if sample:
            self._m, self._scale = (
                sample.exponent(len(covariance)) + latent,
                sample.realisations - 1,
            )
            # With under about two realisations a point the form has no finite integral over the
            # data, and the constant is a convention.
            dof = max(self._m - points, 1)
            self._ln_norm += math.lgamma((dof + points) / 2) - math.lgamma(dof / 2)
            self._ln_norm -= points / 2 * math.log(self._scale / 2)

    def evaluate(self, x: Array, latent: Any = 0.0) -> tuple[Any, Any]:
        """The log density of x, or of each of its rows, and the chi-square."""
        white = self.whiten(x)
        chi2 = np.vecdot(white, white) + latent * latent
        return self.ln_density(chi2), chi2

    def whiten(self, x: Array) -> Array:
        """x, or each of its rows, as independent unit normals."""
        if x.ndim == 1:
            return blas.dtrsv(self._factor, x, lower=1)
        if len(self._factor) <= _MOST_TO_INVERT:
            return x @ self._whitening
        # For a few rows this beats dtrsm, whose threads cost more than they save.
        return np.array([blas.dtrsv(self._factor, row, lower=1) for row in x])

    def colour(self, white: Array) -> Array:
        """The inverse of `whiten`."""
        return white @ self._factor.T

    def ln_density(self, chi2: Any) -> Any:
        """The log density where the chi-square is `chi2`."""
        distance = self._m * np.log1p(chi2 / self._scale) if self._m else chi2
        return self._ln_norm - 0.5 * distance

    @cached_property
    def _whitening(self) -> Array:
        return lapack.dtrtri(self._factor, lower=1)[0].T

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self.colour(rng.standard_normal((size, len(self._factor))))
