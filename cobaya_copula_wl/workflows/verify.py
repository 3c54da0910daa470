"""Checking a finished chain against the real CAMB."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from cobaya.model import Model
from cobaya.output import OutputReadOnly

from .. import settings
from ..arrays import Array
from ..chains import chain_input, chain_prefix, chain_samples
from ..likelihoods.releases import changed_density_advice, recorded_by_other_releases
from ..models import Info, build_model, has_fast_camb, with_plain_camb
from ..parallel import Worker, check_workers, failing_together, model_key, run_jobs
from ..proposals.learnt import resampled
from ..results import table
from ..runs import Run

LARGEST_SHIFT = 0.05  # in sigma: about the Monte Carlo error of a converged chain's mean
# A surrogate errs about as much in a goodness of fit as in -2 ln L. This many times more, and
# more than the file's rounding, is another cause.
_STALE_FACTOR, _ROUNDING = 5, 0.01


@dataclass(frozen=True)
class Shift:
    """How far a posterior mean moves, in standard deviations, with its Monte Carlo error."""

    sigma: float
    error: float


@dataclass(frozen=True)
class Verification:
    """It has `passed` if no mean moves by more than `LARGEST_SHIFT`, and no sample is excluded."""

    passed: bool
    samples: int
    failures: int  # samples at which the real CAMB gives zero posterior
    rms_chi2: float
    largest_chi2: float
    shifts: dict[str, Shift]
    surrogate: bool = True  # whether the chain ran on one
    stale: list[str] = field(default_factory=list)  # goodness-of-fit columns of another likelihood
    # If it fails: for each copula of another release, that its density may have changed.
    releases: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        rows = [
            {"parameter": p, "shift/sigma": s.sigma, "error": s.error}
            for p, s in self.shifts.items()
        ]
        lines = [
            table(rows),
            f"Error in chi-square over {self.samples} samples: rms {self.rms_chi2:.2g}, largest "
            f"{self.largest_chi2:.2g}.",
        ]
        if self.failures:
            lines.append(f"The real CAMB excludes {self.failures} of them.")
        for name in self.stale:
            lines.append(
                f"Do not use the column {name}: it is not this likelihood's. `post` keeps that of "
                "a likelihood which it removes, unless the parameter is removed too."
            )
        if self.passed:
            lines.append(f"No mean moves by more than {LARGEST_SHIFT} sigma.")
        elif self.releases:
            lines += ["The chain FAILS.", *self.releases]
            if self.surrogate:
                lines.append("If the density is the same, run it again with a lower `tolerance`.")
        elif self.surrogate:
            lines.append("The chain FAILS. Run it again with a lower `tolerance`, or `camb`.")
        else:
            lines.append(
                "The chain FAILS. It used no surrogate, so its theory, data or settings have "
                "changed since it ran."
            )
        return "\n".join(lines)


def _evaluate(model: Model, point: Array) -> Array:
    """The log posterior at the sampled parameters `point`, then the derived ones."""
    result = model.logposterior(point)
    finite = result.logpost > -np.inf
    return np.r_[result.logpost, result.derived if finite else np.zeros(len(model.derived_params))]


def _exact_worker(info: Info) -> Worker:
    return partial(_evaluate, build_model(info))


@failing_together()
def verify(
    chain: str | Path,
    samples: int = 100,
    workers: int | None = None,
    packages_path: str | None = None,
) -> Verification:
    """Reweight a thinned chain with the real CAMB, and measure how far each mean moves."""
    samples = settings.count(samples, "samples", least=10)
    check_workers(workers)
    rows, given = chain_samples(chain), chain_input(chain)
    info = with_plain_camb(given)
    info["packages_path"] = packages_path or info.get("packages_path")
    model = build_model(info)
    surrogate = has_fast_camb(model)
    copulas = recorded_by_other_releases(model, Run(earlier=OutputReadOnly(chain_prefix(chain))))
    releases = [changed_density_advice(name, release) for name, (_, release) in copulas.items()]
    sampled, derived = model.prior.params, model.derived_params
    thinned = rows.iloc[resampled(rows["weight"].to_numpy(), samples)]
    # The file rounds values, which may take one at the edge of its prior just outside.
    points = thinned[sampled].to_numpy().clip(*model.prior.bounds().T)
    worker, ready = partial(_exact_worker, info), partial(_evaluate, model)
    # One value stands for what the settings cannot show, such as the body of a Python function.
    key = [model_key(info, model), np.round(ready(points[0]), 4)]
    exact = np.array(run_jobs(worker, list(points), key, "Running CAMB", workers, ready))

    gain = exact[:, 0] + thinned["minuslogpost"].to_numpy()
    works = np.isfinite(gain)
    if not works.any():
        return Verification(False, samples, samples, np.inf, np.inf, {}, surrogate, [], releases)
    ratio = np.exp(gain - gain.max())
    ratio /= ratio.mean()
    error = 2 * gain[works]
    rms, largest = float(np.sqrt(np.mean(error**2))), float(np.abs(error).max())
    shifts, stale = {}, []
    for name, new in zip(sampled + derived, np.c_[points, exact[:, 1:]].T):
        if name not in rows:  # a derived parameter that the release which ran the chain lacked
            continue
        gap = np.abs(new - thinned[name].to_numpy())[works].mean()
        if name.endswith("chi2") and gap > _STALE_FACTOR * rms + _ROUNDING:
            stale.append(name)
            continue
        sigma = np.sqrt(np.cov(rows[name], aweights=rows["weight"]))
        if sigma > 1e-7 * np.abs(new).max() and not name.startswith("chi2__"):
            # Old and new means share their samples, so only the reweighting adds noise.
            terms = (
                ratio * (new - new[works].mean()) - (thinned[name] - new[works].mean())
            ) / sigma
            shifts[name] = Shift(float(terms.mean()), float(terms.std() / np.sqrt(samples)))
    failures = int(np.sum(~works))
    passed = not failures and all(abs(shift.sigma) <= LARGEST_SHIFT for shift in shifts.values())
    releases = [] if passed else releases
    return Verification(passed, samples, failures, rms, largest, shifts, surrogate, stale, releases)
