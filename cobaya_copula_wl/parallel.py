"""Independent jobs on the machine's cores or on MPI ranks, with the same results on any number."""

import logging
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
from cobaya import mpi
from cobaya.log import LoggedError
from cobaya.model import Model

from . import __version__, cache, settings
from .arrays import Array
from .errors import InputError
from .models import Info
from .progress import progress_bar

Worker = Callable[[Any], Array]

EXPECTED_ERRORS = (InputError, LoggedError, OSError)
"""Those whose message says all that a user needs, without a traceback."""

_PATIENCE = 5.0  # seconds for the other ranks to meet the same error, as in Cobaya
_LAST_WORDS = 0.5  # seconds for the launcher to pass a message on before it ends all ranks

_worker: dict[str, Worker] = {}


@contextmanager
def failing_together() -> Iterator[None]:
    """Under MPI, an error inside is raised if all ranks have one, and otherwise ends them all.

    The others would wait for the failed rank for ever. Every rank must enter this.
    """
    if not mpi.more_than_one_process():
        yield
        return
    world = mpi.get_mpi_comm()
    failures = world.Dup()  # its own channel, since the others may be inside a collective call
    try:
        yield
    except BaseException as error:
        cause = str(error) if isinstance(error, EXPECTED_ERRORS) else traceback.format_exc()
        if not mpi.wait_for_request(failures.Ibarrier(), _PATIENCE):
            print(f"Rank {mpi.rank()} failed, so all stop: {cause}", file=sys.stderr, flush=True)
            time.sleep(_LAST_WORDS)
            world.Abort(1)
        # Cobaya's samplers pass a failure on to the other ranks, but not its cause.
        passed_on = isinstance(error, mpi.OtherProcessError)
        causes = failures.allgather(None if passed_on else f"rank {mpi.rank()} failed: {cause}")
        if passed_on and any(causes):
            raise InputError(next(filter(None, causes))) from None
        raise
    finally:
        failures.Free()


def check_workers(workers: int | None) -> None:
    """Refuse a number of processes that cannot be used."""
    if workers is not None and settings.count(workers, "workers") > 1 and mpi.size() > 1:
        raise InputError("under MPI the ranks are the workers: leave `workers` out")


def model_key(info: Info, model: Model) -> list[Any]:
    """What a model's values depend on. Versions carry the digests of data and of surrogates."""
    return [
        __version__,
        [info.get(k) for k in ("params", "likelihood", "prior", "theory")],
        model.get_versions(),
    ]


def run_jobs(
    make_worker: Callable[[], Worker],
    jobs: Sequence[Any],
    key: Any,
    description: str,
    workers: int | None = None,
    ready: Worker | None = None,
) -> list[Array]:
    """Each process calls `make_worker` once, or uses the one that is `ready`, and takes its share.

    Finished jobs are noted in the cache until all are done, so a killed run resumes. `key` must
    hold all else that the results depend on.
    """
    name = cache.digest([key, jobs])
    workers = joblib.cpu_count() if workers is None else settings.count(workers, "workers")
    folder = cache.cache_folder() / "jobs" / name
    mine = range(mpi.rank(), len(jobs), mpi.size())
    noted = {i: cache.load(folder / f"{i}.npz") for i in mine}
    results = {i: arrays["result"] for i, arrays in noted.items() if arrays}
    left = [i for i in mine if i not in results]
    processes = 1 if mpi.more_than_one_process() else min(workers, len(left))

    finished: Iterable[tuple[int, Array]]
    if processes <= 1:
        worker = ready or make_worker()
        finished = ((i, worker(jobs[i])) for i in left)
    else:
        call = joblib.delayed(_in_subprocess)
        pool = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
        finished = pool(call(name, Path.cwd(), make_worker, i, jobs[i]) for i in left)
    for i, result in progress_bar(
        description, iterable=finished, total=len(mine), initial=len(results)
    ):
        cache.save(folder / f"{i}.npz", {"result": result})
        results[i] = result
    for part in mpi.allgather(results):
        results |= part
    if mpi.is_main_process():
        shutil.rmtree(folder, ignore_errors=True)
    return [results[i] for i in range(len(jobs))]


def detach(folder: Path) -> None:
    """Prepare a process of joblib's pool. They are reused, and inputs name files from `folder`."""
    mpi.set_mpi_disabled()
    logging.disable(logging.WARNING)  # the parent has said it all once
    os.chdir(folder)


def _in_subprocess(
    name: str, folder: Path, make_worker: Callable[[], Worker], index: int, job: Any
) -> tuple[int, Array]:
    if name not in _worker:
        detach(folder)
        _worker.clear()
        _worker[name] = make_worker()
    return index, _worker[name](job)
