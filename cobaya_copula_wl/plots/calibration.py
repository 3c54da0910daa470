"""How well each density describes simulated band powers."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ..likelihoods.densities import copula_density, copula_rows
from ..simulate.calibrate import Calibration
from ..stats.marginals import MARGINALS
from .style import COLOURS, line_style, panels_figure


def calibration(result: Calibration) -> Figure:
    """The marginals of the first, middle and last auto spectra, and how normal the scores are."""
    survey = result.survey
    assert (
        survey.realisations is not None and survey.fiducial is not None and survey.noise is not None
    )
    autos = np.flatnonzero(survey.rows.is_auto)
    shown = np.unique(autos[[0, len(autos) // 2, -1]])
    figure, (top, bottom) = panels_figure(2, 3, (4.0, 3.2))
    for axis in top[len(shown) :]:
        axis.set_visible(False)
    q = np.linspace(-4.5, 4.5, 200)
    for axis, row in zip(top, shown):
        x = (survey.realisations[:, row] + survey.noise[row]) / (survey.fiducial + survey.noise)[
            row
        ]
        heights = axis.hist(x, 30, density=True, color="0.8", log=True, label="Realisations")[0]
        curves = {"gaussian": 1 + x.std() * q}
        curves |= {
            name: kind(np.array([1 / x.var()])).from_scores(q[:, None])[:, 0]
            for name, kind in MARGINALS.items()
        }
        for i, (name, values) in enumerate(curves.items()):
            axis.plot(
                values, stats.norm.pdf(q) / np.gradient(values, q), label=name, **line_style(i)
            )
        title = rf"Bin {survey.rows.bin1[row] + 1}, $\ell$ = {survey.rows.centre[row]:.0f}"
        axis.set(
            title=title,
            xlabel="Power / mean",
            ylabel="Density",
            ylim=(0.3 * heights[heights > 0].min(), None),
        )
    top[0].legend(frameon=False)

    sigma = np.sqrt(survey.covariance.diagonal())
    scores = {"gaussian": ((survey.realisations - survey.fiducial) / sigma)[:, survey.kept]}
    kept, theory = survey.realisations[:, survey.kept], survey.fiducial[copula_rows(survey)]
    for name in MARGINALS:
        copula = copula_density(survey, name, common_mode=False)
        scores[name] = np.array([copula.normal_scores(row, theory) for row in kept])
    for i, (axis, (name, values)) in enumerate(zip(bottom, scores.items())):
        ordered = np.sort(values.ravel())
        expected = stats.norm.ppf((np.arange(len(ordered)) + 0.5) / len(ordered))
        thinned = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 200)))
        axis.plot(expected[thinned], ordered[thinned], ".", color=COLOURS[i])
        axis.axline((0, 0), slope=1, color="k", lw=0.8)
        axis.set(title=f"Scores: {name}", xlabel="Normal quantile", ylabel="Score")
    return figure
