"""From a `Survey` to a SACC file that means the same to other readers as to ours.

Firecrown divides each window by its sum, and interpolates C_ell over whole multipoles from 2. So
each row is written as a weighted mean of C_ell on those, with the factor that undoes it in a tag.
"""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...atomic import refuse_overwrite, replacing
from ...errors import import_extra
from ..record import Survey
from .sacc_extras import DATA_TYPES, FILE_KEY, NODES_TAG, SCALE_TAG, TRACER_KEY
from .sacc_windows import Window, for_other_readers, moved_nodes
from .writing import optional_columns, optional_settings

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
# Firecrown's interpolation needs multipoles on both sides of 50.
_LEAST_LAST_ELL = 100
# Every multipole is listed up to here. Beyond, only those with weight are, to keep the file small.
_LAST_DENSE_ELL = 30_000
# Other readers see a source plane as a Gaussian n(z) of this width, too narrow to change C_ell.
_PLANE_WIDTH = 0.003


@dataclass(frozen=True)
class _MeanWindows:
    """A survey's windows as the file holds them. Rows with one shape of window share it."""

    shapes: list[Window]  # on whole multipoles, each summing to 1
    nodes: list[Window]  # for each shape, what was moved to make it so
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
    nodes = [[ell.tolist(), weights.tolist()] for ell, weights in windows.nodes]
    file.metadata[FILE_KEY] = json.dumps(optional_settings(survey) | {"nodes": nodes})
    with replacing(path) as temporary, warnings.catch_warnings(action="ignore"):
        if path.suffix.lower() in _HDF5_SUFFIXES:
            import_extra("h5py", "sacc")
            file.save_hdf5(str(temporary))
        else:
            file.save_fits(str(temporary))


def _mean_windows(survey: Survey) -> _MeanWindows:
    shapes: list[Window] = []
    nodes, shape_of_row, scales = [], [], []
    known: dict[bytes, int] = {}
    for ell, weights in survey.windows.rows():
        whole_ell, whole_weights = for_other_readers((ell, weights), survey.field)
        scale = whole_weights.sum()
        if scale == 0 or abs(scale - 1) < 1e-12:  # the empty window of a cut row, or a mean already
            scale = 1.0
        # Single precision, so that windows which differ only by a factor are seen to be one shape.
        key = ell.tobytes() + (weights / scale).astype(np.float32).tobytes()
        if key not in known:
            known[key] = len(shapes)
            shapes.append((whole_ell, whole_weights / scale))
            nodes.append(moved_nodes((ell, weights / scale)))
        shape_of_row.append(known[key])
        scales.append(scale)
    return _MeanWindows(shapes, nodes, shape_of_row, np.array(scales))


def _add_tracers(file: Any, survey: Survey) -> None:
    sources = survey.sources
    for i in range(sources.n_bins):
        extras: dict[str, Any] = {}
        if sources.n is None:
            extras["plane"] = float(sources.z[i])
            z = np.linspace(0, sources.z[i] + 0.02, 2000)
            n = np.exp(-0.5 * ((z - sources.z[i]) / _PLANE_WIDTH) ** 2)
        else:
            z, n = sources.z, sources.n[i]
        if survey.shift_modes is not None:
            extras["shift_modes"] = survey.shift_modes[i].tolist()
        metadata = {TRACER_KEY: json.dumps(extras)} if extras else {}
        quantity = f"galaxy_{survey.field}"
        file.add_tracer("NZ", f"source_{i}", z, n, quantity=quantity, metadata=metadata)


def _add_rows(file: Any, survey: Survey, windows: _MeanWindows, sacc: Any) -> None:
    bands, scale = survey.rows, windows.scale
    columns: dict[str, Any] = {
        name: column if name == "kept" else column / scale
        for name, column in optional_columns(survey).items()
    }
    columns |= {"ell": bands.centre, "band_ell_min": bands.low, "band_ell_max": bands.high}
    columns |= {SCALE_TAG: scale, NODES_TAG: windows.shape_of_row}
    if survey.realisations is not None:
        columns["realisations"] = [json.dumps(x.tolist()) for x in (survey.realisations / scale).T]

    pairs = [(low, high) for _, low, high in bands.keys.tolist()]
    shapes_of_pair: dict[tuple[int, int], list[int]] = {}
    for pair, shape in zip(pairs, windows.shape_of_row):
        shapes_of_pair.setdefault(pair, []).append(shape)
    tables: dict[tuple[int, ...], Any] = {}  # sacc wants one table for all the rows of a pair
    for row, pair in enumerate(pairs):
        shapes = tuple(shapes_of_pair[pair])
        if shapes not in tables:
            tables[shapes] = sacc.BandpowerWindow(*_tabulated([windows.shapes[i] for i in shapes]))
        file.add_data_point(
            DATA_TYPES[survey.field],
            tuple(f"source_{i}" for i in pair),
            survey.value[row] / scale[row],
            window=tables[shapes],
            window_ind=shapes.index(windows.shape_of_row[row]),
            **{name: column[row] for name, column in columns.items()},
        )


def _tabulated(windows: list[Window]) -> tuple[Array, Array]:
    """Whole multipoles from 2, and the weights as multipoles by windows."""
    used = np.concatenate([ell for ell, _ in windows]).astype(int)
    last = np.clip(used.max(initial=0), _LEAST_LAST_ELL, _LAST_DENSE_ELL)
    grid = np.union1d(np.arange(2, last + 1), used)
    table = np.zeros((len(grid), len(windows)))
    for column, (ell, weights) in enumerate(windows):
        table[np.searchsorted(grid, ell), column] = weights
    return grid, table
