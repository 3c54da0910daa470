"""The line of sight: distances and growth, on the redshifts where the integrals need them."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array, read_only
from .splines import spline_matrix

SPEED_OF_LIGHT = 299792.458  # km/s
# C_1 rho_crit of the NLA model (Bridle & King 2007), with C_1 = 5e-14 h^-2 Mpc^3 / M_sun.
_NLA_NORM = 5e-14 * 2.77536627e11

# The theory's P(k) is asked for at steps of this in ln(1 + z). Quintic splines then give C_ell to
# 1e-4.
_POWER_STEP = 0.12
# P / f_K^2 is sampled at steps of this in ln(z + offset), which follow the baryon wiggles as they
# pass through one multipole.
_RAY_STEP, _RAY_OFFSET = 0.085, 0.04
# A smaller |K| chi^2 is the theory's rounding, and changes no distance by more than 2e-6.
_FLAT = 1e-5
# Newton's method doubles its digits at each step, so one this small leaves only rounding.
_NEWTON_STEPS, _SETTLED = 50, 1e-6


class Cosmology(NamedTuple):
    """What the theory provides. Lengths are in Mpc, and spectra are `Grids.z_power` by `k`."""

    hubble: float  # H0 in km/s/Mpc
    omega_m: float
    chi: Array  # radial comoving distance at `Grids.z_distance`
    f_last: float  # transverse comoving distance at the last of those, which fixes the curvature
    k: Array
    power: Array  # nonlinear
    amplitude: Array  # anything proportional to the linear growth, at `Grids.z_power`
    linear: tuple[Array, Array] | None = None  # k and the linear power, if an effect needs it
    one_loop: Array | None = None  # from `one_loop_terms`, likewise


class LineOfSight(NamedTuple):
    """One cosmology's geometry. All but `transverse` are on the inner nodes of the fine grid."""

    transverse: Array  # f_K at `Grids.z_distance`
    cotangent_steps: Array  # the integral of d chi / f_K^2 over the cell behind each node
    lensing: Array  # the factors of W sqrt(d chi) that all bins share
    alignment: Array  # the same for linear alignments of unit amplitude, per source
    growth: Array  # D, which is 1 today


def curvature(chi: float, f: float) -> float:
    """K in Mpc^-2, from a radial and a transverse distance: f = sin(sqrt(K) chi) / sqrt(K).

    NaN if there is no such K, as past the antipode of a closed universe.
    """
    ratio = f / chi
    x = 6 * (1 - ratio)  # K chi^2, to first order
    if abs(x) < _FLAT:
        return 0.0
    if not 0 < ratio < math.inf:
        return math.nan
    sin, cos = (math.sin, math.cos) if x > 0 else (math.sinh, math.cosh)
    # In a very open universe the first order is far too large, and the second guess is close.
    angle = math.sqrt(x) if x > 0 else min(math.sqrt(-x), 2 * math.log(2 * ratio) + 1)
    for _ in range(_NEWTON_STEPS):
        step = angle * (sin(angle) - angle * ratio) / (angle * cos(angle) - sin(angle))
        angle -= step
        if abs(step) < _SETTLED * angle:
            return math.copysign((angle / chi) ** 2, x)
    return math.nan


def _transverse(chi: Array, k: float) -> tuple[Array, Array]:
    """f_K(chi), and f_K'(chi) / f_K(chi)."""
    if k == 0:
        return chi, 1 / chi
    root = math.sqrt(abs(k))
    sin, tan = (np.sin, np.tan) if k > 0 else (np.sinh, np.tanh)
    return sin(root * chi) / root, root / tan(root * chi)


def log_grid(top: float, offset: float, step: float) -> Array:
    """Redshifts from 0 to `top`, evenly spaced in ln(z + offset)."""
    cells = math.ceil(math.log1p(top / offset) / step)
    return offset * np.expm1(np.linspace(0, math.log1p(top / offset), cells + 1))


class Grids:
    """Three sets of redshifts, and the splines between them.

    The theory gives P(k) at `z_power`, and distances at `z_distance`. P / f_K^2 is smooth and
    costly, so it is sampled at those few dozen distances. The kernels are cheap but may be as rough
    as n(z), so they live on `fine`, which runs from 0 to past the last source. `z` is its inner
    nodes.
    """

    def __init__(self, fine: Array, top: float) -> None:
        # All surveys take their P(k) redshifts from one rounded ladder, since Cobaya merges the
        # lists and CAMB fails on near-duplicates.
        rungs = np.arange(max(math.ceil(math.log1p(top) / _POWER_STEP), 5) + 1)
        self.z_power = np.round(np.expm1(_POWER_STEP * rungs), 3)
        self.z_distance = np.round(log_grid(top, _RAY_OFFSET, _RAY_STEP)[1:], 6)
        self.z = read_only(fine[1:-1])

        self._one_plus_z = 1 + self.z
        self._power_to_fine = spline_matrix(np.log1p(self.z_power), np.log1p(self.z), 5)
        rays = np.log(self.z_distance + _RAY_OFFSET)
        self.distance_to_fine = spline_matrix(rays, np.log(self.z + _RAY_OFFSET), 5)
        self._ln_distance, self._ln_fine = np.log1p(self.z_distance), np.log1p(self.z)

    def line_of_sight(self, cosmology: Cosmology) -> LineOfSight:
        k = curvature(float(cosmology.chi[-1]), cosmology.f_last)
        chi = np.empty(len(self.z) + 2)
        # chi / ln(1 + z) is nearly flat, so it interpolates far better than chi.
        chi[1:-1] = self.distance_to_fine @ (cosmology.chi / self._ln_distance) * self._ln_fine
        chi[0], chi[-1] = 0, cosmology.chi[-1]
        root_d_chi = np.sqrt((chi[2:] - chi[:-2]) * 0.5)
        f, cotangent = _transverse(chi[1:], k)
        strength = 1.5 * cosmology.omega_m * (cosmology.hubble / SPEED_OF_LIGHT) ** 2
        growth = self._power_to_fine @ (cosmology.amplitude / cosmology.amplitude[0])
        return LineOfSight(
            _transverse(cosmology.chi, k)[0] if k else cosmology.chi,
            cotangent[:-1] - cotangent[1:],
            strength * self._one_plus_z * f[:-1] ** 2 * root_d_chi,
            -_NLA_NORM * cosmology.omega_m / (growth * root_d_chi),
            growth,
        )
