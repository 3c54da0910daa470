"""The time of one evaluation of each density, and of building it.

python benchmarks/densities.py

The surveys are Gaussian fields with a common mode, as band powers and as xi+/-, and the built-in
ones. Each time is the least of several, beside the Gaussian's in the same run.
"""

import time
import timeit

import numpy as np
from cobaya.tools import resolve_packages_path

from cobaya_copula_wl import forecast, load_survey
from cobaya_copula_wl.likelihoods.copula_inputs import copula_rows
from cobaya_copula_wl.likelihoods.densities import copula_density, gaussian_density
from cobaya_copula_wl.survey.loading import DOWNLOADED

RECIPE = {
    "area": 1000,
    "shape_noise": {"sigma_e": 0.26, "n_gal": 2},
    "cosmology": {"H0": 68, "ombh2": 0.022, "omch2": 0.12, "As": 2.1e-9},
}


def surveys():
    """Each with its label and the copula's form."""
    for bins, scales in ((4, 20), (6, 24)):
        recipe = RECIPE | {
            "sources": {"z0": 0.5, "alpha": 2, "beta": 1.5, "bins": bins, "sigma_z": 0.05}
        }
        bands = forecast(recipe | {"bands": {"ell_min": 100, "ell_max": 3000, "number": scales}})
        yield "Band powers, Wishart form", bands, "wishart"
        yield "Band powers, power form", bands, "power"
        angles = {"theta_min": 2.5, "theta_max": 250, "theta_bins": scales // 2}
        yield "xi+/-", forecast(recipe | angles | {"statistics": ["xi_plus", "xi_minus"]}), "auto"
    for name in DOWNLOADED if resolve_packages_path() else ():
        yield f"`{name}`", load_survey(name, resolve_packages_path()), "auto"


def milliseconds(density, data, theory):
    evaluate = density.given(data)
    return min(timeit.repeat(lambda: evaluate(theory), number=100, repeat=15)) * 10


if __name__ == "__main__":
    print("| Survey | Points | Copula, ms | Gaussian, ms | Building the copula, s |")
    for label, survey, form in surveys():
        start = time.perf_counter()
        density = copula_density(survey, form=form)
        built = time.perf_counter() - start
        theory = survey.fiducial[copula_rows(survey)]
        data = density.draw(theory, np.random.default_rng(0), 1)[0]
        copula = milliseconds(density, data, 1.02 * theory)
        gaussian = milliseconds(gaussian_density(survey), data, 1.02 * theory[: len(data)])
        print(
            f"| {label} | {len(data)} | {copula:.2f} | {gaussian:.3f} | {built:.1f} |", flush=True
        )
