"""How many independent samples a chain is worth."""

import numpy as np
from getdist.chains import WeightedSamples

from ..arrays import Array
from ..chains import STILL

_FEWEST_ROWS = 20  # GetDist looks at lags up to a tenth of the rows


def effective_samples(rows: Array, weights: Array) -> Array:
    """GetDist's count for each column. It is infinite for one that is constant or has gaps."""
    counts = np.full(rows.shape[1], np.inf)
    if len(rows) < _FEWEST_ROWS:
        return np.ones_like(counts)
    usable = np.flatnonzero(np.isfinite(rows).all(axis=0))
    samples = WeightedSamples(samples=rows[:, usable], weights=weights)
    for j, column in enumerate(usable):
        if samples.std(j) > STILL * abs(samples.mean(j)):
            # GetDist takes a correlation that never dies away for none at all, so end it.
            correlation = np.r_[samples.getAutocorrelation(j, len(rows) // 10), 0]
            counts[column] = samples.norm / samples.getCorrelationLength(j, corr=correlation)
    return counts
