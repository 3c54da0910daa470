"""New data for a survey: a table whose rows are matched to the survey's own."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming
from ..record import Rows, Survey
from .band_table import PSF_COLUMNS, read_band_powers
from .labels import listed
from .row_columns import top_hats
from .tables import Table

log = logging.getLogger(__name__)

# A scale, a noise or a template that agrees to this is the same one, written with three digits.
_SAME = 0.01


def read_data(path: Path, own: Rows, n_bins: int) -> tuple[Array, Table]:
    """A table whose rows may come in any order, put in the order of `own`.

    Returns whether it lists each row of `own`, and the table, with zeros where it does not.
    """
    ranges = np.unique(np.c_[own.low, own.high][own.statistic == "cosebis"], axis=0)
    theirs, table = read_band_powers(path, n_bins, ranges[0] if len(ranges) == 1 else None)
    places = np.full(len(own), -1)
    for name in set(own.statistics) & set(theirs.statistics):
        mine, others = (np.flatnonzero(rows.statistic == name) for rows in (own, theirs))
        match = _same_bands if name == "cl" else _same_angles
        places[mine] = np.r_[others, -1][match(own.take(mine), theirs.take(others))]
    found = places >= 0
    return found, replace(table, values=np.where(found[:, None], table.values[places], 0))


def _same_bands(own: Rows, theirs: Rows) -> Array:
    """For each row of `own`, that of `theirs` with its bins and centre, or -1."""
    columns = ("bin1", "bin2", "low", "high")
    both = Rows.of_bands(*(np.r_[getattr(own, x), getattr(theirs, x)] for x in columns))
    keys = list(map(tuple, both.keys.tolist()))
    places = {key: row for row, key in enumerate(keys[len(own) :])}
    return np.array([places.get(key, -1) for key in keys[: len(own)]])


def _same_angles(own: Rows, theirs: Rows) -> Array:
    """As `_same_bands`, for one other statistic: by the edges if both have them, else the angle."""
    places, own_pairs, their_pairs = np.full(len(own), -1), own.keys[:, 1:], theirs.keys[:, 1:]
    for pair in np.unique(their_pairs, axis=0):
        mine, others = (np.flatnonzero((x == pair).all(axis=1)) for x in (own_pairs, their_pairs))
        if not len(mine):
            continue
        low, high, centre = (
            np.abs(np.log(getattr(own, x)[mine, None] / getattr(theirs, x)[others]))
            for x in ("low", "high", "centre")
        )
        distance = np.maximum(low, high)
        if own.statistics == ("cosebis",):
            distance += centre
        else:
            has_edges = (own.low < own.high)[mine, None] & (theirs.low < theirs.high)[others]
            distance = np.where(has_edges, distance, centre)
        nearest = distance.argmin(axis=1)
        is_mutual = distance.argmin(axis=0)[nearest] == np.arange(len(mine))
        places[mine] = np.where(is_mutual & (distance.min(axis=1) <= _SAME), others[nearest], -1)
    return places


def check_same_bands(
    own: Rows, kept: Array, found: Array, table: Table, has_windows: bool = False
) -> None:
    """Refuse the result of `read_data` if it lacks a `kept` row, or gives a band other edges.

    If the bands are defined by windows, as in SACC, either side may give only their centres.
    """
    if (missing := kept & ~found).any():
        raise InputError(f"it has no value for {own.describe(missing.argmax())}")
    if not (bands := kept & own.is_band).any():
        return
    wrong = bands & ~np.isclose(table["ell_min"], own.low, rtol=_SAME)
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
    rows = survey.rows
    if not rows.is_band.any():
        return True
    # Other rows have no windows, and a multipole that no band uses makes no difference.
    windows = survey.windows.take(rows.is_band)
    if windows.b:
        return False
    plain = top_hats(rows.is_band, rows.low, rows.high).take(rows.is_band)
    return np.array_equal(plain.ell, windows.ell) and not (plain.weights != windows.weights).nnz


def differing_row(column: Array, expected: Array, kept: Array) -> int | None:
    """The first kept row in which two columns differ by more than rounding, if there is one."""
    wrong = kept & ~np.isclose(column, expected, rtol=_SAME, atol=0)
    return int(wrong.argmax()) if wrong.any() else None
