"""The purpose for which a model is built: a new chain, a resumed one, `post`, or no chain."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from cobaya import mpi
from cobaya.output import Output, OutputReadOnly
from cobaya.tools import deepcopy_where_possible


def is_copula(options: Mapping[str, Any]) -> bool:
    """Whether a likelihood's options, with their defaults, are those of a `CopulaLikelihood`.

    A chain's record need not name the class, so a model's likelihoods are told in this way too.
    """
    return {"survey", "convention"} <= options.keys()


@dataclass(frozen=True)
class Run:
    """The purpose for which a model is being built."""

    earlier: OutputReadOnly | None = None  # the chain that is resumed, post-processed or read
    output: Output | None = None  # the chain that will be written
    must_match: bool = False  # new samples will join the earlier ones
    given: Mapping[str, Any] | None = None  # the user's input to `cobaya.run`
    real_camb: bool = False  # FastCAMB must use no surrogate
    is_post: bool = False  # the earlier chain is reweighted, and not continued
    # In `post`: the derived columns of the likelihoods that stay, and of those that are removed.
    kept_columns: Collection[str] = ()
    orphaned_columns: Collection[str] = ()
    # In `post`: the new chain's whole `prior:` block. The model has only what is added to it.
    priors: Mapping[str, Any] | None = None

    def recorded_likelihoods(self) -> dict[str, Mapping[str, Any]]:
        """The earlier chain's blocks of options, by name, as they were before this run."""
        record = self.earlier.get_updated_info(use_cache=True) if self.earlier else None
        blocks = (record or {}).get("likelihood") or {}
        return {name: block for name, block in blocks.items() if isinstance(block, Mapping)}

    def recorded_copulas(self) -> dict[str, Mapping[str, Any]]:
        """Those that are of `CopulaLikelihood` or a subclass."""
        blocks = self.recorded_likelihoods().items()
        return {name: x for name, x in blocks if is_copula(x)}

    def restore_record(self) -> None:
        """Undo Cobaya's rewriting of a resumed chain's settings, which precedes our checks."""
        if self.output and self.output.is_resuming() and mpi.is_main_process():
            recorded = self.output.get_updated_info(use_cache=True)
            given = deepcopy_where_possible(self.given or {})
            for kind in ("likelihood", "theory"):  # the blocks in which options may differ
                for name, block in (given.get(kind) or {}).items():
                    if isinstance(block, dict):
                        then = (recorded.get(kind) or {}).get(name) or {}
                        block |= {key: then[key] for key in block if key in then}
            self.output.check_and_dump_info(given, recorded, check_compatible=False)


_declared: ContextVar[Run] = ContextVar("run")


@contextmanager
def building_for(purpose: Run) -> Iterator[None]:
    """Models that are built inside this block, and not by Cobaya's `run` or `post`, have it."""
    token = _declared.set(purpose)
    try:
        yield
    finally:
        _declared.reset(token)


def declared_run() -> Run:
    """The purpose that `building_for` has set. Components ask `internals.current_run`."""
    return _declared.get(Run())
