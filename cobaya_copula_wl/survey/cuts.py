"""Scale cuts: the settings `ell_min`, `ell_max` and `cuts`. Each acts, or is refused."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError, blaming
from ..physics.rows import CORRELATIONS
from .cuts_ini import limits_of_ini
from .record import CUT_SLACK, Survey
from .scale_limits import ROUNDING, Limit
from .selection import named_statistics, selected_rows, source_bins

# Each scale that can be cut: the statistics that have it, and the slack of its limits. Angles have
# none, as in CosmoSIS, because published limits can lie within 0.1% of a bin's angle.
_SCALES = {
    "ell": (("cl",), CUT_SLACK),
    "theta": (CORRELATIONS, ROUNDING),
    "n": (("cosebis",), ROUNDING),
}
_LIMITS = tuple(f"{scale}_{end}" for scale in _SCALES for end in ("min", "max"))


def with_cuts(survey: Survey, options: Mapping[str, Any], folder: Path = Path()) -> Survey:
    """Switch off the rows that `statistics`, `drop_bins`, `ell_min`, `ell_max` or `cuts` remove.

    If `cuts` is the path of a CosmoSIS file, that is relative to `folder`.
    """
    selected = selected_rows(survey, options)
    overall = {key: options.get(key) for key in ("ell_min", "ell_max")}
    limits = _limits(survey, overall, np.ones(len(selected), dtype=bool), "")
    cuts = options.get("cuts") or []
    if isinstance(cuts, str | Path):
        path = settings.file_path(cuts, "cuts", folder)
        with blaming(path.absolute()):
            limits += limits_of_ini(path, survey)
    elif isinstance(cuts, list):
        for entry in cuts:
            limits += _limits_of_entry(survey, entry, options.get("statistics") is not None)
    else:
        raise InputError(
            "cuts must be a list, like [{bins: [1, 2], ell_max: 1000}], or a CosmoSIS .ini file"
        )
    if not limits and selected.all():
        return survey
    failed = np.sum([~selected, *(~limit.passes for limit in limits)], axis=0)
    if (kept := survey.kept & (failed == 0)).any():
        for limit in limits:
            _check_not_looser(replace(limit, applies=limit.applies & selected), survey, failed)
    return replace(survey, kept=kept)


def _limits_of_entry(survey: Survey, entry: Any, is_chosen: bool) -> list[Limit]:
    """`is_chosen` says that `statistics` was given, and so a file may have been read in part."""
    cut = settings.mapping(entry, "a cut", ("statistic", "bins", *_LIMITS))
    rows, applies, whose = survey.rows, np.ones(len(survey.rows), dtype=bool), []
    if names := named_statistics(cut.get("statistic")):
        have = set(rows.statistics)
        missing = set(names) - have
        # The published cuts of xi+ and xi- serve as they are for either alone.
        if missing and not (is_chosen and missing < set(CORRELATIONS) <= missing | have):
            raise InputError(
                f"the cut {cut} names no row: the survey has {', '.join(rows.statistics)}"
            )
        if missing == set(names):
            return []
        applies &= np.isin(rows.statistic, names)
        whose.append(" and ".join(names))
    if "bins" in cut:
        pair = source_bins(cut["bins"], "a cut", survey.sources.n_bins)
        if len(pair) != 2:
            raise InputError(f"a cut needs two bins from 1 to {survey.sources.n_bins}: {cut}")
        applies &= (rows.keys[:, 1:] + 1 == sorted(pair)).all(axis=1)
        whose.append(f"bins {pair}")
    words = ", ".join(whose)
    if not applies.any():
        raise InputError(f"the cut of {words} names no row: none is of that pair")
    if not (limits := _limits(survey, cut, applies, words, "bins" in cut)):
        scale = _scale_of(rows.statistic[applies.argmax()])
        raise InputError(
            f"the cut {cut} has no effect without {scale}_min or {scale}_max. To drop all its "
            f"rows, give it `{scale}_max: 0`."
        )
    return limits


def _scale_of(statistic: str) -> str:
    return next(scale for scale, (names, _) in _SCALES.items() if statistic in names)


def _limits(
    survey: Survey, given: Mapping[str, Any], named: Array, whose: str, is_of_pair: bool = False
) -> list[Limit]:
    """The limits in `given`, each on those of the `named` rows that have its scale."""
    limits, rows = [], survey.rows
    for key in _LIMITS:
        if given.get(key) is None:
            continue
        scale, end = key.split("_")
        statistics, slack = _SCALES[scale]
        value = settings.number(given[key], key)
        text = f"`{key}: {value:g}`" + (f" for {whose}" if whose else "")
        if not (applies := named & np.isin(rows.statistic, statistics)).any():
            other = rows.statistic[named.argmax()]
            raise InputError(
                f"{text} names no row: {other} is cut by {_scale_of(other)}_min and "
                f"{_scale_of(other)}_max, in `cuts`"
            )
        limits.append(Limit.on(rows, applies, end == "max", value, slack, text, is_of_pair))
        least = settings.number(given.get(f"{scale}_min") or 0, f"{scale}_min")
        if 0 < value < least:
            raise InputError(f"{text} is below its {scale}_min, {least:g}, and so keeps no row")
    return limits


def _check_not_looser(limit: Limit, survey: Survey, failed: Array) -> None:
    """Refuse a limit that removes nothing, and promises rows that a tighter cut has removed.

    `failed` is the number of limits that each row fails.
    """
    if (survey.kept & ~limit.passes & (failed == 1)).any():
        return
    kept = survey.kept & (failed == 0) & limit.applies
    promised = limit.applies & limit.passes
    # A pair's own cut may well be tighter than the limit of all pairs.
    if not (limit.is_of_pair and kept.any()):
        promised &= failed == 0
    # The angles of one angular bin differ a little from pair to pair.
    promised &= ~np.isin(survey.rows.group, survey.rows.group[kept])
    if (lost := promised & (limit.outwards > limit.outwards[kept].max(initial=-np.inf))).any():
        raise InputError(
            f"{limit.text} has no effect: a tighter cut has already removed "
            f"{survey.rows.describe(lost.argmax())}, and cuts only ever remove rows. Remove this "
            "one, or loosen the other: the survey's own, ell_min, ell_max, cuts or the column "
            "`kept`."
        )
