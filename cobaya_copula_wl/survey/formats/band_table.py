"""The table of a survey's data vector: band powers, xi+/- or COSEBIs."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming, check_known
from ...physics.rows import CORRELATIONS, STATISTICS
from ..checks import check_bands
from ..record import MAX_POINTS, Rows
from . import row_columns
from .labels import listed
from .row_columns import ARCMINUTES
from .tables import Table, read_table

log = logging.getLogger(__name__)

PSF_COLUMNS = ("psf_pp", "psf_pq", "psf_qq")
_ANGLE = re.compile(rf"(theta(?:_min|_max)?)(?:_?[_(\[]({'|'.join(ARCMINUTES)})[)\]]?)?")
_ANCHOR = f"ell_min|ell_max|value|{_ANGLE.pattern}"
_OF_ANY_TABLE = (
    "value",
    "bin1",
    "bin2",
    "bin_1",
    "bin_2",
    "noise",
    "fiducial",
    "kept",
    *PSF_COLUMNS,
)
# Left unread, one of these would keep rows that the user means to cut. Whether 1 keeps or cuts a
# row differs from one code to the next.
_LIKE_KEPT = ("keep", "use", "used", "mask", "masked", "cut", "include", "exclude", "selected")
_FLAGS = {"true": "1", "yes": "1", "t": "1", "false": "0", "no": "0", "f": "0"}
_SPELLINGS = {
    "xip": "xi_plus",
    "xi+": "xi_plus",
    "xim": "xi_minus",
    "xi-": "xi_minus",
    "en": "cosebis",
}
_RENAMED = {"bin_1": "bin1", "bin_2": "bin2", "n": "mode"}
_OTHER_UNIT = re.compile(r"\b(theta|angles?)\W+((is|are|in)\s+)*(deg|rad|arcsec)\w*", re.I)


def read_band_powers(path: Path, n_bins: int, cosebis_range: Any = None) -> tuple[Rows, Table]:
    """What each row of a table of any statistics measures, and the table's known columns.

    `cosebis_range`, in arcminutes, serves COSEBIs whose table does not give it.
    """
    words = {"kept": _flag_number, "statistic": _statistic_number}
    table = read_table(path, _ANCHOR, _known_columns, MAX_POINTS, words)
    with blaming(path.absolute()):
        if not any(re.fullmatch(_ANCHOR, name) for name in table.names or ()):
            raise InputError(
                "no header names the columns ell_min, ell_max, value; or statistic, theta, value; "
                "or mode, value"
            )
        table = _in_standard_form(table)
        statistic = _statistics(table)
        _check_columns(table, n_bins, set(statistic))
        if table.unread:
            log.info("%s: not reading the columns %s", path, listed(table.unread))
        edges, centre = _scales(table, statistic, cosebis_range)
        bins, labels = _bins(table, n_bins, path), table.get("angle_bin")
        rows = row_columns.rows_of_columns(statistic, bins, edges, centre, labels)
        return check_bands(rows, n_bins), table


def kept_rows(table: Table) -> Array:
    """Whether the table keeps each of its rows."""
    return table["kept"] != 0 if "kept" in table else np.ones(len(table.values), dtype=bool)


def psf_templates(table: Table) -> Array | None:
    """The templates pp, pq and qq, 3 by rows, if the table has them."""
    return np.array([table[name] for name in PSF_COLUMNS]) if "psf_pp" in table else None


def check_bins_are_used(rows: Rows, n_bins: int) -> None:
    """Refuse a source bin with no row. It is most often a column that is no bin at all."""
    if unused := unused_bins(rows, n_bins):
        raise InputError(
            f"the sources have {n_bins} bins, but no row uses bin {unused}. If a column of n(z) "
            "holds redshifts or a total, name it in a header. Otherwise leave the unused bins out "
            "of the sources, and number the others without gaps."
        )


def unused_bins(rows: Rows, n_bins: int) -> str:
    """The source bins that no row uses, counted from 1, for a message."""
    return listed([str(i + 1) for i in np.setdiff1d(np.arange(n_bins), [rows.bin1, rows.bin2])])


def _flag_number(cell: str) -> str:
    return _FLAGS.get(cell, cell)


def _statistic_number(cell: str) -> str:
    check_known([name := _SPELLINGS.get(cell, cell)], STATISTICS, "statistic")
    return str(STATISTICS.index(name))


def _known_columns(names: list[str]) -> list[str]:
    """Beside ell, a column such as `mode` is another code's unless one says each statistic."""
    known = [*_OF_ANY_TABLE, "ell_min", "ell_max"]
    scales = [name for name in names if name == "mode" or _ANGLE.fullmatch(name)]
    if "ell_min" in names and not (scales and "statistic" in names):
        return known
    return [*known, *(scales or ["n"]), "statistic", "angle_bin"]


def _in_standard_form(table: Table) -> Table:
    """With one spelling of each name, and angles in arcminutes."""
    names, factors = [], []
    for name in table.names or ():
        angle = _ANGLE.fullmatch(name)
        if angle and not angle[2] and (said := _OTHER_UNIT.search("".join(table.above))):
            raise InputError(
                f"the text above its numbers says {said[0]!r}, but `{name}` is in arcminutes. Name "
                f"that column {name}_{said[4].lower()}."
            )
        names.append(angle[1] if angle else _RENAMED.get(name, name))
        factors.append(ARCMINUTES[angle[2]] if angle and angle[2] else 1.0)
    return replace(table, names=names, values=table.values * factors)


def _statistics(table: Table) -> Array:
    """The statistic of each row. The columns show it for pure band powers and COSEBIs."""
    if "statistic" in table:
        return np.array(STATISTICS)[table["statistic"].astype(int)]
    if "theta" in table or ("theta_min" in table and "mode" not in table):
        raise InputError("it has angles, but no column `statistic` that says xi_plus or xi_minus")
    return np.full(len(table.values), "cosebis" if "mode" in table else "cl")


def _scales(table: Table, statistic: Array, cosebis_range: Any) -> tuple[Array, Array]:
    """The edges, 2 by rows, and the centres. Each row takes only the columns of its statistic."""
    is_band, is_mode = statistic == "cl", statistic == "cosebis"
    edges, centre = np.zeros((2, len(statistic))), np.zeros(len(statistic))
    if "theta_min" in table:
        edges[:] = table["theta_min"], table["theta_max"]
        centre = table["theta"] if "theta" in table else np.sqrt(np.abs(edges[0] * edges[1]))
    elif "theta" in table:
        edges[:] = centre = table["theta"]
    if is_mode.any():
        centre = np.where(is_mode, table["mode"], centre)
        if "theta_min" not in table:
            edges[:, is_mode] = row_columns.cosebis_range(cosebis_range)[:, None]
    if is_band.any():
        edges = np.where(is_band, [table["ell_min"], table["ell_max"]], edges)
    return edges, centre


def _check_columns(table: Table, n_bins: int, statistics: set[str]) -> None:
    names = table.names or []
    required = ["ell_min", "ell_max", "value"] if "cl" in statistics else ["value"]
    if "cosebis" in statistics:
        required.append("mode")
    if statistics & set(CORRELATIONS) and ("theta" in table or "theta_min" not in table):
        required.append("theta")
    for group in (("bin1", "bin2"), ("theta_min", "theta_max"), PSF_COLUMNS):
        required += group if any(name in table for name in group) else ()
    for name in required + (["bin1", "bin2"] if n_bins > 1 else []):
        if name not in table:
            raise InputError(f"it has no column {name!r}")
        if names.count(name) > 1:
            raise InputError(f"two columns are named {name!r}")
    for name in table.unread:
        if name in _LIKE_KEPT and "kept" not in table:
            raise InputError(
                f"its column {name!r} seems to choose rows. Name it `kept`, with 0 or False for a "
                "row to cut, or remove it."
            )


def _bins(table: Table, n_bins: int, path: Path) -> Array:
    """The two bins of each row, 2 by rows, counted from 0."""
    if "bin1" not in table:
        return np.zeros((2, len(table.values)), dtype=int)
    bins = np.array([table["bin1"], table["bin2"]])
    if (wrong := (bins != np.round(bins)) | (bins < 0) | (bins > MAX_POINTS)).any():
        raise InputError(f"{bins[wrong][0]:g} is not the number of a bin")
    if bins.min() > 0:
        return bins.astype(int) - 1
    if bins.max() >= n_bins:
        raise InputError(
            f"its bins run from 0 to {bins.max():g}, but the sources have {n_bins} bins"
        )
    log.info("%s: its bins are numbered from 0. Cuts and parameters number them from 1.", path)
    return bins.astype(int)
