"""Whether a survey's windows, covariance or realisations show a mask. Its values play no part."""

from dataclasses import replace

import numpy as np

from ..stats.correlation import first_indefinite_row
from ..stats.mask_coupling import BandCoupling
from ..survey.record import Survey
from .copula_inputs import (
    band_matrices,
    copula_rows,
    fiducial_power,
    is_noiseless_autos,
    keeps_only_bands,
    noise_and_fiducial,
)

# A window whose negative weights are more than this share of it comes from undoing a mask.
_NEGATIVE_WEIGHT = 1e-3
# With so many modes in every band, a spectrum is seven sigma from zero, whatever the mask.
_MANY_MODES = 100


def sign_of_a_mask(survey: Survey) -> str | None:
    """Why the kept rows need not form positive definite matrices, if there is a reason."""
    if not keeps_only_bands(survey):
        return f"for {' and '.join(survey.rows.take(survey.kept).statistics)}"
    rows, matrices, covariance = copula_rows(survey), band_matrices(survey), survey.kept_covariance
    noise, fiducial = (column[rows] for column in noise_and_fiducial(survey))
    if is_noiseless_autos(survey) and (2 * fiducial**2 / covariance.diagonal()).min() > _MANY_MODES:
        return None
    if _has_masked_windows(survey):
        return "since its windows have negative weights"
    if _bands_anticorrelate(survey) or _cut_bands_show_mask(survey):
        return "since neighbouring bands anticorrelate, as under a mask"
    if survey.realisations is not None:
        powers = survey.realisations[:, survey.kept] + noise[: len(covariance)]
        if any(matrices.indefinite_row(power) is not None for power in powers):
            return "since not all its realisations are positive definite"
    return None


def _has_masked_windows(survey: Survey) -> bool:
    """Whether the kept band powers were decoupled, or made from correlation functions."""
    windows = survey.windows.take(survey.kept)
    negative, total = -windows.weights.minimum(0).sum(axis=1), abs(windows.weights).sum(axis=1)
    return bool((negative > _NEGATIVE_WEIGHT * total).any())


def _cut_bands_show_mask(survey: Survey) -> bool:
    """Bands that are cut show the mask too, if their covariance can be trusted."""
    if survey.kept[survey.rows.is_band].all():
        return False
    whole = replace(survey, kept=survey.rows.is_band)
    return _is_sound(whole) and _bands_anticorrelate(whole)


def _is_sound(survey: Survey) -> bool:
    """Whether the covariance of the kept band powers, and their fiducial, are positive definite."""
    power = fiducial_power(survey)
    return (
        bool(np.isfinite(power).all())
        and first_indefinite_row(survey.kept_covariance) is None
        and band_matrices(survey).indefinite_row(power) is None
    )


def _bands_anticorrelate(survey: Survey) -> bool:
    keys, power = survey.rows.take(copula_rows(survey)).keys, fiducial_power(survey)
    covariance, sims = survey.kept_covariance, survey.sample_size
    return BandCoupling(band_matrices(survey), keys, covariance, power, sims).shows_mask()
