"""Writing a survey as a survey file with its tables."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...arrays import Array
from ...atomic import refuse_overwrite, replacing
from ...physics.rows import CORRELATIONS, STATISTICS
from ...physics.sources import Sources
from ...physics.windows import Windows
from ..options import BEST_FIT
from ..record import Rows, Survey
from .band_table import PSF_COLUMNS
from .data_sets import counts_shear_twice
from .data_table import has_top_hats
from .row_columns import rows_of_columns

_LARGEST_TEXT = 50_000  # numbers; a larger matrix is written as .npy
# Other codes see a source plane as a Gaussian n(z) of this width, too narrow to change C_ell.
_PLANE_WIDTH = 0.003
# `angles` comes only with the first.
_KEYS_OF_FORMAT_2 = {"data_vector", "b_windows", "halo_masses", "sky"}


def save_table(path: Path, values: Array, names: list[str] | None = None) -> None:
    """Write numbers that read back exactly. A first column `statistic` indexes `STATISTICS`."""
    if path.suffix == ".npy":
        np.save(path, values)
        return
    with path.open("w", encoding="utf-8") as file:
        if names:
            print("#", *names, file=file)
        for row in values:
            cells = [repr(x).removesuffix(".0") for x in row.tolist()]
            if names and names[0] == "statistic":
                cells[0] = STATISTICS[int(row[0])]
            print(" ".join(cells), file=file)


def band_columns(rows: Rows, value: Array) -> dict[str, Array]:
    """The columns that a table of these rows needs, for `save_table`.

    Bins count from 1 and angles are in arcminutes. A scale that a row does not have is 0.
    """
    columns = {"bin1": rows.bin1 + 1, "bin2": rows.bin2 + 1}
    if not rows.is_band.all():
        columns = {"statistic": (rows.statistic[:, None] == STATISTICS).argmax(axis=1)} | columns
    is_xi = np.isin(rows.statistic, CORRELATIONS)
    has_edges = ~rows.is_band & (rows.low < rows.high)
    for name, own, scale in (
        ("ell_min", rows.is_band, rows.low),
        ("ell_max", rows.is_band, rows.high),
        ("mode", rows.statistic == "cosebis", rows.centre),
        ("theta", is_xi, rows.centre),
        ("theta_min", ~rows.is_band & has_edges.any(), rows.low),
        ("theta_max", ~rows.is_band & has_edges.any(), rows.high),
        ("angle_bin", is_xi & (not _angles_tell_bins(rows)), rows.group + 1),
    ):
        if own.any():
            columns[name] = np.where(own, scale, 0)
    return columns | {"value": value}


def _angles_tell_bins(rows: Rows) -> bool:
    """Whether a reader finds the rows' angular bins from their angles alone."""
    bins, edges = np.array([rows.bin1, rows.bin2]), np.array([rows.low, rows.high])
    found = rows_of_columns(rows.statistic, bins, edges, rows.centre).group
    return (
        len(np.unique(np.c_[found, rows.group], axis=0)) == found.max() + 1 == rows.group.max() + 1
    )


def plane_peaks(sources: Sources) -> Sources:
    """The sources as a table of n(z), for formats that have no source planes."""
    if sources.n is not None:
        return sources
    z = np.arange(0, sources.z_max + 7 * _PLANE_WIDTH, _PLANE_WIDTH / 5)
    return Sources(z, np.exp(-0.5 * ((z - sources.z[:, None]) / _PLANE_WIDTH) ** 2))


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
    elif survey.fiducial is None and survey.fiducial_is_best_fit:
        given["fiducial"] = BEST_FIT
    if survey.finite_sample:
        given["constrained_parameters"] = survey.finite_sample.parameters
    elif survey.realisations is not None:
        given["finite_correction"] = False
    if survey.ia_pivot != Survey.ia_pivot:
        given["ia_pivot"] = float(survey.ia_pivot)
    if survey.area:
        given["area"] = float(survey.area)
    if survey.sky != Survey.sky:
        given["sky"] = survey.sky
    if survey.angles != Survey.angles and np.isin(survey.rows.statistic, CORRELATIONS).any():
        given["angles"] = survey.angles
    if counts_shear_twice(survey.rows.statistics):
        given["statistics"] = "all"
    return given


def write_survey_file(survey: Survey, path: Path, force: bool) -> None:
    """Write the YAML file `path`, and beside it tables whose names begin as its name does."""
    columns = band_columns(survey.rows, survey.value) | optional_columns(survey)
    data = "band_powers" if survey.rows.is_band.all() else "data_vector"
    tables: dict[str, tuple[Array, list[str] | None]] = {
        data: (np.column_stack(list(columns.values())), list(columns))
    }
    given: dict[str, Any] = {"format": 1, "field": survey.field}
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
    if not has_top_hats(survey):
        tables["windows"] = _window_table(survey.windows, survey.rows)
    if survey.windows.b:
        tables["b_windows"] = _window_table(survey.windows.b, survey.rows)
    if survey.shift_modes is not None:
        tables["shift_modes"] = (survey.shift_modes, None)
    if survey.halo_masses is not None:
        tables["halo_masses"] = (survey.halo_masses, None)
    if _KEYS_OF_FORMAT_2 & {*tables, *optional_settings(survey)}:
        given["format"] = 2

    for key, (values, _) in tables.items():
        binary = values.size > _LARGEST_TEXT and key != data
        given[key] = f"{path.stem}_{key}{'.npy' if binary else '.txt'}"
    refuse_overwrite(force, path, *(path.with_name(given[key]) for key in tables))
    with ExitStack() as stack:  # nothing takes its name until all is written, the survey file last
        text = yaml.safe_dump(given | optional_settings(survey), sort_keys=False)
        stack.enter_context(replacing(path)).write_text(text, encoding="utf-8")
        for key, table in tables.items():
            save_table(stack.enter_context(replacing(path.with_name(given[key]))), *table)


def _window_table(windows: Windows, bands: Rows) -> tuple[Array, list[str]]:
    """The numbers and their header: a column a band if that says it all, or a column a row."""
    if not bands.is_band.all():
        windows, bands = windows.take(bands.is_band), bands.take(bands.is_band)
    by_band = windows.weights[np.unique(bands.group, return_index=True)[1]]
    shared = by_band.shape[0] < len(bands) and not (by_band[bands.group] != windows.weights).nnz
    table = np.c_[windows.ell, (by_band if shared else windows.weights).toarray().T]
    return table, ["ell", *(f"w_{i}" for i in range(1, table.shape[1]))]
