"""How a mask couples the Fourier modes of a flat, periodic square."""

import numpy as np
from scipy import fft

from ..arrays import Array
from ..physics.windows import sharing_matrix
from .decoupling import Coupling
from .flat import FlatSky

# A map has up to millions of multipoles, so the windows are shared out to nodes this far apart in
# ln ell. For a spectrum that falls as ell^-2, that changes a band power by under 1e-4.
_NODE_STEP = 0.01


class FlatGeometry:
    """The `Geometry` of a `FlatSky`, for convergence. Maps come with their pixels in one row."""

    def __init__(self, sky: FlatSky) -> None:
        self._sky, self._shape = sky, (sky.pixels, sky.pixels)
        self.area = sky.area
        self.white = np.r_[1.0, sky.windows.response]
        self._band = sky.band + 1  # with 0 for the monopole, and then -1 for no band
        self._band[sky.band < 0], self._band[0, 0] = -1, 0
        self._factor = np.where(self._band > 0, sky.factor, 1.0)

    def pseudo_powers(self, maps: Array) -> Array:
        """Pairs by 1 by bands, of maps that are bins by 1 by pixels."""
        means = maps.mean(axis=(1, 2))
        monopole = self.area * np.outer(means, means)[np.triu_indices(len(maps))]
        return np.c_[monopole, self._sky.band_powers(maps.reshape(-1, *self._shape))][:, None]

    def coupling(self, first: Array, second: Array) -> Coupling:
        """Each band's modes, convolved with the cross power of the masks."""
        sky, band = self._sky, self._band
        one, other = (fft.rfft2(mask.reshape(self._shape)) for mask in (first, second))
        overlap = fft.irfft2((one * other.conj()).real, self._shape) / first.size
        ln_ell = np.log(sky.ell.ravel()[1:])
        nodes = np.arange(ln_ell.min(), ln_ell.max() + 2 * _NODE_STEP, _NODE_STEP)
        to_nodes = sharing_matrix(nodes, ln_ell)
        of_bands, of_ell = [], []
        for i, modes in enumerate([1, *sky.modes]):
            kernel = fft.irfft2(np.where(band == i, self._factor / modes, 0), self._shape)
            weights = fft.rfft2(kernel * overlap).real * sky.count
            of_bands.append(np.bincount(band.ravel() + 1, (weights / self._factor).ravel())[1:])
            of_ell.append(weights.ravel()[1:] @ to_nodes)
        return Coupling(np.array([of_bands]), np.exp(nodes), np.array([of_ell]))
