"""The names and ranges of a likelihood's parameters, within a Cobaya model."""

import math
from collections.abc import Collection

import numpy as np
from cobaya.model import Model, as_requirement_list

from ..errors import InputError
from ..internals import current_run

_TAIL = 1e-6  # of a prior: what lies beyond cannot affect a posterior
_DRAWS = 64  # to find the range of a function of sampled parameters


def chi2_name(prefix: str, recorded_outputs: Collection[str]) -> str:
    """The name of the goodness of fit. A bare `chi2` is one of Cobaya's own columns.

    Only a chain of release 0.1.0 has that name among the outputs in its record.
    """
    return "chi2" if "chi2" in recorded_outputs else f"{prefix or 'wl_'}chi2"


def unclaimed_inputs(model: Model) -> list[str]:
    """The parameters that no component, prior or function of parameters uses."""
    used = set(model.prior.external_dependence)
    for component in model.components:
        if component in model.theory.values() and component.get_allow_agnostic():
            continue  # CLASS takes whatever is left over
        used |= {*component.input_params, *dict(as_requirement_list(component.get_requirements()))}
    used |= set().union(*model.parameterization.input_dependencies.values())
    return [name for name in model.input_params if name not in used]


def input_ranges(model: Model, names: Collection[str]) -> dict[str, tuple[float, float]]:
    """The lowest and highest value of each input, whether it is fixed, sampled or a function."""
    parameterization, prior = model.parameterization, model.prior
    ends = np.reshape([pdf.interval(1 - _TAIL) for pdf in prior.pdf], (-1, 2))
    ranges = {name: (x, x) for name, x in parameterization.constant_params().items()}
    ranges |= dict(zip(prior.params, map(tuple, ends)))
    if functions := [name for name in names if name not in ranges]:
        fractions = np.random.default_rng(0).random((_DRAWS, len(ends)))
        fractions[: _DRAWS // 2] = fractions[: _DRAWS // 2].round()  # corners
        values = []
        for point in ends[:, 0] + fractions * (ends[:, 1] - ends[:, 0]):
            inputs = parameterization.to_input(point)
            if -math.inf not in prior.logps_external(inputs):
                values.append([inputs[name] for name in functions])
        if values:
            ranges |= dict(zip(functions, zip(np.min(values, axis=0), np.max(values, axis=0))))
    return {name: ranges[name] for name in names if name in ranges}


def renew_in_post(model: Model, names: Collection[str]) -> None:
    """Have `post` recompute the goodness of fit in the columns `names`, and keep no stale one."""
    run = current_run()
    for name in names:
        if name in run.kept_columns:
            raise InputError(
                f"a likelihood of the chain has the column {name} already. Remove that "
                "likelihood, or give the new one another prefix."
            )
        if name not in model.output_params:
            model.output_params.append(name)
    for name in run.orphaned_columns:
        if name.endswith("chi2") and name not in names:
            raise InputError(
                f"{name} belongs to a likelihood that is removed. Add it to `remove: params`."
            )
