"""Opening a SACC file, or saying what a FITS or HDF5 file is instead."""

import contextlib
import gzip
import io
import re
import warnings
from pathlib import Path
from typing import Any

from ...errors import InputError, import_extra
from .other_files import FOR_HEALPIX_MAPS

_HDF5_MARK = b"\x89HDF\r\n\x1a\n"
_CATALOGUE_COLUMN = re.compile(
    r"(.*_)?(ra|dec|e_?[12]|g_?[12]|gamma_?[12])(_.*)?|(alpha|delta)_j2000"
)
_MEASURE_FIRST = (
    "Measure its band powers first, with NaMaster or Heracles for example, and give those as a "
    "SACC file or a survey file."
)
_CATALOGUE = f"it is a catalogue of galaxies, not band powers. {_MEASURE_FIRST}"


def open_sacc(path: Path) -> Any:
    """The `sacc.Sacc` in a FITS or HDF5 file, which may be gzipped."""
    sacc = import_extra("sacc", "sacc")
    try:
        # sacc prints advice about older versions of its format, which it reads all the same.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            # The headers come first, since sacc would read the whole of a catalogue.
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                is_hdf5 = file.read(len(_HDF5_MARK)) == _HDF5_MARK
                file.seek(0)
                cause = _other_hdf5(file) if is_hdf5 else _other_fits(path)
            if cause:
                raise InputError(cause)
            return sacc.Sacc.load(str(path))
    except InputError:
        raise
    except Exception as error:  # sacc, astropy and h5py raise many kinds
        raise InputError(f"not a readable SACC file ({type(error).__name__}: {error})") from None


def _other_fits(path: Path) -> str | None:
    """What a FITS file is, if it is not SACC."""
    headers = []
    with import_extra("astropy.io.fits", "sacc").open(path) as file:
        for hdu in file:
            if "SACCTYPE" in hdu.header or "SACCFVER" in hdu.header:
                return None
            headers.append(hdu.header)
    if any(h.get("PIXTYPE") == "HEALPIX" or "NSIDE" in h for h in headers):
        return f"it is a HEALPix map, not band powers. {FOR_HEALPIX_MAPS}"
    columns = [str(name) for h in headers for name in h["TTYPE*"].values()]
    if _is_catalogue(columns):
        return _CATALOGUE
    if columns:
        return (
            f"it is a FITS table (of {', '.join(columns[:6])}), but not SACC. Name a SACC file, "
            "or a survey file that lists the tables."
        )
    return (
        "it is a FITS image, not SACC. If it is a convergence map, `copula-wl calibrate` makes a "
        "survey from it and simulated maps."
    )


def _other_hdf5(stream: Any) -> str | None:
    """What an HDF5 file is, if it is not SACC."""
    names: list[str] = []

    def is_sacc(name: str, item: Any) -> bool | None:
        fields = getattr(getattr(item, "dtype", None), "names", None) or ()
        names.extend([name.rpartition("/")[2], *fields, *item.attrs])
        return True if "SACCTYPE" in item.attrs else None  # anything but None ends the visit

    with import_extra("h5py", "sacc").File(stream, "r") as file:
        if file.visititems(is_sacc):
            return None
    if "nside" in map(str.lower, names):
        return f"it is a HEALPix map, not band powers. {FOR_HEALPIX_MAPS}"
    if _is_catalogue(names):
        return _CATALOGUE
    return f"it is an HDF5 file (of {', '.join(names[:6]) or 'nothing'}), but not SACC"


def _is_catalogue(columns: list[str]) -> bool:
    """Positions and shapes both come as two columns."""
    return sum(bool(_CATALOGUE_COLUMN.fullmatch(name.lower())) for name in columns) >= 2
