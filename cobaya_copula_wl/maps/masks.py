"""Checking masks, and recognising gaps that no mask covers, which would lower a map's power."""

import logging
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError

log = logging.getLogger(__name__)

_LARGEST_CONVERGENCE = 1e3  # far above any cluster or pixel noise; HEALPix fills with -1.6e30
_SAMPLE = 8192  # pixels looked at: enough to see the least share 40 times, and cheap beside an FFT
_LEAST_SHARE = 0.005  # a mask lowers the power by about its share of the map
_LEAST_PIXELS = 8  # so that chance cannot make a mask in a tiny map
_STANDS_OUT = 5  # in a map rounded to few digits, neighbouring values are about equally common
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # steps of this fall in line with no row, column or tile
# Smoothing a mask in harmonic space leaves ripples around 0. A kernel two pixels wide leaves under
# 1% of the largest weight, and one pixel wide up to this share. A deeper one is no ripple.
_DEEPEST_RINGING = 0.05
_ADVICE = "Give a mask that is 0 there, with --mask."


def checked_masks(masks: Array, path: Path) -> Array:
    """The weights (masks by pixels) from 0 to 1. A pixel that holds no number has the weight 0.

    `path` is their file, for the log.
    """
    masks = np.where(np.isnan(masks), 0, masks)
    lowest, highest = masks.min(axis=1, keepdims=True), masks.max(axis=1, keepdims=True)
    if (lowest < -_DEEPEST_RINGING * highest).any() or masks.max() == np.inf:
        wrong = masks.min() if masks.min() < 0 else np.inf
        raise InputError(f"the weights of a mask are finite and not negative, but one is {wrong:g}")
    if lowest.min() < 0:
        log.info(
            "%s: its weights ring down to %.2g, as after smoothing. Those that are no further "
            "from 0, on either side, are set to 0.",
            *(path, lowest.min()),
        )
        masks[masks <= -lowest] = 0
    if not (largest := masks.max(axis=1, keepdims=True)).all():
        which = f" of bin {largest.argmin() + 1}" if len(masks) > 1 else ""
        raise InputError(f"the mask{which} is empty: no pixel has a weight above 0")
    return masks / largest


def scattered(count: int, most: int) -> Array:
    """At most `most` indices below `count`, spread over them all but in no regular pattern."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * _GOLDEN_RATIO % 1 * count).astype(int)


def refuse_gaps(maps: Array) -> None:
    """Refuse the unmasked pixels of a map (components by pixels) if some hold no measurement.

    A gap may be filled with one value: usually zero, but another once the mean was subtracted.
    """
    extremes = maps.min(), maps.max()
    if not np.isfinite(extremes).all():
        count = np.sum(~np.isfinite(maps).all(axis=0))
        raise InputError(f"{count:,} of the pixels are UNSEEN or not finite. {_ADVICE}")
    if abs(largest := max(extremes, key=abs)) > _LARGEST_CONVERGENCE:
        raise InputError(f"a pixel is {largest:.4g}, which is not lensing. {_ADVICE}")
    pixels = maps[0]
    looked_at = scattered(len(pixels), _SAMPLE)
    values, counts = np.unique(pixels[looked_at], return_counts=True)
    top = counts.argmax()
    runner_up = np.delete(counts, top).max(initial=0)
    if counts[top] >= max(_LEAST_SHARE * len(looked_at), _LEAST_PIXELS, _STANDS_OUT * runner_up):
        raise InputError(
            f"{np.mean(pixels == values[top]):.1%} of the pixels are exactly {values[top] + 0:g}, "
            f"as in a gap, and the power would come out too low. {_ADVICE}"
        )
