"""A short name for all that a survey contributes to ln L."""

import hashlib
from dataclasses import astuple

import numpy as np

from ..arrays import Array
from ..physics.rows import STATISTICS
from .record import Rows, Survey

# Far above the rounding in which processors differ, and far below any effect on ln L.
_DECIMALS = 5
_REDSHIFTS = np.linspace(0, 3, 31)


def survey_digest(survey: Survey) -> str:
    """The same for any path, file format or order of rows, and on any processor.

    It digests numbers of order one, such as the values in units of their errors, after rounding.
    """
    rows = np.flatnonzero(survey.kept)
    keys = _keys(survey.rows.take(rows))
    order = np.lexsort(keys.T)
    rows = rows[order]
    sigma = np.sqrt(survey.covariance.diagonal()[rows])
    # Any entry of the correlation matrix shows in its product with an irregular vector.
    irregular = np.zeros(len(survey.value))
    irregular[rows] = np.cos(np.arange(len(rows))) / sigma
    windows = survey.windows
    spectra = np.array([(1 + windows.ell) ** -1.0, (1 + windows.ell) ** -1.5]).T
    responses = (windows.weights @ spectra)[rows].T / sigma

    numbers: list[Array | None] = [keys[order], np.log(sigma), np.arcsinh(responses)]
    numbers.append((survey.covariance @ irregular)[rows] / sigma)
    for column in (survey.value, survey.noise, survey.fiducial, survey.psf):
        numbers.append(None if column is None else column[..., rows] / sigma)
    if survey.realisations is not None:  # the copula uses more of them than their covariance
        numbers.append(np.mean(np.cos(survey.realisations[:, rows] / sigma), axis=0))
    numbers += [survey.sources.excess_depth(_REDSHIFTS), survey.shift_modes]
    numbers.append(np.array([survey.ia_pivot]))
    # What later releases added counts only where it is used, so that older digests stand.
    if not survey.rows.is_band[rows].all():
        numbers.append(_real_space_windows(survey, rows))
    if survey.halo_masses is not None:
        numbers.append(survey.halo_masses)
    if windows.b and (leaked := (windows.b.weights @ spectra)[rows]).any():
        numbers.append(np.arcsinh(leaked.T / sigma))

    sample = survey.finite_sample and astuple(survey.finite_sample)
    cosmology = sorted((survey.fiducial_cosmology or {}).items())
    field = survey.field if survey.sky == "curved" else f"{survey.field} on a flat sky"
    hasher = hashlib.sha256(repr([field, sample, cosmology]).encode())
    if survey.fiducial is None and survey.fiducial_is_best_fit:
        hasher.update(b"best fit")
    for array in numbers:
        # Adding zero turns -0.0 into 0.0.
        hasher.update(b"none" if array is None else (np.round(array, _DECIMALS) + 0.0).tobytes())
    return hasher.hexdigest()[:12]


def _keys(rows: Rows) -> Array:
    """`rows.keys`, with the groups numbered by statistic and scale and not by their place."""
    first = np.unique(rows.group, return_index=True)[1]
    statistic = [STATISTICS.index(name) for name in rows.statistic[first]]
    # Bands are in order of ell already. The rows of an angular bin may differ a little in angle.
    scales = [
        np.bincount(rows.group, x * ~rows.is_band) / np.bincount(rows.group)
        for x in (rows.centre, rows.high, rows.low)
    ]
    rank = np.argsort(np.lexsort((*np.round(scales, _DECIMALS), statistic)))
    return np.column_stack((rank[rows.group], rows.keys[:, 1:]))


def _real_space_windows(survey: Survey, chosen: Array) -> Array:
    """All that sets the windows of xi+/- and COSEBIs, which would take far longer to compute."""
    rows = survey.rows.take(chosen[~survey.rows.is_band[chosen]])
    is_mode = rows.statistic == "cosebis"
    statistic = [STATISTICS.index(name) for name in rows.statistic]
    edges = np.where(is_mode | (survey.angles == "average"), [rows.low, rows.high], rows.centre)
    return np.array([statistic, *np.log(edges), np.where(is_mode, rows.centre, 0)])
