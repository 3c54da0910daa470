"""How far an input's 95% limits and ln Z move from seed to seed, and nautilus's ln Z beside them.

python benchmarks/seeds.py [--seeds 6] [--nautilus] INPUT

The input is a shipped one. `--nautilus` needs `pip install nautilus-sampler`.
"""

import argparse
import logging
import os
from pathlib import Path

os.environ["COBAYA_NOMPI"] = "1"

import cobaya
import numpy as np

from cobaya_copula_wl.models import build_model, fast_camb, read_input

INPUTS = Path(__file__).parents[1] / "input_yamls"
NAMES = ("omegam", "sigma8", "S8")


def chain(info, seed):
    """For each of `NAMES` its two limits and sigma; and ln Z with its error."""
    next(iter(info["sampler"].values())).update(seed=seed, effective_samples=10_000)
    sampler = cobaya.run(info, output=False, debug=logging.ERROR)[1]
    samples = sampler.samples(skip_samples=0.3, to_getdist=True)
    limits = [[*samples.twoTailLimits(samples[x], 0.95), samples.std(x)] for x in NAMES]
    return limits, (sampler.logZ, sampler.logZstd)


def nested_evidence(info):
    import nautilus

    model = build_model(info)

    def from_cube(cube):
        return np.array([pdf.ppf(x) for pdf, x in zip(model.prior.pdf, cube.T)]).T

    def ln_likelihoods(points):
        return np.array([model.loglike(x, return_derived=False) for x in points])

    # With its default of 2000 points and four networks, HSC takes over six minutes.
    options = {"n_live": 1000, "n_networks": 1, "vectorized": True, "pass_dict": False, "seed": 0}
    sampler = nautilus.Sampler(from_cube, ln_likelihoods, model.prior.d(), **options)
    with fast_camb(model).guessing():
        sampler.run(discard_exploration=True)
    return sampler.log_z, sampler.n_eff**-0.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--nautilus", action="store_true")
    args = parser.parse_args()
    path = INPUTS / f"{args.input}.yaml"
    limits, evidences = map(np.array, zip(*(chain(read_input(path), s) for s in range(args.seeds))))
    print("| Parameter | 95% limits | Their scatter, in sigma |")
    for name, (low, high, sigma) in zip(NAMES, limits.transpose(1, 2, 0)):
        scatter = ", ".join(f"{x.std(ddof=1) / sigma.mean():.3f}" for x in (low, high))
        print(f"| {name} | {low.mean():.3f} to {high.mean():.3f} | {scatter} |")
    ln_z, error = evidences.T
    print(f"ln Z = {ln_z.mean():.3f}, scatter {ln_z.std(ddof=1):.4f}, quoted {error.mean():.4f}")
    if args.nautilus:
        print("nautilus: {:.3f} +- {:.3f}".format(*nested_evidence(read_input(path))))
