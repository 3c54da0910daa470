"""What our SACC files hold beyond the standard, and where. Other readers ignore all of it.

sacc can reorder and remove rows and tracers, so what belongs to a row is in that row's tags, and
what belongs to a source bin is in its tracer. The file's metadata hold only what belongs to the
whole. Release 0.1.0 kept realisations, shift modes and planes there too, by position.
"""

import json
import re
from typing import Any

import numpy as np

from ... import settings
from ...arrays import Array
from ...errors import InputError

FILE_KEY = "copula_wl"
TRACER_KEY = "CWL"  # sacc adds META_ in front, and a plain FITS keyword has eight letters
SCALE_TAG = "band_scale"  # the survey's own band power is this times the file's
NODES_TAG = "band_nodes"  # which entry of the metadata's `nodes` this row's window came from
# A row's window from B modes is a further column of its table of windows, with nodes of its own.
B_INDEX_TAG, B_NODES_TAG = "b_window_ind", "b_band_nodes"
ANGLE_BIN_TAG = "angle_bin"  # rows of xi+ or of xi- with one number are in one angular bin

# A row's fiducial is the mean of its realisations up to rounding: this many standard deviations.
_SAME_MEAN = 1e-9
# The peak that stands for a source plane is tabulated more finely than this in redshift.
_SAME_PLANE = 0.01


def file_extras(file: Any) -> dict[str, Any]:
    """The settings of the whole survey. Empty for a file that others wrote."""
    # sacc adds a label to the key when it joins files.
    keys = [key for key in file.metadata if key.startswith(FILE_KEY)]
    if len(keys) > 1:
        raise InputError(
            "it joins several surveys, whose settings may differ. Give each its own likelihood."
        )
    return _decoded(file.metadata[keys[0]], dict, "the metadata") if keys else {}


def read_realisations(points: list[Any], extras: dict[str, Any]) -> Array | None:
    """Simulations by rows, in the file's units."""
    texts = [point.tags.get("realisations") for point in points]
    if any(text is not None for text in texts):
        columns = [_decoded(text or "[]", list, "the tag `realisations`") for text in texts]
        if len({len(column) for column in columns}) > 1:
            raise InputError("its points do not all have the same number of realisations")
        return np.ascontiguousarray(_matrix(columns, "realisations").T)
    if "realisations" not in extras:
        return None
    stored = _matrix(extras["realisations"], "realisations")
    return np.ascontiguousarray(stored[:, _columns_by_mean(stored, points)])


def _columns_by_mean(stored: Array, points: list[Any]) -> list[int]:
    """The column of each row, wherever the row has moved: its fiducial is the column's mean."""
    mean, slack = stored.mean(axis=0), _SAME_MEAN * stored.std(axis=0)
    matches = [np.flatnonzero(abs(mean - p.tags.get("fiducial", np.nan)) <= slack) for p in points]
    if len(points) == len(mean) and all(row in match for row, match in enumerate(matches)):
        return list(range(len(points)))
    if any(len(match) != 1 for match in matches):
        raise InputError(
            "its rows were changed after it was written, and its realisations can no longer be "
            "matched to them. Convert the original survey again, and edit the new file."
        )
    return [int(match[0]) for match in matches]


def read_shift_modes(tracers: list[Any], extras: dict[str, Any]) -> Array | None:
    """Source bins by modes."""
    if (rows := _of_every_tracer(tracers, "shift_modes")) is not None:
        return _matrix(rows, "shift_modes")
    if "shift_modes" not in extras:
        return None
    stored = _matrix(extras["shift_modes"], "shift_modes")
    names = [re.fullmatch(r"source_(\d+)", tracer.name) for tracer in tracers]
    numbers = [int(name[1]) for name in names if name]
    if len(numbers) < len(tracers) or max(numbers) >= len(stored):
        raise InputError(
            "its tracers were renamed after it was written, and its shift modes can no longer be "
            "matched to them. Convert the original survey again, and edit the new file."
        )
    return stored[numbers]


def read_halo_masses(tracers: list[Any], extras: dict[str, Any]) -> Array | None:
    """`Survey.halo_masses`: two rows of the whole survey, and one of each source bin."""
    if (rows := _of_every_tracer(tracers, "halo_masses")) is None:
        return None
    table = _matrix([*extras.get("halo_masses", ()), *rows], "halo_masses")
    if table.shape[1] > len(table) + 2:  # a bin was removed: factorise the covariance that is left
        factor = table[:, 2:]
        return np.c_[table[:, :2], np.linalg.cholesky(factor @ factor.T)]
    return table


def unused_bins(file: Any) -> set[str]:
    """The tracers that had no point when they were written. They keep the others' numbers."""
    return {name for name, tracer in file.tracers.items() if _of_tracer(tracer).get("unused")}


def read_planes(tracers: list[Any], extras: dict[str, Any]) -> Array | None:
    """The redshift of each bin, if the tracers' narrow peaks stand for source planes."""
    if (planes := _of_every_tracer(tracers, "plane")) is not None:
        return settings.numbers(planes, "planes")
    if "planes" not in extras:
        return None
    stored = settings.numbers(extras["planes"], "planes")
    peaks = np.array([tracer.z[np.argmax(tracer.nz)] for tracer in tracers])
    nearest = stored[np.abs(peaks[:, None] - stored).argmin(axis=1)]
    if np.abs(nearest - peaks).max() > _SAME_PLANE:
        raise InputError(
            "its tracers were changed after it was written, and are no longer its source planes. "
            "Convert the original survey again."
        )
    return nearest


def _of_every_tracer(tracers: list[Any], key: str) -> list[Any] | None:
    entries = [_of_tracer(tracer).get(key) for tracer in tracers]
    missing = [tracer.name for tracer, entry in zip(tracers, entries) if entry is None]
    if missing and len(missing) < len(tracers):
        raise InputError(f"the tracer {missing[0]} has no `{key}`, though other tracers have")
    return None if missing else entries


def _of_tracer(tracer: Any) -> dict[str, Any]:
    return _decoded(tracer.metadata.get(TRACER_KEY, "{}"), dict, f"the tracer {tracer.name}")


def _decoded(text: Any, kind: type, where: str) -> Any:
    try:
        value = json.loads(text)
    except (TypeError, ValueError):
        value = None
    if not isinstance(value, kind):
        raise InputError(f"what this package stored in {where} is damaged")
    return value


def _matrix(rows: Any, name: str) -> Array:
    try:
        return np.array(rows, dtype=float, ndmin=2)
    except (TypeError, ValueError):
        raise InputError(f"its {name} are not a table of numbers") from None
