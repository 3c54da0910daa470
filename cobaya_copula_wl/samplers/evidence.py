"""The evidence, by bridge sampling between a chain and its proposal (Meng & Wong 1996)."""

from typing import NamedTuple

import numpy as np
from cobaya.model import Model
from scipy import optimize, special

from ..arrays import Array

_BLOCKS = 40  # each is then far longer than the chain's memory, and the error is good to 11%
# With fewer effective draws where both densities matter, the error itself is unreliable.
_LEAST_OVERLAP = 100
# An external prior is normalised to 0.005 if 100 batches can do it, and never to worse than 0.05.
_BATCH, _MOST_BATCHES = 5000, 100
_AIM, _LARGEST_ERROR = 0.005, 0.05


class Estimate(NamedTuple):
    """A natural logarithm, and its standard error."""

    value: float
    error: float


class NoEvidence(Exception):
    """Its message completes "There is no ln Z, since"."""


def bridge(pairs: Array) -> Estimate:
    """ln of the integral of a density p, from the independent steps of its chain.

    Each row of `pairs` has ln(p / q) at the chain's point, and at a point drawn from the
    normalised proposal q. Rows are in the chain's order.
    """
    here, drawn = pairs.T
    if np.isfinite(drawn).sum() < _LEAST_OVERLAP:
        raise NoEvidence("the chain took too few steps with a learnt proposal")

    def sides(ln_z: float) -> Array:
        return special.expit([drawn - ln_z, ln_z - here])

    finite = pairs[np.isfinite(pairs)]
    margin = np.log(len(pairs)) + 1  # beyond it one side outweighs the other
    ln_z = optimize.brentq(
        lambda x: np.subtract(*sides(x)).sum(), finite.min() - margin, finite.max() + margin
    )
    both = sides(ln_z)
    overlap = np.sum(both * (1 - both))
    if overlap < _LEAST_OVERLAP:
        raise NoEvidence("too few draws of the learnt proposal fell where the posterior lies")
    # The chain is made of the draws, so the two sides are summed together in each block.
    blocks = [block.sum() for block in np.array_split(np.subtract(*both), _BLOCKS)]
    return Estimate(ln_z, float(np.std(blocks, ddof=1) * np.sqrt(_BLOCKS) / overlap))


def prior_mass(model: Model, rng: np.random.Generator) -> Estimate:
    """ln of the integral of the whole prior. Cobaya normalises only each parameter's own."""
    prior, to_input = model.prior, model.parameterization.to_input
    if not prior.external:
        return Estimate(0.0, 0.0)
    values = np.empty(0)
    for _ in range(_MOST_BATCHES):
        points = prior.sample(_BATCH, ignore_external=True, random_state=rng)
        with np.errstate(all="ignore"):
            batch = np.array([sum(prior.logps_external(to_input(x))) for x in points], dtype=float)
            values = np.r_[values, np.where(np.isnan(batch), -np.inf, batch)]
            weights = np.exp(values - values.max())
            error = weights.std() / weights.mean() / np.sqrt(len(weights))
        if error < _AIM:
            break
    if not error < _LARGEST_ERROR:
        raise NoEvidence(
            "the `prior:` block is too narrow within the parameters' own priors to be normalised"
        )
    return Estimate(float(values.max() + np.log(weights.mean())), float(error))
