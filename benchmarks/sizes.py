"""Time and memory of large surveys and of many maps. Each case runs in a process of its own.

python benchmarks/sizes.py [survey BANDS | maps COUNT]
"""

import resource
import subprocess
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cobaya_copula_wl import calibrate
from cobaya_copula_wl.likelihoods.spectra import Spectra
from cobaya_copula_wl.models import build_model
from cobaya_copula_wl.physics.sources import smail_sources
from cobaya_copula_wl.physics.tracers import Tracer
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.survey.record import Rows

COSMOLOGY = {"H0": 70, "ombh2": 0.022, "omch2": 0.12, "As": 2e-9}
SOURCES = {"z0": 0.13, "alpha": 2, "beta": 0.78, "bins": 10, "sigma_z": 0.05}


def write_survey(folder, n_bands):
    """Ten bins: a Gaussian field on a third of the sky, with a common scatter of 1%."""
    edges = np.geomspace(100, 3000, n_bands + 1)
    bands = Rows.every_pair(10, edges[:-1], edges[1:])
    windows = Windows.top_hats(bands.low, bands.high)
    tracer = Tracer("source", "convergence", smail_sources(**SOURCES))
    signal = Spectra(bands, windows, tracer, k_max=5).at(COSMOLOGY)
    noise, (a, b) = 2e-9 * bands.is_auto, np.triu_indices(10)
    covariance = np.outer(0.01 * signal, 0.01 * signal)
    for band, modes in enumerate(np.diff(edges**2) / 3):
        rows, t = np.flatnonzero(bands.group == band), np.empty((10, 10))
        t[a, b] = t[b, a] = (signal + noise)[rows]
        covariance[np.ix_(rows, rows)] += (
            t[a][:, a] * t[b][:, b] + t[a][:, b] * t[b][:, a]
        ) / modes
    name = "cov.txt" if n_bands <= 40 else "cov.npy"
    (np.savetxt if n_bands <= 40 else np.save)(folder / name, covariance)
    columns = np.c_[bands.bin1 + 1, bands.bin2 + 1, bands.low, bands.high, signal, noise, signal]
    np.savetxt(
        folder / "bands.txt", columns, header="bin1 bin2 ell_min ell_max value noise fiducial"
    )
    (folder / "survey.yaml").write_text(
        f"band_powers: bands.txt\ncovariance: {name}\nsources: {SOURCES}"
    )


def survey(folder, n_bands):
    write_survey(folder, n_bands)
    params = COSMOLOGY | {
        name: {"prior": {"min": -0.1, "max": 0.1}} for name in ("wl_dz_1", "wl_A_IA")
    }
    likelihood = {"cobaya_copula_wl.CopulaLikelihood": {"survey": folder, "k_max": 5}}
    began = time.perf_counter()
    model = build_model({"theory": {"camb": None}, "likelihood": likelihood, "params": params})
    load, rng = time.perf_counter() - began, np.random.default_rng(0)
    step = (
        min(timeit.repeat(lambda: model.logposterior(rng.normal(0, 1e-3, 2)), number=5, repeat=4))
        / 5
    )
    return f"{55 * n_bands} points: {load:.1f} s to load, {1e3 * step:.1f} ms a step"


def maps(folder, count):
    rng = np.random.default_rng(0)
    (folder / "maps").mkdir()
    for i in range(count):
        np.save(
            folder / "maps" / f"{i}.npy", 0.01 * rng.standard_normal((512, 512), dtype=np.float32)
        )
    began, bands = time.perf_counter(), {"ell_min": 150, "ell_max": 10_000, "number": 12}
    calibrate(folder / "maps", folder / "maps" / "0.npy", 1.0, 0, side=5, bands=bands)
    return f"{count} maps of 512^2: {time.perf_counter() - began:.1f} s"


if __name__ == "__main__":
    if len(sys.argv) == 1:
        for case in (["survey", "40"], ["maps", "1000"], ["survey", "400"]):
            subprocess.run([sys.executable, __file__, *case], check=True)
    else:
        with TemporaryDirectory() as scratch:
            result = {"survey": survey, "maps": maps}[sys.argv[1]](Path(scratch), int(sys.argv[2]))
        print(f"{result}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
