"""The density of a measured CMB temperature spectrum, after Verde et al. (2003)."""

import numpy as np

from ..arrays import Array
from .densities import Evaluator

_LAST_EXACT_ELL = 30


class TemperatureSpectrum:
    """Independent multipoles, each with `nu` effective modes and the noise power `noise`.

    ln L is zero where the prediction equals the data.
    """

    def __init__(self, ell: Array, nu: Array, noise: Array) -> None:
        self._nu, self._noise = nu, noise
        exact = ell <= _LAST_EXACT_ELL
        self._nu_exact, self._nu_rest = nu * exact, nu * ~exact

    def given(self, data: Array) -> Evaluator:
        total = data + self._noise

        def evaluate(theory: Array) -> tuple[float, float]:
            x = total / (theory + self._noise)
            excess, ln_x = x - 1, np.log(x)
            chi2 = self._nu_exact @ (excess - ln_x)
            chi2 += self._nu_rest @ (excess * excess + 2 * ln_x * ln_x) / 6
            return -0.5 * chi2, chi2

        return evaluate

    def draw(self, theory: Array, rng: np.random.Generator, size: int) -> Array:
        """Draws from the gamma distribution, which the form at high ell matches to third order."""
        x = rng.gamma(self._nu / 2, 2 / self._nu, (size, len(self._nu)))
        return x * (theory + self._noise) - self._noise
