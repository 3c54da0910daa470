"""The edges of angular bins, for files that give only their centres.

The mean of xi+/- over a wide bin differs from its value at the centre: by a chi-square of 0.9 for
KiDS-1000. Surveys space their bins evenly in ln(theta) between two round angles, so the centres
often leave only one possibility.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...physics.rows import CORRELATIONS, Rows

log = logging.getLogger(__name__)

# The centre of the bin from 1 to r.
_CENTRES: dict[str, Callable[[float], float]] = {
    "geometric centres": np.sqrt,
    "midpoints": lambda r: (1 + r) / 2,
    "area-weighted means": lambda r: 2 / 3 * (r**3 - 1) / (r**2 - 1),
}
# In ln(theta): what five printed digits leave. A random angle is as near as this to a number of
# two digits one time in 130.
_ROUNDING = 1e-4
# Fewer centres do not show that they are evenly spaced.
_FEWEST_CENTRES = 4


def with_recovered_edges(rows: Rows, path: Path) -> Rows:
    """Give edges to the rows of xi+/- that have none, if their centres leave no doubt."""
    bare = np.isin(rows.statistic, CORRELATIONS) & (rows.low == rows.high)
    low, high = rows.low.copy(), rows.high.copy()
    # Together first, since xi- is often cut to a part of the range of xi+.
    for names in (CORRELATIONS, CORRELATIONS[:1], CORRELATIONS[1:]):
        own = bare & np.isin(rows.statistic, names) & (low == high)
        if found := _edges_of(rows.centre[own]):
            edges, convention = found
            index = np.searchsorted(edges, rows.centre[own])
            low[own], high[own] = edges[index - 1], edges[index]
            log.info(
                "%s: it gives no edges, but its angles are the %s of %d logarithmic bins from %g "
                "to %g arcmin. Those bins are used for %s.",
                *(path, convention, len(edges) - 1, edges[0], edges[-1]),
                " and ".join(rows.take(own).statistics),
            )
    rows = replace(rows, low=low, high=high)
    say_if_no_edges(rows, path)
    return rows


def say_if_no_edges(rows: Rows, path: Path) -> None:
    """Log which statistics cannot be averaged over their bins."""
    if (bare := np.isin(rows.statistic, CORRELATIONS) & (rows.low == rows.high)).any():
        names = " and ".join(rows.take(bare).statistics)
        log.info(
            "%s: it gives no edges for %s, so each row is predicted at its angle.", path, names
        )


def _edges_of(theta: Array) -> tuple[Array, str] | None:
    """The edges of the bins with these centres, and the kind of centre, if only one kind fits."""
    centres = np.unique(theta)
    if len(centres) < _FEWEST_CENTRES or not (centres[0] > 0 and centres[-1] < np.inf):
        return None
    # Measured means differ from pair to pair, and so are not evenly spaced. Rounding does less.
    centres = centres[np.r_[True, np.diff(np.log(centres)) > 1e-6]]
    even, step = np.linspace(np.log(centres[0]), np.log(centres[-1]), len(centres), retstep=True)
    if len(centres) < _FEWEST_CENTRES or np.abs(np.log(centres) - even).max() > _ROUNDING:
        return None
    found = []
    for convention, centre_of in _CENTRES.items():
        ends = np.exp([even[0], even[-1] + step]) / centre_of(np.exp(step))
        rounded = np.array([float(f"{end:.2g}") for end in ends])
        if np.abs(np.log(ends / rounded)).max() <= _ROUNDING:
            found.append((np.geomspace(rounded[0], rounded[1], len(centres) + 1), convention))
    return found[0] if len(found) == 1 else None
