"""Cobaya's `mcmc`, opened up for steps of another kind.

This is the one file in `samplers` that uses private or undocumented names of Cobaya.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from cobaya import mpi
from cobaya.model import LogPosterior
from cobaya.samplers.mcmc import MCMC

from ..arrays import Array
from ..chain_files import drop_unfinished_line


class OpenMCMC(MCMC):
    """Each step of the chain is `step`, which may call Cobaya's own `standard_step`."""

    _at_resume_prefer_new = [*MCMC._at_resume_prefer_new, "effective_samples", "search_prior"]  # noqa: RUF012

    get_new_sample: Callable[[], bool]

    def initialize(self) -> None:
        if self.output.is_resuming():
            drop_unfinished_line(Path(self.output.prepare_collection(name=str(mpi.rank() + 1))[0]))
        super().initialize()
        if self.n():
            # With a `seed`, a resumed chain would make the same independent draws again.
            entropy = [self.random_state.integers(2**63), self.n()]
            self.random_state.bit_generator.state = np.random.PCG64(entropy).state
        self.standard_step = self.get_new_sample
        self.get_new_sample = self.step
        self._standard_thinning = self.current_point.output_thin

    def step(self) -> bool:
        """Returns whether it was accepted."""
        return self.standard_step()

    def evaluate(self, point: Array) -> LogPosterior:
        """The model at a proposal. FastCAMB's guard sees that a chain is asking."""
        return self.model.logposterior(point, _no_check=True)

    def conclude(self, accepted: bool, point: Array, result: LogPosterior, far: bool) -> None:
        """End a step. The rejection of a `far` one does not count towards `max_tries`."""
        if far and not accepted and result.logprior > -np.inf:
            self._prior_rejections += 1
        self.process_accept_or_reject(accepted, point, result)

    def thin_as_standard(self, standard: bool) -> None:
        """Cobaya thins a chain that oversamples, which would waste independent steps."""
        self.current_point.output_thin = self._standard_thinning if standard else 1

    @property
    def periodic(self) -> Array:
        """For each sampled parameter, whether it wraps around."""
        return np.isin(np.arange(self.model.prior.d()), self.model.prior._periodic_bounds)

    @property
    def slow_share(self) -> float:
        """The share of Cobaya's own steps that move its slowest parameters."""
        if self.drag:
            return 1.0
        factors = np.array(self.oversampling_factors)
        steps = factors * [len(block) for block in self.blocks]
        return float(steps[factors == factors.min()].sum() / steps.sum())
