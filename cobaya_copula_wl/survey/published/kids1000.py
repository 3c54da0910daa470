"""KiDS-1000 cosmic-shear band powers (Asgari et al. 2021): five bins, eight bands."""

import itertools

import numpy as np
from scipy import sparse

from ...errors import import_extra
from ...physics.sources import Sources
from ...physics.windows import Windows
from ..checks import check_covariance
from ..formats.tables import read_table
from ..options import noise_levels, noise_of_rows
from ..record import Rows, Survey
from .downloads import Download, shipped

_EDGES = np.geomspace(100, 1500, 9)
# Per square arcminute, over the area that the survey's covariance assumes for shape noise.
_GALAXIES = [0.616, 1.182, 1.854, 1.259, 1.311]


def read_kids1000(download: Download) -> Survey:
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
        fiducial=read_table(shipped("kids1000/fiducial.txt")).values[:, 0],
        shift_modes=np.linalg.cholesky(read_table(download.file("SOM_cov_*")).values),
    )


def _band_windows(download: Download) -> Windows:
    """A band is the integral of ell (W0 + W4) C_ell d ell, over 2 ln(ell_max / ell_min)."""
    rows = []
    for low, high in itertools.pairwise(_EDGES):
        w0, w4 = (read_table(path).values for path in download.files(f"W_ap*_{low:.2f}-*"))
        ell = np.exp(w0[:, 0])
        rows.append(ell * np.gradient(ell) * (w0[:, 1] + w4[:, 1]) / (2 * np.log(high / low)))
    return Windows(ell[ell >= 2], sparse.csr_array(np.array(rows)[:, ell >= 2]))
