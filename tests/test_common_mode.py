"""The copula with a common amplitude of the signal."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from test_densities import Field, one_bin

from cobaya_copula_wl.stats.bartlett import BandMatrices
from cobaya_copula_wl.stats.common_mode import CommonModeCopula, find_common_mode
from cobaya_copula_wl.stats.densities import Copula

MODES = [10, 20, 40, 80, 160, 320]


def mixture(field):
    matrices = BandMatrices(field.band, field.a, field.b, len(field.a))
    mode = find_common_mode(field.covariance, field.signal, field.band)
    return CommonModeCopula(matrices, field.covariance, field.noise, field.signal, mode)


def scattered_wishart(field, scatter, amplitude, size):
    """Draws from SciPy's Wishart, with a log-normal amplitude of the signal."""
    rng, sigma = np.random.default_rng(0), np.sqrt(np.log1p(scatter**2))
    draws = np.empty((size, len(field.a)))
    for row, factor in zip(draws, amplitude * rng.lognormal(-(sigma**2) / 2, sigma, size)):
        for band, nu in enumerate(field.modes):
            x = stats.wishart.rvs(
                nu, field.matrix(factor * field.signal, band) / nu, random_state=rng
            )
            own = field.band == band
            row[own] = x[field.a[own], field.b[own]] - field.noise[own]
    return draws


def test_the_mode_is_found_and_a_gaussian_field_has_none():
    field, plain = Field(3, MODES, 0.15), Field(3, MODES)
    np.testing.assert_allclose(
        find_common_mode(field.covariance, field.signal, field.band).scatter, 0.15
    )
    assert find_common_mode(plain.covariance, plain.signal, plain.band) is None


@pytest.mark.parametrize(("p", "noise"), [(1, 1e-9), (1, 1e-11), (4, 4e-10), (3, 0)])
@pytest.mark.parametrize("factor", [1e-3, 0.4, 1, 2.5, 1e3])
def test_five_nodes_give_the_integral(p, noise, factor):
    field = Field(p, MODES, 0.2, noise)
    density = mixture(field)
    data = density.draw(field.signal, np.random.default_rng(1), 1)[0]
    measured = density._matrices.measure(data + field.noise)
    a, step = np.linspace(-45, 45, 2001, retstep=True)
    ln_density, _ = Copula._ln_density(
        density, measured, density._scaled(factor * field.signal, a), a
    )
    expected = special.logsumexp(ln_density) + np.log(step)
    assert density.given(data)(factor * field.signal)[0] == pytest.approx(expected, abs=5e-3)


def test_it_integrates_to_one():
    signal, noise = np.array([2.0, 1.0]), np.array([1.0, 1.0])
    covariance = np.diag((signal + noise) ** 2 / 9) + 0.09 * np.outer(signal, signal)
    mode = find_common_mode(covariance, signal, np.arange(2))
    density = CommonModeCopula(one_bin(2), covariance, noise, signal, mode)
    x = np.linspace(-1.6, 3, 41)
    grid = [[density.given(np.exp([u, v]) - noise)(1.3 * signal)[0] + u + v for u in x] for v in x]
    assert integrate.simpson(integrate.simpson(np.exp(grid), x), x) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("p", "tolerance"), [(1, 0.025), (4, 0.05)])
def test_draws_have_the_mean_and_covariance(p, tolerance):
    field, size = Field(p, MODES, 0.2), 60_000
    draws = mixture(field).draw(field.signal, np.random.default_rng(0), size)
    sigma = np.sqrt(field.covariance.diagonal())
    assert np.abs((draws.mean(axis=0) - field.signal) / sigma).max() < 4 / np.sqrt(size)
    assert np.abs((np.cov(draws.T) - field.covariance) / np.outer(sigma, sigma)).max() < tolerance


def test_it_covers_where_the_plain_copula_does_not():
    field = Field(4, MODES, 0.3)
    toys = scattered_wishart(field, 0.3, 1.4, 500)

    def coverage(density):
        rises = []
        for data in toys:
            evaluate = density.given(data)

            def chi2(t, evaluate=evaluate):
                return -2 * evaluate(1.4 * np.exp(t) * field.signal)[0]

            rises.append(chi2(0) - optimize.minimize_scalar(chi2, (-0.1, 0.1), tol=1e-2).fun)
        return np.mean(np.array(rises) < 3.84)

    assert coverage(field.copula()) < 0.89
    assert 0.925 < coverage(mixture(field)) < 0.975


def test_the_goodness_of_fit_has_the_right_mean():
    field = Field(2, MODES, 0.2)
    density = mixture(field)
    chi2 = [
        density.given(x)(field.signal)[1]
        for x in density.draw(field.signal, np.random.default_rng(3), 1500)
    ]
    assert stats.kstest(chi2, stats.chi2(18).cdf).pvalue > 0.01
