"""Pseudo-spectra of HEALPix maps, and how a mask couples their multipoles."""

import math
from typing import Literal

import numpy as np

from ..arrays import Array
from ..errors import InputError, import_extra
from ..physics.tracers import Field
from .decoupling import Coupling
from .harmonics import harmonics, mixed
from .pixel_window import pixel_window

Pixels = Literal["averaged", "smoothed", "sampled"]
"""What a pixel holds. `averaged` is the mean of the field over it. The others are its value at the
centre, for a field that ends at ell = 3 nside - 1, with or without the pixel window."""

# Bands end at this multiple of nside. There, aliases are an eighth of an averaged map's signal.
_PIXEL_SCALE = 2
# Beyond this multiple of nside, a mask's spectrum shows the grid of pixels. That makes aliases,
# which `pixel_window` already has for an averaged map, so there the spectrum is continued flat.
_FIRST_ALIAS = 4


class HealpixGeometry:
    """The `Geometry` of maps in RING order. Shear has the components Q and U, as in healpy.

    A band is the mean over its whole multipoles, without its upper edge and weighted by 2 ell + 1,
    of C_ell or, with `dl`, of ell (ell + 1) C_ell / 2 pi.
    """

    area = 4 * np.pi

    def __init__(
        self, nside: int, edges: tuple[Array, Array], field: Field, pixels: Pixels, dl: bool
    ) -> None:
        self._nside, self._pixels, self._spin = nside, pixels, 2 if field == "shear" else 0
        self._healpy = import_extra("healpy", "maps")
        low, high = edges
        self._last = math.ceil(high[-1]) - 1
        if self._last > _PIXEL_SCALE * nside:
            raise InputError(
                f"the bands reach ell = {high[-1]:g}, beyond the pixel scale: nside {nside} can be "
                f"trusted up to {_PIXEL_SCALE * nside}"
            )
        # An averaged map has as many modes as pixels.
        self._ell_max = math.isqrt(12 * nside**2) - 1 if pixels == "averaged" else 3 * nside - 1
        ell = np.arange(self._ell_max + 1)
        inside = (ell >= low[:, None]) & (ell < high[:, None]) & (ell >= self._spin)
        if (empty := ~inside.any(axis=1)).any():
            band = empty.argmax()
            raise InputError(
                f"the {field} has no multipole in the band from ell = {low[band]:.5g} to "
                f"{high[band]:.5g}. Merge bands."
            )
        if self._spin == 0:
            inside = np.vstack((ell == 0, inside))
        factor = np.where(dl & (ell > 0), ell * (ell + 1) / (2 * np.pi), 1.0)
        modes = np.where(inside, 2 * ell + 1, 0)
        self._binning = (modes * factor / modes.sum(axis=1, keepdims=True))[:, : self._last + 1]
        self._flat_bands = (inside / factor).T
        self.white = self._binning.sum(axis=1)

    def pseudo_powers(self, maps: Array) -> Array:
        """Pairs by (E, or E and B) by bands, of maps that are bins by components by pixels."""
        healpy, alms = self._healpy, [harmonics(own, self._last) for own in maps]
        pairs = zip(*np.triu_indices(len(maps)))
        spectra = [[healpy.alm2cl(*modes) for modes in zip(alms[a], alms[b])] for a, b in pairs]
        return np.array(spectra) @ self._binning.T

    def coupling(self, first: Array, second: Array) -> Coupling:
        """Of two masks, with the pixel window in it, so that decoupling takes that out too."""
        spectrum = self._mask_spectrum(first, second)
        mixing = mixed(self._binning, spectrum, self._ell_max, self._spin)
        ell = np.arange(self._ell_max + 1.0)
        if self._pixels == "sampled":
            return Coupling(mixing @ self._flat_bands, ell, mixing)
        seen = first * second if self._pixels == "averaged" else np.ones(len(first))
        window = pixel_window(self._nside, self._ell_max, seen)
        direct = mixing * window.squared
        if self._pixels == "smoothed":
            return Coupling(direct @ self._flat_bands, ell, direct)
        aliased = mixing @ window.aliases + (mixing[::-1] - mixing) @ window.turned
        both = np.union1d(ell, window.alias_ell)
        of_ell = np.zeros((*direct.shape[:2], len(both)))
        of_ell[..., : len(ell)] = direct
        of_ell[..., both.searchsorted(window.alias_ell)] += aliased
        return Coupling(direct @ self._flat_bands, both, of_ell)

    def _mask_spectrum(self, first: Array, second: Array) -> Array:
        ell_max = self._last + self._ell_max
        if self._pixels == "averaged":
            ell_max = min(ell_max, _FIRST_ALIAS * self._nside)
        masks = [first] if np.array_equal(first, second) else [first, second]
        spectrum = self._healpy.alm2cl(*(harmonics(mask[None], ell_max)[0] for mask in masks))
        missing = self._last + self._ell_max - ell_max
        return np.pad(spectrum, (0, missing), "mean", stat_length=self._nside)
