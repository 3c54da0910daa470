"""Modes that annealing has lost, found by climbing from its hot stages.

A mode that is narrower than the others holds little of a hot posterior, whatever its true mass,
so its few particles often die out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special
from scipy.spatial.distance import cdist

from ..arrays import Array
from .learnt import Proposal
from .scores import Scores
from .tempering import Base, Stage, settle

_STAGES, _CLIMBS_EACH = 8, 3  # a climb takes some twenty evaluations for each parameter
_ITERATIONS = 30  # of L-BFGS: a climb need only get near its peak
_FIRST_STRIDE = 0.02  # of a climb, in the prior's widths. A long one could leave a narrow basin.
_MOST_NEW_MODES = 8
# A peak is new if the posterior is e^5 times the proposal there. Where the draws have been, that
# ratio stays under about e^3.
_UNSEEN = 5.0
_CLOUD, _CLOUD_EACH = 60, 10  # particles for a new mode, and more for each parameter
_FIRST_WIDTH = 0.03  # of the cloud, over that of the known draws. It grows or shrinks as it must.
_SWEEPS = 40
_EXCLUDED = 1e30  # for -ln posterior, which L-BFGS needs finite


def with_lost_modes(
    ln_posterior: Callable[[Array], float],
    each: Callable[[Callable[[Array], Any], Array], Sequence[Any]],
    base: Base,
    stages: Sequence[Stage],
    start: Array,
    rng: np.random.Generator,
) -> Array:
    """The last stage's points, and a cloud in each other mode that a climb reaches.

    The clouds are not in proportion to their mass. `ln_posterior` takes one point, and
    `each(function, points)` maps a function over rows. One climb begins at `start`.
    """

    def ln_posteriors(points: Array) -> Array:
        return np.array(each(ln_posterior, points))

    draws, scores = stages[-1].points, Scores.fit(stages[0].points, base.bounds)
    starts = np.vstack([start, _local_bests(stages)])
    peaks = np.array(each(lambda x: _climb(ln_posterior, x, scores), starts))
    heights, width = ln_posteriors(peaks), _FIRST_WIDTH * scores.forward(draws)[0].std(axis=0)

    proposal = _fitted(draws, base)
    # The harmonic mean of p / q over draws from p is the evidence.
    ln_ratios = stages[-1].ln_posterior - proposal.locate(draws).ln_density
    ln_z = np.log(len(draws)) - special.logsumexp(-ln_ratios)
    for _ in range(_MOST_NEW_MODES):
        excess = heights - ln_z - proposal.locate(peaks).ln_density
        if excess[best := int(excess.argmax())] < _UNSEEN:
            break
        noise = width * rng.standard_normal((_CLOUD + _CLOUD_EACH * len(start), len(start)))
        cloud = scores.backward(scores.forward(peaks[[best]])[0] + noise)[0]
        values = ln_posteriors(cloud)
        excluded = values == -np.inf
        cloud[excluded], values[excluded] = peaks[best], heights[best]
        cloud = settle(ln_posteriors, base, Stage(1.0, cloud, values), rng, _SWEEPS).points
        draws, heights[best] = np.vstack([draws, cloud]), -np.inf
        proposal = _fitted(draws, base)
    return draws


def _fitted(draws: Array, base: Base) -> Proposal:
    return Proposal.fit(*np.unique(draws, axis=0, return_counts=True), base.bounds)


def _local_bests(stages: Sequence[Stage]) -> Array:
    """In some stages, the points that are furthest from a higher one (Preuss 2010).

    Past the prior's stage only the higher half counts, or stray outliers would be chosen.
    """
    scale, found = stages[0].points.std(axis=0), []
    for stage in stages[:: -(-len(stages) // _STAGES)]:
        points, first = np.unique(stage.points, axis=0, return_index=True)
        points = points[
            np.argsort(-stage.ln_posterior[first])[: len(points) // 2 + 2 if stage.beta else None]
        ]
        gaps = cdist(points / scale, points / scale)
        gaps[np.triu_indices(len(points))] = np.inf
        # The highest of all has no higher one. A climb from it would find a mode that is known.
        found.append(points[1:][np.argsort(gaps[1:].min(axis=1))[-_CLIMBS_EACH:]])
    return np.vstack(found)


def _climb(ln_posterior: Callable[[Array], float], start: Array, scores: Scores) -> Array:
    """To the peak of the density of the scores, which never lies on a bound."""

    def depth(strides: Array) -> float:
        points, ln_jacobian = scores.backward(_FIRST_STRIDE * strides[None])
        return min(ln_jacobian[0] - ln_posterior(points[0]), _EXCLUDED)

    first = scores.forward(start[None])[0][0] / _FIRST_STRIDE
    found = optimize.minimize(depth, first, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    return scores.backward(_FIRST_STRIDE * found.x[None])[0][0]
