"""A density that is fitted to samples, and that can be drawn from and stepped in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .mixture import Mixture, fit_mixture
from .scores import Scores
from .straightening import Straightening

_MOST_SAMPLES = 6000  # more make the fit slower, and hardly better
# A chain that stuck at one point must not make the fit a spike there. So a point counts for at
# most this many times the mean weight.
_MOST_WEIGHT = 3
# A quarter of the samples is held out, to judge each bend and component. They come in long runs, so
# that few have a near copy among the rest.
_RUNS, _HELD_OUT_EVERY = 20, 4


class Located(NamedTuple):
    """Points as a proposal knows them, one a row."""

    points: Array
    straight: Array  # in the coordinates of the mixture
    ln_density: Array


@dataclass(frozen=True, eq=False)
class Proposal:
    """A normalised density q: a mixture of Student t in coordinates without bounds or bends.

    `draw` and `near` are both in detailed balance with q. So for a target p, a Metropolis step
    accepts either with the ratio of p / q at the new point to that at the old one.
    """

    scores: Scores
    straightening: Straightening
    mixture: Mixture

    @classmethod
    def fit(
        cls,
        points: Array,
        weights: Array,
        bounds: Array,
        periodic: Array | None = None,
        effective: float = np.inf,
    ) -> "Proposal":
        """`points` are distinct rows, in a chain's order, and each has a weight.

        `bounds` is parameters by (low, high), and `periodic` is true for those that wrap. Points
        that are correlated are worth only `effective` independent ones.
        """
        weights = np.minimum(weights, _MOST_WEIGHT * weights.mean())
        n = min(2 * len(points), _MOST_SAMPLES)
        chosen = weights.cumsum().searchsorted((np.arange(n) + 0.5) / n * weights.sum())
        copies = np.bincount(chosen)
        worth = min(effective, n**2 / float(copies @ copies)) / n
        held_out = chosen * _RUNS // len(points) % _HELD_OUT_EVERY == 1
        scores = Scores.fit(points[chosen], bounds, periodic)
        standard = scores.forward(points[chosen])[0]
        straightening = Straightening.fit(standard[~held_out], standard[held_out], worth)
        straight = straightening.forward(standard)[0]
        return cls(
            scores, straightening, fit_mixture(straight[~held_out], straight[held_out], worth)
        )

    def locate(self, points: Array) -> Located:
        standard, ln_stretch = self.scores.forward(points)
        straight, ln_bend = self.straightening.forward(standard)
        return Located(points, straight, self.mixture.ln_density(straight) + ln_stretch + ln_bend)

    def draw(self, rng: np.random.Generator, size: int) -> Located:
        """Independent points."""
        return self._from_straight(self.mixture.draw(rng, size))

    def near(self, straight: Array, lengths: Array, rng: np.random.Generator) -> Located:
        """A step from each of some located points. Lengths run from 0, for none, to 1."""
        return self._from_straight(self.mixture.near(straight, lengths, rng))

    def _from_straight(self, straight: Array) -> Located:
        standard, ln_bend = self.straightening.backward(straight)
        points, ln_stretch = self.scores.backward(standard)
        return Located(points, straight, self.mixture.ln_density(straight) + ln_stretch + ln_bend)
