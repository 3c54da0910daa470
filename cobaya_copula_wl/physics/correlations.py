"""Correlation functions and COSEBIs, as windows on the E and B spectra.

    xi+/-(theta) = sum over ell of (2 ell + 1) / (4 pi) d^ell_{2,+/-2}(theta) (C_EE +/- C_BB)

On a flat sky the sum is an integral, and Wigner's d is J_0 or J_4 of ell theta. The spectra are
smooth, so the kernel's late oscillations cancel. They are faded out, which leaves a window of a
few hundred multipoles, evenly spaced in ln ell. It is exact for smooth spectra only.

A bin's average and a COSEBI are sums of xi+/- over angles, and so are windows too.
"""

from typing import Literal

import numpy as np
from scipy import sparse, special

from ..arrays import Array
from . import cosebis
from .rows import Rows
from .windows import Windows, top_hat

Sky = Literal["curved", "flat"]
Angles = Literal["average", "centre"]

ARCMINUTE = np.pi / (180 * 60)

# The kernel fades about this ell theta, over this width, and is cut five widths later. What the
# fading leaves is of order exp(-width^2 / 2). Features narrower than 2 pi / 60 in ln ell are
# smoothed; the baryon wiggles of a lensing spectrum are three times as wide.
_FADE, _FADE_WIDTH, _END = 60.0, 7.0, 95.0
# In ln ell. The trapezoid rule is exact up to a frequency of 2 pi / step, well above `_END`.
_STEP = 0.04
# Where the flat sky's integral starts. Shear has no power below ell = 1.
_LOWEST_ELL = 0.1
# On the curved sky the sum over whole multipoles gives way to the integral about this one, over
# this width in ln ell. There Bessel functions stand in for Wigner's d, to 1e-6.
_HANDOVER, _HANDOVER_WIDTH = 100.0, 0.2
_SPIN = {"xi_plus": 2, "xi_minus": -2}


def windows_of(rows: Rows, bands: Windows, sky: Sky, angles: Angles) -> Windows:
    """The windows of all `rows`. `bands` has those of the band powers, and is empty elsewhere.

    With `angles` "average", xi+/- is averaged over the area of each bin that has edges. COSEBIs
    are defined on the flat sky, whatever `sky` is.
    """
    if rows.is_band.all():
        return bands
    parts, places = [], []
    for statistic in rows.statistics:
        place = np.flatnonzero(rows.statistic == statistic)
        own = rows.take(place)
        if statistic == "cl":
            parts.append(bands.take(place))
        elif statistic == "cosebis":
            parts.append(_cosebi_windows(own))
        else:
            parts.append(_correlation_windows(own, _SPIN[statistic], sky, angles))
        places.append(place)
    return Windows.stacked(parts).take(np.argsort(np.concatenate(places)))


def _correlation_windows(rows: Rows, spin: int, sky: Sky, angles: Angles) -> Windows:
    edges = np.c_[rows.low, rows.high] if angles == "average" else np.c_[rows.centre, rows.centre]
    edges, bin_of_row = np.unique(edges * ARCMINUTE, axis=0, return_inverse=True)
    # A mean weighted by theta has the same nodes as one weighted by ell.
    means = Windows.from_rows([top_hat(low, high) for low, high in edges])
    theta = means.ell
    if sky == "curved":
        means = means.scaled(by_ell=np.sinc(theta / np.pi))
        means = means.scaled(by_row=1 / means.response)
    ell, kernel = _curved_kernel(theta, spin) if sky == "curved" else _flat_kernel(theta, spin)
    weights = sparse.csr_array(means.weights @ kernel)
    return Windows(ell, weights, weights * np.sign(spin)).take(bin_of_row)


def _cosebi_windows(rows: Rows) -> Windows:
    """E_n sees E modes alone."""
    ranges, range_of_row = np.unique(np.c_[rows.low, rows.high], axis=0, return_inverse=True)
    modes, parts = int(rows.centre.max()), []
    for theta_min, theta_max in ranges * ARCMINUTE:
        theta, weights = cosebis.filters(theta_min, theta_max, modes)
        ell, kernel = _flat_kernel(theta, _SPIN["xi_plus"])
        parts.append(Windows(ell, sparse.csr_array(weights @ kernel)))
    return Windows.stacked(parts).take(range_of_row * modes + rows.centre.astype(int) - 1)


def _flat_kernel(theta: Array, spin: int) -> tuple[Array, Array]:
    """Multipoles, and the weights (`theta` in radians, by multipoles) that give xi there."""
    ell = _ladder(_LOWEST_ELL, _END / theta.min())
    x = np.outer(theta, ell)
    return ell, special.jv(2 - spin, x) * _fading(x) * ell**2 * _STEP / (2 * np.pi)


def _curved_kernel(theta: Array, spin: int) -> tuple[Array, Array]:
    """As `_flat_kernel`, on the sphere."""
    reach = np.exp(5 * _HANDOVER_WIDTH)
    whole = np.arange(2.0, _HANDOVER * reach)
    ladder = _ladder(_HANDOVER / reach, max(_END / theta.min(), _HANDOVER * reach))
    ell, angle = np.r_[whole, ladder], theta[:, None]

    order = 2 - spin
    half = np.sin(angle / 2) if spin < 0 else np.cos(angle / 2)
    exact = half**4 * special.eval_jacobi(whole.astype(int) - 2, order, 4 - order, np.cos(angle))
    # The shift of ell makes this agree with the series of d at small angles.
    shifted = np.sqrt((ladder + 0.5) ** 2 - (7.75 + 2 * spin) / 3)
    bessel = np.sqrt(angle / np.sin(angle)) * special.jv(order, shifted * angle)

    def past_handover(ell: Array) -> Array:
        return special.ndtr(np.log(ell / _HANDOVER) / _HANDOVER_WIDTH)

    d = np.c_[exact * (1 - past_handover(whole)), bessel * past_handover(ladder) * ladder * _STEP]
    weights = d * _fading(angle * ell) * (2 * ell + 1) / (4 * np.pi)
    return np.sort(ell), weights[:, np.argsort(ell)]


def _ladder(low: float, high: float) -> Array:
    """Multipoles from one ladder, which the windows of all statistics share."""
    return np.exp(_STEP * (np.arange(np.log(low) // _STEP, np.log(high) / _STEP) + 0.5))


def _fading(x: Array) -> Array:
    return special.ndtr((_FADE - x) / _FADE_WIDTH) * (x < _END)
