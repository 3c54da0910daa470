"""The spectrum and the noise behind a survey's xi+/- or COSEBIs, roughly, from its own numbers.

They choose how the copula mixes angles into modes, for which errors of tens of per cent do no harm.
So they are fitted to the fiducial values and the variances, and need no theory. The noise is fitted
again, and far better, wherever a mode has a matrix of two bins or more.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from ..arrays import Array
from .scale_kernels import ScaleKernels

# The spectrum is this shape times a factor, whose logarithm is a straight line between knots so far
# apart in ln ell, and wanders by about the third number from one to the next.
_BEND, _SLOPE = 30.0, -1.3
_KNOT_STEP, _WANDER = 0.7, 0.5
# The fiducial is weighed as if its signal to noise were this, whatever the survey's depth.
_SIGNAL_TO_NOISE = 100.0
# The noise is expected near the signal at this multipole, as in real surveys, to within this many
# e-folds. Variances are matched to about the third number, in the logarithm.
_EQUAL_AT, _NOISE_RANGE, _VARIANCE_ERROR = 200.0, 4.0, 0.2
# That of the signals of two source bins, where the survey does not say.
_CORRELATION = 0.85


class ModePower(NamedTuple):
    """C_ab(ell) is about `amplitudes`[a, b] `shape`(ell), with `noise` on the diagonal."""

    shape: Array  # in each cell of the kernels
    amplitudes: Array
    noise: float


def typical_shape(ell: Array) -> Array:
    """That of a lensing spectrum, in no particular unit."""
    return (1 + ell / _BEND) ** _SLOPE


def mode_power(
    kernels: ScaleKernels, scale: Array, bins: Array, fiducial: Array, variance: Array
) -> ModePower:
    """For rows that have the kernel number `scale`, and the two `bins` (2 by rows; lower first)."""
    shape, amplitudes = _spectra(kernels, scale, bins, fiducial, variance)
    squares = kernels.e**2 * kernels.measure
    with_signal, with_noise = (squares @ shape**2)[scale], (squares @ shape)[scale]
    noise_alone, (a, b) = kernels.white.diagonal()[scale], bins
    own, same = amplitudes.diagonal(), 1 + (a == b)
    signal_alone = with_signal * (own[a] * own[b] + amplitudes[a, b] ** 2)
    start = own.mean() * np.interp(_EQUAL_AT, kernels.edges[1:], shape)

    mixed = same * with_noise * (own[a] + own[b])

    def cost(x: float) -> float:
        noise = start * np.exp(x)
        model = signal_alone + mixed * noise + same * noise_alone * noise**2
        # The mean of these logarithms is that of the area, which is not needed.
        return (
            len(model) * np.log(model / variance).var() / _VARIANCE_ERROR**2
            + (x / _NOISE_RANGE) ** 2
        )

    fit = optimize.minimize_scalar(cost, bounds=(-3 * _NOISE_RANGE, 3 * _NOISE_RANGE))
    return ModePower(shape, amplitudes, start * np.exp(fit.x))


def _spectra(
    kernels: ScaleKernels, scale: Array, bins: Array, fiducial: Array, variance: Array
) -> tuple[Array, Array]:
    """One shape, and an amplitude for each pair of bins, that give the fiducial."""
    ell = np.sqrt(kernels.edges[:-1] * kernels.edges[1:])
    ln_ell, weights = np.log(ell), kernels.e * kernels.measure
    knots = np.arange(ln_ell[0], ln_ell[-1] + _KNOT_STEP, _KNOT_STEP)
    pairs, pair = np.unique(bins, axis=1, return_inverse=True)
    sigma = np.sqrt(variance * np.sum(fiducial**2 / variance)) / _SIGNAL_TO_NOISE
    data = fiducial / sigma

    def model(steps: Array) -> tuple[Array, Array, Array]:
        shape = typical_shape(ell) * np.exp(np.interp(ln_ell, knots, np.r_[0, steps.cumsum()]))
        values = (weights @ shape)[scale] / sigma
        amplitudes = np.bincount(pair, values * data) / np.bincount(pair, values**2)
        return shape, amplitudes, values * amplitudes[pair]

    def misses(steps: Array) -> Array:
        return np.r_[model(steps)[2] - data, steps / _WANDER]

    fit = optimize.least_squares(misses, np.zeros(len(knots) - 1), xtol=1e-12, ftol=1e-12)
    shape, of_pairs, _ = model(fit.x)
    return shape, _completed(pairs, of_pairs)


def _completed(pairs: Array, amplitudes: Array) -> Array:
    """The matrix of these amplitudes, with guesses for absent pairs, and no negative eigenvalue."""
    n = pairs.max() + 1
    # Alignments can make a faint bin's signal negative.
    total = np.bincount(pairs.ravel(), np.tile(np.abs(amplitudes), 2), n)
    own = total / np.bincount(pairs.ravel(), minlength=n).clip(1)
    own[pairs[0, pairs[0] == pairs[1]]] = np.abs(amplitudes[pairs[0] == pairs[1]])
    matrix = np.sqrt(np.outer(own, own)) * np.where(np.eye(n), 1, _CORRELATION)
    matrix[*pairs] = matrix[*pairs[::-1]] = amplitudes
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(0) @ vectors.T
