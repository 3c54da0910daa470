"""Reading a survey file and the tables that it names."""

import hashlib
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
from ..options import with_options
from ..record import Rows, Survey
from .band_table import check_bins_are_used, kept_rows, psf_templates, read_band_powers
from .matrices import read_covariance, read_realisations, read_shift_modes
from .source_table import read_sources
from .window_table import read_windows

FORMAT = 1
CONSTRAINED_PARAMETERS = 2
# A column `fiducial` this many standard errors from the mean of the realisations is not that mean.
_FIDUCIAL_SLACK = 6.0
# With fewer band powers, two realisations printed with few digits can agree by chance.
_LEAST_TO_TELL_APART = 4

_KEYS = (
    *("band_powers", "covariance", "realisations", "sources", "windows", "field", "units"),
    *("shape_noise", "fiducial", "ell_min", "ell_max", "cuts", "shift_modes", "ia_pivot", "area"),
    *("realisations_include_noise", "finite_correction", "constrained_parameters", "format"),
)


def read_survey_file(path: Path) -> Survey:
    """The survey that a YAML file describes, with the file's own cuts made."""
    folder = path.parent
    given = settings.read_settings(path, _KEYS, ("band_powers", "sources"))
    if settings.count(given.get("format", FORMAT), "format") > FORMAT:
        raise InputError(f"format {given['format']} needs a newer release of cobaya_copula_wl")
    if ("covariance" in given) == ("realisations" in given):
        raise InputError("give either `covariance` or `realisations`")
    paths = {
        key: settings.file_path(given[key], key, folder)
        for key in ("band_powers", "covariance", "realisations", "windows", "shift_modes")
        if key in given
    }
    sources = read_sources(given["sources"], folder)
    bands, table = read_band_powers(paths["band_powers"], sources.n_bins)
    check_bins_are_used(bands, sources.n_bins)
    for column, key in (("noise", "shape_noise"), ("fiducial", "fiducial")):
        if column in table and key in given:
            raise InputError(f"give either the column `{column}` or the key `{key}`, not both")

    if "windows" in paths:
        windows = read_windows(paths["windows"], bands)
    else:
        windows = Windows.top_hats(bands.low, bands.high)
    if settings.choice(given.get("units", "cl"), "units", ("cl", "dl")) == "dl":
        windows = windows.of_dl()

    realisations = None
    if "covariance" in paths:
        covariance = read_covariance(paths["covariance"], bands)
    else:
        realisations = read_realisations(paths["realisations"], len(bands), bands)
        with blaming(paths["realisations"].absolute()):
            covariance = sample_covariance(realisations, bands)

    shift_modes = None
    if "shift_modes" in paths:
        shift_modes = read_shift_modes(paths["shift_modes"], sources.n_bins)

    survey = Survey(
        name=str(path.absolute()),
        rows=bands,
        windows=windows,
        sources=sources,
        value=table["value"],
        covariance=covariance,
        kept=kept_rows(table),
        field=settings.choice(given.get("field", "convergence"), "field", ("convergence", "shear")),
        noise=table.get("noise"),
        fiducial=table.get("fiducial"),
        realisations=realisations,
        psf=psf_templates(table),
        shift_modes=shift_modes,
        ia_pivot=settings.positive(given.get("ia_pivot", Survey.ia_pivot), "ia_pivot"),
        area=settings.positive(given["area"], "area") if "area" in given else None,
    )
    survey = with_realisation_settings(with_options(survey, given, folder), given)
    if realisations is not None and "fiducial" in table:
        check_fiducial_is_mean(survey, table["fiducial"])
    return survey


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


def sample_covariance(realisations: Array, bands: Rows) -> Array:
    """The covariance of `realisations`, which are realisations by the rows of `bands`."""
    if len(realisations) < 3:
        raise InputError(f"{len(realisations)} realisations are too few")
    if len(bands) >= _LEAST_TO_TELL_APART:
        first: dict[bytes, int] = {}
        for i, row in enumerate(realisations):
            if (earlier := first.setdefault(hashlib.sha256(row.tobytes()).digest(), i)) != i:
                raise InputError(
                    f"realisations {earlier + 1} and {i + 1} are the same. Counting one twice "
                    "makes the errors too small: give each once."
                )
    return check_covariance(np.atleast_2d(np.cov(realisations, rowvar=False)), bands)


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
