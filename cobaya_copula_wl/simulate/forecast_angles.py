"""The rows, signal and covariance of a forecast that has xi+/- or COSEBIs."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..likelihoods.spectra import Spectra, camb_model
from ..physics.correlations import windows_of
from ..physics.covariance import windowed_halo_covariance
from ..physics.covariance_gaussian import GaussianCovariance
from ..physics.rows import Rows
from ..physics.windows import Windows
from .ccl_cosmology import ccl_cosmology
from .recipe import NARROWEST_BIN, Recipe, check_size

# Of all statistics together, for one pair of bins. The Gaussian terms' cost goes as its square.
_MAX_SCALES = 300
# Working memory in bytes: the kernel of each scale, on at most 10^5 points, and a copy of it;
_BYTES_A_SCALE = 1.6e6
# the product of two scales at 500 multipoles and 200 distances;
_BYTES_A_PRODUCT = 8 * 700
# and a pair's spectrum at those multipoles, each with 100 weights and a copy of them.
_BYTES_A_PAIR = 8 * 500 * 200


class AngularForecast:
    """Lays out the `rows`, and the `windows` of any band powers. `compute` does the work.

    Rows run by statistic, then by pair of bins, and then by scale.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        parts = [_scales_of(statistic, recipe) for statistic in recipe.statistics]
        self._scales = scales = Rows.joined(parts)
        if (n := len(scales)) > _MAX_SCALES:
            raise InputError(
                f"{n:,} bands, angular bins and modes are more than the limit of {_MAX_SCALES} "
                "for a forecast with xi+/- or COSEBIs"
            )
        if (scales.high / scales.low).min() < NARROWEST_BIN:
            raise InputError(
                f"beside xi+/- or COSEBIs, a band must be at least {NARROWEST_BIN - 1:.0%} wide"
            )
        working = _BYTES_A_SCALE * n + _BYTES_A_PRODUCT * n**2 + _BYTES_A_PAIR * recipe.pairs
        check_size(recipe, n, working)

        pair, scale = np.divmod(np.arange(recipe.pairs * n), n)
        part = np.repeat(np.arange(len(parts)), [len(x) for x in parts])
        # Where each row is in an array of pairs by scales.
        self._place = np.argsort(part[scale], kind="stable")
        self._scale_of_row = scale[self._place]
        bin1, bin2 = np.array(np.triu_indices(recipe.sources.n_bins))[:, pair[self._place]]
        self.rows = replace(scales.take(self._scale_of_row), bin1=bin1, bin2=bin2)
        self._band_windows = Windows.stacked([_band_windows(x) for x in parts])
        self.windows = self._band_windows.take(self._scale_of_row)

    def compute(self) -> tuple[Array, Array]:
        """The signal in each row, and the covariance."""
        recipe = self._recipe
        windows = windows_of(self._scales, self._band_windows, recipe.sky, "average")
        of_rows = windows.take(self._scale_of_row)
        spectra = Spectra(self.rows, of_rows, recipe.tracer, k_max=recipe.k_max)
        provider = camb_model(recipe.cosmology, spectra.requirements()).provider
        signal = spectra.predict(provider, {})

        gaussian = GaussianCovariance(self._scales)
        points = Rows.every_pair(recipe.sources.n_bins, gaussian.ell, gaussian.ell)
        of_points = Windows.top_hats(points.low, points.high)
        at_points = Spectra(points, of_points, recipe.tracer, k_max=spectra.k_max)
        power = at_points.predict(provider, {}).reshape(recipe.pairs, -1)

        cosmo = ccl_cosmology(recipe.cosmology)
        covariance = windowed_halo_covariance(cosmo, recipe.sources, windows, recipe.area)
        gaussian.add_to(covariance, power, recipe.noise, recipe.area * np.radians(1) ** 2)
        return signal, covariance.reshape(len(signal), -1)[np.ix_(self._place, self._place)]


def _scales_of(statistic: str, recipe: Recipe) -> Rows:
    """The rows that the first pair of bins has of one statistic."""
    if statistic == "cl":
        return Rows.every_pair(1, recipe.ell_edges[:-1], recipe.ell_edges[1:])
    if statistic == "cosebis":
        first = np.zeros(recipe.cosebi_modes, dtype=int)
        return Rows.of_cosebis(first, first, np.arange(len(first)) + 1, *recipe.cosebi_range)
    low, high = recipe.theta_edges[:-1], recipe.theta_edges[1:]
    first = np.zeros(len(low), dtype=int)
    return Rows.of_correlation(statistic, first, first, np.sqrt(low * high), (low, high))


def _band_windows(rows: Rows) -> Windows:
    return Windows.top_hats(rows.low, rows.high) if rows.is_band.all() else Windows.empty(len(rows))
