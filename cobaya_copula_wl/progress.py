"""Showing progress, on one MPI rank only. This does not import Cobaya."""

import logging
import sys
from typing import Any

from tqdm import tqdm


def is_speaker() -> bool:
    """Whether this process is Cobaya's main one. Without Cobaya, no work is shared."""
    mpi = sys.modules.get("cobaya.mpi")
    return mpi is None or mpi.is_main_process()


def progress_bar(description: str, **options: Any) -> Any:
    """It follows the log level, and only one MPI rank draws it. A log file gets few lines."""
    shown = is_speaker() and logging.getLogger(__name__).isEnabledFor(logging.INFO)
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(
        desc=description, disable=not shown, leave=False, mininterval=interval, delay=0.5, **options
    )
