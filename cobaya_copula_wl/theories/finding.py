"""Finding the surrogate of a model: beside its chain, in the cache, or by training it."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from cobaya import mpi
from scipy import stats

from .. import cache, settings
from ..arrays import Array
from ..chain_files import file_of
from ..errors import InputError
from ..likelihoods.releases import SAME_DENSITY, check_copula_density, copulas_of_other_releases
from ..progress import progress_bar
from ..resuming import ADVICE, check_resumed_chain
from ..runs import Run
from ..surrogate.task import Exact, Target, Trained, TrainingError
from ..surrogate.training import train
from .borrowing import borrow_results
from .keys import surrogate_key
from .problem import CambProblem, exploring, result_names
from .stored import Posterior, Stored, ln_posteriors
from .surrogate import CambSurrogate, hubble_range

if TYPE_CHECKING:
    from .fast_camb import FastCAMB

_BESIDE_CHAIN = "surrogate.npz"
_DEFAULT_TOLERANCE = 0.05  # in chi-square: it moves no mean by more than about 0.01 sigma
_AIM_OF_SMALL_PROBLEMS = 0.01  # with one or two parameters it costs few more runs
_MOST_REUSED = 1500  # the fit takes the cube of its points
_PROBES = 6  # from the posterior, and as many from the whole checked region

# Training gives up after this many runs for each cosmological parameter, and as many again. The
# shipped inputs take under 25, so only a hard posterior comes near it.
_RUNS_EACH = 250


def surrogate_for(camb: "FastCAMB", run: Run) -> Stored | None:
    """The surrogate for the model of a `FastCAMB`, or None if the real CAMB must run."""
    if hubble_range(camb):
        camb.derive("H0")
    problem = CambProblem(camb, camb.layout())
    target = _target(camb, int(np.sum(problem.slow | problem.fast)))
    own = _load(camb, file_of(run.earlier, _BESIDE_CHAIN)) if run.earlier else None
    with exploring(camb):
        _check_density(problem, run, target, own)
        # Post-processing adds `one`, and leaves out the likelihoods that set the chain's region.
        absorbs = "one" in problem.model.likelihood
        if absorbs or not problem.to_coordinates.names:
            _check_samples(problem, run, target)
            return _for_post(problem, own) if absorbs else None
        if own and run.must_match and _fits(problem, own):
            _check_same_prior(problem, own)
        fault = _fault(problem, own, target) if own else "its folder holds none that can be read"
        if own and not fault:
            camb.mpi_info("Using the surrogate of the chain, %s. %s", own.name, own.summary)
            found = own
        else:
            if run.earlier and run.output:
                _check_samples(problem, run, target)
                camb.mpi_warning("The chain goes on with a new surrogate, since %s.", fault)
            found = _cached_or_trained(problem, target)
    if run.output and found is not own and mpi.is_main_process():
        cache.write(file_of(run.output, _BESIDE_CHAIN), found.to_arrays())
    return found


def _target(camb: "FastCAMB", dimension: int) -> Target:
    given = camb.tolerance is not None
    tolerance = settings.positive(camb.tolerance, "tolerance") if given else _DEFAULT_TOLERANCE
    budget = _RUNS_EACH * (dimension + 1) if camb.max_runs is None else camb.max_runs
    aim = _AIM_OF_SMALL_PROBLEMS if not given and dimension <= 2 else tolerance
    reach = settings.positive(camb.reach, "reach")
    return Target(tolerance, reach, settings.count(budget, "max_runs"), aim)


def _check_samples(problem: CambProblem, run: Run, target: Target) -> None:
    """Against the real CAMB. The samples carry the error of the surrogate that made them."""
    problem.camb.answer_with(None, None)
    check_resumed_chain(problem.model, run, _PROBES, _error_of_samples(target))


def _error_of_samples(target: Target) -> float:
    """The most, as an rms in chi-square, by which a surrogate that has passed its check errs."""
    return 3 * max(target.tolerance, _DEFAULT_TOLERANCE)


def _check_density(problem: CambProblem, run: Run, target: Target, own: Stored | None) -> None:
    """Of a copula in a chain of another release. The chain's surrogate shows the least change."""
    if not copulas_of_other_releases(problem.model, run):
        return
    if own and _fits(problem, own) and own.surrogate.layout.holds(problem.layout):
        problem.camb.answer_with(own.surrogate.answer, own.surrogate.layout)
        # Its last samples alone would not do: they may be from a surrogate before this one.
        if not mpi.share(own.posterior.is_that_of(problem.model)):
            check_copula_density(problem.model, run, _PROBES, SAME_DENSITY)
    else:
        problem.camb.answer_with(None, None)
        check_copula_density(problem.model, run, _PROBES, _error_of_samples(target))
    problem.camb.answer_with(None, None)


def _check_same_prior(problem: CambProblem, own: Stored) -> None:
    """The chain's samples cannot show that a wall has moved away from them."""
    now = problem.far_priors
    if now.shape == own.far_priors.shape and not _same(now, own.far_priors):
        raise InputError(f"the prior has changed since this run began. {ADVICE}")


def _load(camb: "FastCAMB", path: Path) -> Stored | None:
    return Stored.from_arrays(camb, mpi.share(cache.load(path) if mpi.is_main_process() else None))


def _fits(problem: CambProblem, stored: Stored) -> bool:
    """Whether it is a function of the same parameters."""
    same_inputs = stored.surrogate.coordinates.names == problem.to_coordinates.names
    return same_inputs and stored.sampled == problem.model.prior.params


def _fault(problem: CambProblem, stored: Stored, target: Target) -> str:
    """Why a stored surrogate does not describe this CAMB and this posterior; or else ""."""
    surrogate = stored.surrogate
    if not _fits(problem, stored) or surrogate.layout != problem.layout:
        return "other things are now asked of CAMB"
    if stored.tolerance > target.tolerance or stored.reach < target.reach:
        return "more accuracy is now asked for"
    problem.camb.answer_with(surrogate.answer, surrogate.layout)
    same = stored.posterior.is_that_of(problem.model) and _same(
        problem.far_priors, stored.far_priors
    )
    if not mpi.share(same) or not _same(problem.far_posteriors(surrogate), stored.far_posteriors):
        return "the posterior has changed"
    if not problem.camb_gives(problem.inputs(stored.witness), stored.at_witness):
        return "CAMB now gives other results"
    return ""


def _same(now: Array, then: Array) -> bool:
    """Loosely, since a far guess magnifies the rounding in which processors differ."""
    return now.shape == then.shape and np.allclose(now, then, 1e-3, 1e-3, equal_nan=True)


def _path(key: str, suffix: str = ".npz") -> Path:
    return cache.cache_folder() / "surrogates" / (key + suffix)


def _cached_or_trained(problem: CambProblem, target: Target) -> Stored:
    camb = problem.camb
    key = surrogate_key(camb, problem.folder.name, target)
    tried = set()

    def cached() -> Stored | None:
        stored = _load(camb, _path(key))
        if not stored or stored.name in tried:
            return None
        tried.add(stored.name)
        if fault := _fault(problem, stored, target):
            camb.mpi_info("The cached surrogate is not used, since %s.", fault)
            return None
        camb.mpi_info("Using the surrogate %s. %s", stored.name, stored.summary)
        return stored

    if stored := cached():
        return stored
    with ExitStack() as stack:
        if mpi.is_main_process():
            waiting = "Waiting for another process, which is training this surrogate."
            stack.enter_context(cache.locked(_path(key, ".lock"), lambda: camb.log.info(waiting)))
        return cached() or _train(problem, target, key)


def _earlier_results(problem: CambProblem, key: str) -> list[Exact]:
    """The results that were there when this training first began.

    The list is kept, so that a killed or lost training replays to the very same surrogate.
    """
    if (noted := cache.load(_path(key, ".start.npz"))) and "files" in noted:
        return list(problem.stored(noted["files"].tolist()).values())
    borrow_results(problem)
    results = problem.stored(result_names(problem.folder))
    files = list(results)[:_MOST_REUSED]
    cache.save(_path(key, ".start.npz"), {"files": np.array(files, dtype=str)})
    return [results[name] for name in files]


def _train(problem: CambProblem, target: Target, key: str) -> Stored:
    camb = problem.camb
    problem.discard_stale_results()
    known = mpi.share(_earlier_results(problem, key) if mpi.is_main_process() else None)
    camb.mpi_info("Training a surrogate, with %d earlier results of CAMB.", len(known))
    with progress_bar("Training FastCAMB", unit=" runs") as bar:
        problem.progress = lambda: bar.update(mpi.size())

        def report(runs: int, fault: str) -> None:
            camb.mpi_debug("After %d runs, %s.", runs, fault)
            bar.set_postfix_str(fault, refresh=False)

        try:
            problem.find_accepted()
            trained = train(problem, target, known, report)
        except TrainingError as error:
            raise InputError(
                f"no surrogate could be trained: {error}. CAMB's results are kept. Raise "
                "`max_runs` to go on; or raise CAMB's accuracy or `tolerance`, narrow the priors, "
                "or use `camb`."
            ) from None
    problem.find_accepted(trained.region)
    stored = _to_store(problem, target, trained)
    if mpi.is_main_process():
        cache.save(_path(key), stored.to_arrays())
    camb.mpi_info("%s", stored.summary)
    return stored


def _to_store(problem: CambProblem, target: Target, trained: Trained) -> Stored:
    surrogate = CambSurrogate(
        problem.camb,
        problem.layout,
        problem.to_coordinates,
        trained.surrogate,
        problem.accepted,
        trained.trust,
    )
    probes = np.vstack([_some(trained.draws, _PROBES), _some(trained.region, _PROBES)])
    far = problem.far_priors, problem.far_posteriors(surrogate)
    problem.camb.answer_with(surrogate.answer, surrogate.layout)
    # With many parameters a chain lies well below the peak. This is as rare as `reach` is in two.
    depth = stats.chi2.isf(np.exp(-target.reach / 2), len(problem.slow))
    posterior = Posterior(
        best=trained.best,
        reach=(trained.best - trained.lowest),
        depth=max(depth / 2, trained.best - trained.lowest),
        draws=trained.draws,
        probes=probes,
        at_probes=ln_posteriors(problem.model, probes),
    )
    summary = (
        f"Checked against CAMB on {trained.n_checked} fresh posterior draws: rms error in "
        f"chi-square {trained.rms:.2g} (tolerance {trained.tolerance:g}), after {trained.runs} "
        "runs."
    )
    sampled = problem.model.prior.params
    return Stored(
        surrogate,
        posterior,
        sampled,
        target.tolerance,
        target.reach,
        *trained.witness,
        summary,
        *far,
    )


def _some(points: Array, count: int) -> Array:
    return points[np.linspace(0, len(points) - 1, count).astype(int)]


def _for_post(problem: CambProblem, stored: Stored | None) -> Stored | None:
    """The surrogate that a chain was run with, if it is as good for what is now asked of it."""
    camb = problem.camb
    if stored and _fits(problem, stored) and stored.surrogate.layout.holds(problem.layout):
        probes = stored.posterior.probes[:_PROBES]
        camb.answer_with(stored.surrogate.answer, stored.surrogate.layout)
        fast = np.array([problem.evaluate(point) for point in probes])
        camb.answer_with(None, None)
        exact = np.array([problem.evaluate(point) for point in probes])
        error = 2 * np.sqrt(np.mean((fast[:, 0] - exact[:, 0]) ** 2))
        derived_agree = np.abs(fast - exact) <= 0.1 * exact.std(axis=0) + 1e-4 * np.abs(exact)
        allowed = max(stored.tolerance, _DEFAULT_TOLERANCE)
        if mpi.share(error < allowed and derived_agree[:, 1:].all()):
            camb.mpi_info("Using the chain's surrogate: error in chi-square %.2g.", error)
            return stored
    camb.mpi_info("Running the real CAMB: no surrogate is trained beside `one`, or in `post`.")
    return None
