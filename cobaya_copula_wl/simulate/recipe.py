"""A forecast's recipe: its keys, read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError
from ..memory import require_memory
from ..physics.correlations import Sky
from ..physics.cosebis import MAX_MODES
from ..physics.covariance import FULL_SKY_DEG2
from ..physics.rows import CORRELATIONS, STATISTICS
from ..physics.sources import Sources
from ..physics.tracers import Field, Tracer
from ..survey.formats.source_table import read_sources
from ..survey.limits import MAX_POINTS, MIN_ANGLE
from ..survey.options import band_edges, noise_levels
from ..survey.selection import named_statistics

_ANGULAR = (*CORRELATIONS, "cosebis")
# The keys that only some statistics use.
_USED_BY = {
    "bands": ("cl",),
    "theta_min": _ANGULAR,
    "theta_max": _ANGULAR,
    "theta_bins": CORRELATIONS,
    "cosebi_modes": ("cosebis",),
    "sky": CORRELATIONS,
}
REQUIRED = ("area", "sources", "shape_noise", "cosmology")
KEYS = (*REQUIRED, "statistics", *_USED_BY, "cuts", "field", "modes", "patch_area", "k_max")

# Options of CAMB that the request for P(k) overrides.
_SET_BY_THE_FORECAST = ("nonlinear", "NonLinear", "redshifts", "WantTransfer")
# In arcminutes. The covariance is that of a flat sky, on which a ring this wide is 2% too long.
_MAX_ANGLE = 1200.0
# The covariance's grid grows as bins narrow. These ratios of an upper to a lower edge keep it under
# 10^5 points: of an angular bin, and of the range of COSEBIs.
NARROWEST_BIN, _NARROWEST_RANGE = 1.02, 2.0
_MAX_ANGULAR_BINS = 100
# The covariance, its correlation and that one's Cholesky factor exist at once while it is checked.
_COVARIANCE_COPIES = 3
_OVERHEAD = 3e8  # bytes, for CAMB and pyccl


@dataclass(frozen=True, eq=False)
class Recipe:
    """Areas are in square degrees, and angles in arcminutes. What no statistic needs is empty."""

    statistics: tuple[str, ...]
    area: float
    patch_area: float
    sources: Sources
    field: Field
    noise: Array  # the white noise power of each bin, in steradians
    cosmology: dict[str, Any]
    modes: str  # how the Fourier modes of a band are counted
    ell_edges: Array
    theta_edges: Array
    cosebi_range: Array
    cosebi_modes: int
    sky: Sky
    k_max: float | None  # in 1/Mpc

    @property
    def tracer(self) -> Tracer:
        return Tracer("source", self.field, self.sources, flat_sky=self.sky == "flat")

    @property
    def pairs(self) -> int:
        """The number of pairs of source bins."""
        return self.sources.n_bins * (self.sources.n_bins + 1) // 2


def read_recipe(given: Mapping[str, Any], folder: Path) -> Recipe:
    """Check the values of a recipe's `KEYS`. Paths in it are relative to `folder`."""
    statistics = _statistics(given)
    is_angular = statistics != ("cl",)
    area = settings.positive(given["area"], "area")
    patch_area = settings.positive(given.get("patch_area", area), "patch_area")
    if not patch_area <= area <= FULL_SKY_DEG2 + 0.5:
        raise InputError("area is in square degrees: at least patch_area, and at most 41,253")
    sources = read_sources(given["sources"], folder)
    noise = noise_levels(given["shape_noise"], sources.n_bins)
    cosmology = settings.cosmology(given["cosmology"], "cosmology")
    for key in _SET_BY_THE_FORECAST:
        if key in cosmology:
            raise InputError(f"cosmology: {key} has no effect, since the forecast sets it itself")
    field = given.get("field", "shear" if is_angular else "convergence")
    field = settings.choice(field, "field", get_args(Field))
    modes = settings.choice(
        given.get("modes", "sky_fraction"), "modes", ("sky_fraction", "lattice")
    )
    for setting, is_given in (
        ("field: convergence", field != "shear"),
        ("modes: lattice", modes == "lattice"),
        ("patch_area", patch_area < area),
    ):
        if is_angular and is_given:
            others = " or ".join(name for name in statistics if name != "cl")
            raise InputError(f"`{setting}` takes band powers only, not {others}")
    if is_angular and not noise.all():
        raise InputError(
            "xi+/- and COSEBIs need shape noise in every bin. Without it their covariance is "
            "singular, to the precision of the theory."
        )

    ell_edges = theta_edges = cosebi_range = np.empty(0)
    cosebi_modes = 0
    if "cl" in statistics:
        ell_edges = band_edges(_needed(given, "bands", "cl"))
    if correlations := [name for name in statistics if name in CORRELATIONS]:
        theta_edges = _theta_edges(given, correlations[0], area, "cosebis" in statistics)
    if "cosebis" in statistics:
        cosebi_range, cosebi_modes = _cosebis(given, area)
    sky = settings.choice(given.get("sky", "curved"), "sky", get_args(Sky))
    k_max = settings.positive(given["k_max"], "k_max") if "k_max" in given else None
    return Recipe(
        statistics, area, patch_area, sources, field, noise, cosmology, modes,
        ell_edges, theta_edges, cosebi_range, cosebi_modes, sky, k_max,
    )  # fmt: skip


def check_size(recipe: Recipe, scales: int, working_bytes: float, advice: str = "") -> None:
    """Refuse at once a forecast that passes the limit on its size, or cannot fit in memory.

    Each pair of bins has `scales` rows. `advice` says how to lower `working_bytes`, which is the
    memory that is needed beside the covariance.
    """
    only_bands = recipe.statistics == ("cl",)
    scale, datum = ("bands", "band powers") if only_bands else ("scales", "data points")
    points = recipe.pairs * scales
    if points > MAX_POINTS:
        raise InputError(f"{points:,} {datum} are more than the limit of {MAX_POINTS:,}")
    matrices = 8 * _COVARIANCE_COPIES * points**2
    require_memory(
        matrices + working_bytes + _OVERHEAD,
        f"a forecast of {recipe.sources.n_bins} bins by {scales} {scale} ({points:,} {datum})",
        f"Use fewer bins or {scale}. {advice if working_bytes >= matrices else ''}".strip(),
    )


def _statistics(given: Mapping[str, Any]) -> tuple[str, ...]:
    statistics = named_statistics(given.get("statistics", "cl")) or STATISTICS
    for key, users in _USED_BY.items():
        if key in given and not set(users) & set(statistics):
            raise InputError(f"{key} has no effect unless `statistics` has {' or '.join(users)}")
    return statistics


def _needed(given: Mapping[str, Any], key: str, statistic: str) -> Any:
    if key not in given:
        raise InputError(f"a forecast of {statistic} needs the key {key!r}")
    return given[key]


def _theta_range(given: Mapping[str, Any], statistic: str, area: float) -> Array:
    keys = ("theta_min", "theta_max")
    limits = [settings.positive(_needed(given, key, statistic), key) for key in keys]
    return _checked_angles(np.array(limits), area)


def _checked_angles(edges: Array, area: float) -> Array:
    if len(edges) < 2 or np.diff(edges).min() <= 0:
        raise InputError("the angles must rise, from theta_min to theta_max or along theta_bins")
    if edges[0] < MIN_ANGLE or edges[-1] > _MAX_ANGLE:
        raise InputError(
            f"the angles run from {edges[0]:g} to {edges[-1]:g}, but a forecast takes them in "
            f"arcminutes, from {MIN_ANGLE} to {_MAX_ANGLE:g}"
        )
    if edges[-1] > (side := 60 * np.sqrt(area)):
        raise InputError(
            f"the angles reach {edges[-1]:g} arcmin, but a field of {area:g} square degrees is "
            f"only {side:.4g} arcmin wide"
        )
    return edges


def _theta_edges(given: Mapping[str, Any], statistic: str, area: float, has_cosebis: bool) -> Array:
    """`theta_bins` is a list of edges, or a number of bins of equal width in ln theta."""
    bins = _needed(given, "theta_bins", statistic)
    is_list = isinstance(bins, list | tuple | np.ndarray)
    number = len(bins) - 1 if is_list else settings.count(bins, "theta_bins")
    if number > _MAX_ANGULAR_BINS:
        raise InputError(f"{number:,} angular bins are more than the limit of {_MAX_ANGULAR_BINS}")
    if is_list:
        if not has_cosebis and (unused := given.keys() & {"theta_min", "theta_max"}):
            raise InputError(f"{min(unused)} has no effect, since theta_bins lists the edges")
        edges = _checked_angles(settings.numbers(bins, "theta_bins"), area)
    else:
        low, high = _theta_range(given, statistic, area)
        edges = np.geomspace(low, high, number + 1)
    if (edges[1:] / edges[:-1]).min() < NARROWEST_BIN:
        raise InputError(f"an angular bin must be at least {NARROWEST_BIN - 1:.0%} wide")
    return edges


def _cosebis(given: Mapping[str, Any], area: float) -> tuple[Array, int]:
    """Their angular range, and the number of modes."""
    limits = _theta_range(given, "cosebis", area)
    if limits[1] < _NARROWEST_RANGE * limits[0]:
        raise InputError(f"COSEBIs need a theta_max of at least {_NARROWEST_RANGE:g} theta_min")
    modes = settings.count(_needed(given, "cosebi_modes", "cosebis"), "cosebi_modes")
    if modes > MAX_MODES:
        raise InputError(f"{modes:,} modes of COSEBIs are more than the limit of {MAX_MODES}")
    return limits, modes
