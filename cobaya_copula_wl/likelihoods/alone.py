"""The part of a Cobaya model that one of its likelihoods needs, as an input of its own."""

from collections.abc import Iterable, Mapping
from typing import Any

from cobaya.model import Model, as_requirement_list
from cobaya.prior import Prior
from cobaya.theory import Theory

from ..errors import InputError
from ..internals import theories_behind
from ..models import Info


def input_without_others(like: Theory, block: Mapping[str, Any], priors: Mapping[str, Any]) -> Info:
    """An input whose only likelihood is `block`, which takes the place of `like` in its model.

    It has the theories and parameters that `like` depends on, and those entries of the `prior:`
    block `priors` that bear on them. The theories keep their derived parameters, so that the two
    models can share CAMB's results.
    """
    model: Model = like.provider.model
    info, theories = model.info(), theories_behind(like)
    names = {name for name, users in model.sampled_dependence.items() if like in users}
    for component in (like, *theories):
        names |= {*component.input_params, *dict(as_requirement_list(component.get_requirements()))}
    names, prior_names = _linked(model, names, priors)
    params = {name: info["params"][name] for name in model.parameterization.input_params()}
    outputs = {name for theory in theories for name in theory.output_params}
    return {
        "likelihood": {"alone": dict(block)},
        "theory": {
            name: _options(name, options)
            for name, options in info["theory"].items()
            if model.theory[name] in theories
        },
        "params": {name: x for name, x in params.items() if name in names}
        | {name: {"derived": True} for name in model.output_params if name in outputs},
        "prior": {name: x for name, x in priors.items() if name in prior_names},
        "packages_path": info.get("packages_path"),
    }


def _linked(
    model: Model, names: Iterable[str], priors: Mapping[str, Any]
) -> tuple[set[str], set[str]]:
    """`names` with all that they are functions of, or share a prior with; and those priors."""
    sources = model.parameterization.input_dependencies

    def with_sources(some: Iterable[str]) -> set[str]:
        return {x for name in some for x in (name, *sources.get(name, ()))}

    constant = model.parameterization.constant_params().keys()
    external = Prior(model.parameterization, dict(priors)).external
    arguments = {name: with_sources(prior.params) for name, prior in external.items()}
    linked = with_sources(names)
    used: set[str] = set()
    while more := {x for x in arguments.keys() - used if (arguments[x] - constant) & linked}:
        used |= more
        linked = linked.union(*(arguments[name] for name in more))
    return linked, used


def _options(name: str, block: Any) -> dict[str, Any]:
    """Those of a theory, from which a second one can be built."""
    if isinstance(block, Theory) or isinstance(block.get("external"), Theory):
        raise InputError(
            f"the theory {name} is built already, and the fit needs its own. Give its class."
        )
    return {key: x for key, x in block.items() if key != "version"}
