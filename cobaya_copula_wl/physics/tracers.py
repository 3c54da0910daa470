"""What is measured on the sky, and at which redshifts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Array
from .sources import Sources

Field = Literal["convergence", "shear"]


@dataclass(frozen=True, eq=False)
class Tracer:
    """A field on the sky, with one map for each bin of `redshifts`. Rows name two of its bins."""

    name: str
    kind: Field
    redshifts: Sources
    flat_sky: bool = False  # on which shear and convergence have one spectrum, with no factor

    def spin_factor(self, ell: Array) -> Array:
        """What the curved sky multiplies its spectrum by. It tends to 1 at high `ell`."""
        if self.flat_sky:
            return np.ones(len(ell))
        if self.kind == "convergence":
            other = ell * (ell + 1)
        else:
            other = np.maximum((ell + 2) * (ell - 1), 0)
        return ell * (ell + 1) * other / (ell + 0.5) ** 4
