"""Windows: how the spectra C_ell become the rows of a data vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline

from ..arrays import Array

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)


@dataclass(frozen=True, eq=False)
class Windows:
    """Row r is the sum over l of weights[r, l] C_EE(ell[l]). Nothing is renormalised.

    `b_weights` are the same for C_BB, if any row sees B modes.
    """

    ell: Array
    weights: sparse.csr_array
    b_weights: sparse.csr_array | None = None

    @classmethod
    def empty(cls, rows: int) -> "Windows":
        return cls(np.empty(0), sparse.csr_array((rows, 0)))

    @classmethod
    def stacked(cls, parts: Sequence["Windows"]) -> "Windows":
        """The rows of each part in turn, on the multipoles of them all."""
        ell = np.unique(np.concatenate([part.ell for part in parts]))

        def stack(matrices: Sequence[sparse.csr_array | None]) -> sparse.csr_array:
            widened = []
            for part, own in zip(parts, matrices):
                shape = (part.weights.shape[0], len(ell))
                if own is None:
                    widened.append(sparse.csr_array(shape))
                else:
                    columns = ell.searchsorted(part.ell)[own.indices]
                    widened.append(sparse.csr_array((own.data, columns, own.indptr), shape))
            return sparse.vstack(widened, format="csr")

        b_weights = [part.b_weights for part in parts]
        sees_b = any(x is not None for x in b_weights)
        return cls(ell, stack([x.weights for x in parts]), stack(b_weights) if sees_b else None)

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[Array, Array]]) -> "Windows":
        """Join windows given as (ell, weights), each on its own multipoles."""
        ell, column = np.unique(np.concatenate([ell for ell, _ in rows]), return_inverse=True)
        row = np.repeat(np.arange(len(rows)), [len(ell) for ell, _ in rows])
        weights = np.concatenate([weights for _, weights in rows])
        return cls(ell, sparse.csr_array((weights, (row, column)), shape=(len(rows), len(ell))))

    @classmethod
    def top_hats(cls, ell_min: Array, ell_max: Array) -> "Windows":
        """Means between the edges, weighted by ell. Equal edges give the value at that ell."""
        edges, band = np.unique(np.c_[ell_min, ell_max], axis=0, return_inverse=True)
        return cls.from_rows([top_hat(low, high) for low, high in edges]).take(band)

    def rows(self) -> list[tuple[Array, Array]]:
        """The inverse of `from_rows`."""
        ends = self.weights.indptr[1:-1]
        ell, weights = self.ell[self.weights.indices], self.weights.data
        return list(zip(np.split(ell, ends), np.split(weights, ends)))

    def with_b(self, b: "Windows") -> "Windows":
        """These windows, seeing C_BB through the weights of `b`, which has the same rows."""
        if not b.weights.count_nonzero():
            return Windows(self.ell, self.weights)
        both, count = Windows.stacked([self, b]), self.weights.shape[0]
        return Windows(both.ell, both.weights[:count], both.weights[count:])

    @property
    def b(self) -> "Windows | None":
        """The inverse of `with_b`. None unless a row sees B modes."""
        if self.b_weights is None or not self.b_weights.count_nonzero():
            return None
        return Windows(self.ell, self.b_weights)

    def take(self, rows: Array) -> "Windows":
        """The windows of these rows, on the multipoles that they use."""
        weights = self.weights[rows]
        weights.eliminate_zeros()
        if self.b_weights is None:
            used = np.unique(weights.indices)
            return Windows(self.ell[used], weights[:, used])
        b_weights = self.b_weights[rows]
        used = np.union1d(weights.indices, b_weights.indices)
        return Windows(self.ell[used], weights[:, used], b_weights[:, used])

    def scaled(self, by_row: Array | float = 1.0, by_ell: Array | float = 1.0) -> "Windows":
        """With each weight multiplied by a factor for its row, and one for its multipole."""

        def scale(weights: sparse.csr_array) -> sparse.csr_array:
            product = weights * np.reshape(by_row, (-1, 1)) * np.reshape(by_ell, (1, -1))
            return sparse.csr_array(product)

        b_weights = None if self.b_weights is None else scale(self.b_weights)
        return Windows(self.ell, scale(self.weights), b_weights)

    def of_dl(self) -> "Windows":
        """The same averages, taken of ell (ell + 1) C_ell / 2 pi."""
        return self.scaled(by_ell=self.ell * (self.ell + 1) / (2 * np.pi))

    @property
    def response(self) -> Array:
        """The band powers of C_EE = C_BB = 1, which is how white noise enters."""
        leaked = 0 if self.b_weights is None else self.b_weights.sum(axis=1)
        return self.weights.sum(axis=1) + leaked


def top_hat(low: float, high: float, power: int = 1) -> tuple[Array, Array]:
    """The multipoles and weights of a mean between two edges, weighted by ell^power."""
    if low == high:
        return np.array([low]), np.ones(1)
    pieces = int(np.ceil(np.log(high / low) / 0.25))
    edges, width = np.linspace(np.log(low), np.log(high), pieces + 1, retstep=True)
    ell = np.exp(edges[:-1, None] + width * (_GAUSS_NODES + 1) / 2).ravel()
    weights = np.tile(_GAUSS_WEIGHTS, pieces) * ell ** (power + 1)
    return ell, weights / weights.sum()


def whole_ell_top_hat(low: float, high: float, power: int) -> tuple[Array, Array]:
    """The whole multipoles with low <= ell < high, and weights ell^power that sum to 1."""
    ell = np.arange(np.ceil(low), np.ceil(high))
    if power < 0:
        ell = ell[ell > 0]
    return ell, ell**power / (ell**power).sum()


def on_whole_ell(ell: Array, weights: Array) -> tuple[Array, Array]:
    """A window with each weight shared between the two whole multipoles beside it.

    The sum of the weights and their mean ell do not change. For C_ell falling as 1 / ell, the band
    power changes by less than 1 / (4 ell^2) of itself.
    """
    below = np.floor(ell)
    above = weights * (ell - below)
    whole, index = np.unique(np.concatenate((below, below + 1)), return_inverse=True)
    shared = np.bincount(index, np.concatenate((weights - above, above)), len(whole))
    return whole[shared != 0], shared[shared != 0]


def sharing_matrix(nodes: Array, x: Array) -> sparse.csr_array:
    """`x` by `nodes`: shares a weight at each x between the two nodes beside it, or the last."""
    return BSpline.design_matrix(np.clip(x, *nodes[[0, -1]]), np.pad(nodes, 1, "edge"), 1)


def lattice_windows(
    ell: Array, count: Array, ell_min: Array, ell_max: Array
) -> tuple[Windows, Array]:
    """Equal-weight means over a flat field's Fourier modes, and the number of modes in each band.

    `count` modes have the multipole `ell`. A band holds its lower edge but not its upper one.
    """
    order = np.argsort(ell, kind="stable")
    starts, stops = (np.searchsorted(ell[order], edges) for edges in (ell_min, ell_max))
    members = [order[start:stop] for start, stop in zip(starts, stops)]
    modes = np.array([count[member].sum() for member in members])
    rows = [(ell[member], count[member] / max(n, 1)) for member, n in zip(members, modes)]
    return Windows.from_rows(rows), modes


def lattice_modes(side_deg: float, ell_max: float) -> tuple[Array, Array]:
    """A square field's multipoles up to `ell_max`, and how many modes (both signs) each has."""
    fundamental = 360 / side_deg
    n = np.arange(int(ell_max / fundamental) + 1)
    # One quadrant without the vertical axis, turned four times, covers every mode once.
    squared, count = np.unique(n[1:, None] ** 2 + n**2, return_counts=True)
    return fundamental * np.sqrt(squared), 4 * count
