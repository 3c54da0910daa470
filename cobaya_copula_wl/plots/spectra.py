"""A survey's band powers against best fits."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ..arrays import Array
from ..survey.record import Survey
from .labels import literal
from .style import line_style, panels_figure


def spectra(survey: Survey, fits: Mapping[str, Array]) -> Figure:
    """The data and best fits of each pair of bins, with the residuals below."""
    rows = np.flatnonzero(survey.kept)
    bands, n = survey.rows.take(rows), survey.sources.n_bins
    sigma, data = np.sqrt(survey.covariance.diagonal())[rows], survey.value[rows]
    # Over the band's response to 1 / ell, whatever its units, a band power is about ell C_ell.
    unit = 1e7 / (survey.windows.weights @ (1 / np.maximum(survey.windows.ell, 1)))[rows]
    size = (5.5, 2.2) if n == 1 else (2.6, 1.15)
    figure, axes = panels_figure(2 * n, n, size, sharex=True, height_ratios=[2, 1] * n)
    for a, b in np.ndindex(n, n):
        top, bottom = axes[2 * b : 2 * b + 2, a]
        pair = np.flatnonzero((bands.keys[:, 1:] == (a, b)).all(axis=1))
        if not len(pair):
            top.set_visible(False), bottom.set_visible(False)
            continue
        pair = pair[np.argsort(bands.centre[pair])]
        ell = bands.centre[pair]
        top.errorbar(
            ell, (unit * data)[pair], abs(unit * sigma)[pair], fmt="ko", ms=3, label="Data"
        )
        bottom.axhspan(-1, 1, color="0.9")
        for i, (label, fit) in enumerate(fits.items()):
            top.plot(ell, (unit * fit)[pair], label=literal(label), **line_style(i))
            bottom.plot(ell, ((data - fit) / sigma)[pair], marker=".", **line_style(i))
        top.set_xscale("log")
        top.text(0.04, 0.94, f"{a + 1} x {b + 1}" * (n > 1), transform=top.transAxes, va="top")
        if a == 0:
            top.set_ylabel(r"$10^7\,\ell\,C_\ell$"), bottom.set_ylabel(r"Residual / $\sigma$")
        if b == n - 1:
            bottom.set_xlabel(r"$\ell$")
            bottom.tick_params(which="minor", labelbottom=False)
        entries = top.get_legend_handles_labels()
    (axes[0, 0] if n == 1 else figure).legend(
        *entries, loc="best" if n == 1 else "upper right", frameon=False
    )
    return figure
