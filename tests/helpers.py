"""Small surveys, inputs and commands for the tests."""

import functools
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import yaml
from cobaya.model import get_model
from cobaya.yaml import yaml_load_file

from cobaya_copula_wl.likelihoods.spectra import Spectra
from cobaya_copula_wl.physics.covariance import gaussian_covariance
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.tracers import Tracer
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.survey.record import Rows

ROOT = Path(__file__).parents[1]
INPUTS = ROOT / "input_yamls"
COPULA, GAUSSIAN = (f"cobaya_copula_wl.{name}Likelihood" for name in ("Copula", "Gaussian"))
FAST = "cobaya_copula_wl.FastCAMB"
COSMOLOGY = {"H0": 70.0, "ombh2": 0.022, "omch2": 0.12, "As": 2.1e-9, "ns": 0.96, "mnu": 0.0}
# Coarse transfer functions make CAMB several times faster, and matter to no test that uses them.
QUICK_CAMB = {"halofit_version": "takahashi", "num_massive_neutrinos": 0, "lAccuracyBoost": 0.5}
# The shipped surveys were made with CAMB 2.0.5. Its releases agree to its own accuracy, 0.1%.
AS_SHIPPED = 1e-4 if version("camb") == "2.0.5" else 1e-3
Z = np.linspace(0, 2.5, 126)


def bump(mean, width=0.15, z=Z):
    return np.exp(-0.5 * ((z - mean) / width) ** 2) * z


@functools.cache
def three_bins():
    """The columns and covariance of a Gaussian field in three bins and four bands."""
    sources = Sources(Z, np.array([bump(0.5), bump(0.9), bump(1.3)]))
    edges = np.array([100.0, 200, 400, 700, 1000])
    bands = Rows.every_pair(3, edges[:-1], edges[1:])
    windows = Windows.top_hats(bands.low, bands.high)
    tracer = Tracer("source", "convergence", sources)
    signal = Spectra(bands, windows, tracer).at(COSMOLOGY | QUICK_CAMB)
    noise = 1e-9 * bands.is_auto
    modes = 2e-3 * np.diff(edges**2)
    covariance = gaussian_covariance((signal + noise).reshape(6, 4), modes).reshape(24, 24)
    value = np.random.default_rng(1).multivariate_normal(signal, covariance)
    columns = {"bin1": bands.bin1 + 1, "bin2": bands.bin2 + 1}
    columns |= {"ell_min": bands.low, "ell_max": bands.high}
    columns |= {"value": value, "noise": noise, "fiducial": signal}
    return columns, covariance, np.c_[Z, sources.n.T]


def write_survey(name, columns=None, covariance=None, sources=None, **keys):
    """Write a survey file by hand, as a user would. By default it is `three_bins`."""
    folder = Path(name).absolute()
    folder.mkdir(exist_ok=True)
    if columns is None:
        columns = three_bins()[0]
    if covariance is None and "realisations" not in keys:
        covariance = three_bins()[1]
    if sources is None:
        sources = three_bins()[2]
    np.savetxt(folder / "bands.txt", np.array(list(columns.values())).T, header=" ".join(columns))
    settings = {"band_powers": "bands.txt", "sources": sources}
    if covariance is not None:
        np.savetxt(folder / "cov.txt", covariance)
        settings["covariance"] = "cov.txt"
    if isinstance(sources, np.ndarray):
        header = " ".join(["z", *(f"n_{i}" for i in range(1, sources.shape[1]))])
        np.savetxt(folder / "nz.txt", sources, header=header)
        settings["sources"] = "nz.txt"
    (folder / "survey.yaml").write_text(yaml.safe_dump(settings | keys))
    return str(folder / "survey.yaml")


def one_bin(name, sources, edges=(100, 300, 1000), **keys):
    edges = np.asarray(edges, dtype=float)
    value = 1e-6 / edges[1:]
    columns = {"ell_min": edges[:-1], "ell_max": edges[1:], "value": value}
    columns |= {"noise": 0 * value, "fiducial": value}
    return write_survey(name, columns, np.diag(value**2 / 20), sources, **keys)


def free(*names):
    return {name: {"prior": {"min": -0.4, "max": 0.4}} for name in names}


def model_of(likelihoods, params=None, extra_args=QUICK_CAMB, stop_at_error=True, **info):
    params = {name: x for name, x in (COSMOLOGY | (params or {})).items() if x != "absent"}
    info = {"theory": {"camb": {"extra_args": extra_args}}} | info
    info |= {"likelihood": likelihoods, "params": params}
    return get_model(info, debug=40, stop_at_error=stop_at_error)


def many(surveys, params=None, kind=COPULA, **options):
    """One model with a likelihood for each survey, so that CAMB runs once."""
    blocks = {
        f"s{i}": {"class": kind, "prefix": f"s{i}_"} | (s if isinstance(s, dict) else {"survey": s})
        for i, s in enumerate(surveys)
    }
    return model_of(blocks, params, **options)


def spectra_of(model, point=()):
    model.loglikes(point)
    return [like.band_powers() for like in model.likelihood.values() if hasattr(like, "survey")]


def shipped_input(name, plain=True):
    info = yaml_load_file(str(INPUTS / f"{name}.yaml"))
    if plain:
        info["theory"] = {"camb": next(iter(info["theory"].values()))}
    return info


def command(*words, ranks=0, env=None, check=True, timeout=400):
    """Run an installed command, under MPI if `ranks`. Returns its status and all its output."""
    scripts = Path(sys.executable).parent
    environment = {name: x for name, x in os.environ.items() if not (ranks and "NOMPI" in name)}
    launcher = [scripts / "mpiexec", "-n", str(ranks)] if ranks else []
    result = subprocess.run(
        [*launcher, scripts / words[0], *map(str, words[1:])],
        env=environment | (env or {}),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=timeout,
    )
    assert not check or result.returncode == 0, result.stdout
    return result


def quick_paper():
    """The main input, with a coarse CAMB behind FastCAMB."""
    info = shipped_input("sato2010_copula", plain=False)
    info["theory"][FAST]["extra_args"]["lAccuracyBoost"] = 0.5
    info["likelihood"][COPULA]["k_max"] = 1.5
    return info


def amplitude_input(survey, kind=COPULA, params=None, **options):
    """A fixed cosmology, for which CAMB runs once, and a free calibration."""
    params = COSMOLOGY | (params or {"wl_m": {"prior": {"min": -0.9, "max": 2}, "ref": 0}})
    theory = {"camb": {"extra_args": QUICK_CAMB}}
    return {"theory": theory, "likelihood": {kind: {"survey": survey} | options}, "params": params}
