"""A survey's data against best fits, for any statistic."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from ..arrays import Array
from ..errors import InputError
from ..survey.record import Survey
from .labels import literal
from .style import line_style

if TYPE_CHECKING:
    from ..inference.fit import Fit

_THETA = r"$\theta$ [arcmin]"
# The labels of x and of y. The factors make each curve nearly level, and of order one.
_AXES = {
    "cl": (r"$\ell$", r"$10^7\,\ell\,C_\ell$"),
    "xi_plus": (_THETA, r"$10^4\,\theta\,\xi_+$"),
    "xi_minus": (_THETA, r"$10^4\,\theta\,\xi_-$"),
    "cosebis": ("Mode $n$", r"$10^{10}\,E_n$"),
}
# In inches, the width and height of a pair's two panels: if it is the only one, and among others.
_ALONE, _AMONG_OTHERS = (5.5, 4.4), (2.6, 2.3)
# An axis that spans less than this factor may hold only one power of ten, so it gets more labels.
_FEW_DECADES = 30


@dataclass(frozen=True, eq=False)
class _Triangle:
    """The panels of one statistic: a pair of them for each pair of bins."""

    survey: Survey
    rows: Array  # their numbers in the survey
    fits: Mapping[str, Array]  # the predictions for those rows, by label
    title: str

    @property
    def bins(self) -> Array:
        return np.unique(self.survey.rows.keys[self.rows, 1:])


def spectra(survey: Survey, fits: Mapping[str, Array]) -> Figure:
    """The data and best fits of each statistic and pair of bins, with the residuals below.

    `fits` maps labels to predictions for the kept rows.
    """
    return _figure(list(_triangles(survey, fits)))


def best_fit(result: "Fit") -> Figure:
    """As `spectra`, for each lensing likelihood of a fit."""
    if not result.predictions:
        raise InputError("the fit has no lensing data to draw")
    triangles: list[_Triangle] = []
    for name, (survey, prediction) in result.predictions.items():
        title = name if len(result.predictions) > 1 else ""
        triangles += _triangles(survey, {"Best fit": prediction}, title)
    return _figure(triangles)


def _triangles(survey: Survey, fits: Mapping[str, Array], name: str = "") -> Iterator[_Triangle]:
    """One for each statistic, and for each angular range of COSEBIs."""
    kept = np.flatnonzero(survey.kept)
    rows = survey.rows.take(kept)
    kinds = [
        (statistic, f"{low:g} to {high:g} arcmin" if statistic == "cosebis" else "")
        for statistic, low, high in zip(rows.statistic, rows.low, rows.high)
    ]
    for kind in dict.fromkeys(kinds):
        own = np.array([other == kind for other in kinds])
        title = ", ".join(filter(None, (name, kind[1])))
        yield _Triangle(survey, kept[own], {label: x[own] for label, x in fits.items()}, title)


def _figure(triangles: list[_Triangle]) -> Figure:
    """The triangles, one below another."""
    sides = np.array([len(triangle.bins) for triangle in triangles])
    width, height = _ALONE if sides.max() == 1 else _AMONG_OTHERS
    figure = Figure(figsize=(width * sides.max(), height * sides.sum()), layout="constrained")
    parts = figure.subfigures(len(sides), squeeze=False, height_ratios=sides)
    for (part,), triangle in zip(parts, triangles):
        _draw(part, triangle)
    return figure


def _draw(figure: Any, triangle: _Triangle) -> None:
    survey, bins, n = triangle.survey, triangle.bins, len(triangle.bins)
    rows = survey.rows.take(triangle.rows)
    (statistic,), unit = rows.statistics, _units(survey, triangle.rows)
    data, sigma = survey.value[triangle.rows], np.sqrt(survey.covariance.diagonal())[triangle.rows]
    axes = figure.subplots(2 * n, n, squeeze=False, sharex=True, height_ratios=[2, 1] * n)
    for a, b in np.ndindex(n, n):
        top, bottom = axes[2 * b : 2 * b + 2, a]
        pair = np.flatnonzero((rows.keys[:, 1:] == bins[[a, b]]).all(axis=1))
        if not len(pair):
            top.set_visible(False), bottom.set_visible(False)
            continue
        pair = pair[np.argsort(rows.centre[pair])]
        x = rows.centre[pair]
        top.errorbar(x, (unit * data)[pair], abs(unit * sigma)[pair], fmt="ko", ms=3, label="Data")
        bottom.axhspan(-1, 1, color="0.9")
        for i, (label, fit) in enumerate(triangle.fits.items()):
            # A line needs two points, and cuts may leave one.
            marker = "_" if len(pair) == 1 else ""
            top.plot(x, (unit * fit)[pair], marker=marker, label=literal(label), **line_style(i))
            bottom.plot(x, ((data - fit) / sigma)[pair], marker=".", **line_style(i))
        if survey.sources.n_bins > 1:
            name = f"{bins[a] + 1} x {bins[b] + 1}"
            # COSEBIs start with their largest value, and the others near their least.
            place, side = (0.96, "right") if statistic == "cosebis" else (0.04, "left")
            top.text(place, 0.94, name, transform=top.transAxes, va="top", ha=side)
            top.margins(y=0.2)
        # Where cuts have removed a whole pair, its neighbours take over its labels.
        if not any(axis.get_visible() for axis in axes[2 * b, :a]):
            top.set_ylabel(_AXES[statistic][1]), bottom.set_ylabel(r"Residual / $\sigma$")
        if bins[b] == rows.keys[rows.keys[:, 1] == bins[a], 2].max():
            bottom.set_xlabel(_AXES[statistic][0])
            bottom.tick_params(which="major", labelbottom=True)
            bottom.tick_params(which="minor", labelbottom=False)
        entries = top.get_legend_handles_labels()
    if statistic == "cosebis":
        axes[0, 0].xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    else:
        axes[0, 0].set_xscale("log")
        if rows.centre.max() < _FEW_DECADES * rows.centre.min():
            axes[0, 0].xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes[0, 0].xaxis.set_major_formatter("{x:g}")
    if triangle.title:
        figure.suptitle(literal(triangle.title))
    if n == 1:
        axes[0, 0].legend(*entries, frameon=False)
    else:
        figure.legend(*entries, loc="upper right", frameon=False)


def _units(survey: Survey, rows: Array) -> Array:
    """The factor on each of these rows, all of one statistic, that `_AXES` names."""
    statistic = survey.rows.statistic[rows[0]]
    if statistic == "cosebis":
        return np.full(len(rows), 1e10)
    if statistic != "cl":
        return 1e4 * survey.rows.centre[rows]
    # Over the band's response to 1 / ell, whatever its units, a band power is about ell C_ell.
    return 1e7 / (survey.windows.weights @ (1 / np.maximum(survey.windows.ell, 1)))[rows]
