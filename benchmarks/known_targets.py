"""FastMCMC on posteriors with known answers: exactness, ln Z and its error, and cost.

python benchmarks/known_targets.py [--seeds 10] [--no-search] [--mcmc] [TARGET ...]
"""

import argparse
import logging
import os
import sys
from pathlib import Path

os.environ["COBAYA_NOMPI"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import cobaya
import numpy as np
from targets import TARGETS

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])


def run(target, seed, args):
    """ln Z less the truth, its error, calls per effective sample, and the errors of quantiles."""
    calls = []

    def counted(x):
        calls.append(None)
        return target.ln_likelihood(x)

    options = {"seed": seed, "effective_samples": args.samples, "search_prior": not args.no_search}
    info = target._replace(ln_likelihood=counted).info(**options) | {"debug": logging.ERROR}
    if args.mcmc:
        info["sampler"] = {"mcmc": {"seed": seed, "max_tries": np.inf}}
    sampler = cobaya.run(info)[1]
    samples = sampler.samples(skip_samples=0.3, to_getdist=True)
    fewest = min(map(samples.getEffectiveSamples, range(len(target.priors))))
    below = target.cdf(samples["x0"])[:, None] < LEVELS
    pulls = samples.weights @ (below - LEVELS) / samples.norm / np.sqrt(LEVELS * (1 - LEVELS))
    ln_z, error = getattr(sampler, "logZ", np.nan), getattr(sampler, "logZstd", np.nan)
    return ln_z - target.ln_z, error, len(calls) / fewest, *(pulls * np.sqrt(fewest))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--no-search", action="store_true", help="learn from the chain alone")
    parser.add_argument("--mcmc", action="store_true", help="run Cobaya's sampler instead")
    args = parser.parse_args()
    print(
        "| Target | Largest error in ln Z | rms | Quoted | Calls per effective sample | "
        "rms error of quantiles, in sigma |"
    )
    for name in args.targets:
        rows = np.array([run(TARGETS[name], seed, args) for seed in range(args.seeds)])
        miss, quoted, cost, pulls = rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:]
        print(
            f"| {name} | {np.abs(miss).max():.3f} | {np.sqrt(np.mean(miss**2)):.4f} | "
            f"{quoted.mean():.4f} | {cost.mean():.1f} | {np.sqrt(np.mean(pulls**2)):.2f} |",
            flush=True,
        )
