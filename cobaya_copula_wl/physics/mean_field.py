"""Counting the Fourier modes behind mixtures of angles, for one Gaussian field with no mask."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Array
from .mode_power import mode_power, typical_shape
from .rows import Rows
from .scale_kernels import ScaleKernels, narrowest
from .windows import Windows

# Kernels are followed to an ell theta of this over the width of the narrowest bin, within these
# limits. Only the noise reaches further, and that is counted exactly.
_REACH_IN_WIDTHS, _REACH = 20.0, (300.0, 1500.0)
# Modes are the eigenvectors of the mean of this power of ell, which is taken as 0 for B modes. On
# masked maps it gains most in held-out ln L: -1 leaves small scales mixed, and 0 large ones.
_POSITION = -0.3
# A mode's power is read off the prediction, for spectra that differ from the fiducial by a constant
# factor with this variance, and by a smooth one of unit variance over this width in ln ell.
_CONSTANT, _SMOOTHNESS = 9.0, 1.0
# The prediction is given errors of this fraction of its length, which keeps those weights tame;
_SOFTENING = 0.03
# and spectra are sampled at this step in ln ell.
_NODE_STEP = 0.1


class Moments(NamedTuple):
    """Of each mode that has unit variance over a steradian."""

    unit: Array  # in which its tails are those of a Wishart matrix with a mean of 1
    skew: Array  # over that matrix's
    signal: Array  # the signal's share of its error
    followed: Array  # the share of that which the best estimate of the amplitude weighs


class MeanField:
    """The field that has the mean signal and noise of a survey's bins.

    The survey's rows have the numbers `scale` among the `scales`, and the two `bins` (2 by rows).
    `bands` has the windows of any band powers. Modes are arrays of modes by scales.
    """

    def __init__(
        self,
        scales: Rows,
        scale: Array,
        bins: Array,
        bands: Windows,
        fiducial: Array,
        variance: Array,
    ) -> None:
        reach = float(np.clip(_REACH_IN_WIDTHS / narrowest(scales), *_REACH))
        kernels = ScaleKernels(scales, reach, _NODE_STEP)
        ell = np.sqrt(kernels.edges[:-1] * kernels.edges[1:])
        # A band's own windows may hold a factor, such as ell (ell + 1) / 2 pi.
        in_rows = np.bincount(scale, bands.weights @ typical_shape(bands.ell)) / np.bincount(scale)
        factor = np.where(
            scales.is_band, in_rows / (kernels.e @ (kernels.measure * typical_shape(ell))), 1
        )
        kernels.e *= factor[:, None]
        kernels.white *= np.outer(factor, factor)

        power, used = mode_power(kernels, scale, bins, fiducial, variance), np.unique(bins)
        self._noise = noise = power.noise
        mean = power.amplitudes.diagonal()[used].mean()
        self._signal, self.amplitudes = power.shape * mean, power.amplitudes / mean
        self._e, self._measure, self._total = kernels.e, kernels.measure, self._signal + noise
        self._b_signs = 1.0 * scales.is_xi_plus - (scales.statistic == "xi_minus")
        self._covariance = self._products(self._total**2 - noise**2) + noise**2 * kernels.white
        self._position = self._products(self._total**2 * ell**_POSITION)
        self._response = self._e @ (self._measure * self._signal)

        self._nodes = np.arange(0, len(ell), kernels.cells_a_node)
        apart = np.subtract.outer(*[np.log(ell[self._nodes])] * 2) / _SMOOTHNESS
        self._prior = _CONSTANT + np.exp(-0.5 * apart**2)
        self._responses = np.add.reduceat(self._e * (self._measure * self._signal), self._nodes, 1)

    def _products(self, weight: Array) -> Array:
        return self._e * (self._measure * weight) @ self._e.T

    def mixed(self, own: Array, usable: Array) -> Array:
        """The scales `own`, freed of the other `usable`, as modes of unit variance by scales."""
        others, covariance = usable & ~own, self._covariance
        freed = np.eye(len(own))[own]
        freed[:, others] = -np.linalg.solve(
            covariance[others][:, others], covariance[others][:, own]
        ).T
        _, vectors = linalg.eigh(freed @ self._position @ freed.T, freed @ covariance @ freed.T)
        modes = vectors.T[::-1] @ freed
        # As for a band power, the long tail is the upper one.
        return modes * np.where(self.moments(modes).skew < 0, -1, 1)[:, None]

    def power_estimators(self, modes: Array, usable: Array) -> Array:
        """Weights on the `usable` scales that give the signal's part of each mode's error."""
        weights = np.zeros(modes.shape)
        if not usable.any():
            return weights
        wanted = (modes @ self._e) ** 2 * (self._measure * self._signal * self._total)
        wanted = np.add.reduceat(wanted, self._nodes, 1)
        whitening = np.linalg.inv(np.linalg.cholesky(self._covariance[usable][:, usable]))
        responses = whitening @ self._responses[usable]
        at_fiducial, spread = responses.sum(axis=1), responses @ self._prior
        softening = _SOFTENING**2 * (at_fiducial @ at_fiducial) * np.eye(len(responses))
        solved = np.linalg.solve(spread @ responses.T + softening, spread @ wanted.T)
        weights[:, usable] = solved.T @ whitening
        return weights

    def moments(self, modes: Array) -> Moments:
        """Of modes from `mixed`.

        A mode is a sum of chi-square variables, one for each Fourier mode. Its nth cumulant goes as
        the sum of the nth powers of their weights.
        """
        e, b = modes @ self._e * self._total, modes * self._b_signs @ self._e * self._noise
        squares, b_squares = e * e, b * b
        third = (squares * e + b_squares * b) @ self._measure
        fourth = (squares * squares + b_squares * b_squares) @ self._measure
        signal = squares @ (self._measure * self._signal / self._total)
        amplitude = np.linalg.solve(self._covariance, self._response) @ self._e * self._total
        followed = squares @ (self._measure * amplitude) / signal
        return Moments(fourth**-0.5, third / np.sqrt(fourth), signal, followed.clip(0, 1))
