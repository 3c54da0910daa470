"""Settings of CAMB's nonlinear model that it accepts and then ignores."""

from collections.abc import Collection

from cobaya.model import Model
from cobaya.theories.camb.camb import CAMB

from ..errors import InputError
from ..internals import nonlinear_settings

_HMCODE_2016 = ("mead2016", "mead2015", "mead")
# The values of `halofit_version` under which each parameter acts.
_ACTS_UNDER = {
    "HMCode_logT_AGN": ("mead2020_feedback",),
    "HMCode_A_baryon": _HMCODE_2016,
    "HMCode_eta_baryon": _HMCODE_2016,
}


def check_feedback(model: Model) -> None:
    """Refuse a baryon parameter, or a wish for linear spectra, that CAMB would ignore."""
    for theory in model.theory.values():
        if isinstance(theory, CAMB):
            settings = nonlinear_settings(theory)
            given = {*settings, *map(theory.translate_param, theory.input_params)}
            for key in ("nonlinear", "NonLinear"):
                if theory.extra_args.get(key, True) in (False, "NonLinear_none", "NonLinear_lens"):
                    raise InputError(
                        f"`{key}` has no effect: P(k) is always nonlinear here. Remove it."
                    )
            default = theory.camb.nonlinear.halofit_default
            _check_version(given, settings.get("halofit_version", default))


def _check_version(given: Collection[str], version: object) -> None:
    for name, versions in _ACTS_UNDER.items():
        if name in given and version not in versions:
            raise InputError(
                f"{name} has no effect under `halofit_version: {version}`. Set `halofit_version: "
                f"{versions[0]}` in the theory's `extra_args`, or remove {name}."
            )
