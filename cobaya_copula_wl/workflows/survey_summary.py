"""What `check` says of one survey: the rows that are kept, and how well they fit."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..likelihoods.lensing import LensingLikelihood
from ..results import table
from ..stats.normal import FiniteSample, Normal, p_value
from ..survey.record import Survey


@dataclass(frozen=True)
class BandSummary:
    """One band. The cuts keep `kept` pairs of bins out `of` so many."""

    ell: float
    kept: int
    of: int
    modes: float | None  # that a Gaussian field would need for these errors


@dataclass(frozen=True)
class ScaleSummary:
    """One angular bin of xi+/-, or one mode of COSEBIs. Angles are in arcminutes."""

    statistic: str
    centre: float  # the angle, averaged over the pairs of bins; or the mode n
    theta_min: float
    theta_max: float
    kept: int
    of: int


@dataclass(frozen=True)
class StatisticSummary:
    """The kept rows of one statistic, taken without the others."""

    points: int
    signal_to_noise: float
    chi2: float
    p_value: float


@dataclass(frozen=True)
class SurveySummary:
    """`bands` has the band powers, and `scales` the other statistics."""

    survey: str
    field: str
    mean_redshifts: list[float]
    bands: list[BandSummary]
    scales: list[ScaleSummary]
    signal_to_noise: float
    chi2: float
    p_value: float
    statistics: dict[str, StatisticSummary]  # empty unless several are kept
    realisations: int | None = None  # behind the covariance; the p-value allows for them

    def __str__(self) -> str:
        names = list(dict.fromkeys(scale.statistic for scale in self.scales))
        held = ", ".join(["spectra", *names] if self.bands else names)
        lines = [
            f"{self.survey}: {self.field} {held}",
            f"Source bins: {len(self.mean_redshifts)}, at mean redshift "
            + ", ".join(f"{z:.3f}" for z in self.mean_redshifts),
        ]
        if self.bands:
            lines.append(_band_table(self.bands))
        lines += [_scale_table([x for x in self.scales if x.statistic == name]) for name in names]
        for name, own in self.statistics.items():
            lines.append(
                f"{name} alone: signal to noise {own.signal_to_noise:.1f}, chi-square "
                f"{own.chi2:.2f} for {own.points} points, p = {own.p_value:.2g}"
            )
        kept, few = sum(x.kept for x in self.bands) + sum(x.kept for x in self.scales), ""
        if self.realisations is not None:
            few = f" (allowing for a covariance from {self.realisations} realisations)"
        lines += [
            f"Signal to noise: {self.signal_to_noise:.1f}",
            f"Goodness of fit at this point: chi-square {self.chi2:.2f} for {kept} points, "
            f"p = {self.p_value:.2g}{few}",
        ]
        return "\n".join(lines)


def _band_table(bands: list[BandSummary]) -> str:
    kept, total = sum(band.kept for band in bands), sum(band.of for band in bands)
    rows = [
        {
            "ell": band.ell,
            "spectra kept": f"{band.kept} of {band.of}",
            "modes": f"{band.modes:.1f}" if band.modes else "-",
        }
        for band in bands
    ]
    return f"Band powers kept: {kept} of {total}" + (f"\n{table(rows)}" if kept else "")


def _scale_table(scales: list[ScaleSummary]) -> str:
    """Of one statistic."""
    kept, total = sum(x.kept for x in scales), sum(x.of for x in scales)
    statistic, rows = scales[0].statistic, []
    for x in scales:
        row = {"n" if statistic == "cosebis" else "theta/arcmin": f"{x.centre:.4g}"}
        if x.theta_min < x.theta_max:
            row["range/arcmin"] = f"{x.theta_min:.4g} to {x.theta_max:.4g}"
        rows.append(row | {"pairs kept": f"{x.kept} of {x.of}"})
    return f"{statistic} kept: {kept} of {total}" + (f"\n{table(rows)}" if kept else "")


def survey_summary(like: LensingLikelihood) -> SurveySummary:
    """Of a likelihood's survey, at the parameters last evaluated."""
    survey: Survey = like.survey
    signal, chi2 = like.band_powers(), like.goodness_of_fit()
    covariance, realisations = survey.kept_covariance, survey.sample_size
    kept, statistics = survey.rows.take(survey.kept), {}
    for name in kept.statistics if len(kept.statistics) > 1 else ():
        own = kept.statistic == name
        normal, points = Normal(covariance[np.ix_(own, own)]), int(own.sum())
        misfit = float(normal.evaluate((like.data - signal)[own])[1])
        statistics[name] = StatisticSummary(
            points,
            _signal_to_noise(normal, signal[own], realisations),
            misfit,
            p_value(misfit, points, realisations),
        )
    return SurveySummary(
        survey.name,
        survey.field,
        survey.sources.mean_z.tolist(),
        _bands(survey, signal),
        _scales(survey),
        _signal_to_noise(Normal(covariance), signal, realisations),
        chi2,
        p_value(chi2, len(signal), realisations),
        statistics,
        realisations,
    )


def _bands(survey: Survey, signal: Array) -> list[BandSummary]:
    """`signal` is the prediction for the kept rows. It stands in for a fiducial."""
    rows, kept = survey.rows, survey.kept
    modes = np.full(len(rows), np.nan)
    if survey.noise is not None:
        fiducial = signal if survey.fiducial is None else survey.fiducial[kept]
        modes[kept] = 2 * (fiducial + survey.noise[kept]) ** 2 / survey.covariance.diagonal()[kept]
    summaries = []
    for band in np.unique(rows.group[rows.is_band]):
        own = rows.group == band
        counts = modes[own & rows.is_auto & np.isfinite(modes)]
        mean = float(counts.mean()) if len(counts) else None
        summaries.append(
            BandSummary(rows.centre[own][0], int(kept[own].sum()), int(own.sum()), mean)
        )
    return summaries


def _scales(survey: Survey) -> list[ScaleSummary]:
    rows, summaries = survey.rows, []
    for group in np.unique(rows.group[~rows.is_band]):
        own = rows.group == group
        centre, low, high = (float(x[own].mean()) for x in (rows.centre, rows.low, rows.high))
        counts = int(survey.kept[own].sum()), int(own.sum())
        summaries.append(ScaleSummary(str(rows.statistic[own][0]), centre, low, high, *counts))
    return summaries


def _signal_to_noise(normal: Normal, signal: Array, realisations: int | None) -> float:
    squared = normal.evaluate(signal)[1]
    if realisations is not None:
        # The inverse of an estimated covariance is too large on average (Hartlap's factor).
        squared *= len(signal) / FiniteSample(realisations, 0).mean_chi2(len(signal))
    return float(np.sqrt(squared))
