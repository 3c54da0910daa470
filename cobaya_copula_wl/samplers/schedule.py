"""When a chain stops, learns, and is next checked."""

from typing import NamedTuple

import numpy as np

from ..chains import BURN_IN

# Learning ends at this share of the run. A better proposal shortens the run, and the learning
# must still fall inside the burn-in.
_LEARNING = 0.2
_RELEARN = 1.9  # times the rows of the last fit: that is every second check
# From one check to the next the chain grows by a factor between these, and aims 2% past its end.
_LEAST_GROWTH, _MOST_GROWTH, _OVERSHOOT = 1.03, 1.4, 1.02
_BEGUN = 1e-6  # the least share that counts as done


class Progress(NamedTuple):
    """Where a run stands. A share is 1 when its rule is met, and grows about as the rows do."""

    rows: int  # of all ranks together,
    rows_at_last_fit: int  # and when the proposal was last learnt from them
    share_of_samples: float  # of `effective_samples`
    share_of_max: float  # of `max_samples`
    share_of_r_minus_1: float = 1.0

    @property
    def _share_but_for_r_minus_1(self) -> float:
        return min(self.share_of_samples, BURN_IN * self.rows / max(self.rows_at_last_fit, 1))

    @property
    def may_stop(self) -> bool:
        """There are enough samples, and the last fit lies in the burn-in."""
        return self._share_but_for_r_minus_1 >= 1

    @property
    def done(self) -> float:
        """The share of the whole run."""
        by_rules = min(self._share_but_for_r_minus_1, self.share_of_r_minus_1)
        return max(by_rules, self.share_of_max, _BEGUN)

    @property
    def is_learning(self) -> bool:
        return self.done < _LEARNING

    @property
    def has_doubled(self) -> bool:
        """Whether there is enough to learn from that the last fit did not have."""
        return self.rows >= _RELEARN * self.rows_at_last_fit

    @property
    def growth(self) -> float:
        """The factor by which each chain should grow before the next check."""
        return float(np.clip(_OVERSHOOT / self.done, _LEAST_GROWTH, _MOST_GROWTH))
