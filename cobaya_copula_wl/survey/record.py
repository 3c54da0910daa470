"""The record that every route to a survey ends in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..physics.correlations import Angles, Sky, windows_of
from ..physics.rows import CUT_SLACK, Rows
from ..physics.sources import Sources
from ..physics.tracers import Field, Tracer
from ..physics.windows import Windows
from ..stats.normal import FiniteSample
from .limits import MAX_BINS, MAX_ELL, MAX_POINTS
from .parts import checked_fields

__all__ = ["CUT_SLACK", "MAX_BINS", "MAX_ELL", "MAX_POINTS", "Rows", "Survey"]


@dataclass(frozen=True, eq=False)
class Survey:
    """A measured data vector, and all that is needed to predict it and to weigh the difference.

    Arrays hold every row of the source. Cuts only switch rows off in `kept`. Building one, by
    `dataclasses.replace` too, checks each field. `check_survey` compares them with one another.
    """

    name: str
    rows: Rows
    windows: Windows  # of the band powers; empty in the rows of other statistics
    sources: Sources
    value: Array  # noise subtracted
    covariance: Array
    kept: Array
    field: Field = "convergence"
    noise: Array | None = None  # what was subtracted
    fiducial: Array | None = None  # the signal for which the covariance holds,
    fiducial_cosmology: Mapping[str, Any] | None = None  # or the cosmology that predicts it,
    fiducial_is_best_fit: bool = False  # or it is the Gaussian best fit, which a likelihood finds
    realisations: Array | None = None  # the simulations behind the covariance, noise subtracted
    finite_sample: FiniteSample | None = None
    psf: Array | None = None  # the templates pp, pq and qq, 3 by rows
    shift_modes: Array | None = None  # photo-z shifts for unit amplitudes, bins by modes
    ia_pivot: float = 0.62
    area: float | None = None  # in square degrees; only simulated maps need it
    sky: Sky = "curved"
    angles: Angles = "average"  # whether xi+/- is averaged over bins that have edges
    halo_masses: Array | None = None  # for mass-dependent alignments; see `MassAlignments`
    # Only the cuts of an .ini file need these two, of a CosmoSIS file. For each xi that is not in
    # arcminutes, the arcminutes in its unit; and the statistic read from each extension, if any.
    angle_units: Mapping[str, float] | None = None
    extensions: Mapping[str, str | None] | None = None

    def __post_init__(self) -> None:
        for name, array in checked_fields(self).items():
            object.__setattr__(self, name, array)

    def cut(
        self,
        ell_min: float = 0.0,
        ell_max: float = np.inf,
        bins: tuple[int, int] | None = None,
    ) -> "Survey":
        """Keep the bands whose centres lie in a range: of one pair of `bins`, or of all."""
        ell = self.rows.centre
        keep = (ell >= ell_min * (1 - CUT_SLACK)) & (ell <= ell_max * (1 + CUT_SLACK))
        keep |= ~self.rows.is_band
        if bins is not None:
            keep |= (self.rows.keys[:, 1:] != sorted(bins)).any(axis=1)
        return replace(self, kept=self.kept & keep)

    def take(self, rows: Array) -> "Survey":
        """The survey of these rows alone (numbers, or a mask), in that order."""
        columns = {
            name: column[..., rows]
            for name in ("value", "kept", "noise", "fiducial", "realisations", "psf")
            if (column := getattr(self, name)) is not None
        }
        return replace(
            self,
            rows=self.rows.take(rows),
            windows=self.windows.take(rows),
            covariance=self.covariance[np.ix_(rows, rows)],
            **columns,
        )

    def windows_of(self, rows: Array) -> Windows:
        """The windows of these rows (numbers, or a mask), whatever their statistic."""
        return windows_of(self.rows.take(rows), self.windows.take(rows), self.sky, self.angles)

    @property
    def tracer(self) -> Tracer:
        return Tracer("source", self.field, self.sources, flat_sky=self.sky == "flat")

    @property
    def sample_size(self) -> int | None:
        """How many simulations gave the covariance, whether or not ln L is corrected for that."""
        if self.finite_sample is not None:
            return self.finite_sample.realisations
        return None if self.realisations is None else len(self.realisations)

    @property
    def kept_covariance(self) -> Array:
        return self.covariance if self.kept.all() else self.covariance[np.ix_(self.kept, self.kept)]
