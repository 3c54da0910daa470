"""A survey from simulations, as the paper makes it, and which density suits them best."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError, blaming
from ..maps.files import MAP_SUFFIXES
from ..stats.normal import fewest_realisations
from ..survey.checks import check_survey
from ..survey.formats.band_table import (
    check_bins_are_used,
    kept_rows,
    psf_templates,
    read_band_powers,
)
from ..survey.formats.data_table import differing_row
from ..survey.formats.source_table import read_sources
from ..survey.formats.survey_file import sample_covariance, with_realisation_settings
from ..survey.options import noise_levels
from ..survey.record import Rows, Survey
from .agreement import check_no_b_modes, check_noise_is_subtracted, check_same_units
from .gains import Gain, best_density, held_out_gains
from .measurements import Measurements, from_maps, from_tables, kind_of_maps, map_bands

log = logging.getLogger(__name__)

# The checks of a survey advise keys of the survey file. Here these options do the same.
_OPTION_FOR_KEY = {
    "`units: dl`": "`--units dl`",
    " in the survey file": "",
}


@dataclass(frozen=True)
class Calibration:
    """A survey made from simulations, and how well each density predicts them."""

    survey: Survey = field(repr=False)
    realisations: int
    gains: dict[str, Gain]  # of each copula over the Gaussian
    best: str | None  # None unless a density wins by more than chance
    lognormal_lead: Gain | None = None  # over the gamma copula

    def __str__(self) -> str:
        rows = self.survey.rows
        lines = [f"{self.realisations} realisations of {len(rows)} {_noun(rows)}."]
        if not self.gains:
            return f"{lines[0]} They are too few to hold half out and compare the densities."
        lines.append("Gain in ln L over the Gaussian, for each held-out realisation:")
        for name, gain in self.gains.items():
            lines.append(
                f"  {name:10}{gain.value:+.3f} +- {gain.error:.3f}  ({gain.swapped:+.3f} with the "
                "halves swapped)"
            )
        return "\n".join([*lines, self._verdict()])

    def _verdict(self) -> str:
        if self.best is None:
            return "No gain is clear of its error, so it cannot be told which density fits best."
        if self.best == "gaussian":
            return "The gaussian density fits best. Use GaussianLikelihood."
        if self.best == "power":
            return "The copula, in its power form, beats the Gaussian. Use CopulaLikelihood."
        if self.lognormal_lead and not self.lognormal_lead.sign:
            return (
                f"The {self.best} copula beats the Gaussian, but which copula fits best is within "
                f"the error. Use `marginal: {self.best}`."
            )
        return f"The {self.best} density fits best. Use `marginal: {self.best}`."


def calibrate(
    simulations: str | Path | Sequence[str | Path],
    data: str | Path,
    sources: Any,
    noise: Any = None,
    simulated_noise: str | None = None,
    side: float | None = None,
    bands: Any = None,
    seed: int | None = None,
    data_noise: str | None = None,
    units: str = "cl",
    healpix: str | None = None,
    mask: str | Path | Sequence[str | Path] | None = None,
    field: str | None = None,
    nested: bool = False,
) -> Calibration:
    """Make a survey from tables of realisations, or from maps.

    Flat maps need their `side` in degrees. HEALPix maps need `healpix`, which says whether their
    pixels are `averaged`, `smoothed` or `sampled`; they are `nested` if they state no order and are
    not RING, and their `field` is `convergence` or `shear`. `mask` names the weights of the pixels:
    one map for all bins, or one for each.

    `data` is a table of any statistics or, with maps, a table of band powers or a map. `sources`
    and `bands` are as in a recipe. The rest is for band powers, which alone are biased by noise.

    `noise` is the white noise power of each bin in steradians, or a `shape_noise` mapping;
    by default it is the data's column `noise`. Unless it is 0, `simulated_noise` says whether the
    simulations have its power `included` or `subtracted`, or are maps without noise, to `add` it
    to with this `seed`. `data_noise` says the same of the data: a map has it `included`, and a
    table by default `subtracted`. `units` is `dl` if band powers are of ell (ell + 1) C_ell / 2 pi.
    """
    listed = [simulations] if isinstance(simulations, str | Path) else simulations
    paths, data = [Path(path) for path in listed], Path(data)
    sources = read_sources(sources, Path())
    levels = _levels(noise, sources.n_bins)
    dl = settings.choice(units, "units", ("cl", "dl")) == "dl"
    kind = kind_of_maps(side, healpix, mask, field, nested)
    of_maps = kind is not None
    is_map = of_maps and data.suffix.lower() in MAP_SUFFIXES
    if seed is not None and simulated_noise != "add":
        raise InputError(
            "the seed has no effect: only `--simulated-noise add` draws random numbers"
        )
    if not of_maps and (bands is not None or mask or field or any(map(_is_maps, paths))):
        raise InputError(
            "for flat maps, give their side in degrees, and for HEALPix maps --healpix. Tables "
            "take no `bands`, `mask` or `field`."
        )
    # The data come first, so that a fault in them is found before the long work.
    measured = None if is_map else read_band_powers(data, sources.n_bins)
    if measured and not measured[0].is_band.all():
        with blaming(data.absolute()):
            levels = _levels_beside_angles(measured[0], sources.n_bins, levels, of_maps, dl)
    if levels is None and (is_map or simulated_noise == "add"):
        raise InputError("give the noise of the maps, with --noise or --shape-noise")
    if levels is not None:  # before the work is done
        _check_noise_options(bool(levels.any()), simulated_noise, data_noise, of_maps, is_map)

    if kind is None:
        assert measured is not None
        with blaming(data.absolute()):
            check_bins_are_used(measured[0], sources.n_bins)
        found = from_tables(paths, *measured, dl)
    else:
        rng = np.random.default_rng(settings.count(seed or 0, "seed", least=0))
        added = levels if simulated_noise == "add" else None
        edges = map_bands(bands, measured[0] if measured else None)
        found = from_maps(paths, data, sources.n_bins, dl, kind, edges, added, rng)

    with blaming(data.absolute()):
        noise_power = _noise_power(levels, found)
    if levels is None:
        _check_noise_options(bool(noise_power.any()), simulated_noise, data_noise, of_maps, False)
    kept, value, realisations = kept_rows(found.data), found.data["value"], found.realisations
    if simulated_noise != "subtracted":
        realisations = realisations - noise_power
    if is_map or data_noise == "included":
        value = value - noise_power
    named = ", ".join([*map(str, paths[:2]), "..."] if len(paths) > 2 else map(str, paths))
    with blaming(named):
        covariance = _covariance(realisations, found.rows, kept)
        if found.b_realisations is not None:
            simulated = realisations, found.b_realisations - noise_power
            check_no_b_modes(realisations.mean(axis=0), simulated[1].mean(axis=0), *simulated)
    with blaming(data.absolute()):
        if found.b_data is not None:
            check_no_b_modes(value, found.b_data - noise_power, *simulated)
        if not is_map:
            check_same_units(value[kept], realisations[:, kept], noise_power[kept])
        if not is_map and data_noise is None:
            in_doubt = simulated_noise == "included" and "noise" not in found.data
            columns = value[kept], realisations.mean(axis=0)[kept], noise_power[kept]
            check_noise_is_subtracted(*columns, covariance[np.ix_(kept, kept)], in_doubt)
    with blaming(f"{named} and {data}"), _advising_options():
        survey = Survey(
            name="the calibrated survey",
            rows=found.rows,
            windows=found.windows,
            sources=sources,
            value=value,
            covariance=covariance,
            kept=kept,
            field=kind.field if kind else "convergence" if found.rows.is_band.all() else "shear",
            noise=noise_power if found.rows.is_band.any() else None,
            realisations=realisations,
            psf=psf_templates(found.data),
            area=found.area,
        )
        survey = check_survey(with_realisation_settings(survey, {}))
    if "fiducial" in found.data:
        log.info("%s: the mean of the simulations replaces its column `fiducial`", data)
    gains, lead = held_out_gains(survey)
    return Calibration(survey, len(realisations), gains, best_density(gains, lead), lead)


def _is_maps(path: Path) -> bool:
    return path.is_dir() or ".fit" in path.name.lower()


def _noun(rows: Rows) -> str:
    return "band powers" if rows.is_band.all() else "data points"


def _levels(noise: Any, n_bins: int) -> Array | None:
    if noise is None:
        return None
    if isinstance(noise, Mapping):
        return noise_levels(noise, n_bins)
    if (levels := settings.numbers(noise, "noise", n_bins)).min() < 0:
        raise InputError(f"the noise power cannot be negative, as {levels.min():g} is")
    return levels


def _levels_beside_angles(
    rows: Rows, n_bins: int, levels: Array | None, of_maps: bool, dl: bool
) -> Array | None:
    """The noise `levels` for data with xi+/- or COSEBIs, from which none is subtracted."""
    if of_maps:
        rows.require_bands("calibrating from maps")
    if rows.is_band.any():
        return levels
    if dl:
        rows.require_bands("`--units dl`")
    if levels is not None and levels.any():
        raise InputError(
            f"the noise given has no effect, since it does not bias {' or '.join(rows.statistics)}"
            ". Leave it out, and use simulations that have the survey's shape noise."
        )
    return np.zeros(n_bins)


def _check_noise_options(
    is_noisy: bool, simulated: str | None, data: str | None, of_maps: bool, data_is_map: bool
) -> None:
    if not is_noisy:
        for option, given in (("--simulated-noise", simulated), ("--data-noise", data)):
            if given is not None:
                raise InputError(f"`{option} {given}` has no effect, since the noise is 0")
        return
    allowed = ("included", "add") if of_maps else ("included", "subtracted")
    if simulated not in allowed:
        raise InputError(
            "say what the simulations do with the noise, with --simulated-noise: "
            + " or ".join(allowed)
        )
    if data not in (None, "included", "subtracted"):
        raise InputError(f"--data-noise must be included or subtracted, not {data!r}")
    if data_is_map and data == "subtracted":
        raise InputError("`--data-noise subtracted` needs a table: a map includes its noise")


def _noise_power(levels: Array | None, found: Measurements) -> Array:
    """The noise in each row: the data's own column, which white `levels` must not contradict."""
    column = found.data.get("noise")
    if levels is None:
        if column is None:
            raise InputError(
                "it has no column `noise`, so give --shape-noise or --noise (0 if there is none)"
            )
        return column
    white = levels[found.rows.bin1] * found.white
    if (
        column is not None
        and (row := differing_row(column, white, kept_rows(found.data))) is not None
    ):
        raise InputError(
            f"its column `noise` has {column[row]:.4g} for {found.rows.describe(row)}, but the "
            f"noise given makes that {white[row]:.4g}. To use the column, leave out --noise and "
            "--shape-noise. If it holds ell(ell+1)N/2pi, give `--units dl`."
        )
    return white


def _covariance(realisations: Array, rows: Rows, kept: Array) -> Array:
    """Too few realisations are refused before they have filled memory with a useless matrix."""
    if not kept.any():
        raise InputError("the column `kept` of the data cuts every row")
    if len(realisations) < (need := fewest_realisations(kept.sum())):
        raise InputError(
            f"{len(realisations)} realisations are too few for {kept.sum()} {_noun(rows)}. Give "
            f"at least {need} (several times that is better), or merge or cut scales."
        )
    return sample_covariance(realisations, rows)


@contextmanager
def _advising_options() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = str(error)
        for key, option in _OPTION_FOR_KEY.items():
            message = message.replace(key, option)
        raise InputError(message) from None
