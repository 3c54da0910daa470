"""The matter power spectrum between and beyond the nodes of its table."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .one_loop import K
from .records import StageRecord
from .splines import spline_matrix


@dataclass(frozen=True, eq=False)
class Power(StageRecord):
    """What a systematic of the stage "power" sees: P(k, z) wherever the integrals need it.

    `k` (1/Mpc) and the spectra (Mpc^3) are redshifts by multipoles, and `z` is a column beside
    them. Lensing uses `nonlinear`. `linear` is None unless some systematic `needs` it.
    """

    k: Array
    z: Array
    nonlinear: Array
    linear: Array | None
    h: float
    omega_m: float

    def replaceable(self) -> dict[str, tuple[int, ...]]:
        return {"nonlinear": self.k.shape}


class PowerInterpolator:
    """From a table of P at the redshifts `z_table` to any k at the redshifts `z`.

    ln P follows a quintic spline in ln(1 + z). In ln k each interval gets a parabola with the mean
    curvature of its two ends, since straight lines would err by 0.3% on CAMB's grid. The
    outermost intervals are straight, and run on as power laws.
    """

    def __init__(self, z_table: Array, z: Array) -> None:
        self._to_z = spline_matrix(np.log1p(z_table), np.log1p(z), 5)
        self._nearest = np.abs(z[:, None] - z_table).argmin(axis=1, keepdims=True)
        self._k: Array | None = None

    def _use_wavenumbers(self, k: Array) -> None:
        """What depends on the table's `k` alone. FastCAMB gives the same one at every step.

        The table is handled as one flat array, on which NumPy is fastest. Differences across the
        ends of its rows mean nothing, and get no weight.
        """
        self._k, self._nodes = k, np.log(k)
        self._width = np.append(np.diff(self._nodes), 1)
        step = np.tile(self._width, self._to_z.shape[1])
        self._per_step, self._per_two_steps = 1 / step[:-1], 0.5 / (step[1:-1] + step[:-2])
        self._nearest_row = self._nearest * len(k)
        self._row = np.arange(len(self._to_z))[:, None] * len(k)

    def __call__(self, k: Array, power: Array, ln_k: Array) -> Array:
        """P at `ln_k`, which has a row for each of `z`. The table's own `k` may be any."""
        if k is not self._k:
            self._use_wavenumbers(k)
        ln_power = np.log(power)
        flat = ln_power.ravel()
        slope = (flat[1:] - flat[:-1]) * self._per_step
        bend = (slope[1:] - slope[:-1]) * self._per_two_steps
        curve = np.empty(power.shape)
        np.add(bend[1:], bend[:-1], out=curve.ravel()[1:-2])
        curve[:, 0] = curve[:, -2] = 0

        interval = self._nodes[1:-1].searchsorted(ln_k)
        width = self._width.take(interval)
        offset = ln_k - self._nodes.take(interval)
        # The curvature is a small correction, so the nearest redshift's will do.
        bow = curve.take(interval + self._nearest_row) * (offset - width)
        interval += self._row
        at_z = (self._to_z @ ln_power).ravel()
        low = at_z.take(interval)
        return np.exp(low + offset * ((at_z[1:].take(interval) - low) / width + bow))


def one_loop_power(table: Array, ln_k: Array, factor: Array) -> Array:
    """`factor` times each of the eight spectra of `one_loop_terms`, at `ln_k`: 8 by its shape.

    Beyond the table the envelope runs on as a power law, and the ratios to it stay level.
    """
    position = (ln_k - np.log(K[0])) / np.log(K[1] / K[0])
    index = position.astype(np.intp).clip(0, len(K) - 2)
    fraction = position - index
    ln_envelope, ratios = np.log(table[0]), table[1:]
    envelope = np.exp(ln_envelope.take(index) + fraction * np.diff(ln_envelope).take(index))
    terms = np.diff(ratios).take(index, axis=1)
    terms *= fraction.clip(0, 1)
    terms += ratios.take(index, axis=1)
    terms *= envelope * factor
    return terms
