"""One input under the Gaussian and the copula: does the choice matter?"""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cobaya
import joblib
import numpy as np
from cobaya import mpi
from scipy import stats

from ..arrays import Array
from ..chains import chain_samples, credible_interval, varies
from ..errors import InputError
from ..inference.coverage import coverage_at
from ..inference.fit import predictions_at
from ..inference.toys import Plan, check_can_draw
from ..likelihoods.lensing import LensingLikelihood
from ..minimise.best_fit import BestFit, find_best
from ..minimise.objective import Objective
from ..models import Info
from ..parallel import detach
from ..results import table
from ..survey.record import Survey
from .variants import has_users_class

LEVEL = 0.95
LARGE_SHIFT, LARGE_WIDTH_CHANGE = 0.3, 0.1
# A chi-square this far into its lower tail is that of a prediction, and not of a measurement.
_NOISELESS = 1e-4
_UNMIXED = 0.3  # an R-1 above this leaves a mean uncertain by more than `LARGE_SHIFT`
_SAMPLER = "cobaya_copula_wl.FastMCMC"
_DEFAULT_MCMC = {"Rminus1_stop": 0.02}  # as in the example inputs
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """One parameter under one likelihood. Shifts are from the Gaussian's, in its sigma."""

    mean: float
    sigma: float
    lower: float
    upper: float
    effective_samples: float
    shift: float
    shift_error: float
    width_ratio: float
    mock_shift: float = np.nan  # of the best fit, averaged over mocks
    mock_shift_error: float = np.nan
    mock_coverage: float = np.nan


@dataclass(frozen=True)
class Run:
    """The chain and best fit under one likelihood."""

    chain: str
    r_minus_1: float
    parameters: dict[str, Summary]
    best_fit: dict[str, float]
    spectra: dict[str, tuple[Survey, Array]] = field(repr=False)  # each survey, and its best fit
    mocks_fitted: int = 0


@dataclass(frozen=True)
class Comparison:
    """`matters` is None if the chains or mocks cannot tell, and `verdict` says why."""

    runs: dict[str, Run]
    noiseless: bool
    matters: bool | None
    verdict: str

    @classmethod
    def load(cls, path: Path) -> "Comparison":
        """Read a `summary.json`. It does not hold the spectra."""
        try:
            saved = json.loads(path.read_text(encoding="utf-8"))
            for variant, run in saved["runs"].items():
                for name, fields in run["parameters"].items():
                    numbers = {key: np.nan if x is None else x for key, x in fields.items()}
                    run["parameters"][name] = Summary(**numbers)
                run["r_minus_1"] = run["r_minus_1"] or np.nan
                saved["runs"][variant] = Run(**run, spectra={})
            return cls(**saved)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is not the summary of a comparison") from None

    def __str__(self) -> str:
        rows = []
        for name in self.runs["gaussian"].parameters:
            for variant, run in self.runs.items():
                s = run.parameters[name]
                row = {"parameter": name, "likelihood": variant, "mean": s.mean}
                row |= {f"{LEVEL:.0%} from": s.lower, "to": s.upper}
                other = variant != "gaussian"
                row["shift/sigma"] = f"{s.shift:+.2f} +- {s.shift_error:.2f}" * other
                row["width ratio"] = f"{s.width_ratio:.2f}" * other
                if run.mocks_fitted:
                    row["over mocks"] = f"{s.mock_shift:+.2f} +- {s.mock_shift_error:.2f}" * other
                    row["coverage"] = f"{s.mock_coverage:.1%}"
                rows.append(row)
        lines = [table(rows)]
        for variant, run in self.runs.items():
            fewest = min(s.effective_samples for s in run.parameters.values())
            mocks = f", {run.mocks_fitted} mocks fitted" * bool(run.mocks_fitted)
            lines.append(
                f"{variant}: R-1 = {run.r_minus_1:.2g}, at least {fewest:.0f} effective "
                f"samples{mocks}"
            )
        return "\n".join([*lines, self.verdict])


def compare_likelihoods(
    inputs: Mapping[str, Info],
    objectives: Mapping[str, Objective],
    folder: Path,
    mocks: int,
    effective_samples: int | None,
    force: bool,
    workers: int | None,
) -> tuple[Comparison, dict[str, Any]]:
    """The comparison of each variant's input and built model, and each one's GetDist samples.

    Chains go into `folder`. Those that are there already are resumed, unless `force`.
    """
    variants = list(inputs)
    if has_users_class(inputs["gaussian"]) and workers != 1 and mpi.size() == 1:
        _log.info("The input has a class of your own, so one process does all the work.")
        workers = 1
    chains = {variant: str(folder.absolute() / variant) for variant in variants}
    mcmc = _mcmc_options(inputs["gaussian"], effective_samples)
    jobs = [(inputs[v], mcmc, chains[v], force) for v in variants]
    _log.info("Sampling %s into %s", ", ".join(variants), folder)
    if mpi.more_than_one_process() or workers == 1:
        for job in jobs:
            _sample(*job)
    else:
        pool = joblib.Parallel(min(workers or len(jobs), len(jobs)))
        pool(joblib.delayed(_sample)(*job, Path.cwd()) for job in jobs)

    samples = {variant: chain_samples(chain, to_getdist=True) for variant, chain in chains.items()}
    fits = {variant: find_best(objective) for variant, objective in objectives.items()}
    objective = objectives["gaussian"]
    names = _judged(objective, samples["gaussian"])
    summaries = {
        variant: {name: _summary(samples, variant, name) for name in names} for variant in variants
    }

    objective(fits["gaussian"].point)
    lensing = [x for x in objective.model.likelihood.values() if isinstance(x, LensingLikelihood)]
    chi2, points = sum(x.goodness_of_fit() for x in lensing), sum(len(x.data) for x in lensing)
    noiseless = bool(stats.chi2.cdf(chi2, points) < _NOISELESS)
    fitted, obstacle = dict.fromkeys(variants, 0), "no mocks were asked for"
    if mocks and not noiseless:
        _log.info("The data are noisy, so the chains decide and no mocks are fitted.")
    elif mocks:
        try:
            check_can_draw(objective)
        except InputError as error:
            obstacle = str(error)
        else:
            fitted = _add_mocks(summaries, inputs, objectives, fits, mocks, workers)

    runs = {}
    for variant, chain in chains.items():
        best = _at_best_fit(objectives[variant], fits[variant].point)
        runs[variant] = Run(chain, _r_minus_1(chain), summaries[variant], *best, fitted[variant])
    matters: bool | None = None
    if unmixed := [variant for variant, run in runs.items() if run.r_minus_1 > _UNMIXED]:
        text = f"There is no verdict: the {unmixed[0]} chain stopped before it had converged."
    elif noiseless and not fitted["copula"]:
        text = (
            f"The data are noiseless, so only mocks can tell if the choice matters, and {obstacle}."
        )
    else:
        matters, text = verdict(summaries["copula"], noiseless)
    return Comparison(runs, noiseless, matters, text), samples


def _judged(objective: Objective, samples: Any) -> list[str]:
    """The parameters of the table: those with flat priors (or else all), and the derived ones."""
    sampled = [name for name in objective.names if name not in objective.constraints]
    derived = [name for name in objective.derived if not name.endswith("chi2")]
    names = (sampled or objective.names) + derived
    return [name for name in names if name in samples.index and varies(samples, name)]


def _mcmc_options(info: Info, effective_samples: int | None) -> dict[str, Any]:
    """The input's options for `FastMCMC` or `mcmc`, with `effective_samples` if that is given."""
    samplers = info.get("sampler") or {}
    samplers = {samplers: None} if isinstance(samplers, str) else samplers
    if others := [name for name in samplers if name not in (_SAMPLER, "mcmc")]:
        _log.info("The comparison runs FastMCMC, and not the input's `%s`.", others[0])
    options = dict(samplers.get(_SAMPLER) or samplers.get("mcmc") or _DEFAULT_MCMC)
    options.pop("version", None)  # a chain's record of `mcmc` has Cobaya's
    if effective_samples is not None:
        options["effective_samples"] = effective_samples
    return options


def _sample(
    info: Info,
    mcmc: dict[str, Any],
    chain: str,
    force: bool,
    folder: Path | None = None,
) -> None:
    """Run or resume one chain, until it has its effective samples."""
    if folder:
        detach(folder)
    modes = ("force", "resume", "minimize", "test", "post")  # each would run something else
    info = {key: x for key, x in info.items() if key not in modes}
    info |= {"output": chain, "debug": logging.ERROR}
    level = logging.getLogger().level  # `cobaya.run` sets its own
    try:
        _, sampler = cobaya.run(info | {"sampler": {_SAMPLER: mcmc}}, force=force, resume=not force)
        if sampler.effective_samples_reached < sampler.effective_samples:
            # `max_samples` has stopped it, but a small shift shows only in a long chain.
            limits = dict.fromkeys(("max_samples", "Rminus1_stop", "Rminus1_cl_stop"), np.inf)
            cobaya.run(info | {"sampler": {_SAMPLER: mcmc | limits}}, resume=True)
    finally:
        logging.getLogger().setLevel(level)


def _r_minus_1(chain: str) -> float:
    """Cobaya's own, at its last check; NaN if it made none."""
    lines = Path(f"{chain}.progress").read_text(encoding="utf-8").splitlines()
    checks = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    return float(checks[-1][3]) if checks else np.nan


def _at_best_fit(
    objective: Objective, point: Array
) -> tuple[dict[str, float], dict[str, tuple[Survey, Array]]]:
    return dict(zip(objective.names, point.tolist())), predictions_at(objective, point)


def _summary(samples: Mapping[str, Any], variant: str, name: str) -> Summary:
    own, base = samples[variant], samples["gaussian"]
    counts = [s.getEffectiveSamples(s.index[name]) for s in (own, base)]
    error = np.hypot(own.std(name) / np.sqrt(counts[0]), base.std(name) / np.sqrt(counts[1]))
    return Summary(
        own.mean(name),
        own.std(name),
        *credible_interval(own, name, LEVEL),
        effective_samples=counts[0],
        shift=(own.mean(name) - base.mean(name)) / base.std(name),
        shift_error=error / base.std(name) * (own is not base),
        width_ratio=own.std(name) / base.std(name),
    )


def _add_mocks(
    summaries: dict[str, dict[str, Summary]],
    inputs: Mapping[str, Info],
    objectives: Mapping[str, Objective],
    fits: Mapping[str, BestFit],
    count: int,
    workers: int | None,
) -> dict[str, int]:
    """Fit the same draws from the copula under each likelihood. Returns how many each fitted."""
    names, truth = list(summaries["gaussian"]), fits["gaussian"].point
    results = {}
    for variant, best in fits.items():
        plan = Plan(names, {}, best.metric, "copula", seed=0)
        results[variant] = coverage_at(
            inputs[variant], objectives[variant], best, plan, truth, count, LEVEL, workers
        )
    for variant, result in results.items():
        for name in names:
            own, base = result.parameters[name], results["gaussian"].parameters[name]
            gaps = (own.estimates - base.estimates) / summaries["gaussian"][name].sigma
            gaps = gaps[np.isfinite(gaps)]
            summaries[variant][name] = replace(
                summaries[variant][name],
                mock_shift=gaps.mean(),
                mock_shift_error=gaps.std() / np.sqrt(len(gaps)),
                mock_coverage=own.coverage,
            )
    return {variant: result.fitted for variant, result in results.items()}


def verdict(copula: Mapping[str, Summary], noiseless: bool) -> tuple[bool | None, str]:
    """Whether the choice matters, given each parameter under the copula, and a sentence on why.

    Noiseless data are not typical of a skewed density, so their shift is no bias.
    """
    shifts = {
        name: (abs(s.mock_shift), s.mock_shift_error)
        if noiseless
        else (abs(s.shift), s.shift_error)
        for name, s in copula.items()
    }
    widths = {
        name: (abs(np.log(s.width_ratio)), s.shift_error / np.sqrt(2)) for name, s in copula.items()
    }
    moved, widened = (max(found, key=lambda name: found[name][0]) for found in (shifts, widths))
    sizes = [(x / LARGE_SHIFT, e / LARGE_SHIFT) for x, e in shifts.values()]
    if not noiseless:
        sizes += [(x / LARGE_WIDTH_CHANGE, e / LARGE_WIDTH_CHANGE) for x, e in widths.values()]
    matters: bool | None = None
    opening = "Within the Monte Carlo error, the choice of likelihood may just matter"
    if any(size - 2 * error > 1 for size, error in sizes):
        matters, opening = True, "The choice of likelihood matters"
    elif any(error > 1 for _, error in sizes):
        opening = "The Monte Carlo error is too large to tell if the choice of likelihood matters"
    elif all(size < 1 for size, _ in sizes):
        matters, opening = False, "The choice of likelihood does not matter"
    return matters, (
        f"{opening}: {'over mocks, ' if noiseless else ''}the copula moves {moved} most, by "
        f"{shifts[moved][0]:.2f} +- {shifts[moved][1]:.2f} sigma, and changes the width of "
        f"{widened} "
        f"most, by {copula[widened].width_ratio - 1:+.0%}."
    )
