"""Writing a survey as a survey file with its tables."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...arrays import Array
from ...atomic import refuse_overwrite, replacing
from ..record import Rows, Survey
from .band_table import PSF_COLUMNS, has_top_hats
from .survey_file import FORMAT

_LARGEST_TEXT = 50_000  # numbers; a larger matrix is written as .npy


def save_table(path: Path, values: Array, names: list[str] | None = None) -> None:
    """Write numbers that read back exactly."""
    if path.suffix == ".npy":
        np.save(path, values)
        return
    with path.open("w", encoding="utf-8") as file:
        if names:
            print("#", *names, file=file)
        for row in values:
            print(" ".join(repr(x).removesuffix(".0") for x in row.tolist()), file=file)


def band_columns(bands: Rows, value: Array) -> dict[str, Array]:
    """The columns that every table of band powers has, with bins counted from 1."""
    return {
        "bin1": bands.bin1 + 1,
        "bin2": bands.bin2 + 1,
        "ell_min": bands.low,
        "ell_max": bands.high,
        "value": value,
    }


def optional_columns(survey: Survey) -> dict[str, Array]:
    """The further columns that this survey needs, each with an entry a row."""
    columns = {"noise": survey.noise, "fiducial": survey.fiducial}
    columns |= dict(zip(PSF_COLUMNS, () if survey.psf is None else survey.psf))
    columns["kept"] = None if survey.kept.all() else survey.kept.astype(int)
    return {name: column for name, column in columns.items() if column is not None}


def optional_settings(survey: Survey) -> dict[str, Any]:
    """The keys of a survey file in which this survey departs from the defaults."""
    given: dict[str, Any] = {}
    if survey.fiducial is None and survey.fiducial_cosmology:
        given["fiducial"] = dict(survey.fiducial_cosmology)
    if survey.finite_sample:
        given["constrained_parameters"] = survey.finite_sample.parameters
    elif survey.realisations is not None:
        given["finite_correction"] = False
    if survey.ia_pivot != Survey.ia_pivot and survey.sources.n is not None:
        given["ia_pivot"] = float(survey.ia_pivot)
    if survey.area:
        given["area"] = float(survey.area)
    return given


def write_survey_file(survey: Survey, path: Path, force: bool) -> None:
    """Write the YAML file `path`, and beside it tables whose names begin as its name does."""
    columns = band_columns(survey.rows, survey.value) | optional_columns(survey)
    tables: dict[str, tuple[Array, list[str] | None]] = {
        "band_powers": (np.column_stack(list(columns.values())), list(columns))
    }
    given: dict[str, Any] = {"format": FORMAT, "field": survey.field}
    if survey.realisations is None:
        tables["covariance"] = (survey.covariance, None)
    else:
        tables["realisations"] = (survey.realisations, None)
    sources = survey.sources
    if sources.n is None:
        given["sources"] = sources.z.tolist()
    else:
        names = ["z", *(f"n_{i + 1}" for i in range(sources.n_bins))]
        tables["sources"] = (np.c_[sources.z, sources.n.T], names)
    if (windows := _window_table(survey)) is not None:
        tables["windows"] = (windows, ["ell", *(f"w_{i}" for i in range(1, windows.shape[1]))])
    if survey.shift_modes is not None:
        tables["shift_modes"] = (survey.shift_modes, None)

    for key, (values, _) in tables.items():
        binary = values.size > _LARGEST_TEXT and key != "band_powers"
        given[key] = f"{path.stem}_{key}{'.npy' if binary else '.txt'}"
    refuse_overwrite(force, path, *(path.with_name(given[key]) for key in tables))
    with ExitStack() as stack:  # nothing takes its name until all is written, the survey file last
        text = yaml.safe_dump(given | optional_settings(survey), sort_keys=False)
        stack.enter_context(replacing(path)).write_text(text, encoding="utf-8")
        for key, table in tables.items():
            save_table(stack.enter_context(replacing(path.with_name(given[key]))), *table)


def _window_table(survey: Survey) -> Array | None:
    """Nothing for top hats; else a column a band if that says it all, or a column a row."""
    windows, bands = survey.windows, survey.rows
    if has_top_hats(survey):
        return None
    by_band = windows.weights[np.unique(bands.group, return_index=True)[1]]
    shared = by_band.shape[0] < len(bands) and not (by_band[bands.group] != windows.weights).nnz
    return np.c_[windows.ell, (by_band if shared else windows.weights).toarray().T]
