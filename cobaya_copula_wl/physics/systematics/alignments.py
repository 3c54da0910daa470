"""Intrinsic alignments: galaxies' shapes follow the tidal field in which they formed."""

import math

import numpy as np

from ...arrays import Array
from ..kernels import Kernels, is_zero
from .base import Parameter, Systematic

# The halo mass, as log10 of solar masses over h, at which the amplitude is A.
_PIVOT_MASS = 13.5


def _evolution(z: Array, pivot: float, slope: float) -> Array | float:
    """[(1 + z) / (1 + pivot)]^slope. NumPy's power is several times slower than this."""
    return np.exp(slope * (np.log1p(z) - math.log1p(pivot))) if slope else 1.0


class BinAlignments(Systematic):
    """An amplitude for each bin, beside the one that all share."""

    stage = "kernels"
    parameters = {"A_IA": Parameter(label=r"A_{\mathrm{IA},#}", per_bin=True)}

    def apply(self, kernels: Kernels, A_IA: Array) -> Kernels:
        return kernels.replace(alignment=kernels.alignment + A_IA[:, None])


class MassAlignments(Systematic):
    """KiDS-Legacy's amplitudes, A f_i (M_i / M_pivot)^beta (Wright et al. 2025).

    Only the red galaxies, a fraction f_i of bin i, align; M_i is their mean halo mass. `table` has
    the rows A, beta, log10 M_1, ... Its columns are f (for the masses), the mean, and then the
    change for a unit amplitude of each mode. `IA_mass` is 1 for this model, and 0 without it.

    KiDS's own code applied f_i (M_i / M_pivot)^beta twice to the GI term of a bin with itself,
    which all but removes that term. `IA_mass_twice` is 1 to do the same, and otherwise 0.
    """

    stage = "kernels"

    def __init__(self, table: Array) -> None:
        self._red, self._mean, self._modes = table[2:, 0], table[:, 1], table[:, 2:]
        self.parameters = {
            "IA_mass": Parameter(label=r"s_\mathrm{IA}"),
            "IA_mass_twice": Parameter(label=r"t_\mathrm{IA}"),
            "IA_mass_mode": Parameter(label=r"u_{\mathrm{IA},#}", count=self._modes.shape[1]),
        }

    def apply(
        self, kernels: Kernels, IA_mass: float, IA_mass_twice: float, IA_mass_mode: Array
    ) -> Kernels:
        values = self._mean + self._modes @ IA_mass_mode
        amplitude, slope, log_mass = values[0], values[1], values[2:]
        by_bin = (self._red * 10 ** (slope * (log_mass - _PIVOT_MASS)))[:, None]
        alignment = IA_mass * amplitude * by_bin
        own = IA_mass_twice * alignment * (by_bin - 1)
        return kernels.replace(alignment=kernels.alignment + alignment, own_alignment=own)


class NonlinearAlignments(Systematic):
    """The NLA model (Bridle & King 2007): A_1 = A [(1 + z) / (1 + `pivot`)]^eta.

    The slope acts on the amplitudes of single bins too.
    """

    stage = "kernels"
    parameters = {
        "A_IA": Parameter(label=r"A_\mathrm{IA}"),
        "eta_IA": Parameter(label=r"\eta_\mathrm{IA}"),
    }

    def __init__(self, pivot: float) -> None:
        self._pivot = pivot

    def apply(self, kernels: Kernels, A_IA: float, eta_IA: float) -> Kernels:
        evolution = _evolution(kernels.z, self._pivot, eta_IA)
        own = 0.0 if is_zero(kernels.own_alignment) else kernels.own_alignment * evolution
        return kernels.replace(alignment=(kernels.alignment + A_IA) * evolution, own_alignment=own)


class TidalTorquing(Systematic):
    """What TATT (Blazek et al. 2019) adds to NLA: torquing, and weighting by galaxy density."""

    stage = "kernels"
    parameters = {
        "A2_IA": Parameter(label=r"A_{2,\mathrm{IA}}"),
        "eta2_IA": Parameter(label=r"\eta_{2,\mathrm{IA}}"),
        "bias_TA": Parameter(label=r"b_\mathrm{TA}"),
    }
    needs = ("one_loop",)

    def __init__(self, pivot: float) -> None:
        self._pivot = pivot

    def apply(self, kernels: Kernels, A2_IA: float, eta2_IA: float, bias_TA: float) -> Kernels:
        torque = A2_IA * _evolution(kernels.z, self._pivot, eta2_IA)
        return kernels.replace(torque=torque, density_bias=bias_TA)
