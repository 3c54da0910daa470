"""Spectra as matrices over source bins: one for each band, or for each mode of xi+/-."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..arrays import Array
from .correlation import first_indefinite_row

_PADDING = np.array([0.0, 1.0])
ZERO, ONE = -2, -1  # where `_PADDING` is, once appended to a vector of powers


class Blocks:
    """Arranges rows (`band`, `bin1`, `bin2`) into complete matrices.

    The first `n_data` rows are measured. Any further rows are only predicted. Higher bin numbers
    must be deeper, and come last in a matrix unless `deepest_first`.

    Where cuts leave a band incomplete, it is split into
    complete blocks, and each cross spectrum left over becomes (X_ab - T_ab) / sqrt(T_aa T_bb).

    Vectors of entries run: all diagonals, all below them, the leftovers. `rows` maps them to rows.
    """

    def __init__(
        self, band: Array, bin1: Array, bin2: Array, n_data: int, deepest_first: bool = False
    ) -> None:
        keys = zip(band.tolist(), np.minimum(bin1, bin2).tolist(), np.maximum(bin1, bin2).tolist())
        row_of = {key: row for row, key in enumerate(keys)}
        blocks = list(_complete_blocks({k: row for k, row in row_of.items() if row < n_data}))
        if deepest_first:
            blocks = [[row[::-1] for row in rows[::-1]] for rows in blocks]
        size = max(map(len, blocks), default=1)
        # Smaller blocks are padded with an identity, so that one call factorises all.
        self.index = np.tile(np.where(np.eye(size, dtype=bool), ONE, ZERO), (len(blocks), 1, 1))
        for index, rows in zip(self.index, blocks):
            index[: len(rows), : len(rows)] = rows

        real = self.index >= 0
        self._diagonal = np.flatnonzero(real & np.eye(size, dtype=bool))
        self._lower = np.flatnonzero(real & np.tri(size, k=-1, dtype=bool))
        self._entries = np.r_[self._diagonal, self._lower]
        self.loose = np.setdiff1d(np.arange(n_data), self.index)
        # An auto spectrum that the survey does not list cannot scale a width.
        self._loose_autos = np.array(
            [[row_of.get((band[r], b[r], b[r]), ONE) for r in self.loose] for b in (bin1, bin2)],
            dtype=int,
        )
        self.rows = np.r_[self.index.ravel()[self._entries], self.loose]
        self.n_autos = len(self._diagonal)
        self.sizes = real[:, 0].sum(axis=1)

    def matrices(self, power: Array) -> Array:
        """The padded blocks of a vector of band powers."""
        return padded(power).take(self.index, axis=-1)

    def entries(self, matrices: Array) -> Array:
        """The lower triangles of padded blocks, in the order of `rows`."""
        return matrices.reshape(*matrices.shape[:-3], -1).take(self._entries, axis=-1)

    def symmetric(self, entries: Array) -> Array:
        """The inverse of `entries`, with zeros for padding."""
        place = np.maximum(place := self.positions(), place.mT)
        return padded(entries).take(np.where(place < 0, ZERO, place), axis=-1)

    def indefinite_row(self, power: Array) -> int | None:
        """A row of the first block that is not positive definite, if there is one."""
        for rows, matrix in zip(self.index, self.matrices(power)):
            if first_indefinite_row(matrix) is not None:
                return int(rows[0, 0])
        return None

    def whitening(self, theory: Array) -> sparse.csr_array:
        """The linear map from X to L^-1 X L^-T and the leftovers, in the order of `rows`."""
        inverse = np.linalg.inv(np.linalg.cholesky(self.matrices(theory)))
        block, i, j = np.unravel_index(self._entries, self.index.shape)
        weights = inverse[block, i, :, None] * inverse[block, j, None, :]
        columns = self.index[block]
        real = columns >= 0
        rows = np.r_[np.nonzero(real)[0], np.arange(len(self._entries), len(self.rows))]
        values = np.r_[weights[real], 1 / self.loose_widths(theory)]
        shape = (len(self.rows),) * 2
        return sparse.csr_array((values, (rows, np.r_[columns[real], self.loose])), shape=shape)

    def positions(self) -> Array:
        """For each entry of the blocks' lower triangles, its place in `rows`; else -1."""
        place = np.full(self.index.size, -1)
        place[self._entries] = np.arange(len(self._entries))
        return place.reshape(self.index.shape)

    def loose_widths(self, theory: Array) -> Array:
        """sqrt(T_aa T_bb) of each leftover cross spectrum."""
        autos = padded(theory).take(self._loose_autos, axis=-1)
        if not (autos > 0).all():
            raise np.linalg.LinAlgError("a predicted auto spectrum is not positive")
        return np.sqrt(autos.prod(axis=-2))


def padded(power: Array) -> Array:
    """With a zero and a one after its last entry, for the indices `ZERO` and `ONE`."""
    longer = np.empty((*power.shape[:-1], power.shape[-1] + 2))
    longer[..., :ZERO], longer[..., ZERO:] = power, _PADDING
    return longer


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
