"""xi+/- and COSEBIs, mixed into modes that behave as band powers do.

One angle of xi+ holds a wide range of multipoles, and shares them with the next. So the scales of
each pair of bins are mixed into modes that are uncorrelated and narrow in ell. Counting Fourier
modes then says how skewed each is, and how its errors grow with the signal.

The pairs of one matrix must be mixed alike, though their cuts differ. So scales are sorted into
sets that the same pairs keep. Each set is first freed of the sets that more pairs keep, and is
then mixed within itself.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from .mean_field import MeanField
from .rows import Rows
from .windows import Windows

# A mode's matrix of signal is believed if no eigenvalue is below minus this share of the largest,
# and if their mean is within this of the mean field's, in the logarithm.
_NEGATIVE, _LN_MISS = 0.03, 1.0
# A bin that has no edges and no neighbour is taken as this wide in the logarithm.
_LONE_WIDTH = 0.2


class Modes(NamedTuple):
    """The rows of a data vector, mixed into as many modes of the pairs of bins.

    After those come the pairs that are not measured, but set the errors of a cross mode. Groups
    are the matrices, from large scales to small within each set. Each pair's mode is in a unit
    in which its errors are a Wishart matrix's of the mean `scale` @ prediction + `noise`.
    """

    rotation: sparse.csr_array  # measured modes by rows
    scale: sparse.csr_array  # modes by rows
    noise: Array
    keys: Array  # modes by 3: the group, and the lower and higher bin
    skew: Array  # of each mode, over a Wishart matrix's
    followed: Array  # the share of its signal that the best estimate of the amplitude weighs


def modes_of(rows: Rows, bands: Windows, fiducial: Array, variance: Array) -> Modes:
    """The modes of these `rows`, of which some are no band powers. `bands` has the windows of any
    that are. `fiducial` is the signal, and `variance` the diagonal of the covariance.
    """
    scales, scale = _scales(rows)
    bins = rows.keys[:, 1:].T
    field = MeanField(scales, scale, bins, bands, fiducial, variance)
    row_of = np.full((bins.max() + 1, bins.max() + 1, len(scales)), -1)
    row_of[*bins, scale] = np.arange(len(rows))
    kept_by, set_of = np.unique(row_of >= 0, axis=2, return_inverse=True)
    first_scale = np.unique(set_of, return_index=True)[1]
    amplitude = _amplitude_estimator(bins, fiducial, variance)

    sets, measured, groups = [], [], 0
    for number in np.lexsort((first_scale, -kept_by.sum(axis=(0, 1)))):  # the most kept first
        kept = kept_by[..., number]
        own = field.mixed(set_of == number, np.all(row_of[kept] >= 0, axis=0))
        moments, used = field.moments(own), np.flatnonzero(kept.any(axis=0) | kept.any(axis=1))
        first, second = used[np.array(np.triu_indices(len(used)))]
        pair, mode = np.divmod(np.arange(len(first) * len(own)), len(own))
        a, b = first[pair], second[pair]
        sets.append(
            Modes(
                _on_rows(own / moments.unit[:, None], row_of[kept], len(rows)),
                _signal_parts(
                    field,
                    own,
                    moments.signal,
                    row_of[first, second],
                    (first, second),
                    fiducial,
                    amplitude,
                ),
                (1 - moments.signal[mode]) * (a == b),
                np.c_[groups + mode, a, b],
                moments.skew[mode],
                moments.followed[mode],
            )
        )
        measured.append(kept[a, b])
        groups += len(own)

    rotations, signal_parts, *columns = zip(*sets)
    order = np.argsort(~np.concatenate(measured), kind="stable")
    return Modes(
        sparse.vstack(rotations, format="csr"),
        sparse.vstack(signal_parts, format="csr")[order],
        *(np.concatenate(column)[order] for column in columns),
    )


def _on_rows(weights: Array, row_of: Array, rows: int) -> sparse.csr_array:
    """The same `weights` (modes by scales) for each pair of `row_of` (pairs by scales)."""
    stacked = sparse.csr_array(sparse.kron(sparse.eye_array(len(row_of)), weights, "csr"))
    stacked.eliminate_zeros()
    columns = row_of.ravel()[stacked.indices]
    return sparse.csr_array((stacked.data, columns, stacked.indptr), (stacked.shape[0], rows))


def _amplitude_estimator(bins: Array, fiducial: Array, variance: Array) -> sparse.csr_array:
    """One by rows. It takes a prediction to its strongest pair's amplitude, 1 at the fiducial."""
    pair = np.unique(bins, axis=1, return_inverse=True)[1]
    weights = fiducial / variance * (pair == np.bincount(pair, fiducial**2 / variance).argmax())
    return sparse.csr_array(weights[None] / (weights @ fiducial))


def _signal_parts(
    field: MeanField,
    modes: Array,
    signal: Array,
    row_of: Array,
    bins: tuple[Array, Array],
    fiducial: Array,
    amplitude: sparse.csr_array,
) -> sparse.csr_array:
    """`Modes.scale` for `modes` of all the pairs `bins`, whose rows are `row_of` (pairs by scales).

    `signal` is that of their `Moments`. A mode's matrix must be positive, so all its pairs are read
    off the same scales. Where those say too little, it is the fiducial's rough matrix times the
    overall `amplitude`.
    """
    shared, (a, b) = np.all(row_of >= 0, axis=0), np.unique(bins, return_inverse=True)[1]
    weights = field.power_estimators(modes, shared)
    matrices = np.empty((len(modes), b.max() + 1, b.max() + 1))
    matrices[:, a, b] = matrices[:, b, a] = weights @ fiducial[row_of].T
    values = np.linalg.eigvalsh(matrices)
    miss = np.abs(np.log((values.mean(axis=1) / signal).clip(1e-9)))
    good = (values[:, 0] > -_NEGATIVE * values[:, -1]) & (miss < _LN_MISS)
    lift = np.outer(a == b, -values[:, 0].clip(max=0))
    rest = np.where(good, lift, np.outer(field.amplitudes[bins], signal))
    return (
        _on_rows(weights * good[:, None], row_of, len(fiducial))
        + sparse.csr_array(rest.reshape(-1, 1)) @ amplitude
    )


def _scales(rows: Rows) -> tuple[Rows, Array]:
    """One row for each group, by statistic and scale and all with edges; and each row's number."""
    scales = rows.take(np.unique(rows.group, return_index=True)[1])
    means = {
        name: np.bincount(rows.group, getattr(rows, name)) / np.bincount(rows.group)
        for name in ("low", "high", "centre")
    }
    for statistic in scales.statistics:
        own = scales.statistic == statistic
        ln_centre = np.sort(np.log(means["centre"][own]))
        if (bare := own & (scales.low == scales.high)).any():
            width = np.median(np.diff(ln_centre)) if len(ln_centre) > 1 else _LONE_WIDTH
            means["low"][bare] *= np.exp(-width / 2)
            means["high"][bare] *= np.exp(width / 2)
    order = np.lexsort((means["high"], means["low"], means["centre"], scales.statistic))
    return replace(scales, **means).take(order), np.argsort(order)[rows.group]
