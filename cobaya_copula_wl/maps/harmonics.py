"""Spherical harmonics of HEALPix maps, and their coupling by a mask, from ducc."""

import math

import numpy as np

from ..arrays import Array
from ..errors import import_extra


def harmonics(maps: Array, ell_max: int) -> Array:
    """The a_lm in healpy's layout: of one map in RING order, or E and B of the two maps Q and U.

    This is the plain sum over pixels, for which `mixed` is exact. Empty rings cost nothing.
    """
    ducc, pixels = import_extra("ducc0", "maps"), maps.shape[-1]
    rings = ducc.healpix.Healpix_Base(math.isqrt(pixels // 12), "RING").sht_info()
    used = np.logical_or.reduceat(maps.any(axis=0), rings["ringstart"].astype(int))
    used[0] = True  # ducc needs one
    rings = {name: column[used] for name, column in rings.items()}
    spin = 2 * (len(maps) - 1)
    sums = ducc.sht.adjoint_synthesis(map=maps, lmax=ell_max, spin=spin, nthreads=0, **rings)
    return sums * (4 * np.pi / pixels)


def mixed(binning: Array, mask_spectrum: Array, ell_max: int, spin: int) -> Array:
    """`binning` (bands by ell) times the mask's mixing matrix M, to `ell_max` of the true spectrum.

    The result is 1 by bands by ell for spin 0. For spin 2 it has E to E, and then B to E.

    A mask multiplies the correlation function by its own. So each band goes to angles, is
    multiplied by that, and comes back. The harmonics with m = spin are the Wigner functions that do
    this, and Gauss's quadrature is exact. It takes ell^2 steps, where M itself would take ell^3.
    """
    ducc = import_extra("ducc0", "maps")
    count = (binning.shape[1] + len(mask_spectrum) + ell_max) // 2 + 1
    theta = ducc.misc.GL_thetas(count)

    def order(m: int, ell_max: int) -> dict:
        layout = {"mval": np.array([m], dtype=np.uint64), "mstart": np.zeros(1, dtype=np.uint64)}
        return {"lmax": ell_max, "theta": theta, "spin": m, **layout}

    root = np.sqrt(2 * np.arange(max(len(mask_spectrum), ell_max + 1)) + 1)
    of_mask = mask_spectrum * root[: len(mask_spectrum)] / np.sqrt(4 * np.pi)
    correlation = ducc.sht.alm2leg(alm=of_mask[None] + 0j, **order(0, len(of_mask) - 1))
    weights = correlation * ducc.misc.GL_weights(count, 1)[:, None]
    rows = []
    for band in binning:
        alm = np.zeros((2 if spin else 1, ell_max + 1), dtype=complex)
        alm[0, : len(band)] = band / root[: len(band)]
        in_angle = ducc.sht.alm2leg(alm=alm, **order(spin, ell_max))
        back = ducc.sht.leg2alm(
            leg=in_angle * weights, alm=np.zeros_like(alm), **order(spin, ell_max)
        )
        rows.append([back[0].real, *back[1:].imag] * root[: ell_max + 1])
    return np.swapaxes(rows, 0, 1)
