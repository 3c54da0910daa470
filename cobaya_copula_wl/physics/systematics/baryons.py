"""Changes to the matter power spectrum on small scales."""

from ..power import Power
from .base import Parameter, Systematic


class NonlinearAmplitude(Systematic):
    """P = P_lin + A_mod (P_nl - P_lin) (Amon & Efstathiou 2022). Feedback gives A_mod below 1."""

    stage = "power"
    parameters = {"A_mod": Parameter(1.0, r"A_\mathrm{mod}")}
    needs = ("linear",)

    def apply(self, power: Power, A_mod: float) -> Power:
        assert power.linear is not None
        return power.replace(nonlinear=power.linear + A_mod * (power.nonlinear - power.linear))
