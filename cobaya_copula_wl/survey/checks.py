"""What must hold for a survey. Code below this point trusts its arrays.

`parts` checks each field alone. Here the fields are compared with one another.
"""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..stats.correlation import first_indefinite_row, to_correlation
from ..stats.normal import fewest_realisations
from .check_noise_level import check_noise_level
from .check_order import check_covariance_order
from .check_units import check_units
from .check_values import check_fiducial_is_signal, check_values
from .check_windows import check_windows
from .evidence import Evidence
from .parts import check_bands, check_covariance, check_sources, forget
from .record import Survey

__all__ = ["check_bands", "check_covariance", "check_fiducial", "check_sources", "check_survey"]

# Well above what printing a covariance with five digits does to a sum of its correlations.
_SAME_CORRELATION = 0.01
_WITHOUT_REALISATIONS = "set `realisations` and `finite_sample` to None"


def check_survey(survey: Survey) -> Survey:
    """Refuse a survey, with its cuts made, that is unusable or that contradicts itself.

    Use the survey that is returned: it holds nothing worked out before an edit in place.
    """
    forget(survey)
    survey = replace(survey, rows=replace(survey.rows), sources=replace(survey.sources))
    bands, kept = survey.rows, np.flatnonzero(survey.kept)
    if not len(kept):
        raise InputError(
            f"the cuts leave no band: centres run from ell = {bands.centre.min():.5g} to "
            f"{bands.centre.max():.5g}"
        )
    if survey.noise is not None:
        negative = bands.is_auto & (survey.noise < 0) & survey.kept
        if negative.any():
            raise InputError(f"the noise of {bands.describe(negative.argmax())} is negative")
    _check_realisations(survey)
    evidence = Evidence(survey) if bands.is_band.all() else None
    if evidence:
        check_windows(evidence)
        check_units(evidence)
    if (row := first_indefinite_row(to_correlation(survey.kept_covariance))) is not None:
        raise InputError(
            f"the covariance is not positive definite, from {bands.describe(kept[row])} on"
        )
    if evidence:
        _compare_parts(evidence)
    return survey


def check_fiducial(survey: Survey) -> Survey:
    """The comparisons that need the fiducial, for a checked survey that has only now gained one.

    Call it when a `fiducial_cosmology` has been turned into band powers. Unlike `check_survey`,
    it does not pass over the whole covariance.
    """
    evidence = Evidence(survey)
    check_units(evidence)
    _compare_parts(evidence)
    return survey


def _compare_parts(evidence: Evidence) -> None:
    """Each check takes for granted what those before it have found."""
    check_fiducial_is_signal(evidence)
    check_covariance_order(evidence)
    check_values(evidence)
    check_noise_level(evidence)


def _check_realisations(survey: Survey) -> None:
    if survey.realisations is None:
        return
    have, points = len(survey.realisations), int(survey.kept.sum())
    if have < (need := fewest_realisations(points)):
        raise InputError(
            f"{have} realisations are too few for {points} band powers. Give at least "
            f"{need} (several times that is better), or merge or cut bands."
        )
    # Loose enough for a covariance that was divided by n rather than by n - 1.
    ratio = survey.covariance.diagonal() / np.maximum(survey.realisations.var(axis=0), 1e-300)
    if (wrong := np.abs(ratio - 1) > 2 / have).any():
        raise InputError(
            f"the variance of {survey.rows.describe(wrong.argmax())} is not that of the "
            f"realisations. Change both together, or {_WITHOUT_REALISATIONS}."
        )
    # Any entry of the correlation matrix shows in its product with an irregular vector.
    sigma = np.sqrt(survey.covariance.diagonal())
    probe = np.cos(np.arange(len(sigma))) / sigma
    sums = survey.realisations @ probe
    theirs = (sums - sums.mean()) @ survey.realisations / have * ratio
    if (np.abs(survey.covariance @ probe - theirs) > _SAME_CORRELATION * sigma).any():
        raise InputError(
            "the correlations of the covariance are not those of the realisations. Change both "
            f"together, or {_WITHOUT_REALISATIONS}."
        )
    if survey.finite_sample and survey.finite_sample.realisations != have:
        raise InputError(
            f"`finite_sample` is for {survey.finite_sample.realisations} realisations, but there "
            f"are {have}"
        )
