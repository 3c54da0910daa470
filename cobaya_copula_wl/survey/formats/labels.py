"""The order that the labels of a matrix's rows or columns give to them."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ..record import Rows
from .tables import counts_rows

log = logging.getLogger(__name__)

_SHOWN = 6  # labels in a message


def listed(labels: Sequence[str]) -> str:
    """The first few labels, for a message."""
    return ", ".join([*labels[:_SHOWN], "..."] if len(labels) > _SHOWN else labels)


def label_order(labels: Sequence[str], source: object, rows: Rows | None = None) -> Array:
    """The positions, among `labels`, of the first, second, ... item.

    Labels that count the items from 0 or 1, like `w_2 w_1`, set the order. Labels with other
    numbers, like `cl_1_2_ell300`, must run as `rows` do, or without those must rise.
    Labels with no number say nothing. `source` is the file, for the log.
    """
    as_given = np.arange(len(labels))
    numbers = [[float(x) for x in re.findall(r"\d+(?:\.\d+)?", label)] for label in labels]
    if len({len(row) for row in numbers}) == 1:
        fields = [field for field in np.array(numbers).T if np.ptp(field)]
        if len(fields) == 1 and counts_rows(fields[0]):
            order = np.argsort(fields[0])
            if (order != as_given).any():
                log.info("%s: putting %s in the order of their numbers", source, listed(labels))
            return order
        if rows is None and numbers == sorted(numbers):
            return as_given
        if rows is not None and all(_runs_as_rows(field, rows) for field in fields):
            return as_given
    raise InputError(
        f"its labels {listed(labels)} do not run in the order expected of them, or are not "
        "understood. Number them from 1, like x_1, x_2, ..., to say which is which."
    )


def _runs_as_rows(field: Array, rows: Rows) -> bool:
    """Whether numbers name the rows' pairs of bins, as 12 does, or follow their scales or bins."""
    group, low, high = rows.keys.T
    for first, second in ((rows.bin1, rows.bin2), (low, high), (high, low)):
        if any(np.array_equal(field, 10 * first + second + offset) for offset in (0, 11)):
            return True
    meanings = [group, rows.bin1, rows.bin2, low, high]
    if (np.diff(np.unique(field)) == 1).all():  # they may count the rows, or the pairs
        _, start, pair = np.unique(np.c_[low, high], axis=0, return_index=True, return_inverse=True)
        meanings += [np.arange(len(rows)), start[pair]]
    ranks = _ranks(field)
    return any(np.array_equal(ranks, _ranks(meaning)) for meaning in meanings)


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]
