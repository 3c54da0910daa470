"""A whole `logposterior` behind FastCAMB, for each survey and against HSC Y1's, side by side.

python benchmarks/steps.py [INPUT ...]

An input is a shipped one or a path. The surveys must be installed in Cobaya's packages path, and
`des_y3_shear`, which has TATT, needs its file in the working directory. Any surrogate that the
cache lacks is trained first.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["COBAYA_NOMPI"] = "1"

import numpy as np

from cobaya_copula_wl.models import build_model, fast_camb, read_input

INPUTS = Path(__file__).parents[1] / "input_yamls"
BASELINE = "hsc_y1_copula"
SURVEYS = ["kids1000_xipm", "kids1000_cosebis", "kids_legacy", "des_y1_shear", "des_y3_joint"]
SURVEYS += ["kids1000_joint", "des_y3_kids1000", "des_y3_shear"]
POINTS, ROUNDS = 100, 30
LOAD = """
import json, sys, time
from cobaya.tools import resolve_packages_path
from cobaya_copula_wl import GaussianLikelihood
start = time.perf_counter()
GaussianLikelihood(json.loads(sys.argv[1]), packages_path=resolve_packages_path())
print(time.perf_counter() - start)
"""


def input_of(name):
    return read_input(name if name.endswith(".yaml") else INPUTS / f"{name}.yaml")


def checked_points(model):
    """Draws of `ref` where the surrogate answers. Every parameter differs from one to the next."""
    rng, camb = np.random.default_rng(0), fast_camb(model)
    draws = [model.prior.reference(random_state=rng) for _ in range(10 * POINTS)]
    return [point for point in draws if camb.doubt(point) < 1][:POINTS]


def seconds_to_load(info):
    """From its files to a likelihood, in a new process. Cobaya's own import is left out."""
    blocks = [{k: x for k, x in b.items() if k != "class"} for b in info["likelihood"].values()]
    commands = [[sys.executable, "-c", LOAD, json.dumps(block)] for block in blocks]
    return sum(float(subprocess.check_output(command).split()[-1]) for command in commands)


def seconds_per_step(model, points):
    start = time.perf_counter()
    for point in points:
        model.logposterior(point)
    return (time.perf_counter() - start) / len(points)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=SURVEYS)
    infos = {name: input_of(name) for name in [BASELINE, *parser.parse_args().inputs]}
    models = [build_model(info) for info in infos.values()]
    cases = [(model, checked_points(model)) for model in models]
    steps = np.median([[seconds_per_step(*case) for case in cases] for _ in range(ROUNDS)], axis=0)
    print("| Input | Parameters | Step | Over HSC's | Loading |\n|---|---|---|---|---|")
    for (name, info), model, step in zip(infos.items(), models, steps):
        print(
            f"| `{name}` | {model.prior.d()} | {1e6 * step:.0f} µs | {step / steps[0]:.2f} | "
            f"{seconds_to_load(info):.1f} s |"
        )
