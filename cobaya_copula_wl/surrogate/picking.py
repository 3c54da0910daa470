"""Choosing where to run the exact function next."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .explorer import Explorer
from .process import Uncertainty
from .task import FARTHEST, Problem, Surrogate, Target

# The tips of the region hold about 1e-4 of the posterior, so twice the usual error does no harm.
# But in one or two dimensions a profile or a contour shows them.
_SLACK_AT_TIPS = 2.0
_OVERSTATED = 0.8  # the true chi-square above the best may be this much of the surrogate's
_MISFIT_AT_BEST = 4.0  # in chi-square: the data's noise makes errors count at the peak too
_TRIES = 24  # values of the fast parameters, from which the variants of a run are chosen
_LN_SHORTEST_TRY = -2.5  # of the region's width, since a ridge leaves little room


class Pick(NamedTuple):
    """Points (rows) that share their slow parameters, and so take one run."""

    points: Array
    slack: float  # times the usual error is allowed at them


def pick(
    problem: Problem,
    target: Target,
    surrogate: Surrogate,
    explorer: Explorer,
    doubt: Uncertainty,
    count: int,
    rng: np.random.Generator,
) -> list[Pick]:
    """`count` runs where the error is likely to be worst for what is allowed, the worst first."""

    def weight(rise: Array) -> Array:
        """How much an error in the vector matters: in chi-square it grows with the misfit."""
        rise = np.minimum(_OVERSTATED * rise, FARTHEST)
        return np.sqrt(rise + _MISFIT_AT_BEST) / target.allowed(rise) * (rise < FARTHEST)

    candidates = explorer.candidates
    is_tip = np.arange(len(candidates.rise)) >= len(explorer.particles.rise)
    slack = np.where(is_tip & (np.sum(problem.slow | problem.fast) > 2), _SLACK_AT_TIPS, 1)
    weights = weight(candidates.rise) / slack
    # `Trust` will cover whatever is as certain as the least certain of these, so test those.
    in_region = explorer.is_in_region(candidates.rise).astype(float)
    doubt = doubt.at(candidates.coordinates)
    turns = [in_region, weights, weights]
    if failures := surrogate.failures:  # test too where the function is only just taken to work
        risks = in_region * [failures.risk(x) for x in candidates.coordinates]
        if risks.any():
            turns = [in_region, risks**2, weights, risks**2]
    chosen = [doubt.choose(turns[i % len(turns)]) for i in range(count)]
    centres = candidates.points[chosen]
    if not problem.variants:
        return [Pick(centre[None], slack[i]) for centre, i in zip(centres, chosen)]

    trials = centres.repeat(_TRIES, axis=0)
    steps = np.subtract(*rng.choice(explorer.region.points, (2, len(trials)))) * problem.fast
    steps *= np.exp(rng.uniform(_LN_SHORTEST_TRY, 0, (len(trials), 1)))
    trials += steps * np.isfinite(problem.ln_density(trials + steps))[:, None]
    weights = weight(explorer.rise(problem.approximate(surrogate, trials))) + 1e-9
    doubt = doubt.at(problem.coordinates(trials), also_known=candidates.coordinates[chosen])
    picks = []
    for n, (centre, i) in enumerate(zip(centres, chosen)):
        own = weights * (np.arange(len(trials)) // _TRIES == n)
        variants = [doubt.choose(own) for _ in range(problem.variants)]
        picks.append(Pick(np.vstack([centre, trials[variants]]), slack[i]))
    return picks
