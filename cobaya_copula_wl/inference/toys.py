"""Drawing toy experiments and fitting them."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError
from ..likelihoods.base import BandPowerLikelihood
from ..likelihoods.lensing import LensingLikelihood
from ..minimise.best_fit import BestFit
from ..minimise.objective import Objective
from ..models import Info, build_model, fast_camb
from ..parallel import Worker, model_key, run_jobs
from ..simulate.mock import (
    MOCK_SOURCES,
    Sampler,
    check_area_has_maps,
    check_source_suits,
    lensing_likelihood,
    sampler,
)
from ..stats.correlation import to_correlation
from ..survey.formats.matrices import read_realisations

TOY_SOURCES = (*(name for name in MOCK_SOURCES if name != "noiseless"), "realisations")
FITTED, ZERO_LIKELIHOOD, FAILED = 0, 1, 2
MAX_TOYS = 1_000_000

_BATCH = 50
_CHECKED = 8
# Toys stray about 3 sigma from their truth. From this chi-square, that passes a surrogate's reach.
_FAR_TRUTH = 12.0
_PRIOR_DRAWS = 500  # to tell a `prior:` that only excludes from one that also weights
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Plan:
    """All that fixes the toys, besides the model and the true point."""

    names: list[str]  # the parameters to test
    fix: Mapping[str, float]
    metric: Array
    draw_from: str
    seed: int
    area: float | None = None
    realisations: Array | None = None


@dataclass(frozen=True, eq=False)
class Toys:
    """One row a toy. Where `status` is not FITTED the rest is NaN."""

    status: Array
    chi2: Array  # the goodness of fit at the best fit
    estimates: Array  # of `Plan.names`
    statistics: Array  # the rise in chi-square from the best fit to each true value
    points: Array  # the best fit, and then the fit with each true value held

    @classmethod
    def from_rows(cls, rows: Array, n_names: int) -> "Toys":
        status, chi2, estimates, statistics, points = np.split(
            rows, np.cumsum([1, 1, n_names, n_names]), 1
        )
        return cls(
            status[:, 0],
            chi2[:, 0],
            estimates,
            statistics,
            points.reshape(len(rows), n_names + 1, -1),
        )

    def count(self, status: int) -> int:
        return int(np.sum(self.status == status))


def surrogate_note(error: float | None) -> str:
    """A last line for a report, if a surrogate was used."""
    if error is None:
        return ""
    return f"\nAgainst the real CAMB, the farthest toys err by at most {error:.2g} in chi-square."


def check_toy_options(count: int, draw_from: str, seed: int, area: float | None) -> str:
    """Refuse options that are wrong, or that would have no effect. Returns `draw_from`, tidied."""
    if settings.count(count, "toys", least=2) > MAX_TOYS:
        raise InputError(f"{count:,} toys are more than the limit of {MAX_TOYS:,}")
    settings.count(seed, "seed", least=0)
    draw_from = settings.choice(draw_from, "source of toys", TOY_SOURCES)
    check_area_has_maps(draw_from, area)
    return draw_from


def _walls_only(objective: Objective) -> set[str]:
    """The names under `prior:` that take one value wherever they allow a point, like a bound."""
    prior = objective.model.prior
    if not prior.external:
        return set()
    draws = prior.sample(_PRIOR_DRAWS, ignore_external=True, random_state=np.random.default_rng(0))
    columns = np.array([prior.logps(point)[1:] for point in draws]).T
    return {
        name for name, x in zip(prior.external, columns) if len(np.unique(x[np.isfinite(x)])) == 1
    }


def check_can_draw(objective: Objective, draw_from: str = "own") -> None:
    """Refuse a model for which toys cannot be drawn from this source."""
    model = objective.model
    for name, like in model.likelihood.items():
        if not isinstance(like, BandPowerLikelihood):
            raise InputError(f"toys need every likelihood to draw data, and {name} cannot")
        check_source_suits(like, draw_from)
    has_lensing = any(isinstance(like, LensingLikelihood) for like in model.likelihood.values())
    if draw_from != "own" and not has_lensing:
        raise InputError(f"toys from {draw_from} need a CopulaLikelihood or GaussianLikelihood")
    redrawn = {objective.names[i] for i in objective.gaussian} | objective.fix.keys()
    for name in objective.constraints.keys() - redrawn - _walls_only(objective):
        raise InputError(
            f"toys redraw each constraint term, and can only if it is Gaussian: {name} is not"
        )


def toy_realisations(objective: Objective, draw_from: str, path: str | Path | None) -> Array | None:
    """The simulated data vectors that serve as toys: those of a file, or the survey's own."""
    if draw_from != "realisations":
        return None
    like = lensing_likelihood(objective.model)
    if path is not None:
        rows = like.survey.rows.take(like.survey.kept)
        return read_realisations(Path(path), len(rows), rows)
    if like.survey.realisations is None:
        raise InputError("the survey has no realisations: name a file of them")
    return like.survey.realisations[:, like.survey.kept]


def goodness_of_fit(objective: Objective, point: Array) -> float:
    objective(point)
    return objective.constraint_chi2(point) + sum(
        x.goodness_of_fit() for x in objective.model.likelihood.values()
    )


class _Fitter:
    """Toy number i is the same data whoever draws it, and at every true point the same noise."""

    def __init__(self, objective: Objective, plan: Plan) -> None:
        self.objective, self.plan = objective, plan
        self._likelihoods = list(objective.model.likelihood.values())
        self._data = [like.data for like in self._likelihoods]
        self._truth: Array | None = None
        self._samplers: list[Sampler] = []

    def load(self, truth: Array, index: int) -> bool:
        """Put a toy's data in the model. False if a likelihood rules them out."""
        objective, plan = self.objective, self.plan
        if truth is not self._truth:
            source = "own" if plan.realisations is not None else plan.draw_from
            self._samplers = [sampler(like, truth, source, plan.area) for like in self._likelihoods]
            self._truth = truth
        rng = np.random.default_rng([plan.seed, index])
        data = [draw(rng) for draw in self._samplers]
        if plan.realisations is not None:
            data[self._likelihoods.index(lensing_likelihood(objective.model))] = plan.realisations[
                index
            ]
        objective.redrawn = rng.normal(truth[objective.gaussian], objective.sigmas)
        try:
            for like, values in zip(self._likelihoods, data):
                like.set_data(values)
        except np.linalg.LinAlgError:
            return False
        return True

    def restore(self) -> None:
        self.objective.redrawn = None
        for like, values in zip(self._likelihoods, self._data):
            like.set_data(values)

    def __call__(self, job: tuple[Array, int, int]) -> Array:
        truth, start, stop = job
        true_values = self.objective.values(truth, self.plan.names)
        rows = np.full(
            (stop - start, 2 + 2 * len(true_values) + (len(true_values) + 1) * len(truth)), np.nan
        )
        try:
            for row, index in zip(rows, range(start, stop)):
                fitted = [ZERO_LIKELIHOOD]
                if self.load(truth, index):
                    with self.objective.searching():  # `_surrogate_error` checks the outcome
                        fitted = self._fit(truth, true_values)
                row[: len(fitted)] = fitted
        finally:
            self.restore()
        return rows

    def _fit(self, truth: Array, true_values: Array) -> Any:
        objective, plan = self.objective, self.plan
        held = [
            objective.minimise(truth, plan.metric, {n: x}) for n, x in zip(plan.names, true_values)
        ]
        if not all(minimum.converged for minimum in held):
            return [FAILED]
        # Starting from the lowest of those, the best fit cannot end above any of them.
        best = objective.minimise(min(held, key=lambda minimum: minimum.chi2).point, plan.metric)
        if not best.converged:
            return [FAILED]
        return np.concatenate(
            [
                [FITTED, goodness_of_fit(objective, best.point)],
                objective.values(best.point, plan.names),
                [max(minimum.chi2 - best.chi2, 0) for minimum in held],
                *(minimum.point for minimum in (best, *held)),
            ]
        )


def _worker(info: Info, plan: Plan) -> Worker:
    return _Fitter(Objective(build_model(info), plan.fix), plan)


def run_toys(
    info: Info,
    objective: Objective,
    best: BestFit,
    plan: Plan,
    truths: Sequence[Array],
    count: int,
    workers: int | None,
) -> tuple[list[Toys], float | None]:
    """`count` toys at each true point and, behind `FastCAMB`, the worst error found in a statistic.

    Toys stray further than the posterior. So those that went farthest are checked against the real
    CAMB, and if they fail, a surrogate is trained about the true points and all are run again.
    """
    count = settings.count(count, "toys", least=2)
    if plan.realisations is not None and len(plan.realisations) < count:
        count = len(plan.realisations)
        _log.info("There are %d realisations, and so as many toys.", count)
    jobs = [(truth, i, min(i + _BATCH, count)) for truth in truths for i in range(0, count, _BATCH)]
    centre = truths[len(truths) // 2]
    far = any(objective.doubt(x) > 1 or objective(x) - best.chi2 > _FAR_TRUTH for x in truths)
    for reach in (50, 100) if far and fast_camb(objective.model) else (None, 50, 100):
        if reach:
            _log.info("Training a surrogate for the toys, to a chi-square of %d.", reach)
            info = _with_same_fiducials(info, objective, plan)
            info = _centred_on(info, objective, centre, reach)
            objective = Objective(build_model(info), plan.fix)
        fitter = _Fitter(objective, plan)
        fitter.load(truths[0], 0)  # a source that cannot be drawn is refused here, not in a worker
        fitter.restore()
        key = [model_key(info, objective.model), vars(plan)]
        pool = (
            1
            if workers is None and count * len(truths) <= 4 * _BATCH and fast_camb(objective.model)
            else workers
        )
        rows = np.vstack(
            run_jobs(partial(_worker, info, plan), jobs, key, "Fitting toys", pool, fitter)
        )
        toys = [Toys.from_rows(part, len(plan.names)) for part in np.split(rows, len(truths))]
        if not fast_camb(objective.model):
            return toys, None
        error, passed = _surrogate_error(fitter, truths, toys)
        if passed:
            return toys, error
    raise InputError(
        f"where the toys go, the surrogate errs by {error:.2g} in chi-square. Lower FastCAMB's "
        "`tolerance`, or use `camb`."
    )


def _with_same_fiducials(info: Info, objective: Objective, plan: Plan) -> Info:
    """The input with each `fiducial: best_fit` that is in use held, whatever data it is given."""
    blocks = dict(info["likelihood"])
    for name, like in objective.model.likelihood.items():
        if isinstance(like, LensingLikelihood) and like.survey.fiducial_is_best_fit:
            survey = like.with_fiducial() if plan.draw_from == "copula" else like.survey
            if survey.fiducial is not None:
                blocks[name] = _options(blocks[name]) | {"fiducial": survey.fiducial}
    return info | {"likelihood": blocks}


def _centred_on(info: Info, objective: Objective, point: Array, reach: float) -> Info:
    """The input with noiseless data at `point`, so that `FastCAMB` trains about it.

    Gaussian constraints move there too. Each toy redraws their centres anyway.
    """
    info = copy.copy(info)
    camb = fast_camb(objective.model)
    assert camb
    with camb.exactly():
        data = {name: like.band_powers(point) for name, like in objective.model.likelihood.items()}
    info["likelihood"] = {
        name: _options(block) | {"data": data[name], "version": None}
        for name, block in info["likelihood"].items()
    }
    params = objective.model.info()["params"]
    info["params"] = dict(info.get("params") or {})
    for i, sigma in zip(objective.gaussian, objective.sigmas):
        if objective.model.prior.pdf[i].dist.name == "norm":
            prior = {"dist": "norm", "loc": float(point[i]), "scale": float(sigma)}
            name = objective.names[i]
            info["params"][name] = params[name] | {"prior": prior, "ref": prior}
    own = {"reach": max(reach, camb.reach), "version": None}
    info["theory"] = {
        name: _options(block) | own if name == camb.get_name() else block
        for name, block in info["theory"].items()
    }
    return info


def _options(block: Any) -> dict[str, Any]:
    """Cobaya lets a component's block be empty, or be its class."""
    return dict(block or {}) if isinstance(block, Mapping | None) else {"external": block}


def _surrogate_error(
    fitter: _Fitter, truths: Sequence[Array], toys: list[Toys]
) -> tuple[float, bool]:
    """Recompute with the real CAMB the largest statistic of the toys that went farthest."""
    objective = fitter.objective
    fitted = [(t, i) for t, part in enumerate(toys) for i in np.flatnonzero(part.status == FITTED)]
    if not fitted:
        return 0.0, True
    white = np.array([toys[t].points[i, 0] for t, i in fitted]) / np.sqrt(
        fitter.plan.metric.diagonal()
    )
    white = white @ np.linalg.cholesky(np.linalg.inv(to_correlation(fitter.plan.metric)))
    distance = np.linalg.norm(white - np.median(white, axis=0), axis=1)
    # Half of the checks go to the toys that left the checked region furthest, if any did.
    doubts = np.array([max(map(objective.doubt, toys[t].points[i])) for t, i in fitted])
    strays = [i for i in np.argsort(doubts)[-_CHECKED // 2 :] if doubts[i] > 1]
    errors, allowed = [], []
    camb = fast_camb(objective.model)
    assert camb
    try:
        with camb.exactly():
            for _ in range(min(_CHECKED, len(fitted))):
                pick = int(strays.pop() if strays else distance.argmax())
                distance = np.minimum(distance, np.linalg.norm(white - white[pick], axis=1))
                t, i = fitted[pick]
                fitter.load(truths[t], int(i))
                largest = toys[t].statistics[i].argmax()
                best, held = (objective(toys[t].points[i, k]) for k in (0, 1 + largest))
                errors.append(abs(held - best - toys[t].statistics[i, largest]))
                allowed.append(0.15 + 0.03 * toys[t].statistics[i, largest])
    finally:
        fitter.restore()
    return float(np.max(errors)), bool(np.all(np.array(errors) < allowed))
