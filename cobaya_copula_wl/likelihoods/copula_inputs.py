"""What either form of the copula takes from a survey, with errors in the survey's own terms."""

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..stats.bartlett import BandMatrices
from ..survey.record import Survey


def keeps_only_bands(survey: Survey) -> bool:
    """Whether the cuts leave no xi+/- and no COSEBIs."""
    return bool(survey.rows.is_band[survey.kept].all())


def bin_depths(survey: Survey) -> Array:
    """Each bin's rank by mean redshift, so that their numbering does not matter."""
    return np.argsort(np.argsort(survey.sources.mean_z, kind="stable"))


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


def is_noiseless_autos(survey: Survey) -> bool:
    """Whether the kept band powers are like the paper's."""
    rows = copula_rows(survey)
    return bool(np.all(survey.rows.is_auto[rows] & (noise_and_fiducial(survey)[0][rows] == 0)))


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


def noise_and_fiducial(survey: Survey) -> tuple[Array, Array]:
    """Of all rows, for a survey of band powers."""
    check_copula_inputs(survey)
    assert survey.noise is not None
    assert survey.fiducial is not None, "the likelihood turns a fiducial cosmology into band powers"
    return survey.noise, survey.fiducial


def fiducial_power(survey: Survey) -> Array:
    """The fiducial signal plus noise in `copula_rows`, for a survey of band powers."""
    return np.add(*noise_and_fiducial(survey))[copula_rows(survey)]


def check_definite(
    survey: Survey, matrices: BandMatrices, power: Array, what: str, advice: str = ""
) -> None:
    """Refuse a `power` (signal plus noise, for `copula_rows`) that the message calls `what`."""
    if (row := matrices.indefinite_row(power)) is not None:
        ell = survey.rows.centre[copula_rows(survey)[row]]
        raise InputError(
            f"in the band at ell = {ell:.5g}, {what} is not positive definite. Check the noise, "
            f"merge bands or cut this one. {advice}".rstrip()
        )
