"""The pulls and goodness of fit of toys."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from .labels import literal
from .style import line_style, panels_figure

if TYPE_CHECKING:
    from ..inference.coverage import Coverage


def coverage(result: "Coverage") -> Figure:
    """The pulls of each parameter, and the data's goodness of fit among the toys'."""
    panels = len(result.parameters) + 1
    figure, grid = panels_figure(-(-panels // 4), min(panels, 4), (3.8, 3.2))
    axes, x = grid.ravel(), np.linspace(-4, 4, 100)
    for axis, (name, p) in zip(axes, result.parameters.items()):
        axis.hist(p.pulls[np.isfinite(p.pulls)], 30, density=True, color="0.8", label="Toys")
        axis.plot(x, stats.norm.pdf(x), label="Unit normal", **line_style(0))
        axis.set(
            xlabel=f"Pull of {literal(name)}", ylabel="Density", title=f"Coverage {p.coverage:.1%}"
        )
    axes[0].legend(frameon=False)
    last = axes[panels - 1]
    last.hist(result.toy_chi2, 30, density=True, color="0.8", label="Toys")
    last.axvline(result.chi2, label="Data", **line_style(1))
    last.set(
        xlabel=r"$\chi^2$ at the best fit", ylabel="Density", title=f"p = {result.p_value:.2g}"
    )
    last.legend(frameon=False)
    for axis in axes[panels:]:
        axis.set_visible(False)
    return figure
