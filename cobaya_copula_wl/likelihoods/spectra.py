"""A data vector from whichever theory Cobaya provides."""

import copy
from collections import deque
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from cobaya.log import LoggedError, NoLogging
from cobaya.model import Model
from cobaya.theory import Provider, Theory
from scipy.interpolate import CubicSpline

from ..arrays import Array
from ..errors import InputError
from ..internals import merged_redshifts, request_as_products
from ..models import build_model, with_plain_camb
from ..physics.correlations import ARCMINUTE
from ..physics.model import Model as LensingModel
from ..physics.model import Universe
from ..physics.one_loop import one_loop_terms
from ..physics.rows import Rows
from ..physics.sight import Cosmology
from ..physics.sources import Sources
from ..physics.systematics.stages import Effect
from ..physics.tracers import Tracer
from ..physics.windows import Windows
from .nonlinear import check_feedback

_TODAY = (0.0,)
_DENSITIES = ("Omega_b", "Omega_cdm", "Omega_nu_massive")
_CAMB_MAX_REDSHIFTS = 256
# As many cosmologies as Cobaya's samplers return to: dragging alternates between two.
_REMEMBERED = 4
_HIGHEST_K = 1000  # in 1/Mpc: there one run of CAMB takes half a minute
_SAME_REDSHIFT = 1e-4  # Cobaya merges redshifts that agree to five digits
# ell theta of the multipole that sets how far P(k) is needed, with theta at a bin's lower edge.
# J_4 reaches to far higher multipoles than J_0. With these, the power law beyond k_max costs KiDS
# and DES under 0.001 in chi-square (benchmarks/convergence.py), and CAMB's time grows as k_max.
_ELL_THETA = {"xi_plus": 0.25, "xi_minus": 2.0, "cosebis": 0.3}


def typical_ell(rows: Rows) -> Array:
    """For each row, the multipole of a band power that needs P(k) as far."""
    ell = rows.centre.copy()
    for statistic, ell_theta in _ELL_THETA.items():
        own = rows.statistic == statistic
        ell[own] = ell_theta / (rows.low[own] * ARCMINUTE)
    return ell


def default_k_max(rows: Rows, sources: Sources) -> float:
    """Far enough, in 1/Mpc, that a power law beyond it is good to about 0.1% in C_ell."""
    z = np.minimum(sources.mean_z[rows.bin1], sources.mean_z[rows.bin2])
    rough_distance = 4400 * z / (1 + 0.32 * z)
    typical_k = np.max(typical_ell(rows) / rough_distance)
    # CAMB's time grows as k_max. Past 50/Mpc, P(k) is near enough a power law for half the margin.
    return float(5 * max(min(np.ceil(2 * typical_k), 10), np.ceil(typical_k)))


class Spectra:
    """The model of some rows, and the requests and answers that feed it.

    `effects` and `index` are as for the model. `k_max` is in 1/Mpc. Without `nonlinear`, all is
    linear. With `theory_has_loops`, TATT's one-loop terms are asked for, and not computed here.
    """

    def __init__(
        self,
        rows: Rows,
        windows: Windows,
        tracer: Tracer,
        effects: Sequence[Effect] = (),
        index: Array | None = None,
        k_max: float | None = None,
        nonlinear: bool = True,
        theory_has_loops: bool = False,
    ) -> None:
        self.default_k_max = default_k_max(rows, tracer.redshifts)
        self.k_max = k_max or self.default_k_max
        if not k_max and self.k_max > _HIGHEST_K:
            raise InputError(
                f"{rows.scale(typical_ell(rows).argmax())} needs P(k) to k = {self.k_max:g}/Mpc, "
                f"past the limit of {_HIGHEST_K}. Cut those scales, or set `k_max` to accept a "
                "power law beyond it."
            )
        self.model = LensingModel(tracer, rows, windows, effects, index)
        self._universes: deque[tuple[Array, float, Universe]] = deque(maxlen=_REMEMBERED)
        self._nonlinear = nonlinear
        loops = "one_loop" in self.model.needs
        self._asks_loops = loops and theory_has_loops
        self._computes_loops = loops and not theory_has_loops
        self._asks_linear = "linear" in self.model.needs or self._computes_loops
        self._getters = SimpleNamespace(provider=None)
        self._z_power = tuple(self.model.grids.z_power.tolist())
        self._z_distance = tuple(self.model.grids.z_distance.tolist())
        self._z_last = self._z_distance[-1:]

    def requirements(self) -> dict[str, Any]:
        """Only what CLASS offers too, and no parameter that an input could shadow."""
        nonlinear = [False, True] if self._asks_linear else self._nonlinear
        requests: dict[str, Any] = {name: {"z": _TODAY} for name in ("Hubble", *_DENSITIES)}
        requests |= {
            "Pk_grid": {"z": self._z_power, "k_max": self.k_max, "nonlinear": nonlinear},
            "sigma8_z": {"z": self._z_power},
            "comoving_radial_distance": {"z": self._z_distance},
            "angular_diameter_distance": {"z": self._z_last},
        }
        return requests | ({"one_loop": None} if self._asks_loops else {})

    def predict(self, provider: Provider, params: Mapping[str, float]) -> Array:
        """Each row, for the theory's present cosmology and these nuisance parameters."""
        return self.model.predict(self._universe(provider), params)

    def _universe(self, provider: Provider) -> Universe:
        """While only nuisance parameters move, it is reused."""
        if provider is not self._getters.provider:
            # Cobaya's provider looks each one up afresh, which takes a twentieth of a step.
            getters = {
                f"get_{name}": getattr(provider, f"get_{name}") for name in self.requirements()
            }
            self._getters = SimpleNamespace(provider=provider, **getters)
        provider = self._getters
        k, z, table = provider.get_Pk_grid(nonlinear=self._nonlinear)
        # A theory hands out the very same table for as long as its own cache holds it.
        f_last = provider.get_angular_diameter_distance(self._z_last)[0] * (1 + self._z_last[0])
        for entry in self._universes:
            if entry[0] is table and entry[1] == f_last:
                return entry[2]
        omega_m = (
            provider.get_Omega_b(_TODAY)[0]
            + provider.get_Omega_cdm(_TODAY)[0]
            + provider.get_Omega_nu_massive(_TODAY)[0]
        )
        with np.errstate(all="ignore"):  # a wild cosmology gives NaN, and so ln L = -inf
            cosmology = Cosmology(
                provider.get_Hubble(_TODAY)[0],
                omega_m,
                provider.get_comoving_radial_distance(self._z_distance),
                f_last,
                k,
                self._own_rows(z, table),
                provider.get_sigma8_z(self._z_power),
                *self._linear_theory(provider),
            )
            universe = self.model.universe(cosmology)
        self._universes.appendleft((table, f_last, universe))
        return universe

    def _linear_theory(self, provider: Provider) -> tuple[tuple[Array, Array] | None, Array | None]:
        """`Cosmology.linear` and `Cosmology.one_loop`."""
        one_loop = provider.get_one_loop() if self._asks_loops else None
        if not self._asks_linear:
            return None, one_loop
        k, z, table = provider.get_Pk_grid(nonlinear=False)
        table = self._own_rows(z, table)
        return (k, table), one_loop_terms(k, table[0]) if self._computes_loops else one_loop

    def _own_rows(self, z: Array, table: Array) -> Array:
        """P at the redshifts that we asked for, from a table at the theory's redshifts `z`."""
        own = self.model.grids.z_power
        if z.tobytes() == own.tobytes():
            return table
        # CAMB adds other likelihoods' redshifts, which may lie too close for a spline.
        nearest = np.abs(z[:, None] - own).argmin(axis=0)
        if np.abs(z[nearest] - own).max() < _SAME_REDSHIFT:
            return table[nearest]
        # CLASS returns its own fine grid, in descending order.
        order = np.argsort(z)
        return np.exp(CubicSpline(np.log1p(z[order]), np.log(table[order]))(np.log1p(own)))

    def at(self, cosmology: Mapping[str, Any]) -> Array:
        """Each row for one cosmology, given under CAMB's names."""
        model = camb_model(cosmology, self.requirements())
        return self.predict(model.provider, {})


def camb_model(cosmology: Mapping[str, Any], requirements: Mapping[str, Any]) -> Model:
    """A Cobaya model that has computed `requirements` for one cosmology."""
    extra_args = dict(cosmology)
    params = {name: extra_args.pop(name) for name in ("omch2", "As", "sigma8") if name in cosmology}
    theory = {"camb": {"extra_args": extra_args, "path": "global"}}
    try:
        with NoLogging("CRITICAL"):
            info = {"params": params, "theory": theory, "likelihood": {"asks": _asks(requirements)}}
            model = build_model(info, stop_at_error=True)
            check_feedback(model)
            model.logposterior([])
    except (LoggedError, ValueError, TypeError, *_camb_errors()) as error:
        raise InputError(f"CAMB cannot compute the cosmology {dict(cosmology)}: {error}") from None
    return model


def rerun_theory(provider: Provider, requirements: Mapping[str, Any]) -> Provider:
    """The provider of a new model, whose theories have computed these at the same inputs."""
    old = provider.model
    names = [name for theory in old.theory.values() for name in theory.input_params]
    info = {
        "params": {name: provider.params[name] for name in names},
        "likelihood": {"asks": _asks(requirements)},
        "theory": {name: x | {"output_params": []} for name, x in old.info()["theory"].items()},
        "packages_path": old.info().get("packages_path"),
    }
    with NoLogging("WARNING"):
        model = build_model(with_plain_camb(info), stop_at_error=True)
    route_densities(model.likelihood["asks"])
    model.logposterior([])
    return model.provider


def _asks(requirements: Mapping[str, Any]) -> dict[str, Any]:
    """A likelihood that only makes requests."""
    return {"external": lambda _self: 0.0, "requires": copy.deepcopy(requirements)}


def route_densities(likelihood: Theory) -> None:
    """Make Cobaya treat Omega_b and Omega_cdm as the functions of z that we asked for.

    CLASS has parameters of the same names, and so may the user. Cobaya then fetches them as
    parameters, or never passes the request on.
    """
    request_as_products(likelihood, {name: {"z": _TODAY} for name in _DENSITIES}, beside="Hubble")


def _camb_errors() -> tuple[type[Exception], ...]:
    from camb.baseconfig import CAMBError, CAMBFortranError

    return CAMBError, CAMBFortranError


def check_merged_redshifts(provider: Provider) -> None:
    """CAMB fails at every point, and Cobaya hides why, if the likelihoods' lists do not merge."""
    z = merged_redshifts(provider)
    if len(z) > _CAMB_MAX_REDSHIFTS:
        raise InputError(
            f"the likelihoods together ask for P(k) at {len(z)} redshifts, and CAMB allows "
            f"{_CAMB_MAX_REDSHIFTS}. Let the other likelihoods ask for fewer."
        )
    if (close := np.diff(z) < 1e-12).any():
        raise InputError(
            f"the likelihoods ask for P(k) at two redshifts near {z[close.argmax()]:g} that differ "
            "by a rounding error, on which CAMB fails. Round the other likelihood's redshifts."
        )
