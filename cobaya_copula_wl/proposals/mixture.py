"""A mixture of Student t distributions, grown one component at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ..arrays import Array

_MOST_COMPONENTS = 10
_EM_STEPS = 6  # after each split; the later splits go on refining the earlier components
# A split must gain this much ln density on each sample that was held out. Two may fail in a row.
_LEAST_GAIN, _PATIENCE = 0.004, 2
# A wide component, in case the samples have missed a tail.
_WIDE_SHARE, _WIDE_DOF = 0.06, 4.0


@dataclass(frozen=True, eq=False)
class Mixture:
    """Points are rows. The first axis of each field is the component."""

    shares: Array
    centres: Array
    factors: Array  # lower Cholesky factors of the scale matrices
    dof: Array

    @cached_property
    def _whiteners(self) -> Array:
        return np.linalg.inv(self.factors).transpose(0, 2, 1).copy()

    @cached_property
    def _ln_heights(self) -> Array:
        d = self.centres.shape[1]
        ln_volumes = np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        ln_norms = gammaln((self.dof + d) / 2) - gammaln(self.dof / 2)
        return np.log(self.shares) + ln_norms - d / 2 * np.log(np.pi * self.dof) - ln_volumes

    def parts(self, points: Array) -> tuple[Array, Array]:
        """Each component's ln density and squared distance, as components by points."""
        white = (points - self.centres[:, None]) @ self._whiteners
        distances, dof = np.vecdot(white, white), self.dof[:, None]
        falls = (dof + points.shape[1]) / 2 * np.log1p(distances / dof)
        return self._ln_heights[:, None] - falls, distances

    def ln_density(self, points: Array) -> Array:
        return np.logaddexp.reduce(self.parts(points)[0])

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        own = rng.choice(len(self.shares), size, p=self.shares)
        widths = np.sqrt(self.dof[own] / rng.chisquare(self.dof[own]))
        return self.centres[own] + self._noise(rng, own, widths)

    def near(self, points: Array, lengths: Array, rng: np.random.Generator) -> Array:
        """A step from each point that is in detailed balance with the mixture.

        A t is a Gaussian of random width. So draw the point's component and width, and take a
        Crank-Nicolson step in that Gaussian. A length of 0 stays; one of 1 is a new draw.
        """
        ln_parts, distances = self.parts(points)
        own = (ln_parts + rng.gumbel(size=ln_parts.shape)).argmax(axis=0)
        dof, distance = self.dof[own], distances[own, np.arange(len(own))]
        widths = np.sqrt((dof + distance) / rng.chisquare(dof + points.shape[1]))
        centres = self.centres[own]
        kept = np.sqrt(1 - lengths**2)[:, None] * (points - centres)
        steps = centres + kept + self._noise(rng, own, lengths * widths)
        if (fresh := lengths == 1).any():
            steps[fresh] = self.draw(rng, fresh.sum())
        return steps

    def _noise(self, rng: np.random.Generator, own: Array, widths: Array) -> Array:
        white = widths[:, None] * rng.standard_normal((len(own), self.centres.shape[1]))
        return np.vecdot(self.factors[own], white[:, None])


def fit_mixture(fitted: Array, held_out: Array, worth: float, widening: Array) -> Mixture:
    """Both sets are samples by coordinates, and each sample is `worth` independent ones.

    One more component has the shape of them all, with each coordinate times its `widening`.
    """
    points, d = np.vstack([fitted, held_out]), fitted.shape[1]
    mixture = best = _single(fitted, worth)
    top, failures = mixture.ln_density(held_out).mean(), 0
    while len(mixture.shares) < _MOST_COMPONENTS and failures < _PATIENCE:
        mixture = _refined(_split(mixture, fitted, worth), fitted, worth, _EM_STEPS)
        score = mixture.ln_density(held_out).mean()
        failures += 1
        if score > top + _LEAST_GAIN:
            best, top, failures = mixture, score, 0
    best = _refined(best, points, worth, _EM_STEPS // 2)
    covariance = _regular(np.cov(points.T).reshape(d, d), worth * len(points))
    wide = widening[:, None] * np.linalg.cholesky(covariance)
    return Mixture(
        np.r_[best.shares * (1 - _WIDE_SHARE), _WIDE_SHARE],
        np.vstack([best.centres, points.mean(axis=0)]),
        np.vstack([best.factors, [wide]]),
        np.r_[best.dof, _WIDE_DOF],
    )


def _single(points: Array, worth: float) -> Mixture:
    """The best one t. Even for a Gaussian its tails are heavier, at a cost of 3% in density."""
    d = points.shape[1]
    candidates = [
        _refined(_update(points, np.ones((1, len(points))), 1.0, dof, worth), points, worth, 2)
        for dof in (2.0, 5.0, 2.0 * d + 8)
    ]
    return max(candidates, key=lambda mixture: mixture.ln_density(points).mean())


def _refined(mixture: Mixture, points: Array, worth: float, steps: int) -> Mixture:
    """Steps of expectation and maximisation."""
    dof = float(mixture.dof[0])
    for _ in range(steps):
        members, distances = _membership(mixture, points)
        mixture = _update(points, members, (dof + points.shape[1]) / (dof + distances), dof, worth)
    return mixture


def _membership(mixture: Mixture, points: Array) -> tuple[Array, Array]:
    ln_parts, distances = mixture.parts(points)
    members = np.exp(ln_parts - ln_parts.max(axis=0))
    return members / members.sum(axis=0), distances


def _update(
    points: Array, members: Array, pulls: Array | float, dof: float, worth: float
) -> Mixture:
    """`members` and `pulls` are components by points. Each point is `worth` independent ones."""
    d = points.shape[1]
    counts, weights = members.sum(axis=1) + 1e-9, members * pulls + 1e-300
    centres = weights @ points / weights.sum(axis=1)[:, None]
    offsets = (points - centres[:, None]) * np.sqrt(weights)[:, :, None]
    scatters = offsets.transpose(0, 2, 1) @ offsets
    # A component with few samples takes the shape of them all, as if it had d + 2 more of those.
    pooled = _regular(scatters.sum(axis=0) / counts.sum(), worth * counts.sum())
    lent = (d + 2) / worth
    if len(counts) == 1:
        scales = pooled[None]
    else:
        scales = (scatters + lent * pooled) / (counts + lent)[:, None, None]
    shares = counts / counts.sum()
    return Mixture(shares, centres, np.linalg.cholesky(scales), np.full(len(counts), dof))


def _regular(covariance: Array, effective: float) -> Array:
    """Few samples make some directions too narrow by chance, which is worse than too wide."""
    d = len(covariance)
    floor = 1e-10 * covariance.diagonal() + 1e-20
    return covariance * (1 + min(d / effective, 1)) + np.diag(floor)


def _split(mixture: Mixture, points: Array, worth: float) -> Mixture:
    """Cut the least Gaussian component in two, across its least Gaussian direction."""
    members, _ = _membership(mixture, points)
    cuts = [_best_cut(points, own) for own in members]
    worst = int(np.argmax([misfit for misfit, _ in cuts]))
    above = members[worst] * cuts[worst][1]
    members[worst] -= above
    return _update(points, np.vstack([members, above]), 1.0, float(mixture.dof[0]), worth)


def _best_cut(points: Array, members: Array) -> tuple[float, Array]:
    """How far from Gaussian the weighted points are in some direction, and those on one side."""
    d = points.shape[1]
    weights = (members + 1e-300) / (members + 1e-300).sum()
    offsets = points - weights @ points
    variances, axes = np.linalg.eigh((offsets.T * weights) @ offsets)
    white = offsets @ axes / np.sqrt(np.maximum(variances, 1e-12 * variances[-1] + 1e-300))
    # Separate modes show along an axis, or in the third or fourth moments.
    pull = white.T * (weights * np.vecdot(white, white))
    directions = np.c_[np.eye(d), pull.sum(axis=1), np.linalg.eigh(pull @ white)[1]]
    along = np.c_[offsets, white @ directions]
    along /= np.sqrt(weights @ along**2) + 1e-300
    # Robust skewness and kurtosis: a cut cannot mend heavy tails, only two humps or a lean.
    lean = weights @ (along * np.exp(-0.5 * along**2))
    dip = np.maximum(np.sqrt(0.5) - weights @ np.exp(-0.5 * along**2), 0)
    misfits = 36 * lean**2 + 24 * dip**2
    best = int(misfits.argmax())
    side = along[:, best]
    threshold = 0.0
    for _ in range(5):  # halfway between the means of the two sides
        above = side > threshold
        halves = [(weights * half) @ side / (weights @ half + 1e-300) for half in (above, ~above)]
        threshold = sum(halves) / 2
    return float(members.sum() * misfits[best]), side > threshold
