"""The choice of a survey's density, with errors in the survey's own terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..stats.bartlett import BandMatrices
from ..stats.common_mode import CommonModeCopula, find_common_mode
from ..stats.common_scatter import common_scatter
from ..stats.correlation import UnreachableCorrelation, first_indefinite_row
from ..stats.densities import Copula, Gaussian, SwappedCopula, TooFewModes
from ..stats.marginals import MARGINALS
from ..stats.mask_coupling import BandCoupling
from ..stats.power import PowerCopula
from ..survey.record import Survey
from .power_form import bin_depths, has_masked_windows, keeps_only_bands, power_copula

FORMS = ("auto", "wishart", "power")
# With so many modes in every band, a spectrum is seven sigma from zero, whatever the mask.
_MANY_MODES = 100

_log = logging.getLogger(__name__)


def gaussian_density(survey: Survey) -> Gaussian:
    """The Gaussian density of the kept rows."""
    return Gaussian(survey.kept_covariance, survey.finite_sample)


def copula_rows(survey: Survey) -> Array:
    """The rows that the copula needs predicted.

    They are the kept ones. After band powers come the cut auto spectra that set the width of a
    kept cross spectrum.
    """
    if not keeps_only_bands(survey):
        return np.flatnonzero(survey.kept)
    keys = survey.rows.keys.tolist()
    kept = np.flatnonzero(survey.kept)
    needed = {(keys[row][0], b, b) for row in kept for b in keys[row][1:]}
    extra = [row for row in np.flatnonzero(~survey.kept) if tuple(keys[row]) in needed]
    return np.concatenate((kept, extra)).astype(int)


def band_matrices(survey: Survey) -> BandMatrices:
    """The matrices of `copula_rows`."""
    bands, depth = survey.rows.take(copula_rows(survey)), bin_depths(survey)
    return BandMatrices(bands.group, depth[bands.bin1], depth[bands.bin2], survey.kept.sum())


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
        power = np.add(*_noise_and_fiducial(survey))[copula_rows(survey)]
        _check_definite(survey, band_matrices(survey), power, "the fiducial signal plus noise")

    density: Copula | PowerCopula
    reason = "as asked" if form == "power" else None
    passed_on: tuple[type[Exception], ...] = ()
    if form == "auto":
        reason, passed_on = _sign_of_a_mask(survey), (TooFewModes, UnreachableCorrelation)
    if reason is None:
        try:
            with _explained(survey, marginal, passed_on):
                density, choice = _wishart_copula(survey, marginal, common_mode)
        except passed_on:
            reason = "since no Wishart matrices have this covariance"
    if reason is not None:
        with _explained(survey, marginal):
            density, choice = power_copula(survey, copula_rows(survey), common_mode)
        choice = f"in the power form, {reason}, with {choice}, and "
        choice += _common_mode_choice(common_mode, density.scatter)
    if announce:
        _log.info("%s: a copula %s.", survey.name, choice)
    return density


def _sign_of_a_mask(survey: Survey) -> str | None:
    """Why the kept rows need not form positive definite matrices, if there is a reason."""
    if not keeps_only_bands(survey):
        return f"for {' and '.join(survey.rows.take(survey.kept).statistics)}"
    rows, matrices, covariance = copula_rows(survey), band_matrices(survey), survey.kept_covariance
    noise, fiducial = (column[rows] for column in _noise_and_fiducial(survey))
    if (
        _is_noiseless_autos(survey)
        and (2 * fiducial**2 / covariance.diagonal()).min() > _MANY_MODES
    ):
        return None
    if has_masked_windows(survey):
        return "since its windows have negative weights"
    # Bands that are cut show the mask too, if their covariance can be trusted.
    whole = replace(survey, kept=survey.rows.is_band)
    has_more = (whole.kept != survey.kept).any() and _is_sound(whole)
    if _bands_anticorrelate(survey) or (has_more and _bands_anticorrelate(whole)):
        return "since neighbouring bands anticorrelate, as under a mask"
    if survey.realisations is not None:
        powers = survey.realisations[:, survey.kept] + noise[: len(covariance)]
        if any(matrices.indefinite_row(power) is not None for power in powers):
            return "since not all its realisations are positive definite"
    return None


def _is_sound(survey: Survey) -> bool:
    """Whether the covariance of the kept band powers, and their fiducial, are positive definite."""
    power = np.add(*_noise_and_fiducial(survey))[copula_rows(survey)]
    return (
        bool(np.isfinite(power).all())
        and first_indefinite_row(survey.kept_covariance) is None
        and band_matrices(survey).indefinite_row(power) is None
    )


def _bands_anticorrelate(survey: Survey) -> bool:
    rows = copula_rows(survey)
    keys, power = survey.rows.take(rows).keys, np.add(*_noise_and_fiducial(survey))[rows]
    covariance, sims = survey.kept_covariance, survey.sample_size
    return BandCoupling(band_matrices(survey), keys, covariance, power, sims).shows_mask()


def _is_noiseless_autos(survey: Survey) -> bool:
    rows = copula_rows(survey)
    return bool(np.all(survey.rows.is_auto[rows] & (_noise_and_fiducial(survey)[0][rows] == 0)))


def _common_mode_choice(wanted: bool, scatter: float) -> str:
    if scatter:
        return f"a common mode that scatters the signal by {scatter:.1%}"
    return f"no common mode, {'since the covariance shows none' if wanted else 'as asked'}"


def _wishart_copula(survey: Survey, marginal: str, common_mode: bool) -> tuple[Copula, str]:
    """The Wishart form, and its description for the log."""
    rows, matrices = copula_rows(survey), band_matrices(survey)
    noise, fiducial = (column[rows] for column in _noise_and_fiducial(survey))
    realisations = None if survey.realisations is None else survey.realisations[:, survey.kept]
    for i, realisation in enumerate(() if realisations is None else realisations):
        power = realisation + noise[: len(realisation)]
        _check_definite(survey, matrices, power, f"realisation {i + 1} plus noise")
    covariance, kind, sample = survey.kept_covariance, MARGINALS[marginal], survey.finite_sample

    band, sims, n = survey.rows.take(rows).group, survey.sample_size, len(covariance)

    density: Copula | None = None
    choice = _common_mode_choice(common_mode, 0)
    if common_mode and _is_noiseless_autos(survey):
        # Then the copula already scales as it should, and is the paper's.
        choice = "no common mode, which auto spectra without noise do not need"
    elif (
        common_mode
        and (not sims or common_scatter(covariance, fiducial[:n], band[:n], sims))
        and (mode := find_common_mode(covariance, fiducial, band))
    ):
        try:
            density = CommonModeCopula(matrices, covariance, noise, fiducial, mode, kind, sample)
            choice = _common_mode_choice(common_mode, mode.scatter.mean())
        except (TooFewModes, UnreachableCorrelation, np.linalg.LinAlgError):
            choice = "no common mode, since the covariance that it would leave is no copula's"
    if density is None:
        density = Copula(matrices, covariance, noise, fiducial, kind, realisations, sample)
    if density.correlation_error:
        choice += f"; it misses the correlations by up to {density.correlation_error:.2g}"
    return density, f"in the Wishart form, with {marginal} marginals and {choice}"


@contextmanager
def _explained(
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
    power = (survey.value + _noise_and_fiducial(survey)[0])[survey.kept]
    _check_definite(survey, band_matrices(survey), power, "the measured power plus noise")


def swapped_density(survey: Survey, marginal: str = "gamma") -> SwappedCopula:
    """The paper's convention."""
    survey.rows.take(survey.kept).require_bands("the sato2010 convention")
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
    if survey.noise is None and keeps_only_bands(survey):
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
        advice = "Check the noise, merge bands or cut this one."
        if "fiducial" not in what:
            advice = f"If the data are masked, use the copula's `form: power`. If not: {advice}"
        raise InputError(
            f"in the band at ell = {ell:.5g}, {what} is not positive definite. {advice}"
        )
