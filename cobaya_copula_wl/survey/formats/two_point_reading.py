"""From a CosmoSIS two-point file to a `Survey`."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming
from ...physics.rows import CORRELATIONS, Rows
from ...physics.sources import Sources
from ...physics.windows import Windows
from ..checks import check_sources
from ..record import MAX_BINS, MAX_POINTS, Survey
from . import row_columns
from . import two_point_extras as extras
from . import two_point_opening as opening
from .bin_edges import say_if_no_edges, with_recovered_edges
from .data_sets import DataSet, choose
from .labels import listed
from .row_columns import ARCMINUTES
from .sacc_windows import shared_centres
from .two_point_opening import column, needed_column, text

log = logging.getLogger(__name__)

_UNIT_NAMES = {"arcsecond": "arcsec", "arcminute": "arcmin", "degree": "deg", "radian": "rad"}
_RANGE_CARDS = (("THETAMIN", "THETAMAX"), ("THETA_MIN", "THETA_MAX"), ("ANGLEMIN", "ANGLEMAX"))
# CosmoSIS inverts a covariance as it is. KiDS-1000's of xi+/- was integrated entry by entry, and
# its mirror entries differ by up to 0.017 in correlation. Their mean moves chi-square by under 0.1.
_ASYMMETRY = 0.03
_SAME_ENTRY = 1e-6  # in correlation: single precision


def read_two_point(
    path: Path, statistics: Any = None, cosebis_range: Any = None, angles: Any = None
) -> Survey:
    """The cosmic shear of one sample of galaxies, in the order of the file's covariance.

    The other arguments are the options of those names. `cosebis_range` is in arcminutes. With
    `angles` "centre", band powers are C_ell at ANG even if the file gives their edges.
    """
    with opening.open_extensions(path) as extensions:
        stored = extras.read_settings(extensions)
        stored_choice = stored.pop("statistics", None)
        statistics = stored_choice if statistics is None else statistics
        image = opening.find_covariance(extensions)
        tables = opening.find_data_sets(extensions, image)
        _check_quantities(tables, statistics)
        unread = _unread(extensions, image, {x.sample for x in tables})
        chosen = choose(list(tables), statistics, image.data, path, unread)
        columns = _joined_columns({x: tables[x] for x in chosen}, cosebis_range, bool(stored))

        at_centres = not stored and str(angles).lower() in ("centre", "center")
        rows, windows = _rows_and_windows(columns, at_centres)
        if stored:
            say_if_no_edges(rows, path)
        else:
            rows = with_recovered_edges(rows, path)
        once = row_columns.without_mirrors(rows, columns["value"], path)
        columns = {name: values[..., once] for name, values in columns.items()}

        table = extensions[chosen[0].sample]
        if (kernel := text(tables[chosen[0]], "KERNEL_1")).lower() != chosen[0].sample:
            log.info("%s: it has no extension %s, so n(z) is %s.", path, kernel, table.name)
        with blaming(table.name):
            sources = _sources(table, rows, path)
        xi = [x for x in chosen if x.statistic in CORRELATIONS]
        units = {str(x.statistic): _unit(tables[x], "ANG") for x in xi}
        names = {x.name.lower(): x.statistic for x in chosen}
        survey = Survey(
            name=str(path),
            rows=rows.take(once),
            windows=windows.take(once),
            sources=sources,
            value=columns["value"],
            covariance=_symmetric(image.data[np.ix_(columns["place"], columns["place"])], path),
            kept=columns["kept"],
            field="shear",
            angles="centre" if at_centres else "average",
            angle_units={name: unit for name, unit in units.items() if unit != 1} or None,
            extensions={x.name.lower(): None for x in tables} | names,
        )
        return extras.with_extras(survey, columns, extensions, stored) if stored else survey


def _joined_columns(
    tables: dict[DataSet, Any], cosebis_range: Any, is_ours: bool
) -> dict[str, Array]:
    """The `_columns` of these data sets, and each row's `place` in the covariance."""
    if (size := sum(len(x.places) for x in tables)) > MAX_POINTS:
        raise InputError(f"{size:,} data points are more than the limit of {MAX_POINTS:,}")
    parts = []
    for data_set, hdu in tables.items():
        with blaming(hdu.name):
            part = _columns(hdu, data_set.statistic, cosebis_range) | {"place": data_set.places}
            parts.append(part | extras.read_columns(hdu) if is_ours else part)
    if any(part.keys() != parts[0].keys() for part in parts):
        raise InputError(f"its data sets do not all have the same {extras.PREFIX} columns")
    columns = {name: np.concatenate([x[name] for x in parts], axis=-1) for name in parts[0]}
    if "low" in columns and "high" in columns:
        columns["edges"] = np.array([columns["low"], columns["high"]])
    order = np.argsort(columns.get("row", np.arange(size)), kind="stable")
    return {name: values[..., order] for name, values in columns.items()}


def _check_quantities(tables: dict[DataSet, Any], statistics: Any) -> None:
    """What cannot be told from shear is left out only if the user says what to read."""
    for hdu in tables.values() if statistics in (None, "all", ["all"]) else ():
        if unknown := opening.unknown_quantities(hdu):
            raise InputError(
                f"{hdu.name} correlates the unknown quantity {unknown[0]!r}. To read the other "
                "data sets, name them in `statistics`."
            )


def _unread(extensions: dict[str, Any], covariance: Any, samples: set[str]) -> list[str]:
    """What the file has beside its data sets, their n(z) and the covariance, for the log."""
    blocks = opening.covariance_blocks(covariance)
    unread = [f"{name} (in the covariance only)" for name in blocks if name not in extensions]
    others = [
        hdu.name
        for name, hdu in extensions.items()
        if hdu is not covariance and "QUANT1" not in hdu.header and name not in samples
        if not hdu.name.startswith(extras.PREFIX)
    ]
    return unread + ([f"the extensions {listed(others)}"] if others else [])


def _columns(hdu: Any, statistic: str | None, cosebis_range: Any) -> dict[str, Array]:
    """A data set's table, with bins from 0 and angles in arcminutes. Rows are the last axis."""
    if text(hdu, "WINDOWS").upper() not in ("", "SAMPLE", "LOG_MID"):
        raise InputError(f"its WINDOWS are {text(hdu, 'WINDOWS')}, and only SAMPLE is read")
    bins = np.array([needed_column(hdu, "BIN1"), needed_column(hdu, "BIN2")])
    if (wrong := ~np.isin(bins, np.arange(MAX_BINS) + 1)).any():
        raise InputError(f"it has a bin {bins[wrong][0]:g}, but bins run from 1 to {MAX_BINS}")
    labels = column(hdu, "ANGBIN")
    if statistic == "cosebis":
        centre = needed_column(hdu, "ANG")
        edges = _cosebi_edges(hdu, centre, cosebis_range)
    else:
        centre, edges = _scales(hdu, is_angle=statistic != "cl")
    return {
        "statistic": np.full(len(centre), statistic),
        "bins": bins.astype(int) - 1,
        "edges": edges,
        "centre": centre,
        "labels": np.zeros(len(centre)) if labels is None else labels,
        "value": needed_column(hdu, "VALUE"),
        "kept": np.full(len(centre), opening.CUT_KEY not in hdu.header),
    }


def _scales(hdu: Any, is_angle: bool) -> tuple[Array, Array]:
    """The centres, and the edges as 2 by rows. Either stands in for the other."""
    centre, low, high = (
        None if (x := column(hdu, name)) is None else x * (_unit(hdu, name) if is_angle else 1)
        for name in ("ANG", "ANGLEMIN", "ANGLEMAX")
    )
    if (low is None) != (high is None):
        raise InputError("it has only one of the columns ANGLEMIN and ANGLEMAX")
    if low is None or high is None:
        low = high = needed_column(hdu, "ANG") if centre is None else centre
    for x in (low, high, low if centre is None else centre):
        if (wrong := ~((x > 0) & (x < np.inf))).any():
            raise InputError(f"row {wrong.argmax() + 1} has the scale {x[wrong][0]:g}")
    return np.sqrt(low * high) if centre is None else centre, np.array([low, high])


def _unit(hdu: Any, name: str) -> float:
    """A column's unit in arcminutes. One that has none has that of the other angles."""
    names = opening.column_names(hdu)
    for other in (name, "ANG", "ANGLEMIN", "ANGLEMAX"):
        if other in names and (given := text(hdu, f"TUNIT{names.index(other) + 1}")):
            unit = given.lower().removesuffix("s")
            if (factor := ARCMINUTES.get(_UNIT_NAMES.get(unit, unit))) is None:
                raise InputError(
                    f"{other} has the unknown unit {given!r}. Known: {', '.join(ARCMINUTES)}."
                )
            return factor
    raise InputError(
        f"its column {name} has no unit. Set TUNIT{names.index(name) + 1} in its header to one "
        f"of {', '.join(ARCMINUTES)}."
    )


def _cosebi_edges(hdu: Any, mode: Array, option: Any) -> Array:
    """The angular range of each row, 2 by rows: from the columns, the header or the option."""
    low, high = column(hdu, "ANGLEMIN"), column(hdu, "ANGLEMAX")
    # Edges that only enclose the number of each mode are no angles.
    if low is not None and high is not None and np.abs([low - mode, high - mode]).max() > 1:
        return np.array([low * _unit(hdu, "ANGLEMIN"), high * _unit(hdu, "ANGLEMAX")])
    has_unit = any(key.startswith("TUNIT") for key in hdu.header)
    # CosmoSIS puts the second prefix before its users' cards.
    for prefix in ("", "MD_") if has_unit or option is None else ():
        for keys in _RANGE_CARDS:
            if all(prefix + key in hdu.header for key in keys):
                cards = row_columns.cosebis_range([hdu.header[prefix + key] for key in keys])
                return np.outer(cards * _unit(hdu, "ANG"), np.ones(len(mode)))
    return np.outer(row_columns.cosebis_range(option), np.ones(len(mode)))


def _rows_and_windows(columns: dict[str, Array], at_centres: bool) -> tuple[Rows, Windows]:
    statistic, bins, edges, centre = (columns[x] for x in ("statistic", "bins", "edges", "centre"))
    is_band = statistic == "cl"
    edges = np.where(is_band & at_centres, centre, edges)
    windows = row_columns.top_hats(is_band, *edges)
    if (bare := is_band & (edges[0] == edges[1])).any():
        edges[:, bare] = shared_centres(centre[bare], bins[:, bare], windows.take(bare))
    return row_columns.rows_of_columns(statistic, bins, edges, centre, columns["labels"]), windows


def _symmetric(block: Array, path: Path) -> Array:
    """The mean of a covariance and its transpose if they are close. `Survey` refuses the rest."""
    covariance = np.asarray(block, dtype=float)
    if np.array_equal(covariance, covariance.T) or ((covariance == 0) != (covariance.T == 0)).any():
        return covariance
    with np.errstate(invalid="ignore", divide="ignore"):
        sigma = np.sqrt(covariance.diagonal())
        asymmetry = np.abs((covariance - covariance.T) / sigma / sigma[:, None]).max()
    if not _SAME_ENTRY < asymmetry < _ASYMMETRY:
        return covariance
    log.info(
        "%s: mirror entries of the covariance differ by up to %.2g in correlation. Their means "
        "are used.",
        *(path, asymmetry),
    )
    return (covariance + covariance.T) / 2


def _sources(hdu: Any, rows: Rows, path: Path) -> Sources:
    """n(z) at Z_MID, with n(0) = 0 put in front as CosmoSIS does."""
    z = needed_column(hdu, "Z_MID")
    n = [needed_column(hdu, f"BIN{i + 1}") for i in range(opening.count_bins(hdu))]
    used = max(rows.bin1.max(), rows.bin2.max()) + 1
    if len(n) < used:
        raise InputError(f"it has no column BIN{len(n) + 1}, but the data have {used} bins")
    while len(n) > used and not n[-1].any():
        log.info("%s: leaving out source bin %d, which is empty and unused.", path, len(n))
        n.pop()
    if "NGAL_1" in hdu.header and rows.is_band.any():
        log.info("%s: NGAL and SIG_E are not read. The copula needs `shape_noise`.", path)
    if len(z) and z[0] > 0:
        return check_sources(Sources(np.r_[0, z], np.c_[np.zeros(len(n)), np.array(n)]))
    return check_sources(Sources(z, np.array(n)))
