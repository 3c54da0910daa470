"""A density that is fitted to samples, and that can be drawn from and stepped in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .mixture import Mixture, fit_mixture
from .scores import Scores
from .straightening import Straightening, gains_as_given

_MOST_SAMPLES = 6000  # more make the fit slower, and hardly better
# A quarter of the samples is held out, to judge each bend and component. They come in long runs, so
# that few have a near copy among the rest.
_RUNS, _HELD_OUT_EVERY = 20, 4
# A parameter goes without its bounds if its bend then gains this much ln density, and this share
# of the best gain with them. The share is under 1, since the draws that spill over are free.
_CLEAR_GAIN, _CLOSE = 0.1, 0.8
# For the mixture's wide component. Past the last samples, a bend misses its ridge by a few widths.
_WIDENING, _WIDENING_OF_BENT = 1.2, 2.5


def resampled(weights: Array, size: int, offset: float = 0.5) -> Array:
    """`size` indices in rising order, each as often as its weight says.

    They are evenly spaced in the summed weights, and begin `offset` of a space from zero.
    """
    total = weights.cumsum()
    return total.searchsorted((np.arange(size) + offset) / size * total[-1])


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
        """`points` are distinct rows, each with a weight, in a chain's order or sorted.

        `bounds` is parameters by (low, high), and `periodic` is true for those that wrap. Points
        that are correlated are worth only `effective` independent ones.
        """
        n = min(2 * len(points), _MOST_SAMPLES)
        chosen = resampled(weights, n)
        copies = np.bincount(chosen)
        worth = min(effective, n**2 / float(copies @ copies)) / n
        held_out = chosen * _RUNS // len(points) % _HELD_OUT_EVERY == 1
        samples, cut = points[chosen[np.argsort(held_out, kind="stable")]], np.sum(~held_out)
        scores = _scores_for_bending(samples, cut, worth, bounds, periodic)
        standard = scores.forward(samples)[0]
        straightening = Straightening.fit(standard[:cut], standard[cut:], worth)
        straight = straightening.forward(standard)[0]
        widening = np.full(len(bounds), _WIDENING)
        widening[[bend.coordinate for bend in straightening.bends]] = _WIDENING_OF_BENT
        mixture = fit_mixture(straight[:cut], straight[cut:], worth, widening)
        return cls(scores, straightening, mixture)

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


def _scores_for_bending(
    samples: Array, cut: int, worth: float, bounds: Array, periodic: Array | None
) -> Scores:
    """The scores, but for one parameter that may follow the others better as it is.

    Where a thin ridge runs into a bound, the score bends it sharply. Without the bound it stays
    smooth, and a draw that falls outside costs nothing. Samples from `cut` on are held out.
    """
    scores = Scores.fit(samples, bounds, periodic)
    if len(bounds) == 1 or not np.isfinite(bounds).any():
        return scores
    plain = Scores.fit(samples, np.full_like(bounds, np.inf) * [-1, 1])
    standard, held_out = scores.forward(samples)[0], samples[cut:]
    as_scores, as_given = gains_as_given(
        standard[:cut], standard[cut:], worth, plain.forward(samples)[0]
    )
    as_given += plain.ln_slopes(held_out) - scores.ln_slopes(held_out)
    if periodic is not None:
        as_given[periodic] = -np.inf
    if as_given.max() < max(_CLOSE * as_scores.max(), _CLEAR_GAIN):
        return scores
    bounds = bounds.copy()
    bounds[as_given.argmax()] = -np.inf, np.inf
    return Scores.fit(samples, bounds, periodic)
