"""The parameters that simulated data vectors were made with, for when the user does not say."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..minimise.best_fit import BestFit
from ..minimise.objective import EXCLUDED, Objective
from ..simulate.mock import lensing_likelihood
from ..stats.normal import Normal


class _MeanObjective(Objective):
    """Least squares between the prediction and the mean of the realisations.

    The mean is an estimate of the prediction under any density. A copula's best fit to it would be
    biased, since a skewed density does not peak at its mean. The mean of n realisations counts as n
    surveys, so constraints and other likelihoods get 1 / n of its weight: enough to settle only
    what it leaves open.
    """

    def __init__(self, objective: Objective, realisations: Array) -> None:
        super().__init__(objective.model, objective.fix)
        self._like = lensing_likelihood(self.model)
        self._normal = Normal(self._like.survey.kept_covariance)
        self._mean, self._count = realisations.mean(axis=0), len(realisations)

    def evaluate(self, point: Array, derived: tuple[str, ...] | list[str] = ()) -> Array:
        outputs = super().evaluate(point, derived)
        if outputs[0] < EXCLUDED:
            others = outputs[0] + 2 * self._like.current_logp
            misfit = self._normal.evaluate(self._like.band_powers() - self._mean)[1]
            outputs[0] = misfit + others / self._count
        return outputs


def truth_of_realisations(
    objective: Objective, best: BestFit, realisations: Array, known: Mapping[str, float]
) -> Array:
    """The sampled parameters that predict the mean of `realisations`, with `known` ones held.

    `realisations` has one data vector a row, of the data points that the cuts keep.
    """
    found = _MeanObjective(objective, realisations).minimise(best.point, best.metric, known)
    if not found.converged:
        raise InputError(
            "the mean of the realisations could not be fitted. Give their true values with --at."
        )
    return np.array(found.point)
