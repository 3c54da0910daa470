"""CAMB with a surrogate in front."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from cobaya.theories.camb.camb import CAMB
from cobaya.theory import Provider, Theory
from threadpoolctl import threadpool_limits

from ..arrays import Array
from ..errors import InputError
from ..internals import (
    current_run,
    is_computing_a_likelihood,
    records_version,
    resumed_unless_changed,
)
from ..likelihoods.base import Point, ending_the_run
from ..models import start_components
from ..runs import Run
from .camb_internals import OpenCAMB, State
from .finding import surrogate_for
from .guard import Guard
from .surrogate import CambSurrogate

# The options of Cobaya's `camb` that a surrogate can stand in for.
_UNDERSTOOD = (
    *("extra_args", "renames", "path", "ignore_obsolete"),
    *("version", "speed", "stop_at_error", "params"),
)
# The parameters that lensing leaves on a curved ridge.
_RIDGE = frozenset({"omch2", "As", "sigma8"})


@resumed_unless_changed("extra_args", "tolerance", "reach")
class FastCAMB(OpenCAMB):
    r"""CAMB \cite{Lewis:1999bs,Howlett:2012mh} behind a surrogate that trains and checks itself.

    On the first run it learns what the likelihoods ask of CAMB, where their posterior lies.
    """

    tolerance: float | None
    reach: float
    max_runs: int | None

    has_version = records_version

    def initialize(self) -> None:
        super().initialize()
        self.surrogate: CambSurrogate | None = None
        self._guard: Guard | None = None
        self._draws: Array | None = None
        self._name_of_surrogate = ""
        self._purpose = current_run()
        if not self._purpose.real_camb:
            with ending_the_run(self.log):
                self._check_options()

    def _check_options(self) -> None:
        """An option of `camb` that we do not know may make its results depend on anything."""
        changed = ["requires"] if self.depends_on_others else []
        for name, default in CAMB.get_defaults().items():
            if name not in _UNDERSTOOD and (getattr(self, name) or None) != (default or None):
                changed.append(name)
        if changed:
            raise InputError(f"FastCAMB cannot learn with `{changed[0]}`. Use `camb` for it.")

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        # Training evaluates the user's own model, so components that come later cannot wait.
        start_components(provider)
        Guard.remove(provider.model)  # `add_requirements` comes here again
        self.surrogate = self._guard = self._draws = None
        if self._purpose.real_camb:
            return
        # Threads only slow down matrices this small, and would change their rounding.
        threadpool_limits(1, user_api="blas")
        with ending_the_run(self.log):
            stored = surrogate_for(self, self._purpose)
        self._purpose = Run()
        if stored:
            self.surrogate, self._name_of_surrogate = stored.surrogate, stored.name
            self._draws = stored.posterior.draws
            self._guard = Guard(self, stored.posterior)
            self._guard.install()
        self._answer_as_usual()

    @property
    def draws(self) -> Array | None:
        """Training's draws from the posterior, points by sampled parameters.

        None without a surrogate. They are correlated, and some repeat: learn from them, but do
        not report them.
        """
        return self._draws

    def _answer_as_usual(self) -> None:
        if self.surrogate:
            self.answer_with(self.surrogate.answer, self.surrogate.layout)
        else:
            self.answer_with(None, None)

    def ridge_dependence(self) -> dict[str, list[Theory]]:
        """The model's `sampled_dependence`, as if all but the density and amplitude were slow."""
        model, transfers = self.provider.model, self.transfers
        dependence = dict(model.sampled_dependence)
        for name, inputs in model.parameterization.sampled_input_dependence().items():
            if self in dependence[name]:
                dependence[name] = [c for c in dependence[name] if c is not transfers]
                if _RIDGE.isdisjoint(map(self.translate_param, [name, *inputs])):
                    dependence[name].append(transfers)
        return dependence

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """Inside this block the model runs the real CAMB."""
        if not self.answer:
            yield
            return
        self.answer_with(None, None)
        try:
            yield
        finally:
            self._answer_as_usual()

    def guessing(self) -> AbstractContextManager[None]:
        """Inside this block the surrogate answers everywhere, also where it was never checked.

        It is for searching. Compute whatever you keep again, outside the block.
        """
        return self._guard.guessing() if self._guard else nullcontext()

    def precisely(self, point: Point) -> AbstractContextManager[None]:
        """Inside this block the theory at `point` is fit to be shown, as a prediction is."""
        return self._guard.precisely(point) if self._guard else nullcontext()

    def get_Pk_grid(self, *args: Any, **options: Any) -> Any:
        """As `camb`'s. Outside a likelihood it comes from the real CAMB."""
        with self._fit_for_the_caller():
            return super().get_Pk_grid(*args, **options)

    def get_Pk_interpolator(self, *args: Any, **options: Any) -> Any:
        """As `camb`'s. Outside a likelihood it comes from the real CAMB."""
        with self._fit_for_the_caller():
            return super().get_Pk_interpolator(*args, **options)

    def _fit_for_the_caller(self) -> AbstractContextManager[None]:
        """Training checks P(k) only where the likelihoods feel it. Elsewhere it can be far off."""
        if not self._guard or self._guard.is_guessing or is_computing_a_likelihood():
            return nullcontext()
        return self.real_results()

    def doubt(self, point: Point) -> float:
        """The surrogate's uncertainty at these sampled parameters. Up to 1, it is checked there."""
        if not (self.surrogate and self.answer):
            return 0.0
        return self.surrogate.doubt(self.provider.model.parameterization.to_input(point))

    def may_guess(self, state: State) -> bool:
        """Whether the surrogate may fill `state`, at a point where it was never checked."""
        if not (self._guard and self._guard.allows_guess()):
            return False
        # With one parameter too many, Cobaya's cache never hands this state out again.
        state["params"] = state["params"] | {"guessed": True}
        return True

    def get_version(self) -> str:
        """CAMB's, and the name of the surrogate."""
        return super().get_version() + (f"+{self._name_of_surrogate}" if self.surrogate else "")

    @classmethod
    def is_installed(cls, reload: bool = False, **options: Any) -> bool:
        """pip's CAMB will do, so `cobaya-install` need not compile another."""
        return super().is_installed(reload, **options) or super().is_installed(
            False, **options | {"path": "global"}
        )
