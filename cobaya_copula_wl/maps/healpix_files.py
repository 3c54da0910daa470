"""HEALPix maps in FITS or .npy files, read one at a time and put in RING order."""

import functools
import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError, blaming, import_extra
from ..physics.tracers import Field

# The maps of one bin. Of three, as healpy has I, Q and U, the first is the convergence.
_COMPONENTS = {"convergence": (1,), "shear": (2, 3)}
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


def read_healpix_maps(path: Path, n_bins: int, field: Field, nested: bool) -> Iterator[Array]:
    """Each realisation in a file, as bins by components by pixels. An .npy may stack several.

    `nested` is the order of a file that does not state its own.
    """
    with blaming(path.absolute()):
        array, header = _open(path)
        is_complex = array.dtype.kind == "c"
        if is_complex and field != "shear":
            raise InputError("it holds complex numbers. If they are shear, give `--field shear`.")
        components = (1,) if is_complex else _COMPONENTS[field]
        own = (n_bins, _components(array.shape, n_bins, components, header is not None), -1)
        count = math.prod(array.shape[:-1]) // math.prod(own[:2])
        for i in range(count):
            # Opened anew each time, or the pages of a large stack would pile up in memory.
            array = _open(path)[0] if i else array
            maps = array.reshape(count, *own)[i][:, -2:]
            maps = np.hstack((maps.real, maps.imag)) if is_complex else maps
            maps = _in_ring_order(np.array(maps, dtype=float), header or {}, nested)
            if field == "shear" and _keyword(header or {}, "POLCCONV") == "IAU":
                maps[:, 1] *= -1
            yield maps


def read_healpix_masks(path: Path, nested: bool) -> Array:
    """The masks in a file, by pixels."""
    array, header = _open(path)
    if array.ndim > 2 or array.dtype.kind == "c":
        raise InputError(f"it holds {array.dtype} of shape {array.shape}, which is no mask")
    return _in_ring_order(np.array(array, dtype=float, ndmin=2), header or {}, nested)


def _components(shape: tuple[int, ...], n_bins: int, allowed: tuple[int, ...], fits: bool) -> int:
    """How many of the maps belong to each bin. A FITS file lists them bin by bin."""
    axes = [n for n in shape[:-1] if n != 1]
    for count in allowed:
        own = [n for n in (n_bins, count) if n != 1]
        if axes in (own, [n_bins * count]):
            return count
    for count in () if fits or 0 in axes else allowed:
        if axes[1:] == [n for n in (n_bins, count) if n != 1]:
            return count
    each = "" if allowed == (1,) else " x 2"
    found = f"it has {shape[0]} maps" if fits else f"its shape is {shape}"
    advice = " For shear, give `--field shear`." if allowed == (1,) else ""
    raise InputError(
        f"{found}, but the maps of {n_bins} source bins are {n_bins}{each} x {shape[-1]}.{advice}"
    )


def _keyword(header: dict, name: str) -> str:
    return str(header.get(name, "")).strip().upper()


def _in_ring_order(maps: Array, header: dict, nested: bool) -> Array:
    """With NaN where the maps are UNSEEN."""
    maps[(maps > _UNSEEN[0]) & (maps < _UNSEEN[1])] = np.nan
    ordering = _keyword(header, "ORDERING")
    if not (ordering.startswith("NEST") if ordering else nested):
        return maps
    return maps.take(_nested_places(maps.shape[-1]), axis=-1)


@functools.lru_cache(maxsize=1)
def _nested_places(pixels: int) -> Array:
    healpy = import_extra("healpy", "maps")
    if not healpy.isnsideok(nside := nside_of(pixels), nest=True):
        raise InputError(f"nside {nside} is no power of 2, so it cannot be in NESTED order")
    return healpy.ring2nest(nside, np.arange(pixels))


def _open(path: Path) -> tuple[Array, dict | None]:
    """The maps in the file's own order, and the header if it is FITS."""
    healpy, header = import_extra("healpy", "maps"), None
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
