"""The `copula-wl` command. Each subcommand wraps a public function, imported only when it runs."""

import logging
import os
import sys
from collections.abc import Sequence

from ..errors import InputError
from .parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    os.environ.setdefault("MPLBACKEND", "Agg")
    from cobaya import mpi
    from cobaya.log import LoggedError

    from . import commands

    # Cobaya logs an error and then raises it. Here it is said once, at the end.
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno < logging.ERROR and mpi.is_main_process())
    handler.addFilter(lambda record: record.levelno > logging.INFO or "copula_wl" in record.name)
    # GetDist remarks on its smoothing through the root logger.
    handler.addFilter(
        lambda record: record.name != "root" and "loaded successfully" not in str(record.msg)
    )
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    try:
        return getattr(commands, args.command)(args) or 0
    except (InputError, LoggedError, OSError) as error:
        print(f"copula-wl {args.command}: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
