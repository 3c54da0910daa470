"""Cobaya's Markov chain, with learnt proposals and a rule that counts effective samples."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml
from cobaya import mpi
from cobaya.output import Output

from .. import __version__, cache, settings
from ..arrays import Array
from ..atomic import replacing
from ..chain_files import file_of
from ..chains import BURN_IN
from ..exploring import shared
from ..likelihoods.base import ending_the_run
from ..models import fast_camb
from ..progress import progress_bar
from ..proposals.blend import Samples, widened
from .adaptation import Adaptation
from .effective import effective_samples
from .evidence import NoEvidence, bridge, prior_mass
from .mcmc_internals import OpenMCMC
from .moves import FIRST_SHARES, INDEPENDENT, STANDARD, Moves, Record, step_shares
from .schedule import Progress
from .search import is_cheap, search

_LEARNT, _LOG_Z = "learnt.npz", "logZ"
_FEWEST_EACH = 2  # effective samples for each parameter, and as many again, for a first fit
_FEWEST_FOR_EVIDENCE = 100  # effective samples: with fewer, the blocks of its error are too short
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left{postfix}"


class FastMCMC(OpenMCMC):
    """Cobaya's `mcmc`, with proposals that are learnt from the posterior itself.

    A run sets `effective_samples_reached`, and `logZ` and `logZstd`, which are NaN if it cannot.
    """

    effective_samples: int
    search_prior: bool | None
    learn_proposal: bool
    Rminus1_stop: float

    def initialize(self) -> None:
        with ending_the_run(self.log):
            self.effective_samples = settings.count(self.effective_samples, "effective_samples", 0)
            if self.search_prior is not None:
                settings.flag(self.search_prior, "search_prior")
        super().initialize()
        self.logZ = self.logZstd = self.effective_samples_reached = np.nan
        self._moves: Moves | None = None
        self._record = Record(self.model.prior.d())
        self._pairs: list[tuple[float, float]] = []  # as `bridge` takes them
        self._next_check = self._trials = 0
        self._learns = self.learn_proposal

    def run(self) -> None:
        if not self._restore() and not self.converged:
            self._begin()
        if not self.converged and self.output and mpi.is_main_process():
            file_of(self.output, _LOG_Z).unlink(missing_ok=True)
        # A chain has nothing to teach until it is as long as the first draws.
        wait = (
            int(self._first_draws.effective / mpi.size())
            if self._first_draws and not self.n()
            else 0
        )
        self._next_check = self.n() + max(wait, self.learn_every.value)
        with progress_bar("Sampling", initial=self.n(), bar_format=_BAR) as self._bar:
            super().run()
        self._save()
        counts = effective_samples(*self._kept()[:2], self.model.prior.d())
        self.effective_samples_reached = mpi.share(counts.min())
        self.mpi_info(
            "The chain has %.0f effective samples. Learning and sampling took %d trial points.",
            self.effective_samples_reached,
            sum(mpi.allgather(self._trials)),
        )
        self._write_evidence()

    def step(self) -> bool:
        self._trials += 1
        start = self.current_point.values
        kind = next(self._moves.kinds) if self._moves else STANDARD
        accepted = self.standard_step() if kind == STANDARD else self._learnt_step(kind)
        self._record.note(kind, accepted, self.current_point.values - start)
        if accepted and self._bar.total:
            self._bar.update(min(self.n(), self._bar.total) - self._bar.n)
        return accepted

    def _learnt_step(self, kind: int) -> bool:
        assert self._moves
        trial, ln_here, ln_there = self._moves.propose(kind, self.current_point.values)
        result = self.evaluate(trial)
        old = self.current_point.logpost / self.temperature - ln_here
        new = result.logpost / self.temperature - ln_there
        if not new < np.inf:  # NaN too
            new = -np.inf
        if kind == INDEPENDENT:
            self._pairs.append((old, new))
        accepted = self.random_state.standard_exponential() > old - new
        self.conclude(accepted, trial, result, far=kind == INDEPENDENT)
        return accepted

    def _begin(self) -> None:
        """Learn from draws of the posterior, if there are any before the chain has started."""
        model, start = self.model, self.current_point
        rng = np.random.default_rng(mpi.share(self.random_state.integers(2**63)))
        draws, first, source = None, None, "a search of the whole prior"
        if camb := fast_camb(model):
            draws, source = camb.draws, "FastCAMB's training"
        elif is_cheap(model, start.values) if self.search_prior is None else self.search_prior:
            draws = search(model, mpi.share(start.values), rng)
        if draws is not None:
            self.mpi_info("Learning the proposal from the %d draws of %s.", len(draws), source)
            first = widened(draws, self._ln_densities, *self._ranges, rng)
        if not first:
            self.mpi_info("The proposal will be learnt from the chain, which starts as `mcmc`'s.")
            return
        if not self.n():
            point = self.random_state.choice(first.points, p=first.weights / first.weights.sum())
            start.add(point, self.evaluate(point))
        self._adopt(Adaptation(first, None, 0, FIRST_SHARES))

    def _ln_densities(self, points: Array) -> Array:
        """Of the density that the chain samples. All ranks must call this together."""
        self._trials += len(points[mpi.rank() :: mpi.size()])
        return np.array([x.logpost for x in shared(self.evaluate, points)]) / self.temperature

    @property
    def _first_draws(self) -> Samples | None:
        return self._moves.adaptation.first if self._moves else None

    @property
    def _ranges(self) -> tuple[Array, Array]:
        return self.model.prior.bounds(), self.periodic

    def _adopt(self, adaptation: Adaptation) -> None:
        self._moves = Moves(adaptation, *self._ranges, self.random_state)
        self._record, self._pairs = Record(self.model.prior.d()), []
        standard = adaptation.shares[STANDARD]
        self.thin_as_standard(standard * self.slow_share > 1 - standard)

    def check_ready(self) -> bool:
        """Checks grow rarer as the chain grows, or they would take longer than its steps."""
        return self.n() >= self._next_check

    def check_convergence_and_learn_proposal(self) -> None:
        self.model.dump_timing()
        rows = sum(mpi.allgather(self.n()))
        kept, weights, ln_p = self._kept()
        counts = effective_samples(kept, weights, self.model.prior.d())
        worst = self._names[counts.argmin()]
        self.mpi_info(
            "Effective samples: %.0f of %d, for %s.", counts.min(), self.effective_samples, worst
        )
        progress = Progress(
            rows,
            self._moves.adaptation.rows if self._moves else 0,
            counts.min() / max(self.effective_samples, 1),
            rows / mpi.size() / self.max_samples,
        )
        self._check_r_minus_1(progress.may_stop)
        progress = progress._replace(share_of_r_minus_1=self.Rminus1_stop / self.Rminus1_last)

        self.learn_proposal = self._learns and progress.is_learning  # Cobaya's covariance too
        d = self.model.prior.d()
        effective = float(np.median(counts[:d]))
        ready = self._moves or effective >= _FEWEST_EACH * (d + 1)
        if self.learn_proposal and ready and progress.has_doubled:
            self._learn(Samples(kept[:, :d], weights, ln_p, effective), rows)
        self._save()
        self._next_check = max(int(progress.growth * self.n()), self.n() + self.learn_every.value)
        self._bar.total = max(self._next_check, int(self.n() / progress.done))
        self._bar.set_postfix_str(f"{counts.min():.0f} effective samples", refresh=False)

    def _check_r_minus_1(self, may_stop: bool) -> None:
        """Cobaya's own check, which writes the checkpoint."""
        self.collection.out_update()
        wanted, self.Rminus1_stop = self.Rminus1_stop, self.Rminus1_stop if may_stop else 0
        try:
            super().check_convergence_and_learn_proposal()
        finally:
            self.Rminus1_stop = wanted

    @property
    def _names(self) -> list[str]:
        return [*self.collection.sampled_params, *self.collection.derived_params]

    def _kept(self) -> tuple[Array, Array, Array]:
        """All ranks' samples after the burn-in: rows by `_names`, weights, and ln density."""
        own = self.collection[["weight", "minuslogpost", *self._names]].to_numpy(float)
        table = np.vstack(mpi.allgather(own[round(BURN_IN * len(own)) :]))
        return table[:, 2:], table[:, 0], -table[:, 1]

    def _learn(self, chain: Samples, rows: int) -> None:
        # With first draws the model is cheap, and its blocks differ little in speed.
        cost = 1.0 if self._first_draws else self.slow_share
        shares = step_shares(mpi.allgather(self._record), chain.points.var(axis=0), cost)
        self._adopt(Adaptation(self._first_draws, chain, rows, shares))
        self.mpi_info(
            "Learnt a new proposal. It makes %.0f%% of the steps.", 100 - 100 * shares[STANDARD]
        )

    def _all_pairs(self) -> Array:
        return np.vstack(mpi.allgather(np.reshape(self._pairs, (-1, 2))))

    def _save(self) -> None:
        pairs = self._all_pairs()
        if self._moves and self.output and mpi.is_main_process():
            arrays = self._moves.adaptation.to_arrays() | {"pairs": pairs}
            cache.write(file_of(self.output, _LEARNT), arrays)

    def _restore(self) -> bool:
        """Go on with the steps that a resumed chain was taking, if it had learnt any."""
        reads = self.output.is_resuming() and mpi.is_main_process()
        if not (arrays := mpi.share(cache.load(file_of(self.output, _LEARNT)) if reads else None)):
            return False
        self._adopt(Adaptation.from_arrays(arrays))
        self._pairs = list(map(tuple, np.array_split(arrays["pairs"], mpi.size())[mpi.rank()]))
        return True

    def _write_evidence(self) -> None:
        pairs = self._all_pairs()
        if mpi.is_main_process():
            try:
                self.logZ, self.logZstd = self._evidence(pairs)
            except NoEvidence as reason:
                self.log.warning("There is no ln Z, since %s.", reason)
            else:
                self.log.info("ln Z = %.3f +- %.3f, for the modes found.", self.logZ, self.logZstd)
                if self.output:
                    with replacing(file_of(self.output, _LOG_Z)) as path:
                        path.write_text(yaml.safe_dump(self._evidence_entries()), encoding="utf-8")
        self.logZ, self.logZstd = mpi.share((self.logZ, self.logZstd))

    def _evidence(self, pairs: Array) -> tuple[float, float]:
        if self.temperature != 1:
            raise NoEvidence("the chain has a `temperature`")
        if (effective := self.effective_samples_reached) < _FEWEST_FOR_EVIDENCE:
            raise NoEvidence(f"the chain has only {effective:.0f} effective samples")
        total, mass = bridge(pairs), prior_mass(self.model, np.random.default_rng(len(pairs)))
        if self.model.prior.external:
            self.log.info("For ln Z the prior is normalised. Its ln integral was %.3f.", mass.value)
        if not self._first_draws:
            self.log.info("The prior was not searched, so a separate mode would be missing.")
        return total.value - mass.value, float(np.hypot(total.error, mass.error))

    def _evidence_entries(self) -> dict[str, float]:
        return {"logZ": self.logZ, "logZstd": self.logZstd}

    def products(self, *args: Any, **options: Any) -> dict[str, Any]:
        """Those of `mcmc`, with `logZ` and `logZstd`."""
        return super().products(*args, **options) | self._evidence_entries()

    def converge_info_changed(self, old_info: Mapping, new_info: Mapping) -> bool:
        longer = old_info.get("effective_samples") != new_info.get("effective_samples")
        return longer or super().converge_info_changed(old_info, new_info)

    @classmethod
    def output_files_regexps(cls, output: Output, info: Any = None, minimal: bool = False) -> list:
        """The files that `--force` deletes."""
        own = [re.compile(f"{output.prefix_regexp_str}{re.escape(x)}$") for x in (_LEARNT, _LOG_Z)]
        found = super().output_files_regexps(output, info, minimal)
        return found if minimal else found + [(pattern, None) for pattern in own]

    @classmethod
    def get_version(cls) -> str:
        return __version__
