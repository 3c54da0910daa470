"""Copula and Gaussian weak-lensing likelihoods for Cobaya."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Lazy, so that `copula-wl --help` and the array code do not wait for Cobaya or CAMB.
_EXPORTS = {
    "CopulaLikelihood": "components.likelihoods",
    "FastCAMB": "components.fast_camb",
    "GaussianLikelihood": "components.likelihoods",
    "InputError": "errors",
    "Survey": "survey.record",
    "WMAP": "components.wmap",
    "calibrate": "builders.calibrating",
    "check": "inference.checking",
    "examples": "builders.copying",
    "mock": "builders.mocking",
    "save_survey": "survey.loading",
    "verify": "inference.verifying",
    "compare": "reports",
    "coverage": "inference.covering",
    "fit": "inference.fitting",
    "neyman": "inference.belts",
    "profile": "inference.profiling",
    "reproduce": "reports",
    "forecast": "builders.forecasting",
    "load_survey": "survey.loading",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
