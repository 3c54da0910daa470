"""Band powers of the maps in files."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError, blaming
from ..physics.tracers import Field
from .decoupling import MaskedSky
from .files import read_maps, read_masks
from .flat import FlatSky
from .flat_masked import FlatGeometry
from .healpix import HealpixGeometry, Pixels
from .healpix_files import HealpixReader, nside_of
from .masks import checked_masks, refuse_gaps

log = logging.getLogger(__name__)

Edges = tuple[Array, Array]  # the lower and the upper multipole of each band


class _UnmaskedSky:
    """A `FlatSky` that answers as a `MaskedSky` does. Its windows are its own modes, exactly."""

    def __init__(self, sky: FlatSky, side: float, n_bins: int) -> None:
        self._sky, self.area = sky, side**2
        first, second = np.repeat(np.triu_indices(n_bins), len(sky.modes), axis=1)
        self.windows = sky.windows.take(np.arange(len(first)) % len(sky.modes))
        self.white = np.where(first == second, self.windows.response, 0)

    def band_powers(self, maps: Array) -> Array:
        """1 by rows, of maps that are bins by 1 by pixels."""
        side = self._sky.pixels
        return self._sky.band_powers(maps.reshape(-1, side, side)).reshape(1, -1)


@dataclass(frozen=True)
class FlatMaps:
    """Square convergence maps of `side` degrees, with the files of their masks."""

    side: float
    masks: Sequence[Path] = ()
    field: Field = "convergence"

    def read(self, path: Path, n_bins: int) -> Iterator[Array]:
        """Each realisation in a file, as bins by 1 by pixels, row after row."""
        return read_maps(path, n_bins, self.side)

    def read_masks(self, path: Path) -> Array:
        """The weights in a file, not yet checked, as masks by pixels."""
        return read_masks(path, self.side)

    def resolution(self, pixels: int) -> str:
        """In words, for a map with this many `pixels` in all."""
        return f"{math.isqrt(pixels)} pixels a side"

    @property
    def area(self) -> float:
        """Of a whole map, in steradians."""
        return math.radians(self.side) ** 2

    def sky(self, masks: Array, edges: Edges, n_bins: int, dl: bool) -> MaskedSky | _UnmaskedSky:
        """What measures maps under `masks` (1 or `n_bins`, by pixels, with weights up to 1).

        Its band powers lie between the multipoles `edges`. They are of C_ell, in steradians, or
        with `dl` of ell (ell + 1) C_ell / 2 pi.
        """
        square = flat_sky(math.isqrt(masks.shape[-1]), self.side, *edges, dl)
        if masks.min() == 1:
            return _UnmaskedSky(square, self.side, n_bins)
        return MaskedSky(FlatGeometry(square), masks, n_bins)


@dataclass(frozen=True)
class HealpixMaps:
    """HEALPix maps, with the files of their masks. `nested` is for files that state no order."""

    pixels: Pixels
    masks: Sequence[Path] = ()
    field: Field = "convergence"
    nested: bool = False
    area = HealpixGeometry.area  # of a whole map, in steradians

    @cached_property
    def _reader(self) -> HealpixReader:
        return HealpixReader(self.field, self.nested)

    def read(self, path: Path, n_bins: int) -> Iterator[Array]:
        """Each realisation in a file, as bins by components (1, or Q and U) by RING pixels."""
        return self._reader.maps(path, n_bins)

    def read_masks(self, path: Path) -> Array:
        """The weights in a file, not yet checked, as masks by RING pixels."""
        return self._reader.masks(path)

    def resolution(self, pixels: int) -> str:
        """In words, for a map with this many `pixels` in all."""
        return f"nside {nside_of(pixels)}"

    def sky(self, masks: Array, edges: Edges, n_bins: int, dl: bool) -> MaskedSky:
        """As `FlatMaps.sky`, for `masks` in RING order."""
        geometry = HealpixGeometry(nside_of(masks.shape[-1]), edges, self.field, self.pixels, dl)
        return MaskedSky(geometry, masks, n_bins)


class MapMeasurer:
    """Measures maps of one `kind`, at the resolution of the first map in the file `first`.

    With `dl`, the band powers are of ell (ell + 1) C_ell / 2 pi. If `first` is the data, the pixels
    that it lacks join the mask. `sky` has the windows, the area and the response to noise.
    """

    def __init__(
        self,
        kind: FlatMaps | HealpixMaps,
        edges: Edges,
        n_bins: int,
        dl: bool,
        first: Path,
        is_data: bool,
    ) -> None:
        self._kind, self._n_bins, self._first = kind, n_bins, first
        maps = next(kind.read(first, n_bins))
        self._pixels = pixels = maps.shape[-1]
        masks = self._read_masks()
        with blaming(first.absolute()):
            masks = _without_unseen(masks, maps, first) if is_data else masks
        self._hidden = np.broadcast_to(masks == 0, (n_bins, pixels))
        self.is_weighted = bool(((masks > 0) & (masks < 1)).any())
        self.sky = kind.sky(masks, edges, n_bins, dl)

    def __call__(
        self, path: Path, noise: Array | None = None, rng: np.random.Generator | None = None
    ) -> Iterator[Array]:
        """The band powers of each map in a file: (E, or E and B) by rows, as in `MaskedSky`.

        White `noise` of this power (steradians, for each bin) is first drawn and added.
        """
        for i, maps in enumerate(self._kind.read(path, self._n_bins)):
            with blaming(path.absolute()):
                self._check_resolution(maps)
                for j, (own, hidden) in enumerate(zip(maps, self._hidden)):
                    with blaming(f"map {i + 1}{f', bin {j + 1}' if len(maps) > 1 else ''}"):
                        refuse_gaps(own.compress(~hidden, axis=1) if hidden.any() else own)
                    np.copyto(own, 0, where=hidden)
            if noise is not None and rng:
                sigma = np.sqrt(noise * self._pixels / self._kind.area)
                maps += sigma[:, None, None] * rng.standard_normal(maps.shape)
            yield self.sky.band_powers(maps)

    def _read_masks(self) -> Array:
        """One row of weights for all the bins, or one for each."""
        parts = []
        for path in self._kind.masks:
            with blaming(path.absolute()):
                parts.append(checked_masks(self._kind.read_masks(path), path))
                self._check_resolution(parts[-1])
        masks = np.vstack(parts) if parts else np.broadcast_to(1.0, (1, self._pixels))
        if len(masks) not in (1, self._n_bins):
            raise InputError(
                f"there are {len(masks)} masks for {self._n_bins} source bins. Give one for all, "
                "or one for each."
            )
        return masks

    def _check_resolution(self, maps: Array) -> None:
        if maps.shape[-1] != self._pixels:
            own, others = map(self._kind.resolution, (maps.shape[-1], self._pixels))
            raise InputError(
                f"it has {own}, and {self._first} has {others}. Maps and masks of mixed "
                "resolution cannot be used together."
            )


def _without_unseen(masks: Array, maps: Array, path: Path) -> Array:
    """The masks, with no weight where the `maps` of the data hold no number."""
    unseen = np.isnan(maps).any(axis=1) & (masks > 0)
    if unseen.any():
        log.info("%s: masking %d pixels that are UNSEEN or NaN", path, unseen.any(axis=0).sum())
        masks = checked_masks(np.where(unseen, 0, masks), path)
    return masks[:1] if (masks == masks[0]).all() else masks


def flat_sky(pixels: int, side: float, ell_min: Array, ell_max: Array, dl: bool = False) -> FlatSky:
    """A `FlatSky`, unless a map of `side` degrees and this size cannot measure the bands."""
    if ell_max[-1] > (nyquist := 180 * pixels / side):
        raise InputError(
            f"the bands reach ell = {ell_max[-1]:g}, but the pixels only {nyquist:.0f}"
        )
    sky = FlatSky(pixels, side, ell_min, ell_max, dl)
    if not sky.modes.all():
        band = sky.modes.argmin()
        raise InputError(
            f"no mode of a {side:.3g} degree map lies in the band from ell = {ell_min[band]:.5g} "
            f"to {ell_max[band]:.5g}. Merge bands."
        )
    return sky
