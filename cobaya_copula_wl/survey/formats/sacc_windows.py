"""SACC's windows: what each kind means, and which rows they put in one band."""

import functools
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...physics.tracers import Field
from ...physics.windows import Windows, on_whole_ell, top_hat, whole_ell_top_hat
from ..limits import MAX_ELL

Window = tuple[Array, Array]  # multipoles and their weights

# Pipelines label a band by each pair's effective ell, which the masks move by under a per cent.
# Rows of different pairs are one band if their ln ell agree to this;
_SAME_BAND = 0.01
# or to this, if their windows are the same;
_SAME_BAND_AND_WINDOW = 0.2
# but always to this fraction of the step to the next band of either pair.
_OF_A_STEP = 0.25
# What is left of a weight, as a fraction of the largest, when an equal one is taken from it.
_ROUNDING = 1e-12


def read_window(point: Any, sacc: Any, index_tag: str) -> Window:
    """The window of a point, in the column `index_tag`. Without one, it is C_ell at its `ell`."""
    window = point.tags.get("window")
    if window is None:
        return np.array([point.tags["ell"]], dtype=float), np.ones(1)
    if isinstance(window, sacc.TopHatWindow):
        power = -1 if isinstance(window, sacc.LogTopHatWindow) else 0
        return _top_hat(float(window.min), float(window.max), power)
    if not hasattr(window, "weight"):
        raise InputError("a band power names a window that is not in the file")
    weights = np.asarray(window.weight)
    if weights.ndim == 2:
        index = point.tags.get(index_tag, -1)
        if index not in range(weights.shape[1]):
            raise InputError(f"a band power has no valid `{index_tag}` into its window")
        weights = weights[:, int(index)]
    used = np.flatnonzero(weights)
    return np.asarray(window.values)[used].astype(float), weights[used].astype(float)


@functools.lru_cache(maxsize=256)
def _top_hat(low: float, high: float, power: int) -> Window:
    """SACC's top hat holds the whole multipoles from `low` up to, but not including, `high`."""
    if not 0 <= low <= high <= MAX_ELL:
        raise InputError(f"a top-hat window runs from {low:g} to {high:g}")
    if np.ceil(max(low, 1)) < high:
        return whole_ell_top_hat(low, high, power)
    return top_hat(max(low, min(high, 0.5)), high, power)


def for_other_readers(window: Window, field: Field) -> Window:
    """A window moved to whole multipoles from 2, with nearly the same band power."""
    ell, weights = window
    if field == "shear":  # it has no power at ell = 0 and 1
        ell, weights = on_whole_ell(ell, weights)
        return ell[ell >= 2], weights[ell >= 2]
    return on_whole_ell(np.maximum(ell, 2), weights)


def moved_nodes(window: Window) -> Window:
    """The part of a window that `for_other_readers` moves."""
    ell, weights = window
    moved = (ell != np.round(ell)) | (ell < 2)
    return ell[moved], weights[moved]


def with_nodes_restored(window: Window, nodes: Window, field: Field) -> Window:
    """Undo `for_other_readers`, given the `moved_nodes`.

    This adds the nodes and takes away their stand-ins. The two have nearly the same band power, so
    a window that was edited in the file keeps its edit.
    """
    stand_in_ell, stand_in = for_other_readers(nodes, field)
    ell, index = np.unique(np.concatenate((window[0], nodes[0], stand_in_ell)), return_inverse=True)
    weights = np.bincount(index, np.concatenate((window[1], nodes[1], -stand_in)))
    cancelled = np.isin(ell, stand_in_ell) & (abs(weights) <= _ROUNDING * abs(weights).max())
    return ell[~cancelled], weights[~cancelled]


def shared_centres(ell: Array, bins: Array, windows: Windows) -> Array:
    """Each row's `ell`, with all the rows of one band given the same: their median.

    `bins` are 2 by rows. The windows alone set the prediction, so this changes only which rows form
    one matrix.
    """
    ln_ell, pair = np.log(ell), bins[0] * (bins.max() + 1) + bins[1]
    by_pair = np.lexsort((ln_ell, pair))
    steps = np.where(np.diff(pair[by_pair]) == 0, np.diff(ln_ell[by_pair]), np.inf)
    step = np.empty(len(ell))
    step[by_pair] = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))

    order = np.argsort(ln_ell, kind="stable")
    size = abs(windows.weights)
    centre = (size @ windows.ell / np.maximum(size.sum(axis=1), np.finfo(float).tiny))[order]
    same_window = np.abs(np.diff(centre)) <= 1e-6 * centre[1:]
    limit = np.minimum(
        np.where(same_window, _SAME_BAND_AND_WINDOW, _SAME_BAND),
        _OF_A_STEP * np.minimum(step[order][1:], step[order][:-1]),
    )
    shared = ell.copy()
    for rows in np.split(order, np.flatnonzero(np.diff(ln_ell[order]) > limit) + 1):
        if len(set(pair[rows])) == len(rows):
            shared[rows] = ell[rows[len(rows) // 2]]
    return shared
