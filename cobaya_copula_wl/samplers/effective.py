"""How many independent samples a chain is worth."""

import numpy as np
from getdist.chains import WeightedSamples

from ..arrays import Array
from ..chains import STILL

_FEWEST_ROWS = 20  # GetDist looks at lags up to a tenth of the rows


def effective_samples(rows: Array, weights: Array, sampled: int) -> Array:
    """GetDist's count for each column. The first `sampled` are those that the chain must move.

    Any other that is constant, or has gaps, counts as infinite.
    """
    counts = np.where(np.arange(rows.shape[1]) < sampled, 1.0, np.inf)
    if len(rows) < _FEWEST_ROWS:
        return counts
    usable = np.flatnonzero(np.isfinite(rows).all(axis=0) & rows.any(axis=0))
    scaled = rows[:, usable] / np.abs(rows[:, usable]).max(axis=0)  # or a variance may overflow
    samples = WeightedSamples(samples=scaled, weights=weights)
    for j, column in enumerate(usable):
        if np.ptp(scaled[:, j]) > (0 if column < sampled else STILL):
            # GetDist takes a correlation that never dies away for none at all, so end it.
            correlation = np.r_[samples.getAutocorrelation(j, len(rows) // 10), 0]
            counts[column] = samples.norm / samples.getCorrelationLength(j, corr=correlation)
    return counts
