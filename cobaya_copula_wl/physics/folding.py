"""Windows folded into the few multipoles at which the spectra are computed.

Spectra are smooth, so a spline through a few dozen multipoles stands for them. A window of that
spline is a weighted sum of its nodes, whatever the statistic, and so all cost the same in a step.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .splines import spline_matrix
from .tracers import Tracer
from .windows import Windows

# Nodes are this far apart in ln(ell + 1/2), which follows the baryon wiggles to 1e-4. Past this
# multipole the wiggles are gone, and half the density of nodes will do.
_STEP, _SMOOTH_FROM = 0.125, 800
# Multipoles at a time, since the windows of a large field can list millions.
_CHUNK = 2**16


class Folded(NamedTuple):
    """The weights (rows by nodes) of Limber's E and B spectra, before the factor for spin."""

    ln_ell: Array  # ln(ell + 1/2) of the nodes
    e: Array
    b: Array | None


def folded(windows: Windows, tracer: Tracer) -> Folded:
    """These windows, acting on the spectra of `tracer` at nodes that span their multipoles."""
    x = np.log(windows.ell + 0.5)
    bends = np.array([-5, np.log(_SMOOTH_FROM), 20])
    steps = np.cumsum([0, *(np.diff(bends) / [_STEP, 2 * _STEP])])
    first, last = np.interp(x[[0, -1]], bends, steps)
    count = max(math.ceil(last - first) + 1, 4)
    nodes = x if len(x) <= count else np.interp(np.linspace(first, last, count), steps, bends)

    e = np.zeros((windows.weights.shape[0], len(nodes)))
    b = np.zeros_like(e)
    for start in range(0, len(x), _CHUNK):
        part = slice(start, start + _CHUNK)
        # ell C_ell is flatter than C_ell, so that is what the spline passes through.
        to_ell = spline_matrix(nodes, x[part]) * np.exp(nodes - x[part, None])
        to_ell *= tracer.spin_factor(windows.ell[part])[:, None]
        e += windows.weights[:, part] @ to_ell
        if windows.b_weights is not None:
            b += windows.b_weights[:, part] @ to_ell
    return Folded(nodes, e, None if windows.b_weights is None else b)
