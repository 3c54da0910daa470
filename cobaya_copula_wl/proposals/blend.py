"""A proposal for a long chain, which must cover the posterior's tails as well as its core.

Where the posterior p is w times the proposal q, a chain sticks for w steps. A plain fit cares
little for a tail that holds 1% of the samples. So a second fit stresses the samples that the first
has covered badly. For HSC Y1 the two together leave a tenth as much of p where w > 30.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .learnt import Proposal, resampled

# A chain that stuck at one point must not make the fit a spike there. So a point counts for at
# most this many times the mean weight.
_MOST_WEIGHT = 3
_MOST_STRESS = 6  # in the second fit. From 4 to 10 served HSC Y1 alike.
# Draws for each parameter, and for five more, in each round of `widened`. Together they are a
# twentieth of a chain, and make its first proposal stick a tenth as long.
_ROUNDS = (60, 120)


class Samples(NamedTuple):
    """Distinct points, one a row, in a chain's order or sorted."""

    points: Array
    weights: Array
    ln_p: Array  # the density that they sample, up to a constant
    effective: float  # the independent samples that they are worth

    def joined(self, other: "Samples") -> "Samples":
        """Both sets, each weighted by what it is worth."""
        return Samples(
            np.vstack([self.points, other.points]),
            np.concatenate([s.weights * s.effective / s.weights.sum() for s in (self, other)]),
            np.r_[self.ln_p, other.ln_p],
            self.effective + other.effective,
        )


@dataclass(frozen=True, eq=False)
class Blend:
    """The mean of two densities."""

    core: Proposal
    tails: Proposal

    @classmethod
    def fit(cls, samples: Samples, bounds: Array, periodic: Array | None = None) -> "Blend":
        """`bounds` and `periodic` are as for `Proposal.fit`."""
        points, weights, ln_p, effective = samples
        weights = np.minimum(weights, _MOST_WEIGHT * weights.mean())
        core = Proposal.fit(points, weights, bounds, periodic, effective)
        ln_w = ln_p - core.locate(points).ln_density
        stress = np.exp((ln_w - np.median(ln_w)).clip(0, np.log(_MOST_STRESS)))
        return cls(core, Proposal.fit(points, weights * stress, bounds, periodic, effective))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Independent points, one a row."""
        both = [part.draw(rng, size).points for part in (self.core, self.tails)]
        return np.where(rng.random((size, 1)) < 0.5, *both)

    def ln_density(self, points: Array) -> Array:
        both = [part.locate(points).ln_density for part in (self.core, self.tails)]
        return np.logaddexp(*both) - np.log(2)


def widened(
    points: Array,
    ln_density: Callable[[Array], Array],
    bounds: Array,
    periodic: Array,
    rng: np.random.Generator,
) -> Samples | None:
    """Some rough draws from a density, and many more by importance sampling, which cannot stick.

    None if the density is zero at most of the `points`.
    """
    points = np.unique(points, axis=0)
    ln_p = ln_density(points)
    alive = np.isfinite(ln_p)
    if alive.mean() < 0.5:
        return None
    samples = Samples(points[alive], np.ones(alive.sum()), ln_p[alive], float(alive.sum()))
    for each in _ROUNDS:
        blend = Blend.fit(samples, bounds, periodic)
        points = blend.draw(rng, each * (len(bounds) + 5))
        ln_p = ln_density(points)
        if (alive := np.isfinite(ln_p)).any():
            points, ln_p = points[alive], ln_p[alive]
            ln_w = ln_p - blend.ln_density(points)
            # The largest weights are cut to one level, or a few points would be all that counts.
            ceiling = np.sort(ln_w)[-int(np.sqrt(len(ln_w)) / 2) - 1]
            weights = np.exp(np.minimum(ln_w - ceiling, 0))
            effective = weights.sum() ** 2 / (weights @ weights)
            kept, copies = np.unique(resampled(weights, int(2 * effective)), return_counts=True)
            samples = samples.joined(Samples(points[kept], copies, ln_p[kept], effective))
    return samples
