"""Scale cuts: the settings `ell_min`, `ell_max` and `cuts`. Each acts, or is refused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError
from .record import CUT_SLACK, Survey


@dataclass(frozen=True, eq=False)
class _Limit:
    """One `ell_min` or `ell_max`. Its arrays have an entry for each row of the survey."""

    text: str
    is_of_pair: bool
    applies: Array  # to this row
    outwards: Array  # ell for an upper limit, and minus ell for a lower one
    passes: Array  # true too where the limit does not apply


def with_cuts(survey: Survey, options: Mapping[str, Any]) -> Survey:
    """Switch off the rows whose centres lie outside `ell_min`, `ell_max` or a pair's `cuts`."""
    limits = _limits(survey, options, np.ones(len(survey.rows), dtype=bool), "")
    cuts = options.get("cuts") or []
    if not isinstance(cuts, list):
        raise InputError("cuts must be a list, like [{bins: [1, 2], ell_max: 1000}]")
    for entry in cuts:
        limits += _limits_of_pair(survey, entry)
    if not limits:
        return survey
    failed = np.sum([~limit.passes for limit in limits], axis=0)
    if (kept := survey.kept & (failed == 0)).any():
        for limit in limits:
            _check_not_looser(limit, survey, failed)
    return replace(survey, kept=kept)


def _limits_of_pair(survey: Survey, entry: Any) -> list[_Limit]:
    cut = settings.mapping(entry, "a cut", ("bins", "ell_min", "ell_max"), ("bins",))
    pair = [
        settings.count(b, "a cut's bin") for b in settings.numbers(cut["bins"], "bins").tolist()
    ]
    if len(pair) != 2 or max(pair) > survey.sources.n_bins:
        raise InputError(f"a cut needs two bins from 1 to {survey.sources.n_bins}: {entry}")
    applies = (survey.rows.keys[:, 1:] + 1 == sorted(pair)).all(axis=1)
    if not applies.any():
        raise InputError(f"the cut of bins {pair} has no effect: no band power is of that pair")
    if not (limits := _limits(survey, cut, applies, f" for bins {pair}")):
        raise InputError(
            f"the cut of bins {pair} has no effect without ell_min or ell_max. To drop the whole "
            "pair, give it `ell_max: 0`."
        )
    return limits


def _limits(survey: Survey, given: Mapping[str, Any], applies: Array, pair: str) -> list[_Limit]:
    limits = []
    for key, sign in (("ell_min", -1), ("ell_max", 1)):
        if given.get(key) is not None:
            value, outwards = settings.number(given[key], key), sign * survey.rows.centre
            inside = outwards <= sign * value * (1 + sign * CUT_SLACK)
            text = f"`{key}: {value:g}`{pair}"
            limits.append(_Limit(text, bool(pair), applies, outwards, inside | ~applies))
    return limits


def _check_not_looser(limit: _Limit, survey: Survey, failed: Array) -> None:
    """Refuse a limit that removes nothing, and promises bands that a tighter cut has removed.

    `failed` is the number of limits that each row fails.
    """
    if (survey.kept & ~limit.passes & (failed == 1)).any():
        return
    kept = survey.kept & (failed == 0) & limit.applies
    promised = limit.applies & limit.passes
    # A pair's own cut may well be tighter than the limit of all pairs.
    if not (limit.is_of_pair and kept.any()):
        promised &= failed == 0
    if (lost := promised & (limit.outwards > limit.outwards[kept].max(initial=-np.inf))).any():
        raise InputError(
            f"{limit.text} has no effect: a tighter cut has already removed "
            f"{survey.rows.describe(lost.argmax())}, and cuts only ever remove rows. Remove this "
            "one, or loosen the other: ell_min, ell_max, cuts or the column `kept`."
        )
