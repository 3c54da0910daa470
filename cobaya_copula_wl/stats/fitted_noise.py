"""The noise that sets how errors scale with the signal, fitted to the covariance.

A mask mixes the noise of B modes into E modes, so in narrow fields the errors hold several times
the noise that was subtracted. Noise is independent between source bins and the signal is not, so
the covariance within one matrix of two bins or more tells them apart. That of a Gaussian field is

    Cov(X_ab, X_cd) = (T_ac T_bd + T_ad T_bc) / modes,  with T = signal + k noise.
"""

import numpy as np
from scipy import linalg, optimize, special

from ..arrays import Array
from .blocks import Blocks

# The values of ln k that are tried. Its prior has a width of 1.
_LN_FACTORS = np.linspace(-4, 4, 161)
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
        """For each row, the k of its block. It is 1 where none can be fitted."""
        factors = np.ones(len(noise))
        for index, block in self._blocks:
            if noise[index.diagonal()].all():
                misfit = _misfits(self._signal[index], noise[index], block)
                if misfit.min() < _MOST_MISFIT + len(block) / self._realisations:
                    weights = special.softmax(self._ln_posterior(misfit, len(block)))
                    factors[index] = np.exp(weights @ _LN_FACTORS)
        return factors

    def levels(self, noise: Array, source_bin: Array) -> Array:
        """The `noise` of each row, with its `source_bin`'s level fitted to the blocks together."""

        def cost(ln_levels: Array) -> float:
            scaled, total = noise * np.exp(ln_levels)[source_bin], ln_levels @ ln_levels / 2
            for index, block in self._blocks[:: -(-len(self._blocks) // _MOST_BLOCKS) or 1]:
                misfit = _misfits(self._signal[index], scaled[index], block)
                total -= np.logaddexp.reduce(self._ln_posterior(misfit, len(block)))
            return total

        start, bounds = np.zeros(source_bin.max() + 1), optimize.Bounds(-_LEVEL_RANGE, _LEVEL_RANGE)
        fit = optimize.minimize(cost, start, bounds=bounds, options={"eps": 1e-6, "ftol": 1e-11})
        return noise * np.exp(fit.x)[source_bin]

    def _ln_posterior(self, misfit: Array, entries: int) -> Array:
        realisations = min(self._realisations, _MOST_REALISATIONS)
        return -(realisations * entries * misfit + _LN_FACTORS**2) / 2


def _misfits(signal: Array, noise: Array, block: Array) -> Array:
    """For each of `_LN_FACTORS`: twice the Kullback-Leibler divergence of the best Gaussian field
    from the covariance `block`, for each entry. `signal` and `noise` are bins by bins.
    """
    values, vectors = np.linalg.eigh(signal)
    signal = vectors * values.clip(0) @ vectors.T  # alignments or rounding may leave it below zero
    # In the basis where signal and noise are both diagonal, so is the field's covariance.
    shares, basis = linalg.eigh(signal, signal + noise)
    i, j = np.triu_indices(len(signal))
    outer = basis.T[i, :, None] * basis.T[j, None, :]
    rotation = (outer + outer.mT)[:, i, j] / (1 + (i == j))
    block = rotation @ block @ rotation.T
    power = shares.clip(0) + np.exp(_LN_FACTORS)[:, None] * (1 - shares)
    model = power[:, i] * power[:, j] * (1 + (i == j))
    misfit = np.log(np.mean(block.diagonal() / model, axis=1)) + np.log(model).mean(axis=1)
    return misfit - np.linalg.slogdet(block)[1] / len(block)
