"""The one error that bad input raises, and the usual ways to raise it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause."""


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put the name of a file or option in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def check_known(names: Iterable[object], known: Collection[str], kind: str) -> None:
    """Refuse a name that is not in `known`, and suggest the nearest that is."""
    for name in names:
        if not isinstance(name, str) or name not in known:
            nearest = get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
            raise InputError(f"unknown {kind} {name!r}. {hint}Known: {', '.join(known)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"this needs {module.partition('.')[0]}. From the source folder, run: "
            f'pip install ".[{extra}]"'
        ) from None
