"""The coverage of 95% intervals on the amplitude of the spectrum, which is (1 + m)^2.

python benchmarks/toys.py paper | n-body NBODY.npz | scattered-bins | band-widths
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from scipy import optimize, stats

from cobaya_copula_wl import calibrate, coverage, forecast, load_survey, mock, settings
from cobaya_copula_wl.likelihoods.densities import copula_density, gaussian_density
from cobaya_copula_wl.physics.covariance import gaussian_covariance
from cobaya_copula_wl.shipped import shipped

RECIPE = yaml.safe_load(shipped("sato2010_2000deg2/recipe.yaml").read_text())
COSMOLOGY = settings.cosmology(RECIPE["cosmology"], "cosmology")
DENSITIES = {
    "Gaussian": ("GaussianLikelihood", {}),
    "Copula": ("CopulaLikelihood", {}),
    "Plain copula": ("CopulaLikelihood", {"common_mode": False}),
    "sato2010": ("CopulaLikelihood", {"convention": "sato2010"}),
}
scratch = TemporaryDirectory()
TOYS = Path(scratch.name, "toys.npy")


def input_for(survey, density, name="wl_m"):
    kind, options = DENSITIES[density]
    fixed = {key: x for key, x in COSMOLOGY.items() if key != "omch2"}
    return {
        "theory": {"camb": {"extra_args": fixed}},
        "likelihood": {f"cobaya_copula_wl.{kind}": {"survey": survey} | options},
        "params": {"omch2": COSMOLOGY["omch2"], name: {"prior": {"min": -0.9, "max": 2}, "ref": 0}},
    }


def row(label, survey, amplitude, toys, densities, name="wl_m"):
    """Fit the same `toys` under each density. Returns the amplitudes found."""
    np.save(TOYS, toys)
    truth, cells, found = {name: np.sqrt(amplitude) - 1}, [], []
    for density in densities:
        result = coverage(input_for(survey, density, name), len(toys), at=truth, realisations=TOYS)
        estimate = result.parameters[name]
        found.append((1 + estimate.estimates) ** 2 / amplitude)
        lost = f", {len(toys) - result.fitted} not fitted" * (result.fitted < len(toys))
        cells.append(f"{estimate.coverage:.1%} (bias {np.nanmean(found[-1]) - 1:+.1%}{lost})")
    print(f"| {label} | {amplitude} | {' | '.join(cells)} |", flush=True)
    return found


def paper():
    name, three = "wl_m_1", ["Gaussian", "Copula", "sato2010"]
    survey = load_survey("sato2010_25deg2")
    info = input_for(survey, "Copula", name)
    print("| Toys | Amplitude |", " | ".join(three), "|")
    for source, amplitude in product(("copula", "lognormal-maps"), (1, 0.7, 1.4)):
        toys = mock(info, source, {name: np.sqrt(amplitude) - 1}, 10_000).values
        row(source, survey, amplitude, toys, three[: 2 + (amplitude == 1)], name)


def covers(density, data, truth):
    """Whether the 95% interval on the amplitude of the spectrum `truth` holds 1."""
    evaluate = density.given(data)

    def chi2(amplitude):
        return -2 * evaluate(amplitude * truth)[0]

    best = optimize.minimize_scalar(chi2, bounds=(0.2, 4), options={"xatol": 1e-3})
    return chi2(1) - best.fun < stats.chi2.ppf(0.95, 1)


def scattered_wishart(survey, modes, scatter, amplitude, size):
    bands, rng, sigma = survey.rows, np.random.default_rng(0), np.sqrt(np.log1p(scatter**2))
    toys, total = np.empty((size, len(bands))), np.empty((len(modes), 4, 4))
    index = bands.group, bands.bin1, bands.bin2
    for toy, factor in zip(toys, amplitude * rng.lognormal(-(sigma**2) / 2, sigma, size)):
        total[index] = total[bands.group, bands.bin2, bands.bin1] = (
            factor * survey.fiducial + survey.noise
        )
        drawn = [stats.wishart.rvs(n, t / n, random_state=rng) for n, t in zip(modes, total)]
        toy[:] = np.array(drawn)[index] - survey.noise
    return toys


def n_body(nbody):
    three = ["Gaussian", "Plain copula", "Copula"]
    print("| Toys | Amplitude |", " | ".join(three), "|")
    file = np.load(nbody)
    edges, power = file["ell_edges"], file["dl"][1] * 2 * np.pi / (file["ell"] * (file["ell"] + 1))
    table = Path(scratch.name, "data.txt")
    np.savetxt(table, np.c_[edges[:-1], edges[1:], power[0, 0, 0]], header="ell_min ell_max value")
    for i in (1, 3):
        noise = {"sigma_e": 0.26, "n_gal": float(file["ngal"][i])}
        covered = {1: [], 1.4: []}
        # The seeds share much of their shape noise, so one split into halves can mislead. Each
        # seed is tested against all the others, and their scatter gives the error.
        for seed in range(power.shape[1]):
            np.save(TOYS, np.delete(power[i], seed, axis=0).reshape(-1, 8))
            survey = calibrate(TOYS, table, 1.0, noise, "included").survey
            densities = [gaussian_density(survey), copula_density(survey, common_mode=False)]
            densities.append(copula_density(survey))
            for amplitude, rows in covered.items():
                # Simulations fall short of Halofit, so their own mean is the theory.
                truth = amplitude * survey.fiducial
                toys = (power[i] + (amplitude - 1) * power[0])[seed] - survey.noise
                rows.append([np.mean([covers(d, toy, truth) for toy in toys]) for d in densities])
        for amplitude, rows in covered.items():
            cells = [f"{np.mean(x):.1%} +- {stats.sem(x):.1%}" for x in zip(*rows)]
            print(
                f"| N-body, {noise['n_gal']:.0f} / arcmin^2 | {amplitude} |", " | ".join(cells), "|"
            )


def scattered_bins():
    three = ["Gaussian", "Plain copula", "Copula"]
    print("| Toys | Amplitude |", " | ".join(three), "|")
    sources = {"z0": 0.5, "alpha": 2, "beta": 1.5, "bins": 4, "sigma_z": 0.05}
    recipe = {
        "area": 30,
        "bands": {"ell_min": 120, "ell_max": 960, "number": 6},
        "sources": sources,
    }
    survey = forecast(
        recipe | {"shape_noise": {"sigma_e": 0.26, "n_gal": 5}, "cosmology": COSMOLOGY}
    )
    modes = 30 / 41253 * np.diff(np.geomspace(120, 960, 7) ** 2)
    gaussian = gaussian_covariance((survey.fiducial + survey.noise).reshape(10, 6), modes).reshape(
        60, 60
    )
    halo = np.sqrt(
        np.mean(((survey.covariance - gaussian) / np.outer(*[survey.fiducial] * 2))[-6:, -6:])
    )
    for scatter, amplitude in product((halo, 0.15, 0.3), (1, 1.4)):
        covariance = gaussian + scatter**2 * np.outer(survey.fiducial, survey.fiducial)
        toys = scattered_wishart(survey, modes, scatter, amplitude, 2000)
        label = f"Four bins, {modes[0]:.0f} modes and up, common scatter {scatter:.0%}"
        row(label, replace(survey, covariance=covariance), amplitude, toys, three)


def band_widths():
    """The paper's open question. The whole area is one field here, for its finer modes."""
    three = ["Gaussian", "Copula", "sato2010"]
    print("| Width (bands) | Amplitude |", " | ".join(three), "|")
    for width in (0.3, 0.1, 0.03):
        recipe = {key: x for key, x in RECIPE.items() if key != "patch_area"}
        survey = forecast(recipe | {"bands": RECIPE["bands"] | {"number": round(17 * 0.3 / width)}})
        toys = mock(input_for(survey, "Copula"), "copula", {"wl_m": 0}, 3000).values
        gaussian, *others = row(f"{width} ({len(survey.rows)})", survey, 1, toys, three)
        for name, found in zip(three[1:], others):
            gaps = (found - gaussian) / gaussian.std()
            print(
                f"  {name} less Gaussian: {gaps.mean():+.3f} +- "
                f"{gaps.std() / np.sqrt(len(gaps)):.3f} sigma, scatter {gaps.std():.2f}"
            )


if __name__ == "__main__":
    tables = {f.__name__.replace("_", "-"): f for f in (paper, n_body, scattered_bins, band_widths)}
    tables[sys.argv[1]](*sys.argv[2:])
