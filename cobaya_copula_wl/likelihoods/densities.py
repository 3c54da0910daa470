"""The densities of a survey's band powers, with errors in the survey's own terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..stats.bartlett import BandMatrices
from ..stats.common_mode import CommonModeCopula, find_common_mode
from ..stats.correlation import UnreachableCorrelation
from ..stats.densities import Copula, Gaussian, SwappedCopula, TooFewModes
from ..stats.marginals import MARGINALS
from ..survey.record import Survey

_log = logging.getLogger(__name__)


def gaussian_density(survey: Survey) -> Gaussian:
    """The Gaussian density of the kept rows."""
    return Gaussian(survey.kept_covariance, survey.finite_sample)


def copula_rows(survey: Survey) -> Array:
    """The kept rows, then the cut auto spectra that set the width of a kept cross spectrum."""
    keys = survey.rows.keys.tolist()
    kept = np.flatnonzero(survey.kept)
    needed = {(keys[row][0], b, b) for row in kept for b in keys[row][1:]}
    extra = [row for row in np.flatnonzero(~survey.kept) if tuple(keys[row]) in needed]
    return np.concatenate((kept, extra)).astype(int)


def band_matrices(survey: Survey) -> BandMatrices:
    """Bins are ranked by mean redshift, so that their numbering does not matter."""
    bands = survey.rows.take(copula_rows(survey))
    depth = np.argsort(np.argsort(survey.sources.mean_z, kind="stable"))
    return BandMatrices(bands.group, depth[bands.bin1], depth[bands.bin2], survey.kept.sum())


def copula_density(
    survey: Survey, marginal: str = "gamma", common_mode: bool = True, announce: bool = False
) -> Copula:
    """The copula density of the kept rows. Its predictions have an entry for each of `copula_rows`.

    `marginal` is a key of `MARGINALS`. With `common_mode`, one is used if the survey has one.
    With `announce`, the log says which density that makes it.
    """
    rows, matrices = copula_rows(survey), band_matrices(survey)
    noise, fiducial = (column[rows] for column in _noise_and_fiducial(survey))
    _check_definite(survey, matrices, fiducial + noise, "the fiducial signal plus noise")
    realisations = None if survey.realisations is None else survey.realisations[:, survey.kept]
    for i, realisation in enumerate(() if realisations is None else realisations):
        power = realisation + noise[: len(realisation)]
        _check_definite(survey, matrices, power, f"realisation {i + 1} plus noise")
    covariance, kind, sample = survey.kept_covariance, MARGINALS[marginal], survey.finite_sample

    density: Copula | None = None
    if not common_mode:
        choice = "no common mode, as asked"
    elif not noise.any() and survey.rows.is_auto[rows].all():
        # Then the copula already scales as it should, and is the paper's.
        choice = "no common mode, which auto spectra without noise do not need"
    elif (mode := find_common_mode(covariance, fiducial, survey.rows.take(rows).group)) is None:
        choice = "no common mode, since the covariance shows none"
    else:
        try:
            density = CommonModeCopula(matrices, covariance, noise, fiducial, mode, kind, sample)
            choice = f"a common mode that scatters the signal by {mode.scatter.mean():.1%}"
        except (TooFewModes, UnreachableCorrelation, np.linalg.LinAlgError):
            choice = "no common mode, since the covariance that it would leave is no copula's"
    if density is None:
        with _explained(survey, marginal):
            density = Copula(matrices, covariance, noise, fiducial, kind, realisations, sample)
    if density.correlation_error:
        choice += f"; it misses the correlations by up to {density.correlation_error:.2g}"
    if announce:
        _log.info("%s: a copula with %s marginals and %s.", survey.name, marginal, choice)
    return density


@contextmanager
def _explained(survey: Survey, marginal: str) -> Iterator[None]:
    """Says, in the survey's terms, why its copula cannot be built."""
    rows = copula_rows(survey)
    try:
        yield
    except TooFewModes as error:
        raise InputError(
            f"the band at ell = {survey.rows.centre[rows[error.row]]:.5g} has too few modes for "
            "its source bins: its errors are too large for a positive definite matrix of that "
            "size. Check that the noise is each bin's own, and not that of all galaxies. If it is, "
            "merge bands or bins, or cut the band."
        ) from None
    except UnreachableCorrelation as error:
        first, second = (survey.rows.describe(rows[row]) for row in error.rows)
        raise InputError(
            f"the covariance gives {first} and {second} a correlation of {error.wanted:.2f}, but "
            f"with so few modes a copula with {marginal} marginals would give them "
            f"{error.reached:.2f}. Merge or cut those bands, or use GaussianLikelihood."
        ) from None
    except np.linalg.LinAlgError:
        raise InputError(
            "the copula cannot be built: the spectra of some source bins are too nearly identical. "
            "Merge those bins, or add shape noise."
        ) from None


def check_measured(survey: Survey) -> None:
    """The copula gives no probability to a band whose matrix is not positive definite."""
    power = (survey.value + _noise_and_fiducial(survey)[0])[survey.kept]
    _check_definite(survey, band_matrices(survey), power, "the measured power plus noise")


def swapped_density(survey: Survey, marginal: str = "gamma") -> SwappedCopula:
    if (cross := survey.kept & ~survey.rows.is_auto).any():
        raise InputError(
            "the sato2010 convention takes auto spectra only, but "
            f"{survey.rows.describe(cross.argmax())} is a cross spectrum"
        )
    noise, fiducial = (column[survey.kept] for column in _noise_and_fiducial(survey))
    _check_definite(
        survey, band_matrices(survey), fiducial + noise, "the fiducial signal plus noise"
    )
    return SwappedCopula(
        survey.kept_covariance, noise, fiducial, MARGINALS[marginal], survey.finite_sample
    )


def check_copula_inputs(survey: Survey) -> None:
    """A guess at the noise or the fiducial would bias the result, so none is made."""
    where = "in the survey file or the likelihood block"
    missing = []
    if survey.noise is None:
        missing.append(
            "the noise power that was subtracted: give a column `noise`, or `shape_noise: "
            f"{{sigma_e: ..., n_gal: ...}}` (0 if there is none) {where}"
        )
    if survey.fiducial is None and not (survey.fiducial_cosmology or survey.fiducial_is_best_fit):
        missing.append(
            "the fiducial signal for which the covariance holds: give a column `fiducial`, or a "
            f"cosmology as `fiducial: {{H0: ..., ombh2: ..., omch2: ..., As: ...}}` {where}, or "
            "`realisations` in place of the covariance. If it holds near the data's own best fit, "
            "as most published ones do, set `fiducial: best_fit`"
        )
    if missing:
        raise InputError(f"the copula needs {'. It also needs '.join(missing)}.")


def _noise_and_fiducial(survey: Survey) -> tuple[Array, Array]:
    check_copula_inputs(survey)
    assert survey.noise is not None
    assert survey.fiducial is not None, "the likelihood turns a fiducial cosmology into band powers"
    return survey.noise, survey.fiducial


def _check_definite(survey: Survey, matrices: BandMatrices, power: Array, what: str) -> None:
    if (row := matrices.indefinite_row(power)) is not None:
        ell = survey.rows.centre[copula_rows(survey)[row]]
        raise InputError(
            f"in the band at ell = {ell:.5g}, {what} is not positive definite. "
            "The copula needs that. Check the noise, merge bands or cut this one, "
            "or use GaussianLikelihood."
        )
