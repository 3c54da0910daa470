"""HEALPix maps in FITS or .npy files, read one at a time and put in RING order."""

import functools
import logging
import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError, blaming, import_extra
from ..physics.tracers import Field
from .ordering import map_is_misordered, mask_is_misordered

log = logging.getLogger(__name__)

# What the header's COORDSYS may say, in HEALPix's letters or in full.
_SYSTEMS = {
    **dict.fromkeys(("C", "Q", "CELESTIAL", "EQUATORIAL", "ICRS", "FK5"), "equatorial"),
    **dict.fromkeys(("G", "GALACTIC"), "Galactic"),
    **dict.fromkeys(("E", "ECLIPTIC"), "ecliptic"),
}
_IQU = 3  # a bin may have three maps, as healpy has I, Q and U: the convergence, then the shear
_UNSEEN = (-1.638e30, -1.637e30)  # around HEALPix's mark of a missing pixel, in any precision


def nside_of(pixels: int) -> int:
    """The resolution of a map with this many pixels."""
    nside = math.isqrt(pixels // 12)
    if not nside or pixels != 12 * nside**2:
        raise InputError(
            f"it has rows of {pixels:,} numbers, but a HEALPix map has 12 nside^2. For flat maps, "
            "give --side and not --healpix."
        )
    return nside


class HealpixReader:
    """Reads the masks of one measurement, and then its maps of this `field`.

    `nested` is the order of a file that does not state its own. Pixels that are UNSEEN become NaN.
    """

    def __init__(self, field: Field, nested: bool) -> None:
        self._field, self._nested = field, nested
        self._mask_systems: dict[str, Path] = {}  # the coordinates that a mask's header names
        self._said: set[str] = set()

    def maps(self, path: Path, n_bins: int) -> Iterator[Array]:
        """Each realisation in a file, as bins by components by pixels. An .npy may hold several."""
        with blaming(path.absolute()):
            array, header = _open(path)
            self._check_system(header)
            nested = self._is_nested(path, header)
            each = _maps_a_bin(array, n_bins, self._field, is_fits=bool(header))
            if each == _IQU and self._field == "convergence":
                self._say_once(path, "the first of each bin's three maps is the convergence")
            count = math.prod(array.shape[:-1]) // (n_bins * each)
            for i in range(count):
                # Opened anew each time, or the pages of a large stack would pile up in memory.
                array = _open(path)[0] if i else array
                maps = _as_floats(self._components(array.reshape(count, n_bins, each, -1)[i]))
                # The last bin is usually the deepest, with the most signal to judge by.
                if i == 0 and map_is_misordered(maps[-1, 0], nested):
                    raise _order_error(header, nested)
                if self._field == "shear" and _keyword(header, "POLCCONV") == "IAU":
                    maps[:, 1] *= -1
                yield _in_ring_order(maps, nested)

    def masks(self, path: Path) -> Array:
        """The weights in a file, as masks by pixels."""
        array, header = _open(path)
        if array.ndim > 2 or array.dtype.kind == "c":
            raise InputError(f"it holds {array.dtype} of shape {array.shape}, which is no mask")
        if system := self._check_system(header):
            self._mask_systems[system] = path
        masks, nested = _as_floats(np.atleast_2d(array)), self._is_nested(path, header)
        if any(mask_is_misordered(mask, nested) for mask in masks):
            raise _order_error(header, nested)
        return _in_ring_order(masks, nested)

    def _components(self, maps: Array) -> Array:
        """The field's own, from bins by maps by pixels."""
        if maps.dtype.kind == "c":
            return np.hstack((maps.real, maps.imag))
        return maps[:, -2:] if self._field == "shear" else maps[:, :1]

    def _is_nested(self, path: Path, header: dict) -> bool:
        if ordering := _keyword(header, "ORDERING"):
            return ordering.startswith("NEST")
        order = "NESTED, as --nested says" if self._nested else "RING, as --nested is not given"
        self._say_once(path, f"it states no order of its pixels, so that is taken to be {order}")
        return self._nested

    def _check_system(self, header: dict) -> str | None:
        """The coordinates that a header names, if any, unless a mask has others."""
        system = _SYSTEMS.get(_keyword(header, "COORDSYS"))
        for other, mask in self._mask_systems.items():
            if system not in (None, other):
                raise InputError(
                    f"its COORDSYS is {system}, but that of the mask {mask} is {other}. Rotate "
                    "one of them, as with healpy's Rotator, or correct the header."
                )
        return system

    def _say_once(self, path: Path, choice: str) -> None:
        """There may be thousands of files."""
        if choice not in self._said:
            self._said.add(choice)
            log.info("%s, and any file like it: %s.", path, choice)


def _order_error(header: dict, nested: bool) -> InputError:
    given, other = ("NESTED", "RING") if nested else ("RING", "NESTED")
    if _keyword(header, "ORDERING"):
        advice = "Correct its header's ORDERING, which --nested does not overrule."
    else:
        advice = (
            f"{'Leave out' if nested else 'Give'} --nested. That holds for every file that states "
            "no order, so if they differ, reorder this one."
        )
    return InputError(f"it is read as {given}, but is clearly smoother in {other} order. {advice}")


def _maps_a_bin(array: Array, n_bins: int, field: Field, is_fits: bool) -> int:
    """How many of a file's maps belong to each bin. A FITS file lists them bin by bin."""
    allowed: tuple[int, ...]
    if array.dtype.kind == "c":
        if field != "shear":
            raise InputError("it holds complex numbers. If they are shear, give `--field shear`.")
        allowed = (1,)
    elif field == "shear":
        allowed = (2, _IQU)
    else:  # three maps in an .npy may as well be three realisations
        allowed = (1, _IQU) if is_fits else (1,)
    axes = [n for n in array.shape[:-1] if n != 1]
    layouts = {count: [n for n in (n_bins, count) if n != 1] for count in allowed}
    for count, layout in layouts.items():
        if axes in (layout, [n_bins * count]):
            return count
    if not is_fits and array.size:  # the first axis may be of realisations
        for count, layout in layouts.items():
            if axes[1:] == layout:
                return count
    each = "" if allowed[0] == 1 else " x 2"
    found = f"it has {len(array)} maps" if is_fits else f"its shape is {array.shape}"
    advice = "" if field == "shear" else " For shear, give `--field shear`."
    raise InputError(
        f"{found}, but the maps of {n_bins} source bins are {n_bins}{each} x {array.shape[-1]}."
        + advice
    )


def _keyword(header: dict, name: str) -> str:
    return str(header.get(name, "")).strip().upper()


def _as_floats(maps: Array) -> Array:
    """A copy, with NaN where the maps are UNSEEN."""
    maps = np.array(maps, dtype=float)
    maps[(maps > _UNSEEN[0]) & (maps < _UNSEEN[1])] = np.nan
    return maps


def _in_ring_order(maps: Array, nested: bool) -> Array:
    return maps.take(_nested_places(maps.shape[-1]), axis=-1) if nested else maps


@functools.lru_cache(maxsize=1)
def _nested_places(pixels: int) -> Array:
    healpy = import_extra("healpy", "maps")
    if not healpy.isnsideok(nside := nside_of(pixels), nest=True):
        raise InputError(f"nside {nside} is no power of 2, so it cannot be in NESTED order")
    return healpy.ring2nest(nside, np.arange(pixels))


def _open(path: Path) -> tuple[Array, dict]:
    """The maps in the file's own order, and its header, which is empty unless it is FITS."""
    healpy, header = import_extra("healpy", "maps"), {}
    array: Array
    try:
        if path.suffix.lower() == ".npy":
            array = np.lib.format.open_memmap(path, mode="r")
        else:
            with warnings.catch_warnings(action="ignore"):
                array, cards = healpy.read_map(path, field=None, nest=None, h=True, dtype=float)
            array, header = np.atleast_2d(array), dict(cards)
    except (
        OSError,
        ValueError,
        IndexError,
        KeyError,
        TypeError,
        AttributeError,
        EOFError,
    ) as error:
        raise InputError(f"cannot read a HEALPix map from it: {error}") from None
    if array.dtype.kind not in "bfiuc" or not array.ndim:
        raise InputError("it holds no map of numbers")
    nside_of(array.shape[-1])
    return array, header
