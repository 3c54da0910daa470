"""How band powers, xi+/- and COSEBIs respond to each Fourier mode, on the flat sky.

A row is the integral of K(ell) C(ell) ell d ell / 2 pi. Its errors depend on products of kernels,
which are not smooth. So the windows of `correlations`, which drop the kernel's oscillations, cannot
be used, and K is kept on a grid that resolves them.

Here `scales` are the rows of one pair of bins.
"""

import numpy as np
from numpy.polynomial import legendre
from scipy import signal, special
from scipy.interpolate import CubicSpline

from ..arrays import Array
from . import cosebis
from .correlations import ARCMINUTE
from .rows import Rows

# Bessel functions are faded out over this fraction of their reach, and have ended at the second.
_FADE_WIDTH, _FADE_END = 0.1, 1.5
# Shear has no power below this.
_LOWEST_ELL = 1.0
# Angles for the integrals of a COSEBI's filter: fifty to each wiggle of the highest mode.
_FILTER_POINTS = 2000


class ScaleKernels:
    """K for the E modes of `scales`, followed up to an ell theta of `reach`.

    `e` is scales by cells of ell. The cells have `edges`, and their number is a multiple of
    `cells_a_node`, which span about `node_step` in ln ell. `measure` is each one's
    ell d ell / 2 pi. `white` is the integral of K K' over E and B modes, scales by scales.
    """

    def __init__(self, scales: Rows, reach: float, node_step: float) -> None:
        step = 1 / reach  # in ln ell and ln theta: six points to the fastest wiggle
        is_band = scales.is_band
        bands, angles = scales.take(is_band), scales.take(~is_band)
        lowest = bands.low.min(initial=_LOWEST_ELL)
        highest = bands.high.max(initial=_FADE_END * reach / (angles.low.min() * ARCMINUTE))
        self.cells_a_node = int(np.ceil(node_step / step))
        intervals = int(np.ceil(np.log(highest / lowest) / (step * self.cells_a_node)))
        self.edges = lowest * np.exp(step * np.arange(intervals * self.cells_a_node + 1))
        self.measure = np.diff(self.edges**2) / (4 * np.pi)

        self.e = np.empty((len(scales), len(self.measure)))
        self.e[is_band] = _ring_means(bands.low, bands.high, self.edges) / self.measure
        self.e[~is_band] = _angular_kernels(angles, self.edges, step, reach)
        # A band has no slow tail, so the grid holds all of its noise.
        self.white = np.empty((len(scales),) * 2)
        self.white[is_band] = self.e[is_band] * self.measure @ self.e.T
        self.white[:, is_band] = self.white[is_band].T
        self.white[np.ix_(~is_band, ~is_band)] = _noise_products(angles, step)


def narrowest(scales: Rows) -> float:
    """The least width of a bin, in ln theta or ln ell. Mode n is like a bin n times as narrow."""
    widths = np.log(scales.high / scales.low)
    return float((widths / np.where(scales.statistic == "cosebis", scales.centre, 1)).min())


def _ring_means(low: Array, high: Array, edges: Array) -> Array:
    """The weights (rings by cells) of the mean over each ring's area, for cells with `edges`."""
    inside = np.clip(edges, low[:, None], high[:, None])
    return np.diff(inside**2) / (high**2 - low**2)[:, None]


def cell_filters(scales: Rows, edges: Array) -> Array:
    """Each scale as a sum of xi+ and xi- in cells with `edges` (arcmin): 2 by scales by cells."""
    filters = np.zeros((2, len(scales), len(edges) - 1))
    for own, statistic in zip(filters, ("xi_plus", "xi_minus")):
        rows = scales.statistic == statistic
        own[rows] = _ring_means(scales.low[rows], scales.high[rows], edges)
    for row in np.flatnonzero(scales.statistic == "cosebis"):
        limits = scales.low[row] * ARCMINUTE, scales.high[row] * ARCMINUTE
        filters[:, row] = _cosebi_filters(*limits, int(scales.centre[row]), edges * ARCMINUTE)
    return filters


def _cosebi_filters(theta_min: float, theta_max: float, mode: int, edges: Array) -> Array:
    """E_n is the integral of (T+ xi+ + T- xi-) theta d theta / 2. Its weights: 2 by cells.

    T- follows from T+ by Schneider, van Waerbeke & Mellier 2002, Eq. 27. Angles are in radians.
    """
    nodes, weights = cosebis.filters(theta_min, theta_max, mode)
    span = np.log(theta_max / theta_min)
    x, dx = legendre.leggauss(len(nodes))
    series = legendre.legfit(x, weights[-1] / (nodes**2 * dx * span / 2), mode + 1)

    y = np.linspace(0, span, _FILTER_POINTS)
    theta = theta_min * np.exp(y)
    plus = legendre.legval(2 * y / span - 1, series)

    def integral(values: Array, to: Array) -> Array:
        """Of `values` theta d theta, from the lowest angle up to each y in `to`."""
        return CubicSpline(y, values * theta**2).antiderivative()(to)

    minus = plus + 4 * integral(plus, y) / theta**2 - 12 * integral(plus * theta**2, y) / theta**4
    ends = np.clip(np.log(edges / theta_min), 0, span)
    return np.diff([integral(plus, ends), integral(minus, ends)]) / 2


def _angular_kernels(scales: Rows, ell_edges: Array, step: float, reach: float) -> Array:
    """K for E modes, scales by cells of ell. With one `step` in both logs it is a convolution."""
    lowest = scales.low.min()
    cells = int(np.ceil(np.log(scales.high.max() / lowest) / step))
    filters = cell_filters(scales, lowest * np.exp(step * np.arange(cells + 1)))
    x = ell_edges[0] * lowest * ARCMINUTE * np.exp(step * np.arange(1, len(ell_edges) + cells - 1))
    fading = special.ndtr((1 - x / reach) / _FADE_WIDTH) * (x < _FADE_END * reach)
    kernels = np.zeros((len(scales), len(ell_edges) - 1))
    for order, weights in zip((0, 4), filters):
        bessel = special.jv(order, np.minimum(x, _FADE_END * reach)) * fading
        for row in np.flatnonzero(weights.any(axis=1)):
            kernels[row] += signal.correlate(bessel, weights[row], "valid", "fft")
    return kernels


def _noise_products(scales: Rows, step: float) -> Array:
    """The integral of K K' ell d ell / 2 pi, over E and B modes together: scales by scales.

    Pairs at different separations have independent noise, and so have xi+ and xi-. No cell spans
    the edge of a bin, so for xi+/- this is exact.
    """
    fine = np.exp(np.arange(np.log(scales.low.min()), np.log(scales.high.max()), step)[1:])
    edges = np.unique(np.r_[fine, scales.low, scales.high])
    ring_areas = np.pi * np.diff(edges**2) * ARCMINUTE**2
    filters = cell_filters(scales, edges)
    return 2 * (filters / ring_areas @ filters.mT).sum(axis=0)
