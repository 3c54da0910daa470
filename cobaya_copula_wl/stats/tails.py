"""A normal vector with heavier tails: its length is stretched, and its direction kept."""

from typing import Any

import numpy as np

from ..arrays import Array


class Tails:
    """Raises the variance of the chi-square of `points` unit normals by the share `excess`.

    The stretched chi-square is b (exp(chi2 / c) - 1), which has the same mean.
    """

    def __init__(self, points: int, excess: float) -> None:
        self._points, self._c = points, (points + 2) / excess
        self._b = points / np.expm1(-points / 2 * np.log1p(-2 / self._c))

    def stretched(self, unit: Array) -> Array:
        """Unit normal vectors, one a row, with these tails."""
        chi2 = np.vecdot(unit, unit)
        return unit * np.sqrt(self._b * np.expm1(chi2 / self._c) / chi2)[:, None]

    def undone(self, stretched: Any) -> tuple[Any, Any]:
        """The chi-square of the unit normals, and ln of the Jacobian to them."""
        x = np.maximum(stretched, 1e-300) / self._b
        ln = np.log1p(x)
        ln_ratio = np.log(ln / x)
        return self._c * ln, self._points / 2 * (
            np.log(self._c / self._b) + ln_ratio
        ) - ln_ratio - ln
