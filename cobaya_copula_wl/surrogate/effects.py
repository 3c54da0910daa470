"""How an error in each component of an emulator would change a posterior.

Much of a vector may matter to no likelihood. Halofit's P(k) jumps by a factor of several where
it gives up, at a high k and z that lensing hardly sees. A kernel that is tuned to the whole vector
takes that for noise, and errs twenty times more in HSC's band powers than one tuned to them.
"""

import numpy as np

from ..arrays import Array
from .emulator import Emulator
from .failures import Failures
from .task import Problem, Surrogate, Target, spread_of

_STEP = 1e-5  # an rms fractional change: linear at any signal to noise, and far above rounding


def effects_on(
    problem: Problem, target: Target, points: Array, emulator: Emulator, failures: Failures
) -> Array:
    """The slopes of chi-square and the derived parameters at `points`, in allowed errors.

    Rows are the emulator's components, and there is a column for each result at each point.
    """

    def results(emulator: Emulator) -> Array:
        return problem.approximate(Surrogate(emulator, failures), points, derived=True)

    centre = results(emulator)
    alive = np.isfinite(centre[:, 0])
    if not alive.any():
        return np.empty((emulator.rank, 0))
    points, centre = points[alive], centre[alive]
    rise = 2 * (centre[:, 0].max() - centre[:, 0])
    allowed = np.empty_like(centre)
    allowed[:, 0] = target.allowed(rise) / 2
    allowed[:, 1:] = target.allowed_for_derived * spread_of(centre[:, 1:])
    step = _STEP * np.sqrt(emulator.basis.shape[1])
    shifted = np.array([results(emulator.shifted(row)) for row in step * np.eye(emulator.rank)])
    slopes = (shifted - centre) / (step * allowed * np.sqrt(len(points)))
    return np.where(np.isfinite(slopes), slopes, 0).reshape(emulator.rank, -1)
