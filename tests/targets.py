"""Posteriors whose marginals and evidence are known, as Cobaya inputs."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

SAMPLER = "cobaya_copula_wl.FastMCMC"
HALF_LN_2PI = 0.5 * np.log(2 * np.pi)


class Target(NamedTuple):
    ln_likelihood: object  # of the vector of parameters
    priors: list  # each one's block
    ln_z: float
    cdf: object  # of the first parameter
    external: dict = {}

    def info(self, **options):
        names = [f"x{i}" for i in range(len(self.priors))]

        def like(**values):
            return float(self.ln_likelihood(np.array([values[name] for name in names])))

        return {
            "likelihood": {"target": {"external": like, "input_params": names}},
            "params": dict(zip(names, self.priors)),
            "prior": self.external or None,
            "sampler": {SAMPLER: options},
            "stop_at_error": True,
        }


def flat(low, high, ref=None, **more):
    start = {} if ref is None else {"ref": {"dist": "norm", "loc": ref, "scale": 0.1}}
    return {"prior": {"min": low, "max": high}, "proposal": 0.3, **start, **more}


def normal(x, sigma=1.0):
    return np.sum(-0.5 * (x / sigma) ** 2 - np.log(sigma) - HALF_LN_2PI)


def banana(x):
    return normal(x[0]) + normal(x[1] - x[0] ** 2, 0.1)


def modes(x):
    """A fifth of the mass lies in a narrow mode, thirty of its widths from the other."""
    return np.logaddexp(np.log(0.2) + normal(x + 3, 0.3), np.log(0.8) + normal(x - 3, 0.6))


def heavy(x):
    """Student's t with three degrees of freedom, in three dimensions."""
    return (
        special.gammaln(3)
        - special.gammaln(1.5)
        - 1.5 * np.log(3 * np.pi)
        - 3 * np.log1p(x @ x / 3)
    )


def wall(x):
    """Half of a Gaussian, cut along a diagonal."""
    return normal(x) if x[0] + x[1] > 0 else -np.inf


_ROTATION = stats.ortho_group.rvs(30, random_state=0)
_SIGMAS = np.geomspace(0.1, 1, 30)


def many(x):
    return normal(_ROTATION @ x, _SIGMAS)


def circle(x):
    """It peaks where the angle wraps around, and the second parameter follows its sine."""
    return 2 * np.cos(x[0]) - np.log(2 * np.pi * special.i0(2)) + normal(x[1] - np.sin(x[0]), 0.2)


def _two_normals(x):
    return 0.2 * stats.norm.cdf(x, -3, 0.3) + 0.8 * stats.norm.cdf(x, 3, 0.6)


TARGETS = {
    "banana": Target(banana, [flat(-8, 8, 0), flat(-5, 70, 0)], -np.log(16 * 75), stats.norm.cdf),
    "modes": Target(modes, [flat(-10, 10, 3)] * 4, -4 * np.log(20), _two_normals),
    "heavy": Target(heavy, [flat(-300, 300, 0)] * 3, -3 * np.log(600), stats.t(3).cdf),
    "wall": Target(
        wall, [flat(-6, 6, 0.5)] * 3, np.log(0.5 / 12**3), lambda x: stats.norm.cdf(x) ** 2
    ),
    "many": Target(
        many,
        [flat(-5, 5, 0)] * 30,
        -30 * np.log(10),
        stats.norm(0, np.linalg.norm(_ROTATION[:, 0] * _SIGMAS)).cdf,
    ),
    "periodic": Target(
        circle,
        [flat(0, 2 * np.pi, 0.5, periodic=True), {"prior": {"min": -4, "max": 4}}],
        -np.log(2 * np.pi * 8),
        lambda x: stats.vonmises.cdf(x, 2) - 0.5,
    ),
    # The same half Gaussian, now by a prior that allows half of the box.
    "external": Target(
        normal,
        [flat(-6, 6, 0.5)] * 3,
        -3 * np.log(12),
        lambda x: stats.norm.cdf(x) ** 2,
        {"half": "lambda x0, x1: 0 if x0 + x1 > 0 else -np.inf"},
    ),
}
