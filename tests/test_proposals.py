"""Learnt proposals and annealing, against densities that are known in closed form."""

import numpy as np
import pytest
from scipy import integrate, stats

from cobaya_copula_wl.proposals.blend import Blend, Samples
from cobaya_copula_wl.proposals.learnt import Proposal
from cobaya_copula_wl.proposals.scores import Scores
from cobaya_copula_wl.proposals.tempering import Stage, anneal

FREE = [-np.inf, np.inf]


def banana(rng, size):
    x = rng.standard_normal(size)
    return np.c_[x, x**2 + 0.1 * np.exp(0.3 * x) * rng.standard_normal(size)]


def ln_banana(points):
    x, y = points.T
    return stats.norm.logpdf(x) + stats.norm.logpdf(y, x**2, 0.1 * np.exp(0.3 * x))


@pytest.fixture(scope="module")
def bent():
    """Of a bent ridge between one wall, and a periodic parameter that peaks at its ends."""
    rng = np.random.default_rng(0)
    angle = rng.vonmises(0, 2, 3000) % (2 * np.pi)
    points = np.c_[angle, np.exp(np.cos(angle) + 0.2 * rng.standard_normal(3000))]
    bounds = np.array([[0, 2 * np.pi], [0, np.inf]])
    proposal = Proposal.fit(points, np.ones(3000), bounds, np.array([True, False]))
    assert proposal.straightening.bends
    return proposal


def test_the_density_is_that_of_the_draws(bent):
    """Across the ends of the periodic range. The density is singular where the circle is cut."""
    angle, y = np.linspace(-2.5, 2.5, 400), np.geomspace(0.05, 20, 600)
    grid = np.stack(np.meshgrid(angle % (2 * np.pi), y, indexing="ij"), axis=-1)
    density = np.exp(bent.locate(grid.reshape(-1, 2)).ln_density).reshape(400, 600)
    cumulative = integrate.cumulative_trapezoid(np.trapezoid(density, angle, axis=0), y, initial=0)

    drawn = bent.draw(np.random.default_rng(1), 200_000)
    inside = drawn.points[(np.cos(drawn.points[:, 0]) > np.cos(2.5)) & (drawn.points[:, 1] > y[0])]
    counted = np.sort(inside[:, 1]).searchsorted(y) / 200_000
    np.testing.assert_allclose(counted, cumulative, atol=0.004)  # 1.8 over the root of the draws
    assert cumulative[-1] > 0.95
    differences = bent.locate(drawn.points).ln_density - drawn.ln_density
    assert np.quantile(np.abs(differences), 0.995) < 1e-6


@pytest.mark.parametrize("length", [0.25, 0.8])
def test_steps_leave_the_density_as_it_is(bent, length):
    rng = np.random.default_rng(2)
    start = here = bent.draw(rng, 100_000)
    for _ in range(5):
        here = bent.near(here.straight, np.full(100_000, length), rng)
    assert (here.points != start.points).any(axis=1).mean() > 0.99
    assert stats.ks_2samp(here.ln_density, bent.draw(rng, 100_000).ln_density).pvalue > 0.001


@pytest.mark.parametrize(
    ("decades", "sign", "bounds"),
    [
        ((-25, 0), 1, [1e-25, 1]),
        ((-25, 0), -1, [-1, -1e-25]),
        ((-27, -25), 1, [1e-30, 1e-10]),
        ((-12, -11), 1, [-1e10, 1e10]),
    ],
)
def test_no_precision_is_lost_in_a_range_of_many_decades(decades, sign, bounds):
    points = sign * 10 ** np.random.default_rng(5).uniform(*decades, (1000, 1))
    scores = Scores.fit(points, np.array([bounds]))
    np.testing.assert_allclose(scores.backward(scores.forward(points)[0])[0], points, rtol=1e-9)


def test_a_thin_banana_is_learnt_to_a_few_per_cent():
    rng = np.random.default_rng(3)
    proposal = Proposal.fit(banana(rng, 2000), np.ones(2000), np.array([FREE, FREE]))
    fresh = banana(rng, 20_000)
    assert 0 < np.mean(ln_banana(fresh) - proposal.locate(fresh).ln_density) < 0.08


def test_a_point_at_which_a_chain_stuck_does_not_spoil_the_fit():
    rng = np.random.default_rng(4)
    weights = np.r_[np.ones(1000), 3000, np.ones(999)]
    points = rng.standard_normal((2000, 10))
    samples = Samples(points, weights, stats.norm.logpdf(points).sum(axis=1), 2000)
    blend = Blend.fit(samples, np.array([FREE] * 10))
    fresh = rng.standard_normal((5000, 10))
    assert np.mean(stats.norm.logpdf(fresh).sum(axis=1) - blend.ln_density(fresh)) < 0.2


def test_annealing_finds_two_modes_in_their_proportion():
    class Box:
        bounds = np.array([[-10.0, 10.0]] * 2)

        def draw(self, rng, size):
            return rng.uniform(-10, 10, (size, 2))

        def ln_density(self, points):
            return np.where((np.abs(points) < 10).all(axis=1), 0.0, -np.inf)

    def ln_posterior(points):
        left, right = (stats.norm.logpdf(points, centre, 0.1).sum(axis=1) for centre in (-5, 5))
        return np.logaddexp(np.log(0.25) + left, np.log(0.75) + right)

    rng = np.random.default_rng(0)
    start = Box().draw(rng, 4000)
    draws = anneal(ln_posterior, Box(), Stage(0.0, start, ln_posterior(start)), rng)[-1].points
    right = draws[draws[:, 0] > 0]
    assert len(right) / len(draws) == pytest.approx(0.75, abs=0.06)
    np.testing.assert_allclose(right.std(axis=0), 0.1, rtol=0.1)
