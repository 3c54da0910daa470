"""From a SACC file to a `Survey`."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming, import_extra
from ...physics.sources import Sources
from ...physics.tracers import Field
from ...physics.windows import Windows
from ..checks import check_sources
from ..record import Rows, Survey
from . import row_columns, sacc_extras
from .band_table import PSF_COLUMNS
from .bin_edges import say_if_no_edges, with_recovered_edges
from .sacc_extras import ANGLE_BIN_TAG, B_INDEX_TAG, B_NODES_TAG, NODES_TAG, SCALE_TAG
from .sacc_opening import open_sacc
from .sacc_types import chosen_points
from .sacc_windows import read_window, shared_centres, with_nodes_restored
from .survey_file import with_stored_settings

log = logging.getLogger(__name__)

# Tracers tabulated at different redshifts are laid on one grid, finer than any table of n(z).
_COMMON_GRID = 4000


def read_sacc(path: Path, statistics: Any = None, cosebis_range: Any = None) -> Survey:
    """The file's cosmic shear, or if it has none its convergence spectra, in the file's order.

    The other arguments are the options of those names. `cosebis_range` is in arcminutes.
    """
    file = open_sacc(path)
    extras = sacc_extras.file_extras(file)
    stored_choice = extras.pop("statistics", None)
    places, statistic, field, used = chosen_points(
        file, stored_choice if statistics is None else statistics, path
    )
    points = [file.data[i] for i in places]
    names = sorted(used | sacc_extras.unused_bins(file), key=_natural_order)
    tracers = [file.tracers[name] for name in names]
    log.info("%s: source bins 1 to %d are %s.", path, len(names), ", ".join(names))

    bins = np.array([[names.index(name) for name in point.tracers] for point in points]).T
    is_band, scales = statistic == "cl", np.empty((3, len(points)))
    windows = Windows.empty(len(points))
    if is_band.any():
        bands = [point for point, own in zip(points, is_band) if own]
        scales[:, is_band], windows = _bands(bands, bins[:, is_band], field, extras, path)
        windows = row_columns.among_rows(windows, is_band)
    for name in set(statistic[~is_band]):
        own = [points[i] for i in np.flatnonzero(statistic == name)]
        scales[:, statistic == name] = _modes(own, cosebis_range) if name == "cosebis" else _xi(own)
    labels = _tag(points, ANGLE_BIN_TAG, default=0.0)
    rows = row_columns.rows_of_columns(statistic, bins, scales[:2], scales[2], labels)
    if extras:
        say_if_no_edges(rows, path)
    else:
        rows = with_recovered_edges(rows, path)

    once = row_columns.without_mirrors(rows, np.array([x.value for x in points], float), path)
    points, rows, places = [points[i] for i in once], rows.take(once), places[once]
    scale = _tag(points, SCALE_TAG, default=1.0)
    covariance = np.asarray(file.covariance.dense[np.ix_(places, places)], dtype=float)
    if len(once) < len(is_band):
        windows = windows.take(once)
    if (scale != 1).any():
        windows = windows.scaled(by_row=scale)
        for row, factor in zip(covariance, scale):
            row *= factor * scale
    planes = sacc_extras.read_planes(tracers, extras)
    survey = Survey(
        name=str(path),
        rows=rows,
        windows=windows,
        sources=_sources(tracers) if planes is None else Sources(planes),
        covariance=covariance,
        kept=_tag(points, "kept", default=1.0) != 0,
        field=field,
        shift_modes=sacc_extras.read_shift_modes(tracers, extras),
        halo_masses=sacc_extras.read_halo_masses(tracers, extras),
        **_columns(points, rows, scale, extras, path),
    )
    return with_stored_settings(survey, extras)


def _columns(
    points: list[Any], rows: Rows, scale: Array, extras: dict[str, Any], path: Path
) -> dict[str, Any]:
    """The fields of `Survey` in the units of the data, which are `scale` times the file's."""
    has_psf = any(name in point.tags for point in points for name in PSF_COLUMNS)
    columns = {
        "value": np.array([point.value for point in points], dtype=float),
        "noise": _noise(points, rows, path),
        "fiducial": _whole_tag(points, "fiducial", np.ones(len(rows), dtype=bool), path),
        "realisations": sacc_extras.read_realisations(points, extras),
        "psf": np.array([_tag(points, x, default=0.0) for x in PSF_COLUMNS]) if has_psf else None,
    }
    return {name: column * scale for name, column in columns.items() if column is not None}


def _natural_order(name: str) -> list[Any]:
    """So that source_10 comes after source_9."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def _tag(points: list[Any], name: str, default: float = np.nan) -> Array:
    """One number for each data point, or `default` where the point lacks the tag."""
    values = [point.tags.get(name, default) for point in points]
    try:  # astropy masks a NaN
        return np.array([np.nan if x is np.ma.masked else x for x in values], dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"the tag `{name}` is not a number") from None


def _whole_tag(points: list[Any], name: str, needed: Array, path: Path) -> Array | None:
    """A tag that is of use only if all the `needed` rows have it. It is 0 for the rest.

    NaN stands for no value.
    """
    values = _tag(points, name)
    present = ~np.isnan(values)
    if not present.any():
        return None
    if not present[needed].all():
        log.info("%s: the tag `%s` is left out, since only some points have it.", path, name)
        return None
    return np.where(present, values, 0.0)


def _noise(points: list[Any], rows: Rows, path: Path) -> Array | None:
    """The noise that was subtracted: in our tag `noise`, or in TXPipe's `n_ell`."""
    needed = rows.is_auto & rows.is_band
    if (noise := _whole_tag(points, "noise", needed, path)) is not None:
        return noise
    if (noise := _whole_tag(points, "n_ell", needed, path)) is None:
        return None
    if not noise.any():  # what TXPipe writes when it has no estimate
        log.info("%s: the tag `n_ell` is left out, since it is 0 everywhere.", path)
        return None
    log.info("%s: the tag `n_ell` is read as the noise that was subtracted.", path)
    return noise


def _xi(points: list[Any]) -> Array:
    """The lower edge, upper edge and angle of each point, 3 by points, in arcminutes."""
    if np.isnan(theta := _tag(points, "theta")).any():
        raise InputError(f"a point of {points[0].data_type} has no `theta`")
    edges = _edges(points)
    return np.array([*np.where(np.isnan(edges), theta, edges), theta])


def _modes(points: list[Any], cosebis_range: Any) -> Array:
    """The least angle, greatest angle and mode of each COSEBI, 3 by points."""
    if np.isnan(mode := _tag(points, "n")).any():
        raise InputError(f"a point of {points[0].data_type} has no tag `n`, its mode")
    if np.isnan(edges := _edges(points)).any():
        edges = np.where(np.isnan(edges), row_columns.cosebis_range(cosebis_range)[:, None], edges)
    return np.array([*edges, mode])


def _edges(points: list[Any]) -> Array:
    """Ranges of angle, 2 by points, from top-hat windows or else from tags. NaN if unknown."""
    top_hat = import_extra("sacc", "sacc").TopHatWindow
    edges = np.array([_tag(points, "theta_min"), _tag(points, "theta_max")])
    for i, point in enumerate(points):
        if isinstance(window := point.tags.get("window"), top_hat):
            edges[:, i] = window.min, window.max
        elif window is not None:
            raise InputError(
                f"{point.data_type} has a window that is no top hat, which is not read"
            )
    return edges


def _bands(
    points: list[Any], bins: Array, field: Field, extras: dict[str, Any], path: Path
) -> tuple[Array, Windows]:
    """The lower edge, upper edge and centre of each band power, 3 by points, and the windows."""
    ell = _tag(points, "ell")
    if np.isnan(ell).any():
        raise InputError("a band power has no `ell`")
    edges = np.array([_tag(points, "band_ell_min"), _tag(points, "band_ell_max")])
    has_edges = ~np.isnan(edges).any(axis=0)
    edges = np.where(has_edges, edges, ell)
    if (wrong := ~(edges > 0).all(axis=0)).any():
        raise InputError(f"band power {wrong.argmax() + 1} has an `ell` that is not above 0")
    windows = _windows(points, field, extras, "window_ind", NODES_TAG)
    if any(B_INDEX_TAG in point.tags for point in points):
        windows = windows.with_b(_windows(points, field, extras, B_INDEX_TAG, B_NODES_TAG))
    if has_edges.any():
        return np.array([*edges, ell]), windows
    centres = shared_centres(ell, bins, windows)
    if (centres != ell).any():
        log.info(
            "%s: `ell` differs between pairs of bins by up to %.2g%%. The rows form %d bands.",
            *(path, 100 * np.abs(centres / ell - 1).max(), len(set(centres))),
        )
    return np.array([centres] * 3), windows


def _windows(
    points: list[Any], field: Field, extras: dict[str, Any], index_tag: str, nodes_tag: str
) -> Windows:
    sacc = import_extra("sacc", "sacc")
    nodes = dict(enumerate(extras.get("nodes", ())))
    read: dict[tuple[Any, ...], tuple[Array, Array]] = {}  # pairs of bins often share windows
    rows = []
    for point in points:
        tags = point.tags
        key = (id(tags.get("window")), tags.get(index_tag), tags.get(nodes_tag), tags["ell"])
        if key not in read:
            read[key] = read_window(point, sacc, index_tag)
            if tags.get(nodes_tag) in nodes:
                ell, weights = np.array(nodes[tags[nodes_tag]], dtype=float)
                read[key] = with_nodes_restored(read[key], (ell, weights), field)
        rows.append(read[key])
    return Windows.from_rows(rows)


def _sources(tracers: list[Any]) -> Sources:
    tables = []
    for tracer in tracers:
        with blaming(f"the tracer {tracer.name}"):
            table = Sources(np.array(tracer.z, float), np.array([tracer.nz], float))
            tables.append(check_sources(table))
    z = tables[0].z
    if all(np.array_equal(table.z, z) for table in tables):
        return Sources(z, np.vstack([table.n for table in tables if table.n is not None]))
    z = np.linspace(min(t.z[0] for t in tables), max(t.z_max for t in tables), _COMMON_GRID)
    return Sources(z, np.vstack([table.density(z) for table in tables]))
