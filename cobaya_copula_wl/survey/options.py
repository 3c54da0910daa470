"""The settings that a survey file and a likelihood block share."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError
from ..physics.correlations import Angles, Sky
from ..physics.rows import CORRELATIONS
from ..physics.windows import Windows
from .cuts import with_cuts
from .formats.band_table import kept_rows
from .formats.data_table import read_data, with_data
from .record import MAX_POINTS, Rows, Survey

log = logging.getLogger(__name__)

OPTIONS = (
    *("statistics", "cosebis_range", "drop_bins", "ell_min", "ell_max", "cuts"),
    *("sky", "angles", "ia_pivot", "shape_noise", "fiducial", "data"),
)
BEST_FIT = "best_fit"  # a value of `fiducial`
ARCMIN2_PER_STERADIAN = (60 * 180 / np.pi) ** 2


def band_edges(bands: Any) -> Array:
    """A list of edges, or {ell_min, ell_max, number} for bands of equal width in ln ell."""
    if isinstance(bands, Mapping):
        keys = ("ell_min", "ell_max", "number")
        given = settings.mapping(bands, "bands", keys, keys)
        low, high = (settings.positive(given[key], key) for key in keys[:2])
        number = settings.count(given["number"], "the number of bands")
        if number > MAX_POINTS:
            raise InputError(f"{number:,} bands are more than the limit of {MAX_POINTS:,}")
        edges = np.geomspace(low, high, number + 1)
    else:
        edges = settings.numbers(bands, "bands")
    if len(edges) < 2 or edges[0] <= 0 or np.diff(edges).min() <= 0:
        raise InputError("the edges of the bands must be positive and rise")
    return edges


def noise_levels(shape_noise: Any, n_bins: int) -> Array:
    """The white noise power sigma_e^2 / n of each bin, in steradians. `0` means no noise."""
    if shape_noise == 0:
        return np.zeros(n_bins)
    keys = ("sigma_e", "n_gal")
    given = settings.mapping(shape_noise, "shape_noise (unless 0)", keys, keys)
    sigma_e, n_gal = (settings.numbers(given[key], key, n_bins) for key in keys)
    if sigma_e.min() < 0 or sigma_e.max() > 1 or n_gal.min() <= 0:
        raise InputError("shape_noise needs sigma_e between 0 and 1, and n_gal above 0")
    return sigma_e**2 / (n_gal * ARCMIN2_PER_STERADIAN)


def noise_of_rows(levels: Array, rows: Rows, windows: Windows) -> Array:
    """What white noise with these `levels` (steradians, one for each bin) adds to each row.

    xi+/- and COSEBIs come from pairs of different galaxies, so it adds nothing to them.
    """
    return np.where(rows.is_auto & rows.is_band, levels[rows.bin1] * windows.response, 0)


def with_options(survey: Survey, options: Mapping[str, Any], folder: Path = Path()) -> Survey:
    """Apply those of the `OPTIONS` that are given. Paths in them are relative to `folder`."""
    if options.get("ia_pivot") is not None:
        survey = replace(survey, ia_pivot=settings.number(options["ia_pivot"], "ia_pivot"))
    if options.get("shape_noise") is not None:
        levels = noise_levels(options["shape_noise"], survey.sources.n_bins)
        survey = replace(survey, noise=noise_of_rows(levels, survey.rows, survey.windows))
        if levels.any() and not survey.rows.is_band.any():
            log.info("%s: `shape_noise` is not used, as it biases only band powers.", survey.name)
    survey = _with_geometry(_with_cuts_and_data(survey, options, folder), options)
    fiducial = options.get("fiducial")
    return survey if fiducial is None else _with_fiducial(survey, fiducial)


def _with_fiducial(survey: Survey, given: Any) -> Survey:
    """`given` is `best_fit`, a cosmology or, from Python, the signal in each row."""
    if survey.realisations is not None:
        raise InputError("`fiducial` cannot be given: the mean of the realisations is that")
    survey = replace(survey, fiducial=None, fiducial_cosmology=None, fiducial_is_best_fit=False)
    if isinstance(given, np.ndarray):
        return replace(survey, fiducial=given)
    if isinstance(given, Mapping):
        return replace(survey, fiducial_cosmology=settings.cosmology(given, "fiducial"))
    if str(given).lower() != BEST_FIT:
        raise InputError(
            f"fiducial must be a cosmology, as a mapping under CAMB's names, or `{BEST_FIT}`; "
            f"not {given!r}"
        )
    return replace(survey, fiducial_is_best_fit=True)


def _with_geometry(survey: Survey, options: Mapping[str, Any]) -> Survey:
    """Apply `sky` and `angles`. The second must act on some row, or be true of them all."""
    rows = survey.rows
    is_xi = np.isin(rows.statistic, CORRELATIONS)
    if options.get("sky") is not None:
        survey = replace(survey, sky=settings.choice(options["sky"], "sky", get_args(Sky)))
    if options.get("angles") is not None:
        spelt = "centre" if str(options["angles"]).lower() == "center" else options["angles"]
        angles = settings.choice(spelt, "value of angles", get_args(Angles))
        if angles == "centre" and survey.angles != "centre" and not is_xi.any():
            raise InputError(
                "`angles: centre` has no effect: it is for xi+/-, not for "
                + " or ".join(rows.statistics)
            )
        if angles == "average" and (bare := survey.kept & is_xi & (rows.low == rows.high)).any():
            raise InputError(
                f"`angles: average` needs the edges of each angular bin, and "
                f"{rows.describe(bare.argmax())} has none. Give them, or set `angles: centre`."
            )
        survey = replace(survey, angles=angles)
    return survey


def _with_cuts_and_data(survey: Survey, options: Mapping[str, Any], folder: Path) -> Survey:
    data = options.get("data")
    if data is None:
        return with_cuts(survey, options, folder)
    if isinstance(data, np.ndarray):
        survey = with_cuts(survey, options, folder)
        value = survey.value.copy()
        value[survey.kept] = settings.data_vector(data, survey.kept.sum())
        return replace(survey, value=value)
    path = settings.file_path(data, "data", folder)
    found, table = read_data(path, survey.rows, survey.sources.n_bins)
    if (dropped := survey.kept & found & ~kept_rows(table)).any():
        log.info("%s: its column `kept` cuts %d more rows", path, dropped.sum())
        survey = replace(survey, kept=survey.kept & ~dropped)
    return with_data(with_cuts(survey, options, folder), found, table, path)
