"""A survey from its area, depth and bands, with a model covariance."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import settings
from ..arrays import Array
from ..errors import InputError, blaming, import_extra
from ..likelihoods.spectra import Spectra
from ..memory import require_memory
from ..physics.covariance import FULL_SKY_DEG2, add_gaussian_covariance, halo_model_covariance
from ..physics.tracers import Tracer
from ..physics.windows import Windows, lattice_modes, lattice_windows
from ..survey.checks import check_bands, check_survey
from ..survey.formats.source_table import read_sources
from ..survey.options import band_edges, noise_levels, noise_of_rows
from ..survey.record import MAX_POINTS, Rows, Survey
from .ccl_cosmology import ccl_cosmology

_REQUIRED = ("area", "bands", "sources", "shape_noise", "cosmology")
_KEYS = (*_REQUIRED, "field", "modes", "patch_area")
# Options of CAMB that the request for P(k) overrides.
_SET_BY_THE_FORECAST = ("nonlinear", "NonLinear", "redshifts", "WantTransfer")
# Modes along a side. Counting this many takes seconds and half a gigabyte.
_MAX_LATTICE_SIDE = 4000
# The covariance, its correlation and that one's Cholesky factor exist at once while it is checked.
_COVARIANCE_COPIES = 3
# Bytes: for CAMB and pyccl, and for each weight of a window with its index and working copies.
_OVERHEAD, _BYTES_A_WEIGHT = 3e8, 48
# Rows at a time, so that the covariance is not copied.
_STRIP = 256

_log = logging.getLogger(__name__)


def forecast(recipe: str | Path | Mapping[str, Any]) -> Survey:
    """Make a survey from a recipe: a YAML file, or the same keys in a mapping.

    The data are the noiseless prediction for the recipe's cosmology.
    """
    if isinstance(recipe, Mapping):
        return _forecast(settings.mapping(recipe, "a recipe", _KEYS, _REQUIRED), Path())
    path = Path(recipe).absolute()
    with blaming(path):
        return _forecast(settings.read_settings(path, _KEYS, _REQUIRED), path.parent)


def _forecast(given: dict[str, Any], folder: Path) -> Survey:
    import_extra("pyccl", "covariance")
    area = settings.positive(given["area"], "area")
    patch_area = settings.positive(given.get("patch_area", area), "patch_area")
    if not patch_area <= area <= FULL_SKY_DEG2 + 0.5:
        raise InputError("area is in square degrees: at least patch_area, and at most 41,253")
    sources = read_sources(given["sources"], folder)
    levels = noise_levels(given["shape_noise"], sources.n_bins)
    cosmology = settings.cosmology(given["cosmology"], "cosmology")
    for key in _SET_BY_THE_FORECAST:
        if key in cosmology:
            raise InputError(f"cosmology: {key} has no effect, since the forecast sets it itself")
    field = settings.choice(given.get("field", "convergence"), "field", ("convergence", "shear"))
    kind = settings.choice(given.get("modes", "sky_fraction"), "modes", ("sky_fraction", "lattice"))

    edges = band_edges(given["bands"])
    # Bands beyond a patch's reach are the paper's large scales: linear, and sample variance only.
    split = np.searchsorted(edges[1:], 360 / np.sqrt(patch_area)) if patch_area < area else 0
    ranges = [(edges[: split + 1], area), (edges[split:], patch_area)]
    parts = [_count_modes(part, kind, size, area) for part, size in ranges if len(part) > 1]
    ell_min, ell_max, modes = (np.concatenate([part[i] for part in parts]) for i in range(3))
    band_windows = Windows.from_rows([row for part in parts for row in part[3].rows()])
    nonlinear = ell_min >= edges[split]

    _check_size(sources.n_bins, len(modes), band_windows.weights.nnz)
    if (merged := len(edges) - 1 - len(modes)) > 0:
        _log.info("%d bands hold no mode of the field, and have joined their neighbours.", merged)
    if split:
        _log.info("Bands below ell = %.4g are larger than a patch, and linear.", edges[split])

    bands = check_bands(Rows.every_pair(sources.n_bins, ell_min, ell_max), sources.n_bins)
    windows = band_windows.take(bands.group)
    tracer = Tracer("source", field, sources)
    signal = Spectra(bands, windows, tracer).at(cosmology)
    if split:
        linear = Spectra(bands, windows, tracer, nonlinear=False).at(cosmology)
        signal = np.where(nonlinear[bands.group], signal, linear)
    noise = noise_of_rows(levels, bands, windows)

    ell = band_windows.weights @ band_windows.ell
    covariance = halo_model_covariance(ccl_cosmology(cosmology), sources, ell, patch_area)
    covariance *= patch_area / area
    covariance[:, ~nonlinear] = covariance[..., ~nonlinear] = 0
    add_gaussian_covariance(covariance, (signal + noise).reshape(-1, len(modes)), modes)
    covariance = covariance.reshape(len(bands), -1)
    _make_symmetric(covariance)
    survey = Survey(
        name="the forecast",
        rows=bands,
        windows=windows,
        sources=sources,
        value=signal,
        covariance=covariance,
        kept=np.ones(len(bands), dtype=bool),
        field=field,
        noise=noise,
        fiducial=signal,
        area=area,
    )
    return check_survey(survey)


def _check_size(n_bins: int, n_bands: int, weights_a_pair: int) -> None:
    """Refuse at once a forecast that passes the limit on its size, or cannot fit in memory."""
    pairs = n_bins * (n_bins + 1) // 2
    points, advice = pairs * n_bands, "Use fewer bins or bands."
    if points > MAX_POINTS:
        raise InputError(f"{points:,} band powers are more than the limit of {MAX_POINTS:,}")
    matrices, windows = 8 * _COVARIANCE_COPIES * points**2, _BYTES_A_WEIGHT * pairs * weights_a_pair
    require_memory(
        matrices + windows + _OVERHEAD,
        f"a forecast of {n_bins} bins by {n_bands} bands ({points:,} band powers)",
        advice if matrices > windows else f"{advice} Or use `modes: sky_fraction`.",
    )


def _make_symmetric(matrix: Array) -> None:
    """Take the rounding errors out of a square matrix, in place."""
    for start in range(0, len(matrix), _STRIP):
        strip = slice(start, start + _STRIP)
        mean = (matrix[strip, start:] + matrix[start:, strip].T) / 2
        matrix[strip, start:], matrix[start:, strip] = mean, mean.T


def _count_modes(
    edges: Array, kind: str, patch_area: float, area: float
) -> tuple[Array, Array, Array, Windows]:
    """Lower and upper edges, modes over the whole area, and windows."""
    if kind == "sky_fraction":
        modes = area / FULL_SKY_DEG2 * np.diff(edges**2)
        return edges[:-1], edges[1:], modes, Windows.top_hats(edges[:-1], edges[1:])
    side = np.sqrt(patch_area)
    if edges[-1] * side / 360 > _MAX_LATTICE_SIDE:
        raise InputError("there are too many modes to count. Use `modes: sky_fraction`.")
    ell, count = lattice_modes(side, edges[-1])
    filled = np.histogram(ell, edges)[0] > 0
    if not filled.any():
        raise InputError(f"no mode of a {side:.3g} degree field lies in the bands")
    # A band without a mode joins the next one up; at the top, the last one down.
    edges = np.r_[edges[0], edges[1:][filled][:-1], edges[-1]]
    windows, modes = lattice_windows(ell, count, edges[:-1], edges[1:])
    return edges[:-1], edges[1:], modes * area / patch_area, windows
