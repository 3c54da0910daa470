"""Each part of a survey on its own: shapes, ranges and finite numbers.

A `Survey` runs these when it is built. `dataclasses.replace` builds one too, so the large parts
are remembered once they have passed, and a copy that shares them does not pay again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args
from weakref import WeakValueDictionary

import numpy as np

from ..arrays import Array
from ..errors import InputError, check_known
from ..physics.correlations import Angles, Sky
from ..physics.cosebis import MAX_MODES
from ..physics.rows import CUT_SLACK, STATISTICS, Rows
from ..physics.sources import Sources
from ..physics.tracers import Field
from ..physics.windows import Windows
from .limits import MAX_ANGLE, MAX_BINS, MAX_ELL, MAX_POINTS, MAX_REDSHIFT, MIN_ANGLE

if TYPE_CHECKING:
    from .record import Survey

# Mirror entries may differ by this much in correlation, as they do when printed to five digits.
_ASYMMETRY = 1e-4
# A matrix is read in squares of this side, which fit the processor's cache with their mirrors.
_TILE = 128
# Lensing statistics are below 1 in any usual unit, so only an inverse has a diagonal above this.
_INVERSE_DIAGONAL = 1e4

_passed: WeakValueDictionary[tuple[str, int], Any] = WeakValueDictionary()


def check_sources(sources: Sources) -> Sources:
    """Refuse redshifts, or a table of n(z), that describe no galaxies."""
    z, n = sources.z, sources.n
    if np.ndim(z) != 1 or not len(z) or (n is not None and np.shape(n)[1:] != np.shape(z)):
        raise InputError("the sources need a list of redshifts, and n(z) as bins by redshifts")
    if sources.n_bins > MAX_BINS:
        raise InputError(f"{sources.n_bins} source bins are more than the limit of {MAX_BINS}")
    if n is None:
        if not z.min() >= 0.02:
            raise InputError(f"a source plane at z = {z.min():g} is nearer than the limit of 0.02")
    else:
        if len(z) < 3:
            raise InputError("n(z) needs at least three rows. For a source plane, give its z.")
        if not (np.isfinite(z).all() and np.isfinite(n).all()):
            raise InputError("n(z) has an entry that is not finite")
        if z[0] < 0 or (np.diff(z) < 1e-9).any():
            wrong = z[0] if z[0] < 0 else z[1:][np.diff(z) < 1e-9][0]
            raise InputError(f"redshifts must be distinct and not negative; z = {wrong:g} is not")
        for i, row in enumerate(n):
            # Clustering redshifts give slightly negative counts, so only the total is checked.
            if not row.sum() > 0.5 * np.abs(row).sum():
                raise InputError(
                    f"n(z) of bin {i + 1} is {'negative' if row.any() else 'all zero'}"
                )
    if sources.z_max > MAX_REDSHIFT:
        raise InputError(f"sources reach z = {sources.z_max:g}, past the limit of {MAX_REDSHIFT:g}")
    return sources


def check_bands(rows: Rows, n_bins: int) -> Rows:
    """Refuse rows that name no source bin, statistic or scale, or that repeat another."""
    columns = [getattr(rows, x.name) for x in fields(rows)]
    if not len(rows) or any(np.shape(column) != (len(rows),) for column in columns):
        raise InputError("each column of the rows needs one entry for each data point")
    if len(rows) > MAX_POINTS:
        raise InputError(f"{len(rows):,} data points are more than the limit of {MAX_POINTS:,}")
    _check_bins(rows, n_bins)
    check_known(rows.statistics, STATISTICS, "statistic")
    _check_scales(rows)
    keys = rows.keys @ [n_bins**2, n_bins, 1]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if (repeated := first[inverse] != np.arange(len(rows))).any():
        row = repeated.argmax()
        raise InputError(f"{rows.describe(row)} duplicates row {first[inverse[row]] + 1}")
    _passed["rows", id(rows)] = rows
    return rows


def _check_scales(rows: Rows) -> None:
    low, high, centre = rows.low, rows.high, rows.centre
    is_band, is_mode = rows.is_band, rows.statistic == "cosebis"
    multipoles = (low > 0) & (high >= low) & (high <= MAX_ELL)
    angles = (low >= MIN_ANGLE) & (high >= low) & (high <= MAX_ANGLE)
    inside = (centre >= low * (1 - CUT_SLACK)) & (centre <= high * (1 + CUT_SLACK))
    modes = np.isin(centre, np.arange(MAX_MODES) + 1)
    in_range = f"{MIN_ANGLE} <= theta_min <= theta_max <= {MAX_ANGLE:g}"
    for bad, rule in (
        (is_band & ~multipoles, f"0 < ell_min <= ell_max <= {MAX_ELL:g}"),
        (~is_band & ~angles, f"{in_range} arcmin. Check the unit of the angles"),
        (is_mode & (low == high), "theta_min < theta_max"),
    ):
        if bad.any():
            row = bad.argmax()
            raise InputError(
                f"row {row + 1} has the edges {low[row]:g} and {high[row]:g}. "
                f"They must satisfy {rule}."
            )
    if (outside := ~is_mode & ~inside).any():
        row = outside.argmax()
        raise InputError(f"{rows.describe(row)} is not within {low[row]:g} to {high[row]:g}")
    if (unknown := is_mode & ~modes).any():
        row = unknown.argmax()
        raise InputError(f"{rows.describe(row)} is no mode from 1 to {MAX_MODES}")


def _check_bins(rows: Rows, n_bins: int) -> None:
    bins = np.concatenate((rows.bin1, rows.bin2))
    if bins.dtype.kind not in "iu":
        raise InputError(f"bin1 and bin2 must be arrays of integers, not of {bins.dtype}")
    if bins.min() < 0:
        raise InputError(f"it has a bin {bins.min() + 1}, but bins are numbered from 1")
    if bins.max() >= n_bins:
        raise InputError(f"it has a bin {bins.max() + 1}, but the sources have {n_bins} bins")


def check_covariance(covariance: Array, rows: Rows) -> Array:
    """Check the entries of a covariance (rows by rows), and return it made exactly symmetric."""
    covariance = np.asarray(covariance, dtype=float)
    _check_size(covariance, rows)
    variance = covariance.diagonal()
    try:
        if not (good := (variance > 0) & (variance < np.inf)).all():
            raise InputError(
                "the covariance is not positive definite: the variance of "
                f"{rows.describe(good.argmin())} is {variance[good.argmin()]:g}"
            )
        if np.abs(variance - 1).max() <= 1e-3:
            raise InputError(
                "its diagonal is all ones: this is a correlation matrix, not a covariance"
            )
        if not _is_symmetric_within_bounds(covariance):
            covariance = _symmetrised(covariance)
    except InputError as error:
        if variance.max() > _INVERSE_DIAGONAL:
            raise InputError(f"{error}. Its size is that of an inverse covariance.") from None
        raise
    _passed["covariance", id(covariance)] = covariance
    return covariance


def _check_size(covariance: Array, rows: Rows) -> None:
    if covariance.shape != (len(rows), len(rows)):
        size = " x ".join(map(str, covariance.shape))
        raise InputError(f"the covariance is {size}, but there are {len(rows)} data points")


def _upper_tiles(n: int) -> Iterator[tuple[slice, slice]]:
    for top in range(0, n, _TILE):
        for left in range(top, n, _TILE):
            yield slice(top, top + _TILE), slice(left, left + _TILE)


def _is_symmetric_within_bounds(covariance: Array) -> bool:
    """The usual case, in one pass and with no copy of the matrix. A NaN fails it."""
    sigma = np.sqrt(covariance.diagonal()) * (1 + 1e-9)
    for lines, columns in _upper_tiles(len(covariance)):
        tile = covariance[lines, columns]
        if not (tile == covariance[columns, lines].T).all():
            return False
        if not (np.abs(tile) <= sigma[lines, None] * sigma[columns]).all():
            return False
    return True


def _symmetrised(covariance: Array) -> Array:
    """The mean of a matrix and its transpose, if they differ only by rounding."""
    scale = covariance.diagonal() ** -0.5
    symmetric = np.empty(covariance.shape)
    for lines, columns in _upper_tiles(len(covariance)):
        upper, lower = covariance[lines, columns], covariance[columns, lines].T
        norm = scale[lines, None] * scale[columns]
        size = np.maximum(np.abs(upper), np.abs(lower)) * norm
        for bad, fault in (
            (~np.isfinite(size), "is not finite"),
            (size > 1 + 1e-9, "implies a correlation beyond 1: not positive definite"),
        ):
            if bad.any():
                i, j = np.argwhere(bad)[0] + [lines.start + 1, columns.start + 1]
                raise InputError(f"entry ({i}, {j}) of the covariance {fault}")
        if (bad := np.abs(upper - lower) * norm > _ASYMMETRY).any():
            i, j = np.argwhere(bad)[0] + [lines.start, columns.start]
            one_is_zero = covariance[i, j] == 0 or covariance[j, i] == 0
            raise InputError(
                f"entry ({i + 1}, {j + 1}) of the covariance differs from its mirror image: not "
                f"symmetric{'. Give both triangles of the matrix.' if one_is_zero else ''}"
            )
        symmetric[lines, columns] = (upper + lower) / 2
        symmetric[columns, lines] = symmetric[lines, columns].T
    return symmetric


def checked_fields(survey: Survey) -> dict[str, Array]:
    """Check every field of a new survey. Returns its arrays in their proper types, by name."""
    rows, n_bins = survey.rows, survey.sources.n_bins
    if _is_new("sources", survey.sources):
        _passed["sources", id(survey.sources)] = check_sources(survey.sources)
    if _is_new("rows", rows):
        check_bands(rows, n_bins)
    else:
        _check_bins(rows, n_bins)
    _check_windows(survey.windows, rows)
    check_known([survey.field], get_args(Field), "field")
    check_known([survey.sky], get_args(Sky), "sky")
    check_known([survey.angles], get_args(Angles), "value of angles")
    if survey.field != "shear" and not rows.is_band.all():
        raise InputError("xi+/- and COSEBIs are statistics of the field `shear`")
    if not 0 <= survey.ia_pivot < np.inf:
        raise InputError(f"ia_pivot must be a redshift, not {survey.ia_pivot}")
    if survey.area is not None and not 0 < survey.area < np.inf:
        raise InputError(f"area must be positive, not {survey.area}")

    arrays = {"kept": _kept(survey.kept, rows), "covariance": survey.covariance}
    if _is_new("covariance", survey.covariance):
        arrays["covariance"] = check_covariance(survey.covariance, rows)
    _check_size(arrays["covariance"], rows)
    for name in ("value", "noise", "fiducial"):
        if (column := getattr(survey, name)) is not None or name == "value":
            arrays[name] = _column(column, name, rows)
    for name, shape, meaning in (
        ("realisations", (None, len(rows)), f"simulations by {len(rows)} data points"),
        ("psf", (3, len(rows)), f"3 templates by {len(rows)} data points"),
        ("shift_modes", (n_bins, None), f"{n_bins} source bins by modes"),
        ("halo_masses", (n_bins + 2, n_bins + 4), f"{n_bins + 2} by {n_bins + 4}"),
    ):
        if (matrix := getattr(survey, name)) is not None:
            arrays[name] = _matrix(matrix, name, shape, meaning)
    return arrays


def forget(survey: Survey) -> None:
    """Have the next survey that shares this one's arrays check them again."""
    for name in ("covariance", "windows", "realisations", "psf", "shift_modes", "halo_masses"):
        _passed.pop((name, id(getattr(survey, name))), None)


def _is_new(name: str, part: object) -> bool:
    return (name, id(part)) not in _passed


def _check_windows(windows: Windows, rows: Rows) -> None:
    matrices = [x for x in (windows.weights, windows.b_weights) if x is not None]
    for weights in matrices:
        if weights.shape != (len(rows), len(windows.ell)):
            raise InputError(
                f"the windows are {' x '.join(map(str, weights.shape))}, but there are "
                f"{len(rows)} data points and {len(windows.ell)} multipoles"
            )
    if not _is_new("windows", windows):
        return
    if not (all(np.isfinite(x.data).all() for x in matrices) and np.isfinite(windows.ell).all()):
        raise InputError("a window has an entry that is not finite")
    if (windows.ell < 0).any() or (windows.ell > MAX_ELL).any():
        raise InputError(f"the multipoles of the windows must lie between 0 and {MAX_ELL:g}")
    if (windows.ell[1:] < windows.ell[:-1]).any():
        raise InputError("the multipoles of the windows must rise")
    _passed["windows", id(windows)] = windows


def _kept(given: Any, rows: Rows) -> Array:
    """As booleans: NumPy would take ones and zeros for the numbers of rows."""
    kept = np.asarray(given)
    if kept.shape != (len(rows),) or (kept.dtype != bool and not np.isin(kept, (0, 1)).all()):
        raise InputError(f"kept needs True or False for each of the {len(rows)} data points")
    return kept.astype(bool, copy=False)


def _numbers(given: Any, name: str) -> Array:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None


def _column(given: Any, name: str, rows: Rows) -> Array:
    column = _numbers(given, name)
    if column.shape != (len(rows),):
        raise InputError(
            f"{name} has the shape {column.shape}, but needs one entry for each of the "
            f"{len(rows)} data points, cut ones too"
        )
    if not (finite := np.isfinite(column)).all():
        raise InputError(f"{name} of {rows.describe(finite.argmin())} is not finite")
    return column


def _matrix(given: Any, name: str, shape: tuple[int | None, int | None], meaning: str) -> Array:
    matrix = _numbers(given, name)
    if matrix.ndim != 2 or any(want not in (None, have) for want, have in zip(shape, matrix.shape)):
        raise InputError(f"{name} has the shape {matrix.shape}, but must be {meaning}")
    if _is_new(name, matrix) and not np.isfinite(matrix).all():
        raise InputError(f"{name} has an entry that is not finite")
    _passed[name, id(matrix)] = matrix
    return matrix
