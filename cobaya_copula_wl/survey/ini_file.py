"""Reading a CosmoSIS .ini file, as CosmoSIS does. Nothing in it is evaluated."""

import configparser
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError, blaming

log = logging.getLogger(__name__)

# A whole pipeline is some 20 kB. A file past this is something else, such as the data.
_MOST_BYTES = 2_000_000
# Lines that were pasted without their section's name go here.
_NO_SECTION = "no section"


def read_ini(path: Path, prefixes: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """For each section, the values of the keys that begin with one of `prefixes`.

    Keys are in lower case, and the last of two equal ones counts. `[DEFAULT]` adds to every
    section. `%include`, `%(NAME)s` and `${VARIABLE}` are expanded.
    """
    places, lines = zip(("", f"[{_NO_SECTION}]"), *_lines(path, ()))
    parser = configparser.ConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_file(lines)
    except configparser.ParsingError as error:
        number = error.errors[0][0] - 1
        raise InputError(
            f"{places[number]} is not `name = value` or `[section]`: {lines[number][:60]!r}"
        ) from None
    if len(parser.sections()) > 1 and set(parser[_NO_SECTION]) == set(parser.defaults()):
        parser.remove_section(_NO_SECTION)

    found: dict[str, dict[str, str]] = {}
    for section in parser.sections():
        for key, raw in parser.items(section, raw=True):
            for later in raw.lower().splitlines()[1:]:
                if later.startswith(prefixes) and "=" in later:
                    raise InputError(f"{later!r} is indented, which makes it part of `{key}`")
            if key.startswith(prefixes):
                try:
                    found.setdefault(section, {})[key] = parser.get(section, key)
                except configparser.InterpolationError:
                    raise InputError(f"`{key} = {raw}` has a %(NAME)s that is not set") from None
    return found


def _lines(path: Path, including: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
    """Where each line is, and its text. `including` are the files that led to this one."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if len(content) > _MOST_BYTES or b"\0" in content:
        raise InputError("it is not a CosmoSIS .ini file in UTF-8")
    chain = (*including, path.resolve())
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        line = os.path.expandvars(line)
        if not line.lower().startswith("%include"):
            yield f"line {number}" + (f" of {path}" if including else ""), line
            continue
        other = _included(line[len("%include") :].strip().strip("\"'"), path)
        if other.resolve() in chain:
            raise InputError(f"{other} includes itself")
        with blaming(other):
            yield from _lines(other, chain)


def _included(name: str, by: Path) -> Path:
    """CosmoSIS looks in the working folder. Its own is usually that of the file, or one above."""
    if Path(name).is_file():
        return Path(name)
    for folder in by.absolute().parents:
        if (folder / name).is_file():
            log.info("%s includes %s, for which %s is used.", by, name, folder / name)
            return folder / name
    raise InputError(f"it includes {name!r}, which is not in the working folder, its own or above")
