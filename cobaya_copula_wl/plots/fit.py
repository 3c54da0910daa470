"""A best fit with its intervals."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from .labels import literal
from .style import COLOURS, panels_figure

if TYPE_CHECKING:
    from ..inference.fit import Fit


def fit(result: "Fit") -> Figure:
    """Each parameter's best fit and interval."""
    shown = {
        name: e for name, e in (result.parameters | result.derived).items() if e.status != "fixed"
    }
    figure, axes = panels_figure(len(shown), 1, (5.5, 0.62))
    for (axis,), (name, e) in zip(axes, shown.items()):
        axis.plot([e.lower, e.upper], [0, 0], color=COLOURS[0], lw=2)
        axis.plot(e.value, 0, "ko")
        axis.set_ylabel(literal(name), rotation=0, ha="right", va="center")
        axis.set_yticks([])
        axis.text(1.02, 0.5, e.note, transform=axis.transAxes, va="center", fontsize="small")
    figure.suptitle(f"Best fit and {result.level:.1%} intervals")
    return figure
