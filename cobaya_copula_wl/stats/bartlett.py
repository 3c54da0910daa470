"""Band powers as matrices over source bins, and their Bartlett factors.

For one band, with X the measured and T the predicted matrix of spectra (noise included),

    X = U U',  T = L L'  (Cholesky),  A = L^-1 U.

For a Gaussian field the entries of A are independent: A_ii^2 is gamma and A_ij is normal. They,
not the raw spectra, are the variables that the copula joins. For one bin A_11^2 = X / T.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from .correlation import first_indefinite_row

_PADDING = np.array([0.0, 1.0])
_ZERO, _ONE = -2, -1  # where `_PADDING` is, once appended to a vector of powers


class Measured(NamedTuple):
    """What the factors need of one data vector."""

    power: Array
    cholesky: Array
    ln_jacobian: float


class BandMatrices:
    """Arranges rows (`band`, `bin1`, `bin2`) into complete matrices.

    The first `n_data` rows are measured. Any further rows are auto spectra that are only predicted.
    Higher bin numbers must be deeper. Where cuts leave a band incomplete, it is split into
    complete blocks, and each cross spectrum left over becomes (X_ab - T_ab) / sqrt(T_aa T_bb).

    Vectors of factors run: all A_ii^2, all A_ij, the leftovers. `rows` maps them to data rows.
    """

    def __init__(self, band: Array, bin1: Array, bin2: Array, n_data: int) -> None:
        keys = zip(band.tolist(), np.minimum(bin1, bin2).tolist(), np.maximum(bin1, bin2).tolist())
        row_of = {key: row for row, key in enumerate(keys)}
        blocks = list(_complete_blocks({k: row for k, row in row_of.items() if row < n_data}))
        size = max(map(len, blocks), default=1)
        # Smaller blocks are padded with an identity, so that one call factorises all.
        self.index = np.tile(np.where(np.eye(size, dtype=bool), _ONE, _ZERO), (len(blocks), 1, 1))
        for padded, rows in zip(self.index, blocks):
            padded[: len(rows), : len(rows)] = rows

        real = self.index >= 0
        self._diagonal = np.flatnonzero(real & np.eye(size, dtype=bool))
        self._lower = np.flatnonzero(real & np.tri(size, k=-1, dtype=bool))
        self._entries = np.r_[self._diagonal, self._lower]
        self._loose = np.setdiff1d(np.arange(n_data), self.index)
        # An auto spectrum that the survey does not list cannot scale a width.
        self._loose_autos = np.array(
            [[row_of.get((band[r], b[r], b[r]), _ONE) for r in self._loose] for b in (bin1, bin2)],
            dtype=int,
        )
        self.rows = np.r_[self.index.ravel()[self._entries], self._loose]
        self.n_autos = len(self._diagonal)
        self._scalar = size == 1 and not len(self._loose)

        block, i, _ = np.unravel_index(self._diagonal, self.index.shape)
        self._data_powers = (i + 1.0) - real[:, 0].sum(axis=1)[block]
        self._theory_powers = -(i + 2.0)

    def matrices(self, power: Array) -> Array:
        """The padded blocks of a vector of band powers."""
        return _padded(power).take(self.index, axis=-1)

    def indefinite_row(self, power: Array) -> int | None:
        """A row of the first block that is not positive definite, if there is one."""
        for rows, matrix in zip(self.index, self.matrices(power)):
            if first_indefinite_row(matrix) is not None:
                return int(rows[0, 0])
        return None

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
        a = np.linalg.solve(factor, data.cholesky).reshape(flat).take(self._entries, axis=-1)
        a[..., : self.n_autos] **= 2
        diagonal = factor.reshape(flat).take(self._diagonal, axis=-1)
        ln_jacobian = data.ln_jacobian + np.log(diagonal) @ self._theory_powers
        if len(self._loose):
            width = self._loose_widths(theory)
            loose = (data.power[len(self._entries) :] - theory[..., self._loose]) / width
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
        power[:, self.rows[:n_entries]] = (u @ u.mT).reshape(a.shape)[:, self._entries]
        loose = factors[:, n_entries:] * self._loose_widths(theory)
        power[:, self._loose] = theory[..., self._loose] + loose
        return power

    def whitening(self, theory: Array) -> sparse.csr_array:
        """The linear map from X to L^-1 X L^-T and the leftovers, in the order of the factors."""
        inverse = np.linalg.inv(np.linalg.cholesky(self.matrices(theory)))
        block, i, j = np.unravel_index(self._entries, self.index.shape)
        weights = inverse[block, i, :, None] * inverse[block, j, None, :]
        columns = self.index[block]
        real = columns >= 0
        rows = np.r_[np.nonzero(real)[0], np.arange(len(self._entries), len(self.rows))]
        values = np.r_[weights[real], 1 / self._loose_widths(theory)]
        shape = (len(self.rows),) * 2
        return sparse.csr_array((values, (rows, np.r_[columns[real], self._loose])), shape=shape)

    def positions(self) -> Array:
        """For each entry of the blocks' lower triangles, its place among the factors; else -1."""
        place = np.full(self.index.size, -1)
        place[self._entries] = np.arange(len(self._entries))
        return place.reshape(self.index.shape)

    def _loose_widths(self, theory: Array) -> Array:
        autos = _padded(theory).take(self._loose_autos, axis=-1)
        if not (autos > 0).all():
            raise np.linalg.LinAlgError("a predicted auto spectrum is not positive")
        return np.sqrt(autos.prod(axis=-2))


def _padded(power: Array) -> Array:
    padded = np.empty((*power.shape[:-1], power.shape[-1] + 2))
    padded[..., :_ZERO], padded[..., _ZERO:] = power, _PADDING
    return padded


def _complete_blocks(row_of: dict[tuple[int, int, int], int]) -> Iterator[list[list[int]]]:
    """Matrices of row numbers. The deepest bins, which hold most signal, are grouped first."""
    groups: dict[int, list[list[int]]] = {}
    for band, a, b in sorted(row_of, reverse=True):
        if a == b:
            for group in groups.setdefault(band, []):
                if all((band, a, other) in row_of for other in group):
                    group.insert(0, a)
                    break
            else:
                groups[band].append([a])
    for band in sorted(groups):
        for group in groups[band]:
            yield [[row_of[band, min(a, b), max(a, b)] for b in group] for a in group]
