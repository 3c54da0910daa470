"""The belt of a Neyman construction."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from ..stats.wilks import wilks_threshold
from .labels import axis_label
from .style import COLOURS, RISE, line_style, panels_figure

if TYPE_CHECKING:
    from ..inference.neyman import Belt


def belt(result: "Belt") -> Figure:
    """The data's rise in chi-square against the toys' threshold and Wilks's."""
    figure, ((axis,),) = panels_figure(1, 1)
    axis.plot(result.values, result.rise, "k.-", label="Data")
    axis.errorbar(
        result.values,
        result.threshold,
        result.threshold_error,
        label="Threshold from toys",
        **line_style(0),
    )
    axis.axhline(wilks_threshold(result.level), label="Wilks's threshold", **line_style(1))
    axis.axvspan(
        *result.interval, color=COLOURS[0], alpha=0.15, label=f"{result.level:.1%} Neyman interval"
    )
    axis.plot(result.wilks, [-0.25, -0.25], color=COLOURS[1], lw=3, label="Wilks interval")
    axis.set(xlabel=axis_label(result.label, result.name), ylabel=RISE)
    axis.legend(frameon=False, loc="upper center")
    return figure
