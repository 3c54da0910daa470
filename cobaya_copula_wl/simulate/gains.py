"""Which density best predicts realisations that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..likelihoods import densities
from ..likelihoods.copula_inputs import copula_rows
from ..stats.densities import Density
from ..stats.marginals import MARGINALS
from ..stats.normal import fewest_realisations
from ..stats.power import PowerCopula
from ..survey.formats.survey_file import sample_covariance
from ..survey.record import Survey

# Standard errors. The two halves are trained on each other, so their mean is not credited with a
# smaller error than either has alone.
_SIGNIFICANT = 2.0


@dataclass(frozen=True)
class Gain:
    """The mean ln L of a held-out realisation under one density, less that under another."""

    value: float  # trained on realisations 1, 3, 5, ... and tested on 2, 4, 6, ...
    error: float  # the standard error of `value`
    swapped: float  # the other way round

    @property
    def sign(self) -> int:
        """1 for a clear gain, -1 for a clear loss, and 0 if chance could explain it.

        Each half must pass the error by itself, and their mean twice that.
        """
        for sign in (1, -1):
            halves = sign * np.array([self.value, self.swapped])
            if halves.min() > self.error and halves.mean() > _SIGNIFICANT * self.error:
                return sign
        return 0


def copulas_of(survey: Survey) -> dict[str, dict[str, Any]]:
    """The copulas that suit a survey, the default first, each with the options that choose it."""
    if isinstance(densities.copula_density(survey), PowerCopula):
        return {"power": {"form": "power"}}
    return {name: {"form": "wishart", "marginal": name} for name in MARGINALS}


def held_out_gains(survey: Survey) -> tuple[dict[str, Gain], Gain | None]:
    """The gain of each copula over the Gaussian, and of the log-normal copula over the gamma.

    There are none if half of the survey's realisations are too few for a covariance.
    """
    assert survey.realisations is not None
    halves = survey.realisations[0::2], survey.realisations[1::2]
    if len(halves[1]) < fewest_realisations(survey.kept.sum()):
        return {}, None
    copulas = copulas_of(survey)
    first, second = _ln_l(survey, copulas, *halves), _ln_l(survey, copulas, *halves[::-1])

    def gain(name: str, over: str) -> Gain:
        one, swapped = (scores[name] - scores[over] for scores in (first, second))
        return Gain(one.mean(), one.std(ddof=1) / np.sqrt(len(one)), swapped.mean())

    lead = gain("lognormal", "gamma") if "lognormal" in copulas else None
    return {name: gain(name, "gaussian") for name in copulas}, lead


def best_density(gains: Mapping[str, Gain], lognormal_lead: Gain | None) -> str | None:
    """The density that the results of `held_out_gains` clearly favour, if there is one.

    Of two copulas that both beat the Gaussian it is gamma, the default, unless it clearly loses.
    """
    if not gains:
        return None
    better = [name for name, gain in gains.items() if gain.sign > 0]
    if lognormal_lead and len(better) == len(gains):
        return "lognormal" if lognormal_lead.sign > 0 else "gamma"
    if better:
        return better[0]
    return "gaussian" if all(gain.sign < 0 for gain in gains.values()) else None


def _ln_l(
    survey: Survey, copulas: Mapping[str, Any], training: Array, test: Array
) -> dict[str, Array]:
    """ln L of each `test` realisation, under each density as the `training` ones set it."""
    mean = training.mean(axis=0)
    covariance = sample_covariance(training, survey.rows)
    half = replace(
        survey, realisations=training, covariance=covariance, fiducial=mean, finite_sample=None
    )
    kinds: dict[str, tuple[Density, Array]] = {
        "gaussian": (densities.gaussian_density(half), mean[survey.kept])
    }
    for name, options in copulas.items():
        kinds[name] = densities.copula_density(half, **options), mean[copula_rows(half)]
    return {
        name: np.array([density.given(row)(theory)[0] for row in test[:, survey.kept]])
        for name, (density, theory) in kinds.items()
    }
