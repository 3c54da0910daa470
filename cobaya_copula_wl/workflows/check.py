"""Loading an input once, and saying what was understood."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..likelihoods.lensing import LensingLikelihood
from ..models import Input, build_model, central_point, read_input, with_plain_camb
from ..results import table
from ..stats.normal import FiniteSample, Normal, p_value
from ..survey.record import Survey


@dataclass(frozen=True)
class BandSummary:
    ell: float
    kept: int
    of: int
    modes: float | None  # that a Gaussian field would need for these errors


@dataclass(frozen=True)
class SurveySummary:
    survey: str
    field: str
    mean_redshifts: list[float]
    bands: list[BandSummary]
    signal_to_noise: float
    chi2: float
    p_value: float
    realisations: int | None = None  # behind the covariance; the p-value allows for them

    def __str__(self) -> str:
        kept, total = (sum(getattr(band, name) for band in self.bands) for name in ("kept", "of"))
        rows = [
            {
                "ell": b.ell,
                "spectra kept": f"{b.kept} of {b.of}",
                "modes": f"{b.modes:.1f}" if b.modes else "-",
            }
            for b in self.bands
        ]
        few = ""
        if self.realisations is not None:
            few = f" (allowing for a covariance from {self.realisations} realisations)"
        return (
            f"{self.survey}: {self.field} spectra\n"
            f"Source bins: {len(self.mean_redshifts)}, at mean redshift "
            f"{', '.join(f'{z:.3f}' for z in self.mean_redshifts)}\n"
            f"Band powers kept: {kept} of {total}\n{table(rows)}\n"
            f"Signal to noise: {self.signal_to_noise:.1f}\n"
            f"Goodness of fit at this point: chi-square {self.chi2:.2f} for {kept} points, "
            f"p = {self.p_value:.2g}{few}"
        )


@dataclass(frozen=True)
class Check:
    point: dict[str, float]
    derived: dict[str, float]
    ln_likelihoods: dict[str, float]
    surveys: dict[str, SurveySummary]

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {x:.5g}" for name, x in (self.point | self.derived).items())
        parts = [f"Evaluated at {values}" if values else "No parameter is sampled."]
        for name, ln_l in self.ln_likelihoods.items():
            parts.append(f"{name}: ln L = {ln_l:.6f}\n{self.surveys.get(name, '')}".rstrip())
        return "\n\n".join(parts)


def check(source: Input, at: Mapping[str, float] | None = None) -> Check:
    """Evaluate an input once, with the real CAMB and errors on, at the centre of its `ref`."""
    model = build_model(with_plain_camb(read_input(source)), stop_at_error=True)
    point = central_point(model, at)
    named = dict(zip(model.prior.params, point.tolist()))
    result = model.logposterior(point, as_dict=True)
    if not result["logpost"] > -np.inf:
        raise InputError(f"the posterior is zero at {named}: ln L is {result['loglikes']}")
    surveys = {
        name: _summary(like)
        for name, like in model.likelihood.items()
        if isinstance(like, LensingLikelihood)
    }
    return Check(named, result["derived"], result["loglikes"], surveys)


def _summary(like: LensingLikelihood) -> SurveySummary:
    survey: Survey = like.survey
    bands, kept, signal = survey.rows, survey.kept, like.band_powers()
    modes = np.full(len(bands), np.nan)
    if survey.noise is not None:
        fiducial = signal if survey.fiducial is None else survey.fiducial[kept]
        modes[kept] = 2 * (fiducial + survey.noise[kept]) ** 2 / survey.covariance.diagonal()[kept]
    summaries = []
    for band in range(bands.group.max() + 1):
        rows = bands.group == band
        counts = modes[rows & bands.is_auto & np.isfinite(modes)]
        mean = float(counts.mean()) if len(counts) else None
        summaries.append(
            BandSummary(bands.centre[rows][0], int(kept[rows].sum()), int(rows.sum()), mean)
        )
    chi2, points = like.goodness_of_fit(), len(signal)
    squared = Normal(survey.kept_covariance).evaluate(signal)[1]
    realisations = _realisations_behind(survey)
    if realisations is not None:
        # The inverse of an estimated covariance is too large on average (Hartlap's factor).
        squared *= points / FiniteSample(realisations, 0).mean_chi2(points)
    return SurveySummary(
        survey.name,
        survey.field,
        survey.sources.mean_z.tolist(),
        summaries,
        float(np.sqrt(squared)),
        chi2,
        p_value(chi2, points, realisations),
        realisations,
    )


def _realisations_behind(survey: Survey) -> int | None:
    """How many simulations gave the covariance, whether or not ln L is corrected for that."""
    if survey.finite_sample is not None:
        return survey.finite_sample.realisations
    return None if survey.realisations is None else len(survey.realisations)
