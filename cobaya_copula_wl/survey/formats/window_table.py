"""The table of band windows."""

import logging
import re
from pathlib import Path

import numpy as np
from scipy import sparse

from ...arrays import Array
from ...errors import InputError, blaming
from ...physics.windows import Windows
from ..record import Rows
from .headers import says_nothing
from .labels import label_order, listed
from .tables import Table, counts_rows, read_table

log = logging.getLogger(__name__)

_ELL = r"ells?|l|\\ell|multipoles?"


def read_windows(path: Path, bands: Rows) -> Windows:
    """The column ell, and one column of weights for each row of `bands` or for each band."""
    table = read_table(path, _ELL)
    first_rows = np.unique(bands.group, return_index=True)[1]
    with blaming(path.absolute()):
        ell, weights, names = _columns(table, (len(bands), len(first_rows)), path)
        by_row = weights.shape[1] == len(bands)
        if not by_row and weights.shape[1] != len(first_rows):
            raise InputError(
                f"it has {weights.shape[1]} columns after ell, but there are {len(bands)} band "
                f"powers in {len(first_rows)} bands"
            )
        order = np.arange(weights.shape[1])
        if names:
            order = label_order(names, path, bands if by_row else bands.take(first_rows))
        rising = np.argsort(ell)
        if not np.diff(ell[rising]).all():
            raise InputError("a multipole is listed twice")
    columns = order if by_row else order[bands.group]
    return Windows(ell[rising], sparse.csr_array(weights[rising].T)[columns])


def _columns(
    table: Table, expected: tuple[int, int], path: Path
) -> tuple[Array, Array, list[str] | None]:
    """The multipoles, the weights (multipoles by windows), and the names of the windows."""
    names, values = table.names or [], table.values
    named = [i for i, name in enumerate(names) if re.fullmatch(_ELL, name)]
    if len(named) == 1:
        at = named[0]
        return values[:, at], np.delete(values, at, axis=1), names[:at] + names[at + 1 :]
    labels = table.row_labels
    if labels and len(names) in expected and all(x.replace(".", "", 1).isdecimal() for x in labels):
        if labels == [str(i) for i in range(len(labels))]:
            raise InputError(
                "it has no column ell. If the numbers of its rows are ell, name them so."
            )
        log.info("%s: taking its unnamed first column as ell", path)
        return np.array(labels, dtype=float), values, names
    if names and not says_nothing(names):
        raise InputError(
            f"its header {listed(names)} does not name one column ell. Put the header "
            "`ell w_1 w_2 ...` directly above the numbers."
        )
    spare = values.shape[1] - 1 not in expected and values.shape[1] - 2 in expected
    if spare and counts_rows(values[:, 0]) and (np.diff(values[:, 1]) > 0).all():
        log.info("%s: taking its first column as the numbers of its rows", path)
        values = values[:, 1:]
    return values[:, 0], values[:, 1:], None
