"""The densities of a vector of band powers, given its prediction."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..arrays import Array
from .bartlett import BandMatrices, Measured
from .correlation import (
    HERMITE_NODES,
    UnreachableCorrelation,
    hermite_terms,
    score_correlation,
    to_correlation,
)
from .marginals import LN_ROOT_TWO_PI, Gamma, Marginals
from .normal import FiniteSample, Normal

Evaluator = Callable[[Array], tuple[float, float]]
"""Takes a prediction to ln L and the goodness-of-fit chi-square."""

IMPOSSIBLE = (-np.inf, np.inf)

# Under Student's t, ln L is the small difference of two terms as large as the chi-square. Past this
# it is lost in their rounding, and could come out above the best fit's.
MOST_CHI2 = 1e11


class Density(Protocol):
    """Data and predictions are band powers with the noise subtracted."""

    def given(self, data: Array) -> Evaluator:
        """The likelihood of these data. Raises `LinAlgError` if no prediction allows them."""

    def draw(self, theory: Array, rng: np.random.Generator, size: int) -> Array:
        """`size` data vectors, one a row."""


class TooFewModes(ValueError):
    """The errors of the band that holds `row` are too large for a matrix of its size."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def copula_log_density(
    q: Array, ln_marginals: Any, scores: Normal, latent: Any = 0.0
) -> tuple[Any, Any]:
    """Eq. 4 of Sato, Ichiki & Takeuchi (2010) with its constant, and the chi-square q' R^-1 q.

    -2 ln L = q' (R^-1 - I) q + ln det R - 2 sum_i ln f_i(x_i)
    """
    ln_joint, chi2 = scores.evaluate(q, latent)
    ln_independent = -0.5 * np.vecdot(q, q) - q.shape[-1] * LN_ROOT_TWO_PI
    return ln_joint - ln_independent + ln_marginals, chi2


class Gaussian:
    """A normal density with a fixed covariance: the paper's Eq. 5, normalised."""

    def __init__(self, covariance: Array, sample: FiniteSample | None = None) -> None:
        self._normal = Normal(covariance, sample)

    def given(self, data: Array) -> Evaluator:
        return lambda theory: self._normal.evaluate(data - theory)

    def draw(self, theory: Array, rng: np.random.Generator, size: int) -> Array:
        return theory + self._normal.draw(rng, size)


class Copula:
    """A Gaussian copula on the Bartlett factors of the band powers.

    At `fiducial` the data have the given covariance. The shapes of the marginals and the
    correlation of the scores then stay fixed as the prediction moves. With `realisations` that
    correlation is measured; otherwise it follows from the covariance. `noise`, `fiducial` and
    predictions have one entry for each row of `matrices`.
    """

    _has_latent = False
    correlation_error = 0.0
    """The most by which a correlation of the draws misses the covariance's."""

    def __init__(
        self,
        matrices: BandMatrices,
        covariance: Array,
        noise: Array,
        fiducial: Array,
        marginal: type[Marginals] = Gamma,
        realisations: Array | None = None,
        sample: FiniteSample | None = None,
    ) -> None:
        self._matrices, self._noise = matrices, noise
        self._data_noise = noise[: len(covariance)]
        n = matrices.n_autos
        whitened = self._whitened(covariance, fiducial)
        variance = whitened.diagonal().copy()
        self._offset = np.zeros(len(variance))
        self._scale = np.sqrt(variance)
        self._set_auto_means(variance)
        self.shape = self._scale[:n] / variance[:n]
        self._marginals = marginal(self.shape)

        skewed = self._marginals.from_scores(HERMITE_NODES[:, None])
        if realisations is None:
            terms = hermite_terms(skewed) * np.sqrt(self.shape)
            whitened = to_correlation(whitened)
            try:
                correlation, self.correlation_error = score_correlation(whitened, terms, sample)
            except UnreachableCorrelation as error:
                error.rows = tuple(matrices.rows[list(error.rows)].tolist())
                raise
        else:
            scores = [self.normal_scores(row, fiducial) for row in realisations]
            correlation = np.atleast_2d(np.corrcoef(scores, rowvar=False))
        del whitened
        self._centre(correlation, hermite_terms(np.sqrt(skewed * self._scale[:n])))
        self._set_auto_means(variance)
        self._scores = Normal(correlation, sample, self._has_latent)
        self._ln_norm = -np.log(self._scale).sum() - (len(variance) - n) * LN_ROOT_TWO_PI
        self._student = sample is not None
        self._tempering = 1 - sample.jacobian_weight(len(variance)) if sample else 0.0
        if self._tempering:
            mean = matrices.measure((fiducial + noise)[: len(variance)])
            q, ln_marginals = self._scores_and_marginals(mean, fiducial)
            self._ln_jacobian_at_fiducial = ln_marginals + 0.5 * q @ q

    def _whitened(self, covariance: Array, fiducial: Array) -> Array:
        linear = self._matrices.whitening(fiducial + self._noise)
        return linear @ (linear @ covariance).T

    def given(self, data: Array) -> Evaluator:
        measured = self._matrices.measure(data + self._data_noise)

        def evaluate(theory: Array) -> tuple[float, float]:
            try:
                return self._ln_density(measured, theory)
            except np.linalg.LinAlgError:
                return IMPOSSIBLE

        return evaluate

    def _ln_density(self, measured: Measured, theory: Array, latent: Any = 0.0) -> tuple[Any, Any]:
        """ln L and the chi-square, for one prediction or for one a row."""
        q, ln_marginals = self._scores_and_marginals(measured, theory)
        if self._tempering:
            ln_jacobian = ln_marginals + 0.5 * np.vecdot(q, q)
            ln_marginals -= self._tempering * (ln_jacobian - self._ln_jacobian_at_fiducial)
        ln_l, chi2 = copula_log_density(q, ln_marginals, self._scores, latent)
        if self._student:
            ln_l = np.where(chi2 < MOST_CHI2, ln_l, -np.inf)[()]
        return ln_l, chi2

    def _scores_and_marginals(self, measured: Measured, theory: Array) -> tuple[Array, Any]:
        """The normal scores, and the log density that the data would have with no correlation."""
        factors, ln_jacobian = self._matrices.factors(measured, theory + self._noise)
        q, ln_marginals = self._normal_scores(factors)
        return q, ln_marginals + self._ln_norm + ln_jacobian

    def draw(self, theory: Array, rng: np.random.Generator, size: int) -> Array:
        n = self._matrices.n_autos
        standard = self._scores.draw(rng, size)
        standard[:, :n] = self._marginals.from_scores(standard[:, :n])
        factors = self._offset + self._scale * standard
        return self._matrices.powers(factors, theory + self._noise) - self._data_noise

    def normal_scores(self, data: Array, theory: Array) -> Array:
        """The scores of one data vector, in the order of `BandMatrices.rows`."""
        measured = self._matrices.measure(data + self._data_noise)
        return self._normal_scores(self._matrices.factors(measured, theory + self._noise)[0])[0]

    def _normal_scores(self, factors: Array) -> tuple[Array, Any]:
        n = self._matrices.n_autos
        if n == factors.shape[-1]:
            return self._marginals.scores(factors / self._scale)
        q = (factors - self._offset) / self._scale
        q[..., :n], ln_skewed = self._marginals.scores(q[..., :n])
        return q, ln_skewed - 0.5 * np.vecdot(q[..., n:], q[..., n:])

    def _set_auto_means(self, variance: Array) -> None:
        """Give A_ii^2 the mean that makes the diagonal of E[A A'] one."""
        place = self._matrices.positions()
        squares = np.append(variance + self._offset**2, 0)[np.tril(place + 1, -1) - 1]
        diagonal = place.diagonal(axis1=1, axis2=2)
        mean = (1 - squares.sum(axis=2))[diagonal >= 0]
        if len(mean) and mean.min() < 1e-6:
            raise TooFewModes(self._matrices.rows[mean.argmin()])
        self._scale[: len(mean)] = mean

    def _centre(self, correlation: Array, root_terms: Array) -> None:
        """Give A_ij the mean that makes the rest of E[A A'] zero, though the entries correlate.

        `root_terms` are the Hermite terms of A_jj, which begin with E[A_jj] and E[q A_jj].
        """
        place, mean, sigma = self._matrices.positions(), self._offset, self._scale
        for i, j in zip(*np.tril_indices(place.shape[1], -1)):
            block = place[place[:, i, j] >= 0]
            ij, jj, ik, jk = block[:, i, j], block[:, j, j], block[:, i, :j], block[:, j, :j]
            earlier = correlation[ik, jk] * sigma[ik] * sigma[jk] + mean[ik] * mean[jk]
            last = correlation[ij, jj] * sigma[ij] * root_terms[1, jj]
            mean[ij] = -(earlier.sum(axis=1) + last) / root_terms[0, jj]


class SwappedCopula:
    """The paper's convention: the prediction is the variable, and the data are its mean.

    This is no density of the data, so it cannot draw any. It takes auto spectra only.
    """

    def __init__(
        self,
        covariance: Array,
        noise: Array,
        fiducial: Array,
        marginal: type[Marginals] = Gamma,
        sample: FiniteSample | None = None,
    ) -> None:
        self._noise = noise
        self._marginals = marginal((fiducial + noise) ** 2 / covariance.diagonal())
        self._scores = Normal(to_correlation(covariance), sample)

    def given(self, data: Array) -> Evaluator:
        mean = data + self._noise
        if mean.min() <= 0:
            raise np.linalg.LinAlgError("a measured auto spectrum is not positive")
        ln_jacobian = -np.log(mean).sum()

        def evaluate(theory: Array) -> tuple[float, float]:
            x = (theory + self._noise) / mean
            if not np.minimum.reduce(x) > 0:
                return IMPOSSIBLE
            q, ln_marginals = self._marginals.scores(x)
            return copula_log_density(q, ln_marginals + ln_jacobian, self._scores)

        return evaluate

    def draw(self, theory: Array, rng: np.random.Generator, size: int) -> Array:
        raise NotImplementedError("the sato2010 convention is no density of the data")
