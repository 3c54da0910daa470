"""A short name for all that a survey contributes to ln L."""

import hashlib
from dataclasses import astuple

import numpy as np

from ..arrays import Array
from .record import Survey

# Far above the rounding in which processors differ, and far below any effect on ln L.
_DECIMALS = 5
_REDSHIFTS = np.linspace(0, 3, 31)


def survey_digest(survey: Survey) -> str:
    """The same for any path, file format or order of rows, and on any processor.

    It digests numbers of order one, such as the values in units of their errors, after rounding.
    """
    rows = np.flatnonzero(survey.kept)
    keys = survey.rows.take(rows).keys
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

    sample = survey.finite_sample and astuple(survey.finite_sample)
    cosmology = sorted((survey.fiducial_cosmology or {}).items())
    hasher = hashlib.sha256(repr([survey.field, sample, cosmology]).encode())
    for array in numbers:
        # Adding zero turns -0.0 into 0.0.
        hasher.update(b"none" if array is None else (np.round(array, _DECIMALS) + 0.0).tobytes())
    return hasher.hexdigest()[:12]
