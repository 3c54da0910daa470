"""KiDS-1000 cosmic shear (Asgari et al. 2021): five bins, as band powers, xi+/- or COSEBIs."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from ...arrays import Array
from ...errors import import_extra
from ...physics.sources import Sources
from ...physics.windows import Windows
from ..checks import check_covariance
from ..formats.tables import read_table
from ..formats.two_point_reading import read_two_point
from ..options import noise_levels, noise_of_rows
from ..record import Rows, Survey
from .cuts import with_published_cuts
from .downloads import Download

_EDGES = np.geomspace(100, 1500, 9)
# Per square arcminute, over the area that the survey's covariance assumes for shape noise.
_GALAXIES = [0.616, 1.182, 1.854, 1.259, 1.311]


def read_kids1000(download: Download) -> Survey:
    """Eight band powers from ell = 100 to 1500."""
    fits = import_extra("astropy.io.fits", "sacc")
    with fits.open(download.file("bp_KIDS1000_*.fits")) as file:
        value = np.array(file["PeeE"].data["VALUE"], dtype=float)
        # Galaxy-galaxy lensing comes first in the covariance.
        covariance = np.array(file["COVMAT"].data[-len(value) :, -len(value) :], dtype=float)
        columns = ["Z_MID", *(f"BIN{i}" for i in range(1, 6))]
        table = np.array([file["NZ_SOURCE"].data[name] for name in columns], dtype=float)
    bands = Rows.every_pair(5, _EDGES[:-1], _EDGES[1:])
    windows = _band_windows(download).take(bands.group)
    sigma_e = read_table(download.file("sigma_e_*")).values[0]
    levels = noise_levels({"sigma_e": sigma_e, "n_gal": _GALAXIES}, 5)
    return Survey(
        name="kids1000",
        rows=bands,
        windows=windows,
        sources=Sources(table[0], table[1:]),
        value=value,
        covariance=check_covariance(covariance, bands),
        kept=np.ones(len(bands), dtype=bool),
        field="shear",
        noise=noise_of_rows(levels, bands, windows),
        shift_modes=cholesky_factor(download.file("SOM_cov_*")),
    )


def read_kids1000_xipm(download: Download) -> Survey:
    """xi+/- in nine bins from 0.5 to 300 arcminutes.

    KiDS weights each bin by its counts of pairs. Weighting by area differs by a chi-square of 0.07.
    """
    return with_published_cuts(_read("kids1000_xipm", download, ["xi_plus", "xi_minus"]))


def read_kids1000_cosebis(download: Download) -> Survey:
    """COSEBIs from 0.5 to 300 arcminutes."""
    return with_published_cuts(_read("kids1000_cosebis", download, ["cosebis"], [0.5, 300]))


def read_kids1000_joint(download: Download) -> Survey:
    """The KiDS half of DES and KiDS (2023): COSEBIs from 2 to 300 arcminutes."""
    return _read("kids1000_joint", download, ["cosebis"], [2, 300])


def cholesky_factor(path: Path) -> Array:
    """The lower factor L of a file's covariance. For unit normals u, L u has that covariance."""
    return np.linalg.cholesky(read_table(path).values)


def _read(
    name: str, download: Download, statistics: list[str], cosebis_range: list[float] | None = None
) -> Survey:
    survey = read_two_point(download.file("*.fits"), statistics, cosebis_range)
    shift_modes = cholesky_factor(download.file("SOM_cov_*"))
    return replace(survey, name=name, sky="flat", shift_modes=shift_modes)


def _band_windows(download: Download) -> Windows:
    """A band is the integral of ell (W0 + W4) C_ell d ell, over 2 ln(ell_max / ell_min)."""
    rows = []
    for low, high in itertools.pairwise(_EDGES):
        w0, w4 = (read_table(path).values for path in download.files(f"W_ap*_{low:.2f}-*"))
        ell = np.exp(w0[:, 0])
        rows.append(ell * np.gradient(ell) * (w0[:, 1] + w4[:, 1]) / (2 * np.log(high / low)))
    return Windows(ell[ell >= 2], sparse.csr_array(np.array(rows)[:, ell >= 2]))
