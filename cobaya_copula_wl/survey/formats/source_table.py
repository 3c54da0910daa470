"""The sources of a survey: planes, the Smail form, or a table of n(z)."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ... import settings
from ...arrays import Array
from ...errors import InputError, blaming
from ...physics.sources import Sources, smail_sources
from ..checks import check_sources
from ..record import MAX_BINS
from .headers import says_nothing
from .labels import listed
from .tables import Table, counts_rows, read_table

log = logging.getLogger(__name__)

_Z = r"(?:z|redshift)_?(?:bin_?|edge_?)?"
_LOW, _HIGH = "low|lower|lo|l|min|left|start", "high|higher|hi|h|max|right|upper|up|u|end|stop"
_CENTRE = "mid|middle|c|cen|cent|cent(?:re|er)s?|central|mean|avg|eff|true|spec|phot|photo|b|bin"
_OTHER_CENTRE = "s|src|sources?|grid|vals?|values?"
_ROLES = {
    "low": rf"{_Z}(?:{_LOW})(?:_?edge)?|(?:{_LOW})_z|bin_?(?:{_LOW})",
    "high": rf"{_Z}(?:{_HIGH})(?:_?edge)?|(?:{_HIGH})_z|bin_?(?:{_HIGH})",
    "centre": rf"(?!.*edge)(?:z|redshift|{_Z}(?:{_CENTRE}|{_OTHER_CENTRE})|(?:{_CENTRE})_z)",
}
_REDSHIFT = "|".join([*_ROLES.values(), r"z_[a-z_]+"])
_EDGE_IN_TEXT = re.compile(
    r"\bz_?(low|lower|lo|min|left|start|high|hi|upper|max|right)\b(?!\s*[=:]?\s*\.?\d)"
    r"|\b(lower|left|upper) (bin )?edge",
    re.I,
)
_Z_IS_EDGE = re.compile(
    r"\b(z|redshift)\W+(is\s+)?(the\s+)?(lower|left|upper|right) (bin |cell )?edge\b", re.I
)
_ERROR = re.compile(r"\w*(err|errors?|sigma|std|stdev|var|variance|unc|uncertainty)(_?\d+|_\w+)?")
_COUNTS = re.compile(r"(nz?|n_z|n\(z\)|nofz|dn_?dz|pz?|p_z|p\(z\)|pdf|counts?)[_\d]*")
_BIN = re.compile(r"[_\d]*|.*(bin|tomo|source|src).*")
# Edges printed with few digits stray from an even grid by up to this part of a cell.
_CELL_SLACK = 0.1
_HEADER_ADVICE = (
    "Put a header directly above the numbers: `z n_1 n_2 ...` if z is the centre of each cell, or "
    "with z_low or z_high for its edges."
)


def read_sources(value: Any, folder: Path) -> Sources:
    """A source plane, a list of planes, the path of a table of n(z), or the Smail form.

    A relative path starts at `folder`.
    """
    return read_sources_and_certainty(value, folder)[0]


def read_sources_and_certainty(value: Any, folder: Path) -> tuple[Sources, bool]:
    """As `read_sources`, and whether the bins are certain. A column with no name may be no bin."""
    if isinstance(value, Mapping):
        keys = ("z0", "alpha", "beta", "bins", "sigma_z", "z_max")
        given = settings.mapping(value, "the Smail form of `sources`", keys, keys[:3])
        bins = min(settings.count(given.pop("bins", 1), "bins"), MAX_BINS + 1)
        shape = {key: settings.positive(entry, key) for key, entry in given.items()}
        return check_sources(smail_sources(bins=bins, **shape)), True
    if not isinstance(value, str | Path) or re.fullmatch(r"[\d.eE+-]+", str(value)):
        return check_sources(Sources(settings.numbers(value, "sources"))), True
    path = settings.file_path(value, "sources", folder)
    table = read_table(path, _REDSHIFT, _numbered_columns)
    with blaming(path.absolute()):
        is_named = bool(table.names and not says_nothing(table.names))
        redshifts, n = (_named_columns if is_named else _unnamed_columns)(table, path)
        if not n.shape[1]:
            raise InputError("n(z) needs the columns z, n_1, n_2, ...")
        return check_sources(Sources(_centres(redshifts, path), n.T)), is_named


def _numbered_columns(names: list[str]) -> list[str]:
    """Beside columns that have the number of a bin, others such as a total are not read.

    Nor are errors.
    """
    names = [name for name in names if not _ERROR.fullmatch(name)]
    numbered = [name for name in names if re.search(r"\d", name)]
    redshifts = [name for name in names if re.fullmatch(_REDSHIFT, name)]
    return numbered + redshifts if numbered and redshifts else names


def _named_columns(table: Table, path: Path) -> tuple[dict[str, Array], Array]:
    """The redshift columns by role, and n(z) as rows by bins, in order of redshift."""
    names = table.names or []
    redshifts: dict[str, Array] = {}
    for name in (name for name in names if re.fullmatch(_REDSHIFT, name)):
        role = next((role for role in _ROLES if re.fullmatch(_ROLES[role], name)), None)
        if role is None:
            raise InputError(f"the column {name!r} may hold centres or edges. {_HEADER_ADVICE}")
        if role in redshifts:
            raise InputError(f"it has several redshift columns: {listed(names)}")
        redshifts[role] = table[name]
    if not redshifts:
        raise InputError(f"its header {listed(names)} names no redshift. {_HEADER_ADVICE}")
    if list(redshifts) == ["centre"] and (said := _Z_IS_EDGE.search("".join(table.above))):
        raise InputError(
            f"the text above its numbers says {said[0]!r}, but its header names centres. Name "
            "that column z_low or z_high."
        )
    bins = _in_order([name for name in names if not re.fullmatch(_REDSHIFT, name)], path)
    rivals = list(filter(_COUNTS.fullmatch, table.unread))
    if rivals and len(bins) == 1 and not (_COUNTS.fullmatch(bins[0]) or _BIN.fullmatch(bins[0])):
        raise InputError(f"either {rivals[0]!r} or {bins[0]!r} may be n(z). Name that one n_1.")
    if table.unread:
        log.info("%s: not reading the columns %s", path, listed(table.unread))
    rising = np.argsort(next(iter(redshifts.values())))
    n = table.values[np.ix_(rising, np.array([names.index(name) for name in bins], dtype=int))]
    return {role: z[rising] for role, z in redshifts.items()}, n


def _in_order(names: list[str], path: Path) -> list[str]:
    """The names of the bins, in the order of their numbers."""
    numbers = np.array([int((re.findall(r"\d{1,4}", name) or [-1])[-1]) for name in names])
    if not names or numbers.tolist() == [-1]:
        return names
    if not counts_rows(numbers) or len({re.sub(r"[^a-z]", "", name) for name in names}) > 1:
        raise InputError(
            "the columns after z must be n_1, n_2, ..., with one name and numbered from 1 or 0, "
            f"not {listed(names)}"
        )
    if numbers.min() == 0:
        log.info("%s: its bins are numbered from 0. Cuts and parameters number them from 1.", path)
    return [names[i] for i in np.argsort(numbers)]


def _unnamed_columns(table: Table, path: Path) -> tuple[dict[str, Array], Array]:
    """As `_named_columns`. The first column is a redshift, and so is any that keeps beside it."""
    values = table.values
    if values.shape[1] > 2 and counts_rows(values[:, 0]) and (np.diff(values[:, 1]) > 0).all():
        log.info("%s: taking its first column as the numbers of its rows", path)
        values = values[:, 1:]
    if (np.diff(values[:, 0]) < 0).all():
        values = values[::-1]
    z, steps = values[:, :1], np.diff(values, axis=0)
    reach = (1 + _CELL_SLACK) * steps[:, 0].max(initial=0)
    beside = (steps > 0).all(axis=0) & (np.abs(values - z) <= reach).all(axis=0)
    beside &= (values != z).any(axis=0)
    beside[0] = True
    columns, n = np.sort(values[:, beside], axis=1).T, values[:, ~beside]
    if len(columns) == 1:
        if said := _EDGE_IN_TEXT.search("".join(table.above)):
            raise InputError(f"the text above its numbers speaks of {said[0]}. {_HEADER_ADVICE}")
        return {"centre": columns[0]}, n
    low, high = columns[0], columns[-1]
    if len(columns) > 3 or (np.abs(low[1:] - high[:-1]) > _CELL_SLACK * np.diff(low)).any():
        raise InputError(f"{len(columns)} of its columns look like redshifts. {_HEADER_ADVICE}")
    log.info("%s: taking %d of its columns as the redshifts of cells", path, len(columns))
    return {"low": low, "high": high} | ({"centre": columns[1]} if len(columns) == 3 else {}), n


def _centres(redshifts: dict[str, Array], path: Path) -> Array:
    """The redshift at which each row's n(z) holds, from the centres or edges of the cells."""
    centre, low, high = (redshifts.get(role) for role in ("centre", "low", "high"))
    z = next(iter(redshifts.values()))
    if len(z) < 2 or list(redshifts) == ["centre"]:
        return z
    steps = np.diff(z)
    if low is None:
        assert high is not None
        low = high - np.r_[steps[0], steps]
    if high is None:
        high = low + np.r_[steps, steps[-1]]
    widths = high - low
    if widths.min() <= 0:
        raise InputError(f"the cell that starts at z = {low[widths.argmin()]:g} has no width")
    if (np.abs(widths / np.median(widths) - 1) > _CELL_SLACK).any():
        raise InputError(
            f"its cells are from {widths.min():.3g} to {widths.max():.3g} wide, so it matters "
            "whether they hold counts or densities. Give only their centres, as z, with the "
            "number of galaxies per unit redshift."
        )
    if centre is None:
        log.info("%s: placing each row's n(z) at the centre of its cell", path)
        return (low + high) / 2
    if (outside := (centre < low) | (centre > high)).any():
        raise InputError(f"z = {centre[outside.argmax()]:g} is not between the edges in its row")
    return centre
