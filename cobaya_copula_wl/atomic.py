"""Writing files so that a reader never sees half of one."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


def refuse_overwrite(force: bool, *paths: Path | None) -> None:
    """Call this before the work, so that a refusal costs nothing."""
    for path in paths:
        if path and path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if path and path.exists() and not force:
            raise InputError(f"{path} exists. Use --force to overwrite it.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
