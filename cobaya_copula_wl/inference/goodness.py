"""How well each survey is fitted, given how many parameters the fit has spent on it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array
from ..likelihoods.fitted import whitened_prediction
from ..likelihoods.lensing import LensingLikelihood
from ..minimise.best_fit import BestFit
from ..minimise.gauss_newton import curvature_of, forward_differences
from ..minimise.objective import Objective
from ..stats.normal import p_value

_STIFF = 1e6  # the curvature that holds a fixed derived parameter, over that of a free one


@dataclass(frozen=True)
class Goodness:
    """Of one lensing likelihood at the best fit. `chi2` has no constraint terms in it."""

    chi2: float
    points: int
    fitted: float  # the effective number of parameters that these data have set
    p_value: float  # NaN if the fit leaves no degree of freedom
    realisations: int | None  # behind the covariance; the p-value allows for them

    def __str__(self) -> str:
        text = f"chi-square {self.chi2:.2f} for {self.points} points, with {self.fitted:.1f} "
        text += "effective parameters fitted"
        if np.isnan(self.p_value):
            return f"{text}, which leaves nothing to test"
        text += f", p = {self.p_value:.2g}"
        if self.realisations is not None:
            text += f" (allowing for a covariance from {self.realisations} realisations)"
        return text


def goodness_at(objective: Objective, best: BestFit) -> dict[str, Goodness]:
    """By name, for each lensing likelihood."""
    likelihoods = objective.model.likelihood.items()
    lensing = {name: x for name, x in likelihoods if isinstance(x, LensingLikelihood)}
    if not lensing:
        return {}
    with objective.near(best.point):
        counts = _effective_parameters(objective, best, lensing)
    objective(best.point)
    results = {}
    for (name, like), fitted in zip(lensing.items(), counts):
        chi2, points, realisations = like.goodness_of_fit(), len(like.data), like.survey.sample_size
        p = p_value(chi2, points, realisations, fitted)
        results[name] = Goodness(chi2, points, fitted, p, realisations)
    return results


def _effective_parameters(
    objective: Objective, best: BestFit, lensing: dict[str, LensingLikelihood]
) -> list[float]:
    """tr(F_total^-1 F) for each likelihood's curvature F: by so much a fit lowers its chi-square.

    F_total has the priors and all other likelihoods too. A parameter at a bound or a wall is held.
    A flat prior counts as a Gaussian as wide as its range, which only matters in directions that
    the data hardly feel.
    """
    free = np.flatnonzero(np.isin(best.status, ["", "flat"]))
    if not len(free):
        return [0.0] * len(lensing)
    point, widths = best.point, 1 / np.sqrt(np.linalg.inv(best.metric).diagonal())
    predictions = [whitened_prediction(like) for like in lensing.values()]
    _, _, slopes = forward_differences(
        objective, point, widths, free, lambda: np.concatenate([x() for x in predictions])
    )
    others = [name for name in objective.model.likelihood if name not in lensing]
    rest = curvature_of(partial(_other_terms, objective, others), objective, point, widths, free)
    # In units of the widths, or parameters as unlike as A_s and H0 would spoil the inverse.
    unit = widths[free]
    slopes = slopes * unit
    total = slopes.T @ slopes + rest * np.outer(unit, unit)
    total += np.diag((unit / objective.widths[free]) ** 2)
    if objective.fixed_derived:
        for held in objective.slopes(point, widths, free, objective.fixed_derived)[1:] * unit:
            total += _STIFF * np.outer(held, held) / (held @ held or 1)
    shares = np.sum(slopes * np.linalg.solve(total, slopes.T).T, axis=1)  # one for each datum
    ends = np.cumsum([len(like.data) for like in lensing.values()])
    return [float(part.sum()) for part in np.split(shares, ends[:-1])]


def _other_terms(objective: Objective, others: list[str], point: Array) -> float:
    """-2 ln of the priors, and of the likelihoods that are named in `others`."""
    chi2 = objective.prior_chi2(point)
    if others and np.isfinite(chi2):
        ln_l = objective.model.loglikes(point, as_dict=True, return_derived=False)
        chi2 -= 2 * sum(ln_l[name] for name in others)
    return chi2
