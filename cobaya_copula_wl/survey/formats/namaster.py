"""NaMaster's band-power windows, as `NmtWorkspace.get_bandpower_windows` returns them.

Their shape is (spectra, bands, spectra, ell_max + 1), with ell counted from 0. Two fields of spin 2
have the spectra EE, EB, BE and BB, and two of spin 0 have one.
"""

import logging
import re
import zipfile
from pathlib import Path

import numpy as np
from scipy import sparse

from ...arrays import Array
from ...errors import InputError, blaming
from ...physics.windows import Windows
from ..record import Rows

log = logging.getLogger(__name__)

_EE, _BB = 0, 3
# A table's band is none of NaMaster's if a second window has this share of the first's sum.
_RIVAL = 0.5
_SHAPE = "(1 or 4, bands, 1 or 4, ell_max + 1)"
# Two digits that stand alone may be two bins, as in `w12`.
_TWO_DIGITS = re.compile(r"(?<!\d)(\d)(\d)(?!\d)")

Pair = tuple[int, int]


def is_namaster(path: Path) -> bool:
    """Whether a file of windows is no table: an .npz, or an .npy with more than two axes."""
    if path.suffix.lower() != ".npy":
        return path.suffix.lower() == ".npz"
    try:
        return np.lib.format.open_memmap(path, mode="r").ndim > 2
    except (OSError, ValueError, EOFError):
        return False  # the reader of tables says what is wrong


def read_namaster_windows(paths: list[Path], bands: Rows, is_dl: bool) -> tuple[Windows, bool]:
    """The windows of `bands`, and whether they are of spin 2.

    The files hold one array for all pairs of bins, or one for each. `is_dl` is the survey file's
    claim that the band powers are of ell (ell + 1) C_ell / 2 pi.
    """
    arrays: list[tuple[str, Array]] = []
    for path in paths:
        with blaming(path.absolute()):
            arrays += _arrays(path)
    source = f"{paths[0].absolute()}{' and the others' if len(paths) > 1 else ''}"
    pair_of_row = [(low, high) for _, low, high in bands.keys.tolist()]
    pairs = list(dict.fromkeys(pair_of_row))
    with blaming(source):
        if len({len(array) for _, array in arrays}) > 1:
            raise InputError("some of the windows are of spin 0, and some of spin 2")
        names, is_list = [name for name, _ in arrays], len(arrays) == len(paths)
        chosen = _array_of_each_pair(names, pairs, source, is_list)
        array_of_row = np.array([chosen[pair] for pair in pair_of_row])
        places = [np.flatnonzero(array_of_row == i) for i in np.unique(array_of_row)]
        parts = [_windows(arrays[array_of_row[x[0]]][1], bands.take(x), is_dl) for x in places]
        windows = Windows.stacked(parts).take(np.argsort(np.concatenate(places)))
        # Windows of C_ell sum to about 1, and those of `is_Dell` to about ell^2 / 2 pi.
        if is_dl and np.median(windows.response / bands.centre * np.sqrt(2 * np.pi)) < 1:
            raise InputError(
                "these windows give C_ell, but the survey has `units: dl`. Give the band powers "
                "as NaMaster returned them, or use a workspace whose bins have `is_Dell=True`."
            )
    if (unused := max(array.shape[1] for _, array in arrays) - bands.group.max() - 1) > 0:
        log.info("%s: %d of NaMaster's bands have no row, and are left out.", source, unused)
    return windows, len(arrays[0][1]) > 1


def _arrays(path: Path) -> list[tuple[str, Array]]:
    """The windows in a file, with their names. Arrays of fewer than four axes are passed over."""
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            found = {path.stem: loaded}
        else:
            with loaded:
                found = dict(loaded)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError("it is not arrays of numbers, as np.save and np.savez write") from None
    arrays = []
    for name, array in found.items():
        if np.ndim(array) == 5:
            arrays += [("", part) for part in array]
        elif np.ndim(array) >= 4:
            # np.savez numbers the arrays that it is given without names.
            arrays.append(("" if re.fullmatch(r"arr_\d+", name) else name, array))
    if not arrays:
        shapes = ", ".join(str(np.shape(array)) for array in found.values()) or "nothing"
        raise InputError(f"it holds {shapes}, but NaMaster's windows have the shape {_SHAPE}")
    for _, array in arrays:
        if array.ndim != 4 or array.shape[::2] not in ((1, 1), (4, 4)) or not array.size:
            raise InputError(
                f"it has windows of shape {array.shape}. Those of two shear or two convergence "
                f"fields have {_SHAPE}."
            )
        if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise InputError("a window has an entry that is no finite, real number")
    return arrays


def _array_of_each_pair(
    names: list[str], pairs: list[Pair], source: str, is_list: bool
) -> dict[Pair, int]:
    """By the bins in the arrays' `names`, or else in the order of `pairs`.

    Names that do not say their bins are passed over only if the user gave the order, in a list.
    """
    if len(names) == 1:
        return dict.fromkeys(pairs, 0)
    if (bins := _bins_in_names(names, pairs)) is not None:
        first = min(bins.min(), 1)
        log.info("%s: the names of the windows count the bins from %d.", source, first)
        named = {(min(pair), max(pair)): i for i, pair in enumerate((bins - first).tolist())}
        if missing := [pair for pair in pairs if pair not in named]:
            raise InputError(
                f"none of the windows {', '.join(names)} is for bins {_spelt(missing[:1])}"
            )
        return named
    if any(names) and not is_list:
        raise InputError(
            f"cannot tell the bins of the windows {', '.join(filter(None, names))}. Give each a "
            "name such as w_1_2, or save them without names in the order of the table."
        )
    if len(names) != len(pairs):
        raise InputError(
            f"there are {len(names)} arrays of windows for {len(pairs)} pairs of bins. Give one "
            "for all, or one for each with a name such as w_1_2."
        )
    log.info("%s: taking the windows to be of bins %s, in turn.", source, _spelt(pairs))
    return {pair: i for i, pair in enumerate(pairs)}


def _bins_in_names(names: list[str], pairs: list[Pair]) -> Array | None:
    """Names by their two bins, which are the two numbers that change from name to name, or None.

    So the 3 and the 32 of `y3_w_0_1_ns32` are no bins, and `y3_w0` and `y3_w1` have no pair.
    """
    for spelt in (names, [_TWO_DIGITS.sub(r"\1_\2", name) for name in names]):
        found = [[int(x) for x in re.findall(r"\d+", name)] for name in spelt]
        if len({len(numbers) for numbers in found}) > 1:
            continue
        numbers = np.array(found)
        bins = numbers[:, (numbers != numbers[0]).any(axis=0)]
        if numbers.shape[1] == 2 and set.intersection(*map(set, pairs)):
            bins = numbers  # one bin is in every pair, as with `w_1_1` and `w_1_2`
        if bins.shape[1] == 2 and len(np.unique(bins, axis=0)) == len(names):
            return bins
    return None


def _spelt(pairs: list[Pair]) -> str:
    return ", ".join(f"{low + 1} x {high + 1}" for low, high in pairs)


def _windows(array: Array, bands: Rows, is_dl: bool) -> Windows:
    """What one array says of the E modes of these rows."""
    ell = np.arange(array.shape[-1], dtype=float)
    of_e = array[_EE, :, _EE].astype(float)
    windows = Windows(ell, sparse.csr_array(of_e))
    if len(array) > 1:
        windows = windows.with_b(Windows(ell, sparse.csr_array(array[_EE, :, _BB].astype(float))))
    in_own_units = of_e / np.maximum(ell * (ell + 1), 1) if is_dl else of_e
    return windows.take(_bands_in_array(in_own_units, bands)[bands.group])


def _bands_in_array(weights: Array, bands: Rows) -> Array:
    """For each band, its row of `weights` (bands by ell). A table may leave some out.

    A decoupled window sums to 1 over its own band and to 0 over each other, however far it leaks.
    """
    first = np.unique(bands.group, return_index=True)[1]
    if len(first) == len(weights):
        return np.arange(len(first))
    ell, low, high = np.arange(weights.shape[1]), bands.low[first], bands.high[first]
    inside = (ell >= np.floor(low[:, None])) & (ell < np.maximum(high, np.floor(low) + 1)[:, None])
    sums = inside @ weights.T
    own = sums.argmax(axis=1)
    rivals = np.sum(sums >= _RIVAL * sums.max(axis=1, keepdims=True), axis=1) - 1
    if (np.diff(own) <= 0).any() or rivals[low < high].any() or not (sums.max(axis=1) > 0).all():
        raise InputError(
            f"the windows have {len(weights)} bands up to ell = {ell[-1]}, and the {len(first)} "
            "bands of the table are not among them"
        )
    return own
