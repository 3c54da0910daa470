"""The best fit of an input, with HESSE errors and MINOS intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .. import settings
from ..arrays import Array
from ..atomic import replacing
from ..errors import InputError
from ..likelihoods.lensing import LensingLikelihood
from ..minimise.best_fit import BestFit, FitError, crossing, from_the_best, spread
from ..minimise.objective import Objective
from ..models import Input, build_model, read_input
from ..results import table
from ..stats.wilks import wilks_threshold
from ..survey.record import Survey
from .goodness import Goodness, goodness_at

ONE_SIGMA = 0.6826894921370859


@dataclass(frozen=True)
class Estimate:
    """`lower` and `upper` are the ends of the interval: MINOS's if it was asked for, or HESSE's.

    Each end's status is "crossing" (MINOS), "hesse", "bound", "failed" or "none".
    """

    value: float
    hesse: float  # NaN where `status` says why there is none
    lower: float
    upper: float
    status: str  # "", "fixed", "at lower bound", "at upper bound", "at a wall" or "flat"
    lower_status: str
    upper_status: str

    @property
    def note(self) -> str:
        notes = [{"flat": "flat direction"}.get(self.status, self.status)]
        for end, status in (("lower", self.lower_status), ("upper", self.upper_status)):
            if status == "failed" or (status == "bound" and self.status != f"at {end} bound"):
                notes.append(f"{end} end {'is a bound' if status == 'bound' else 'FAILED'}")
        return ", ".join(filter(None, notes))


@dataclass(frozen=True)
class Fit:
    """If `valid` is false there are no numbers, and `message` says why."""

    valid: bool
    message: str = ""
    parameters: dict[str, Estimate] = field(default_factory=dict)
    derived: dict[str, Estimate] = field(default_factory=dict)
    level: float = ONE_SIGMA
    minus_2_ln_l: float = np.nan  # constraint terms included
    covariance: Array = field(default_factory=lambda: np.empty((0, 0)))  # in `parameters`' order
    proposal: Array = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    constraints: dict[str, str] = field(default_factory=dict)
    starts_agreeing: int = 0
    evaluations: int = 0
    # Of each lensing likelihood: its survey, and the best fit to the rows that are kept.
    predictions: dict[str, tuple[Survey, Array]] = field(default_factory=dict, repr=False)
    goodness: dict[str, Goodness] = field(default_factory=dict)  # of each lensing likelihood

    def __str__(self) -> str:
        if not self.valid:
            return f"The fit FAILED: {self.message}"
        rows = [
            {
                "parameter": name,
                "value": e.value,
                "hesse": e.hesse,
                "lower": e.lower,
                "upper": e.upper,
                "note": e.note,
            }
            for name, e in (self.parameters | self.derived).items()
        ]
        lines = [
            table(rows),
            f"Intervals hold {self.level:.1%}. -2 ln L = {self.minus_2_ln_l:.3f}, reached from "
            f"{self.starts_agreeing} starts, in {self.evaluations} evaluations.",
        ]
        for kind in ("bound", "wall"):
            if any(kind in e.status for e in self.parameters.values()):
                lines.append(
                    f"HESSE holds the parameters that are at a {kind}. MINOS lets them move."
                )
        lines += [f"Goodness of fit of {name}: {x}" for name, x in self.goodness.items()]
        terms = "; ".join(f"{name}: {text}" for name, text in self.constraints.items())
        return "\n".join([*lines, f"Constraint terms: {terms or 'none'}"])

    def save_proposal(self, path: str | Path) -> None:
        """Write the covariance as Cobaya's `covmat`. No direction in it is wider than the prior."""
        free = np.flatnonzero([e.status != "fixed" for e in self.parameters.values()])
        with replacing(Path(path)) as temporary:
            header = " ".join(np.array(list(self.parameters))[free])
            np.savetxt(temporary, self.proposal[np.ix_(free, free)], header=header)


def predictions_at(objective: Objective, point: Array) -> dict[str, tuple[Survey, Array]]:
    """By name, each lensing likelihood's survey and its prediction at these sampled parameters."""
    return {
        name: (like.survey, like.band_powers(point))
        for name, like in objective.model.likelihood.items()
        if isinstance(like, LensingLikelihood)
    }


def fit(
    source: Input,
    minos: bool | Sequence[str] = False,
    fix: Mapping[str, float] | None = None,
    level: float = ONE_SIGMA,
    starts: int = 4,
    seed: int = 0,
) -> Fit:
    """Maximise the likelihood of a Cobaya input, with `fix` held at those values.

    `minos` is true for all sampled parameters, or a list of sampled and derived ones.
    """
    rise, starts = wilks_threshold(level), settings.count(starts, "starts")
    objective = Objective(build_model(read_input(source)), fix)
    walked = objective.names if minos is True else list(minos or ())
    objective.check_names(walked)
    for name in () if minos is True else walked:
        if name in objective.fix:
            raise InputError(f"{name} is fixed, so it has no MINOS interval")
        if name.endswith("chi2"):
            raise InputError(f"{name} is a goodness of fit, so it has no MINOS interval")

    def estimate(best: BestFit, name: str, value: float) -> Estimate:
        status = dict(zip(objective.names, best.status)).get(name, "")
        if name in objective.fix:
            return Estimate(value, np.nan, value, value, "fixed", "none", "none")
        if name.endswith("chi2"):  # a goodness of fit is no estimate of anything
            return Estimate(value, np.nan, np.nan, np.nan, "", "none", "none")
        hesse = spread(objective, best, name, best.covariance)
        ends = []
        for side, bound in zip((-1, 1), objective.range_of(name)):
            end = value + side * np.sqrt(rise) * hesse
            if name in walked:
                ends.append(crossing(objective, best, name, side, rise))
            elif np.isnan(hesse):
                ends.append((np.nan, "none"))
            else:
                ends.append((end, "hesse") if side * (bound - end) > 0 else (bound, "bound"))
        return Estimate(value, hesse, ends[0][0], ends[1][0], status, ends[0][1], ends[1][1])

    def finish(best: BestFit) -> Fit:
        parameters, derived = (
            {
                name: estimate(best, name, x)
                for name, x in zip(names, objective.values(best.point, names))
            }
            for names in (objective.names, objective.derived)
        )
        return Fit(
            True, "", parameters, derived, level, best.chi2, best.covariance, best.metric,
            objective.constraints, best.starts_agreeing, objective.evaluations,
            predictions_at(objective, best.point), goodness_at(objective, best),
        )  # fmt: skip

    try:
        return from_the_best(objective, starts, seed, finish)
    except FitError as error:
        return Fit(False, str(error))
