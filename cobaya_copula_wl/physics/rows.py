"""What each entry of a data vector measures."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError

CORRELATIONS = ("xi_plus", "xi_minus")
STATISTICS = ("cl", *CORRELATIONS, "cosebis")
"""Band powers, the two shear correlation functions, and the E modes of COSEBIs."""

CUT_SLACK = 1e-3
"""A scale within this fraction of a limit is on it, since files round their numbers."""

# Two centres of bands are the same if they agree to five digits, as tables print them;
_PRINTED = 1e-5
# or to this fraction and also to less than one multipole, which no two bands can;
_SAME_MULTIPOLE = 2e-3
# or to this fraction of the width of their bands.
_SAME_BAND = 0.01
# Mean separations differ between pairs of bins by up to a per cent. Angular bins are wider than
# this in ln(theta).
_SAME_ANGLE = 0.02


@dataclass(frozen=True, eq=False)
class Rows:
    """A statistic, two bins and a scale for each datum. Bins count from 0, and in files from 1.

    | `statistic` | `low`, `high` | `centre` |
    |---|---|---|
    | cl | The band's edges in ell | Their geometric mean |
    | xi_plus, xi_minus | The bin's edges in arcminutes; equal if unknown | The bin's angle |
    | cosebis | The angular range in arcminutes | The mode n, from 1 |

    Rows of one `group` have one statistic and scale, and so form one matrix over the bins. Groups
    are numbered from 0 with none left out; those of band powers in order of ell.
    """

    statistic: Array
    bin1: Array
    bin2: Array
    low: Array
    high: Array
    centre: Array
    group: Array

    @classmethod
    def of_bands(cls, bin1: Array, bin2: Array, ell_min: Array, ell_max: Array) -> "Rows":
        """Band powers. Rows with one centre, but for rounding, form one band."""
        with np.errstate(invalid="ignore"):  # `Survey` refuses bad edges, by their row
            ell = np.sqrt(ell_min * ell_max)
            group = _bands(ell, ell_max - ell_min)
        return cls(np.full(len(ell), "cl"), bin1, bin2, ell_min, ell_max, ell, group)

    @classmethod
    def every_pair(cls, n_bins: int, ell_min: Array, ell_max: Array) -> "Rows":
        """Band powers of the pairs 11, 12, ..., 22, ..., with ell running fastest."""
        bin1, bin2 = np.repeat(np.triu_indices(n_bins), len(ell_min), axis=1)
        return cls.of_bands(bin1, bin2, *(np.resize(x, len(bin1)) for x in (ell_min, ell_max)))

    @classmethod
    def of_correlation(
        cls,
        statistic: str,
        bin1: Array,
        bin2: Array,
        theta: Array,
        edges: tuple[Array, Array] | None = None,
        group: Array | None = None,
    ) -> "Rows":
        """xi_plus or xi_minus at the angles `theta`, in bins with these `edges` (arcminutes).

        `group` is the file's number of each angular bin. Without it, close angles share a bin.
        """
        low, high = edges or (theta, theta)
        if group is None:
            with np.errstate(invalid="ignore", divide="ignore"):
                angles, inverse = np.unique(np.log(low * high) / 2, return_inverse=True)
                # Bins that are narrower still are told apart by their edges.
                gap = min(_SAME_ANGLE, np.log(high / low).min() / 2) if edges else _SAME_ANGLE
                group = np.r_[0, np.cumsum(np.diff(angles) > gap)][inverse]
        return cls(np.full(len(theta), statistic), bin1, bin2, low, high, theta, _dense(group))

    @classmethod
    def of_cosebis(
        cls, bin1: Array, bin2: Array, mode: Array, theta_min: Any, theta_max: Any
    ) -> "Rows":
        """E_n for n = `mode`, over an angular range in arcminutes: one, or one for each row."""
        low, high, n = (np.full(len(mode), x, dtype=float) for x in (theta_min, theta_max, mode))
        group = np.unique(np.c_[low, high, n], axis=0, return_inverse=True)[1]
        return cls(np.full(len(mode), "cosebis"), bin1, bin2, low, high, n, group)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """One after the other. No group spans two parts."""
        starts = np.cumsum([0, *(part.group.max(initial=-1) + 1 for part in parts)])
        parts = [replace(part, group=part.group + start) for part, start in zip(parts, starts)]
        return cls(*(np.concatenate([getattr(p, x.name) for p in parts]) for x in fields(cls)))

    def __len__(self) -> int:
        return len(self.bin1)

    def take(self, rows: Array) -> "Rows":
        """These rows (numbers, or a mask), in that order."""
        columns = {x.name: getattr(self, x.name)[rows] for x in fields(self)}
        return Rows(**columns | {"group": _dense(columns["group"])})

    @cached_property
    def statistics(self) -> tuple[str, ...]:
        """Those that occur, in order of their first rows."""
        return tuple(dict.fromkeys(self.statistic.tolist()))

    @cached_property
    def is_band(self) -> Array:
        return self.statistic == "cl"

    @cached_property
    def is_xi_plus(self) -> Array:
        return self.statistic == "xi_plus"

    @property
    def is_auto(self) -> Array:
        return self.bin1 == self.bin2

    @property
    def keys(self) -> Array:
        """Group, lower bin and higher bin: what makes a row unique. Rows by 3."""
        low, high = np.minimum(self.bin1, self.bin2), np.maximum(self.bin1, self.bin2)
        return np.column_stack((self.group, low, high))

    def require_bands(self, who: str) -> None:
        """Refuse, by name, any statistic but band powers. `who` cannot take them."""
        if others := [name for name in self.statistics if name != "cl"]:
            raise InputError(f"{who} takes band powers only, not {' or '.join(others)}")

    def disjoint_edges(self) -> tuple[Array, Array]:
        """The lower and upper edge of each band, for sorting Fourier modes into them."""
        first = np.unique(self.group, return_index=True)[1]
        low, high = self.low[first], self.high[first]
        if (low == high).any() or (high[:-1] > low[1:] * (1 + CUT_SLACK)).any():
            raise InputError("maps need bands that have edges and do not overlap")
        return low, np.minimum(high, np.r_[low[1:], np.inf])

    def scale(self, row: int | np.integer) -> str:
        """A row's multipole, angle or mode, for messages."""
        centre = self.centre[row]
        if self.statistic[row] == "cosebis":
            return f"n = {centre:g}"
        return f"ell = {centre:.5g}" if self.is_band[row] else f"theta = {centre:.4g} arcmin"

    def describe(self, row: int | np.integer) -> str:
        """A row in the user's terms, for messages."""
        statistic = "" if self.is_band[row] else f"{self.statistic[row]}, "
        pair = f"bins {self.bin1[row] + 1} x {self.bin2[row] + 1}"
        return f"row {row + 1} ({statistic}{pair}, {self.scale(row)})"


def _dense(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]


def _bands(ell: Array, width: Array) -> Array:
    """The number of each row's band, from its centre and its width in ell."""
    centres, first, inverse = np.unique(ell, return_index=True, return_inverse=True)
    width, upper, gap = width[first], centres[1:], centres[1:] - centres[:-1]
    same = gap <= _PRINTED * upper
    same |= gap < np.minimum(_SAME_MULTIPOLE * upper, 0.9)
    same |= gap < _SAME_BAND * np.minimum(width[1:], width[:-1])
    return np.concatenate(([0], np.cumsum(~same)))[inverse]
