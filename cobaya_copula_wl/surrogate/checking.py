"""The errors of a surrogate against exact results that it has not seen."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .task import FARTHEST, Target

# A few draws may flatter a surrogate. So after each batch of them, the rms error of all so far
# must be under this share of the tolerance. Normal errors that are just too large would get past
# the first margin with 6 draws 0.3% of the time, and past the second with 12 draws 2%.
MARGINS = (0.3, 0.6, 0.7, 0.75, 0.8, 0.85)


class Errors(NamedTuple):
    """A row for each point that was tested."""

    chi2: Array  # the error in chi-square; NaN where a posterior is zero
    ratio: Array  # that error over the one that is allowed there
    derived: Array  # the errors in the derived parameters

    @classmethod
    def of(
        cls, guess: Array, truth: Array, rise: Array, excused: Array, target: Target
    ) -> "Errors":
        """`guess` and `truth` have rows of ln posterior and the derived parameters.

        `rise` is the lower of their chi-squares above the best. Where one posterior vanishes the
        other must be negligible, unless the point is `excused`.
        """
        finite = np.isfinite(guess[:, 0]) & np.isfinite(truth[:, 0])
        errors = np.full_like(guess, np.nan)
        errors[finite] = guess[finite] - truth[finite]
        # A user's function may be undefined at some points, whatever the theory.
        derived = np.where(np.isfinite(truth[:, 1:]), errors[:, 1:], 0)
        chi2 = 2 * np.abs(errors[:, 0])
        ratio = np.where((rise < target.reach) & ~excused, np.inf, 0)
        ratio[finite] = chi2[finite] / target.allowed(rise[finite])
        return cls(chi2, np.where(rise < FARTHEST, ratio, 0), derived)

    @classmethod
    def joined(cls, parts: Sequence["Errors"]) -> "Errors":
        return cls(*map(np.concatenate, zip(*parts)))

    @property
    def finite(self) -> Array:
        """The points at which both posteriors are above zero."""
        return np.isfinite(self.chi2)

    @property
    def rms(self) -> float:
        """In chi-square. It is infinite if most points are excluded."""
        if self.finite.mean() < 0.5:
            return np.inf
        return float(np.sqrt(np.mean(self.chi2[self.finite] ** 2)))

    def fault(self, target: Target, margin: float, spreads: Mapping[str, float]) -> str:
        """Why these errors at posterior draws are too large; or else "".

        `spreads` are the posterior's widths in the derived parameters, in order and by name.
        """
        if self.rms > margin * target.tolerance:
            return (
                f"the rms error in chi-square is {self.rms:.2g}, "
                f"not safely under {target.tolerance:g}"
            )
        if (worst := self.ratio.max()) > 1:
            return f"a posterior draw errs by {worst:.2g} times what is allowed"
        derived = np.sqrt(np.mean(self.derived[self.finite] ** 2, axis=0))
        for (name, spread), error in zip(spreads.items(), derived):
            if error > target.allowed_for_derived * spread:
                return f"the derived parameter {name} errs by {error / spread:.2g} sigma"
        return ""
