"""Where the source galaxies are: planes, or tabulated redshift distributions."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import Akima1DInterpolator, PPoly
from scipy.special import gammaincc, ndtr

from ..arrays import Array
from ..errors import InputError
from .records import StageRecord

MAX_SHIFT = 0.5
"""The largest photo-z shift. The line of sight reaches this far past the last source."""
STRETCH_LIMITS = (0.01, 5.0)
"""Far wider than any published prior on the width of n(z)."""

# Cutting more of a Smail n(z) than this at `z_max` moves its spectra by a per cent or so.
_NOTABLE_CUT = 0.01

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Sources:
    """Source bins: planes at `z`, or with `n` (bins by len(z)) a table of n(z) in any unit.

    A table is joined by Akima's spline, as in pyccl, and is zero outside its range.
    """

    z: Array
    n: Array | None = None

    @property
    def n_bins(self) -> int:
        return len(self.z if self.n is None else self.n)

    @cached_property
    def z_max(self) -> float:
        """The redshift past which there are no sources."""
        if self.n is None:
            return float(self.z.max())
        last = np.flatnonzero(self.n.any(axis=0))[-1]
        return float(self.z[min(last + 1, len(self.z) - 1)])

    @cached_property
    def mean_z(self) -> Array:
        return self.excess_depth(np.zeros(1))[:, 0]

    def excess_depth(self, z: Array) -> Array:
        """The mean of max(z_source - z, 0) for each bin, bins by len(z).

        Minus its slope is the fraction of sources behind z, and its curvature is n(z). So one
        smooth function describes planes and tables alike.
        """
        if self.n is None:
            return np.maximum(self.z[:, None] - z, 0)
        once, twice = self._integrals
        end = self.z[-1]
        inside = np.clip(z, self.z[0], end)
        total = once(end)[:, None]
        depth = end - inside - (twice(end)[:, None] - twice(inside).T) / total
        return depth + np.maximum(self.z[0] - z, 0)

    def density(self, z: Array) -> Array:
        """n(z) of a table, bins by len(z), with a peak of about 1."""
        return np.nan_to_num(self._spline(z).T)

    @cached_property
    def _spline(self) -> PPoly:
        assert self.n is not None
        return Akima1DInterpolator(self.z, (self.n / self.n.max(axis=1, keepdims=True)).T)

    @cached_property
    def _integrals(self) -> tuple[PPoly, PPoly]:
        return self._spline.antiderivative(1), self._spline.antiderivative(2)


def smail_sources(
    z0: float, alpha: float, beta: float, bins: int = 1, sigma_z: float = 0.0, z_max: float = 3.5
) -> Sources:
    """n(z) = z^alpha exp[-(z/z0)^beta], in equally filled bins of photometric redshift.

    Photometric redshifts scatter by `sigma_z` (1 + z).
    """
    if (cut := gammaincc((alpha + 1) / beta, (z_max / z0) ** beta)) > _NOTABLE_CUT:
        _log.info("The Smail n(z) ends at z_max = %g, which cuts %.0f%% of it.", z_max, 100 * cut)
    z = np.linspace(0, z_max, 351)
    n = z**alpha * np.exp(-((z / z0) ** beta))
    # Without a scatter, soften the edges over one row, which the table could not show anyway.
    sigma = np.maximum(sigma_z * (1 + z), z[1] / 2)
    photo_z = np.linspace(-1, z_max + 2, 1101)
    filled = ndtr((photo_z[:, None] - z) / sigma) @ n / n.sum()
    edges = np.r_[-np.inf, np.interp(np.arange(1, bins) / bins, filled, photo_z), np.inf]
    in_bin = np.diff(ndtr((edges[:, None] - z) / sigma), axis=0)
    return Sources(z, n * in_bin / np.trapezoid(n, z))


@dataclass(frozen=True, eq=False)
class Redshifts(StageRecord):
    """What a systematic of the stage "redshifts" sees.

    The table `n` (bins by len(z), in any unit; None for source planes at `z`) is made `stretch`
    times as wide about each bin's mean, and then moved away by `shift`. Each of those is one
    number, or one for each bin.
    """

    z: Array
    n: Array | None
    shift: Array | float = 0.0
    stretch: Array | float = 1.0

    def replaceable(self) -> dict[str, tuple[int, ...]]:
        if self.n is None:
            return {"shift": self.z.shape}
        return {"n": self.n.shape, "shift": self.n.shape[:1], "stretch": self.n.shape[:1]}


class OutOfRange(InputError):
    """A wild proposal for n(z), where start-up has shown the prior to be negligible."""


class SourceGrid:
    """The sources laid on a fixed grid of redshifts `z`, quickly and for any shift or stretch."""

    # Steps of about 0.0002 in z, between which the excess depth is a straight line.
    _TABLE_SIZE = 2**15

    def __init__(self, sources: Sources, z: Array) -> None:
        self._sources, self._z, self._cell = sources, z, np.diff(z)
        step = (z[-1] + 2 * MAX_SHIFT) / (self._TABLE_SIZE - 2)  # one node spare, past any shift
        table_z = step * np.arange(self._TABLE_SIZE) - MAX_SHIFT
        depth = sources.excess_depth(table_z)
        self._depth = depth.ravel()
        self._step = step
        self._start = self._TABLE_SIZE * np.arange(len(depth))[:, None]
        self._position = (z + MAX_SHIFT) / step + self._start

    def behind(self, redshifts: Redshifts) -> Array:
        """The fraction of each bin's sources behind each cell: bins by len(z) - 1.

        Sources that are moved below z = 0 are dropped, and the rest renormalised.
        """
        shift = np.asarray(redshifts.shift).reshape(-1, 1)
        if not all(abs(x) <= MAX_SHIFT for x in shift.flat):
            raise OutOfRange(f"the photo-z shifts {shift[:, 0]} pass the limit of {MAX_SHIFT}")
        as_wide = isinstance(redshifts.stretch, float) and redshifts.stretch == 1
        if as_wide and redshifts.n is self._sources.n:
            position = self._position - shift / self._step
            depth, left = self._look_up(position, position.astype(np.intp))
        else:
            depth, left = self._reshaped(redshifts, shift)
        return (depth[:, :-1] - depth[:, 1:]) / (self._cell * np.maximum(left, 1e-9))

    def _look_up(self, position: Array, index: Array) -> tuple[Array, Array]:
        """The excess depth at places in the table, and the fraction of sources behind the first."""
        depth = self._depth.take(index)
        rise = self._depth[1:].take(index) - depth
        depth += (position - index) * rise
        return depth, rise[:, :1] / -self._step

    def _reshaped(self, redshifts: Redshifts, shift: Array) -> tuple[Array, Array]:
        """As `_look_up`, for an n(z) of another width or another table."""
        stretch = np.reshape(redshifts.stretch, (-1, 1))
        if not STRETCH_LIMITS[0] <= stretch.min() <= stretch.max() <= STRETCH_LIMITS[1]:
            raise OutOfRange(f"the stretches {stretch[:, 0]} pass the limits {STRETCH_LIMITS}")
        sources = self._sources
        if redshifts.n is not sources.n:
            sources = Sources(redshifts.z, redshifts.n)
        mean = sources.mean_z[:, None]
        before = mean + (self._z - shift - mean) / stretch
        if sources is self._sources:
            position = (before + MAX_SHIFT) / self._step
            # Past either end of the table, the depth runs on straight.
            index = position.astype(np.intp).clip(0, self._TABLE_SIZE - 2)
            depth, left = self._look_up(position + self._start, index + self._start)
        else:
            z, bins = np.c_[before[:, 0] + self._step, before], np.arange(len(before))
            depth = sources.excess_depth(z.ravel()).reshape(len(z), *z.shape)[bins, bins]
            depth, left = depth[:, 1:], (depth[:, 1:2] - depth[:, :1]) / self._step
        return depth * stretch, left


def node_masses(behind: Array) -> Array:
    """The fraction of sources at each inner node of the grid, from `SourceGrid.behind`."""
    masses = behind[:, :-1] - behind[:, 1:]
    # Each source is shared between its two nearest nodes. That blurs n(z) by a variance of a
    # sixth of a cell squared, which a twelfth of the second difference takes out again.
    flat = masses.ravel()  # NumPy is fastest on one row, and nothing may flow between bins
    flow = (flat[1:] - flat[:-1]) * (1 / 12)
    flow[masses.shape[1] - 1 :: masses.shape[1]] = 0
    flat[:-1] -= flow
    flat[1:] += flow
    return flat.reshape(masses.shape)
