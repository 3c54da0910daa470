"""Which parts of a file are read: those that `statistics` names, or else its cosmic shear."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError, check_known
from ...physics.rows import CORRELATIONS, STATISTICS
from ..selection import NOT_MODELLED

log = logging.getLogger(__name__)

DESCRIPTIONS = (("cl",), CORRELATIONS, ("cosebis",))
"""Each of these describes the whole of the shear, so two of them count it twice."""


@dataclass(frozen=True, eq=False)
class DataSet:
    """One statistic of one sample of galaxies: a FITS extension, or a SACC data type."""

    name: str  # the file's own
    statistic: str | None  # None if there is no name for it, as for B modes
    places: Array  # its rows of the file's covariance
    sample: str = ""  # its source galaxies
    fault: str | None = None  # why it cannot be read, if its statistic could


def choose(
    data_sets: Sequence[DataSet],
    statistics: Any,
    covariance: Array,
    path: Path,
    also_left_out: Sequence[str] = (),
) -> list[DataSet]:
    """The data sets to read, in their order. The log says what is left out.

    `statistics` is the option: None, `all`, or names of statistics or of data sets. `covariance`
    is the whole file's. `also_left_out` names other contents of the file, for the log.
    """
    if statistics is None:
        chosen = _cosmic_shear(data_sets, covariance, path)
    else:
        chosen = _named(data_sets, statistics)
    _check_is_one_survey(chosen, data_sets)
    others = [x for x in data_sets if x not in chosen]
    if left_out := [*map(_described, others), *also_left_out]:
        read = ", ".join(dict.fromkeys(x.name for x in chosen))
        log.info("%s: reading %s. Left out: %s.", path, read, ", ".join(left_out))
    return chosen


def counts_shear_twice(statistics: Collection[str]) -> bool:
    """Whether these statistics hold more than one description of the shear."""
    return sum(any(name in statistics for name in names) for names in DESCRIPTIONS) > 1


def _cosmic_shear(data_sets: Sequence[DataSet], covariance: Array, path: Path) -> list[DataSet]:
    shear = [x for x in data_sets if x.statistic in STATISTICS]
    if not shear:
        raise InputError(f"it has no cosmic shear, only: {_listed(data_sets)}")
    _check_is_one_sample(shear, data_sets)
    groups = []
    for names in DESCRIPTIONS:
        own = [x for x in shear if x.statistic in names]
        # A table with no covariance, such as a stored theory, is passed over if it can be spared.
        if covered := {x.statistic for x in own if len(x.places)}:
            groups.append([x for x in own if len(x.places) or x.statistic not in covered])
    chosen, *others = groups or [shear]
    for group in others:
        if covariance[np.ix_(_places(chosen), _places(group))].any():
            chosen = chosen + group
        else:
            log.info(
                "%s: %s would count the same shear twice, since the covariance has no terms "
                "between it and %s. To use it instead, set `statistics: [%s]`.",
                *(path, group[0].name, chosen[0].name, _statistics(group)),
            )
    return [x for x in data_sets if x in chosen]


def _named(data_sets: Sequence[DataSet], statistics: Any) -> list[DataSet]:
    names = [statistics] if isinstance(statistics, str) else statistics
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"statistics must be a name, a list of names or all, not {statistics!r}")
    names = [str(name).lower() for name in names]
    if names == ["all"]:
        if not (chosen := [x for x in data_sets if x.statistic]):
            raise InputError(f"it has no cosmic shear, only: {_listed(data_sets)}")
        return chosen
    chosen = []
    for name in names:
        found = [x for x in data_sets if x.statistic == name]
        found = found or [x for x in data_sets if x.name.lower() == name]
        if not found:
            check_known([name], (*STATISTICS, *NOT_MODELLED), "statistic")
            raise InputError(f"`statistics` names {name}, but it has only: {_listed(data_sets)}")
        chosen += found
    return [x for x in data_sets if x in chosen]


def _check_is_one_survey(chosen: Sequence[DataSet], data_sets: Sequence[DataSet]) -> None:
    if others := [x.statistic or x.name for x in chosen if x.statistic not in STATISTICS]:
        raise InputError(
            f"`statistics` asks for {', '.join(dict.fromkeys(others))}, but only the E modes of "
            f"cosmic shear are modelled: {', '.join(STATISTICS)}"
        )
    _check_is_one_sample(chosen, data_sets)
    for data_set in chosen:
        if data_set.fault:
            raise InputError(f"{data_set.name} {data_set.fault}")
        if rivals := _rivals(data_set, chosen):
            raise InputError(
                f"both {data_set.name} and {rivals[0].name} hold {data_set.statistic}. Give the "
                "names of the data sets to read as `statistics`."
            )


def _check_is_one_sample(chosen: Sequence[DataSet], data_sets: Sequence[DataSet]) -> None:
    samples = dict.fromkeys(x.sample for x in chosen if x.sample)
    if len(samples) < 2:
        return
    choices = []
    for sample in samples:
        own = [x for x in chosen if x.sample == sample]
        if any(_rivals(x, data_sets) for x in own):
            names = ", ".join(dict.fromkeys(x.name for x in own))
        else:
            names = _statistics(own)
        choices.append(f"`statistics: [{names}]` for {sample}")
    raise InputError(
        f"it has {len(samples)} samples of source galaxies, and a likelihood takes one. Choose "
        f"{', or '.join(choices)}."
    )


def _rivals(data_set: DataSet, data_sets: Sequence[DataSet]) -> list[DataSet]:
    return [x for x in data_sets if x.statistic == data_set.statistic and x.name != data_set.name]


def _places(data_sets: Sequence[DataSet]) -> Array:
    return np.concatenate([x.places for x in data_sets])


def _statistics(data_sets: Sequence[DataSet]) -> str:
    return ", ".join(dict.fromkeys(str(x.statistic) for x in data_sets))


def _described(data_set: DataSet) -> str:
    size = f"{len(data_set.places)} points" if len(data_set.places) else "no covariance"
    return f"{data_set.name} ({size})"


def _listed(data_sets: Sequence[DataSet]) -> str:
    """Each with the name that `statistics` has for it, where that differs."""
    names = (
        x.name if x.statistic in (None, x.name) else f"{x.name} ({x.statistic})" for x in data_sets
    )
    return ", ".join(dict.fromkeys(names))
