"""Cobaya's interpolator of P(z, k), made quick for Limber integrals.

Such an integral asks for P at the same few hundred redshifts for one multipole after another.
Behind a surrogate, that was half of a step of Cobaya's DES Y1 likelihood.
"""

import math
from typing import Any

import numpy as np
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from scipy.interpolate import BSpline

from ..arrays import Array

# Slicing the spline takes as long as SciPy does for about this many points.
_WORTH_SLICING = 1000


class _Slices:
    """A bicubic spline of z and ln k at fixed redshifts, as one cubic for each z and interval."""

    def __init__(self, tck: tuple[Array, Array, Array], z: Array) -> None:
        z_knots, k_knots, coefficients = tck
        coefficients = coefficients.reshape(len(z_knots) - 4, len(k_knots) - 4)
        along_k = BSpline(k_knots, coefficients, 3, axis=1)
        self._breaks = k_knots[3:-3]
        taylor = [along_k(self._breaks[:-1], nu=n) / math.factorial(n) for n in range(4)]
        along_z = BSpline.design_matrix(z.clip(z_knots[0], z_knots[-1]), z_knots, 3)
        self._cubics = [(along_z @ term).ravel() for term in taylor]
        self._row = np.arange(len(z)) * (len(self._breaks) - 1)

    def __call__(self, ln_k: Array) -> Array:
        """The last axis of `ln_k` runs over the redshifts. Past its ends the spline is level."""
        ln_k = np.minimum(np.maximum(ln_k, self._breaks[0]), self._breaks[-1])
        interval = self._breaks[1:-1].searchsorted(ln_k, side="right")
        x = ln_k - self._breaks.take(interval)
        interval += self._row
        a, b, c, d = (term.take(interval) for term in self._cubics)
        return a + x * (b + x * (c + x * d))


class QuickInterpolator(PowerSpectrumInterpolator):
    """It gives the values and the errors of Cobaya's, but a power law runs on past `extrap_kmax`.

    There Cobaya's ends the run, as DES Y1 makes it do for H0 over 90. A cautious chain may never
    get that far, but training and learnt proposals visit the whole prior.
    """

    _redshifts = b""  # those of the last call,
    _points = 0  # how many points have been asked for at them,
    _slices: _Slices | None = None  # and the spline there, once that is worth it

    @classmethod
    def of(cls, interpolator: PowerSpectrumInterpolator) -> "QuickInterpolator":
        """With the spline that `interpolator` has fitted."""
        quick = cls.__new__(cls)
        quick.__dict__ |= vars(interpolator)
        return quick

    @property
    def _runs_on(self) -> bool:
        """Whether a power law was asked for beyond the table."""
        return self.kmax > self.input_kmax

    def check_ranges(self, z: Any, k: Any) -> None:
        """Cobaya's version finds the extremes in a loop of Python."""
        z, k = np.asarray(z), np.asarray(k)
        z_low, z_high, k_low, k_high = z.min(), z.max(), k.min(), k.max()
        if self._runs_on:
            k_low, k_high = min(k_low, self.kmax), min(k_high, self.kmax)
        if z_low < self.zmin or z_high > self.zmax or k_low < self.kmin or k_high > self.kmax:
            super().check_ranges([z_low, z_high], [k_low, k_high])

    def __call__(self, *args: Any, **options: Any) -> Array:
        if len(args) != 2 or options.keys() != {"grid", "warn"}:  # not as `P` and `logP` call
            return super().__call__(*args, **options)
        z, ln_k = (np.asarray(x, dtype=float) for x in args)
        slices = None if options["grid"] else self._slices_for(z, ln_k)
        values = slices(ln_k) if slices else super().__call__(z, ln_k, **options)
        if self._runs_on and ln_k.max() > (end := math.log(self.kmax)):
            slope = super().__call__(z, end, dy=1, **options)
            values = values + slope * np.maximum(ln_k - end, 0)
        return values

    def _slices_for(self, z: Array, ln_k: Array) -> _Slices | None:
        """None until enough points have been asked for at these redshifts."""
        if z.ndim != 1 or ln_k.shape[-1:] != z.shape:
            return None
        if z.tobytes() != self._redshifts:
            self._redshifts, self._points, self._slices = z.tobytes(), 0, None
        self._points += ln_k.size
        if not self._slices and self._points > max(_WORTH_SLICING, len(z)):
            self._slices = _Slices(self.tck, z)
        return self._slices
