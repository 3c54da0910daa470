"""The copula's Wishart form for a survey, and the paper's convention."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..errors import InputError
from ..stats.common_mode import CommonModeCopula, find_common_mode
from ..stats.common_scatter import common_scatter
from ..stats.correlation import UnreachableCorrelation
from ..stats.densities import Copula, SwappedCopula, TooFewModes
from ..stats.marginals import MARGINALS
from ..survey.record import Survey
from .copula_inputs import (
    band_matrices,
    check_definite,
    copula_rows,
    is_noiseless_autos,
    noise_and_fiducial,
)

_IF_MASKED = "If the data are masked, use the copula's `form: power`."


def wishart_copula(survey: Survey, marginal: str, common_mode: bool) -> tuple[Copula, str]:
    """The Wishart form, and its description for the log."""
    rows, matrices = copula_rows(survey), band_matrices(survey)
    noise, fiducial = (column[rows] for column in noise_and_fiducial(survey))
    realisations = None if survey.realisations is None else survey.realisations[:, survey.kept]
    for i, realisation in enumerate(() if realisations is None else realisations):
        power = realisation + noise[: len(realisation)]
        check_definite(survey, matrices, power, f"realisation {i + 1} plus noise", _IF_MASKED)
    covariance, kind, sample = survey.kept_covariance, MARGINALS[marginal], survey.finite_sample
    band, sims, n = survey.rows.take(rows).group, survey.sample_size, len(covariance)

    density: Copula | None = None
    choice = common_mode_choice(common_mode, 0)
    if common_mode and is_noiseless_autos(survey):
        # Then the copula already scales as it should, and is the paper's.
        choice = "no common mode, which auto spectra without noise do not need"
    elif (
        common_mode
        and (not sims or common_scatter(covariance, fiducial[:n], band[:n], sims))
        and (mode := find_common_mode(covariance, fiducial, band))
    ):
        try:
            density = CommonModeCopula(matrices, covariance, noise, fiducial, mode, kind, sample)
            choice = common_mode_choice(common_mode, mode.scatter.mean())
        except (TooFewModes, UnreachableCorrelation, np.linalg.LinAlgError):
            choice = "no common mode, since the covariance that it would leave is no copula's"
    if density is None:
        density = Copula(matrices, covariance, noise, fiducial, kind, realisations, sample)
    if density.correlation_error:
        choice += f"; it misses the correlations by up to {density.correlation_error:.2g}"
    return density, f"in the Wishart form, with {marginal} marginals and {choice}"


def common_mode_choice(wanted: bool, scatter: float) -> str:
    """For the log."""
    if scatter:
        return f"a common mode that scatters the signal by {scatter:.1%}"
    return f"no common mode, {'since the covariance shows none' if wanted else 'as asked'}"


@contextmanager
def explained(
    survey: Survey, marginal: str, passed_on: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Says, in the survey's terms, why its copula cannot be built; but for errors `passed_on`."""
    rows = copula_rows(survey)
    try:
        yield
    except passed_on:
        raise
    except TooFewModes as error:
        raise InputError(
            f"the band at ell = {survey.rows.centre[rows[error.row]]:.5g} has too few modes for "
            "its source bins: its errors are too large for a positive definite matrix of that "
            "size. Check that the noise is each bin's own, and not that of all galaxies. If it is, "
            "merge bands or bins, cut the band, or set `form: power`."
        ) from None
    except UnreachableCorrelation as error:
        first, second = (survey.rows.describe(rows[row]) for row in error.rows)
        raise InputError(
            f"the covariance gives {first} and {second} a correlation of {error.wanted:.2f}, but "
            f"with so few modes a copula with {marginal} marginals would give them "
            f"{error.reached:.2f}. Merge or cut those bands, or set `form: power`."
        ) from None
    except np.linalg.LinAlgError:
        raise InputError(
            "the copula cannot be built: the spectra of some source bins are too nearly identical. "
            "Merge those bins, or add shape noise."
        ) from None


def check_measured(survey: Survey) -> None:
    """The Wishart form gives no probability to a band whose matrix is not positive definite."""
    power = (survey.value + noise_and_fiducial(survey)[0])[survey.kept]
    check_definite(
        survey, band_matrices(survey), power, "the measured power plus noise", _IF_MASKED
    )


def swapped_density(survey: Survey, marginal: str = "gamma") -> SwappedCopula:
    """The paper's convention."""
    survey.rows.take(survey.kept).require_bands("the sato2010 convention")
    if (cross := survey.kept & ~survey.rows.is_auto).any():
        raise InputError(
            "the sato2010 convention takes auto spectra only, but "
            f"{survey.rows.describe(cross.argmax())} is a cross spectrum"
        )
    noise, fiducial = (column[survey.kept] for column in noise_and_fiducial(survey))
    check_definite(
        survey, band_matrices(survey), fiducial + noise, "the fiducial signal plus noise"
    )
    return SwappedCopula(
        survey.kept_covariance, noise, fiducial, MARGINALS[marginal], survey.finite_sample
    )
