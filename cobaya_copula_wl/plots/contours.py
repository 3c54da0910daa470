"""The posteriors of chains, overlaid."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..errors import InputError, check_known
from .labels import drawable, literal
from .style import line_style

_USUAL = ("omegam", "sigma8", "S8", "w")
_MOST_UNASKED = 5  # a larger triangle cannot be read on a page


def contours(
    chains: Sequence[str | Path] | Mapping[str, str | Path],
    names: Sequence[str] | None = None,
    marks: Mapping[str, float] | None = None,
) -> Figure:
    """GetDist's 68% and 95% contours: one panel for two parameters, and else a triangle.

    `chains` may map legend labels to chains. `marks` are fiducial values. Without `names`, the
    usual lensing parameters are drawn, and any that are marked.
    """
    from ..chains import chain_prefix, chain_samples  # other plots need no Cobaya

    if not isinstance(chains, Mapping):
        prefixes = [chain_prefix(chain) for chain in chains]
        short = [Path(prefix).name for prefix in prefixes]
        chains = dict(zip(short if len(set(short)) == len(short) else prefixes, prefixes))
    check_marks(names, marks)
    samples = {label: chain_samples(chain, to_getdist=True) for label, chain in chains.items()}
    return sample_contours(samples, names, marks)


def check_marks(names: Sequence[str] | None, marks: Mapping[str, float] | None) -> None:
    """Refuse a mark that would not show, and a parameter that is named twice."""
    if names and len(set(names)) < len(names):
        raise InputError("a parameter to draw is named twice")
    for name, value in (marks or {}).items():
        if names and name not in names:
            raise InputError(f"{name} is marked, but is not among the parameters to draw")
        if not np.isfinite(value):
            raise InputError(f"the mark of {name} must be a finite number")


def sample_contours(
    labelled: Mapping[str, Any], names: Sequence[str] | None, marks: Mapping[str, float] | None
) -> Figure:
    """`contours` of GetDist samples, each under its legend label."""
    import getdist.plots
    from matplotlib import pyplot

    samples, marks = list(labelled.values()), dict(marks or {})
    names = _drawn(samples, names, marks)
    for one in samples:
        for param in one.getParamNames().parsWithNames(names):
            param.label = drawable(param.label, param.name)  # GetDist draws the name if it is empty

    lines = [line_style(i) for i in range(len(samples))]
    options = {
        "filled": [i == 0 for i in range(len(samples))],
        "contour_colors": [line["color"] for line in lines],
        "contour_ls": [line["linestyle"] for line in lines],
        "contour_lws": [1.6] * len(lines),
    }
    handles = [
        Line2D([], [], label=literal(label), lw=1.6, **line) for label, line in zip(labelled, lines)
    ]
    dashed = Line2D([], [], color="gray", lw=0.8, ls="--", label="Fiducial")
    if len(names) == 1:
        plotter = getdist.plots.get_single_plotter(width_inch=5, ratio=0.75)
        styles = [{"color": line["color"], "ls": line["linestyle"], "lw": 1.6} for line in lines]
        plotter.plot_1d(samples, names[0], line_args=styles)
    elif len(names) == 2:
        plotter = getdist.plots.get_single_plotter(width_inch=6.5, ratio=0.75)
        plotter.plot_2d(
            samples, *names, **{key.removeprefix("contour_"): x for key, x in options.items()}
        )
        for fill in plotter.get_axes().collections[:1]:
            fill.set_alpha(0.4)  # so that the other chains' lines show on it
    else:
        plotter = getdist.plots.get_subplot_plotter(width_inch=2.0 * len(names))
        plotter.triangle_plot(samples, names, markers=marks, legend_labels=[], **options)
        handles += [dashed] if marks else []
        plotter.fig.legend(handles=handles, loc="upper right", frameon=False)
    if len(names) < 3:
        axis = plotter.get_axes()
        _frame(axis, samples, names, marks)
        if len(marks) == 2:
            point = [marks[name] for name in names]
            handles += axis.plot(*point, "k+", ms=12, mew=1.6, zorder=10, label="Fiducial")
        elif marks:
            ((name, value),) = marks.items()
            rule = axis.axvline if name == names[0] else axis.axhline
            handles.append(rule(value, color="gray", lw=0.8, ls="--", label="Fiducial"))
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2, "frameon": False}
        axis.legend(handles=handles, **above)
    pyplot.close(plotter.fig)
    return plotter.fig


def _drawn(
    samples: list[Any], names: Sequence[str] | None, marks: Mapping[str, float]
) -> list[str]:
    """The parameters to draw: `names`, or else a choice of those that vary in every chain."""
    from ..chains import varies

    first = samples[0].getParamNames()
    shared = [n for n in first.list() if all(n in s.index and varies(s, n) for s in samples)]
    if not names:
        usual = [name for name in _USUAL if name in shared]
        sampled = [name for name in first.getRunningNames() if name in shared]
        chosen = usual if len(usual) > 1 else sampled[:_MOST_UNASKED]
        names = chosen + [name for name in marks if name not in chosen]
    if not names:
        raise InputError("the chains share no varying parameter")
    check_known(names, shared, "varying parameter of the chains")
    return list(names)


def _frame(axis: Any, samples: list[Any], names: list[str], marks: Mapping[str, float]) -> None:
    """Set a panel's ranges to hold nearly all of every chain, and the marks."""
    for name, set_range in zip(names, (axis.set_xlim, axis.set_ylim)):
        ends = np.ravel([one.twoTailLimits(name, 0.998) for one in samples])
        ends = np.append(ends, marks.get(name, ends[0]))
        set_range(ends.min() - 0.06 * np.ptp(ends), ends.max() + 0.06 * np.ptp(ends))
