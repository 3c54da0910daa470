"""How far the copula moves S8 from the Gaussian's, for xi+ on about 1,000 square degrees.

python benchmarks/xi_shifts.py FOLDER

FOLDER is that of `masks.py`. The shift is that of the posterior mean, under a flat prior on S8 and
with nothing else free, in units of the Gaussian posterior's width.
"""

import sys
from dataclasses import replace

import masks
import numpy as np
from cobaya.model import get_model
from scipy.interpolate import CubicSpline

from cobaya_copula_wl import forecast
from cobaya_copula_wl.likelihoods.densities import copula_density, gaussian_density

COSMOLOGY = {"H0": 68, "ombh2": 0.0224, "mnu": 0, "halofit_version": "takahashi"}
RECIPE = {
    "area": 1000,
    "statistics": ["xi_plus"],
    "theta_min": 0.5,
    "theta_max": 300,
    "theta_bins": 9,
    "sources": {"z0": 0.5, "alpha": 2, "beta": 1.5, "bins": 5, "sigma_z": 0.05},
    "shape_noise": {"sigma_e": 0.27, "n_gal": 1.2},
    "cosmology": COSMOLOGY | {"omch2": 0.116, "sigma8": 0.8},
}
RATIOS = np.linspace(0.3, 1.7, 281)  # S8 over the true one
MOCKS = 1000


def row(label, survey, theories, toys):
    """`theories` are for `RATIOS`. The first data vector is the prediction itself."""
    data, moments = np.vstack((survey.fiducial[survey.kept], toys)), []
    for density in (gaussian_density(survey), copula_density(survey)):
        ln_l = np.array([density.given(x)(theories[:, survey.kept])[0] for x in data])
        weights = np.exp(ln_l - ln_l.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        mean = weights @ RATIOS
        moments.append((mean, np.sqrt(weights @ RATIOS**2 - mean**2)))
    (gaussian, width), (copula, _) = moments
    noiseless, *shifts = (copula - gaussian) / width
    print(
        f"| {label} | {np.median(width):.1%} | {np.mean(shifts):+.2f} | {np.std(shifts):.2f} | "
        f"{np.mean(np.abs(shifts) > 1):.1%} | {noiseless:+.2f} |",
        flush=True,
    )


def predictions(survey):
    """From the real CAMB, at `RATIOS`."""
    model = get_model(
        {
            "theory": {"camb": {"extra_args": COSMOLOGY}},
            "likelihood": {"cobaya_copula_wl.GaussianLikelihood": {"survey": survey}},
            "params": {"omch2": 0.116, "sigma8": {"prior": {"min": 0, "max": 2}}},
        },
        debug=40,
    )
    (like,), nodes = model.likelihood.values(), RATIOS[::20]
    return CubicSpline(nodes, [like.band_powers([0.8 * x]) for x in nodes])(RATIOS)


if __name__ == "__main__":
    print("| xi+ | Error of S8 | Mean shift | Scatter | Beyond 1 | Noiseless data |")
    whole = forecast(RECIPE)
    theories = predictions(whole)
    for lowest in (0.5, 15):
        survey = replace(whole, kept=whole.rows.low >= lowest * 0.99)
        fiducial, rng = survey.fiducial[survey.kept], np.random.default_rng(0)
        toys = copula_density(survey).draw(fiducial, rng, MOCKS)
        low = survey.rows.low[survey.kept].min()
        row(f"Five bins, {low:.2g}' to 300', the copula's draws", survey, theories, toys)
    for label, bed in masks.beds(sys.argv[1], "settled-on", ["xi"]):
        if "2% cap" in label:
            survey = bed.survey(np.arange(MOCKS, len(bed.signal)))
            survey = replace(survey, kept=survey.rows.is_xi_plus)
            theories = np.outer(RATIOS**2, survey.fiducial)
            label = f"{len(bed.bins)} bins, 2 to 16 degrees, {label.split()[-1]} maps of 820 deg^2"
            row(label, survey, theories, bed.toys(1)[:MOCKS, survey.kept])
