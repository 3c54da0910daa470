"""What a CosmoSIS two-point file holds, from its headers.

Each data set is a FITS table, whose header names what it correlates (QUANT1, QUANT2) and its
tables of n(z) (KERNEL_1, KERNEL_2). One image is the covariance of them all.
"""

import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming, import_extra
from ...physics.cosebis import MAX_MODES
from .data_sets import DataSet

COVARIANCE = "COVMAT"
CUT_KEY = "CWL_CUT"
"""Marks a table of cut rows, in place of 2PTDATA, and names the data set that they belong to."""

_STATISTICS = {
    ("GEF", "GEF"): "cl",
    ("G+R", "G+R"): "xi_plus",
    ("G-R", "G-R"): "xi_minus",
    ("G+R", "GPR"): "gamma_t",
    ("GPR", "GPR"): "w",
    ("GEF", "GPF"): "cl_galaxy_shear",
    ("GPF", "GPF"): "cl_galaxies",
    ("CKF", "GEF"): "cl_cmb_shear",
    ("CKF", "GPF"): "cl_cmb_galaxies",
}
_QUANTITIES = {quantity for pair in _STATISTICS for quantity in pair} | {"GBF", "CKR"}
_B_MODES = re.compile(r"^b(_n)?(_|$)|(^|_)(bn|bb|eb|peeb|cosebis?_b)(_|$)|b_?modes?")
_KIDS_BANDS = (
    "holds KiDS's band powers, which are not C_ell and need windows that the file lacks. For "
    "KiDS-1000, use the built-in survey kids1000."
)


def is_two_point(path: Path) -> bool:
    """Whether this is a FITS file, gzipped or not, with a data set in CosmoSIS's format."""
    fits = import_extra("astropy.io.fits", "sacc")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as raw,
            fits.open(raw) as file,
        ):
            for hdu in file:
                if "SACCTYPE" in hdu.header or "SACCFVER" in hdu.header:
                    return False
                if _is_data(hdu) or "NZDATA" in hdu.header or "COVDATA" in hdu.header:
                    return True
    except Exception:  # astropy raises many kinds. The reader of SACC says what the file is.
        pass
    return False


@contextmanager
def open_extensions(path: Path) -> Iterator[dict[str, Any]]:
    """The extensions of a FITS file, by their names in lower case."""
    fits = import_extra("astropy.io.fits", "sacc")
    try:
        with warnings.catch_warnings(action="ignore"):
            # Otherwise astropy drops the extensions from the damage on.
            warnings.filterwarnings("error", "File may have been truncated|Error validating header")
            with path.open("rb") as raw, fits.open(raw) as file:
                extensions: dict[str, Any] = {}
                for hdu in file[1:]:
                    if extensions.setdefault(hdu.name.lower(), hdu) is not hdu and hdu.name:
                        raise InputError(f"two extensions are named {hdu.name}")
                yield extensions
    except (InputError, MemoryError):
        raise
    except Exception as error:  # astropy reads as late as it can, and raises many kinds
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise InputError(f"not a readable FITS file ({cause})") from None


def column(hdu: Any, name: str) -> Array | None:
    """A column of numbers, in whatever letter case, or None if the table has none of that name."""
    if name not in column_names(hdu):
        return None
    values = np.array(hdu.data.field(column_names(hdu).index(name)))
    if values.dtype.kind not in "biuf" or values.size != len(values):
        raise InputError(f"its column {name} does not have one number in each row")
    return values.astype(float).ravel()


def needed_column(hdu: Any, name: str) -> Array:
    """As `column`, for one that must be there."""
    if (values := column(hdu, name)) is None:
        raise InputError(f"it has no column {name}")
    return values


def column_names(hdu: Any) -> list[str]:
    """In upper case. An image has none."""
    count = hdu.header.get("TFIELDS", 0)
    return [text(hdu, f"TTYPE{i + 1}").upper() for i in range(count)]


def text(hdu: Any, key: str) -> str:
    """A card of the header, or nothing."""
    return str(hdu.header.get(key) or "").strip()


def find_covariance(extensions: dict[str, Any]) -> Any:
    """The extension COVMAT, or else the only covariance."""
    found = extensions.get(COVARIANCE.lower())
    if found is None:
        others = [hdu for hdu in extensions.values() if "NAME_0" in hdu.header]
        if len(others) > 1:
            names = ", ".join(hdu.name for hdu in others)
            raise InputError(f"it has the covariances {names}. Name the one to use {COVARIANCE}.")
        if not others:
            raise InputError("it has no covariance")
        found = others[0]
    if not found.is_image or len(found.shape) != 2 or found.shape[0] != found.shape[1]:
        raise InputError(f"its covariance {found.name} is not a square image")
    return found


def find_data_sets(extensions: dict[str, Any], covariance: Any) -> dict[DataSet, Any]:
    """Each data set and its table, in the order of the covariance."""
    blocks = covariance_blocks(covariance)
    tables = {
        name: hdu
        for name, hdu in extensions.items()
        if _is_data(hdu) or (name in blocks and "QUANT1" in hdu.header)
    }
    if not tables:
        raise InputError("it has no data set: no extension has 2PTDATA in its header")
    data_sets = {}
    for name in dict.fromkeys([*(name for name in blocks if name in tables), *tables]):
        hdu, places = tables[name], blocks.get(name, np.arange(0))
        with blaming(hdu.name):
            statistic = _statistic(hdu)
            sample, fault = _sample(hdu, extensions)
        if name not in blocks:
            fault = f"is not among the data sets of the covariance: {', '.join(blocks)}"
        elif len(places) != (size := hdu.header.get("NAXIS2")):
            fault = f"has {size} rows, but its part of the covariance has {len(places)}"
        elif not size:
            continue
        if re.match(r"p_?ee_?e(_|$)", name):
            fault = _KIDS_BANDS
        data_sets[DataSet(text(hdu, CUT_KEY) or hdu.name, statistic, places, sample, fault)] = hdu
    return data_sets


def covariance_blocks(hdu: Any) -> dict[str, Array]:
    """The rows that the covariance has for each data set, by its name in lower case."""
    starts = {}
    for i in itertools.takewhile(lambda i: f"NAME_{i}" in hdu.header, itertools.count()):
        start = hdu.header.get(f"STRT_{i}")
        if start not in range(hdu.shape[0] + 1):
            raise InputError(f"{hdu.name}: STRT_{i} is {start}, which is not one of its rows")
        starts[text(hdu, f"NAME_{i}").lower()] = int(start)
    if not starts:
        raise InputError(f"{hdu.name} does not name its data sets, with NAME_0 and STRT_0")
    names = sorted(starts, key=starts.__getitem__)
    ends = itertools.pairwise([*(starts[name] for name in names), hdu.shape[0]])
    return {name: np.arange(start, stop) for name, (start, stop) in zip(names, ends)}


def _is_data(hdu: Any) -> bool:
    return hdu.header.get("2PTDATA") not in (None, False, "F") or CUT_KEY in hdu.header


def _statistic(hdu: Any) -> str | None:
    first, second = sorted(text(hdu, key).upper() for key in ("QUANT1", "QUANT2"))
    name = hdu.name.lower()
    if {first, second} <= {"GEF", "GBF"}:
        # The format has no code for COSEBIs. KiDS marks them as GEF by GBF, with the mode as ANG.
        if second == "GBF" or _B_MODES.search(name):
            return None
        if re.match(r"e_?n(_|$)|cosebi", name) or _counts_modes(column(hdu, "ANG")):
            return "cosebis"
    return _STATISTICS.get((first, second))


def _counts_modes(scales: Array | None) -> bool:
    """Shear has no multipole 1."""
    modes = np.arange(MAX_MODES) + 1
    return scales is not None and 1 in scales and bool(np.isin(scales, modes).all())


def unknown_quantities(hdu: Any) -> list[str]:
    """The table's codes that CosmoSIS does not have."""
    codes = dict.fromkeys(text(hdu, key).upper() for key in ("QUANT1", "QUANT2"))
    return [code for code in codes if code not in _QUANTITIES]


def _sample(hdu: Any, extensions: dict[str, Any]) -> tuple[str, str | None]:
    """The name of a shear data set's table of n(z), or else nothing and what is wrong."""
    first, second = (text(hdu, key).lower() for key in ("KERNEL_1", "KERNEL_2"))
    if first != second:
        return "", f"correlates two samples, {first or 'none'} and {second or 'none'}"
    for name in (first, f"nz_{first}"):
        if name and name in extensions:
            return name, None
    # CosmoSIS never looks KERNEL up, so a table may have been renamed: nz_source to nz_source_des.
    taken = {text(other, "KERNEL_1").lower() for other in extensions.values()}
    renamed = [
        name
        for name, other in extensions.items()
        if name.startswith(f"{first}_") and name not in taken and not re.search(r"_\d+$", name)
        if count_bins(other) == needed_column(hdu, "BIN2").max(initial=0)
    ]
    if len(renamed) == 1:
        return renamed[0], None
    return "", f"has no n(z): its KERNEL_1 is {first!r}, and no extension has that name"


def count_bins(hdu: Any) -> int:
    """How many of the columns BIN1, BIN2, ... a table of n(z) has."""
    names = column_names(hdu)
    return next(i for i in itertools.count() if f"BIN{i + 1}" not in names)
