"""Recompute the fiducial spectra that the published data sets leave out.

python -m cobaya_copula_wl.data.regenerate wmap3 wmap9 hsc_y1 kids1000 kids1000_xipm \\
    kids1000_cosebis kids1000_joint kids_legacy des_y1_shear des_y3_joint
"""

import sys
from pathlib import Path

import numpy as np

from cobaya_copula_wl.arrays import Array
from cobaya_copula_wl.atomic import replacing
from cobaya_copula_wl.likelihoods.spectra import camb_model
from cobaya_copula_wl.minimise.best_fit import find_best
from cobaya_copula_wl.minimise.objective import Objective
from cobaya_copula_wl.models import build_model, read_input
from cobaya_copula_wl.shipped import shipped_input

# Each release's own LCDM fit, and the last multipole of its table.
WMAP = {
    "wmap3": ({"H0": 73.2, "ombh2": 0.02229, "omch2": 0.1054, "ns": 0.958, "sigma8": 0.761}, 1000),
    "wmap9": ({"H0": 69.7, "ombh2": 0.02256, "omch2": 0.1142, "ns": 0.971, "sigma8": 0.821}, 1200),
}


def wmap_spectrum(name: str) -> Array:
    """ell (ell + 1) C_ell / 2 pi in muK^2, from ell = 2."""
    cosmology, ell_max = WMAP[name]
    fixed = {"tau": 0.089, "mnu": 0, "num_massive_neutrinos": 0}
    provider = camb_model(cosmology | fixed, {"Cl": {"tt": 2500}}).provider
    return provider.get_Cl(ell_factor=True)["tt"][2 : ell_max + 1]


def gaussian_best_fit(name: str) -> Array:
    """Every row (cut too), with nuisance terms, at the best fit of the survey's Gaussian input."""
    path = shipped_input(f"{name}_gaussian.yaml")
    model = build_model(read_input(path if path.exists() else shipped_input(f"{name}.yaml")))
    (like,) = model.likelihood.values()
    like.band_powers(find_best(Objective(model)).point)
    print(f"{name}: chi-square {like.goodness_of_fit():.2f} for {len(like.data)} points")
    return like.predict_rows(np.arange(len(like.survey.rows)))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        values = wmap_spectrum(name) if name in WMAP else gaussian_best_fit(name)
        with replacing(Path(__file__).parent / name / "fiducial.txt") as path:
            header = f"python -m cobaya_copula_wl.data.regenerate {name}"
            np.savetxt(path, values, fmt="%.5e", header=header)
