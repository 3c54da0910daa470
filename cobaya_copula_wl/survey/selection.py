"""The settings `statistics` and `drop_bins`, which choose whole parts of a survey."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError, check_known
from ..physics.rows import STATISTICS
from .record import Survey

NOT_MODELLED = ("gamma_t", "w", "cl_galaxy_shear", "cl_galaxies", "cl_cmb_shear", "cl_cmb_galaxies")
"""Statistics of galaxy positions and of CMB lensing, which files may hold."""


def named_statistics(value: Any) -> tuple[str, ...] | None:
    """The statistics that a setting names: one, or a list. None for `all`, or for no setting."""
    if value is None:
        return None
    names = list(value) if isinstance(value, list | tuple) else [value]
    names = [name.lower() if isinstance(name, str) else name for name in names]
    if names == ["all"]:
        return None
    if not names:
        raise InputError(f"the list of statistics is empty. Known: {', '.join(STATISTICS)}.")
    for name in names:
        if name in NOT_MODELLED:
            raise InputError(
                f"the statistic {name} is not modelled in this release, which has only cosmic "
                f"shear: {', '.join(STATISTICS)}"
            )
    check_known(names, STATISTICS, "statistic")
    return tuple(dict.fromkeys(names))


def source_bins(value: Any, name: str, n_bins: int) -> list[int]:
    """One number or a list of them, each that of a source bin, counted from 1."""
    bins = settings.numbers(value, name).tolist()
    for number in bins:
        if number not in range(1, n_bins + 1):
            raise InputError(f"{name} names bin {number:g}, but the bins run from 1 to {n_bins}")
    return [int(number) for number in bins]


def selected_rows(survey: Survey, options: Mapping[str, Any]) -> Array:
    """Whether each row is of one of the `statistics`, and of none of the `drop_bins`."""
    rows, selected = survey.rows, np.ones(len(survey.rows), dtype=bool)
    if names := named_statistics(options.get("statistics")):
        for name in names:
            if name not in rows.statistics:
                raise InputError(
                    f"`statistics` asks for {name}, but it has only {', '.join(rows.statistics)}"
                )
            if not survey.kept[rows.statistic == name].any():
                raise InputError(f"`statistics` asks for {name}, but all those rows are cut")
        selected &= np.isin(rows.statistic, names)
    given = options.get("drop_bins")
    if given is not None and not (isinstance(given, list | tuple) and not given):
        dropped = source_bins(given, "drop_bins", survey.sources.n_bins)
        selected &= ~np.isin(rows.bin1 + 1, dropped) & ~np.isin(rows.bin2 + 1, dropped)
    return selected
