"""The fit, its training and the region of trust, on functions that are known in closed form."""

import numpy as np
import pytest
from scipy import stats

from cobaya_copula_wl.surrogate.checking import MARGINS, Errors
from cobaya_copula_wl.surrogate.emulator import Compressed, Emulator, Segment
from cobaya_copula_wl.surrogate.explorer import Explorer
from cobaya_copula_wl.surrogate.fitting import Fit, Fitter
from cobaya_copula_wl.surrogate.process import tune
from cobaya_copula_wl.surrogate.task import Exact, Surrogate, Target
from cobaya_copula_wl.surrogate.training import train
from cobaya_copula_wl.surrogate.trust import Trust

K = np.linspace(0, 1, 50)
SEGMENTS = [Segment(50, True), Segment(50, False), Segment(1, True)]


def function(x):
    return np.r_[np.exp(np.sin(x[0] + 2 * K) * x[1]), np.cos(3 * K * x[0]) - x[1] ** 2, 0.0]


@pytest.fixture(scope="module")
def fitted():
    x = 2 * stats.qmc.Halton(2, seed=0).random(500) - 1
    vectors = np.array([function(point) for point in x])
    compressed = Compressed.of(x, vectors, SEGMENTS, np.zeros(len(x)))
    kernel = tune(x, compressed.coefficients, None)
    return x, compressed.fitted(kernel, compressed.near), kernel


def test_the_emulator_interpolates_and_survives_storage(fitted):
    emulator = Emulator.from_arrays(fitted[1].to_arrays())
    for point in np.random.default_rng(1).uniform(-0.9, 0.9, (20, 2)):
        np.testing.assert_allclose(emulator(point), function(point), atol=1e-4)
        assert emulator(point)[-1] == 0


def test_trust_covers_its_region_and_no_point_where_the_fit_is_poor(fitted):
    x, emulator, kernel = fitted
    rng = np.random.default_rng(2)
    region = rng.uniform(-0.9, 0.9, (500, 2))
    trust = Trust.of_region(kernel, x, x[:, 0] < 5, region)

    def error_and_trust(point):
        error = np.abs(emulator(point) - function(point)).max()
        return error, trust.covers(emulator.process.last_correlations)

    assert all(error_and_trust(point)[1] for point in region)
    errors, trusted = np.array([error_and_trust(p) for p in rng.uniform(-3, 3, (2000, 2))]).T
    assert errors[trusted == 1].max() < 1e-3
    assert errors.max() > 1


def test_a_poor_fit_of_what_is_never_used_does_not_widen_the_trust(fitted):
    """If the results at a tip did not count, its variance would set a far higher limit."""
    x, emulator, kernel = fitted
    vectors, tip = np.array([function(point) for point in x]), x[:, 0] > 0.5
    rough = vectors.copy()
    rough[tip, 49] *= 2

    def limit(vectors, far):
        fit = Fit(Surrogate(emulator, None), kernel, x, vectors, far)
        return fit.trust(0.9 * x).largest_variance

    assert limit(rough, tip) > 100 * limit(vectors, tip)
    assert limit(rough, ~tip) == limit(vectors, ~tip)


TARGET = Target(tolerance=0.05, reach=25, budget=400, aim=0.05)


class Box:
    """A flat prior from -1 to 1, whose coordinates are its points."""

    variants = 0

    def __init__(self, dimension):
        self.bounds = np.tile([-1.0, 1.0], (dimension, 1))
        self.slow, self.fast = np.ones(dimension, bool), np.zeros(dimension, bool)

    def draw(self, rng, size):
        return rng.uniform(-1, 1, (size, len(self.bounds)))

    def ln_density(self, points):
        return np.where((np.abs(points) <= 1).all(axis=1), 0.0, -np.inf)

    def coordinates(self, points):
        return points

    def start(self, _rng):
        return np.zeros(len(self.bounds)), np.full(len(self.bounds), 0.05)


class Spectrum(Box):
    """Data on the first half of a smooth spectrum. `extra` is added to its log, at a point."""

    def __init__(self, extra=lambda _: 0):
        super().__init__(3)
        self.segments, self.derived_names = [Segment(len(K), True)], []
        self.extra, self.results = extra, []
        self.data = self.vector(np.zeros(3))[:25]

    def vector(self, x):
        smooth = x[0] + 0.2 * np.sin(x[1] + 6 * K) + 0.1 * np.exp(x[2] * K + 0.5 * x[1])
        return np.exp(smooth + self.extra(x))

    def ln_likelihood(self, vector):
        return -0.5 * np.sum(((vector[:25] / self.data - 1) / 0.1) ** 2)

    def exact(self, groups):
        pairs = [(x, self.vector(x)) for x in np.vstack(groups)]
        results = [Exact(x, vector, self.ln_likelihood(vector)) for x, vector in pairs]
        self.results += results
        return results

    def approximate(self, surrogate, points, derived=False):
        values = np.array([self.ln_likelihood(surrogate.emulator(x)) for x in points])
        return values[:, None] if derived else values

    def errors(self, surrogate, points):
        """In chi-square."""
        truth = [self.ln_likelihood(self.vector(x)) for x in points]
        return 2 * np.abs(self.approximate(surrogate, points) - truth)


def trained_on(problem, known=()):
    trained = train(problem, TARGET, known, lambda *_: None)
    assert np.sqrt(np.mean(problem.errors(trained.surrogate, trained.draws) ** 2)) < 0.05
    rise = 2 * (trained.best - problem.approximate(trained.surrogate, trained.region))
    assert np.all(problem.errors(trained.surrogate, trained.region) < 2 * TARGET.allowed(rise))
    return trained


def test_jumps_that_no_likelihood_sees_cost_no_runs():
    """As where Halofit gives up, at high k and z."""
    rough = Spectrum(lambda x: 0.5 * (0.85 + 0.1 * np.sin(5 * x[1] + 3 * x[2]) < K))
    assert trained_on(rough).runs <= 1.3 * trained_on(Spectrum()).runs


def test_enough_earlier_results_are_only_checked():
    problem = Spectrum()
    first = trained_on(problem)
    again = trained_on(problem, list(problem.results))
    assert 0 < again.n_checked <= again.runs < first.runs / 4


def test_earlier_results_from_elsewhere_are_not_enough():
    problem = Spectrum()
    corner = np.random.default_rng(0).uniform(-1, -0.8, (60, 1, 3))
    trained = trained_on(problem, problem.exact(corner))
    assert trained.runs >= 6 + trained.n_checked


def test_a_far_result_beyond_a_kink_does_not_spoil_the_fit():
    problem, rng = Spectrum(lambda x: 0.1 * (x[0] > 0.35)), np.random.default_rng(0)
    explorer = Explorer(problem, TARGET.reach, *problem.start(rng), rng)
    points = rng.uniform(-1, 1, (80, 3)) * [0.3, 1, 1]
    fitter = Fitter(problem, explorer, points, rng)

    def results(points):
        return [r._replace(point=x) for r, x in zip(problem.exact(points[:, None]), points)]

    explorer.follow(fitter.fit(results(points), [], TARGET).surrogate)
    smooth, kinked = [-0.5, 0, 0], [0.4, 0.5, 0]
    fit = fitter.fit(results(np.vstack([points, smooth, kinked])), [], TARGET)
    assert smooth in fit.x.tolist()
    assert kinked not in fit.x.tolist()
    assert problem.errors(fit.surrogate, explorer.cold).max() < 0.05


class Modes(Box):
    """Its surrogates are the ln posterior itself."""

    evaluations = 0

    def approximate(self, surrogate, points):
        self.evaluations += len(points)
        return surrogate(points)


def modes(share, centre=-0.5):
    """Two narrow peaks, with this share of the mass in the one at 0.5."""

    def ln_posterior(points):
        left, right = (stats.norm.logpdf(points, x, 0.02).sum(axis=1) for x in (centre, 0.5))
        return np.logaddexp(np.log1p(-share) + left, np.log(share) + right)

    return ln_posterior


def followed(*surrogates):
    """The draws for the last, and the evaluations that following each has taken."""
    problem, rng, costs = Modes(2), np.random.default_rng(0), []
    explorer = Explorer(problem, TARGET.reach, *problem.start(rng), rng)
    for surrogate in surrogates:
        problem.evaluations = 0
        explorer.follow(surrogate)
        costs.append(problem.evaluations)
    return explorer.draws(surrogates[-1]), costs


def test_a_small_change_is_followed_without_annealing():
    draws, costs = followed(*[modes(1e-200)] * 3, modes(1e-200, centre=-0.492))
    assert costs[3] == costs[2] < costs[1]  # as much as no change at all
    assert len(np.unique(draws, axis=0)) > 0.9 * len(draws)
    assert draws.mean() == pytest.approx(-0.492, abs=0.003)
    assert draws.std() == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize("share_before", [1e-300, 1e-60, 1e-15, 1e-4])
def test_a_mode_that_a_new_fit_opens_is_found(share_before):
    draws, _ = followed(modes(share_before), modes(share_before), modes(0.5))
    assert np.mean(draws[:, 0] > 0) == pytest.approx(0.5, abs=0.25)


def test_errors_at_the_tolerance_seldom_pass_for_less():
    rng, passed = np.random.default_rng(0), 0
    for errors in rng.normal(0, 1.2 * TARGET.tolerance, (500, 8 * len(MARGINS), 1)):
        guess, zeros = errors / 2, np.zeros(len(errors))
        every = Errors.of(guess, 0 * guess, zeros, zeros > 0, TARGET)
        firsts = [Errors(*(x[: 8 * (i + 1)] for x in every)) for i in range(len(MARGINS))]
        passed += any(not e.fault(TARGET, margin, {}) for e, margin in zip(firsts, MARGINS))
    assert passed < 0.02 * 500
