"""A surrogate that stands in for CAMB: its coordinates, and the places where CAMB refuses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..arrays import Array
from ..surrogate.task import Surrogate
from ..surrogate.trust import Trust
from .camb_internals import State
from .products import Layout

if TYPE_CHECKING:
    from .fast_camb import FastCAMB

THETAS = ("cosmomc_theta", "thetastar")
# Spectra are nearly power laws in these, once the offset is added. The rest enter as they are.
_LOG_OFFSETS = {"As": 0.0, "sigma8": 0.0, "H0": 0.0, "ombh2": 0.0, "omch2": 0.005}
_LOG_OFFSETS |= dict.fromkeys(THETAS, 0.0)
# Omega h^2 for one unit of each kind of matter, the cold kind first. `mnu` is in eV.
_MATTER = {"omch2": 1.0, "ombh2": 1.0, "mnu": 1 / 93.14, "omnuh2": 1.0}
_TINY = 1e-30  # a prior may reach densities that have no logarithm


class Coordinates:
    """From CAMB's inputs to the coordinates of the fit, whatever parameters the user samples.

    `names` are the inputs that vary. If both the baryons and the cold matter do, they become the
    log of the matter density and the baryons' share of it, and the neutrinos' mass becomes their
    share. Those set the shape of P(k), and halve the errors of a fit over a lensing prior.
    """

    def __init__(self, camb: "FastCAMB", names: Sequence[str], shares: bool = True) -> None:
        """Without `shares`, each kind of matter is a coordinate by itself."""
        self.names, self.shares = list(names), shares
        known = [camb.translate_param(name) for name in names]
        self._offsets = [(name, _LOG_OFFSETS.get(own)) for name, own in zip(names, known)]
        self._matter: list[tuple[int, str, float]] = []
        if shares and {"omch2", "ombh2"} <= set(known):
            places = {own: known.index(own) for own in _MATTER if own in known}
            self._matter = [(i, names[i], _MATTER[own]) for own, i in places.items()]

    def __call__(self, inputs: Mapping[str, float]) -> list[float]:
        x = [
            inputs[name] if offset is None else math.log(max(inputs[name] + offset, _TINY))
            for name, offset in self._offsets
        ]
        if self._matter:
            total = max(sum(inputs[name] * unit for _, name, unit in self._matter), _TINY)
            for i, name, unit in self._matter:
                x[i] = inputs[name] * unit / total
            x[self._matter[0][0]] = math.log(total)
        return x


def hubble_range(camb: "FastCAMB") -> tuple[float, float] | None:
    """Where CAMB looks for H0 when it is given theta. Outside, it fails."""
    if not any(camb.translate_param(name) in THETAS for name in camb.slow_inputs):
        return None
    low, high = camb.extra_args.get("theta_H0_range", (10, 100))
    return low, high


def accepts(camb: "FastCAMB", inputs: Mapping[str, float]) -> bool:
    """Whether CAMB takes these inputs, as it does not w + wa > 0. This runs no calculation."""
    slow = {
        name: inputs[name] for name in camb.slow_inputs if camb.translate_param(name) not in THETAS
    }
    if len(slow) < len(camb.slow_inputs):
        slow["H0"] = 70.0  # solving for it is slow, and `hubble_range` covers that
    return camb.takes(slow)


@dataclass(frozen=True, eq=False)
class CambSurrogate:
    """Answers for CAMB. Outside the box of coordinates `accepted`, it asks `accepts` first.

    Inside, it asks only about the dark energy; and without a box, nothing.
    While it is being trained it has no `trust`, and answers everywhere.
    """

    camb: "FastCAMB"
    layout: Layout
    coordinates: Coordinates
    surrogate: Surrogate
    accepted: Array | None
    trust: Trust | None = None

    @cached_property
    def _hubble_range(self) -> tuple[float, float] | None:
        return hubble_range(self.camb)

    def doubt(self, inputs: Mapping[str, float]) -> float:
        """The uncertainty at CAMB's `inputs`, over the largest that is trusted."""
        assert self.trust
        process = self.surrogate.emulator.process
        process(self.coordinates(inputs))
        variance = self.trust.variance(process.last_correlations)
        return math.sqrt(max(variance, 0) / self.trust.largest_variance)

    def answer(self, state: State, inputs: dict[str, float]) -> bool | None:
        """Fill CAMB's `state`. False where CAMB would fail; None where only CAMB can tell."""
        x = self.coordinates(inputs)
        if self.accepted is not None:
            inside = ((self.accepted[0] <= x) & (x <= self.accepted[1])).all()
            vouched = inside and self.camb.takes_dark_energy(inputs)
            if not vouched and not accepts(self.camb, inputs):
                return False
        if failures := self.surrogate.failures:
            if not self.trust and failures.likely(x):
                return False
            if self.trust and failures.doubtful(x):
                return None
        emulator = self.surrogate.emulator
        vector = emulator(x)
        checked = not self.trust or self.trust.covers(emulator.process.last_correlations)
        if not (checked or self.camb.may_guess(state)):
            return None
        self.layout.fill(state, vector)
        if limits := self._hubble_range:
            return limits[0] <= state["derived_extra"]["H0"] <= limits[1]
        return True
