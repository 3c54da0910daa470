"""Band powers of masked maps, with the mask's coupling of bands undone (Hivon et al. 2002).

The power of a masked map, its pseudo-spectrum, is on average M C_ell. Let K be M for a spectrum
that is flat in each band. The band powers are K^-1 times the pseudo-spectrum, and their windows are
K^-1 M, for any spectrum. This is NaMaster's estimator (Alonso, Sanchez & Slosar 2019).
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import InputError
from ..physics.windows import Windows

# Beyond this condition number of K, a band power is mostly the rounding of single precision.
_WORST_CONDITION = 1e7


class Coupling(NamedTuple):
    """What a pair of masks does to the binned pseudo-spectrum.

    The first axis has one entry for convergence. For shear it has two: E to E, and B to E.
    """

    of_bands: Array  # K, of shape (1 or 2, bands, bands)
    ell: Array
    of_ell: Array  # M, of shape (1 or 2, bands, ell)


class Geometry(Protocol):
    """A pixelised sky with its bands.

    For convergence the first band is the monopole alone. It is decoupled with the others and then
    dropped, so that the mean of a map, which is arbitrary, does not leak into them.
    """

    area: float  # of all the pixels, in steradians
    white: Array  # the binned spectrum C_ell = 1

    def pseudo_powers(self, maps: Array) -> Array:
        """Pairs by (E, or E and B) by bands, of maps that are bins by components by pixels."""

    def coupling(self, first: Array, second: Array) -> Coupling:
        """Of two masks."""


class MaskedSky:
    """Measures maps under `masks`: the weight of each pixel, in one row for all bins or one each.

    Rows are the pairs of bins 11, 12, ..., 22, ..., with the bands running fastest.
    """

    def __init__(self, geometry: Geometry, masks: Array, n_bins: int) -> None:
        self._geometry, self._masks = geometry, masks
        bins = np.transpose(np.triu_indices(n_bins))
        their_masks = bins if len(masks) > 1 else np.zeros_like(bins)
        pairs, of_bins = np.unique(their_masks, axis=0, return_inverse=True)
        inverses, windows = zip(*(self._decoupled(a, b) for a, b in pairs))
        self._inverses = np.array(inverses)[of_bins]
        self.windows = Windows.stacked([windows[i] for i in of_bins])

        mean_square = np.array([np.mean(mask**2) for mask in masks])
        power = np.where(bins[:, 0] == bins[:, 1], mean_square[their_masks[:, 0]], 0)
        white = np.resize(geometry.white, self._inverses.shape[-1])
        self.white = self._undo(np.outer(power, white))[0]
        """The band powers, E and B alike, of noise of unit power that differs in each pixel."""
        fraction = mean_square**2 / [np.mean(np.square(mask**2)) for mask in masks]
        self.area = float(geometry.area * fraction.mean() * (180 / np.pi) ** 2)
        """In square degrees: that of a field with even weights and as many modes."""

    def band_powers(self, maps: Array) -> Array:
        """(E, or E and B) by rows, of maps that are bins by components by pixels."""
        pseudo = self._geometry.pseudo_powers(maps * self._masks[:, None])
        return self._undo(pseudo.reshape(len(pseudo), -1))

    def _undo(self, pseudo: Array) -> Array:
        powers = np.einsum("pmbx,px->mpb", self._inverses, pseudo)
        return powers.reshape(len(powers), -1)

    def _decoupled(self, a: int, b: int) -> tuple[Array, Windows]:
        """K^-1 of two masks, as (E, or E and B) by bands by its columns, and the windows of E."""
        if not np.any(self._masks[a] * self._masks[b]):
            raise InputError(f"the masks of bins {a + 1} and {b + 1} have no pixel in common")
        of_bands, ell, of_ell = self._geometry.coupling(self._masks[a], self._masks[b])
        is_shear = len(of_bands) == 2
        k = np.block([[*of_bands], [*of_bands[::-1]]]) if is_shear else of_bands[0]
        scale = k.diagonal() ** -0.5
        if not np.linalg.cond(k * np.outer(scale, scale)) < _WORST_CONDITION:
            raise InputError(
                "the mask is too small to tell these bands apart. Make the lowest bands wider, or "
                "start at a higher ell."
            )
        inverse = np.linalg.inv(k).reshape(len(of_bands), -1, len(k))[:, 0 if is_shear else 1 :]
        windows = Windows(ell, sparse.csr_array(inverse[0] @ np.vstack(list(of_ell))))
        if is_shear:
            of_b = inverse[0] @ np.vstack(list(of_ell[::-1]))
            windows = windows.with_b(Windows(ell, sparse.csr_array(of_b)))
        return inverse, windows
