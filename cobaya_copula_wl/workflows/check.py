"""Loading an input once, and saying what was understood."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..likelihoods.lensing import LensingLikelihood
from ..models import Input, build_model, central_point, read_input, with_plain_camb
from .survey_summary import SurveySummary, survey_summary


@dataclass(frozen=True)
class Check:
    """The sampled parameters, and what the input gives there. `surveys` are by likelihood."""

    point: dict[str, float]
    derived: dict[str, float]
    ln_likelihoods: dict[str, float]
    surveys: dict[str, SurveySummary]

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {x:.5g}" for name, x in (self.point | self.derived).items())
        parts = [f"Evaluated at {values}" if values else "No parameter is sampled."]
        for name, ln_l in self.ln_likelihoods.items():
            parts.append(f"{name}: ln L = {ln_l:.6f}\n{self.surveys.get(name, '')}".rstrip())
        return "\n\n".join(parts)


def check(source: Input, at: Mapping[str, float] | None = None) -> Check:
    """Evaluate an input once, with the real CAMB and errors on, at the centre of its `ref`."""
    model = build_model(with_plain_camb(read_input(source)), stop_at_error=True)
    point = central_point(model, at)
    named = dict(zip(model.prior.params, point.tolist()))
    result = model.logposterior(point, as_dict=True)
    if not result["logpost"] > -np.inf:
        raise InputError(f"the posterior is zero at {named}: ln L is {result['loglikes']}")
    surveys = {
        name: survey_summary(like)
        for name, like in model.likelihood.items()
        if isinstance(like, LensingLikelihood)
    }
    return Check(named, result["derived"], result["loglikes"], surveys)
