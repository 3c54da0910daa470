"""Angular spectra in Limber's approximation.

    C_ab(ell) = integral d chi  W_a W_b P((ell + 1/2) / f_K, z) / f_K^2

summed over the terms of the two fields, each pair of terms with its own P.
"""

import numpy as np

from ..arrays import Array
from .kernels import Terms
from .sight import Grids


class Limber:
    """Projects power spectra, for the pairs of bins (`bin1`, `bin2`)."""

    def __init__(self, grids: Grids, bin1: Array, bin2: Array) -> None:
        self._to_distances = grids.distance_to_fine
        self._bin1, self._bin2 = bin1, bin2
        self._autos = np.flatnonzero(bin1 == bin2)

    def spectra(self, terms: Terms, power: Array) -> Array:
        """Pairs by multipoles, of the matter's terms, from P / f_K^2 (distances by multipoles)."""
        products = terms.matter.take(self._bin1, axis=0) * terms.matter.take(self._bin2, axis=0)
        if terms.own is not None:
            products[self._autos] += terms.own[self._bin1[self._autos]]
        return products @ self._to_distances @ power

    def one_loop_spectra(self, terms: Terms, power: Array) -> tuple[Array, Array]:
        """What TATT adds to C_EE, and its C_BB: each pairs by multipoles.

        `power` has the eight one-loop spectra over f_K^2, each distances by multipoles.
        """
        kernels = np.array([terms.matter, terms.weighted, terms.torque])
        matter_a, weighted_a, torque_a = kernels.take(self._bin1, axis=1)
        matter_b, weighted_b, torque_b = kernels.take(self._bin2, axis=1)
        products = np.array(
            [
                matter_a * weighted_b + weighted_a * matter_b,
                matter_a * torque_b + torque_a * matter_b,
                weighted_a * weighted_b,
                torque_a * torque_b,
                weighted_a * torque_b + torque_a * weighted_b,
            ]
        )
        weights = products @ self._to_distances
        # The matter has no B mode, so only the last three products make one.
        return (weights @ power[:5]).sum(axis=0), (weights[2:] @ power[5:]).sum(axis=0)
