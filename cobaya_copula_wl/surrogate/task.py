"""What training is given, and what it returns."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..proposals.tempering import Base
from .emulator import Emulator, Segment
from .failures import Failures
from .trust import Trust

FARTHEST = 2500.0  # in chi-square: beyond it the exact function tells little, and may crash
_WORST_OVER_RMS = 3  # the worst of some dozens of normal errors
_SHARE_OF_RISE = 1 / 70  # an error of this share of the chi-square moves a limit by 0.7%
# Past the reach, a point only has to stay out of it. The error may be a share of the excess that
# starts small, and grows with each further reach.
_SHARE_BEYOND, _SHARE_EACH_REACH, _MOST_SHARE = 1 / 3, 1 / 12, 2
_FINEST_DERIVED = 0.02  # in sigma: no chain is long enough to show a smaller shift
_NOISE_OF_DERIVED = 5e-4  # a fraction: CAMB's sigma8 has steps of 3e-4
_CONSTANT = 1e-30  # a derived parameter that is always below this is zero


class Exact(NamedTuple):
    """The exact function at one point, or `vector=None` where it fails."""

    coordinates: Array
    vector: Array | None
    ln_posterior: float = -np.inf
    derived: Array = np.empty(0)
    point: Array | None = None  # where training asked for it; None for an earlier result


class Surrogate(NamedTuple):
    emulator: Emulator
    failures: Failures


class Problem(Base, Protocol):
    """A posterior over points, which depends on an expensive function of their coordinates."""

    segments: list[Segment]
    derived_names: list[str]
    slow: Array  # which of a point's parameters need the whole function run again,
    fast: Array  # and which need only its cheap part. The rest are nuisance parameters.
    variants: int  # how many further values of the fast ones are worth trying for each run

    def coordinates(self, points: Array) -> Array: ...

    def start(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A point at which the function works, and a modest step in each parameter."""

    def exact(self, groups: Sequence[Array]) -> list[Exact]:
        """For each point of each group in turn. A group shares its slow parameters."""

    def approximate(self, surrogate: Surrogate, points: Array, derived: bool = False) -> Array:
        """ln posterior; with `derived`, rows of it and the derived parameters."""


class Target(NamedTuple):
    tolerance: float  # the rms error in chi-square over the posterior
    reach: float  # the chi-square above the best to which the surrogate must be accurate
    budget: int  # runs of the exact function
    aim: float  # a tolerance no larger, to try for at first

    @property
    def allowed_for_derived(self) -> float:
        """The rms error allowed in a derived parameter, over its `spread_of`."""
        return max(self.tolerance, _FINEST_DERIVED)

    def allowed(self, rise: Array) -> Array:
        """The error allowed at one point, `rise` above the best in chi-square."""
        beyond = np.maximum(rise - self.reach, 0)
        share = np.minimum(_SHARE_BEYOND + _SHARE_EACH_REACH * beyond / self.reach, _MOST_SHARE)
        return _WORST_OVER_RMS * self.tolerance + _SHARE_OF_RISE * rise + share * beyond


def spread_of(derived: Array) -> Array:
    """The scale on which each derived parameter (columns) matters, from some points (rows)."""
    defined = np.ma.masked_invalid(derived)
    spread = defined.std(axis=0) + _NOISE_OF_DERIVED * np.abs(defined).max(axis=0)
    return np.ma.filled(spread, np.inf) + _CONSTANT


class Trained(NamedTuple):
    surrogate: Surrogate
    trust: Trust
    best: float  # the highest ln posterior,
    lowest: float  # and the lowest that is within reach
    witness: tuple[Array, Array]  # a posterior draw, and the exact vector there
    rms: float
    tolerance: float
    n_checked: int
    runs: int
    draws: Array  # from the posterior
    region: Array  # points that fill the region within reach


class TrainingError(RuntimeError):
    pass
