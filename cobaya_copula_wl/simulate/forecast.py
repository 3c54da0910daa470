"""A survey from its area, depth and scales, with a model covariance."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError, blaming, import_extra
from ..survey.checks import check_survey
from ..survey.options import noise_of_rows, with_options
from ..survey.record import Survey
from .forecast_angles import AngularForecast
from .forecast_bands import BandForecast
from .recipe import KEYS, REQUIRED, read_recipe

# Rows at a time, so that the covariance is not copied.
_STRIP = 256


def forecast(recipe: str | Path | Mapping[str, Any]) -> Survey:
    """Make a survey from a recipe: a YAML file, or the same keys in a mapping.

    It may hold band powers, xi+/- and COSEBIs. The data are the noiseless prediction for the
    recipe's cosmology.
    """
    if isinstance(recipe, Mapping):
        return _forecast(settings.mapping(recipe, "a recipe", KEYS, REQUIRED), Path())
    path = Path(recipe).absolute()
    with blaming(path):
        return _forecast(settings.read_settings(path, KEYS, REQUIRED), path.parent)


def _forecast(given: dict[str, Any], folder: Path) -> Survey:
    import_extra("pyccl", "covariance")
    recipe = read_recipe(given, folder)
    plan = BandForecast(recipe) if recipe.statistics == ("cl",) else AngularForecast(recipe)
    rows = plan.rows
    # With stand-ins for its numbers, the survey can refuse bad rows and cuts before the work.
    survey = Survey(
        name="the forecast",
        rows=rows,
        windows=plan.windows,
        sources=recipe.sources,
        value=np.zeros(len(rows)),
        covariance=np.diag(np.full(len(rows), 0.5)),
        kept=np.ones(len(rows), dtype=bool),
        field=recipe.field,
        noise=noise_of_rows(recipe.noise, rows, plan.windows) if rows.is_band.any() else None,
        area=recipe.area,
        sky=recipe.sky,
    )
    survey = with_options(survey, {"cuts": given.get("cuts")}, folder)
    if not survey.kept.any():
        raise InputError("the cuts leave no data point")
    signal, covariance = plan.compute()
    _make_symmetric(covariance)
    return check_survey(replace(survey, value=signal, fiducial=signal, covariance=covariance))


def _make_symmetric(matrix: Array) -> None:
    """Take the rounding errors out of a square matrix, in place."""
    for start in range(0, len(matrix), _STRIP):
        strip = slice(start, start + _STRIP)
        mean = (matrix[strip, start:] + matrix[start:, strip].T) / 2
        matrix[strip, start:], matrix[start:, strip] = mean, mean.T
