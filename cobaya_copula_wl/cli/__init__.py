"""The `copula-wl` command. Each subcommand wraps a public function, imported only when it runs."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from ..errors import InputError
from .parser import NEED_NO_COBAYA, USE_ALL_RANKS, build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, without the program's name, and return its exit status."""
    args = build_parser().parse_args(argv)
    os.environ.setdefault("MPLBACKEND", "Agg")
    if args.command not in USE_ALL_RANKS and _rank() > 0:  # every rank would write the same files
        return 0
    if args.command in NEED_NO_COBAYA:
        return _run(args, nullcontext, (InputError, OSError))
    from cobaya import mpi

    from ..parallel import EXPECTED_ERRORS, failing_together

    if mpi.more_than_one_process() and args.command not in USE_ALL_RANKS:
        mpi.set_mpi_disabled()
    return _run(args, failing_together, EXPECTED_ERRORS)


def _rank() -> int:
    """Under MPI, as Cobaya would find it; and otherwise 0."""
    if os.environ.get("COBAYA_NOMPI"):
        return 0
    try:
        from mpi4py import MPI
    except ImportError:
        return 0
    return MPI.COMM_WORLD.Get_rank()


def _run(
    args: Namespace,
    context: Callable[[], AbstractContextManager[None]],
    expected: tuple[type[Exception], ...],
) -> int:
    """Run a subcommand inside `context`. Errors that are `expected` get one line."""
    from ..progress import is_speaker
    from . import commands

    # Cobaya logs an error and then raises it. Here it is said once, at the end.
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno < logging.ERROR and is_speaker())
    handler.addFilter(lambda record: record.levelno > logging.INFO or "copula_wl" in record.name)
    # GetDist remarks on its smoothing through the root logger.
    handler.addFilter(
        lambda record: record.name != "root" and "loaded successfully" not in str(record.msg)
    )
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    try:
        with context():
            return getattr(commands, args.command)(args) or 0
    except expected as error:
        if is_speaker():
            print(f"copula-wl {args.command}: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        logging.getLogger().removeHandler(handler)
