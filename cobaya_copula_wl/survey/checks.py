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
from .check_real_space import (
    check_correlation_shapes,
    check_real_space_order,
    check_real_space_units,
)
from .check_units import check_units
from .check_values import check_fiducial_is_signal, check_values
from .check_windows import check_windows
from .evidence import Evidence
from .parts import check_bands, check_covariance, check_sources, forget
from .record import Rows, Survey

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
    rows, kept = survey.rows, np.flatnonzero(survey.kept)
    if not len(kept):
        raise InputError(f"the cuts leave no {_what_there_is(rows)}")
    if survey.noise is not None:
        negative = rows.is_auto & (survey.noise < 0) & survey.kept
        if negative.any():
            raise InputError(f"the noise of {rows.describe(negative.argmax())} is negative")
    _check_realisations(survey)
    evidence = _evidence(survey)
    if evidence:
        check_windows(evidence)
        check_units(evidence)
    check_real_space_units(survey)
    if (row := first_indefinite_row(to_correlation(survey.kept_covariance))) is not None:
        raise InputError(
            f"the covariance is not positive definite, from {rows.describe(kept[row])} on"
        )
    if evidence:
        _compare_parts(evidence)
    check_real_space_order(survey)
    check_correlation_shapes(survey)
    return survey


def check_fiducial(survey: Survey) -> Survey:
    """The comparisons that need the fiducial, for a checked survey that has only now gained one.

    Call it when a `fiducial_cosmology` has been turned into a prediction. Unlike `check_survey`,
    it does not pass over the whole covariance.
    """
    if evidence := _evidence(survey):
        check_units(evidence)
        _compare_parts(evidence)
    return survey


def _evidence(survey: Survey) -> Evidence | None:
    """Of the band powers, if any is kept."""
    return Evidence(survey) if (survey.kept & survey.rows.is_band).any() else None


def _what_there_is(rows: Rows) -> str:
    ranges = []
    for statistic in rows.statistics:
        own = np.flatnonzero(rows.statistic == statistic)
        first, last = own[np.argsort(rows.centre[own])[[0, -1]]]
        ranges.append(f"{statistic} runs from {rows.scale(first)} to {rows.scale(last)}")
    return f"{'band' if rows.is_band.all() else 'row'}: {'; '.join(ranges)}"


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
            f"{have} realisations are too few for {points} data points. Give at least "
            f"{need} (several times that is better), or merge or cut rows."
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
