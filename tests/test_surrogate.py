"""The fit and the region of trust, on functions that are known in closed form."""

import numpy as np
import pytest
from scipy import stats

from cobaya_copula_wl.surrogate.emulator import Emulator, Segment, fit_emulator
from cobaya_copula_wl.surrogate.trust import Trust

K = np.linspace(0, 1, 50)
SEGMENTS = [Segment(50, True), Segment(50, False), Segment(1, True)]


def function(x):
    return np.r_[np.exp(np.sin(x[0] + 2 * K) * x[1]), np.cos(3 * K * x[0]) - x[1] ** 2, 0.0]


@pytest.fixture(scope="module")
def fitted():
    x = 2 * stats.qmc.Halton(2, seed=0).random(500) - 1
    vectors = np.array([function(point) for point in x])
    return x, *fit_emulator(x, vectors, SEGMENTS, np.zeros(len(x)), None)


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
