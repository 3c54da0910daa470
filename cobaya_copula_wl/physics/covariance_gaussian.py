"""The Gaussian covariance of any mix of band powers, xi+/- and COSEBIs, on the flat sky.

A row is the integral of K(ell) C(ell) ell d ell / 2 pi. For two rows, of the bins ab and cd,

    Cov = (1 / area) integral of K K' (T_ac T_bd + T_ad T_bc) ell d ell / 2 pi

where T is signal plus noise. A like term holds the noise of the B modes. The terms with signal are
summed on the grid of `scale_kernels`. The term of noise alone would converge too slowly for that,
and is taken over angles instead, where it counts pairs of galaxies.

Here `scales` are the rows of one pair of bins. Every pair has the same ones.
"""

import numpy as np

from ..arrays import Array
from .rows import Rows
from .scale_kernels import ScaleKernels, narrowest

# Bessel functions are faded out about an ell theta that is this many times theta over the width of
# the narrowest bin, and at least the second number. A fourfold reach moves the errors of usual
# bins by under 1e-4, and those of 40 COSEBIs over a factor 2 in angle by 0.2%.
_REACH_IN_WIDTHS, _LEAST_REACH = 60.0, 1000.0
# In ln ell. Products of spectra are joined by straight lines at this step, which is good to 0.1%.
_NODE_STEP = 0.04


class GaussianCovariance:
    """The products of the kernels of some `scales`, ready to weigh any spectra.

    `ell` holds the multipoles at which `add_to` needs the spectra.
    """

    def __init__(self, scales: Rows) -> None:
        reach = max(_REACH_IN_WIDTHS / narrowest(scales), _LEAST_REACH)
        kernels = ScaleKernels(scales, reach, _NODE_STEP)
        self.ell = kernels.edges[:: kernels.cells_a_node]
        weighted = kernels.e * np.sqrt(kernels.measure)
        self._products = _products_at_nodes(weighted, kernels.cells_a_node)
        self._noise = kernels.white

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


def _products_at_nodes(kernels: Array, cells_a_node: int) -> Array:
    """Sums of K K' over the cells, shared between the nodes on either side: nodes by K by K'."""
    intervals = np.split(kernels, kernels.shape[1] // cells_a_node, axis=1)
    products = np.zeros((len(intervals) + 1, len(kernels), len(kernels)))
    upper = (np.arange(cells_a_node) + 0.5) / cells_a_node
    for node, part in enumerate(intervals):
        products[node] += (part * (1 - upper)) @ part.T
        products[node + 1] += (part * upper) @ part.T
    return products
