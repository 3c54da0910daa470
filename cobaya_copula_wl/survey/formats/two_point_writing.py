"""From a `Survey` to a CosmoSIS two-point file in which CosmoSIS finds the rows that are kept."""

import itertools
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...atomic import refuse_overwrite, replacing
from ...errors import import_extra
from ...physics.sources import Sources
from ...physics.windows import Windows
from ..record import Survey
from .data_table import has_top_hats
from .two_point_extras import B_WINDOWS, PREFIX, REALISATIONS, SETTINGS, WINDOWS
from .two_point_opening import COVARIANCE, CUT_KEY
from .writing import optional_columns, optional_settings, plane_peaks

log = logging.getLogger(__name__)

_SOURCES = "nz_source"
# The name and the two quantities of each statistic's table, as DES and KiDS have them.
_TABLES = {
    "cl": ("shear_cl", "GEF", "GEF"),
    "xi_plus": ("xip", "G+R", "G+R"),
    "xi_minus": ("xim", "G-R", "G-R"),
    "cosebis": ("En", "GEF", "GBF"),
}


def write_two_point(survey: Survey, path: Path, force: bool) -> None:
    """Write FITS, gzipped if the suffix says so. Cut rows go into tables that CosmoSIS skips."""
    fits = import_extra("astropy.io.fits", "sacc")
    refuse_overwrite(force, path)
    columns = _columns(survey)
    parts = []
    for kept, statistic in itertools.product((True, False), survey.rows.statistics):
        if (own := (survey.kept == kept) & (survey.rows.statistic == statistic)).any():
            parts.append((statistic, kept, np.flatnonzero(own)))
    tables = [_data_table(fits, columns, *part) for part in parts]

    order = np.concatenate([places for _, _, places in parts])
    scale = columns.get(PREFIX + "SCALE", np.ones(len(order)))
    image = fits.ImageHDU((survey.covariance / np.outer(scale, scale))[np.ix_(order, order)])
    image.header.update(COVDATA=True, EXTNAME=COVARIANCE)
    starts = np.cumsum([0, *(len(places) for _, _, places in parts)]).tolist()
    for i, table in enumerate(tables):
        image.header.update({f"STRT_{i}": starts[i], f"NAME_{i}": table.name})

    sources = _source_table(fits, survey.sources)
    file = fits.HDUList([fits.PrimaryHDU(), image, *tables, sources, *_extras(fits, survey)])
    with replacing(path) as temporary:
        file.writeto(temporary)
    if (survey.windows.weights[survey.kept].count_nonzero(axis=1) > 1).any():
        log.warning(
            "%s: CosmoSIS will compare each band power with C_ell at one multipole, since its "
            "format has no windows. Its sacc_like module reads them from a SACC file.",
            path,
        )


def _columns(survey: Survey) -> dict[str, Array]:
    """The columns of all the tables, with an entry for each row of the survey.

    A band power is given as C_ell at ANG. That is exact for C_ell falling as 1 / ell.
    """
    rows, windows = survey.rows, survey.windows
    columns = {"BIN1": rows.bin1 + 1, "BIN2": rows.bin2 + 1, "ANGBIN": np.empty(len(rows), int)}
    for name in rows.statistics:
        columns["ANGBIN"][rows.statistic == name] = rows.take(rows.statistic == name).group + 1
    columns |= {"VALUE": survey.value, "ANG": rows.centre}
    columns |= {"ANGLEMIN": rows.low, "ANGLEMAX": rows.high}
    extras = {"row": np.arange(len(rows))} | optional_columns(survey)
    extras.pop("kept", None)
    if has_top_hats(survey):
        columns["ANG"] = np.where(rows.is_band, (rows.low + rows.high) / 2, rows.centre)
    else:
        scale = rows.centre * (windows.weights @ (1 / np.maximum(windows.ell, 1)))
        scale[scale == 0] = 1  # no window: another statistic, or a row that is cut
        columns["VALUE"] = survey.value / scale
        extras |= {"scale": scale, "low": rows.low, "high": rows.high}
        for name in ("ANGLEMIN", "ANGLEMAX"):
            columns[name] = np.where(rows.is_band, rows.centre, columns[name])
    return columns | {PREFIX + name.upper(): values for name, values in extras.items()}


def _data_table(
    fits: Any, columns: dict[str, Array], statistic: str, kept: bool, places: Array
) -> Any:
    """The table of these rows of the survey, which are all kept or all cut."""
    own = {name: values[places] for name, values in columns.items()}
    if np.array_equal(own["ANGLEMIN"], own["ANGLEMAX"]):
        del own["ANGLEMIN"], own["ANGLEMAX"]
    # The mode of COSEBIs too, as in KiDS's files: CosmoSIS gives the edges the unit of ANG.
    angles = () if statistic == "cl" else ("ANG", "ANGLEMIN", "ANGLEMAX")
    name, first, second = _TABLES[statistic]
    cards: dict[str, Any] = {"2PTDATA": True} if kept else {CUT_KEY: name}
    cards |= {"QUANT1": first, "QUANT2": second, "KERNEL_1": _SOURCES, "KERNEL_2": _SOURCES}
    cards |= {"WINDOWS": "SAMPLE", "N_ANG": len(np.unique(own["ANGBIN"]))}
    cards |= {f"N_ZBIN_{i}": len(np.unique(own[f"BIN{i}"])) for i in (1, 2)}
    return _table(fits, name if kept else f"{name}_cut", own, cards, angles)


def _source_table(fits: Any, sources: Sources) -> Any:
    table = plane_peaks(sources)
    assert table.n is not None
    first = 1 if table.z[0] == 0 and not table.n[:, 0].any() else 0  # readers put n(0) = 0 back
    z, n = table.z[first:], table.n[:, first:]
    edges = np.r_[max(1.5 * z[0] - z[1] / 2, 0), (z[1:] + z[:-1]) / 2, 1.5 * z[-1] - z[-2] / 2]
    columns = {"Z_LOW": edges[:-1], "Z_MID": z, "Z_HIGH": edges[1:]}
    columns |= {f"BIN{i + 1}": counts for i, counts in enumerate(n)}
    return _table(fits, _SOURCES, columns, {"NZDATA": True})


def _extras(fits: Any, survey: Survey) -> list[Any]:
    stored = optional_settings(survey) | {"field": survey.field}
    for name in ("shift_modes", "halo_masses"):
        if (matrix := getattr(survey, name)) is not None:
            stored[name] = matrix.tolist()
    if survey.sources.n is None:
        stored["planes"] = survey.sources.z.tolist()
    elif survey.sources.z[0] > 0:
        stored["starts_above_zero"] = True
    text = json.dumps(stored)
    cell = fits.Column("JSON", f"{len(text)}A", array=[text])
    extras = [fits.BinTableHDU.from_columns([cell], name=SETTINGS)]
    if survey.realisations is not None:
        extras.append(fits.ImageHDU(survey.realisations, name=REALISATIONS))
    if not has_top_hats(survey):
        extras.append(_window_table(fits, WINDOWS, survey.windows))
    if survey.windows.b:
        extras.append(_window_table(fits, B_WINDOWS, survey.windows.b))
    return extras


def _window_table(fits: Any, name: str, windows: Windows) -> Any:
    weights = windows.weights.tocoo()
    columns = {"ROW": weights.row, "ELL": windows.ell[weights.col], "WEIGHT": weights.data}
    return _table(fits, name, columns, {})


def _table(
    fits: Any,
    name: str,
    columns: dict[str, Array],
    cards: dict[str, Any],
    angles: tuple[str, ...] = (),
) -> Any:
    """A binary table. The columns named in `angles` are in arcminutes."""
    table = fits.BinTableHDU.from_columns(
        [
            fits.Column(
                key,
                "K" if x.dtype.kind in "iu" else "D",
                "arcmin" if key in angles else None,
                array=x,
            )
            for key, x in columns.items()
        ]
    )
    table.header.update(cards | {"EXTNAME": name})  # astropy's own `name` is put in upper case
    return table
