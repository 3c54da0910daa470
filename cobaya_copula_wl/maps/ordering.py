"""Whether a HEALPix map looks as if its pixels were in the other order, RING or NESTED.

Read as NESTED, a RING map breaks into blocks, so neighbours differ more. Read as RING, a NESTED map
is torn into streaks. There a plain difference would not do, since by that an honest stripe along
the equator is smoother in the wrong order.
"""

import math

import numpy as np

from ..arrays import Array
from ..errors import import_extra
from .masks import scattered

_SAMPLE = 20_000  # pixels looked at: they fix a roughness to 1%, in a few hundredths of a second
# The other order is clearly smoother if it takes away this share of the roughness, and this many
# standard errors. White noise is equally rough in both, and lensing is smoother in the right one.
_LEAST_GAIN, _ERRORS = 0.05, 6.0
# Holes cut pixels off at the edges of a narrow footprint, so its streaks must all but vanish.
_LEAST_GAIN_OF_FOOTPRINT = 0.75
_FEWEST = 30  # pixels, for a standard error to be trusted


def map_is_misordered(values: Array, nested: bool) -> bool:
    """Whether a map's values, or its gaps, are clearly smoother if it is not as `nested` says.

    `values` has one number for each pixel, in the file's order. A gap holds 0 or NaN.
    """
    is_seen = np.isfinite(values) & (values != 0)
    if not is_seen.all():
        if _is_misordered(is_seen, is_seen, nested):
            return True
        values = np.where(is_seen, values, np.nan)
    return _is_misordered(values, is_seen, nested)


def mask_is_misordered(weights: Array, nested: bool) -> bool:
    """The same for a mask's footprint: the pixels that have over half of the typical weight."""
    weights = np.where(np.isfinite(weights), weights, 0)
    inside = weights * np.abs(weights).sum() > weights @ weights / 2
    return _is_misordered(inside, inside, nested)


def _is_misordered(values: Array, counts: Array, nested: bool) -> bool:
    """Judged around the pixels for which `counts` is true."""
    healpy, nside = import_extra("healpy", "maps"), math.isqrt(len(values) // 12)
    if not healpy.isnsideok(nside, nest=True):
        return False  # only a power of 2 has both orders
    pixels = np.flatnonzero(counts)
    if len(pixels) < _FEWEST:
        return False
    pixels = pixels[scattered(len(pixels), _SAMPLE)]
    roughness = _steps if nested else _streaks
    own = values[pixels].astype(float)
    # Every second neighbour shares a side: south-west, north-west, north-east and south-east.
    sides = (healpy.get_all_neighbours(nside, pixels, nest=x)[::2] for x in (nested, not nested))
    given, other = (x[np.isfinite(x)] for x in (roughness(own, values[at]) for at in sides))
    if min(len(given), len(other)) < _FEWEST:
        return False
    error = np.sqrt(given.var() / len(given) + other.var() / len(other))
    least = _LEAST_GAIN_OF_FOOTPRINT if values.dtype == bool and not nested else _LEAST_GAIN
    return bool(given.mean() - other.mean() > max(least * given.mean(), _ERRORS * error))


def _steps(own: Array, around: Array) -> Array:
    """How far each pixel's `own` value is from those `around` it, which are 4 by pixels."""
    return np.abs(own - around).sum(axis=0)


def _streaks(own: Array, around: Array) -> Array:
    """How far it lies beyond all four, which are in other rings. An edge gives 0."""
    return np.abs(own - np.clip(own, around.min(axis=0), around.max(axis=0)))
