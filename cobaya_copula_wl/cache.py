"""The cache on disk: plain arrays under names that digest what they depend on."""

import functools
import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import portalocker

from .arrays import Array
from .atomic import replacing


def cache_folder() -> Path:
    moved = os.environ.get("COPULA_WL_CACHE")
    return Path(moved).expanduser() if moved else platformdirs.user_cache_path("cobaya_copula_wl")


def digest(value: Any) -> str:
    """A short name for nested settings, the same in every process."""
    return hashlib.sha256(json.dumps(_plain(value), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items() if entry is not None}
    if isinstance(value, np.ndarray) and value.size > 1000:
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, functools.partial):
        return _plain([value.func, value.args, value.keywords])
    if isinstance(value, int | float):
        return float(value)
    if value is None or isinstance(value, str | Path):
        return str(value)
    return getattr(value, "__qualname__", type(value).__qualname__)


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as temporary:
        np.savez(temporary, allow_pickle=False, **arrays)


def save(path: Path, arrays: Mapping[str, Any]) -> None:
    """Like `write`, but the cache only saves time, so work goes on if it cannot be written."""
    try:
        write(path, arrays)
    except OSError as error:
        _say_once(cache_folder(), error.strerror)


@functools.cache
def _say_once(folder: Path, cause: str | None) -> None:
    logging.getLogger(__name__).warning(
        "The cache %s cannot be written (%s), so nothing is kept for later. COPULA_WL_CACHE moves "
        "it.",
        folder,
        cause,
    )


def load(path: Path) -> dict[str, Array] | None:
    """None if the file is missing or damaged. The zip format checks each array's CRC."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile):
        return None


@contextmanager
def locked(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold `path` against other processes. The system frees it if this one is killed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    except OSError as error:  # then no other process waits for our result
        _say_once(cache_folder(), error.strerror)
        yield
        return
    with file:
        try:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            on_wait()
            portalocker.lock(file, portalocker.LOCK_EX)
        yield
