"""Cobaya's CAMB, opened up so that something else can answer in its place.

This is the one file in `theories` that uses private or undocumented names of Cobaya's CAMB class.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
from cobaya.theories.camb.camb import CAMB, CambTransfers, Collector
from cobaya.theory import Provider, Theory
from cobaya.tools import Pool1D, Pool2D

from ..arrays import Array
from ..errors import InputError
from ..internals import dependents, forget_results
from ..likelihoods.base import ending_the_run
from ..physics.one_loop import one_loop_terms
from .interpolator import QuickInterpolator
from .products import GROWTH, LINEAR, ONE_LOOP, SPECTRA, Layout, Product

if TYPE_CHECKING:
    from camb import CAMBdata

State = dict[Any, Any]
"""Where a Cobaya component keeps its results for one point."""

Answer = Callable[[State, dict[str, float]], bool | None]
"""Fills a state for CAMB's inputs. Returns False where CAMB fails, and None to ask CAMB itself."""


class _Transfers(CambTransfers):
    """Holds the slow parameters as usual, but behind an answer computes only when asked."""

    def calculate(self, state: State, want_derived: bool = True, **params: float) -> bool | None:
        return None if self.cobaya_camb.answer else super().calculate(state, want_derived, **params)

    def get_CAMB_transfers(self) -> Any:
        state = self.current_state
        if "results" not in state and super().calculate(state, **state["params"]) is False:
            raise self.camb.baseconfig.CAMBError("no transfer functions")
        return state["results"]


class OpenCAMB(CAMB):
    """CAMB with a place for an `Answer` in front of it, and with the product `one_loop`."""

    def initialize(self) -> None:
        super().initialize()
        self.answer: Answer | None = None

    def get_helper_theories(self) -> dict[str, Theory]:
        options = {"stop_at_error": self.stop_at_error}
        self._camb_transfers = _Transfers(self, "camb.transfers", options, timing=self.timer)
        self._camb_transfers.requires = self._transfer_requires
        return {"camb.transfers": self._camb_transfers}

    @property
    def transfers(self) -> Theory:
        """The component that computes the transfer functions."""
        return self._camb_transfers

    @property
    def slow_inputs(self) -> list[str]:
        """The inputs that need new transfer functions. The rest are `input_params`."""
        return list(self._camb_transfers.input_params)

    @property
    def depends_on_others(self) -> bool:
        """Whether the input has given it `requires`."""
        return bool(self.requires or self._transfer_requires)

    @property
    def computes_cmb(self) -> bool:
        """Whether any angular spectra were requested."""
        return self.extra_attrs["WantCls"]

    @property
    def settings(self) -> list[Any]:
        """All that its results depend on, but for its inputs and CAMB's code.

        First come `extra_args`, and then the switches that say what CAMB must compute.
        """
        own = [self.extra_args, self.extra_attrs, self.initial_power_args, self.nonlin_args]
        return [*own, self.camb.config.AccuracyTarget, self.renames]

    def must_provide(self, **requirements: Any) -> dict[str, Any]:
        if ONE_LOOP in requirements:
            del requirements[ONE_LOOP]
            self.collectors[ONE_LOOP] = Collector(method=_one_loop_of)
            self.add_to_redshifts([0.0])
            self.needs_perts = True
        return super().must_provide(**requirements)

    def get_one_loop(self) -> Array:
        """TATT's one-loop terms at z = 0, as `physics.one_loop.one_loop_terms` gives them.

        Request them with `{"one_loop": None}`. They come from the linear spectrum up to the
        highest `k_max` of the other requests.
        """
        return self.current_state[ONE_LOOP]

    def get_Pk_interpolator(self, *args: Any, **options: Any) -> QuickInterpolator:
        """Cobaya's interpolator, with the same arguments and values, but quicker."""
        plain = super().get_Pk_interpolator(*args, **options)
        # The state holds `plain` for as long as it holds this entry, so the id is no other's.
        return self.current_state.setdefault(("quick", id(plain)), QuickInterpolator.of(plain))

    @contextmanager
    def real_results(self) -> Iterator[None]:
        """Inside this block the getters read the real CAMB's results for the present point."""
        state = self.current_state
        if "grids" in state and "real" not in state:
            fast = {name: state["params"][name] for name in self.input_params}
            if super().calculate(real := {"params": fast}, False, **fast) is False:
                raise InputError("CAMB fails at the parameters that were last evaluated")
            state["real"] = real
        self._current_state = state.get("real", state)
        try:
            yield
        finally:
            self._current_state = state

    def derive(self, name: str) -> None:
        """Compute this derived parameter too, although no one has requested it."""
        if name not in self.derived_extra:
            self.derived_extra.append(name)

    def layout(self) -> Layout:
        """Of all that has been requested."""
        products = [p for key in self.collectors for p in self._products_of(key)]
        outputs = map(self.translate_param, self.output_params)
        return Layout.of(products, {*outputs, *self.derived_extra})

    def _products_of(self, key: str | tuple[Any, ...]) -> list[Product]:
        kind, collector = key if isinstance(key, str) else key[0], self.collectors[key]
        if kind in SPECTRA:
            lmax = self.extra_args["lmax"]
            parts, cross = collector.kwargs["spectra"], self._needs_lensing_cross
            return [Product.of_cmb(kind, part, lmax, cross) for part in parts]
        if kind == "Pk_grid":
            z = self.z_pool_for_perturbations.values.tolist()
            return [Product.of_power(key, z, self.extra_args["kmax"])]
        if kind == ONE_LOOP:
            return [Product.of_one_loop()]
        if kind == "sigma_R":
            z, radii = (self.requested()[key][name].tolist() for name in ("z", "R"))
            return [Product(key, (len(z), len(radii)), z=z, other=radii)]
        if kind in GROWTH:
            z = self.z_pool_for_perturbations.values.tolist()
        elif collector is not None and collector.z_pool is not None:
            z = collector.z_pool.values.tolist()
        else:
            raise InputError(f"FastCAMB cannot learn the product {kind!r}. Use `camb` for it.")
        return [Product(key, (len(z),), z=z)]

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        self.answer_with(None, None)

    def answer_with(self, answer: Answer | None, layout: Layout | None) -> None:
        """Put `answer` in front of CAMB, and make the whole model forget its cached results."""
        self.answer = answer
        self._grids = {product.key: product.z for product in layout.products} if layout else {}
        self._indices: dict[Any, Array] = {}
        self._outputs = [(name, self.translate_param(name)) for name in self.output_params]
        for component in self.provider.model.components:
            if component is not self._camb_transfers:  # it only ever holds the real CAMB's
                forget_results(component)

    def calculate(self, state: State, want_derived: bool = True, **params: float) -> bool | None:
        if self.answer:
            found = self.answer(state, self._camb_transfers.current_state["params"] | params)
            if found:
                if want_derived:
                    derived = state["derived_extra"]
                    state["derived"] = {name: derived[known] for name, known in self._outputs}
                state["grids"] = self._grids
                return True
            if found is False:
                return False
            # Those that depend on us may hold results from a guess at this very point.
            for component in dependents(self):
                forget_results(component)
        return super().calculate(state, want_derived, **params)

    def takes(self, slow: dict[str, float]) -> bool:
        """Whether CAMB takes these values of `slow_inputs`. This runs no calculation."""
        try:
            return bool(self.set(slow, {"params": slow}))
        except ValueError:
            if self.stop_at_error:
                raise
            return False

    @cached_property
    def _dark_energy(self) -> tuple[Any, dict[str, str], dict[str, Any]]:
        """CAMB's model of dark energy, our inputs to it by CAMB's names, and its `extra_args`."""
        params = self.camb.CAMBparams()
        params.set_classes(dark_energy_model=self.extra_args.get("dark_energy_model"))
        model = params.DarkEnergy.copy()
        known = signature(model.set_params).parameters
        names = {self.translate_param(name): name for name in self.slow_inputs}
        inputs = {key: name for key, name in names.items() if key in known}
        return model, inputs, {key: x for key, x in self.extra_args.items() if key in known}

    def takes_dark_energy(self, inputs: Mapping[str, float]) -> bool:
        """The part of `takes` that refuses w + wa > 0, in a thirtieth of the time."""
        model, names, fixed = self._dark_energy
        try:
            if names:
                model.set_params(**fixed, **{key: inputs[name] for key, name in names.items()})
        except (ValueError, self.camb.baseconfig.CAMBError):
            return False
        return True

    def run_camb(self, inputs: Mapping[str, float], layout: Layout) -> dict[str, Array]:
        """The record of one run of the real CAMB, which is empty if it fails."""
        slow, fast = (
            {p: inputs[p] for p in names} for names in (self.slow_inputs, self.input_params)
        )
        state: State = {"params": fast}
        if not self._camb_transfers.check_cache_and_compute(slow):
            return {}
        try:
            if super().calculate(state, True, **fast) is False:
                return {}
        except (ValueError, self.camb.baseconfig.CAMBFortranError):
            return {}
        if len(layout.recorded) > len(layout.products):
            state[LINEAR] = _linear_of(self._camb_transfers.get_CAMB_transfers()[1])
        derived = {self.translate_param(name): x for name, x in state["derived"].items()}
        return layout.record(state, derived | state["derived_extra"])

    def _get_z_dependent(self, quantity: str, z: Any, _pool: object = None) -> Array:
        """Cobaya's version searches for the redshifts on every call, at half the cost of a step."""
        state = self._current_state
        if "grids" not in state:
            return super()._get_z_dependent(quantity, z)
        key = (quantity, z if type(z) is tuple else np.asarray(z).tobytes())
        if (indices := self._indices.get(key)) is None:
            try:
                indices = self._indices[key] = Pool1D(self._grids[quantity]).find_indices(z)
            except (KeyError, ValueError):
                with ending_the_run(self.log):
                    raise InputError(f"{quantity} was not requested at z = {z}") from None
        return state[quantity][indices]

    def _get_z_pair_dependent(self, quantity: str, z_pairs: Any, inv_value: float = 0) -> Array:
        state = self._current_state
        if "grids" not in state:
            return super()._get_z_pair_dependent(quantity, z_pairs, inv_value)
        pairs = np.array(z_pairs, ndmin=2)
        ordered = pairs[:, 0] <= pairs[:, 1]
        result = np.full(len(pairs), inv_value, dtype=float)
        result[ordered] = state[quantity][
            Pool2D(self._grids[quantity]).find_indices(pairs[ordered])
        ]
        return result


def _linear_of(results: "CAMBdata") -> tuple[Array, Array, Array]:
    """k, z and the linear P(k), as `Pk_grid` has them."""
    return results.get_linear_matter_power_spectrum(hubble_units=False, k_hunit=False)


def _one_loop_of(results: "CAMBdata") -> Array:
    k, _, linear = _linear_of(results)
    return one_loop_terms(k, linear[0])  # redshifts rise from zero
