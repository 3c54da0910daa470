"""What averaging a field over HEALPix pixels does to its spectrum.

Around any pixel the grid is a lattice of parallelograms, with sides a1 and a2. A wave q is damped
by sinc(q.a1 / 2) sinc(q.a2 / 2), and then cannot be told from a wave k that differs from it by a
vector of the reciprocal lattice. The term q = k is the pixel window. The others are its aliases:
power from below the pixel scale. Both are averaged over pixels and over the direction of k.

healpy downloads its table of the window, which is of the whole sky and has no aliases.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import import_extra
from ..physics.splines import spline_matrix
from ..physics.windows import sharing_matrix
from ..proposals.learnt import resampled

# Pixels, directions and multipoles at which the average is taken. Twice as many of each change the
# window by 0.001 up to ell = 2 nside.
_PIXELS, _DIRECTIONS, _MULTIPOLES = 96, 12, 24
# Aliases are followed to this many lattice vectors either way, and shared out to multipoles at
# these multiples of nside. The last of them takes the rest, so that white noise stays white.
_ORDERS = 3
_ALIAS_NODES = np.geomspace(0.5, 40, 45)


class PixelWindow(NamedTuple):
    """The pixels' C_ell is `squared` times the field's, plus `aliases` times it at `alias_ell`."""

    squared: Array  # for each ell from 0
    alias_ell: Array
    aliases: Array  # ell by `alias_ell`
    turned: Array  # the part of `aliases` that, for shear, comes from B to E and from E to B


def pixel_window(nside: int, ell_max: int, weights: Array) -> PixelWindow:
    """Up to `ell_max`, for pixels in RING order that count with these `weights`."""
    sides = _sides(nside, resampled(weights, _PIXELS))
    orders = np.arange(-_ORDERS, _ORDERS + 1)
    steps = np.array([(m, n) for m in orders for n in orders if m or n])
    # Vectors in the plane are complex numbers. These are pixels by 1 by steps.
    area = (sides[:, :1].conj() * sides[:, 1:]).imag
    lattice = (2j * np.pi / area * (sides[:, :1] * steps[:, 1] - sides[:, 1:] * steps[:, 0]))[
        :, None
    ]
    direction = np.exp(1j * np.pi * (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS)[:, None]

    def damping(q: Array) -> Array:
        phases = (q.conj() * sides.T[:, :, None, None]).real
        return np.prod(np.sinc(phases / (2 * np.pi)), axis=0) ** 2 / (_PIXELS * _DIRECTIONS)

    alias_ell = np.unique(np.ceil(nside * _ALIAS_NODES))
    coarse = np.linspace(0, ell_max + 0.5, _MULTIPOLES)
    squared, aliases, turned = [], [], []
    for k in coarse:
        q = k * direction + lattice
        to_nodes = sharing_matrix(np.log(alias_ell), np.log(np.abs(q)).ravel())
        power = damping(q)
        squared.append(damping(k * direction).sum())
        rest = np.where(alias_ell == alias_ell[-1], 1 - squared[-1] - power.sum(), 0)
        aliases.append(power.ravel() @ to_nodes + rest)
        turned.append(
            (power * np.sin(2 * np.angle(q / direction)) ** 2).ravel() @ to_nodes + rest / 2
        )
    to_ell = spline_matrix(coarse, np.sqrt(np.arange(ell_max + 1) * np.arange(1, ell_max + 2)))
    return PixelWindow(to_ell @ squared, alias_ell, to_ell @ aliases, to_ell @ turned)


def _sides(nside: int, pixels: Array) -> Array:
    """The two sides of each pixel, as complex numbers in radians, with the pixels' exact area."""
    corners = import_extra("healpy", "maps").boundaries(nside, pixels)
    north, west, south, east = np.moveaxis(corners, -1, 0)
    first, second = east - north + south - west, west - north + south - east
    length = np.linalg.norm(first, axis=1)
    along = np.vecdot(first, second) / length
    across = np.linalg.norm(np.cross(first, second), axis=1) / length
    scale = np.sqrt(np.pi / 3 / nside**2 / (length * across))
    return scale[:, None] * np.c_[length, along + 1j * across]
