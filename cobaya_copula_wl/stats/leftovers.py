"""Cross spectra that cuts leave outside any complete matrix, as normal variables."""

from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array
from .blocks import ONE, ZERO, Blocks, padded


class Leftovers:
    """Whitens the `loose` rows of `blocks`, whose `keys` are each row's group and two bins.

    Bins correlate strongly, so a leftover is mostly made of the rest of its group. It is whitened
    given those rows, by the Cholesky factor of Cov(X_ab, X_cd) = T_ac T_bd + T_ad T_bc. Where the
    rows do not hold all of T, it is only divided by sqrt(T_aa T_bb).
    """

    def __init__(self, blocks: Blocks, keys: Array) -> None:
        row_of = {tuple(key): row for row, key in enumerate(keys.tolist())}
        loose = blocks.loose
        sets: list[tuple[Any, bool]] = []  # rows to whiten together, and whether T is whole
        for group in np.unique(keys[loose, 0]):
            rows = blocks.rows[keys[blocks.rows, 0] == group]
            bins = np.unique(keys[rows, 1:])
            whole = (keys[:, 0] == group).sum() == len(bins) * (len(bins) + 1) // 2
            sets += (
                [(rows, whole)] if whole else [([x], whole) for x in np.intersect1d(rows, loose)]
            )
        size = max(len(rows) for rows, _ in sets)
        # Smaller sets are padded with an identity, so that one call factorises all.
        self._rows = np.full((len(sets), size), ZERO)
        self._terms = np.full((4, len(sets), size, size), ZERO)
        self._terms[:2, :, range(size), range(size)] = ONE
        for number, (rows, whole) in enumerate(sets):
            n, (group, *bins) = len(rows), keys[rows].T
            power = np.full((keys[:, 1:].max() + 1,) * 2, ZERO)
            for a, b in zip(*np.triu_indices(len(power))):
                if whole or a == b:
                    power[a, b] = power[b, a] = row_of.get((group[0], a, b), ONE)
            self._rows[number, :n] = rows
            pairs = (0, 0), (1, 1), (0, 1), (1, 0)
            self._terms[:, number, :n, :n] = [power[np.ix_(bins[i], bins[j])] for i, j in pairs]
        order = np.argsort(self._rows, axis=None)
        self._places = order[np.searchsorted(self._rows.ravel()[order], loose)]
        self._points = len(blocks.rows)

    def _factor(self, power: Array) -> tuple[Array, Array]:
        """The Cholesky factors, and their diagonal at the leftovers."""
        longer = padded(power)
        ac, bd, ad, bc = (longer.take(term, axis=-1) for term in self._terms)
        factor = np.linalg.cholesky(ac * bd + ad * bc)
        diagonal = factor.diagonal(axis1=-2, axis2=-1).reshape(*power.shape[:-1], -1)
        return factor, diagonal.take(self._places, axis=-1)

    def widths(self, power: Array) -> Array:
        """The error of each leftover given the rows before it, for T = `power` and one mode."""
        return self._factor(power)[1]

    def whitened(self, power: Array, residual: Array, mean: Array) -> tuple[Array, Array, Array]:
        """The leftovers of two vectors of all measured rows, whitened; and `widths`."""
        factor, widths = self._factor(power)
        both = np.empty((*residual.shape[:-1], self._points + 2, 2))
        both[..., :ZERO, 0], both[..., :ZERO, 1], both[..., ZERO:, :] = residual, mean, 0
        white = np.linalg.solve(factor, both.take(self._rows, axis=-2))
        white = white.reshape(*white.shape[:-3], -1, 2).take(self._places, axis=-2)
        return white[..., 0], white[..., 1], widths

    def whitening(self, power: Array) -> sparse.csr_array:
        """The linear map of `whitened`: leftovers by measured rows."""
        size = self._rows.shape[1]
        weights = np.linalg.inv(self._factor(power)[0]).reshape(-1, size)[self._places]
        columns = self._rows[self._places // size]
        real = columns >= 0
        shape = (len(self._places), self._points)
        return sparse.csr_array((weights[real], (np.nonzero(real)[0], columns[real])), shape=shape)
