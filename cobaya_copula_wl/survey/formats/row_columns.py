"""From the columns of a file, in any format, to `Rows`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import settings
from ...arrays import Array
from ...errors import InputError
from ...physics.rows import CUT_SLACK, Rows
from ...physics.windows import Windows

log = logging.getLogger(__name__)

ARCMINUTES = {"arcsec": 1 / 60, "arcmin": 1.0, "deg": 60.0, "rad": 60 * 180 / np.pi}
"""The size of each unit of angle."""

# Two estimates of one number differ by the order of their sums, or by single precision.
_SAME_VALUE = 1e-5


def rows_of_columns(
    statistic: Array, bins: Array, edges: Array, centre: Array, labels: Array | None = None
) -> Rows:
    """Rows of any statistics, in the order given.

    `bins` (from 0) and `edges` are 2 by rows, and angles are in arcminutes. `centre` is the angle
    of xi+/- and the mode of COSEBIs. `labels` are the file's numbers of the angular bins.
    """
    parts, places = [], []
    for name in dict.fromkeys(statistic.tolist()):
        own = np.flatnonzero(statistic == name)
        (bin1, bin2), (low, high) = bins[:, own], edges[:, own]
        if name == "cl":
            parts.append(Rows.of_bands(bin1, bin2, low, high))
        elif name == "cosebis":
            parts.append(Rows.of_cosebis(bin1, bin2, centre[own], low, high))
        else:
            # Each row is a group of its own for now.
            part = Rows.of_correlation(name, bin1, bin2, centre[own], (low, high), own)
            parts.append(_in_angular_bins(part, None if labels is None else labels[own]))
        places.append(own)
    return Rows.joined(parts).take(np.argsort(np.concatenate(places)))


def _in_angular_bins(rows: Rows, labels: Array | None) -> Rows:
    """Grouped by the file's labels if they mean one angle for all pairs, and else by angle."""
    edges = (rows.low, rows.high) if (rows.low < rows.high).all() else None
    group = Rows.of_correlation(rows.statistics[0], rows.bin1, rows.bin2, rows.centre, edges).group
    if edges is None and not _is_unique(rows, group):  # bins too narrow to tell by closeness
        group = np.unique(rows.centre, return_inverse=True)[1]
    if labels is not None:
        order = np.lexsort((labels, rows.centre))
        runs = np.empty(len(rows), dtype=int)
        runs[order] = np.r_[0, np.cumsum(np.diff(labels[order]) != 0)]
        # Each label is one run of angles, and there are no more of them than there are angles.
        if runs.max() < min(len(np.unique(labels)), group.max() + 1) and _is_unique(rows, runs):
            group = runs
    return replace(rows, group=group)


def _is_unique(rows: Rows, group: Array) -> bool:
    return len(np.unique(np.c_[group, rows.bin1, rows.bin2], axis=0)) == len(rows)


def top_hats(is_band: Array, low: Array, high: Array) -> Windows:
    """The windows of band powers that have only edges, as `Survey.windows` holds them."""
    if not is_band.any():
        return Windows.empty(len(is_band))
    return among_rows(Windows.top_hats(low[is_band], high[is_band]), is_band)


def among_rows(bands: Windows, is_band: Array) -> Windows:
    """The windows of the band powers, with an empty one for each other row."""
    if is_band.all():
        return bands
    padded = Windows.stacked([bands, Windows.empty(1)])
    return padded.take(np.where(is_band, np.cumsum(is_band) - 1, is_band.sum()))


def without_mirrors(rows: Rows, value: Array, path: Path) -> Array:
    """The numbers of the rows that do not repeat an earlier one with its two bins swapped."""
    _, first, inverse = np.unique(rows.keys, axis=0, return_index=True, return_inverse=True)
    original = first[inverse]
    mirrors = rows.bin1 != rows.bin1[original]
    mirrors &= np.isclose(value, value[original], rtol=_SAME_VALUE, atol=0)
    if mirrors.any():
        log.info("%s: leaving out %d rows that repeat a pair of bins.", path, mirrors.sum())
    return np.flatnonzero(~mirrors)


def cosebis_range(option: Any) -> Array:
    """The option of that name, checked: the least and the greatest angle, in arcminutes."""
    if option is None:
        raise InputError(
            "it does not record the angular range of its COSEBIs. Give that in arcminutes, as "
            "`cosebis_range: [min, max]`, to `convert` as --cosebis-range MIN MAX, or in a table "
            "as the columns theta_min and theta_max."
        )
    angles = settings.numbers(option, "cosebis_range")
    if len(angles) != 2 or not 0 < angles[0] < angles[1]:
        raise InputError(f"cosebis_range must be two rising angles in arcminutes, not {option!r}")
    return angles


def check_cosebis_range(rows: Rows, option: Any) -> None:
    """Refuse the option `cosebis_range` if the rows have no COSEBIs, or have another range."""
    if option is None:
        return
    angles, own = cosebis_range(option), np.c_[rows.low, rows.high][rows.statistic == "cosebis"]
    if not len(own):
        raise InputError("`cosebis_range` is given, but no COSEBIs are read")
    if (differs := ~np.isclose(own, angles, rtol=CUT_SLACK).all(axis=1)).any():
        low, high = own[differs.argmax()]
        raise InputError(
            f"its COSEBIs run from {low:g} to {high:g} arcmin, but `cosebis_range` has "
            f"{angles[0]:g} to {angles[1]:g}"
        )
