"""The copula with the covariance's leading mode taken out, as an amplitude of the signal alone.

Modes larger than the survey, and its few most massive haloes, raise or lower the signal in all
bands together, and leave the noise alone. A plain copula cannot know that: it scales the whole
covariance with signal plus noise. So here the signal is S exp(u a - u^2/2), with one u for each
band and a unit normal a, and the density is the plain copula's integrated over a.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..arrays import Array
from .bartlett import BandMatrices, Measured
from .correlation import to_correlation
from .densities import Copula
from .marginals import Gamma, Marginals
from .normal import FiniteSample

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_LN_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2
# The share of the variance, along the mode, that the mode may explain.
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.98


class CommonMode(NamedTuple):
    scatter: Array  # the fractional scatter of each row's signal
    estimator: Array  # takes the data's departure from the fiducial to the best linear guess of a
    share: float


def find_common_mode(covariance: Array, fiducial: Array, band: Array) -> CommonMode | None:
    """Fit one factor to the covariance between different bands, which a Gaussian field lacks.

    `fiducial` and `band` may go on past the measured rows. None if there is no such mode.
    """
    n, n_bands = len(covariance), band.max() + 1
    sigma = np.sqrt(covariance.diagonal())
    correlation = to_correlation(covariance)
    by_band = sparse.csr_array((fiducial[:n] / sigma, (band[:n], np.arange(n))), (n_bands, n))
    # A mask couples neighbouring bands for another reason, so they count only if there are few.
    apart = np.abs(np.subtract.outer(*[np.arange(n_bands)] * 2)) > (n_bands > 3)
    measured = by_band @ (by_band @ correlation).T * apart
    strength = (by_band**2).sum(axis=1)
    weight = np.outer(strength, strength) * apart
    if not measured.sum() > 0:
        return None
    # Least squares, pulled gently towards one scatter for all where a band says little.
    mean = np.sqrt(measured.sum() / weight.sum())
    pull = 0.02 * mean**2 * weight.sum() / n_bands
    scatter = np.full(n_bands, mean)
    for _ in range(100):
        fitted = (measured @ scatter + pull * mean) / (weight @ scatter**2 + pull)
        scatter = (scatter + np.maximum(fitted, 0)) / 2

    mode = scatter[band[:n]] * fiducial[:n] / sigma
    factor = linalg.cho_factor(correlation.T, overwrite_a=True, check_finite=False)
    estimator = linalg.cho_solve(factor, mode, check_finite=False)
    if (share := mode @ estimator) < _LEAST_SHARE:
        return None
    shrink = np.sqrt(min(_MOST_SHARE / share, 1))
    return CommonMode(shrink * scatter[band], shrink * estimator / sigma, shrink**2 * share)


class CommonModeCopula(Copula):
    """At the fiducial its draws still have the survey's mean and covariance."""

    _has_latent = True

    def __init__(
        self,
        matrices: BandMatrices,
        covariance: Array,
        noise: Array,
        fiducial: Array,
        mode: CommonMode,
        marginal: type[Marginals] = Gamma,
        sample: FiniteSample | None = None,
    ) -> None:
        self.mode, n = mode, len(covariance)
        self._u = np.sqrt(np.log1p(mode.scatter**2))
        self._half_u2 = self._u**2 / 2
        super().__init__(matrices, covariance, noise, fiducial, marginal, None, sample)
        # A one-dimensional model of the spectrum's amplitude, to place the quadrature's nodes.
        norm = mode.estimator @ fiducial[:n]
        self._amplitude = mode.estimator / norm
        self._amplitude_scatter = mode.share / norm
        self._amplitude_error = self._amplitude_scatter * math.sqrt(1 / mode.share - 1)
        parts = np.abs(self._amplitude * fiducial[:n])
        self._signal_part = (
            parts @ (np.abs(fiducial) / (np.abs(fiducial) + noise + 1e-300))[:n] / parts.sum()
        )

    def _whitened(self, covariance: Array, fiducial: Array) -> Array:
        """What is left without the mode, and without its effect on the other errors."""
        matrices = self._matrices
        whitened = super()._whitened(covariance, fiducial)
        signal = matrices.whitening(fiducial + self._noise) @ fiducial[: len(covariance)]
        # Entry ij has errors that grow with the signal's part of directions i and j.
        place = matrices.positions()
        root = np.sqrt(np.append(signal, 0)[place.diagonal(axis1=1, axis2=2)].clip(0))
        part = np.zeros(len(signal))
        part[place[place >= 0]] = (root[:, :, None] * root[:, None, :])[place >= 0]
        u = self._u[matrices.rows]
        for start in range(0, len(u), 256):
            strip = slice(start, start + 256)
            shared = np.expm1(u[strip, None] * u)
            whitened[strip] -= shared * signal[strip, None] * signal
            whitened[strip] /= 1 + shared * part[strip, None] * part
        if not whitened.diagonal().min() > 0:
            raise np.linalg.LinAlgError("the mode exceeds a variance")
        return whitened

    def _scaled(self, theory: Array, a: Array) -> Array:
        return theory * np.exp(a[:, None] * self._u - self._half_u2)

    def _ln_density(self, measured: Measured, theory: Array, latent: Any = 0.0) -> tuple[Any, Any]:
        """Gauss-Hermite quadrature over a, moved and rescaled until it sits on the peak."""
        rows = self._matrices.rows
        observed = float(self._amplitude[rows] @ (measured.power - self._noise[rows]))
        predicted = max(float(self._amplitude @ theory[: len(rows)]), 0.0)
        error = self._amplitude_error * (1 + self._signal_part * (predicted - 1))
        scatter = self._amplitude_scatter * predicted
        variance = error**2 + scatter**2 + 1e-300
        centre = min(max(scatter * (observed - predicted) / variance, -4), 4)
        width = max(abs(error) / math.sqrt(variance), 0.05)
        for _ in range(60):
            a = centre + width * _NODES
            ln_density, chi2 = super()._ln_density(measured, self._scaled(theory, a), a)
            low, middle, high = ln_density[1:4].tolist()
            # The parabola through the inner nodes, in units of the width.
            slope, bend = (high - low) / (2 * _NODES[3]), (2 * middle - low - high) / _NODES[3] ** 2
            bend = max(bend, 0.5 * width**2)
            if not (abs(slope) > 0.8 or abs(math.log(bend)) > 0.6):
                break
            centre += min(
                max(width * slope / bend, -1 / self._amplitude_scatter), 1 / self._amplitude_scatter
            )
            width /= math.sqrt(bend)
        ln_terms = ln_density + _LN_WEIGHTS
        peak = ln_terms.max()
        terms = np.exp(ln_terms - peak)
        total = terms.sum()
        # The mean over a counts one degree of freedom more than the data have.
        return peak + math.log(total * width), max(terms @ chi2 / total - 1, 0.0)

    def draw(self, theory: Array, rng: np.random.Generator, size: int) -> Array:
        return super().draw(self._scaled(theory, rng.standard_normal(size)), rng, size)
