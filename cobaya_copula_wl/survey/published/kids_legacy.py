"""KiDS-Legacy (Wright et al. 2025): six bins, six COSEBIs from 2 to 300 arcminutes."""

from dataclasses import replace

import numpy as np

from ..formats.two_point_reading import read_two_point
from ..record import Survey
from .downloads import Download
from .kids1000 import cholesky_factor

# The mass-dependent alignments, from examples/KiDS-Legacy.ini of the CosmoSIS standard library:
# the amplitude, its slope with mass, and each bin's log10 halo mass (M_sun / h) and red fraction.
_AMPLITUDE, _SLOPE = 5.74, 0.44
_LOG_MASSES = [11.69225, 12.45768, 12.76281, 12.93436, 13.08447, 13.21676]
_RED_FRACTIONS = [0.158, 0.198, 0.206, 0.258, 0.207, 0.026]


def read_kids_legacy(download: Download) -> Survey:
    """With the correlated errors of its redshifts, and of its mass-dependent alignments."""
    return replace(
        read_two_point(download.file("*.fits"), ["cosebis"], [2, 300]),
        name="kids_legacy",
        sky="flat",
        shift_modes=cholesky_factor(download.file("Nz_covariance.txt")),
        halo_masses=np.c_[
            [0, 0, *_RED_FRACTIONS],
            [_AMPLITUDE, _SLOPE, *_LOG_MASSES],
            cholesky_factor(download.file("massdep_cov.txt")),
        ],
    )
