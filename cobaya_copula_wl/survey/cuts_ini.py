"""Scale cuts from a CosmoSIS .ini file. They keep the rows that CosmoSIS would keep.

| Line | Module | Keeps |
|---|---|---|
| `angle_range_xip_1_2 = 4 250` | 2pt_like | 4 <= angle <= 250, of the rows with those bins |
| `cut_xip = 1,2 1,3` | 2pt_like | Nothing of those pairs |
| `cut_cross = T`, `cut_zeros = T` | 2pt_like | Auto-correlations; values that are not 0 |
| `keep_ang_xiP_1_2`, `cut_pair_xiP = 1+2` | KiDS's scale_cuts | As the first two |
| `keep_ang_xiP = 4 250` | KiDS's scale_cuts | 4 < angle < 250, of every pair |
"""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError
from .ini_file import read_ini
from .record import Survey
from .scale_limits import ROUNDING, Limit

log = logging.getLogger(__name__)

# A line names an extension of the FITS file. These are the usual names, in lower case.
_STATISTIC_OF = {
    **dict.fromkeys(("xip", "xi_plus", "xiplus", "shear_xi_plus"), "xi_plus"),
    **dict.fromkeys(("xim", "xi_minus", "ximinus", "shear_xi_minus"), "xi_minus"),
    **dict.fromkeys(("en", "cosebis"), "cosebis"),
    **dict.fromkeys(("cl", "cl_ee", "shear_cl", "peee"), "cl"),
}
# Galaxy positions, CMB lensing and B modes.
_NOT_MODELLED = re.compile(
    r"gamma_?[tx]|gt|gx|w|w_?theta|wt|wth|pne[eb]|pnn|peeb|bn|psi_?g[gm]|galaxy_\w+|\w*cmb\w*"
)
_PREFIXES = ("angle_range", "keep_ang", "cut_")
_RANGE_OF_PAIR = re.compile(r"(?:angle_range|keep_ang)_(\w+)_(\d{1,9})_(\d{1,9})")
_PAIR = re.compile(r"\(?(\d{1,9})[,+](\d{1,9})\)?")
_TRUE, _FALSE = ("t", "true", "y", "yes"), ("f", "false", "n", "no")


def limits_of_ini(path: Path, survey: Survey) -> list[Limit]:
    """The limits that the file sets on the survey's rows. The log says what it leaves uncut."""
    sections = {}
    for name, lines in read_ini(path, _PREFIXES).items():
        sections[name] = _Section(survey, path.name, lines)
        for key, value in lines.items():
            sections[name].read(key, value)
    skipped = sorted({name for section in sections.values() for name in section.skipped})
    limits = [limit for section in sections.values() for limit in section.limits]
    if not limits:
        others = f", only for {', '.join(skipped)}" if skipped else ""
        raise InputError(
            f"it has no angle_range line for the pairs of {' or '.join(survey.rows.statistics)}"
            + others
        )
    _check_sections_agree(sections, survey)
    _check_unit(limits, survey, path)

    if skipped:
        log.info("%s: skipping the cuts of %s, as no row is of those.", path, ", ".join(skipped))
    uncut = survey.kept & ~np.any([limit.applies for limit in limits], axis=0)
    if uncut.any():
        log.info(
            "%s has no line for %s. As in CosmoSIS, those rows are all kept.",
            *(path, _in_words(survey, uncut)),
        )
    return limits


@dataclass
class _Section:
    """The cuts of one section of the file."""

    survey: Survey
    file_name: str
    keys: Collection[str]
    limits: list[Limit] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)  # the names of data that the survey lacks

    def read(self, key: str, value: str) -> None:
        """Add the limits of the line `key = value`."""
        line, rows = f"`{key} = {' '.join(value.split())}`", self.survey.rows
        if match := _RANGE_OF_PAIR.fullmatch(key):
            if (named := self._rows_of(match[1], line)) is not None:
                # Of a pair's line and its mirror's, CosmoSIS reads the one in the data's order.
                has_twin = f"{key[: match.start(2)]}{match[3]}_{match[2]}" in self.keys
                pair = self._of_pair(named, (int(match[2]), int(match[3])), line, not has_twin)
                self._keep(pair, value, line, is_of_pair=True)
        elif key.startswith("keep_ang_"):
            if (named := self._rows_of(key.removeprefix("keep_ang_"), line)) is not None:
                self._keep(named, value, line, is_of_pair=False)
        elif key in ("cut_cross", "cut_zeros"):
            if value.lower() not in (*_TRUE, *_FALSE):
                raise InputError(f"{line} must be T or F")
            if value.lower() in _TRUE:
                self._drop(~rows.is_auto if key == "cut_cross" else self.survey.value == 0, line)
        elif key.startswith("cut_bin_"):
            if self._rows_of(key.removeprefix("cut_bin_"), line) is not None and value:
                raise InputError(f"{line} cuts by position. Give a range of angles instead.")
        elif key.startswith("cut_"):
            self._drop_pairs(key.removeprefix("cut_").removeprefix("pair_"), value, line)
        else:
            raise InputError(f"{line} does not end in two bin numbers, like angle_range_xip_1_2")

    def _rows_of(self, name: str, line: str) -> Array | None:
        """The rows of the extension `name`; None if the survey has none."""
        known = self._statistic_of
        if name not in known and not _NOT_MODELLED.fullmatch(name):
            raise InputError(
                f"{line} is for {name!r}, which is no known statistic. Known: {', '.join(known)}."
            )
        if known.get(name) not in self.survey.rows.statistics:
            self.skipped.add(name)
            return None
        return self.survey.rows.statistic == known[name]

    @property
    def _statistic_of(self) -> dict[str, str | None]:
        return {**_STATISTIC_OF, **(self.survey.extensions or {})}

    def _of_pair(
        self, named: Array, pair: tuple[int, int], line: str, mirror: bool = True
    ) -> Array:
        """The `named` rows of these two bins; with `mirror`, in either order."""
        bin1, bin2 = self.survey.rows.bin1 + 1, self.survey.rows.bin2 + 1
        same, reverse = (named & (bin1 == a) & (bin2 == b) for a, b in (pair, pair[::-1]))
        if not (same | reverse).any():
            raise InputError(f"{line} names no row: none is of the bins {pair[0]} and {pair[1]}")
        return same | reverse if mirror else same

    def _keep(self, applies: Array, value: str, line: str, is_of_pair: bool) -> None:
        if len(ends := value.split()) != 2:
            raise InputError(f"{line} needs two numbers, with a space between them")
        low, high = (settings.number(end, f"each end of {line}") for end in ends)
        if applies.any():
            rows, text = self.survey.rows, f"{line} in {self.file_name}"
            unit = (self.survey.angle_units or {}).get(rows.statistic[applies.argmax()], 1)
            low, high = low * unit, high * unit
            slack = ROUNDING if is_of_pair else -ROUNDING
            self.limits.append(Limit.on(rows, applies, False, low, slack, text, is_of_pair))
            self.limits.append(Limit.on(rows, applies, True, high, slack, text, is_of_pair))

    def _drop_pairs(self, name: str, value: str, line: str) -> None:
        pairs = [_PAIR.fullmatch(word) for word in value.split()]
        if name not in self._statistic_of and not any(pairs):
            return  # an option of some other module
        if (named := self._rows_of(name, line)) is not None:
            for pair in pairs:
                if pair is None:
                    raise InputError(f"{line} must list pairs of bins, like 1,2 1,3")
                self._drop(self._of_pair(named, (int(pair[1]), int(pair[2])), line), line)

    def _drop(self, applies: Array, line: str) -> None:
        if applies.any():
            self.limits.append(Limit.on(self.survey.rows, applies, True, 0, 0, line, True))


def _check_sections_agree(sections: dict[str, _Section], survey: Survey) -> None:
    """Nothing says which section is this survey's, so all that cut a statistic must agree."""
    for statistic in survey.rows.statistics:
        own, keeps = survey.rows.statistic == statistic, {}
        for name, section in sections.items():
            if any(limit.applies[own].any() for limit in section.limits):
                keeps[name] = own & np.all([limit.passes for limit in section.limits], axis=0)
        for first, second in pairwise(keeps):
            if (differ := keeps[first] != keeps[second]).any():
                raise InputError(
                    f"its sections [{first}] and [{second}] disagree on whether to keep "
                    f"{survey.rows.describe(differ.argmax())}. Give a file with one of them."
                )


def _check_unit(limits: list[Limit], survey: Survey, path: Path) -> None:
    """CosmoSIS reads the ranges in the unit of the data. Refuse those that seem to have another."""
    passes = np.all([limit.passes for limit in limits], axis=0)
    for statistic, unit in (survey.angle_units or {}).items():
        how = f"in the unit of the data's angles ({unit:.5g} arcmin), as in CosmoSIS"
        if not passes[survey.rows.statistic == statistic].any():
            raise InputError(f"its ranges are read {how}, and so leave no row of {statistic}")
        log.info("%s: the ranges of %s are read %s.", path, statistic, how)


def _in_words(survey: Survey, chosen: Array) -> str:
    """The statistics of the `chosen` rows, with their pairs of bins unless it is all of them."""
    rows, parts = survey.rows, []
    for statistic in rows.statistics:
        own = survey.kept & (rows.statistic == statistic)
        pairs = dict.fromkeys(zip(rows.bin1[own & chosen] + 1, rows.bin2[own & chosen] + 1))
        if pairs:
            listed = "" if chosen[own].all() else "".join(f" {a}_{b}" for a, b in pairs)
            parts.append(statistic + listed)
    return ", ".join(parts)
