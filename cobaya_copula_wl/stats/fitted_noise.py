"""The noise that sets how errors scale with the signal, fitted to the covariance.

A mask mixes the noise of B modes into E modes, so in narrow fields the errors hold several times
the noise that was subtracted. Noise is independent between source bins and the signal is not, so
the covariance within one matrix of two bins or more tells them apart. That of a Gaussian field is

    Cov(X_ab, X_cd) = (T_ac T_bd + T_ad T_bc) / modes,  with T = signal + k noise.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize

from ..arrays import Array
from .blocks import Blocks

# The values of ln k that are tried first, and the steps of the parabolas that then find the best to
# rounding, so that the result is the same on any processor. The prior on ln k has a width of 1.
_LN_FACTORS, _STEPS = np.linspace(-4, 4, 81), (0.1, 0.01, 1e-3)
# A covariance is weighed against that prior as if it came from at most so many realisations.
_MOST_REALISATIONS = 1000
# A fit is believed if it leaves less than this of ln det for each entry, beyond sampling noise.
# Masked maps leave under 0.05, and a covariance without its off-diagonal terms over 0.3.
_MOST_MISFIT = 0.15
# The bins' levels may differ from the given ones by this in the logarithm.
_LEVEL_RANGE = 4.0
# More blocks than these, spread over all scales, add time and little to those levels.
_MOST_BLOCKS = 8


class NoiseFit:
    """Of the rows of `blocks`, which have this `covariance` and this `signal` in their T.

    `common` is each row's change under the common mode, which is no part of the fit.
    `realisations` is the size of the sample behind the covariance, if it came from one.
    """

    def __init__(
        self,
        blocks: Blocks,
        covariance: Array,
        signal: Array,
        common: Array,
        realisations: int | None,
    ) -> None:
        self._signal, self._realisations = signal, realisations or np.inf
        self._blocks = []
        for padded, size in zip(blocks.index, blocks.sizes):
            index = padded[:size, :size]
            rows = index[np.triu_indices(size)]
            block = covariance[np.ix_(rows, rows)] - np.outer(common[rows], common[rows])
            if size > 1 and np.linalg.eigvalsh(block)[0] > 0:
                self._blocks.append((index, block))

    def factors(self, noise: Array) -> Array:
        """For each row, the k of its block. It is NaN where none can be fitted."""
        factors = np.full(len(noise), np.nan)
        for index, block in self._blocks:
            if noise[index.diagonal()].all():
                ln_k, _, misfit = self._best(index, block, noise)
                if misfit < _MOST_MISFIT + len(block) / self._realisations:
                    factors[index] = np.exp(ln_k)
        return factors

    def levels(self, noise: Array, source_bin: Array) -> Array:
        """The `noise` of each row, with its `source_bin`'s level fitted to the blocks together."""
        blocks = self._blocks[:: math.ceil(len(self._blocks) / _MOST_BLOCKS) or 1]

        def chi2(ln_levels: Array) -> float:
            scaled = noise * np.exp(ln_levels)[source_bin]
            return ln_levels @ ln_levels + sum(self._best(*x, scaled)[1] for x in blocks)

        start, bounds = np.zeros(source_bin.max() + 1), optimize.Bounds(-_LEVEL_RANGE, _LEVEL_RANGE)
        fit = optimize.minimize(chi2, start, jac="3-point", bounds=bounds, options={"ftol": 1e-12})
        return noise * np.exp(fit.x)[source_bin]

    def _best(self, index: Array, block: Array, noise: Array) -> tuple[float, float, float]:
        """The most probable ln k of one block, and there -2 ln(posterior) and the misfit."""
        misfit = _misfit(self._signal[index], noise[index], block)
        weight = min(self._realisations, _MOST_REALISATIONS) * len(block)

        def chi2(ln_k: Array) -> Array:
            return weight * misfit(ln_k) + ln_k**2

        ln_k = _LN_FACTORS[chi2(_LN_FACTORS).argmin()]
        for step in _STEPS:
            low, middle, high = chi2(ln_k + step * np.arange(-1, 2))
            if (bend := low + high - 2 * middle) > 0:
                ln_k += np.clip(step * (low - high) / (2 * bend), -step, step)
        least = misfit(np.array([ln_k]))[0]
        return ln_k, weight * least + ln_k**2, least


def _misfit(signal: Array, noise: Array, block: Array) -> Callable[[Array], Array]:
    """Takes values of ln k to twice the Kullback-Leibler divergence, for each entry, of the best
    Gaussian field from the covariance `block`. `signal` and `noise` are bins by bins.
    """
    values, vectors = np.linalg.eigh(signal)
    signal = vectors * values.clip(0) @ vectors.T  # alignments or rounding may leave it below zero
    # In the basis where signal and noise are both diagonal, so is the field's covariance.
    shares, basis = linalg.eigh(signal, signal + noise)
    i, j = np.triu_indices(len(signal))
    outer = basis.T[i, :, None] * basis.T[j, None, :]
    rotation = (outer + outer.mT)[:, i, j] / (1 + (i == j))
    block = rotation @ block @ rotation.T
    variances, ln_det = block.diagonal() / (1 + (i == j)), np.linalg.slogdet(block)[1]
    constant = (len(signal) * np.log(2) - ln_det) / len(block)

    def misfit(ln_k: Array) -> Array:
        power = shares.clip(0) + np.exp(ln_k)[:, None] * (1 - shares)
        model = power[:, i] * power[:, j]
        mean_ratio = (variances / model).sum(axis=1) / len(block)
        return np.log(mean_ratio) + np.log(model).sum(axis=1) / len(block) + constant

    return misfit
