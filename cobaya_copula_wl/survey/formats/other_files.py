"""Files that are named as a survey but are something else, told by how they begin."""

import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...maps.files import is_healpix
from .cells import cells_of, is_row_of_numbers

_HEAD = 2**16  # bytes: enough to pass any comments above a table
_FITS_OR_HDF5 = (b"SIMPLE  =", b"\x89HDF")
_CATALOGUE_COLUMN = re.compile(r"\b(ra|dec|alpha_j2000|(e|g|gamma)_?[12])\b", re.I)
_NEEDED = "`survey` must be a survey file in YAML, a SACC file or a CosmoSIS two-point file."
_TABLE = "Write a survey file that names it, with the keys band_powers, covariance and sources."
_MEASURE = "Measure its band powers first, with NaMaster for example."
FOR_HEALPIX_MAPS = "`copula-wl calibrate --healpix` makes a survey from it and simulated maps."


def is_fits_or_hdf5(path: Path) -> bool:
    """Whether the file is in one of the two formats that SACC uses, whatever its name."""
    return _head(path).startswith(_FITS_OR_HDF5)


def refuse_other_files(path: Path) -> None:
    """Say what a file is, if it is an array, a catalogue or a table and so no survey file."""
    head = _head(path)
    if head.startswith(b"\x93NUMPY"):
        raise InputError(f"{_describe_array(path)} {_NEEDED}")
    if head.startswith(b"PAR1"):
        raise InputError(f"it is a Parquet table, such as a catalogue. {_MEASURE} {_NEEDED}")
    if head.startswith(b"PK"):
        raise InputError(f"it is a zip archive, such as .npz or a spreadsheet. {_NEEDED}")
    text = head.decode("utf-8-sig", errors="replace")
    if "\0" in text or re.search(r"(band_powers|data_vector|sources|covariance)['\"]?\s*:", text):
        return
    if any(is_row_of_numbers(cells_of(line)) for line in text.splitlines()):
        if _CATALOGUE_COLUMN.search(text):
            raise InputError(f"it is a catalogue of galaxies. {_MEASURE} {_NEEDED}")
        raise InputError(f"it is a table of numbers. {_NEEDED} {_TABLE}")


def _describe_array(path: Path) -> str:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError):
        return "it is a NumPy file."
    if array.dtype.names:
        return f"it is a NumPy table with named columns, such as a catalogue. {_MEASURE}"
    if is_healpix(array.shape):
        return f"it has the size of a HEALPix map. {FOR_HEALPIX_MAPS}"
    return (
        f"it is a NumPy array of shape {array.shape}. For maps or simulated band powers, use "
        "`copula-wl calibrate`."
    )


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
