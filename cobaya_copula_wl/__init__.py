"""Copula and Gaussian weak-lensing likelihoods for Cobaya."""

import sys
from importlib import import_module
from typing import Any

__version__ = "0.5.0"

# Lazy, so that `copula-wl --help` and the array code do not wait for Cobaya or CAMB.
_EXPORTS = {
    "CopulaLikelihood": "likelihoods.lensing",
    "FastCAMB": "theories.fast_camb",
    "FastMCMC": "samplers.fast_mcmc",
    "GaussianLikelihood": "likelihoods.lensing",
    "InputError": "errors",
    "Parameter": "physics.systematics.base",
    "Survey": "survey.record",
    "Systematic": "physics.systematics.base",
    "WMAP": "likelihoods.wmap",
    "calibrate": "simulate.calibrate",
    "check": "workflows.check",
    "convert": "workflows.convert",
    "plot": "workflows.plot",
    "examples": "workflows.examples",
    "mock": "simulate.mock",
    "save_survey": "survey.loading",
    "verify": "workflows.verify",
    "compare": "workflows.compare",
    "coverage": "inference.coverage",
    "fit": "inference.fit",
    "neyman": "inference.neyman",
    "profile": "inference.profile",
    "reproduce": "workflows.reproduce",
    "forecast": "simulate.forecast",
    "load_survey": "survey.loading",
}
__all__ = list(_EXPORTS)

# A chain of release 0.1.0 that was given one of our classes as `external` names it in these.
for _module in ("", ".fast_camb", ".likelihoods", ".wmap"):
    sys.modules[f"{__name__}.components{_module}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
