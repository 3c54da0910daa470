"""Hyper Suprime-Cam first-year cosmic shear (Hikage et al. 2019): four bins, six bands."""

import numpy as np

from ...arrays import Array
from ...physics.sources import Sources
from ...physics.windows import Windows
from ..checks import check_covariance
from ..formats.tables import read_table
from ..record import Rows, Survey
from .downloads import Download

_BANDS = slice(1, 7)  # of the nine that the binning, noise and PSF files list


def read_hsc_y1(download: Download) -> Survey:
    def tables(pattern: str) -> Array:
        return np.squeeze([read_table(path).values for path in download.files(pattern)])

    _, ell_min, ell_max, _ = tables("cl_binning.dat")[_BANDS].T
    bands = Rows.every_pair(4, ell_min, ell_max)
    # The covariance runs over pairs as 11, 12, 22, 13, ..., unlike the band powers.
    pair = bands.bin2 * (bands.bin2 + 1) // 2 + bands.bin1
    order = pair * len(ell_min) + bands.group
    # The known shear biases, from selection and from the responsivity, scale the theory.
    response = 1 + tables("m_correction.txt")[:, 1:3].sum(axis=1)
    windows = Windows.top_hats(bands.low, bands.high).of_dl()
    n_of_z = tables("pz_*")
    return Survey(
        name="hsc_y1",
        rows=bands,
        windows=windows.scaled(by_row=response[bands.bin1] * response[bands.bin2]),
        sources=Sources(n_of_z[0, :, 0], n_of_z[:, :, 1]),
        value=tables("band_powers.dat")[:, 1:].T.ravel(),
        covariance=check_covariance(tables("cov_powers.dat")[np.ix_(order, order)], bands),
        kept=np.ones(len(bands), dtype=bool),
        field="shear",
        noise=np.where(bands.is_auto, tables("noise_z*")[:, _BANDS][bands.bin1, bands.group], 0),
        psf=tables("cl_psferr.dat")[_BANDS][bands.group].T,
    )
