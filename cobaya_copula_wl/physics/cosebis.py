"""The filters of logarithmic COSEBIs (Schneider, Eifler & Krause 2010), for any angular range."""

import numpy as np
from numpy.polynomial import legendre

from ..arrays import Array

MAX_MODES = 40
"""Surveys publish up to 20. Higher modes are lost in the rounding of the correlation function."""

# Gauss-Legendre nodes beyond the filters' own degree. They integrate e^(4y), and the baryon
# wiggles of xi+, to 1e-6 over a range of 10^4 in angle.
_SPARE_NODES = 48


def filters(theta_min: float, theta_max: float, modes: int) -> tuple[Array, Array]:
    """Angles, and the weights (`modes` by angles) with which E_n is a sum over xi+ at them.

    E_n is the integral of theta T_n xi+ d theta. T_n is the polynomial of degree n + 1 in
    y = ln(theta / theta_min) that is orthogonal to e^2y and e^4y, which separates E modes from B
    modes, and with the weight e^y to the lower modes. Under that weight its mean square is 1, and
    its leading term is positive. All angles are in radians.
    """
    span = np.log(theta_max / theta_min)
    x, dx = legendre.leggauss(modes + 2 + _SPARE_NODES)
    y, dy = span * (x + 1) / 2, span * dx / 2
    root = np.sqrt(np.exp(y) * dy / np.expm1(span))
    # Polynomials of rising degree that are orthonormal under e^y, times the root of that weight.
    basis, triangle = np.linalg.qr(legendre.legvander(x, modes + 1) * root[:, None])
    basis *= np.sign(triangle.diagonal())
    # In that basis mode n has n + 2 coefficients, and n + 1 vectors to be orthogonal to.
    others = [(root * np.exp(power * (y - span))) @ basis for power in (1, 3)]
    for n in range(1, modes + 1):
        mode = np.zeros(modes + 2)
        mode[: n + 2] = np.linalg.svd(np.array(others)[:, : n + 2])[2][-1]
        others.append(mode * np.sign(mode[n + 1]))
    theta = theta_min * np.exp(y)
    return theta, np.array(others[2:]) @ basis.T / root * theta**2 * dy
