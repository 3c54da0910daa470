"""Small surveys of xi+/- and COSEBIs, with values of about the right size, and no CAMB."""

import numpy as np
from helpers import Z, bump

from cobaya_copula_wl import Survey
from cobaya_copula_wl.physics.rows import STATISTICS, Rows
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.windows import Windows

THETA = np.array([2.0, 8, 32, 128])


def rows_of(statistic):
    """The pairs 11, 12 and 22, with the scale running fastest."""
    if statistic == "cl":
        return Rows.every_pair(2, np.array([100.0, 400]), np.array([400.0, 1600]))
    scales = np.arange(1.0, 4) if statistic == "cosebis" else THETA
    bins, x = np.repeat(np.triu_indices(2), len(scales), axis=1), np.tile(scales, 3)
    if statistic == "cosebis":
        return Rows.of_cosebis(*bins, x, 2, 300)
    return Rows.of_correlation(statistic, *bins, x, (x / 2, x * 2))


def survey_of(rows):
    n_bins = max(rows.bin1.max(), rows.bin2.max()) + 1
    sources = Sources(Z, np.array([bump(0.7 + 0.2 * i) for i in range(n_bins)]))
    bands = np.flatnonzero(rows.is_band)
    windows = Windows.empty(len(rows))
    if len(bands):
        hats = Windows.top_hats(rows.low[bands], rows.high[bands])
        order = np.argsort(np.r_[bands, np.flatnonzero(~rows.is_band)])
        windows = Windows.stacked([hats, Windows.empty(len(rows) - len(bands))]).take(order)
    sizes = {"cl": 3e-7, "xi_plus": 5e-5, "xi_minus": 2e-5, "cosebis": 1e-9}
    value = np.array([sizes[name] for name in rows.statistic]) / rows.centre
    value *= 1 + 0.2 * (rows.bin1 + rows.bin2)
    kept = np.ones(len(rows), dtype=bool)
    return Survey("test", rows, windows, sources, value, np.diag(value**2 / 4), kept, "shear")


def mixed_survey(*statistics):
    return survey_of(Rows.joined([rows_of(name) for name in statistics or STATISTICS]))
