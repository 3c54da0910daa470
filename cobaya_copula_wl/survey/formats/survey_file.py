"""Reading a survey file and the tables that it names."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import settings
from ...arrays import Array
from ...errors import InputError, blaming
from ...physics.windows import Windows
from ...stats.normal import FiniteSample
from ..checks import check_covariance
from ..options import OPTIONS, with_options
from ..record import Rows, Survey
from . import row_columns
from .band_table import check_bins_are_used, kept_rows, psf_templates, read_band_powers, unused_bins
from .bin_edges import say_if_no_edges
from .data_sets import DataSet, choose, counts_shear_twice
from .matrices import read_covariance, read_realisations, read_shift_modes
from .namaster import is_namaster, read_namaster_windows
from .source_table import read_sources_and_certainty
from .tables import read_table
from .window_table import read_windows

log = logging.getLogger(__name__)

FORMAT = 2
CONSTRAINED_PARAMETERS = 2
# A column `fiducial` this many standard errors from the mean of the realisations is not that mean.
_FIDUCIAL_SLACK = 6.0
# With fewer data points, two realisations printed with few digits can agree by chance.
_LEAST_TO_TELL_APART = 4

TABLES = (
    *("band_powers", "data_vector", "covariance", "realisations", "windows", "shift_modes"),
    *("b_windows", "halo_masses"),
)
"""The keys that always name files. `data_vector` is `band_powers` by a name that fits xi too."""

_KEYS = (
    *TABLES,
    *("sources", "field", "units", "area", "format"),
    *(option for option in OPTIONS if option != "data"),
    *("realisations_include_noise", "finite_correction", "constrained_parameters"),
)


def read_survey_file(path: Path, statistics: Any = None, cosebis_range: Any = None) -> Survey:
    """The survey that a YAML file describes, with the file's own cuts made.

    `statistics` replaces the file's key of that name, and `cosebis_range` stands in for its own.
    """
    folder, given = path.parent, _read_keys(path)
    named = [key for key in TABLES if key in given and key != "windows"]  # which may be a list
    paths = {key: settings.file_path(given[key], key, folder) for key in named}
    sources, bins_are_certain = read_sources_and_certainty(given["sources"], folder)
    rows, table = read_band_powers(
        paths.get("band_powers") or paths["data_vector"],
        sources.n_bins,
        given.get("cosebis_range", cosebis_range),
    )
    row_columns.check_cosebis_range(rows, given.get("cosebis_range"))
    say_if_no_edges(rows, path)
    if not bins_are_certain:
        check_bins_are_used(rows, sources.n_bins)
    elif unused := unused_bins(rows, sources.n_bins):
        log.info("%s: no row uses source bin %s.", path, unused)
    for column, key in (("noise", "shape_noise"), ("fiducial", "fiducial")):
        if column in table and key in given:
            raise InputError(f"give either the column `{column}` or the key `{key}`, not both")

    windows, is_spin_2 = _windows(rows, given, folder, paths.get("b_windows"))
    field = given.get("field", "convergence" if rows.is_band.all() and not is_spin_2 else "shear")
    field = settings.choice(field, "field", ("convergence", "shear"))
    if is_spin_2 and field != "shear":
        raise InputError("its windows are those of E and B modes, so its `field` must be shear")
    survey = Survey(
        name=str(path.absolute()),
        rows=rows,
        windows=windows,
        sources=sources,
        value=table["value"],
        kept=kept_rows(table),
        field=field,
        noise=table.get("noise"),
        fiducial=table.get("fiducial"),
        psf=psf_templates(table),
        **_matrices(paths, rows, sources.n_bins),
    )
    if statistics is not None:
        given["statistics"] = statistics
    elif "statistics" not in given and counts_shear_twice(rows.take(survey.kept).statistics):
        given["statistics"] = _default_statistics(survey, path)
    survey = _with_settings(survey, given, folder)
    if survey.realisations is not None and "fiducial" in table:
        check_fiducial_is_mean(survey, table["fiducial"])
    return survey


def _read_keys(path: Path) -> dict[str, Any]:
    given = settings.read_settings(path, _KEYS, ())
    if settings.count(given.get("format", FORMAT), "format") > FORMAT:
        raise InputError(f"format {given['format']} needs a newer release of cobaya_copula_wl")
    if "band_powers" not in given and "data_vector" not in given:
        raise InputError("the file needs the key 'band_powers', or 'data_vector'")
    if "sources" not in given:
        raise InputError("the file needs the key 'sources'")
    for first, second in (("band_powers", "data_vector"), ("covariance", "realisations")):
        if (first in given) == (second in given):
            raise InputError(f"give either `{first}` or `{second}`")
    return given


def _windows(
    rows: Rows, given: dict[str, Any], folder: Path, b_path: Path | None
) -> tuple[Windows, bool]:
    """Those of the band powers in the units of their values, and whether they are of spin 2."""
    is_dl = settings.choice(given.get("units", "cl"), "units", ("cl", "dl")) == "dl"
    names = [given["windows"]] if "windows" in given else []
    if isinstance(given.get("windows"), list) and given["windows"]:
        names = given["windows"]
    paths = [settings.file_path(name, "windows", folder) for name in names]
    if (paths or is_dl) and not rows.is_band.any():
        raise InputError(f"`{'windows' if paths else 'units'}` is for band powers, and it has none")
    is_table = len(paths) == 1 and not is_namaster(paths[0])
    if b_path and not is_table:
        raise InputError("`b_windows` goes with a table of `windows`. NaMaster's arrays have both.")
    bands = rows.take(rows.is_band)
    if is_table:
        windows = read_windows(paths[0], bands)
        windows = windows.with_b(read_windows(b_path, bands)) if b_path else windows
        windows = row_columns.among_rows(windows, rows.is_band)
    elif paths:
        windows, is_spin_2 = read_namaster_windows(paths, bands, is_dl)
        return row_columns.among_rows(windows, rows.is_band), is_spin_2
    else:
        windows = row_columns.top_hats(rows.is_band, rows.low, rows.high)
    return windows.of_dl() if is_dl else windows, b_path is not None


def _matrices(paths: dict[str, Path], rows: Rows, n_bins: int) -> dict[str, Any]:
    """The fields of `Survey` that have tables of their own."""
    if "covariance" in paths:
        matrices = {"covariance": read_covariance(paths["covariance"], rows)}
    else:
        matrices = {"realisations": read_realisations(paths["realisations"], len(rows), rows)}
        with blaming(paths["realisations"].absolute()):
            matrices["covariance"] = sample_covariance(matrices["realisations"], rows)
    if "shift_modes" in paths:
        matrices["shift_modes"] = read_shift_modes(paths["shift_modes"], n_bins)
    if "halo_masses" in paths:
        matrices["halo_masses"] = read_table(paths["halo_masses"]).values
    return matrices


def _default_statistics(survey: Survey, path: Path) -> list[str]:
    """As for any other format, a table does not count its shear twice unless it is told to."""
    kept = {x: survey.kept & (survey.rows.statistic == x) for x in survey.rows.statistics}
    data_sets = [DataSet(x, x, np.flatnonzero(own)) for x, own in kept.items() if own.any()]
    return [x.name for x in choose(data_sets, None, survey.covariance, path)]


def with_stored_settings(survey: Survey, stored: dict[str, Any]) -> Survey:
    """Apply the keys of a survey file that our SACC and two-point files store.

    `sky` and `angles` hold even if the rows that they act on were not read.
    """
    geometry = {key: stored[key] for key in ("sky", "angles") if key in stored}
    others = {key: value for key, value in stored.items() if key not in geometry}
    return _with_settings(replace(survey, **geometry), others, Path())


def _with_settings(survey: Survey, given: dict[str, Any], folder: Path) -> Survey:
    """Apply the keys that name no table."""
    if "area" in given:
        survey = replace(survey, area=settings.positive(given["area"], "area"))
    return with_realisation_settings(with_options(survey, given, folder), given)


def check_fiducial_is_mean(survey: Survey, column: Array) -> None:
    """The mean of the realisations replaces the column, so the two must say the same."""
    assert survey.realisations is not None
    mean = survey.realisations.mean(axis=0)
    error = np.sqrt(survey.covariance.diagonal() / len(survey.realisations))
    offset = np.abs(column - mean) / error * survey.kept
    if offset.max() > _FIDUCIAL_SLACK:
        row = offset.argmax()
        raise InputError(
            f"the column `fiducial` has {column[row]:.4g} for {survey.rows.describe(row)}, but "
            f"the fiducial is the mean of the realisations, {mean[row]:.4g}. If they "
            "include the noise, set `realisations_include_noise: true`. Otherwise check the order "
            "of their columns, or remove the column `fiducial`."
        )


def sample_covariance(realisations: Array, rows: Rows) -> Array:
    """The covariance of `realisations`, which are realisations by `rows`."""
    if len(realisations) < 3:
        raise InputError(f"{len(realisations)} realisations are too few")
    if len(rows) >= _LEAST_TO_TELL_APART:
        first: dict[bytes, int] = {}
        for i, row in enumerate(realisations):
            if (earlier := first.setdefault(hashlib.sha256(row.tobytes()).digest(), i)) != i:
                raise InputError(
                    f"realisations {earlier + 1} and {i + 1} are the same. Counting one twice "
                    "makes the errors too small: give each once."
                )
    return check_covariance(np.atleast_2d(np.cov(realisations, rowvar=False)), rows)


def with_realisation_settings(survey: Survey, given: dict[str, Any]) -> Survey:
    """Take the fiducial and the finite-sample correction from the realisations."""
    realisations = survey.realisations
    if realisations is None:
        for key in ("realisations_include_noise", "finite_correction", "constrained_parameters"):
            if key in given:
                raise InputError(f"`{key}` needs `realisations`")
        return survey
    key = "realisations_include_noise"
    if settings.flag(given.get(key, False), key):
        if survey.noise is None:
            raise InputError(f"`{key}` needs the column `noise` or the key `shape_noise`")
        realisations = realisations - survey.noise
    sample = None
    if settings.flag(given.get("finite_correction", True), "finite_correction"):
        key = "constrained_parameters"
        parameters = settings.count(given.get(key, CONSTRAINED_PARAMETERS), key)
        sample = FiniteSample(len(realisations), parameters)
    elif "constrained_parameters" in given:
        raise InputError("`constrained_parameters` has no effect with `finite_correction: false`")
    fiducial = realisations.mean(axis=0)
    return replace(survey, realisations=realisations, fiducial=fiducial, finite_sample=sample)
