"""From a `Survey` to a SACC file that means the same to other readers as to ours.

Firecrown divides each window by its sum, and interpolates C_ell over whole multipoles from 2. So
each band power is written as a weighted mean of C_ell on those, with the factor that undoes it in a
tag.
"""

import functools
import json
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...atomic import refuse_overwrite, replacing
from ...errors import import_extra
from ..record import Rows, Survey
from .sacc_extras import (
    ANGLE_BIN_TAG,
    B_INDEX_TAG,
    B_NODES_TAG,
    FILE_KEY,
    NODES_TAG,
    SCALE_TAG,
    TRACER_KEY,
)
from .sacc_types import CONVERGENCE, DATA_TYPES
from .sacc_windows import Window, for_other_readers, moved_nodes
from .writing import optional_columns, optional_settings, plane_peaks

log = logging.getLogger(__name__)

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
# Firecrown's interpolation needs multipoles on both sides of 50.
_LEAST_LAST_ELL = 100
# Every multipole is listed up to here. Beyond, only those with weight are, to keep the file small.
_LAST_DENSE_ELL = 30_000


@dataclass(frozen=True)
class _MeanWindows:
    """A survey's windows as the file holds them. Rows with one shape of window share it."""

    shapes: list[Window]  # on whole multipoles; those of E modes sum to 1
    nodes: list[Window]  # for each shape, what was moved to make it so
    shape_of_row: list[int]
    b_shape_of_row: list[int]  # empty unless the windows see B modes
    scale: Array  # for each row, the sum of its own window


def write_sacc(survey: Survey, path: Path, force: bool) -> None:
    """Write FITS, or HDF5 if the suffix says so. Cut rows are written too, with `kept` 0."""
    sacc = import_extra("sacc", "sacc")
    refuse_overwrite(force, path)
    file, windows = sacc.Sacc(), _mean_windows(survey)
    _add_tracers(file, survey)
    _add_rows(file, survey, windows, sacc)
    file.add_covariance(survey.covariance / np.outer(windows.scale, windows.scale))
    nodes = [[ell.tolist(), weights.tolist()] for ell, weights in windows.nodes]
    extras = optional_settings(survey) | {"nodes": nodes}
    if survey.windows.b:
        log.info("%s: SACC has no windows from B to E, so other codes will not see them.", path)
    if survey.halo_masses is not None:
        extras["halo_masses"] = survey.halo_masses[:2].tolist()
    file.metadata[FILE_KEY] = json.dumps(extras)
    with replacing(path) as temporary, warnings.catch_warnings(action="ignore"):
        if path.suffix.lower() in _HDF5_SUFFIXES:
            import_extra("h5py", "sacc")
            file.save_hdf5(str(temporary))
        else:
            file.save_fits(str(temporary))


def _mean_windows(survey: Survey) -> _MeanWindows:
    shapes: list[Window] = []
    nodes: list[Window] = []
    known: dict[bytes, int] = {}

    def number(window: Window, scale: float) -> int:
        ell, weights = window[0], window[1] / scale
        # Single precision, so that windows which differ only by a factor are seen to be one shape.
        key = ell.tobytes() + weights.astype(np.float32).tobytes()
        if key not in known:
            known[key] = len(shapes)
            shapes.append(for_other_readers((ell, weights), survey.field))
            nodes.append(moved_nodes((ell, weights)))
        return known[key]

    of_e, of_b = survey.windows.rows(), survey.windows.b.rows() if survey.windows.b else []
    scale = np.array([for_other_readers(window, survey.field)[1].sum() for window in of_e])
    scale[(scale == 0) | (abs(scale - 1) < 1e-12)] = 1  # an empty window, or a mean already
    e_numbers, b_numbers = (list(map(number, windows, scale)) for windows in (of_e, of_b))
    return _MeanWindows(shapes, nodes, e_numbers, b_numbers, scale)


def _add_tracers(file: Any, survey: Survey) -> None:
    sources = survey.sources
    table = plane_peaks(sources)
    assert table.n is not None
    for i, n in enumerate(table.n):
        extras: dict[str, Any] = {}
        if sources.n is None:
            extras["plane"] = float(sources.z[i])
        if survey.shift_modes is not None:
            extras["shift_modes"] = survey.shift_modes[i].tolist()
        if survey.halo_masses is not None:
            extras["halo_masses"] = survey.halo_masses[2 + i].tolist()
        if i not in survey.rows.keys[:, 1:]:
            extras["unused"] = True
        metadata = {TRACER_KEY: json.dumps(extras)} if extras else {}
        quantity = f"galaxy_{survey.field}"
        file.add_tracer("NZ", f"source_{i}", table.z, n, quantity=quantity, metadata=metadata)


def _add_rows(file: Any, survey: Survey, windows: _MeanWindows, sacc: Any) -> None:
    rows, scale = survey.rows, windows.scale
    columns: dict[str, Any] = {
        name: column if name == "kept" else column / scale
        for name, column in optional_columns(survey).items()
    }
    if survey.realisations is not None:
        columns["realisations"] = [json.dumps(x.tolist()) for x in (survey.realisations / scale).T]
    tags = _band_tags(rows, windows, sacc) | _angle_tags(rows, sacc)
    data_types = DATA_TYPES if survey.field == "shear" else {"cl": CONVERGENCE}
    for row, pair in enumerate(zip(rows.bin1, rows.bin2)):
        file.add_data_point(
            data_types[rows.statistic[row]],
            tuple(f"source_{i}" for i in (sorted(pair) if rows.is_band[row] else pair)),
            survey.value[row] / scale[row],
            **tags[row],
            **{name: column[row] for name, column in columns.items()},
        )


def _band_tags(rows: Rows, windows: _MeanWindows, sacc: Any) -> dict[int, dict[str, Any]]:
    """The tags that say what each band power measures, by its row."""
    rows_of_pair: dict[tuple[int, int], list[int]] = {}
    for row, (_, low, high) in enumerate(rows.keys.tolist()):
        if rows.is_band[row]:
            rows_of_pair.setdefault((low, high), []).append(row)
    tables: dict[tuple[int, ...], Any] = {}  # sacc wants one table for all the rows of a pair
    tags = {}
    for members in rows_of_pair.values():
        shapes = tuple(windows.shape_of_row[row] for row in members)
        if windows.b_shape_of_row:
            shapes += tuple(windows.b_shape_of_row[row] for row in members)
        if shapes not in tables:
            tables[shapes] = sacc.BandpowerWindow(*_tabulated([windows.shapes[i] for i in shapes]))
        for index, row in enumerate(members):
            tags[row] = {"window": tables[shapes], "window_ind": index, "ell": rows.centre[row]}
            tags[row] |= {"band_ell_min": rows.low[row], "band_ell_max": rows.high[row]}
            tags[row] |= {SCALE_TAG: windows.scale[row], NODES_TAG: shapes[index]}
            if (b_index := len(members) + index) < len(shapes):
                tags[row] |= {B_INDEX_TAG: b_index, B_NODES_TAG: shapes[b_index]}
    return tags


def _angle_tags(rows: Rows, sacc: Any) -> dict[int, dict[str, Any]]:
    """As `_band_tags`, for xi+/- and COSEBIs. Angles are in arcminutes."""
    top_hat = functools.cache(sacc.TopHatWindow)  # the file lists each object once
    tags: dict[int, dict[str, Any]] = {}
    for row in np.flatnonzero(~rows.is_band).tolist():
        low, high, centre = rows.low[row], rows.high[row], rows.centre[row]
        if rows.statistic[row] == "cosebis":
            tags[row] = {"n": int(centre), "theta_min": low, "theta_max": high}
        else:
            tags[row] = {"theta": centre, ANGLE_BIN_TAG: rows.group[row]}
            tags[row] |= {"window": top_hat(low, high)} if low < high else {}
    return tags


def _tabulated(windows: list[Window]) -> tuple[Array, Array]:
    """Whole multipoles from 2, and the weights as multipoles by windows."""
    used = np.concatenate([ell for ell, _ in windows]).astype(int)
    last = np.clip(used.max(initial=0), _LEAST_LAST_ELL, _LAST_DENSE_ELL)
    grid = np.union1d(np.arange(2, last + 1), used)
    table = np.zeros((len(grid), len(windows)))
    for column, (ell, weights) in enumerate(windows):
        table[np.searchsorted(grid, ell), column] = weights
    return grid, table
