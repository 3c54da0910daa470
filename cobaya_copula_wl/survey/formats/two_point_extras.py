"""What our two-point files hold beyond CosmoSIS's format. CosmoSIS ignores all of it.

Every name begins with CWL_. What belongs to a row is a further column of its table. The
realisations and windows are extensions of their own, which the column CWL_ROW points into.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ... import settings
from ...arrays import Array
from ...errors import InputError
from ...physics.sources import Sources
from ...physics.windows import Windows
from ..record import Survey
from .band_table import PSF_COLUMNS
from .survey_file import with_stored_settings
from .two_point_opening import column, needed_column

PREFIX = "CWL_"
SETTINGS, WINDOWS, REALISATIONS = (PREFIX + x for x in ("SETTINGS", "WINDOWS", "REALISATIONS"))
B_WINDOWS = PREFIX + "B_WINDOWS"
# `row` is the row's number in the survey, and its value there is `scale` times VALUE. `low` and
# `high` are the edges of a band that has a window.
_COLUMNS = ("row", "scale", "low", "high", "noise", "fiducial", *PSF_COLUMNS)


def read_settings(extensions: dict[str, Any]) -> dict[str, Any]:
    """Those of the whole survey. Empty for a file that others wrote."""
    if (hdu := extensions.get(SETTINGS.lower())) is None:
        return {}
    try:
        return dict(json.loads(hdu.data["JSON"][0]))
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"its extension {SETTINGS} is damaged") from None


def read_columns(hdu: Any) -> dict[str, Array]:
    """Our columns of one data set's table, by their names without the prefix."""
    columns = {name: column(hdu, PREFIX + name.upper()) for name in _COLUMNS}
    columns["row"] = needed_column(hdu, PREFIX + "ROW").astype(int)
    return {name: values for name, values in columns.items() if values is not None}


def with_extras(
    survey: Survey, columns: dict[str, Array], extensions: dict[str, Any], stored: dict[str, Any]
) -> Survey:
    """The survey that was written, from the one that CosmoSIS's part of the file describes."""
    stored, row = dict(stored), columns["row"]
    scale = columns.get("scale", np.ones(len(row)))
    fields: dict[str, Any] = {name: columns.get(name) for name in ("noise", "fiducial")}
    fields |= {name: stored.pop(name, None) for name in ("shift_modes", "halo_masses")}
    if PSF_COLUMNS[0] in columns:
        fields["psf"] = np.array([columns[name] for name in PSF_COLUMNS])
    if "planes" in stored:
        fields["sources"] = Sources(settings.numbers(stored.pop("planes"), "planes"))
    elif stored.pop("starts_above_zero", False) and survey.sources.n is not None:
        fields["sources"] = Sources(survey.sources.z[1:], survey.sources.n[:, 1:])
    try:
        if (image := extensions.get(REALISATIONS.lower())) is not None:
            fields["realisations"] = np.array(image.data[:, row], dtype=float, order="C")
        if (table := extensions.get(WINDOWS.lower())) is not None:
            fields["windows"] = _windows(table, row)
            if (table := extensions.get(B_WINDOWS.lower())) is not None:
                fields["windows"] = fields["windows"].with_b(_windows(table, row))
    except IndexError:
        raise InputError(f"its column {PREFIX}ROW names a row that was not written") from None
    survey = replace(
        survey,
        value=survey.value * scale,
        covariance=survey.covariance * np.outer(scale, scale),
        field=stored.pop("field", "shear"),
        **fields,
    )
    return with_stored_settings(survey, stored)


def _windows(table: Any, row: Array) -> Windows:
    """Those of these rows, from a table of each weight's ROW, ELL and WEIGHT."""
    owner, ell, weight = (needed_column(table, name) for name in ("ROW", "ELL", "WEIGHT"))
    ell, place = np.unique(ell, return_inverse=True)
    shape = (int(max(owner.max(initial=0), row.max())) + 1, len(ell))
    return Windows(ell, sparse.csr_array((weight, (owner.astype(int), place)), shape)).take(row)
