"""The one-loop terms of the TATT model of intrinsic alignments (Blazek et al. 2019).

With W the kernel of lensing plus that of tidal alignment (C1), D that of its density weighting
(C1delta) and T that of tidal torquing (C2), the spectra of a pair of tracers are

    EE = WW P_nl + (WD + DW) P_1 + (WT + TW) P_2 + DD P_3 + TT P_4 + (DT + TD) P_5
    BB = DD P_6 + TT P_7 + (DT + TD) P_8

Each P_i is an integral over two linear spectra, so it grows as the fourth power of the growth
factor. Its constant limit at k -> 0 is kept, as in CosmoSIS and CCL by default.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import hyp2f1

from ..arrays import Array

if TYPE_CHECKING:
    from fastpt import FASTPT

N_TERMS = 8
# Straight lines in ln k between this many nodes follow each term to 4e-4, but for the baryon
# wiggles of P_1 and P_2, which they miss by up to 4e-3, with alternating signs.
NODES_PER_DECADE = 40
# The powers of ten, in 1/Mpc, between which the terms are given, and the integrals are taken.
# Wider integrals change no term by 1e-4 of the envelope.
GIVEN_DECADES = (-4, 3)
INTEGRATED_DECADES = (-6, 6)
# Zeros on each side keep the ends of FAST-PT's periodic grid apart.
PADDED_DECADES = 2
# The share of the highest frequencies in ln k that FAST-PT tapers. Its customary 0.75 would
# smooth the baryon wiggles on this grid, and be twenty times less accurate.
TAPERED_FREQUENCIES = 0.25


def _nodes(decades: tuple[int, int]) -> Array:
    first, last = (NODES_PER_DECADE * decade for decade in decades)
    return 10 ** (np.arange(first, last + 1) / NODES_PER_DECADE)


K = _nodes(GIVEN_DECADES)
"""The wavenumbers of the terms, in 1/Mpc, evenly spaced in ln k."""
K.flags.writeable = False


def one_loop_terms(k: Array, linear: Array) -> Array:
    """The terms P_1 to P_8 at z = 0, as an envelope and their ratios to it.

    Args:
        k: Rising wavenumbers in 1/Mpc, shape (n,).
        linear: The linear matter power spectrum at z = 0 in Mpc^3, shape (n,). It runs on as a
            power law beyond each end of `k`.

    Returns:
        Shape (9, len(K)). Row 0 is the envelope in Mpc^3, which is P_4, smooth and positive.
        Row i is P_i over the envelope, and lies between about -5 and 30.
    """
    integrator = _integrator()
    q = integrator.k_original
    power = _continued(k, linear, q)
    # Names are those of FAST-PT and CCL. Two terms are left to `_propagator_terms`.
    a00e, _, a0e0e, a0b0b = integrator.IA_ta(power, C_window=TAPERED_FREQUENCIES)
    ae2e2, ab2b2 = integrator.IA_tt(power, C_window=TAPERED_FREQUENCIES)
    a0e2, _, d0ee2, d0bb2 = integrator.IA_mix(power, C_window=TAPERED_FREQUENCIES)
    c00e, b0e2 = _propagator_terms(q, power)
    terms = np.array([ae2e2, a00e + c00e, a0e2 + b0e2, a0e0e, ae2e2, d0ee2, a0b0b, ab2b2, d0bb2])
    first = np.abs(np.log(q / K[0])).argmin()
    terms = terms[:, first : first + len(K)]
    return np.vstack([terms[0], terms[1:] / terms[0]])


@cache
def _integrator() -> "FASTPT":
    """FAST-PT on our grid. It is slow to import, and only TATT needs it."""
    from fastpt import FASTPT

    even_number_of_nodes = _nodes(INTEGRATED_DECADES)[:-1]
    return FASTPT(even_number_of_nodes, n_pad=PADDED_DECADES * NODES_PER_DECADE)


def _continued(k: Array, power: Array, q: Array) -> Array:
    """`power` at `q`: a cubic spline in the logarithms, and power laws beyond the ends of `k`."""
    x, y, ln_q = np.log(k), np.log(power), np.log(q)
    slopes = np.diff(y) / np.diff(x)
    inside = ln_q.clip(x[0], x[-1])
    beyond = np.where(ln_q < x[0], slopes[0], slopes[-1]) * (ln_q - inside)
    return np.exp(CubicSpline(x, y)(inside) + beyond)


def _propagator_terms(q: Array, power: Array) -> tuple[Array, Array]:
    """C_0|0E and B_0|E2, the two terms of the form k^3 P(k) times the integral of P(kr) Z(r) dr.

    FAST-PT sums these by an FFT, whose rounding errors swamp them above 1/Mpc on a grid as wide
    as ours. Here they are summed directly. Its kernels Z are written with a hypergeometric
    function, in which nothing cancels at small or large r. `q` is evenly spaced in ln q.
    """
    step = np.log(q[1] / q[0])
    r = np.exp(step * np.arange(1 - len(q), len(q)))
    folded, capped = np.minimum(r, 1 / r) ** 2, np.minimum(r, 1) ** 2
    series = hyp2f1(-0.5, 1, 4.5, folded)
    density = 4 / 7 * capped * (1 - capped) + 12 / 49 * capped**3 * series
    torque = capped**2 * (4 / 49 * (1 + folded) * series - 4 / 21)
    factor = q**3 * power * step / np.pi**2
    return (
        factor * np.correlate(density * r, power, "valid")[::-1],
        factor * np.correlate(torque * r, power, "valid")[::-1],
    )
