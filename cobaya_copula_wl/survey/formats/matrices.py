"""The tables that are matrices: the covariance, realisations, and modes of photo-z shifts."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming
from ..checks import check_covariance
from ..record import MAX_POINTS, Rows
from .headers import says_nothing
from .labels import label_order, listed
from .tables import Table, counts_rows, read_table

log = logging.getLogger(__name__)

_ROW = r"i|row|(index|idx|ind|i)_?[1i]"
_COLUMN = r"j|col|column|(index|idx|ind|i)_?[2j]"
_ENTRY = r"val|value|entry|(c|cov|covariance)(_?ij|_total|_tot|[\[(]i,?j[\])])?"
_BIN = r"(source_|tomo_|z_?)?bin|source"
_SYMMETRY = 1e-4  # a matrix printed with five digits is symmetric to this


def read_covariance(path: Path, rows: Rows) -> Array:
    """The covariance of `rows`, from a square matrix or from rows of i, j, value."""
    n = len(rows)
    table = read_table(path, max_rows=max(n * n + 1, MAX_POINTS))
    with blaming(path.absolute()):
        if (entries := _entries(table)) is not None:
            covariance = _from_entries(entries, n, path)
        else:
            covariance = _square(_with_labels(table, n, n, path), rows, path)
        return check_covariance(covariance, rows)


def read_realisations(path: Path, n_points: int, rows: Rows | None = None) -> Array:
    """Simulated data vectors, realisations by `n_points`.

    Labels of the columns that name bins or multipoles are checked against `rows`, if given.
    """
    table = _with_labels(read_table(path), None, n_points, path)
    with blaming(path.absolute()):
        if table.values.shape[1] != n_points:
            raise InputError(
                f"each row must be one realisation of the {n_points} data points, "
                f"but it is {' x '.join(map(str, table.values.shape))}"
            )
        if not table.names:
            return table.values
        return table.values[:, label_order(table.names, path, rows)]


def read_shift_modes(path: Path, n_bins: int) -> Array:
    """The shift in redshift of each bin for a unit amplitude of each mode, bins by modes."""
    table = read_table(path)
    first, rest = table.values[:, 0], table.values[:, 1:]
    named = bool(table.names and re.fullmatch(_BIN, table.names[0]))
    # No mode shifts the bins by 0, 1, 2, ... in redshift.
    numbered = not table.names and len(first) > 1 and counts_rows(first) and not _whole(rest)
    labelled = (named or numbered) and rest.size > 0 and not table.row_labels
    table = _with_labels(table, n_bins, rest.shape[1] if labelled else None, path)
    with blaming(path.absolute()):
        modes = table.values
        if len(modes) != n_bins:
            raise InputError(f"it has {len(modes)} rows for {n_bins} source bins")
        if table.names:
            modes = modes[:, label_order(table.names, path)]
        return modes[label_order(table.row_labels, path)] if table.row_labels else modes


def _with_labels(table: Table, rows: int | None, columns: int | None, path: Path) -> Table:
    """Take a first row or column of whole numbers as labels, where there is one too many.

    `rows` and `columns` are the sizes expected, where they are known.
    """
    values = table.values
    has_spare_column = columns and values.shape[1] == columns + 1 and len(values) >= (rows or 0)
    if has_spare_column and _are_labels(values[-(rows or 0) :, 0]):
        log.info("%s: taking its first column as the labels of its rows", path)
        labels, values = _as_labels(values[:, 0]), values[:, 1:]
        table = replace(table, names=table.names and table.names[1:], row_labels=labels)
    has_spare_row = len(values) == rows + 1 if rows else not _whole(values[1:2])
    if has_spare_row and not table.names and _are_labels(values[0]):
        log.info("%s: taking its first row as the labels of its columns", path)
        row_labels = table.row_labels and table.row_labels[1:]
        table, values = (
            replace(table, names=_as_labels(values[0]), row_labels=row_labels),
            values[1:],
        )
    return replace(table, values=values)


def _whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def _are_labels(values: Array) -> bool:
    return _whole(values) and len(np.unique(values)) == len(values)


def _as_labels(values: Array) -> list[str]:
    return [f"{x:.0f}" for x in values]


def _square(table: Table, rows: Rows, path: Path) -> Array:
    """The matrix, with its rows and columns in the order of their labels."""
    values = table.values
    if values.shape != (len(rows), len(rows)):
        return values
    down, across = (
        label_order(labels, path, rows) if labels else np.arange(len(rows))
        for labels in (table.row_labels, table.names)
    )
    moved = [order for order in (down, across) if (np.diff(order) != 1).any()]
    if not moved:
        return values
    # A symmetric matrix has its rows in the order of its columns, whatever pandas numbered them.
    if len(moved) == 1 and np.allclose(values, values.T, rtol=_SYMMETRY, atol=0):
        down = across = moved[0]
    return values[np.ix_(down, across)]


def _entries(table: Table) -> Array | None:
    """The columns i, j and value, if the table is such a list."""
    names, values = table.names or [], table.values
    roles = [[x for x in names if re.fullmatch(role, x)] for role in (_ROW, _COLUMN, _ENTRY)]
    if all(len(role) == 1 for role in roles):
        return np.array([table[name] for (name,) in roles])
    if values.shape[1] > 3 and not names and counts_rows(values[:, 0]) and _whole(values[:, :3]):
        values = values[:, 1:]  # after the numbers of the rows
    if values.shape[1] < 3 or len(values) < 2 or not _whole(values[1:, :2]):
        return None
    if names and not says_nothing(names):
        raise InputError(
            f"its columns {listed(names)} are not understood. A list of the entries of a "
            "covariance has the columns i, j and value."
        )
    if values.shape[1] > 3:
        raise InputError(
            f"it seems to list entries as i, j and {values.shape[1] - 2} more columns. Keep only "
            "i, j and the total covariance, or name those three columns i, j and value."
        )
    return values[1:].T if np.array_equal(values[0], [0, 1, 2]) else values.T


def _from_entries(entries: Array, n: int, path: Path) -> Array:
    """The n by n matrix. An entry that is not listed is its mirror image, or else zero."""
    indices, value = entries[:2], entries[2]
    first = indices.min()
    if not _whole(indices) or first not in (0, 1) or indices.max() != first + n - 1:
        raise InputError(
            f"its i and j run from {first:g} to {indices.max():g}, but they must be whole numbers "
            f"that count the {n} data points from 0 or from 1"
        )
    i, j = (indices - first).astype(int)
    places, times = np.unique(i * n + j, return_counts=True)
    if times.max() > 1:
        row, column = divmod(places[times.argmax()], n)
        raise InputError(f"the entry i = {row + first:g}, j = {column + first:g} is listed twice")
    log.info(
        "%s: reading it as i, j, value, counted from %d. Pairs not listed are uncorrelated.",
        path,
        first,
    )
    covariance = np.zeros((n, n))
    covariance[j, i] = value
    covariance[i, j] = value
    return covariance
