"""The table of band powers, as part of a survey or as new data for one."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming
from ...physics.windows import Windows
from ..checks import check_bands
from ..record import MAX_POINTS, Rows, Survey
from .labels import listed
from .tables import Table, read_table

log = logging.getLogger(__name__)

PSF_COLUMNS = ("psf_pp", "psf_pq", "psf_qq")
_REQUIRED_COLUMNS = ("ell_min", "ell_max", "value")
_COLUMNS = (*_REQUIRED_COLUMNS, "bin1", "bin2", "bin_1", "bin_2", "noise", "fiducial", "kept")
# Left unread, one of these would keep rows that the user means to cut. Whether 1 keeps or cuts a
# row differs from one code to the next.
_LIKE_KEPT = ("keep", "use", "used", "mask", "masked", "cut", "include", "exclude", "selected")
# An edge, a noise or a template that agrees to this is the same one, written with three digits.
_SAME = 0.01


def read_band_powers(path: Path, n_bins: int) -> tuple[Rows, Table]:
    """What each row of a table of band powers measures, and the table's known columns."""
    table = read_table(
        path, "|".join(_REQUIRED_COLUMNS), lambda _: _COLUMNS + PSF_COLUMNS, MAX_POINTS
    )
    with blaming(path.absolute()):
        if not any(name in table for name in _REQUIRED_COLUMNS):
            raise InputError(f"no header names the columns {', '.join(_REQUIRED_COLUMNS)}")
        table = replace(table, names=[name.replace("bin_", "bin") for name in table.names or ()])
        _check_columns(table, n_bins)
        if table.unread:
            log.info("%s: not reading the columns %s", path, listed(table.unread))
        bin1, bin2 = _bins(table, n_bins, path)
        return check_bands(
            Rows.of_bands(bin1, bin2, table["ell_min"], table["ell_max"]), n_bins
        ), table


def kept_rows(table: Table) -> Array:
    """Whether the table keeps each of its rows."""
    return table["kept"] != 0 if "kept" in table else np.ones(len(table.values), dtype=bool)


def psf_templates(table: Table) -> Array | None:
    """The templates pp, pq and qq, 3 by rows, if the table has them."""
    return np.array([table[name] for name in PSF_COLUMNS]) if "psf_pp" in table else None


def check_bins_are_used(bands: Rows, n_bins: int) -> None:
    """Refuse a source bin with no band power. It is most often a column that is no bin at all."""
    unused = np.setdiff1d(np.arange(n_bins), [bands.bin1, bands.bin2])
    if len(unused):
        raise InputError(
            f"the sources have {n_bins} bins, but no band power uses bin "
            f"{listed([str(i + 1) for i in unused])}. If a column of n(z) holds redshifts or a "
            "total, name it in a header. Otherwise leave the unused bins out of the sources, and "
            "number the others without gaps."
        )


def read_data(path: Path, own: Rows, n_bins: int) -> tuple[Array, Table]:
    """A table of band powers whose rows may come in any order, put in the order of `own`.

    Returns whether it lists each row of `own`, and the table, with zeros where it does not.
    """
    bands, table = read_band_powers(path, n_bins)
    columns = ("bin1", "bin2", "low", "high")
    both = Rows.of_bands(*(np.r_[getattr(own, x), getattr(bands, x)] for x in columns))
    keys = list(map(tuple, both.keys.tolist()))
    theirs = {key: row for row, key in enumerate(keys[len(own) :])}
    rows = np.array([theirs.get(key, -1) for key in keys[: len(own)]])
    found = rows >= 0
    return found, replace(table, values=np.where(found[:, None], table.values[rows], 0))


def check_same_bands(
    own: Rows, kept: Array, found: Array, table: Table, has_windows: bool = False
) -> None:
    """Refuse the result of `read_data` if it lacks a `kept` row, or gives one other edges.

    If the bands are defined by windows, as in SACC, either side may give only their centres.
    """
    if (missing := kept & ~found).any():
        raise InputError(f"it has no value for {own.describe(missing.argmax())}")
    wrong = kept & ~np.isclose(table["ell_min"], own.low, rtol=_SAME)
    if has_windows:
        wrong &= (own.low < own.high) & (table["ell_min"] < table["ell_max"])
    if wrong.any():
        row = wrong.argmax()
        raise InputError(
            f"it gives {own.describe(row)} the edges {table['ell_min'][row]:g} and "
            f"{table['ell_max'][row]:g}, but the survey's are {own.low[row]:g} and "
            f"{own.high[row]:g}. Measure the data in the survey's bands."
        )


def with_data(survey: Survey, found: Array, table: Table, path: Path) -> Survey:
    """Take the measured values from the result of `read_data` for the file `path`."""
    own = {"noise": survey.noise} | dict(zip(PSF_COLUMNS, () if survey.psf is None else survey.psf))
    with blaming(path.absolute()):
        check_same_bands(survey.rows, survey.kept, found, table, not has_top_hats(survey))
        for name, column in own.items():
            if column is None or name not in table:
                continue
            if (row := differing_row(table[name], column, survey.kept)) is not None:
                raise InputError(
                    f"its column `{name}` has {table[name][row]:.4g} for "
                    f"{survey.rows.describe(row)}, but the survey has {column[row]:.4g}. Data "
                    "with another noise or PSF need a survey file and a covariance of their own."
                )
    unused = [x for x in ("noise", "fiducial", *PSF_COLUMNS) if x in table and own.get(x) is None]
    if unused:
        log.info("%s: not using %s, which only the survey can give", path, listed(unused))
    return replace(survey, value=np.where(survey.kept, table["value"], survey.value))


def has_top_hats(survey: Survey) -> bool:
    """Whether the edges of the survey's bands say all that its windows do."""
    windows, plain = survey.windows, Windows.top_hats(survey.rows.low, survey.rows.high)
    return np.array_equal(plain.ell, windows.ell) and not (plain.weights != windows.weights).nnz


def differing_row(column: Array, expected: Array, kept: Array) -> int | None:
    """The first kept row in which two columns differ by more than rounding, if there is one."""
    wrong = kept & ~np.isclose(column, expected, rtol=_SAME, atol=0)
    return int(wrong.argmax()) if wrong.any() else None


def _check_columns(table: Table, n_bins: int) -> None:
    names = table.names or []
    required = [*_REQUIRED_COLUMNS]
    for group in (("bin1", "bin2"), PSF_COLUMNS):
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
