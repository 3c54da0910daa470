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
from ...physics.windows import Windows
from ..record import Rows, Survey
from .sacc_extras import ANGLE_BIN_TAG, B_WINDOWS_KEY, FILE_KEY, NODES_TAG, SCALE_TAG, TRACER_KEY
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

    shapes: list[Window]  # on whole multipoles, each summing to 1
    nodes: list[Window]  # for each shape, what was moved to make it so
    b_shapes: list[Window]  # for each shape, the weights of C_BB
    shape_of_row: list[int]
    scale: Array  # for each row, the sum of its own window


def write_sacc(survey: Survey, path: Path, force: bool) -> None:
    """Write FITS, or HDF5 if the suffix says so. Cut rows are written too, with `kept` 0."""
    sacc = import_extra("sacc", "sacc")
    refuse_overwrite(force, path)
    file, windows = sacc.Sacc(), _mean_windows(survey)
    _add_tracers(file, survey)
    _add_rows(file, survey, windows, sacc)
    file.add_covariance(survey.covariance / np.outer(windows.scale, windows.scale))
    extras = optional_settings(survey) | {"nodes": _listed(windows.nodes)}
    if survey.windows.b:
        extras[B_WINDOWS_KEY] = _listed(windows.b_shapes)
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


def _listed(windows: list[Window]) -> list[list[list[float]]]:
    return [[ell.tolist(), weights.tolist()] for ell, weights in windows]


def _mean_windows(survey: Survey) -> _MeanWindows:
    shapes: list[Window] = []
    nodes, b_shapes, shape_of_row, scales = [], [], [], []
    known: dict[bytes, int] = {}
    of_b = survey.windows.b or Windows.empty(len(survey.rows))
    for (ell, weights), (b_ell, b_weights) in zip(survey.windows.rows(), of_b.rows()):
        whole_ell, whole_weights = for_other_readers((ell, weights), survey.field)
        scale = whole_weights.sum()
        if scale == 0 or abs(scale - 1) < 1e-12:  # an empty window, or a mean already
            scale = 1.0
        # Single precision, so that windows which differ only by a factor are seen to be one shape.
        both = np.r_[weights, b_weights] / scale
        key = ell.tobytes() + b_ell.tobytes() + both.astype(np.float32).tobytes()
        if key not in known:
            known[key] = len(shapes)
            shapes.append((whole_ell, whole_weights / scale))
            nodes.append(moved_nodes((ell, weights / scale)))
            b_shapes.append((b_ell, b_weights / scale))
        shape_of_row.append(known[key])
        scales.append(scale)
    return _MeanWindows(shapes, nodes, b_shapes, shape_of_row, np.array(scales))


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
        if shapes not in tables:
            tables[shapes] = sacc.BandpowerWindow(*_tabulated([windows.shapes[i] for i in shapes]))
        for index, row in enumerate(members):
            tags[row] = {"window": tables[shapes], "window_ind": index, "ell": rows.centre[row]}
            tags[row] |= {"band_ell_min": rows.low[row], "band_ell_max": rows.high[row]}
            tags[row] |= {SCALE_TAG: windows.scale[row], NODES_TAG: shapes[index]}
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
