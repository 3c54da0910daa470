"""Square convergence maps in FITS or .npy files, read one at a time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError, blaming, import_extra

MAP_SUFFIXES = (".npy", ".fits", ".fit", ".fts", ".gz")
MAX_PIXELS = 16384
MAX_CUBE_PIXELS = 4 * MAX_PIXELS**2  # of all bins together: 8.6 GB, and as much for their FFT

_DEGREES = {"deg": 1.0, "arcmin": 1 / 60, "arcsec": 1 / 3600, "rad": 180 / math.pi}
# Sides that agree to this are one side, rounded. Beyond it the power is more than 2% off.
_SIDE_SLACK = 0.01
_FOR_HEALPIX = "For HEALPix maps, give --healpix and not --side."


def expand_folders(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the maps in it, in alphabetical order."""
    files = []
    for path in paths:
        found = [path]
        if path.is_dir():
            found = sorted(p for p in path.glob("[!.]*") if p.suffix.lower() in MAP_SUFFIXES)
        if not found:
            raise InputError(f"{path.absolute()}: it holds no FITS or .npy files")
        files += found
    return files


def read_maps(path: Path, n_bins: int, side_deg: float) -> Iterator[Array]:
    """Each realisation in a file, as bins by 1 by pixels, row after row. It may stack several.

    A file whose header gives another side than `side_deg` is refused.
    """
    with blaming(path.absolute()):
        array = _open(path, side_deg)
        _check_shape(array.shape, n_bins)
        own = (n_bins, 1, array.shape[-1] ** 2)
        for i in range(array.size // math.prod(own)):
            # Opened anew each time, or the pages of a large stack would pile up in memory.
            array = _open(path, side_deg) if i else array
            yield np.array(array.reshape(-1, *own)[i], dtype=float)


def read_masks(path: Path, side_deg: float) -> Array:
    """The masks in a file, by pixels, row after row."""
    array = _open(path, side_deg)
    _check_shape(array.shape, len(array) if array.ndim == 3 else 1)
    return np.array(array, dtype=float).reshape(-1, array.shape[-1] ** 2)


def is_healpix(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape could be a few HEALPix maps, of 12 nside^2 pixels each."""
    nside = math.isqrt(shape[-1] // 12) if shape else 0
    is_long = len(shape) == 1 or (len(shape) == 2 and shape[0] <= nside)
    return is_long and nside > 1 and shape[-1] == 12 * nside**2


def _check_shape(shape: tuple[int, ...], n_bins: int) -> None:
    if is_healpix(shape):
        raise InputError(f"it has the size of a HEALPix map. {_FOR_HEALPIX}")
    own = (n_bins, shape[-1], shape[-1]) if shape else ()
    trailing = 2 if n_bins == 1 and len(shape) < 4 else 3
    fits = 2 <= len(shape) <= trailing + 1 and shape[-trailing:] == own[-trailing:]
    if not fits or 0 in shape:
        layout = "N x N" if n_bins == 1 else f"{n_bins} x N x N, for {n_bins} source bins"
        raise InputError(f"its shape is {shape}, but a map must be {layout}")
    if shape[-1] > MAX_PIXELS:
        raise InputError(f"{shape[-1]} pixels a side are more than the limit of {MAX_PIXELS}")
    if math.prod(own) > MAX_CUBE_PIXELS:
        raise InputError(
            f"{n_bins} bins of {shape[-1]} pixels a side are more than the limit of "
            f"{MAX_CUBE_PIXELS:,} pixels in all"
        )


def _open(path: Path, side_deg: float) -> Array:
    """The array, not yet read."""
    fits = None if path.suffix.lower() == ".npy" else import_extra("astropy.io.fits", "sacc")
    try:
        if fits:
            array, header = fits.getdata(path, header=True)
        else:
            array, header = np.lib.format.open_memmap(path, mode="r"), {}
    except (OSError, ValueError, IndexError, TypeError, EOFError) as error:
        raise InputError(f"cannot read a map from it: {error}") from None
    if array.dtype.kind not in "bfiu":
        raise InputError(f"it holds no image of real numbers. {_FOR_HEALPIX}")
    if (stated := _stated_side(header)) and abs(stated / side_deg - 1) > _SIDE_SLACK:
        raise InputError(f"its header gives it a side of {stated:.4g} degrees, not {side_deg:g}")
    return array


def _stated_side(header: dict) -> float | None:
    """From the size of a pixel in the FITS standard's keywords, or from LensTools's ANGLE."""
    numbers = {key: x for key, x in header.items() if isinstance(x, int | float)}
    pixel = math.hypot(numbers.get("CD1_1", 0), numbers.get("CD2_1", 0))
    scale = math.hypot(numbers.get("PC1_1", 1), numbers.get("PC2_1", 0))
    pixel = pixel or abs(numbers.get("CDELT1", 0)) * scale
    unit = str(header.get("CUNIT1", "deg" if "CTYPE1" in header else "")).strip().lower()
    if unit in _DEGREES and pixel and (pixel != 1 or unit != "deg"):  # 1 degree is the default
        return pixel * _DEGREES[unit] * header["NAXIS1"]
    return numbers.get("ANGLE")
