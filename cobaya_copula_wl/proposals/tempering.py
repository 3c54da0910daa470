"""Sequential Monte Carlo from a broad distribution down to a posterior.

The hot stages matter as much as the cold one: they show the tails, and any other mode.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Array
from .learnt import Proposal, resampled
from .lengths import LENGTHS, Tally

LogDensity = Callable[[Array], Array]

_MOST_STAGES = 80
_MOST_PRIOR_DRAWS = 100  # times the particles: enough to find windows of 0.1% of the prior
_SWEEPS, _LAST_SWEEPS = 6, 16  # at most, at a hot stage and at the posterior
# The points have moved enough when each parameter's mean square jump is this many variances.
# Independent points would give 2.
_MOVED, _LAST_MOVED = 0.7, 1.3
_FEWEST = 4  # distinct points for each parameter: with fewer, the copies are told apart by noise
_SAME_VOLUME = 0.05  # in ln volume, times the root of the dimension: about its sampling noise


class Base(Protocol):
    """The distribution at infinite temperature."""

    bounds: Array  # parameters by (low, high), outside of which its density is zero

    def draw(self, rng: np.random.Generator, size: int) -> Array: ...

    def ln_density(self, points: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Stage:
    """Draws from base^(1 - beta) posterior^beta."""

    beta: float
    points: Array
    ln_posterior: Array


def prior_stage(
    ln_posterior: LogDensity, base: Base, size: int, rng: np.random.Generator
) -> Stage | None:
    """`size` draws from all that the prior allows, even if that is a few narrow windows.

    None if the posterior is zero nearly everywhere.
    """
    points, values = np.empty((0, len(base.bounds))), np.empty(0)
    for batch in range(_MOST_PRIOR_DRAWS):
        trials = base.draw(rng, size)
        found = ln_posterior(trials)
        alive = np.isfinite(found)
        points, values = np.r_[points, trials[alive]], np.r_[values, found[alive]]
        if len(points) >= (size if batch else size // 2):
            break
    if len(points) < size // 10:
        return None
    chosen = np.arange(size) * len(points) // size
    return Stage(0.0, points[chosen], values[chosen])


def anneal(
    ln_posterior: LogDensity, base: Base, stage: Stage, rng: np.random.Generator
) -> list[Stage]:
    """Cool `stage` down to the posterior, which is the last stage of the list."""
    stages = [stage]
    while stage.beta < 1:
        gain = stage.ln_posterior - base.ln_density(stage.points)
        gain -= gain.max()
        step = 1 - stage.beta
        if len(stages) < _MOST_STAGES:
            step = _halving_step(gain, step)
        chosen = resampled(np.exp(step * gain), len(gain))
        beta = 1.0 if step == 1 - stage.beta else stage.beta + step
        stage = Stage(beta, stage.points[chosen], stage.ln_posterior[chosen])
        stage = settle(ln_posterior, base, stage, rng, _LAST_SWEEPS if beta == 1 else _SWEEPS)
        stages.append(stage)
    return stages


def _halving_step(gain: Array, longest: float) -> float:
    """The step in beta that halves the effective number of points."""
    gain = gain[np.isfinite(gain)]
    step = longest
    while True:
        weights = np.exp(step * gain)
        if weights.sum() ** 2 >= 0.45 * len(gain) * (weights @ weights):
            return step
        step *= 0.8


def settle(
    ln_posterior: LogDensity, base: Base, stage: Stage, rng: np.random.Generator, most_sweeps: int
) -> Stage:
    """Metropolis steps, until every parameter has moved and the points have stopped spreading."""
    beta, points, current = stage.beta, stage.points.copy(), stage.ln_posterior.copy()
    n, d = points.shape
    enough = _LAST_MOVED if beta == 1 else _MOVED
    floor = (1e-7 * base.draw(rng, 16).std(axis=0)) ** 2
    volume, tally = _ln_volume(points, floor), Tally()
    proposal, ln_base = None, base.ln_density(points)
    for _ in range(most_sweeps):
        if proposal is None:
            proposal = _fitted(points, floor, base.bounds, rng)
            _, straight, ln_q = proposal.locate(points)
        kinds = rng.choice(len(LENGTHS), n, p=tally.shares())
        trial = proposal.near(straight, LENGTHS[kinds], rng)
        new_base = base.ln_density(trial.points)
        inside = np.isfinite(new_base)
        new = np.full(n, -np.inf)
        new[inside] = ln_posterior(trial.points[inside])
        with np.errstate(invalid="ignore"):
            ratio = beta * (new - current) + (1 - beta) * (new_base - ln_base)
            accept = np.log(rng.random(n)) < ratio + ln_q - trial.ln_density
        for now, then in zip((points, straight, ln_q, current, ln_base), (*trial, new, new_base)):
            now[accept] = then[accept]
        np.add.at(tally.tried, kinds, 1)
        np.add.at(tally.accepted, kinds, accept)

        before, volume = volume, _ln_volume(points, floor)
        if abs(volume - before) > _SAME_VOLUME * np.sqrt(d):
            proposal = None
        elif (np.mean((points - stage.points) ** 2, axis=0) > enough * points.var(axis=0)).all():
            break
    return Stage(beta, points, current)


def _fitted(points: Array, floor: Array, bounds: Array, rng: np.random.Generator) -> Proposal:
    """A proposal for points of which many may be copies. Its variances are at least `floor`."""
    distinct, copies = np.unique(points, axis=0, return_counts=True)
    if len(distinct) <= _FEWEST * len(floor):
        distinct, copies = points, np.ones(len(points), int)
    jitter = np.sqrt(floor) * rng.standard_normal(distinct.shape)
    return Proposal.fit((distinct + jitter).clip(*bounds.T), copies, bounds)


def _ln_volume(points: Array, floor: Array) -> float:
    covariance = np.atleast_2d(np.cov(points.T))
    return np.linalg.slogdet(covariance + np.diag(1e-6 * covariance.diagonal() + floor))[1] / 2
