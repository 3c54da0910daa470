"""Whether the covariance was made for the noise and the fiducial that are given with it.

Noise is independent between source bins and the signal is not, so the correlations within a band
tell their ratio. Each band's block is fitted by a G + b f f', where G_ab,cd = T_ac T_bd + T_ad T_bc
with T = fiducial + k noise, and f is the fiducial. The factor k should be near 1.
"""

import logging

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .evidence import Evidence, spread

log = logging.getLogger(__name__)

# Masks and weights raise the noise's share of a real covariance: HSC's is fitted best by 1.7 times
# its noise, and KiDS's by 2.4. The total n_gal in each of three bins needs 3 or more.
_MOST_FACTOR = 2.7
# Where the bins' masks differ, a share of their power seems to be further noise. In the strongest
# bin it is up to this many times `mask_difference`: most, when few galaxies make the weights.
_SHARE_BY_MASK = 3.0
# Non-Gaussian terms lower the share, so on this side only a gross error is refused.
_LEAST_FACTOR = 0.1
_FACTORS = np.concatenate(([1.0, 0.0], np.geomspace(1 / 16, 8, 57), [12, 20, 50, 200, 4000]))
# The best factor must leave less than this fraction of the misfit,
_MISFIT_LEFT = 0.35
# and gain this much for each spectrum of each band (KiDS gains 0.02, and 0.35 with its total
# n_gal in each bin), and this many sampling variances in all.
_GAIN_A_ROW, _SIGNIFICANT = 0.08, 100.0
# More bins and bands than these add time and no certainty.
_MOST_BINS, _MOST_BANDS = 5, 8


def check_noise_level(evidence: Evidence) -> None:
    """Refuse a noise that is several times smaller, or far larger, than the covariance's."""
    e = evidence
    if e.noise is None or e.fiducial is None or (rows := _whole_matrices(e)) is None:
        return
    signal, noise = e.fiducial[rows], e.noise[rows]
    has_noise = bool(noise.any())
    if not has_noise:  # then any noise that is a fair part of the signal contradicts it
        noise = np.broadcast_to(0.1 * np.median(signal) * np.eye(rows.shape[1]), rows.shape)
    a, b = np.triu_indices(rows.shape[1])
    spectra = rows[:, a, b]
    correlation = e.correlation(spectra[:, :, None], spectra[:, None, :])
    if np.count_nonzero(correlation) < correlation.size:  # terms were left out, as in a diagonal
        return
    misfit = _misfits(correlation, e.sigma[spectra], signal, noise)
    given, factor = misfit[0 if has_noise else 1], _FACTORS[misfit.argmin()]
    gain = given - misfit.min()
    if _LEAST_FACTOR < factor < _MOST_FACTOR or gain < _GAIN_A_ROW * spectra.size:
        return
    # Each of a block's entries has a sampling variance of about that of a correlation.
    sampling = e.scatter**2 * correlation.size
    if misfit.min() - sampling > _MISFIT_LEFT * given or gain < _SIGNIFICANT * e.scatter**2:
        return
    if factor > 1 and _masks_explain(e, factor, signal, noise, has_noise):
        log.info(
            "The covariance seems to hold more noise than is given. The bins' masks differ enough "
            "to explain that, so it cannot be told whether the noise is too small."
        )
        return
    if not has_noise:
        if factor > 1:
            raise InputError(
                "the noise is given as 0, but the covariance is that of noisy data. Give the "
                "noise that was subtracted."
            )
    elif factor > 1:
        raise InputError(
            f"the covariance holds about {factor:.2g} times the noise that is given, for this "
            f"{e.fiducial_name}. `n_gal` is the galaxies per square arcminute in each bin, not in "
            "all bins together. Check that, `sigma_e` and the fiducial."
        )
    else:
        raise InputError(
            f"the covariance holds far less noise than the {e.fiducial_name} and the noise have "
            "together. " + noise_in_fiducial_advice(e) + " Otherwise the noise is too large."
        )


def noise_in_fiducial_advice(evidence: Evidence) -> str:
    """What to do about a fiducial that has the noise in it."""
    if evidence.survey.realisations is None:
        return "The fiducial must be the signal alone: if it includes the noise, subtract that."
    return (
        "If the realisations include the noise, set `realisations_include_noise: true`, or give "
        "`calibrate` the option `--simulated-noise included`."
    )


def _masks_explain(
    e: Evidence, factor: float, signal: Array, noise: Array, has_noise: bool
) -> bool:
    """Whether the bins' masks could make the noise seem `factor` times `noise`.

    `signal` and `noise` are bands by bins by bins. Unless it `has_noise`, the survey gives none.
    """
    share = _SHARE_BY_MASK * e.mask_difference
    if share > 1:  # the bins may have no signal in common
        return True
    if has_noise:
        factor -= _MOST_FACTOR * (1 + share)
    excess, signal = (x.diagonal(axis1=1, axis2=2) for x in (factor * noise, np.abs(signal)))
    return bool((np.median(excess - share * signal, axis=0) < 0).any())


def _whole_matrices(e: Evidence) -> Array | None:
    """The rows of some bands that have every spectrum of some bins: bands by bins by bins."""
    # Cuts often remove bands from the nearest bins, so those with most bands are taken.
    count = (e.auto_rows >= 0).sum(axis=0)
    bins = np.flatnonzero(count >= count.max() / 2)
    bins = bins[spread(len(bins), _MOST_BINS)]
    if len(bins) < 2:
        return None
    index = np.full(len(count), -1)
    index[bins] = np.arange(len(bins))
    rows = np.flatnonzero(e.used & e.has_firm_fiducial & (index[e.low] >= 0) & (index[e.high] >= 0))
    table = np.full((len(e.auto_rows), len(bins), len(bins)), -1)
    band, low, high = e.band[rows], index[e.low[rows]], index[e.high[rows]]
    table[band, low, high] = table[band, high, low] = rows
    table = table[(table >= 0).all(axis=(1, 2))]
    return table[spread(len(table), _MOST_BANDS)] if len(table) else None


def _misfits(correlation: Array, sigma: Array, signal: Array, noise: Array) -> Array:
    """For each of `_FACTORS`, the sum over bands of |W (a G + b f f') W' - 1|^2, with b >= 0.

    W whitens the band's block of the covariance, whose `correlation` is bands by spectra by
    spectra and whose `sigma` is bands by spectra. `signal` and `noise` are bands by bins by bins.
    """
    a, b = np.triu_indices(signal.shape[1])
    unit = sigma.mean(axis=1)[:, None, None]
    signal, noise = signal / unit, noise / unit
    whiten = np.linalg.inv(np.linalg.cholesky(correlation)) * unit / sigma[:, None, :]

    # G is a quadratic in k, so its three terms and f f' are whitened once for all the factors.
    t = np.stack((signal, signal + noise, noise))
    g = (
        t[..., a[:, None], a] * t[..., b[:, None], b]
        + t[..., a[:, None], b] * t[..., b[:, None], a]
    )
    f = signal[:, a, b]
    terms = np.stack((g[0], g[1] - g[0] - g[2], g[2], f[:, :, None] * f[:, None, :]), axis=1)
    terms = whiten[:, None] @ terms @ whiten[:, None].swapaxes(-1, -2)
    traces = np.trace(terms, axis1=2, axis2=3)
    flat = terms.reshape(len(terms), 4, -1)
    products = flat @ flat.swapaxes(1, 2)

    powers = _FACTORS ** np.arange(3)[:, None]  # 1, k and k^2, by factors
    gg = ((products[:, :3, :3] @ powers) * powers).sum(axis=1)
    gf, ff = products[:, 3, :3] @ powers, products[:, 3, 3:]
    g1, f1 = traces[:, :3] @ powers, traces[:, 3:]
    with np.errstate(divide="ignore", invalid="ignore"):  # a band may have no signal
        overlap = gf / gg
        further = np.maximum(f1 - overlap * g1, 0) ** 2 / (ff - overlap * gf)
        explained = np.nan_to_num(g1**2 / gg) + np.nan_to_num(further, posinf=0, neginf=0)
    return (len(a) - explained).sum(axis=0)
