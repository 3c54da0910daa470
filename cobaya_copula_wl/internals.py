"""All that we need of Cobaya and that it does not document, under names of our own.

Cobaya tells a likelihood or a theory neither for which chain it is built nor who is calling it,
so that is read off the call stack. Where a model is built in some other way, it simply belongs to
no chain. Only this file, `theories/camb_internals.py` and `samplers/mcmc_internals.py` use
Cobaya's private names.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, TypeVar

import numpy as np
from cobaya.component import CobayaComponent
from cobaya.model import LogPosterior, Model
from cobaya.post import post
from cobaya.run import run
from cobaya.sampler import Sampler
from cobaya.theories.camb.camb import CAMB
from cobaya.theory import Provider, Theory

from .arrays import Array
from .runs import Run, declared_run

Component = TypeVar("Component", bound=type[CobayaComponent])

_COMPUTING, _LIKELIHOODS = Theory.check_cache_and_compute.__code__, f"{__package__}.likelihoods"


def current_run() -> Run:
    """The purpose of the model that is being built at this moment."""
    building = _frame_of(Model.__init__)
    builder = building.f_back if building else None
    if builder and builder.f_code is run.__code__:
        output = builder.f_locals["out"] or None
        if builder.f_locals["infix"]:  # `minimize` works beside a chain, and leaves it alone
            return Run(earlier=output)
        resuming = bool(output and output.is_resuming())
        must_match = resuming and not builder.f_locals["allow_changes"]
        return Run(output if resuming else None, output, must_match, builder.f_locals["info"])
    if builder and builder.f_code is inspect.unwrap(post).__code__:
        return _post_run(builder.f_locals)
    return declared_run()


def _post_run(names: Mapping[str, Any]) -> Run:
    """From the local variables of Cobaya's `post`."""
    new = names["out_combined"]
    kept: list[str] = []
    orphaned: list[str] = []
    for name, block in (names["info_in"].get("likelihood") or {}).items():
        stays = name in new["likelihood"] and name not in names["add"]["likelihood"]
        columns = [p for p in block.get("output_params") or () if p in new["params"]]
        (kept if stays else orphaned).extend(columns)
    chains = names["output_in"] or None, names["output_out"] or None
    return Run(
        *chains, is_post=True, kept_columns=kept, orphaned_columns=orphaned, priors=new["prior"]
    )


def model_being_built() -> Model | None:
    """For checks that must come before Cobaya's own, when components have no provider yet."""
    building = _frame_of(Model.__init__)
    return building.f_locals["self"] if building else None


def calling_sampler(method: Callable[..., Any]) -> Sampler | None:
    """The Cobaya sampler that called this running method of a model, if one did.

    A user's callback inside a sampler is no part of it: the nearest caller of the model decides.
    """
    frame = _frame_of(method)
    frame = frame and frame.f_back
    while frame and frame.f_globals.get("__name__") == Model.__module__:
        frame = frame.f_back
    owner = frame.f_locals.get("self") if frame else None
    return owner if isinstance(owner, Sampler) else None


def is_computing_a_likelihood() -> bool:
    """Whether Cobaya is evaluating a component, or one of our likelihoods is predicting."""
    for frame in _frames():
        if frame.f_code is _COMPUTING or frame.f_globals.get("__package__") == _LIKELIHOODS:
            return True
    return False


def blocks_being_installed() -> list[Mapping[str, Any]] | None:
    """The options of the component that `cobaya-install` is at, in each of its inputs.

    None if the component was named by itself, or Cobaya's installer is not running.
    """
    from cobaya.install import install

    if not (frame := _frame_of(install)):
        return None
    name, inputs = frame.f_locals["component"], frame.f_locals["infos"]
    if name in inputs:
        return None
    likelihoods = [info.get("likelihood") or {} for info in inputs if isinstance(info, Mapping)]
    return [blocks[name] or {} for blocks in likelihoods if name in blocks]


def resumed_unless_changed(*compared: str) -> Callable[[Component], Component]:
    """A class decorator: on resuming, Cobaya compares only these of the component's options.

    It refuses a chain whose recorded options differ at all, so an option that a later release
    adds would stop every stored chain. `resuming.py` checks the posterior itself.
    """

    class OtherOptions:
        def __get__(self, _: object, owner: type[CobayaComponent]) -> list[str]:
            return [name for name in owner.get_defaults() if name not in compared]

    def decorate(component: Component) -> Component:
        component._at_resume_prefer_new = OtherOptions()
        return component

    return decorate


def records_version(component: object) -> bool:
    """For `has_version`. Cobaya never resumes a class given as `external` that has a version."""
    return getattr(component, "external", None) is None


def theories_are_current(model: Model) -> bool:
    """Where a theory fails, Cobaya leaves it holding its results for an earlier point."""
    inputs = model.provider.params
    values = set(inputs.values())
    for theory in model.theory.values():
        state = getattr(theory, "_current_state", None)
        if not state or not values.issuperset(state["dependency_params"] or ()):
            return False
        if any(inputs.get(name, x) != x for name, x in state["params"].items()):
            return False
    return True


def record_option(model: Model, likelihood: Theory, option: str, value: Any) -> None:
    """Have `model.info()`, and so a chain's record, hold `value` for an option."""
    model._updated_info["likelihood"][likelihood.get_name()][option] = value


def label_by_default(model: Model, labels: Mapping[str, str]) -> None:
    """Give these parameters their LaTeX labels in the model, unless the input has.

    They stay out of a chain's record: Cobaya would not resume an input that lacks them.
    """
    for name, label in labels.items():
        model.parameterization._infos[name].setdefault("latex", label)


def forget_results(component: Theory) -> None:
    """Empty a component's cache, so that it computes again at points that it has seen."""
    component._states.clear()


def dependents(theory: Theory) -> list[Theory]:
    """The components that use the results of `theory`, directly or not."""
    dependencies = theory.provider.model._dependencies
    return [component for component, sources in dependencies.items() if theory in sources]


def theories_behind(component: Theory) -> set[Theory]:
    """The components whose results `component` uses, directly or not."""
    return set(component.provider.model._dependencies.get(component, ()))


def request_as_products(component: Theory, requests: Mapping[str, Any], beside: str) -> None:
    """Mend `requests` that Cobaya took for parameters. They go to the provider of `beside`."""
    component.input_params_extra.difference_update(requests)
    providers = component.provider.requirement_providers
    for name, options in requests.items():
        if name not in providers:
            providers[name] = providers[beside]
            providers[name].must_provide(**{name: options})


def merged_redshifts(provider: Provider) -> Array:
    """All redshifts at which CAMB is asked for P(k), rising. Empty for any other theory."""
    pool = getattr(provider.requirement_providers["Pk_grid"], "z_pool_for_perturbations", None)
    return np.empty(0) if pool is None else pool.values


def nonlinear_settings(camb: CAMB) -> Mapping[str, Any]:
    """Those of its `extra_args` that it has set aside for the nonlinear model."""
    return camb.nonlin_args


def ln_posterior_inside_bounds(model: Model, point: Array, derived: bool = False) -> LogPosterior:
    """`model.logposterior`, without its slow checks that `point` has the right form."""
    return model.logposterior(point, return_derived=derived, _no_check=True)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _frame_of(function: Callable[..., Any]) -> FrameType | None:
    return next((frame for frame in _frames() if frame.f_code is function.__code__), None)
