"""Where the exact function fails although the posterior would not be low."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from .process import trend_terms

# A point is in doubt unless it is this many times further from a failure than from a success, and
# this far, in widths of the region, on the safe side of the last success before the failures.
_SAFE_RATIO, _SAFE_DISTANCE = 2.0, 0.5


@dataclass(frozen=True, eq=False)
class Failures:
    """Coordinates, over `scale`, at which it `worked` and `failed`. It is false if none failed."""

    worked: Array
    failed: Array
    scale: Array

    def __bool__(self) -> bool:
        return len(self.failed) > 0

    def _distance_ratio(self, x: Array) -> float:
        to_failed, to_worked = (
            np.linalg.norm(p - x, axis=1).min() for p in (self.failed, self.worked)
        )
        return to_failed / (to_worked + 1e-300)

    @cached_property
    def _wall(self) -> tuple[Array, float]:
        """The direction in which the failures lie, and how far along it is still well clear."""
        points = np.vstack([self.worked, self.failed])
        normal = np.linalg.lstsq(trend_terms(points), np.arange(len(points)) >= len(self.worked))[
            0
        ][1:]
        normal /= np.linalg.norm(normal) + 1e-300
        first, heights = (self.failed @ normal).min(), self.worked @ normal
        return normal, np.max(heights[heights < first], initial=-np.inf) - _SAFE_DISTANCE

    def likely(self, coordinates: Array | list[float]) -> bool:
        """A best guess, for exploring."""
        return bool(self) and self._distance_ratio(coordinates / self.scale) < 1

    def doubtful(self, coordinates: Array | list[float]) -> bool:
        """Whether only the exact function can tell: near a failure, or on their side."""
        if not self:
            return False
        x, (normal, clear) = coordinates / self.scale, self._wall
        return bool(x @ normal > clear or self._distance_ratio(x) < _SAFE_RATIO)

    def risk(self, coordinates: Array) -> float:
        """How near to a failure a point is, up to 1, if it is not in doubt. Otherwise 0."""
        if not self or self.doubtful(coordinates):
            return 0.0
        return _SAFE_RATIO / self._distance_ratio(coordinates / self.scale)
