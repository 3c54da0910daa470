"""From an empty cache to a converged chain, against one evaluation of stock CAMB.

python benchmarks/chains.py [--ranks 2] [--effective-samples 10000] [CASE ...]

A case is a shipped input, or one of `UNTUNED`. Chains and caches stay under chains/benchmarks.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

os.environ["COBAYA_NOMPI"] = "1"

import numpy as np
from cobaya.yaml import yaml_dump_file, yaml_load_file
from threadpoolctl import threadpool_limits

from cobaya_copula_wl import mock, verify
from cobaya_copula_wl.chains import chain_samples
from cobaya_copula_wl.models import build_model, read_input, with_plain_camb
from cobaya_copula_wl.survey.formats.writing import band_columns, save_table

INPUTS = Path(__file__).parents[1] / "input_yamls"
MAIN = ["sato2010_copula", "hsc_y1_copula", "hsc_y1_planck"]


def flat(low, high, ref, proposal):
    return {"prior": {"min": low, "max": high}, "ref": ref, "proposal": proposal}


def cut_prior(folder):
    """The paper's survey with sigma8 sampled, and a prior that cuts through the peak."""
    info = read_input(INPUTS / "sato2010_gaussian.yaml")
    params = info["params"]
    del params["logA"], params["As"]
    params["sigma8"] = flat(0.3, 0.754, 0.7, 0.02)
    params["Omega_dm"]["prior"] = {"min": 0.1, "max": 0.6}
    return info


def far_data(folder):
    """The 2000 square degree survey alone, with noisy data far from `ref`."""
    info = read_input(INPUTS / "sato2010_copula.yaml")
    (block,) = info["likelihood"].values()
    block["survey"] = "sato2010_2000deg2"
    mocks = mock(info, at={"Omega_dm": 0.4, "logA": 2.3})
    columns = band_columns(mocks.rows, mocks.values[0])
    save_table(folder / "data.txt", np.column_stack(list(columns.values())), list(columns))
    block["data"] = str(folder / "data.txt")
    return info


def neutrinos_and_w(folder):
    """KiDS-1000 with HMcode, S8 sampled, and the neutrino mass and w free."""
    info = read_input(INPUTS / "kids1000_copula.yaml")
    next(iter(info["theory"].values()))["extra_args"]["dark_energy_model"] = "ppf"
    info["params"] |= {"mnu": flat(0.01, 1, 0.1, 0.2), "w": flat(-2, -0.4, -1, 0.2)}
    return info


UNTUNED = {case.__name__: case for case in (cut_prior, far_data, neutrinos_and_w)}


def run(folder, ranks):
    """The seconds to the end of training and to the end, and the log."""
    scripts = Path(sys.executable).parent
    env = {name: x for name, x in os.environ.items() if "NOMPI" not in name}
    launcher = [scripts / "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    began, sampling, log = time.perf_counter(), np.nan, ""
    command = [*launcher, scripts / "cobaya-run", folder / "run.yaml", "-f"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=env | {"PYTHONUNBUFFERED": "1"}, **pipes) as process:
        for line in process.stdout:
            log += line
            if "Getting initial point" in line:
                sampling = time.perf_counter() - began
    if process.returncode:
        sys.exit(log[-3000:])
    return sampling, time.perf_counter() - began, log


def seconds_per_point(model, points):
    model.logposterior(points[0])
    began = time.perf_counter()
    for point in points[1:]:
        model.logposterior(point)
    return (time.perf_counter() - began) / (len(points) - 1)


def measure(name, args):
    folder = Path("chains/benchmarks", name).absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.environ["COPULA_WL_CACHE"] = str(folder / "cache")
    info = UNTUNED[name](folder) if name in UNTUNED else read_input(INPUTS / f"{name}.yaml")
    next(iter(info["sampler"].values()))["effective_samples"] = args.effective_samples
    yaml_dump_file(str(folder / "run.yaml"), info | {"output": str(folder / "chain")})
    training, wall, log = run(folder, ranks=args.ranks)
    (folder / "log.txt").write_text(log)
    assert "converged" in log
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024

    exact = build_model(with_plain_camb(info))
    names = exact.prior.params
    rows = chain_samples(folder / "chain").sample(6, random_state=0)
    with threadpool_limits(1):
        stock = seconds_per_point(exact, rows[names].to_numpy().clip(*exact.prior.bounds().T))
    samples = chain_samples(folder / "chain", to_getdist=True)
    effective = min(samples.getEffectiveSamples(samples.index[x]) for x in names)
    trials = int(re.search(r"took (\d+) trial points", log)[1])
    checked = verify(folder / "chain", args.samples)
    worst, shift = max(checked.shifts.items(), key=lambda entry: abs(entry[1].sigma))
    evidence = yaml_load_file(str(folder / "chain.logZ"))
    runs = re.search(r"after (\d+) runs\.", log)[1]
    means = [f"{samples.mean(x):.3f} +- {samples.std(x):.3f}" for x in ("S8", "omegam")]
    print(
        f"| {name} | {effective:.0f} | {trials / effective:.1f} | {runs} | {training:.0f} s | "
        f"{wall:.0f} s | {stock:.2f} s | {wall / stock:.0f} | {checked.rms_chi2:.3f} | "
        f"{worst} {abs(shift.sigma):.3f} +- {shift.error:.3f} | {' | '.join(means)} | "
        f"{evidence['logZ']:.3f} +- {evidence['logZstd']:.3f} | {memory:.0f} MB |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=MAIN)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--effective-samples", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=12, help="for `verify`")
    args = parser.parse_args()
    print(
        "| Case | Effective samples | Calls for each | CAMB runs | Training | Wall | Stock | "
        "Wall / stock | rms error | Largest shift | S8 | omegam | ln Z | Peak memory so far |"
    )
    for case in args.cases:
        measure(case, args)
