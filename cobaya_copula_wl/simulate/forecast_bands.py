"""The rows, signal and covariance of a forecast of band powers alone."""

import logging
from functools import partial

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..likelihoods.spectra import Spectra
from ..physics.covariance import FULL_SKY_DEG2, add_gaussian_covariance, halo_model_covariance
from ..physics.rows import Rows
from ..physics.windows import Windows, lattice_modes, lattice_windows
from ..survey.options import noise_of_rows
from .ccl_cosmology import ccl_cosmology
from .recipe import Recipe, check_size

# Modes along a side. Counting this many takes seconds and half a gigabyte.
_MAX_LATTICE_SIDE = 4000
# For each weight of a window, with its index and working copies.
_BYTES_A_WEIGHT = 48

_log = logging.getLogger(__name__)


class BandForecast:
    """Lays out the `rows` and their `windows`, which is quick. `compute` does the work."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        edges, area, patch = recipe.ell_edges, recipe.area, recipe.patch_area
        # Bands past a patch's reach are the paper's large scales: linear, and sample variance only.
        split = np.searchsorted(edges[1:], 360 / np.sqrt(patch)) if patch < area else 0
        ranges = [(edges[: split + 1], area), (edges[split:], patch)]
        parts = [_count_modes(x, recipe.modes, size, area) for x, size in ranges if len(x) > 1]
        ell_min, ell_max, self._modes = (np.concatenate([x[i] for x in parts]) for i in range(3))
        of_bands = Windows.from_rows([row for part in parts for row in part[3].rows()])
        self._ell = of_bands.weights @ of_bands.ell
        self._nonlinear = ell_min >= edges[split]

        working_bytes = _BYTES_A_WEIGHT * recipe.pairs * of_bands.weights.nnz
        check_size(recipe, len(ell_min), working_bytes, "Or use `modes: sky_fraction`.")
        if (merged := len(edges) - 1 - len(ell_min)) > 0:
            _log.info(
                "%d bands hold no mode of the field, and have joined their neighbours.", merged
            )
        if split:
            _log.info("Bands below ell = %.4g are larger than a patch, and linear.", edges[split])
        self.rows = Rows.every_pair(recipe.sources.n_bins, ell_min, ell_max)
        self.windows = of_bands.take(self.rows.group)

    def compute(self) -> tuple[Array, Array]:
        """The signal in each row, and the covariance."""
        recipe, rows, nonlinear = self._recipe, self.rows, self._nonlinear
        spectra = partial(Spectra, rows, self.windows, recipe.tracer, k_max=recipe.k_max)
        signal = spectra().at(recipe.cosmology)
        if not nonlinear.all():
            linear = spectra(nonlinear=False).at(recipe.cosmology)
            signal = np.where(nonlinear[rows.group], signal, linear)
        total = signal + noise_of_rows(recipe.noise, rows, self.windows)

        cosmo = ccl_cosmology(recipe.cosmology)
        covariance = halo_model_covariance(cosmo, recipe.sources, self._ell, recipe.patch_area)
        covariance *= recipe.patch_area / recipe.area
        covariance[:, ~nonlinear] = covariance[..., ~nonlinear] = 0
        add_gaussian_covariance(covariance, total.reshape(recipe.pairs, -1), self._modes)
        return signal, covariance.reshape(len(rows), -1)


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
