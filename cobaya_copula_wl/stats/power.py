"""The copula of masked data, which gives every data vector a density above zero.

The data are taken as matrices over the source bins: one for each band, or each mode of xi+/-.
With X the measured matrix, M the predicted one, and T = L L' the power that sets its errors,

    Z = L^-1 (X - M) L^-T = cubic(H),

and the entries of all H are jointly normal. Along the direction in which the signal's amplitude
moves them, two things are added. A common mode widens that direction. And the errors of all other
directions follow the amplitude that the data show, so that their size is not taken for a second
measurement of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..arrays import Array
from .blocks import Blocks
from .cubic import Cubic, normal_moments
from .densities import IMPOSSIBLE, MOST_CHI2, Evaluator
from .leftovers import Leftovers
from .normal import FiniteSample, Normal
from .tails import Tails

# The common mode may explain this share of the amplitude's variance at most.
_MOST_SHARE = 0.98
# The other errors follow the measured amplitude up to about this many sigma. No toy goes further.
_FOLLOWED = 4.0


@dataclass(frozen=True, eq=False)
class Matrices:
    """How data become the rows of `blocks`, and what is known of each of those.

    `keys` has their groups and bins. `rotation` is square, and takes the data to them. `scale`
    takes a prediction to the signal's part of T, and `noise` is the rest. `skew` is the g of
    `Cubic`. `followed` is the share of the signal's part of the errors that the data's own
    amplitude reveals. `excess` is that of `Tails`, for matrices that share their Fourier modes.
    """

    blocks: Blocks
    keys: Array
    rotation: sparse.csr_array
    scale: sparse.csr_array
    noise: Array
    skew: Array
    followed: Array
    excess: float = 0.0


class _Measured(NamedTuple):
    rows: Array
    matrices: Array


class _Scores(NamedTuple):
    h: Array  # less its mean
    signal: Array  # the entries of L^-1 M L^-T
    ln_jacobian: Any


class PowerCopula:
    """At `fiducial`, draws have that mean and the given covariance.

    `scatter` is that of the signal's amplitude under the common mode. Data and predictions may be
    stacks, one vector a row. Raises `LinAlgError` if T is not positive definite at the fiducial.
    """

    def __init__(
        self,
        matrices: Matrices,
        covariance: Array,
        fiducial: Array,
        scatter: float = 0.0,
        sample: FiniteSample | None = None,
    ) -> None:
        self._blocks = blocks = matrices.blocks
        self._rotation, self._fiducial, self._noise = matrices.rotation, fiducial, matrices.noise
        self._points = n = len(covariance)
        rotation = matrices.rotation.copy()
        rotation.resize(n, len(fiducial))
        self._mean_and_scale = sparse.vstack((rotation, matrices.scale), format="csr")
        self._cubic = Cubic(matrices.skew[blocks.index[:, 0, 0]])
        self._pairs = np.triu_indices(blocks.index.shape[1])
        self._padding = (blocks.index.shape[1] - blocks.sizes)[:, None]
        self._is_padded = bool(self._padding.any())
        self._factor_powers = blocks.sizes[:, None] + 1.0
        self._leftovers = Leftovers(blocks, matrices.keys) if len(blocks.loose) else None

        power = matrices.scale @ fiducial
        whitening = self._whitening(power + self._noise)
        self._mean, scores = self._moments(whitening @ matrices.rotation, covariance, matrices.skew)
        self._sigma = np.sqrt(scores.diagonal())
        signal = whitening @ (rotation @ fiducial)
        information = Normal(scores).evaluate(signal)[1]
        self.scatter = min(scatter, np.sqrt(_MOST_SHARE / information)) if scatter else 0.0
        scores -= np.outer(self.scatter * signal, self.scatter * signal)
        self._normal = Normal(scores, sample)
        self._following = self._dependence(matrices, power, signal, information)

        # An estimated covariance raises the chi-square, and adds a scatter of its own to it.
        self._inflation = sample.mean_chi2(n) / n if sample else 1.0
        self._tails = Tails(n, matrices.excess / self._inflation) if matrices.excess else None
        self._ln_rotation = np.log(np.abs(splu(matrices.rotation.tocsc()).U.diagonal())).sum()
        self._last_draw: dict[bytes, Any] = {}
        self._tempering = 1 - sample.jacobian_weight(n) if sample else 0.0

    def _whitening(self, power: Array) -> sparse.csr_array:
        """The linear map from X - M to the entries of Z and the whitened leftovers."""
        whitening = self._blocks.whitening(power)
        if not self._leftovers:
            return whitening
        in_blocks = whitening[: self._points - len(self._blocks.loose)]
        return sparse.vstack((in_blocks, self._leftovers.whitening(power)), format="csr")

    def _moments(
        self, to_z: sparse.csr_array, covariance: Array, skew: Array
    ) -> tuple[Array, Array]:
        """The mean and covariance of the entries of H."""
        blocks, scores = self._blocks, to_z @ (to_z @ covariance).T
        mean = np.zeros(len(scores))
        for place, size, row in zip(blocks.positions(), blocks.sizes, blocks.index[:, 0, 0]):
            own, place = np.unique(np.maximum(place, place.T)[:size, :size], return_inverse=True)
            mean[own], to_h = normal_moments(Cubic(skew[row]), scores[np.ix_(own, own)], place)
            scores[own] = to_h @ scores[own]
            scores[:, own] = scores[:, own] @ to_h.T
        return mean, scores

    def _dependence(
        self, matrices: Matrices, power: Array, signal: Array, information: float
    ) -> Array:
        """How ln(error) of each entry of H grows with the measured amplitude, for each sigma.

        `power` is the signal's part of T, and `signal` is M, whitened. The cubic holds some
        of that growth already: all of it, for a Wishart matrix.
        """
        blocks = self._blocks
        skew, followed = (x[blocks.rows] for x in (matrices.skew, matrices.followed))
        total, held = power + self._noise, skew * _of_diagonals(blocks, signal)
        share = _of_diagonals(blocks, blocks.whitening(total) @ power[: self._points])
        if self._leftovers:
            wider, widths = self._leftovers.widths(np.array([total + 1e-4 * power, total]))
            share[-len(widths) :] = np.log(wider / widths) / 1e-4
        common = self.scatter**2 * information
        growth = common * (share - 2 / 3 * held)
        growth += (1 - common) * (followed * share - held)
        return growth / np.sqrt(max(information, 1))

    def given(self, data: Array) -> Evaluator:
        measured = self._measured(data)
        # With few realisations ln L is tempered as a whole, from its value at the fiducial.
        reference = self._unit_normals(measured, self._fiducial)[1] if self._tempering else 0.0

        def evaluate(theory: Array) -> tuple[Any, Any]:
            try:
                chi2, ln_jacobian = self._unit_normals(measured, theory)
            except np.linalg.LinAlgError:
                return IMPOSSIBLE
            ln_l = self._normal.ln_density(chi2) + ln_jacobian
            if self._tempering:
                ln_l -= self._tempering * (ln_jacobian - reference)
                ln_l = np.where(chi2 < MOST_CHI2, ln_l, -np.inf)[()]
            return ln_l, chi2

        return evaluate

    def _measured(self, data: Array) -> _Measured:
        rows = (self._rotation @ data.T).T
        return _Measured(rows, self._blocks.matrices(rows))

    def _scores(self, measured: _Measured, theory: Array) -> _Scores:
        blocks, cubic = self._blocks, self._cubic
        both = (self._mean_and_scale @ theory.T).T
        mean, power = both[..., : self._points], both[..., self._points :] + self._noise
        factor = np.linalg.cholesky(blocks.matrices(power))
        inverse, predicted = np.linalg.inv(factor), blocks.matrices(mean)
        h, values = cubic.inverse(inverse @ (measured.matrices - predicted) @ inverse.mT)
        h, signal = blocks.entries(h), blocks.entries(inverse @ predicted @ inverse.mT)

        first, second = self._pairs
        ln_slopes = np.log(cubic.slopes(values.take(first, -1), values.take(second, -1)))
        ln_factors = self._factor_powers * np.log(factor.diagonal(axis1=-2, axis2=-1))
        if self._is_padded:  # the padding's eigenvalues are 0, and pair with nothing
            ln_factors = ln_factors - self._padding * np.log(cubic.slopes(values, 0.0))
        ln_jacobian = self._ln_rotation - ln_slopes.sum((-2, -1)) - ln_factors.sum((-2, -1))
        if self._leftovers:
            of_h, of_signal, widths = self._leftovers.whitened(power, measured.rows - mean, mean)
            signal = np.broadcast_to(signal, h.shape) if signal.ndim < h.ndim else signal
            h, signal = np.concatenate((h, of_h), -1), np.concatenate((signal, of_signal), -1)
            ln_jacobian = ln_jacobian - np.log(widths).sum(-1)
        return _Scores(h - self._mean, signal, ln_jacobian)

    def _direction(self, signal: Array) -> tuple[Array, Array]:
        """The unit vector along which the amplitude moves the whitened H, and its error there."""
        direction = self._normal.whiten(signal) + 1e-100  # any will do where there is no signal
        length = np.sqrt(np.vecdot(direction, direction))
        return direction / length[..., None], np.hypot(1, self.scatter * length)

    def _ln_shrinking(self, amplitude: Array) -> Array:
        """Less ln(error) of each whitened entry, at a measured amplitude in units of its error."""
        followed = _FOLLOWED * np.tanh(amplitude / _FOLLOWED)
        return self._following * (self._following - followed[..., None])

    def _unit_normals(self, measured: _Measured, theory: Array) -> tuple[Any, Any]:
        """Their chi-square, and ln of the Jacobian to them from the data but for `_normal`'s."""
        scores = self._scores(measured, theory)
        white, (direction, width) = self._normal.whiten(scores.h), self._direction(scores.signal)
        along = np.vecdot(white, direction)
        amplitude = along / width
        ln_shrinking = self._ln_shrinking(amplitude)
        shrinking = np.exp(ln_shrinking)
        across = shrinking * (white - along[..., None] * direction)
        chi2 = amplitude**2 + np.vecdot(across, across) - np.vecdot(across, direction) ** 2
        # The determinant of a diagonal matrix within the plane across `direction`.
        ln_across = ln_shrinking.sum(-1) + np.log(
            np.vecdot(direction, direction / shrinking) / width
        )
        if self._tails:
            chi2, ln_stretch = self._tails.undone(chi2 / self._inflation)
            chi2, ln_across = self._inflation * chi2, ln_across + ln_stretch
        return chi2, scores.ln_jacobian + ln_across

    def draw(self, theory: Array, rng: np.random.Generator, size: int) -> Array:
        blocks, (direction, width, to_data) = self._blocks, self._for_draws(theory)
        unit = rng.standard_normal((size, self._points))
        if self._tails:
            unit = self._tails.stretched(unit)
        amplitude = unit @ direction
        growth = np.exp(-self._ln_shrinking(amplitude))
        across, tilted = growth * unit, growth * direction
        across -= tilted * (across @ direction / (tilted @ direction))[:, None]
        z = self._mean + self._normal.colour(across + np.outer(width * amplitude, direction))
        in_blocks = blocks.entries(self._cubic(blocks.symmetric(z)))
        z[:, : in_blocks.shape[1]] = in_blocks
        return theory[: self._points] + to_data(z.T).T

    def _for_draws(self, theory: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        """`_direction`, and the map from Z to X - M. Mocks ask for the same one many times."""
        if (key := theory.tobytes()) not in self._last_draw:
            mean, power = np.split(self._mean_and_scale @ theory, [self._points])
            whitening = self._whitening(power + self._noise)
            to_data = splu((whitening @ self._rotation).tocsc()).solve
            self._last_draw = {key: (*self._direction(whitening @ mean), to_data)}
        return self._last_draw[key]

    def normal_scores(self, data: Array, theory: Array) -> Array:
        """The entries of H for one data vector, in units of their errors at the fiducial."""
        return self._scores(self._measured(data), theory).h / self._sigma


def _of_diagonals(blocks: Blocks, entries: Array) -> Array:
    """For each entry ij of a block, the mean of its entries ii and jj. Zero for the leftovers."""
    place, means = blocks.positions(), np.zeros(len(entries))
    diagonal = entries[place.diagonal(axis1=1, axis2=2)]
    means[place[place >= 0]] = (diagonal[:, :, None] + diagonal[:, None, :])[place >= 0] / 2
    return means
