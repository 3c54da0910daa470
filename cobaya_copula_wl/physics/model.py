"""From a cosmology and the values of the systematics to a data vector.

line of sight > power spectra > n(z) and kernels > C_ell (E and B) > windows > data terms
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array, read_only
from ..errors import InputError
from .folding import folded
from .kernels import Kernels, Terms, is_zero, kernel_grid, lensing_kernels, terms_of
from .limber import Limber
from .power import Power, PowerInterpolator, one_loop_power
from .rows import Rows
from .sight import Cosmology, Grids, LineOfSight
from .sources import MAX_SHIFT, Redshifts, SourceGrid, Sources, node_masses
from .splines import spline_matrix
from .systematics.base import Data
from .systematics.photo_z import ShiftModes, Shifts, Stretches
from .systematics.stages import Effect, Effects
from .tracers import Tracer
from .windows import Windows

T = TypeVar("T")
Values = list[list[float]]

# Refinements of the kernels' grid for an n(z) that may change its shape. Two keep the alignments'
# accuracy down to half the width.
_SPARE_LEVELS = 2


class Universe(NamedTuple):
    """All that depends on the cosmology alone. Spectra are distances by multipole nodes."""

    sight: LineOfSight
    power: Power | None  # for the effects on it
    matter: Array  # P / f_K^2
    one_loop: Array | None  # the same for each of TATT's eight spectra


class _Last(Generic[T]):
    """A stage's latest result, which serves while its inputs stay the same."""

    def __init__(self, compute: Callable[..., T]) -> None:
        self._compute = compute
        self._source: object = None
        self._values: tuple[Values, ...] | None = None

    def __call__(self, source: object, *values: Values) -> T:
        if source is not self._source or values != self._values:
            self._result = self._compute(source, *values)
            self._source, self._values = source, values
        return self._result


class Model:
    """Predicts `rows` of one `tracer`, through their `windows` and under these `effects`.

    `index` is the place of each row in its survey. `universe` does the work that needs only the
    cosmology, and `predict` the rest.
    """

    def __init__(
        self,
        tracer: Tracer,
        rows: Rows,
        windows: Windows,
        effects: Sequence[Effect] = (),
        index: Array | None = None,
    ) -> None:
        # What effects are given is used again, so none may change it.
        self._rows = Rows(*(read_only(getattr(rows, column.name)) for column in fields(rows)))
        self._index = read_only(np.arange(len(rows)) if index is None else index)
        z, n = tracer.redshifts.z, tracer.redshifts.n
        self._sources = sources = Sources(read_only(z), None if n is None else read_only(n))
        self._on_power, self._on_redshifts, self._on_kernels, self._on_data = (
            Effects(effects, stage) for stage in ("power", "redshifts", "kernels", "data")
        )
        self.needs = {need for effect in effects for need in effect.systematic.needs}

        changes = {type(x.systematic) for x in self._on_redshifts.members} - {Shifts, ShiftModes}
        # A user's effect may put sources anywhere in the table.
        top = float(sources.z.max() if changes - {Stretches} else sources.z_max) + MAX_SHIFT
        fine, self._thin_bin = kernel_grid(sources, top, _SPARE_LEVELS if changes else 0)
        self.grids = grids = Grids(fine, top)
        self._source_grid = SourceGrid(sources, fine)
        self._power = PowerInterpolator(grids.z_power, grids.z_distance)
        self._to_distances = spline_matrix(np.log1p(grids.z_power), np.log1p(grids.z_distance), 5)

        pairs = np.sort([rows.bin1, rows.bin2], axis=0)
        pairs, self._pair = np.unique(pairs, axis=1, return_inverse=True)
        self._limber = Limber(grids, *pairs)
        self._windows = folded(windows, tracer)
        self._last_behind = _Last(self._sources_behind)
        self._last_masses = _Last(node_masses)
        self._last_matter = _Last(self._changed_matter)
        self._last_signal = _Last(self._signal)

    def universe(self, cosmology: Cosmology) -> Universe:
        sight = self.grids.line_of_sight(cosmology)
        f = sight.transverse[:, None]
        ln_k = self._windows.ln_ell - np.log(f)
        nonlinear = self._power(cosmology.k, cosmology.power, ln_k)
        power = one_loop = None
        if self._on_power.members:
            linear = read_only(self._power(*cosmology.linear, ln_k)) if cosmology.linear else None
            z = read_only(self.grids.z_distance[:, None])
            k, nonlinear = read_only(np.exp(ln_k)), read_only(nonlinear)
            power = Power(k, z, nonlinear, linear, cosmology.hubble / 100, cosmology.omega_m)
        if cosmology.one_loop is not None:
            growth = self._to_distances @ cosmology.amplitude / cosmology.amplitude[0]
            one_loop = one_loop_power(cosmology.one_loop, ln_k, growth[:, None] ** 4 / (f * f))
        return Universe(sight, power, nonlinear / (f * f), one_loop)

    def predict(self, universe: Universe, params: Mapping[str, float]) -> Array:
        """One value for each row. A parameter that `params` lacks is neutral."""
        stages = (self._on_power, self._on_redshifts, self._on_kernels)
        signal = self._last_signal(universe, *[stage.values(params) for stage in stages]).copy()
        if not self._on_data.members:
            return signal
        data = Data(self._rows, self._index, signal)
        return self._on_data.apply(data, self._on_data.values(params)).value

    def check_alignments(self, who: str = "an amplitude of alignments") -> None:
        """Refuse intrinsic alignments for a bin that the grid cannot resolve."""
        if self._sources.n is None:
            raise InputError(
                f"{who} needs a table of n(z): in Limber's approximation the alignments of "
                "a source plane have infinite power"
            )
        if self._thin_bin is not None:
            raise InputError(
                f"n(z) of bin {self._thin_bin + 1} is too thin for intrinsic alignments: "
                "in Limber's approximation their power grows without limit as a bin narrows"
            )

    def _signal(
        self, universe: Universe, on_power: Values, on_redshifts: Values, on_kernels: Values
    ) -> Array:
        matter = self._last_matter(universe, on_power) if on_power else universe.matter
        terms = self._terms(universe.sight, on_redshifts, on_kernels)
        spectra, windows = self._limber.spectra(terms, matter), self._windows
        if terms.torque is None:
            return np.vecdot(spectra.take(self._pair, axis=0), windows.e)
        if universe.one_loop is None:
            raise InputError('a systematic that sets torque or density_bias `needs` "one_loop"')
        e, b = self._limber.one_loop_spectra(terms, universe.one_loop)
        signal = np.vecdot((spectra + e).take(self._pair, axis=0), windows.e)
        if windows.b is not None:
            signal += np.vecdot(b.take(self._pair, axis=0), windows.b)
        return signal

    def _changed_matter(self, universe: Universe, values: Values) -> Array:
        assert universe.power
        power = self._on_power.apply(universe.power, values)
        return power.nonlinear / universe.sight.transverse[:, None] ** 2

    def _sources_behind(self, _: None, values: Values) -> Array:
        """The fraction of each bin's sources behind each cell."""
        redshifts = self._on_redshifts.apply(Redshifts(self._sources.z, self._sources.n), values)
        return self._source_grid.behind(redshifts)

    def _terms(self, sight: LineOfSight, on_redshifts: Values, on_kernels: Values) -> Terms:
        behind = self._last_behind(None, on_redshifts)
        lensing = lensing_kernels(behind, sight)
        if not on_kernels:
            return Terms(lensing)
        kernels = self._on_kernels.apply(Kernels(self.grids.z, lensing), on_kernels)
        if is_zero(kernels.alignment) and is_zero(kernels.torque):
            return Terms(kernels.lensing * kernels.calibration)
        self.check_alignments()
        return terms_of(kernels, self._last_masses(behind), sight)
