"""The choice of a survey's density."""

import logging

from ..errors import InputError
from ..stats.correlation import UnreachableCorrelation
from ..stats.densities import Copula, Gaussian, TooFewModes
from ..stats.power import PowerCopula
from ..survey.record import Survey
from .copula_inputs import (
    band_matrices,
    check_copula_inputs,
    check_definite,
    copula_rows,
    fiducial_power,
    keeps_only_bands,
)
from .mask_signs import sign_of_a_mask
from .power_form import power_copula
from .wishart_form import (
    common_mode_choice,
    explained,
    wishart_copula,
)

FORMS = ("auto", "wishart", "power")

_log = logging.getLogger(__name__)


def gaussian_density(survey: Survey) -> Gaussian:
    """The Gaussian density of the kept rows."""
    return Gaussian(survey.kept_covariance, survey.finite_sample)


def copula_density(
    survey: Survey,
    marginal: str = "gamma",
    common_mode: bool = True,
    form: str = "auto",
    announce: bool = False,
) -> Copula | PowerCopula:
    """The copula density of the kept rows. Its predictions have an entry for each of `copula_rows`.

    `marginal` is a key of `MARGINALS`, and `form` one of `FORMS`. With `common_mode`, one is used
    if the survey has one. With `announce`, the log says which density that makes it. The measured
    values play no part.
    """
    check_copula_inputs(survey)
    if marginal != "gamma":
        if form == "power":
            raise InputError(f"`marginal: {marginal}` belongs to `form: wishart`, not to `power`")
        survey.rows.take(survey.kept).require_bands(f"`marginal: {marginal}`")
        form = "wishart"
    if form == "wishart":
        survey.rows.take(survey.kept).require_bands("`form: wishart`")
    if keeps_only_bands(survey):
        power = fiducial_power(survey)
        check_definite(survey, band_matrices(survey), power, "the fiducial signal plus noise")

    density: Copula | PowerCopula
    reason = "as asked" if form == "power" else None
    passed_on: tuple[type[Exception], ...] = ()
    if form == "auto":
        reason, passed_on = sign_of_a_mask(survey), (TooFewModes, UnreachableCorrelation)
    if reason is None:
        try:
            with explained(survey, marginal, passed_on):
                density, choice = wishart_copula(survey, marginal, common_mode)
        except passed_on:
            reason = "since no Wishart matrices have this covariance"
    if reason is not None:
        with explained(survey, marginal):
            density, choice = power_copula(survey, copula_rows(survey), common_mode)
        choice = f"in the power form, {reason}, with {choice}, and "
        choice += common_mode_choice(common_mode, density.scatter)
    if announce:
        _log.info("%s: a copula %s.", survey.name, choice)
    return density
