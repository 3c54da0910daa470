"""Band powers of flat, square convergence maps, and simulated maps to measure them on."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from ..arrays import Array
from ..physics.windows import lattice_windows


class FlatSky:
    """The Fourier modes of a periodic square of `pixels` by `pixels`, sorted into bands.

    Matrices over source bins come as their upper triangles, in the order of `np.triu_indices`.
    Band powers are means of C_ell or, with `dl`, of ell (ell + 1) C_ell / 2 pi.
    """

    def __init__(
        self, pixels: int, side_deg: float, ell_min: Array, ell_max: Array, dl: bool = False
    ) -> None:
        self.pixels, self.area = pixels, np.radians(side_deg) ** 2
        n = np.rint(fft.fftfreq(pixels) * pixels).astype(int)
        squared = n[:, None] ** 2 + n[: pixels // 2 + 1] ** 2
        self.fundamental = 360 / side_deg
        self.ell = self.fundamental * np.sqrt(squared)
        # A real FFT leaves out the mirror image of each mode, except in its first and last columns.
        column = np.arange(squared.shape[1])
        images = np.where(2 * column % pixels == 0, 1, 2)
        self.count = count = np.broadcast_to(images, squared.shape)
        self.windows, self.modes = lattice_windows(
            self.ell.ravel(), count.ravel(), ell_min, ell_max
        )

        self.band = np.searchsorted(ell_min, self.ell, side="right") - 1
        self.band[self.ell >= ell_max[self.band]] = -1
        self._used = np.flatnonzero(self.band >= 0)
        self._used_band = self.band.ravel()[self._used]
        self._weights = (
            count.ravel()[self._used] / self.modes[self._used_band] * self.area / pixels**4
        )
        self.factor: Array | float = 1.0  # from C_ell to the units of the band powers
        if dl:
            self.factor = factor = self.ell * (self.ell + 1) / (2 * np.pi)
            self._weights *= factor.ravel()[self._used]
            self.windows = self.windows.of_dl()

    def band_powers(self, maps: Array) -> Array:
        """Pairs by bands, of maps that are bins by pixels by pixels."""
        modes = fft.rfft2(maps).reshape(len(maps), -1)[:, self._used]
        products = ((modes[a] * modes[b].conj()).real for a, b in zip(*np.triu_indices(len(maps))))
        return np.array(
            [np.bincount(self._used_band, self._weights * p, len(self.modes)) for p in products]
        )

    def simulator(
        self, spectra: Array, shifts: Array | None = None
    ) -> Callable[[np.random.Generator], Array]:
        """Draws maps with `spectra` (bins by bins by the shape of `ell`).

        With `shifts` they are log-normal: kappa = shift (exp(g - var(g)/2) - 1), with g Gaussian.
        """
        shape = (self.pixels, self.pixels)
        per_pixel = spectra * self.pixels**2 / self.area
        if shifts is not None:
            correlation = fft.irfft2(per_pixel, shape) / np.outer(shifts, shifts)[..., None, None]
            per_pixel = fft.rfft2(np.log1p(np.maximum(correlation, -0.99))).real
        values, vectors = np.linalg.eigh(np.moveaxis(per_pixel, (0, 1), (-2, -1)))
        root = np.moveaxis(vectors * np.sqrt(np.maximum(values, 0))[..., None, :], (-2, -1), (0, 1))
        variance = fft.irfft2(np.sum(root**2, axis=1), shape)[:, :1, :1]

        def draw(rng: np.random.Generator) -> Array:
            white = fft.rfft2(rng.standard_normal((len(root), *shape)))
            field = fft.irfft2(np.sum(root * white, axis=1), shape)
            return (
                field if shifts is None else shifts[:, None, None] * np.expm1(field - variance / 2)
            )

        return draw


def lognormal_shift(z: Array) -> Array:
    """Minus the lowest convergence for sources at z (Hilbert, Hartlap & Schneider 2011)."""
    z = np.minimum(z, 4)
    return z * (0.008 + z * (0.029 + z * (-0.0079 + z * 0.00065)))
