"""The data and the simulations of `calibrate`: read from tables, or measured on maps."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError, blaming
from ..maps.files import MAP_SUFFIXES, expand_folders
from ..maps.healpix import Pixels
from ..maps.measure import FlatMaps, HealpixMaps, MapMeasurer
from ..physics.tracers import Field
from ..physics.windows import Windows
from ..progress import progress_bar
from ..survey.checks import check_bands
from ..survey.formats.data_table import check_same_bands, read_data
from ..survey.formats.matrices import read_realisations
from ..survey.formats.row_columns import top_hats
from ..survey.formats.tables import MAX_CELLS, MAX_ROWS, Table
from ..survey.options import band_edges, noise_of_rows
from ..survey.record import MAX_POINTS, Rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Measurements:
    """The data and the simulations as they were read or measured, in the order of `rows`."""

    rows: Rows
    windows: Windows
    realisations: Array  # realisations by rows
    data: Table  # the column `value`, and any others that a table of band powers may have
    white: Array  # the band powers of white noise of unit power
    area: float | None = None  # of maps, in square degrees
    # Of shear maps. The data have them only if they are a map.
    b_realisations: Array | None = None
    b_data: Array | None = None


def kind_of_maps(
    side: Any, healpix: Any, mask: Any, field: Any, nested: bool
) -> FlatMaps | HealpixMaps | None:
    """What these arguments of `calibrate` describe. None stands for tables."""
    names = [] if mask is None else [mask] if isinstance(mask, str | Path) else mask
    masks = [settings.file_path(name, "mask", Path()) for name in names]
    field = settings.choice(field or "convergence", "field", get_args(Field))
    if healpix is not None:
        if side is not None:
            raise InputError("give --side for flat maps or --healpix for HEALPix maps, not both")
        pixels = settings.choice(healpix, "kind of HEALPix map", get_args(Pixels))
        return HealpixMaps(pixels, masks, field, nested)
    if nested:
        raise InputError("--nested is for HEALPix maps, which need --healpix")
    if side is not None and field == "shear":
        raise InputError("flat maps must be of convergence. Only HEALPix maps can be of shear.")
    return None if side is None else FlatMaps(settings.positive(side, "side"), masks)


def from_tables(paths: Sequence[Path], rows: Rows, data: Table, dl: bool) -> Measurements:
    """Read realisations of these `rows`. With `dl`, band powers are of ell (ell + 1) C / 2 pi."""
    windows = top_hats(rows.is_band, rows.low, rows.high)
    windows = windows.of_dl() if dl else windows
    realisations = _stacked(read_realisations(path, len(rows), rows) for path in _distinct(paths))
    white = noise_of_rows(np.ones(rows.bin1.max() + 1), rows, windows)
    return Measurements(rows, windows, realisations, data, white)


def from_maps(
    paths: Sequence[Path],
    data: Path,
    n_bins: int,
    dl: bool,
    kind: FlatMaps | HealpixMaps,
    edges: tuple[Array, Array],
    added_noise: Array | None,
    rng: np.random.Generator,
) -> Measurements:
    """Measure the data, and then the maps, in the bands with these lower and upper `edges`."""
    files = _distinct(expand_folders(paths))
    if (size := len(edges[0]) * n_bins * (n_bins + 1) // 2) > MAX_POINTS:
        raise InputError(f"{size:,} band powers are more than the limit of {MAX_POINTS:,}")
    rows = check_bands(Rows.every_pair(n_bins, *edges), n_bins)
    is_shear, b_data = kind.field == "shear", None
    if data.suffix.lower() in MAP_SUFFIXES:
        measure = MapMeasurer(kind, edges, n_bins, dl, data, is_data=True)
        value, *others = islice(measure(data), 2)
        if others:
            may_be_shear = isinstance(kind, HealpixMaps) and not is_shear
            advice = ". For shear, give `--field shear`." if may_be_shear else ""
            raise InputError(f"{data.absolute()}: the data must be one map, not several{advice}")
        table, b_data = Table(["value"], value[0, :, None]), value[1] if is_shear else None
    else:
        listed, table = read_data(data, rows, n_bins)
        with blaming(data.absolute()):
            check_same_bands(rows, np.ones(size, dtype=bool), listed, table)
        measure = MapMeasurer(kind, edges, n_bins, dl, files[0], is_data=False)
    if measure.is_weighted:
        log.info("The mask has weights. Any noise given is taken to be even across the pixels.")
    shown = progress_bar("Measuring maps", iterable=files)
    measured = (powers for path in shown for powers in measure(path, added_noise, rng))
    both, sky = _stacked(powers.reshape(1, -1) for powers in measured), measure.sky
    of_e, of_b = both[:, :size], both[:, size:] if is_shear else None
    return Measurements(rows, sky.windows, of_e, table, sky.white, sky.area, of_b, b_data)


def map_bands(bands: Any, of_data: Rows | None) -> tuple[Array, Array]:
    """The lower and upper edges that the option `bands` gives, or else those of the data."""
    if bands is not None:
        edges = band_edges(bands)
        return edges[:-1], edges[1:]
    if of_data is None:
        raise InputError("give the bands in which to measure the maps")
    return of_data.disjoint_edges()


def _stacked(parts: Iterable[Array]) -> Array:
    """All the realisations, unless there are more than a survey file could hold."""
    stack, count = [], 0
    for part in parts:
        stack.append(part)
        count += len(part)
        if count > (most := min(MAX_ROWS, MAX_CELLS // part.shape[1])):
            raise InputError(
                f"the simulations are more than the limit of {most:,} realisations of "
                f"{part.shape[1]:,} data points"
            )
    return np.vstack(stack)


def _distinct(paths: Sequence[Path]) -> Sequence[Path]:
    """A simulation that counted twice would make the errors too small, and be its own test."""
    seen = set()
    for path in paths:
        if (resolved := path.resolve()) in seen:
            raise InputError(f"{path.absolute()}: it is among the simulations twice")
        seen.add(resolved)
    if not paths:
        raise InputError("name at least one file of simulations")
    return paths
