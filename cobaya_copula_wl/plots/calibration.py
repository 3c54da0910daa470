"""How well each density describes simulated data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ..arrays import Array
from ..likelihoods.copula_inputs import copula_rows
from ..likelihoods.densities import copula_density
from ..simulate.calibrate import Calibration
from ..simulate.gains import copulas_of
from ..stats.marginals import MARGINALS
from ..survey.record import Survey
from .style import COLOURS, line_style, panels_figure

_SCALES = {
    "cl": r"$\ell$ = {:.0f}",
    "xi_plus": r"$\xi_+$ at {:.3g} arcmin",
    "xi_minus": r"$\xi_-$ at {:.3g} arcmin",
    "cosebis": "COSEBI {:.0f}",
}


def calibration(result: Calibration) -> Figure:
    """The marginals of the first, middle and last auto rows, and how normal the scores are."""
    survey = result.survey
    copulas = copulas_of(survey)
    marginals = [name for name in copulas if name in MARGINALS]
    rows = np.flatnonzero(survey.kept & survey.rows.is_auto)
    rows = rows if len(rows) else np.flatnonzero(survey.kept)
    shown = np.unique(rows[[0, len(rows) // 2, -1]])
    figure, (top, bottom) = panels_figure(2, 3, (4.0, 3.2))
    for axis in (*top[len(shown) :], *bottom[1 + len(copulas) :]):
        axis.set_visible(False)
    for axis, row in zip(top, shown):
        _draw_marginal(axis, survey, row, marginals if survey.rows.is_auto[row] else ())
    top[0].legend(frameon=False)

    for i, (axis, (name, values)) in enumerate(zip(bottom, _scores(survey, copulas).items())):
        ordered = np.sort(values.ravel())
        expected = stats.norm.ppf((np.arange(len(ordered)) + 0.5) / len(ordered))
        thinned = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 200)))
        axis.plot(expected[thinned], ordered[thinned], ".", color=COLOURS[i])
        axis.axline((0, 0), slope=1, color="k", lw=0.8)
        axis.set(title=f"Scores: {name}", xlabel="Normal quantile", ylabel="Score")
    return figure


def _draw_marginal(axis: Any, survey: Survey, row: int, copulas: Sequence[str]) -> None:
    """The histogram of one row's realisations, with the Gaussian and these marginals."""
    assert survey.realisations is not None
    x, rows = survey.realisations[:, row], survey.rows
    if copulas:
        assert survey.noise is not None
        x, label = (x + survey.noise[row]) / (x.mean() + survey.noise[row]), "Power / mean"
    else:  # the mean may be near zero
        x, label = (x - x.mean()) / x.std(), r"(Value - mean) / $\sigma$"
    heights = axis.hist(x, 30, density=True, color="0.8", log=True, label="Realisations")[0]
    q = np.linspace(-4.5, 4.5, 200)
    curves = {"gaussian": x.mean() + x.std() * q}
    for name in copulas:
        curves[name] = MARGINALS[name](np.array([1 / x.var()])).from_scores(q[:, None])[:, 0]
    for i, (name, values) in enumerate(curves.items()):
        axis.plot(values, stats.norm.pdf(q) / np.gradient(values, q), label=name, **line_style(i))
    scale = _SCALES[rows.statistic[row]].format(rows.centre[row])
    axis.set(
        title=f"Bins {rows.bin1[row] + 1} x {rows.bin2[row] + 1}, {scale}",
        xlabel=label,
        ylabel="Density",
        ylim=(0.3 * heights[heights > 0].min(), None),
    )


def _scores(survey: Survey, copulas: Mapping[str, Any]) -> dict[str, Array]:
    """What each density makes of the kept rows' realisations. If it is right, they are normal."""
    assert survey.realisations is not None and survey.fiducial is not None
    sigma = np.sqrt(survey.covariance.diagonal())
    scores = {"gaussian": ((survey.realisations - survey.fiducial) / sigma)[:, survey.kept]}
    kept, theory = survey.realisations[:, survey.kept], survey.fiducial[copula_rows(survey)]
    for name, options in copulas.items():
        copula = copula_density(survey, common_mode=False, **options)
        scores[name] = np.array([copula.normal_scores(row, theory) for row in kept])
    return scores
