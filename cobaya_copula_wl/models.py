"""Cobaya inputs and models, for the tools that work on them."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from cobaya.input import load_input_dict, update_info
from cobaya.model import Model
from cobaya.output import OutputReadOnly
from cobaya.theory import Provider
from cobaya.yaml import InputSyntaxError, yaml_load_file

from .arrays import Array
from .chain_files import is_chain, prefix_of
from .errors import InputError, check_known
from .ranges import check_inside_prior
from .runs import Run, building_for

if TYPE_CHECKING:
    from .theories.fast_camb import FastCAMB

Input = str | Path | Mapping[str, Any]
"""What `cobaya-run` takes: the path of a YAML file, or the same as a dictionary."""

Info = dict[str, Any]

# Keys that we add to an input, for `build_model`.
_REAL_CAMB, _CHAIN = "real_camb", "read_from_chain"


def read_input(source: Input) -> Info:
    """A copy that can be changed freely."""
    if isinstance(source, Mapping):
        return load_input_dict(dict(source))
    path = Path(source).absolute()
    if not path.is_file() or path.suffix not in (".yaml", ".yml"):
        raise InputError(f"{path}: no such Cobaya input (a .yaml file)")
    try:
        info = yaml_load_file(str(path))
    except (InputSyntaxError, ValueError) as error:
        raise InputError(str(error).splitlines()[0]) from None
    if not isinstance(info, dict) or not isinstance(info.get("likelihood"), dict):
        raise InputError(f"{path}: a Cobaya input needs a `likelihood` block, and this has none")
    prefix = prefix_of(path)
    return of_chain(info, prefix) if prefix != str(path) and is_chain(prefix) else info


def of_chain(info: Info, prefix: str) -> Info:
    """The same input, whose models may use the survey and surrogate that this chain holds."""
    return info | {_CHAIN: os.path.join(Path.cwd(), prefix)}  # noqa: PTH118 (keeps a last slash)


def with_plain_camb(info: Info) -> Info:
    """The same input, for `build_model` to run the real CAMB behind any `FastCAMB`."""
    return info | {_REAL_CAMB: True}


def has_fast_camb(model: Model) -> bool:
    """Whether one of the theories is a `FastCAMB`, with a surrogate or still without."""
    return any(hasattr(theory, "surrogate") for theory in model.theory.values())


def fast_camb(model: Model) -> "FastCAMB | None":
    """The model's `FastCAMB` if a surrogate answers for it, or else None."""
    return next(
        (theory for theory in model.theory.values() if getattr(theory, "surrogate", None)), None
    )


def start_components(provider: Provider) -> None:
    """Give every component its provider, so that the model can be evaluated during start-up."""
    for component in provider.model.components:
        if component.provider is not provider:
            component.initialize_with_provider(provider)


def build_model(info: Info, stop_at_error: bool = False) -> Model:
    """Like `get_model`, but it leaves logging alone and never touches the input's `output`."""
    blocks = ("params", "likelihood", "prior", "theory", "auto_params")
    full = update_info({key: copy.copy(info[key]) for key in blocks if info.get(key)})
    chain = OutputReadOnly(info[_CHAIN]) if _CHAIN in info else None
    with building_for(Run(earlier=chain, real_camb=_REAL_CAMB in info)):
        return Model(
            full["params"],
            full["likelihood"],
            full.get("prior"),
            full.get("theory"),
            packages_path=info.get("packages_path"),
            stop_at_error=stop_at_error,
        )


def central_point(model: Model, values: Mapping[str, float] | None = None) -> Array:
    """The median of each parameter's `ref` (or else its prior), except where `values` says."""
    prior = model.prior
    values = values or {}
    check_known(values, prior.params, "sampled parameter")
    point = []
    for name, ref, pdf in zip(prior.params, prior.ref_pdf, prior.pdf):
        centre = ref.median() if hasattr(ref, "median") else ref
        low, high = pdf.support()
        if name in values:
            check_inside_prior(name, values[name], low, high)
        point.append(values.get(name, centre if low <= centre <= high else pdf.median()))
    return np.array(point, dtype=float)
