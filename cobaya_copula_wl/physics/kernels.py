"""How much each redshift contributes to a bin's field, by lensing and by alignments."""

import functools
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .records import StageRecord
from .sight import LineOfSight, log_grid
from .sources import Sources, node_masses

# The coarsest grid has steps of this in ln(z + offset), and gives lensing to 1e-4.
_STEP, _OFFSET = 0.016, 0.15
# It is made finer by this factor at a time, until the integral of n(z)^2 is within
# `_KERNEL_ERROR` of that on the grid of `_USUAL_LEVELS` such steps, which suits photometric bins.
_REFINEMENT, _USUAL_LEVELS, _KERNEL_ERROR = 1.5, 5, 1e-3
# Thinner bins, which that grid misses by `_THIN_ERROR`, get finer ones still. The last has cells
# of about 0.0002 in z, as fine as `SourceGrid` tabulates the sources.
_MOST_LEVELS, _THIN_ERROR = 11, 3e-3
# C_2 is 5 A_2 / D times the C_1 of unit amplitude, with the other sign (Blazek et al. 2019).
_TORQUE_NORM = -5.0


@dataclass(frozen=True, eq=False)
class Kernels(StageRecord):
    """What a systematic of the stage "kernels" sees. All but `z` broadcast to bins by len(z)."""

    z: Array
    lensing: Array  # the lensing kernel W, times the root of its step in distance
    alignment: Array | float = 0.0  # the amplitude A_1 of tidal alignment
    density_bias: Array | float = 0.0  # b_TA, which weights that by the density of galaxies
    torque: Array | float = 0.0  # the amplitude A_2 of tidal torquing
    calibration: Array | float = 1.0  # multiplies the whole field
    own_alignment: Array | float = 0.0  # added to A_1 in the GI term of a bin with itself alone

    def replaceable(self) -> dict[str, tuple[int, ...]]:
        return {field.name: self.lensing.shape for field in fields(self) if field.name != "z"}


class Terms(NamedTuple):
    """A field as a sum of terms, each with a kernel (bins by fine grid) and spectra of its own."""

    matter: Array  # lensing and tidal alignment, which follow the matter
    weighted: Array | None = None  # tidal alignment times density: C_1 delta
    torque: Array | None = None  # C_2
    own: Array | None = None  # added to the square of `matter`, for a bin with itself


def lensing_kernels(behind: Array, sight: LineOfSight) -> Array:
    """W sqrt(d chi), bins by fine grid, from the fraction of sources `behind` each cell.

    Integrated by parts, the lensing efficiency f_K(chi' - chi) / f_K(chi') averaged over the
    sources is f_K(chi) times the integral, from chi out, of (fraction behind) / f_K^2.
    """
    steps = behind[:, 1:] * sight.cotangent_steps
    backwards = steps[:, ::-1]
    np.add.accumulate(backwards, axis=1, out=backwards)
    return steps * sight.lensing


def terms_of(kernels: Kernels, masses: Array, sight: LineOfSight) -> Terms:
    """Give the amplitudes their kernels. `masses` is the fraction of sources at each node."""
    aligned = masses * (kernels.alignment * sight.alignment)
    matter = kernels.lensing + aligned
    matter *= kernels.calibration
    weighted = torque = own = None
    if not (is_zero(kernels.density_bias) and is_zero(kernels.torque)):
        weighted = aligned * kernels.density_bias * kernels.calibration
        torque = kernels.torque * _TORQUE_NORM * sight.alignment / sight.growth
        torque = masses * torque * kernels.calibration
    if not is_zero(kernels.own_alignment):
        factor = 2 * kernels.calibration**2 * kernels.own_alignment
        own = kernels.lensing * masses * (factor * sight.alignment)
    return Terms(matter, weighted, torque, own)


def is_zero(amplitude: Array | float) -> bool:
    return not (np.count_nonzero(amplitude) if isinstance(amplitude, np.ndarray) else amplitude)


def kernel_grid(sources: Sources, top: float, spare: int = 0) -> tuple[Array, int | None]:
    """Redshifts up to `top` that resolve the integral of n(z)^2, on which alignments depend.

    If none do, usual ones, and the bin that is too thin. Lensing itself needs no fine grid. `spare`
    refinements are added, for an n(z) that may yet become narrower.
    """

    @functools.cache
    def grid(level: int) -> Array:
        return log_grid(top, _OFFSET, _STEP / _REFINEMENT**level)

    @functools.cache
    def squared(level: int) -> Array:
        z = grid(level)
        masses = node_masses(-np.diff(sources.excess_depth(z)) / np.diff(z))
        return masses**2 @ (2 / (z[2:] - z[:-2]))

    def error(level: int, finer: int) -> Array:
        return np.abs(squared(level) / squared(finer) - 1)

    if sources.n is None:
        return grid(0), None
    if error(_USUAL_LEVELS, _MOST_LEVELS).max() < _THIN_ERROR:
        levels = range(_USUAL_LEVELS + 1)
        level = next(i for i in levels if error(i, _USUAL_LEVELS).max() <= _KERNEL_ERROR)
        return grid(level + spare), None
    for level in range(_USUAL_LEVELS + 1, _MOST_LEVELS):
        if error(level, _MOST_LEVELS).max() < _THIN_ERROR:
            return grid(min(level + spare, _MOST_LEVELS)), None
    return grid(_USUAL_LEVELS), int(error(_MOST_LEVELS - 1, _MOST_LEVELS).argmax())
