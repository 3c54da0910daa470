"""What happens at a point where the surrogate was never checked.

By default the real CAMB runs there. A sampler proposes many such points, nearly all far below the
posterior's peak. For those a guess, which is the surrogate's unchecked value, is enough to show
that they have no weight. To tell the two apart, `Guard` wraps a few methods of Cobaya's model.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from cobaya.model import LogPosterior, Model
from cobaya.sampler import Sampler
from cobaya.samplers.evaluate import Evaluate
from cobaya.samplers.mcmc import MCMC

from ..arrays import Array
from ..internals import calling_sampler
from ..likelihoods.base import Point
from .stored import Posterior

if TYPE_CHECKING:
    from .fast_camb import FastCAMB

# The tips of the checked region set the largest doubt, and there the paper's band powers err by
# up to 3%. That is harmless in chi-square, but not as a prediction. Under this they err by 0.4%.
_SURE = 0.25


class Guard:
    """Decides when `FastCAMB` may guess, and makes sure that no guess becomes a result."""

    def __init__(self, camb: "FastCAMB", posterior: Posterior) -> None:
        self._camb, self._posterior = camb, posterior
        self._model: Model = camb.provider.model
        self.is_guessing = self._watching = False
        self._asker: Sampler | None = None  # for whom a guess was made in this evaluation
        self._vetted: tuple[Sampler | None, bool] = (None, False)

    def install(self) -> None:
        """Put our methods in front of the model's own."""
        for name in _WRAPPED:
            setattr(self._model, name, getattr(self, name))

    @staticmethod
    def remove(model: Model) -> None:
        for name in _WRAPPED:
            vars(model).pop(name, None)

    @contextmanager
    def guessing(self) -> Iterator[None]:
        """Inside this block the surrogate answers everywhere."""
        before, self.is_guessing = self.is_guessing, True
        try:
            yield
        finally:
            self.is_guessing = before

    def precisely(self, point: Point) -> AbstractContextManager[None]:
        """Inside this block the real CAMB runs, unless the surrogate's predictions hold at `point`.

        Beyond reach, nuisance parameters may bring out a part of P(k) that training never felt.
        """
        if self.is_guessing:
            return nullcontext()
        with self.guessing():
            guess = Model.logposterior(self._model, point, return_derived=False)
        return self._camb.exactly() if self._is_beyond_reach(guess) else self._unless_sure(point)

    def _unless_sure(self, point: Point) -> AbstractContextManager[None]:
        # Above 1 the real CAMB runs anyway.
        return self._camb.exactly() if _SURE < self._camb.doubt(point) <= 1 else nullcontext()

    def allows_guess(self) -> bool:
        """Asked by `FastCAMB` at an unchecked point."""
        if self.is_guessing:
            return True
        self._asker = _sampler_of(Guard.logposterior) if self._watching else None
        return self._asker is not None

    def logposterior(self, *args: Any, **options: Any) -> Any:
        # `minimize` asks for its final result with `cached=False`.
        self._watching, self._asker = options.get("cached", True), None
        try:
            guess = Model.logposterior(self._model, *args, **options)
        finally:
            self._watching = False
        if (sampler := self._asker) is None:
            # Training bounds the error in chi-square only within reach.
            if (
                self.is_guessing
                or not self._is_beyond_reach(guess)
                or _sampler_of(Guard.logposterior)
            ):
                return guess
            with self._unless_sure(self._model.parameterization.sampled_params()):
                return Model.logposterior(self._model, *args, **options)
        if isinstance(guess, LogPosterior) and self._is_negligible(guess.logpost, sampler):
            # However unlikely a step to it is, it must not enter a Markov chain.
            return _excluded(guess) if isinstance(sampler, MCMC) else guess
        return Model.logposterior(self._model, *args, **options)

    def _is_beyond_reach(self, result: LogPosterior | dict[str, Any]) -> bool:
        ln_posterior = result["logpost"] if isinstance(result, dict) else result.logpost
        return -np.inf < ln_posterior < self._posterior.best - self._posterior.reach

    def _is_negligible(self, ln_posterior: float, sampler: Sampler) -> bool:
        if not self._is_as_trained(sampler):
            return False
        posterior, temperature = self._posterior, 1.0
        if isinstance(sampler, MCMC):
            temperature = sampler.temperature
            # A chain that is resumed in its burn-in must find its way by true values.
            if sampler.current_point.logpost < posterior.best - temperature * posterior.depth:
                return False
        return not ln_posterior > posterior.best - temperature * posterior.reach

    def _is_as_trained(self, sampler: Sampler) -> bool:
        """After `set_data`, the heights that training found mean nothing."""
        if self._vetted[0] is not sampler:
            with self.guessing():
                same = self._posterior.is_that_of(self._model)
            self._vetted = sampler, same
            if not same:
                self._camb.mpi_warning(
                    "The posterior has changed since training, so every unchecked point runs the "
                    "real CAMB. Build a new model, with the `data` option, to train for it."
                )
        return self._vetted[1]

    def get_valid_point(self, *args: Any, **options: Any) -> tuple[Array, Any]:
        """A chain that would start far away starts at a draw from the posterior.

        Its burn-in would otherwise need the real CAMB at every step.
        """
        sampler, posterior = calling_sampler(Guard.get_valid_point), self._posterior
        if not (isinstance(sampler, MCMC) and self._is_as_trained(sampler)):
            return Model.get_valid_point(self._model, *args, **options)
        with self.guessing():
            point, result = Model.get_valid_point(self._model, *args, **options)
        lowest = posterior.best - sampler.temperature * posterior.reach
        if result.logpost > lowest:
            result = Model.logposterior(self._model, point)
        if not result.logpost > lowest:
            self._camb.log.info("`ref` is far from the posterior, so the chain starts inside it.")
            point = np.random.default_rng(options.get("random_state")).choice(posterior.draws)
            result = Model.logposterior(self._model, point)
        return point, result

    def measure_and_set_speeds(self, *args: Any, **options: Any) -> None:
        with self.guessing():
            Model.measure_and_set_speeds(self._model, *args, **options)

    def get_param_blocking_for_sampler(self, split_fast_slow: bool = False, **options: Any) -> Any:
        """Give the matter density and the amplitude a block of their own.

        Behind a surrogate all cosmological parameters cost the same. Lensing leaves those two on
        a curved ridge, which a chain follows many times faster if it moves them together.
        """
        model, true_dependence = self._model, self._model.sampled_dependence
        model.sampled_dependence = self._camb.ridge_dependence()
        try:
            blocks, factors = Model.get_param_blocking_for_sampler(model, False, **options)
            # Asked to split one block, the model raises. Given one, `mcmc` turns dragging off.
            if split_fast_slow and len(blocks) > 1:
                return Model.get_param_blocking_for_sampler(model, True, **options)
            return blocks, factors
        finally:
            model.sampled_dependence = true_dependence


_WRAPPED = (
    "logposterior",
    "get_valid_point",
    "measure_and_set_speeds",
    "get_param_blocking_for_sampler",
)


def _sampler_of(method: Callable[..., Any]) -> Sampler | None:
    """The sampler that is calling, unless it is `evaluate`, whose every value is a result."""
    sampler = calling_sampler(method)
    return None if isinstance(sampler, Evaluate) else sampler


def _excluded(result: LogPosterior) -> LogPosterior:
    return LogPosterior(logpriors=result.logpriors, loglikes=[-np.inf] * len(result.loglikes))
