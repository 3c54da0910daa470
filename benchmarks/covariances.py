"""The errors of a forecast over those that a survey published, and the time that it takes.

python benchmarks/covariances.py PACKAGES    Cobaya's packages folder, with the four surveys
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cobaya_copula_wl import forecast, load_survey

XI = {"statistics": ["xi_plus", "xi_minus"]}
COSEBIS = {"statistics": "cosebis", "theta_max": 300}
# sigma_e and n_gal are from the headers of each survey's n(z). The files do not record the areas.
KIDS_1000 = {
    "area": 867,
    "shape_noise": {
        "sigma_e": [0.2696, 0.2579, 0.2726, 0.2539, 0.2703],
        "n_gal": [0.553, 1.060, 1.663, 1.129, 1.176],
    },
}
KIDS_LEGACY = {
    "area": 967,
    "shape_noise": {
        "sigma_e": [0.2772, 0.2716, 0.2899, 0.2619, 0.2802, 0.3002],
        "n_gal": [1.688, 1.574, 1.429, 1.391, 1.283, 1.019],
    },
}
DES = {
    "area": 4143,
    "shape_noise": {
        "sigma_e": [0.2674, 0.2869, 0.2854, 0.3383],
        "n_gal": [1.672, 1.695, 1.669, 1.682],
    },
}
RECIPES = {
    "kids1000_xipm": KIDS_1000 | XI | {"theta_min": 0.5, "theta_max": 300, "theta_bins": 9},
    "kids1000_cosebis": KIDS_1000 | COSEBIS | {"theta_min": 0.5, "cosebi_modes": 20},
    "kids_legacy": KIDS_LEGACY | COSEBIS | {"theta_min": 2, "cosebi_modes": 6},
    "des_y3_joint": DES | XI | {"theta_min": 2.5, "theta_max": 250, "theta_bins": 20},
}
COSMOLOGY = {"H0": 68, "ombh2": 0.0223, "omch2": 0.118, "ns": 0.965, "sigma8": 0.78, "mnu": 0}


def compare(name, recipe, folder):
    theirs, table = load_survey(name, sys.argv[1]), Path(folder, "nz.txt")
    header = " ".join(["z", *(f"n_{i + 1}" for i in range(theirs.sources.n_bins))])
    np.savetxt(table, np.c_[theirs.sources.z, theirs.sources.n.T], header=header)
    start = time.process_time()
    ours = forecast(recipe | {"sources": str(table), "cosmology": COSMOLOGY})
    seconds = time.process_time() - start
    assert np.array_equal(ours.rows.keys, theirs.rows.keys), "the rows are in another order"

    ratio = np.sqrt(ours.covariance.diagonal() / theirs.covariance.diagonal())
    low, middle, high = np.percentile(ratio[theirs.kept], [0, 50, 100])
    print(f"{name} ({seconds:.0f} s): kept rows have {middle:.2f}, from {low:.2f} to {high:.2f}")
    for statistic in ours.rows.statistics:
        groups = np.unique(ours.rows.group[ours.rows.statistic == statistic])
        medians = " ".join(f"{np.median(ratio[ours.rows.group == x]):.2f}" for x in groups)
        print(f"  {statistic}, by scale: {medians}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, recipe in RECIPES.items():
            compare(name, recipe, folder)
