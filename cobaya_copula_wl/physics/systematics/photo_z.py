"""Errors in the sources' redshift distributions."""

from ...arrays import Array
from ..sources import MAX_SHIFT, STRETCH_LIMITS, Redshifts
from .base import Parameter, Systematic


class Shifts(Systematic):
    """n(z) becomes n(z - dz): a positive shift moves a bin's sources away."""

    stage = "redshifts"
    parameters = {"dz": Parameter(0.0, r"\Delta z_{#}", True, limits=(-MAX_SHIFT, MAX_SHIFT))}

    def apply(self, redshifts: Redshifts, dz: Array) -> Redshifts:
        return redshifts.replace(shift=redshifts.shift + dz)


class ShiftModes(Systematic):
    """Correlated shifts. `modes` is bins by modes: the shifts for a unit amplitude of each."""

    stage = "redshifts"

    def __init__(self, modes: Array) -> None:
        self._modes = modes
        self.parameters = {"dz_mode": Parameter(label="u_{z,#}", count=modes.shape[1])}

    def apply(self, redshifts: Redshifts, dz_mode: Array) -> Redshifts:
        return redshifts.replace(shift=redshifts.shift + self._modes @ dz_mode)


class Stretches(Systematic):
    """Each bin's n(z) becomes `stretch` times as wide about its mean, before it is shifted."""

    stage = "redshifts"
    parameters = {"stretch": Parameter(1.0, "s_{z,#}", per_bin=True, limits=STRETCH_LIMITS)}

    def apply(self, redshifts: Redshifts, stretch: Array) -> Redshifts:
        return redshifts.replace(stretch=redshifts.stretch * stretch)
