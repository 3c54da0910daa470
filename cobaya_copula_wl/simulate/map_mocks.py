"""Mock band powers, measured on simulated maps of a periodic square."""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline

from .. import settings
from ..arrays import Array
from ..errors import InputError
from ..likelihoods.lensing import LensingLikelihood
from ..maps.flat import FlatSky, lognormal_shift
from ..maps.measure import flat_sky
from ..memory import require_memory
from ..survey.record import Survey

Sampler = Callable[[np.random.Generator], Array]

# A draw of this side takes seconds for each bin.
_MOST_PIXELS = 4096
# The arrays of bins by bins by pixels by pixels that exist at once, while the maps are set up.
_COPIES = 6
# Outside the bands the spectra are interpolated between this many multipoles.
_NODES = 40
# In standard deviations. A larger bias of a band's mean would show in a test of coverage.
_MOST_BIAS = 0.1


def map_sampler(like: LensingLikelihood, lognormal: bool, area: float | None) -> Sampler:
    """Draws the kept band powers, at the parameters that `like` last evaluated.

    The maps are Gaussian or `lognormal`, with the survey's signal and noise. `area` is in square
    degrees, and is the survey's own if None.
    """
    survey: Survey = like.survey
    if (area := survey.area if area is None else area) is None:
        raise InputError("maps need the survey's area in square degrees: give `area`")
    if survey.noise is None:
        raise InputError("maps need the survey's noise: give a column `noise`, or `shape_noise`")
    rows = _rows_in_the_maps(survey)
    bands, kept = survey.rows.take(rows), survey.kept[rows]
    sky = _sky(survey, rows, settings.positive(area, "area"), lognormal)

    # The mean of the map stands for the modes larger than it.
    ell = np.maximum(sky.ell, max(sky.fundamental / 2, 2))
    nodes = np.geomspace(ell.min(), ell.max(), _NODES)
    spline = CubicSpline(np.log(nodes), like.angular_spectra(nodes) * nodes, axis=2)
    spectra = spline(np.log(ell)) / ell
    noise = np.zeros_like(spectra)
    # Inside a band the spectrum is flat at the predicted power, so that the mean is exactly that
    # whatever the survey's windows are.
    response = survey.windows.response[rows]
    signals, levels = like.predict_rows(rows) / response, survey.noise[rows] / response
    inside = [np.nonzero(sky.band == band) for band in range(len(sky.modes))]
    for a, b, band, signal, level in zip(bands.bin1, bands.bin2, bands.group, signals, levels):
        spectra[a, b][inside[band]] = spectra[b, a][inside[band]] = signal
        noise[a, b][inside[band]] = noise[b, a][inside[band]] = level

    fields: list[tuple[Array, Array | None]] = [(spectra + noise, None)]
    if lognormal:
        fields = [(spectra, lognormal_shift(survey.sources.mean_z))]
        fields += [(noise, None)] if noise.any() else []
    excess = np.sum([_drawn_spectra(sky, *field) - field[0] for field in fields], axis=0)
    bias = [excess[a, b][inside[i]].mean() for a, b, i in zip(bands.bin1, bands.bin2, bands.group)]
    _check_bias(survey, rows[kept], (bias * response)[kept], lognormal)
    parts = [sky.simulator(*field) for field in fields]

    pair = np.zeros((survey.sources.n_bins,) * 2, dtype=int)
    pair[np.triu_indices(len(pair))] = np.arange(len(pair) * (len(pair) + 1) // 2)
    index = np.maximum(pair, pair.T)[bands.bin1, bands.bin2], bands.group

    def draw(rng: np.random.Generator) -> Array:
        maps = np.sum([part(rng) for part in parts], axis=0)
        return ((sky.band_powers(maps)[index] - levels) * response)[kept]

    return draw


def _rows_in_the_maps(survey: Survey) -> Array:
    """Every row of a band that has a kept one: a cross spectrum scatters with its autos' noise."""
    bands = survey.rows
    rows = np.isin(bands.group, bands.group[survey.kept]) & (survey.windows.response != 0)
    listed = {tuple(key) for key in bands.keys[rows].tolist()}
    for row in np.flatnonzero(survey.kept):
        band, *bins = bands.keys[row].tolist()
        if any((band, i, i) not in listed for i in bins):
            raise InputError(
                f"maps need the noise of both bins of {bands.describe(row)}. List their auto "
                "spectra too, with `kept` 0 to leave them out of the fit."
            )
    return np.flatnonzero(rows)


def _sky(survey: Survey, rows: Array, area: float, lognormal: bool) -> FlatSky:
    ell_min, ell_max = survey.rows.take(rows).disjoint_edges()
    side = np.sqrt(area)
    # A log-normal field couples scales, so it is resolved to twice the last band.
    pixels = int((2 if lognormal else 1) * ell_max[-1] * side / 180) + 2
    if pixels > _MOST_PIXELS:
        raise InputError(
            f"these maps would need {pixels} pixels a side; the limit is {_MOST_PIXELS}"
        )
    pixels, n_bins = fft.next_fast_len(pixels), survey.sources.n_bins
    require_memory(
        8 * _COPIES * (n_bins * pixels) ** 2,
        f"simulating {n_bins} maps of {pixels} pixels a side",
        "Use a smaller area or fewer small scales, or draw from a density.",
    )
    return flat_sky(pixels, side, ell_min, ell_max)


def _drawn_spectra(sky: FlatSky, spectra: Array, shifts: Array | None) -> Array:
    """The spectra that the maps of `sky.simulator(spectra, shifts)` really have.

    The Gaussian field behind them cannot have negative power, so any that it needs is left out.
    """

    def definite(matrices: Array) -> Array:
        values, vectors = np.linalg.eigh(np.moveaxis(matrices, (0, 1), (-2, -1)))
        clipped = (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT
        return np.moveaxis(clipped, (-2, -1), (0, 1))

    if shifts is None:
        return definite(spectra)
    shape = (sky.pixels, sky.pixels)
    unit = np.outer(shifts, shifts)[..., None, None] * sky.area / sky.pixels**2
    correlation = np.maximum(fft.irfft2(spectra / unit, shape), -0.99)
    gaussian = definite(fft.rfft2(np.log1p(correlation)).real)
    return fft.rfft2(np.expm1(fft.irfft2(gaussian, shape))).real * unit


def _check_bias(survey: Survey, rows: Array, bias: Array, lognormal: bool) -> None:
    sigmas = np.abs(bias) / np.sqrt(survey.covariance.diagonal()[rows])
    if not sigmas.max() <= _MOST_BIAS:
        raise InputError(
            f"no {'log-normal' if lognormal else 'Gaussian'} maps have the predicted spectra: the "
            f"mean of {survey.rows.describe(rows[sigmas.argmax()])} would be off by "
            f"{sigmas.max():.2g} sigma. "
            + ("Use gaussian-maps." if lognormal else "Signal plus noise is not positive definite.")
        )
