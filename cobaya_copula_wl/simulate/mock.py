"""Mock data: noiseless, drawn from a density, or measured on simulated maps."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from cobaya.model import Model

from .. import settings
from ..arrays import Array
from ..errors import InputError, blaming, check_known
from ..likelihoods import densities
from ..likelihoods.base import BandPowerLikelihood
from ..likelihoods.copula_inputs import copula_rows
from ..likelihoods.lensing import CopulaLikelihood, LensingLikelihood
from ..memory import require_memory
from ..models import Input, build_model, central_point, read_input, with_plain_camb
from ..survey.record import Rows
from .map_mocks import Sampler, map_sampler

_MAPS = ("gaussian-maps", "lognormal-maps")
MOCK_SOURCES = ("own", "noiseless", "gaussian", "copula", *_MAPS)
# Enough for a covariance to 0.1%, and minutes of drawing even for the smallest survey.
MAX_MOCKS = 1_000_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mocks:
    """Mock data for the kept `rows`, and the sampled parameters that they were made at."""

    rows: Rows
    values: Array  # one data vector a row
    point: dict[str, float]


def mock(
    source: Input,
    draw_from: str = "own",
    at: Mapping[str, float] | None = None,
    size: int = 1,
    seed: int = 0,
    area: float | None = None,
    likelihood: str | None = None,
) -> Mocks:
    """Mock data for the lensing likelihood of a Cobaya input, from the real CAMB.

    The true parameters are those in `at`, and otherwise the centres of their `ref`. `draw_from`
    is one of `MOCK_SOURCES`; maps give band powers only. `size` is the number of
    data vectors. `area` is that of the maps, in square degrees, in place of the survey's.
    `likelihood` names one, if the input has several.
    """
    size, seed = settings.count(size, "size"), settings.count(seed, "seed", least=0)
    if size > MAX_MOCKS:
        raise InputError(f"size: {size:,} mocks are more than the limit of {MAX_MOCKS:,}")
    draw_from = _checked_source(draw_from, area)
    if draw_from == "noiseless" and seed:
        _log.info("Noiseless data are the same for every seed.")
    model = build_model(with_plain_camb(read_input(source)), stop_at_error=True)
    like, point = lensing_likelihood(model, likelihood), central_point(model, at)
    points = len(like.data)
    require_memory(8 * size * points, f"{size:,} mocks of {points:,} data points", "Draw fewer.")
    draw = sampler(like, point, draw_from, area)
    values = np.empty((size, points))
    for i in range(size):
        values[i] = draw(np.random.default_rng([seed, i]))
    rows = like.survey.rows.take(like.survey.kept)
    return Mocks(rows, values, dict(zip(model.prior.params, point.tolist())))


def lensing_likelihood(model: Model, name: str | None = None) -> LensingLikelihood:
    """The model's lensing likelihood of this name, or else its only one."""
    ours = {n: x for n, x in model.likelihood.items() if isinstance(x, LensingLikelihood)}
    if name is not None:
        check_known([name], ours, "lensing likelihood")
        return ours[name]
    if len(ours) != 1:
        raise InputError(
            f"name one of the lensing likelihoods: {', '.join(ours)}"
            if ours
            else "the input has no CopulaLikelihood or GaussianLikelihood"
        )
    return next(iter(ours.values()))


def sampler(
    like: BandPowerLikelihood, point: Array, draw_from: str, area: float | None = None
) -> Sampler:
    """Draws one data vector a call. `own` is the likelihood's own kind of density.

    WMAP has only that one, so it takes it for all but `noiseless`.
    """
    draw_from = _checked_source(draw_from, area)
    check_source_suits(like, draw_from)
    prediction = like.band_powers(point)
    if draw_from == "noiseless":
        return lambda _: prediction
    density, theory = like.density, prediction
    if isinstance(like, LensingLikelihood):
        if draw_from in _MAPS:
            return map_sampler(like, draw_from == "lognormal-maps", area)
        is_copula = isinstance(like, CopulaLikelihood)
        if draw_from == "copula" or (draw_from == "own" and is_copula):
            if is_copula and like.convention != "standard":
                _log.info("%s is no density: mocks come from the standard copula.", like.convention)
            options = (like.marginal, like.common_mode, like.form) if is_copula else ()
            survey = like.with_fiducial()
            density = densities.copula_density(survey, *options)
            theory = like.predict_rows(copula_rows(survey))
        elif draw_from == "gaussian":
            density = densities.gaussian_density(like.survey)
    return lambda rng: density.draw(theory, rng, 1)[0]


def _checked_source(draw_from: str, area: float | None) -> str:
    draw_from = settings.choice(draw_from, "source of mocks", MOCK_SOURCES)
    check_area_has_maps(draw_from, area)
    return draw_from


def check_source_suits(like: BandPowerLikelihood, draw_from: str) -> None:
    """Refuse, by name, a statistic that simulated maps do not give."""
    if isinstance(like, LensingLikelihood) and draw_from in _MAPS:
        with blaming(like.survey.name):
            like.survey.rows.take(like.survey.kept).require_bands(f"drawing from {draw_from}")


def check_area_has_maps(draw_from: str, area: float | None) -> None:
    """Refuse an `area` for mocks or toys that come from no map."""
    if area is not None and draw_from not in _MAPS:
        raise InputError(
            "`area` is the size of simulated maps, and does not rescale the covariance. Draw from "
            "gaussian-maps or lognormal-maps, or leave it out."
        )
