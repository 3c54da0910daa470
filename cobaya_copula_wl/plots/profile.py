"""A profile likelihood of one or two parameters."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ..arrays import Array
from ..stats.wilks import wilks_threshold
from .labels import axis_label
from .style import COLOURS, RISE, STYLES, line_style, panels_figure

if TYPE_CHECKING:
    from ..inference.profile import Profile

_ABOVE_CONTOURS = 25.0  # in chi-square: no lower rise is ever given as infinite


def profile(result: "Profile") -> Figure:
    """The rise in chi-square of one parameter, or its 68% and 95% contours for two."""
    figure, ((axis,),) = panels_figure(1, 1)
    curves = {"Profile": result.rise, "Conditional slice": result.conditional}
    marginal, name = result.marginal, result.names[0]
    axis.set_xlabel(axis_label(result.labels[0], name))
    if len(result.names) == 1:
        # An interval may have no end, where the likelihood levels off.
        known = np.r_[result.axes[0], result.intervals[name]]
        ends = known[np.isfinite(known)].min(), known[np.isfinite(known)].max()
        for i, (label, rise) in enumerate(curves.items()):
            if rise is not None:
                axis.plot(result.axes[0], rise, label=label, **line_style(i))
        axis.axvspan(
            *np.clip(result.intervals[name], *ends),
            color=COLOURS[0],
            alpha=0.15,
            label=f"{result.level:.1%} interval",
        )
        if marginal:
            rise = -2 * np.log(np.maximum(marginal.density, 1e-30))
            axis.plot(marginal.axes[0], rise, label="Marginal posterior", **line_style(2))
            axis.plot(
                marginal.intervals[name],
                [-0.25, -0.25],
                color=COLOURS[2],
                lw=3,
                label="Credible interval",
            )
        axis.axhline(wilks_threshold(result.level), color="0.5", lw=0.8)
        axis.set(ylabel=RISE, ylim=(-0.5, 1.05 * np.nanmax(np.r_[result.rise, 1])))
        axis.legend(frameon=False)
        return figure

    levels = [wilks_threshold(level, 2) for level in (0.68, 0.95)]
    # The root of the rise is nearly linear, so its contours stay true on a coarse grid.
    layers = [
        (label, result.axes, np.sqrt(rise.clip(0, _highest(rise))), np.sqrt(levels))
        for label, rise in curves.items()
        if rise is not None
    ]
    if marginal:
        layers.append(
            ("Marginal posterior", marginal.axes, marginal.density, np.sort(marginal.contours))
        )
    for i, (label, grid, values, heights) in enumerate(layers):
        axis.contour(*grid, values.T, heights, colors=COLOURS[i], linestyles=STYLES[i])
        axis.plot([], [], label=label, **line_style(i))
    axis.plot(*result.best.values(), "k+", ms=10, label="Best fit")
    axis.set_ylabel(axis_label(result.labels[1], result.names[1]))
    axis.legend(frameon=False, title="68% and 95%")
    return figure


def _highest(rise: Array) -> float:
    """What to draw for an infinite rise, which is only known to be above the contours."""
    return float(np.max(rise, where=np.isfinite(rise), initial=_ABOVE_CONTOURS))
