"""The Bartlett factors of band powers.

For one band, with X the measured and T the predicted matrix of spectra (noise included),

    X = U U',  T = L L'  (Cholesky),  A = L^-1 U.

For a Gaussian field the entries of A are independent: A_ii^2 is gamma and A_ij is normal. They,
not the raw spectra, are the variables that the copula joins. For one bin A_11^2 = X / T.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from .blocks import Blocks


class Measured(NamedTuple):
    """What the factors need of one data vector."""

    power: Array
    cholesky: Array
    ln_jacobian: float


class BandMatrices(Blocks):
    """Vectors of factors run: all A_ii^2, all A_ij, the leftovers. `rows` has their rows."""

    def __init__(self, band: Array, bin1: Array, bin2: Array, n_data: int) -> None:
        super().__init__(band, bin1, bin2, n_data)
        self._scalar = self.index.shape[1] == 1 and not len(self.loose)

        block, i, _ = np.unravel_index(self._diagonal, self.index.shape)
        self._data_powers = (i + 1.0) - self.sizes[block]
        self._theory_powers = -(i + 2.0)

    def measure(self, power: Array) -> Measured:
        """Raises `LinAlgError` where a block is not positive definite."""
        factor = np.linalg.cholesky(self.matrices(power))
        ln_jacobian = self._data_powers @ np.log(factor.take(self._diagonal))
        return Measured(power[self.rows], factor, ln_jacobian)

    def factors(self, data: Measured, theory: Array) -> tuple[Array, Any]:
        """The vector of factors, and ln |d factors / d X|. Raises `LinAlgError` like `measure`.

        `theory` may hold several predictions, one a row.
        """
        if self._scalar:
            mean = theory.take(self.rows, axis=-1)
            if not mean.min() > 0:
                raise np.linalg.LinAlgError("a predicted auto spectrum is not positive")
            return data.power / mean, -np.add.reduce(np.log(mean), axis=-1)
        flat = (*theory.shape[:-1], -1)
        factor = np.linalg.cholesky(self.matrices(theory))
        a = self.entries(np.linalg.solve(factor, data.cholesky))
        a[..., : self.n_autos] **= 2
        diagonal = factor.reshape(flat).take(self._diagonal, axis=-1)
        ln_jacobian = data.ln_jacobian + np.log(diagonal) @ self._theory_powers
        if len(self.loose):
            width = self.loose_widths(theory)
            loose = (data.power[len(self._entries) :] - theory[..., self.loose]) / width
            a, ln_jacobian = np.concatenate((a, loose), -1), ln_jacobian - np.log(width).sum(-1)
        return a, ln_jacobian

    def powers(self, factors: Array, theory: Array) -> Array:
        """The inverse of `factors`, for one vector a row, and one prediction or one for each."""
        a = np.zeros((len(factors), self.index.size))
        n_entries = len(self._entries)
        a[:, self._entries] = factors[:, :n_entries]
        a[:, self._diagonal] **= 0.5
        u = np.linalg.cholesky(self.matrices(theory)) @ a.reshape(len(a), *self.index.shape)
        power = np.empty_like(factors)
        power[:, self.rows[:n_entries]] = self.entries(u @ u.mT)
        loose = factors[:, n_entries:] * self.loose_widths(theory)
        power[:, self.loose] = theory[..., self.loose] + loose
        return power
