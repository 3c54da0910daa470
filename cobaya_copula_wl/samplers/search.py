"""A search of the whole prior by annealing, for a model that is cheap and has no surrogate."""

import time

import numpy as np
from cobaya import mpi
from cobaya.model import Model

from ..arrays import Array
from ..exploring import ignoring_errors, ln_posterior_at, shared
from ..progress import progress_bar
from ..proposals.peaks import with_lost_modes
from ..proposals.tempering import anneal, prior_stage

# In seconds. The search then takes up to a few minutes, and no longer than `mcmc` would.
_CHEAP = 0.01
_TIMINGS = 3  # the first evaluation may compile something, and the machine may be busy
# A mode with a fiftieth of the mass keeps some ten particles.
_PARTICLES, _PARTICLES_EACH = 500, 20


class _OwnPriors:
    """The product of the parameters' own priors."""

    def __init__(self, model: Model) -> None:
        self._prior, self.bounds = model.prior, model.prior.bounds()

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self._prior.sample(size, ignore_external=True, random_state=rng)

    def ln_density(self, points: Array) -> Array:
        return np.sum([pdf.logpdf(x) for pdf, x in zip(self._prior.pdf, points.T)], axis=0)


@mpi.from_root
def is_cheap(model: Model, point: Array) -> bool:
    """Whether a whole evaluation at `point` is quick enough for `search`."""
    for _ in range(_TIMINGS):
        began = time.perf_counter()
        model.logposterior(point, cached=False)
        if (seconds := time.perf_counter() - began) < _CHEAP:
            return True
        if seconds > 30 * _CHEAP:
            break
    return False


def search(model: Model, start: Array, rng: np.random.Generator) -> Array | None:
    """Draws from each mode of the posterior, one a row. None if the prior's draws find nothing.

    All ranks must give the same `start`, which is a point of the user's `ref`, and `rng`.
    """
    base = _OwnPriors(model)
    with ignoring_errors(model), progress_bar("Searching the prior", unit=" points") as bar:

        def ln_posterior(point: Array) -> float:
            bar.update(mpi.size())
            return ln_posterior_at(model, point)

        def ln_posteriors(points: Array) -> Array:
            return np.array(shared(ln_posterior, points))

        size = _PARTICLES + _PARTICLES_EACH * model.prior.d()
        if not (first := prior_stage(ln_posteriors, base, size, rng)):
            return None
        stages = anneal(ln_posteriors, base, first, rng)
        return with_lost_modes(ln_posterior, shared, base, stages, start, rng)
