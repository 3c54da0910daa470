"""Whether each window lies where its band does."""

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .evidence import Evidence

_ROUNDING = 1e-6  # in ln ell
# A wide band beside a narrow one still has this much of its window nearest to its own centre, and
# a mask leaks less than this into the next band.
_LEAST_SHARE = 0.1


def check_windows(evidence: Evidence) -> None:
    """Refuse a window that is empty, or that misses its own band and lies on another."""
    survey, bands, ell = evidence.survey, evidence.bands, evidence.survey.windows.ell
    if (empty := ~(evidence.window_sizes @ (ell > 1) > 0) & survey.kept).any():
        raise InputError(f"the window of {evidence.describe(empty.argmax())} is empty")

    # The mean and width of each window in ln ell. Squaring it discounts the tails of a mask.
    squared = evidence.window_sizes.copy()
    squared.data *= squared.data
    x = np.log(ell + 0.5)
    moments = squared @ np.column_stack((np.ones(len(x)), x, x**2))
    rows = np.flatnonzero(evidence.used)
    mean, mean_square = moments[rows, 1:].T / moments[rows, 0]
    width = np.sqrt(np.maximum(mean_square - mean**2, 0))
    low, high = np.log(bands.low[rows] + 0.5), np.log(bands.high[rows] + 0.5)
    distance = np.maximum(low - mean, mean - high)
    # Broad windows reach their neighbours' bands, but still come in their order.
    below, above = np.searchsorted(rows, evidence.steps)
    inverted = mean[above] < mean[below] + _ROUNDING
    out_of_turn = np.zeros(len(rows), dtype=bool)
    out_of_turn[below[inverted]] = out_of_turn[above[inverted]] = True

    for i in np.flatnonzero(out_of_turn | (distance > width + _ROUNDING)):
        # A label need not be exact, if it still tells this band from the others of its pair.
        row = rows[i]
        if _is_nearest(evidence, row, mean[i : i + 1])[0]:
            continue
        window = evidence.window_sizes[[row]]
        share = window.data[_is_nearest(evidence, row, x[window.indices])].sum() / window.data.sum()
        if out_of_turn[i] or share < _LEAST_SHARE:
            raise InputError(
                f"the window of {evidence.describe(row)} lies at ell = {np.exp(mean[i]):.4g}, in "
                "another band. The windows are probably in another order than the band powers."
            )


def _is_nearest(e: Evidence, row: int, x: Array) -> Array:
    """For each x = ln(ell + 1/2), whether no other band of the row's pair has a nearer centre."""
    centres = np.log(e.bands.centre[e.pair == e.pair[row]] + 0.5)
    own = np.log(e.bands.centre[row] + 0.5)
    below, above = centres[centres < own], centres[centres > own]
    return (2 * x >= own + below.max(initial=-np.inf)) & (2 * x <= own + above.min(initial=np.inf))
