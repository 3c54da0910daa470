"""The Gaussian covariance of any mix of band powers, xi+/- and COSEBIs, on the flat sky.

A row is the integral of K(ell) C(ell) ell d ell / 2 pi. For two rows, of the bins ab and cd,

    Cov = (1 / area) integral of K K' (T_ac T_bd + T_ad T_bc) ell d ell / 2 pi

where T is signal plus noise. A like term holds the noise of the B modes. K K' is not smooth, so the
windows of `correlations`, which drop the kernel's oscillations, cannot be used. The terms with
signal are summed on a grid that resolves them. The term of noise alone would converge too slowly
for that, and is taken over angles instead, where it counts pairs of galaxies.

Here `scales` are the rows of one pair of bins. Every pair has the same ones.
"""

import numpy as np
from numpy.polynomial import legendre
from scipy import signal, special
from scipy.interpolate import CubicSpline

from ..arrays import Array
from . import cosebis
from .correlations import ARCMINUTE
from .rows import Rows

# Bessel functions are faded out about an ell theta that is this many times theta over the width of
# the narrowest bin, and at least the second number. A fourfold reach moves the errors of usual
# bins by under 1e-4, and those of 40 COSEBIs over a factor 2 in angle by 0.2%.
_REACH_IN_WIDTHS, _LEAST_REACH = 60.0, 1000.0
# The width of that fading, and where it has ended, as fractions of the reach.
_FADE_WIDTH, _FADE_END = 0.1, 1.5
# In ln ell. Products of spectra are joined by straight lines at this step, which is good to 0.1%.
_NODE_STEP = 0.04
# Shear has no power below this.
_LOWEST_ELL = 1.0
# Angles for the integrals of a COSEBI's filter: fifty to each wiggle of the highest mode.
_FILTER_POINTS = 2000


class GaussianCovariance:
    """The products of the kernels of some `scales`, ready to weigh any spectra.

    `ell` holds the multipoles at which `add_to` needs the spectra.
    """

    def __init__(self, scales: Rows) -> None:
        reach = _reach(scales)
        step = 1 / reach  # in ln ell and ln theta: six points to the fastest wiggle
        bands, angles = scales.take(scales.is_band), scales.take(~scales.is_band)
        lowest = bands.low.min(initial=_LOWEST_ELL)
        highest = bands.high.max(initial=_FADE_END * reach / (angles.low.min() * ARCMINUTE))
        cells_a_node = int(np.ceil(_NODE_STEP / step))
        intervals = int(np.ceil(np.log(highest / lowest) / (step * cells_a_node)))
        edges = lowest * np.exp(step * np.arange(intervals * cells_a_node + 1))
        self.ell = edges[::cells_a_node]

        measure = np.diff(edges**2) / (4 * np.pi)
        kernels = np.empty((len(scales), len(measure)))
        kernels[scales.is_band] = _ring_means(bands.low, bands.high, edges) / measure
        kernels[~scales.is_band] = _angular_kernels(angles, edges, step, reach)
        kernels *= np.sqrt(measure)
        self._products = _products_at_nodes(kernels, cells_a_node)
        # A band has no slow tail, so the grid holds all of its noise.
        self._noise = self._products.sum(axis=0)
        self._noise[np.ix_(~scales.is_band, ~scales.is_band)] = _noise_products(angles, step)

    def add_to(self, covariance: Array, spectra: Array, noise: Array, area: float) -> None:
        """Add the Gaussian terms to `covariance` (pairs by scales by pairs by scales), in place.

        `spectra` are the E modes' signal, pairs by `ell`, with pairs as in `np.triu_indices`.
        `noise` is the white noise power of each bin, and `area` is the survey's. Both are in
        steradians.
        """
        first, second = np.triu_indices(len(noise))
        white = np.diag(noise)
        total = np.empty((*white.shape, len(self.ell)))
        total[first, second] = total[second, first] = spectra
        total += white[..., None]

        def pairings(power: Array, a: int, b: int) -> Array:
            return power[a, first] * power[b, second] + power[a, second] * power[b, first]

        for block, a, b in zip(covariance, first.tolist(), second.tolist()):
            of_noise = pairings(white, a, b)
            terms = np.tensordot(pairings(total, a, b) - of_noise[:, None], self._products, 1)
            terms += of_noise[:, None, None] * self._noise
            block += terms.transpose(1, 0, 2) / area


def _reach(scales: Rows) -> float:
    """The ell theta to which the kernels are followed. Mode n is like a bin n times as narrow."""
    widths = np.log(scales.high / scales.low)
    widths /= np.where(scales.statistic == "cosebis", scales.centre, 1)
    return float(max(_REACH_IN_WIDTHS / widths.min(), _LEAST_REACH))


def _ring_means(low: Array, high: Array, edges: Array) -> Array:
    """The weights (rings by cells) of the mean over each ring's area, for cells with `edges`."""
    inside = np.clip(edges, low[:, None], high[:, None])
    return np.diff(inside**2) / (high**2 - low**2)[:, None]


def _filters(scales: Rows, edges: Array) -> Array:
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
    filters = _filters(scales, lowest * np.exp(step * np.arange(cells + 1)))
    x = ell_edges[0] * lowest * ARCMINUTE * np.exp(step * np.arange(1, len(ell_edges) + cells - 1))
    fading = special.ndtr((1 - x / reach) / _FADE_WIDTH) * (x < _FADE_END * reach)
    kernels = np.zeros((len(scales), len(ell_edges) - 1))
    for order, weights in zip((0, 4), filters):
        bessel = special.jv(order, np.minimum(x, _FADE_END * reach)) * fading
        for row in np.flatnonzero(weights.any(axis=1)):
            kernels[row] += signal.correlate(bessel, weights[row], "valid", "fft")
    return kernels


def _products_at_nodes(kernels: Array, cells_a_node: int) -> Array:
    """Sums of K K' over the cells, shared between the nodes on either side: nodes by K by K'."""
    intervals = np.split(kernels, kernels.shape[1] // cells_a_node, axis=1)
    products = np.zeros((len(intervals) + 1, len(kernels), len(kernels)))
    upper = (np.arange(cells_a_node) + 0.5) / cells_a_node
    for node, part in enumerate(intervals):
        products[node] += (part * (1 - upper)) @ part.T
        products[node + 1] += (part * upper) @ part.T
    return products


def _noise_products(scales: Rows, step: float) -> Array:
    """The integral of K K' ell d ell / 2 pi, over E and B modes together: scales by scales.

    Pairs at different separations have independent noise, and so have xi+ and xi-. No cell spans
    the edge of a bin, so for xi+/- this is exact.
    """
    fine = np.exp(np.arange(np.log(scales.low.min()), np.log(scales.high.max()), step)[1:])
    edges = np.unique(np.r_[fine, scales.low, scales.high])
    ring_areas = np.pi * np.diff(edges**2) * ARCMINUTE**2
    filters = _filters(scales, edges)
    return 2 * (filters / ring_areas @ filters.mT).sum(axis=0)
