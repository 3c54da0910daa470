"""From a SACC file to a `Survey`."""

import logging
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ... import settings
from ...arrays import Array
from ...errors import InputError, blaming, import_extra
from ...physics.sources import Sources
from ...physics.tracers import Field
from ...physics.windows import Windows
from ..checks import check_bands, check_sources
from ..options import with_options
from ..record import Rows, Survey
from . import sacc_extras
from .band_table import PSF_COLUMNS
from .sacc_extras import DATA_TYPES, NODES_TAG, SCALE_TAG
from .sacc_opening import open_sacc
from .sacc_windows import read_window, shared_centres, with_nodes_restored
from .survey_file import with_realisation_settings

log = logging.getLogger(__name__)

# Types that name only the spins. Galaxies with an n(z) have no E mode but their shear, so sacc's
# default quantity will do there. With spin 0 it could as well mean their clustering.
_GENERIC_TYPES: dict[tuple[str, str], Field] = {
    ("cl_ee", "galaxy_shear"): "shear",
    ("cl_ee", "cosmic_shear"): "shear",
    ("cl_ee", "generic"): "shear",
    ("cl_00", "galaxy_convergence"): "convergence",
}
# Tracers tabulated at different redshifts are laid on one grid, finer than any table of n(z).
_COMMON_GRID = 4000


def read_sacc(path: Path) -> Survey:
    """The shear spectra, or if there are none the convergence spectra, in the file's order."""
    file = open_sacc(path)
    field, rows = _lensing_rows(file, path)
    if file.covariance is None:
        raise InputError("it has no covariance")
    points = [file.data[i] for i in rows]
    names = sorted({name for point in points for name in point.tracers}, key=_natural_order)
    tracers = [file.tracers[name] for name in names]
    log.info("%s: source bins 1 to %d are %s.", path, len(names), ", ".join(names))
    extras = sacc_extras.file_extras(file)

    scale = _tag(points, SCALE_TAG, default=1.0)
    bands, windows = _bands_and_windows(points, names, field, extras, path)
    covariance = np.asarray(file.covariance.dense[np.ix_(rows, rows)], dtype=float)
    if (scale != 1).any():
        windows = windows.scaled(by_row=scale)
        for row, factor in zip(covariance, scale):
            row *= factor * scale

    def scaled(values: Array | None) -> Array | None:
        return None if values is None else values * scale

    psf = np.array([_tag(points, name, default=0.0) for name in PSF_COLUMNS])
    has_psf = any(name in point.tags for point in points for name in PSF_COLUMNS)
    planes = sacc_extras.read_planes(tracers, extras)
    survey = Survey(
        name=str(path),
        rows=bands,
        windows=windows,
        sources=_sources(tracers) if planes is None else Sources(planes),
        value=np.array([point.value for point in points], dtype=float) * scale,
        covariance=covariance,
        kept=_tag(points, "kept", default=1.0) != 0,
        field=field,
        noise=scaled(_noise(points, bands, path)),
        fiducial=scaled(_whole_tag(points, "fiducial", np.ones(len(rows), dtype=bool), path)),
        realisations=scaled(sacc_extras.read_realisations(points, extras)),
        psf=scaled(psf if has_psf else None),
        shift_modes=sacc_extras.read_shift_modes(tracers, extras),
        ia_pivot=settings.number(extras.get("ia_pivot", Survey.ia_pivot), "ia_pivot"),
        area=settings.positive(extras["area"], "area") if "area" in extras else None,
    )
    return with_realisation_settings(with_options(survey, extras), extras)


def _lensing_rows(file: Any, path: Path) -> tuple[Field, list[int]]:
    """The field that is read, and the indices of its data points."""
    kinds = [_field_of(point, file.tracers) for point in file.data]
    field: Field = "shear" if "shear" in kinds else "convergence"
    others = Counter(point.data_type for point, kind in zip(file.data, kinds) if kind != field)
    if field not in kinds:
        hint = ""
        if "cl_00" in others:
            hint = ". If cl_00 is lensing, give its tracers the quantity galaxy_convergence."
        raise InputError(
            f"it has no {' or '.join(DATA_TYPES.values())} of tracers with an n(z), only: "
            f"{', '.join(others) or 'tracers'}{hint}"
        )
    left_out = [f"{name} ({count} points)" for name, count in others.items()]
    left_out += [f"the tracer uncertainty {name}" for name in file.tracer_uncertainties]
    if left_out:
        log.info("%s: reading the %s spectra. Left out: %s.", path, field, ", ".join(left_out))
    return field, [i for i, kind in enumerate(kinds) if kind == field]


def _field_of(point: Any, tracers: dict[str, Any]) -> Field | None:
    used: list[Any] = [tracers.get(name) for name in point.tracers]
    if len(used) != 2 or any(getattr(tracer, "nz", None) is None for tracer in used):
        return None
    for field, data_type in DATA_TYPES.items():
        if point.data_type == data_type:
            return field
    first, second = (_GENERIC_TYPES.get((point.data_type, t.quantity or "generic")) for t in used)
    return first if first == second else None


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
        log.info("%s: the tag `%s` is left out, since only some band powers have it.", path, name)
        return None
    return np.where(present, values, 0.0)


def _noise(points: list[Any], bands: Rows, path: Path) -> Array | None:
    """The noise that was subtracted: in our tag `noise`, or in TXPipe's `n_ell`."""
    if (noise := _whole_tag(points, "noise", bands.is_auto, path)) is not None:
        return noise
    if (noise := _whole_tag(points, "n_ell", bands.is_auto, path)) is None:
        return None
    if not noise.any():  # what TXPipe writes when it has no estimate
        log.info("%s: the tag `n_ell` is left out, since it is 0 everywhere.", path)
        return None
    log.info("%s: the tag `n_ell` is read as the noise that was subtracted.", path)
    return noise


def _bands_and_windows(
    points: list[Any], names: list[str], field: Field, extras: dict[str, Any], path: Path
) -> tuple[Rows, Windows]:
    ell = _tag(points, "ell")
    if np.isnan(ell).any():
        raise InputError("a band power has no `ell`")
    ell_min, ell_max = _tag(points, "band_ell_min"), _tag(points, "band_ell_max")
    has_edges = ~np.isnan(ell_min + ell_max)
    bin1, bin2 = np.array([[names.index(name) for name in point.tracers] for point in points]).T
    bands = Rows.of_bands(
        bin1, bin2, np.where(has_edges, ell_min, ell), np.where(has_edges, ell_max, ell)
    )
    check_bands(bands, len(names))
    windows = _windows(points, field, extras)
    if has_edges.any():
        return bands, windows
    centres = shared_centres(ell, bands.keys[:, 1:] @ [len(names), 1], windows)
    if (centres != ell).any():
        log.info(
            "%s: `ell` differs between pairs of bins by up to %.2g%%. The rows form %d bands.",
            *(path, 100 * np.abs(centres / ell - 1).max(), len(set(centres))),
        )
    return Rows.of_bands(bands.bin1, bands.bin2, centres, centres), windows


def _windows(points: list[Any], field: Field, extras: dict[str, Any]) -> Windows:
    sacc = import_extra("sacc", "sacc")
    nodes = dict(enumerate(extras.get("nodes", ())))
    read: dict[tuple[Any, ...], tuple[Array, Array]] = {}  # pairs of bins often share windows
    rows = []
    for point in points:
        tags = point.tags
        key = (id(tags.get("window")), tags.get("window_ind"), tags.get(NODES_TAG), tags["ell"])
        if key not in read:
            read[key] = read_window(point, sacc)
            if tags.get(NODES_TAG) in nodes:
                ell, weights = np.array(nodes[tags[NODES_TAG]], dtype=float)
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
