"""How long a proposal's steps should be, judged by how often each length was accepted."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array

LENGTHS = np.array([1.0, 0.8, 0.5, 0.25, 0.08])
"""The first is an independent draw."""

# The share of steps that is spread over all lengths, whichever is best. Short steps get a chain
# out of a tail that the proposal has missed, and independent ones take it to another mode.
_SPREAD = 0.12


@dataclass
class Tally:
    """For each of `LENGTHS`, the steps that were tried, and those that were accepted."""

    tried: Array = field(default_factory=lambda: np.zeros(len(LENGTHS)))
    accepted: Array = field(default_factory=lambda: np.zeros(len(LENGTHS)))

    def shares(self) -> Array:
        """How often to try each length."""
        # An accepted step lowers the correlation with the old point by this much.
        progress = (self.accepted + 0.5) / (self.tried + 1) * (1 - np.sqrt(1 - LENGTHS**2))
        # Cubed, so that the best length leads, and two that are as good share the steps.
        return _SPREAD / len(LENGTHS) + (1 - _SPREAD) * progress**3 / np.sum(progress**3)
