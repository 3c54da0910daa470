"""The kinds of step that a chain takes, and how often it takes each."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..arrays import Array
from ..proposals.blend import Blend
from ..proposals.lengths import LENGTHS, Tally
from .adaptation import Adaptation

INDEPENDENT, STANDARD = 0, len(LENGTHS)
"""Kinds of step. Those before `STANDARD`, which is Cobaya's own, are the indices of `LENGTHS`."""

FIRST_SHARES = np.array([0.6, 0.1, 0.1, 0.05, 0.05, 0.1])
"""Of each kind, for a proposal that is learnt before the chain starts."""

_BATCH = 256  # random numbers and independent draws are made this many at a time
# The share of the time for Cobaya's steps. A little is kept in case the proposal has a blind
# spot; and where it is no help it keeps a little, for the evidence and to be judged again.
_LEAST_STANDARD, _MOST_STANDARD = 0.02, 0.95


class Record:
    """How far each kind of step has moved a chain."""

    def __init__(self, dimension: int) -> None:
        self.tried, self.accepted = np.zeros((2, STANDARD + 1))
        self.jumps = np.zeros((STANDARD + 1, dimension))  # summed squares

    def note(self, kind: int, accepted: bool, jump: Array) -> None:
        self.tried[kind] += 1
        if accepted:
            self.accepted[kind] += 1
            self.jumps[kind] += jump * jump


def step_shares(records: list[Record], variances: Array, standard_cost: float) -> Array:
    """How often to take each kind of step, given the records of all ranks.

    Each family is judged by how fast it moves its slowest parameter, in units of `variances`.
    `standard_cost` is the time of one of Cobaya's steps over that of a learnt one.
    """
    tried = np.sum([record.tried for record in records], axis=0)
    accepted = np.sum([record.accepted for record in records], axis=0)
    jumps = np.sum([record.jumps for record in records], axis=0)
    lengths = Tally(tried[:STANDARD], accepted[:STANDARD]).shares()
    time = 0.5
    if tried[:STANDARD].any():
        speeds = jumps / np.maximum(tried, 1)[:, None] / variances
        learnt, standard = (lengths @ speeds[:STANDARD]).min(), speeds[STANDARD].min()
        standard /= standard_cost
        # Squared, so that the better one gets nearly all the time.
        time = (standard**2 + 1e-300) / (standard**2 + learnt**2 + 2e-300)
    time = float(np.clip(time, _LEAST_STANDARD, _MOST_STANDARD))
    shares = np.r_[(1 - time) * lengths, time / standard_cost]
    return shares / shares.sum()


class Moves:
    """The steps of one `Adaptation`. Their kinds are drawn with no regard to where the chain is."""

    def __init__(
        self, adaptation: Adaptation, bounds: Array, periodic: Array, rng: np.random.Generator
    ) -> None:
        self.adaptation, self._rng = adaptation, rng
        self._blend = Blend.fit(adaptation.samples, bounds, periodic)
        self.kinds = _batched(
            lambda: rng.choice(STANDARD + 1, _BATCH, p=adaptation.shares).tolist()
        )
        self._draws = _batched(self._drawn)
        self._known: list[tuple[Array, float]] = []  # the last two points, and their ln q

    def _drawn(self) -> Iterator[tuple[Array, float]]:
        points = self._blend.draw(self._rng, _BATCH)
        return zip(points, self._blend.ln_density(points).tolist())

    def propose(self, kind: int, point: Array) -> tuple[Array, float, float]:
        """A trial from the chain's `point`. Also ln q at that point, and at the trial.

        The step is in detailed balance with the density q.
        """
        if kind != INDEPENDENT:
            tails = self._blend.tails
            here = tails.locate(point[None])
            there = tails.near(here.straight, LENGTHS[kind, None], self._rng)
            return there.points[0], here.ln_density[0], there.ln_density[0]
        ln_here = next((ln_q for known, ln_q in self._known if known is point), None)
        if ln_here is None:
            ln_here = self._blend.ln_density(point[None])[0]
        trial, ln_there = next(self._draws)
        self._known = [(point, ln_here), (trial, ln_there)]
        return trial, ln_here, ln_there


def _batched(batch: Callable[[], Any]) -> Iterator[Any]:
    while True:
        yield from batch()
