"""Sequential Monte Carlo from a broad distribution down to a posterior.

The hot stages matter as much as the cold one: they show the tails, and any other mode.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Array

LogDensity = Callable[[Array], Array]

_MOST_STAGES = 80
_DOF = 12


class Base(Protocol):
    """The distribution at infinite temperature."""

    def draw(self, rng: np.random.Generator, size: int) -> Array: ...

    def ln_density(self, points: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Stage:
    """Draws from base^(1 - beta) posterior^beta."""

    beta: float
    points: Array
    ln_posterior: Array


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
        weights = np.exp(step * gain).cumsum()
        chosen = weights.searchsorted(
            (np.arange(len(gain)) + rng.random()) / len(gain) * weights[-1]
        )
        beta = 1.0 if step == 1 - stage.beta else stage.beta + step
        stage = Stage(beta, stage.points[chosen], stage.ln_posterior[chosen])
        stage = settle(ln_posterior, base, stage, rng, 16 if beta == 1 else 6)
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
    floor = (1e-7 * base.draw(rng, 16).std(axis=0)) ** 2
    volume, fitted_share = -np.inf, 0.5
    for _ in range(most_sweeps):
        covariance = np.atleast_2d(np.cov(points.T))
        factor = np.linalg.cholesky(covariance + np.diag(1e-6 * covariance.diagonal() + floor))
        before, volume = volume, np.log(factor.diagonal()).sum()
        moved = np.mean((points - stage.points) ** 2, axis=0) > 0.7 * covariance.diagonal()
        if moved.all() and abs(volume - before) < 0.05 * np.sqrt(d):
            break
        # Differences of two points: short ones follow a curved ridge, whole ones join two modes.
        length = np.minimum(1.7 / np.sqrt(d) * np.exp(rng.uniform(-1, 0.5, n)), 1)
        length[rng.random(n) < 0.05] = 1
        jump = points[rng.permutation(n)] - points[rng.permutation(n)]
        proposal = points + length[:, None] * jump + 0.02 * rng.standard_normal((n, d)) @ factor.T
        # Draws from a fitted Student t, which renew a point at once where the shape is simple.
        fitted = np.less(rng.random(n), fitted_share)
        centre = points.mean(axis=0)
        white = rng.standard_normal((n, d)) * np.sqrt(_DOF / rng.chisquare(_DOF, (n, 1)))
        proposal[fitted] = (centre + white @ factor.T)[fitted]
        old = np.linalg.solve(factor, (points - centre).T).T
        ratio = (
            fitted
            * (d + _DOF)
            / 2
            * np.log((_DOF + np.vecdot(white, white)) / (_DOF + np.vecdot(old, old)))
        )

        ln_base = base.ln_density(proposal)
        inside = np.isfinite(ln_base)
        new = np.full(n, -np.inf)
        new[inside] = ln_posterior(proposal[inside])
        with np.errstate(invalid="ignore"):
            ratio += beta * (new - current) + (1 - beta) * (ln_base - base.ln_density(points))
        accept = np.log(rng.random(n)) < ratio
        points[accept], current[accept] = proposal[accept], new[accept]
        fitted_share = np.clip(5 * accept[fitted].sum() / max(fitted.sum(), 1), 0.15, 0.85)
    return Stage(beta, points, current)
