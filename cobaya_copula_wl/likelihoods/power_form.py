"""The copula's power form for a survey, with all that it reads off the covariance."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..physics.modes import Modes, modes_of
from ..stats.blocks import Blocks
from ..stats.common_scatter import common_scatter
from ..stats.fitted_noise import NoiseFit
from ..stats.mask_coupling import BandCoupling, ModeCoupling
from ..stats.normal import Normal
from ..stats.power import Matrices, PowerCopula
from ..survey.record import Survey
from .copula_inputs import (
    bin_depths,
    keeps_only_bands,
)

# The signal's power can scatter where no estimate of the amplitude sees it, and so the covariance
# cannot show it. If that held for all the signal, the chi-square's variance would rise by this
# times the amplitude's fractional error (up to 1), as it does for COSEBIs of log-normal maps.
_UNSEEN_SCATTER = 0.4


def power_copula(survey: Survey, rows: Array, common_mode: bool) -> tuple[PowerCopula, str]:
    """The power form, whose predictions are for `rows`; and its description, for the log."""
    assert survey.fiducial is not None
    covariance, fiducial, sims = survey.kept_covariance, survey.fiducial[rows], survey.sample_size
    modes = None if keeps_only_bands(survey) else _modes(survey)
    matrices = _of_modes(modes) if modes else _of_bands(survey, rows)
    blocks, keys, rotation, n = matrices.blocks, matrices.keys, matrices.rotation, len(covariance)
    rotated, mean = rotation @ (rotation @ covariance).T, rotation @ fiducial[:n]
    signal, noise = matrices.scale @ fiducial, matrices.noise

    kind = ModeCoupling if modes else BandCoupling
    coupling, scatter = kind(blocks, keys, rotated, signal + noise, sims), 0.0
    if common_mode:
        scatter = common_scatter(rotated, mean, keys[:n, 0], sims, coupling.reach())
    fit = NoiseFit(blocks, rotated, signal, scatter * mean, sims)
    if modes:
        noise = fit.levels(noise, keys[:, 1])
    fitted = fit.factors(noise)
    factors = np.nan_to_num(fitted, nan=1.0)
    noise, excess = factors * noise, 0.0
    if modes:  # their first noise was rough
        coupling = ModeCoupling(blocks, keys, rotated, signal + noise, sims)
        information = Normal(rotated).evaluate(mean)[1]
        excess = coupling.excess() + _unseen_excess(modes, signal, noise, information)
    skew = matrices.skew * coupling.skew_factors()[keys[:, 0]]
    matrices = replace(matrices, noise=noise, skew=skew, excess=excess)
    del rotated
    density = PowerCopula(matrices, covariance, fiducial, scatter, survey.finite_sample)

    choices = [f"{skew.min():.2f} to {skew.max():.2f} of a Wishart matrix's skewness"]
    if np.isnan(fitted).all():
        noise_used = "a rough noise" if modes else "the noise as given"
        choices.append(
            f"{noise_used} (no matrix of bins tells it better, so errors may scale less well)"
        )
    elif modes:
        choices.append("the noise that the covariance shows")
    else:
        low, high = np.nanmin(fitted), np.nanmax(fitted)
        choices.append(f"{low:.1f} to {high:.1f} times the noise in its errors")
    return density, ", ".join(choices)


def _unseen_excess(modes: Modes, signal: Array, noise: Array, information: float) -> float:
    """See `_UNSEEN_SCATTER`. `information` is the square of the signal to noise."""
    autos = noise > 0
    unseen = np.average(
        1 - modes.followed[autos], weights=(signal / (signal + noise))[autos].clip(1e-9)
    )
    return _UNSEEN_SCATTER * unseen / np.sqrt(max(information, 1))


def _of_bands(survey: Survey, rows: Array) -> Matrices:
    """Band powers are matrices as they are."""
    assert survey.noise is not None
    bands, depth, n = survey.rows.take(rows), bin_depths(survey), survey.kept.sum()
    keys = np.c_[bands.group, np.sort(depth[bands.keys[:, 1:]], axis=1)]
    same, predicted = sparse.eye_array(n, format="csr"), sparse.eye_array(len(rows), format="csr")
    ones = np.ones(len(rows))
    return Matrices(_blocks(keys, n), keys, same, predicted, survey.noise[rows], ones, ones)


def _modes(survey: Survey) -> Modes:
    assert survey.fiducial is not None
    kept, depth = survey.kept, bin_depths(survey)
    rows = survey.rows.take(kept)
    rows = replace(rows, bin1=depth[rows.bin1], bin2=depth[rows.bin2])
    variance = survey.covariance.diagonal()[kept]
    return modes_of(rows, survey.windows.take(kept), survey.fiducial[kept], variance)


def _of_modes(modes: Modes) -> Matrices:
    blocks = _blocks(modes.keys, modes.rotation.shape[0])
    return Matrices(
        blocks, modes.keys, modes.rotation, modes.scale, modes.noise, modes.skew, modes.followed
    )


def _blocks(keys: Array, measured: int) -> Blocks:
    """With the deepest bin first, whitening gathers the signal in the first entries."""
    group, first, second = keys.T
    return Blocks(group, first, second, measured, deepest_first=True)
