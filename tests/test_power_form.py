"""The power form on arrays: against quadrature, SciPy's Wishart, and its own draws."""

import numpy as np
import pytest
from scipy import integrate, sparse, stats
from test_densities import Field

from cobaya_copula_wl.stats.blocks import Blocks
from cobaya_copula_wl.stats.common_scatter import common_scatter
from cobaya_copula_wl.stats.cubic import Cubic
from cobaya_copula_wl.stats.fitted_noise import NoiseFit
from cobaya_copula_wl.stats.mask_coupling import BandCoupling
from cobaya_copula_wl.stats.normal import FiniteSample
from cobaya_copula_wl.stats.power import Matrices, PowerCopula
from cobaya_copula_wl.stats.tails import Tails


def blocks_of(field, rows=None, measured=None):
    rows = np.arange(len(field.a)) if rows is None else rows
    keys = np.c_[field.band, field.a, field.b][rows]
    return Blocks(*keys.T, measured or len(rows), deepest_first=True), keys


def power_form(field, cut=(), unlisted=(), skew=0.7, excess=0.0, **options):
    """`cut` rows are predicted but not measured, and `unlisted` ones are neither."""
    kept = np.setdiff1d(np.arange(len(field.a)), [*cut, *unlisted]).astype(int)
    rows, n = np.r_[kept, cut].astype(int), len(kept)
    ones, same = np.ones(len(rows)), [sparse.eye_array(k, format="csr") for k in (n, len(rows))]
    matrices = Matrices(
        *blocks_of(field, rows, n), *same, field.noise[rows], skew * ones, ones, excess
    )
    covariance = field.covariance[np.ix_(kept, kept)]
    return (
        PowerCopula(matrices, covariance, field.signal[rows], **options),
        field.signal[rows],
        covariance,
    )


def wishart_draws(field, amplitude, rng, size):
    draws = np.empty((size, len(field.a)))
    for band, modes in enumerate(field.modes):
        scale, own = field.matrix(amplitude * field.signal, band) / modes, field.band == band
        x = stats.wishart.rvs(modes, scale, size, rng).reshape(size, field.p, field.p)
        draws[:, own] = x[:, field.a[own], field.b[own]] - field.noise[own]
    return draws


@pytest.mark.parametrize("skew", [-0.6, 0, 0.3, 1])
def test_the_cubic_inverts_and_has_its_jacobian(skew):
    cubic, (i, j) = Cubic(np.array(skew)), np.triu_indices(3)
    place = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
    h = 3 * np.random.default_rng(0).standard_normal(6)
    found, values = cubic.inverse(cubic(h[place]))
    np.testing.assert_allclose(found, h[place], atol=1e-10)
    moved = [cubic((h + sign * 1e-5 * np.eye(6))[:, place])[:, i, j] for sign in (1, -1)]
    jacobian = np.linalg.det((moved[0] - moved[1]) / 2e-5)
    assert cubic.slopes(values[i], values[j]).prod() == pytest.approx(jacobian, rel=1e-6)


def test_tails_keep_the_mean_chi_square_and_raise_its_variance():
    unit, tails = np.random.default_rng(0).standard_normal((100_000, 40)), Tails(40, 0.2)
    chi2 = np.sum(tails.stretched(unit) ** 2, axis=1)
    assert chi2.mean() == pytest.approx(40, rel=0.005)
    assert chi2.var() == pytest.approx(80 * 1.2, rel=0.05)
    np.testing.assert_allclose(tails.undone(chi2)[0], np.sum(unit**2, axis=1))


@pytest.mark.parametrize("factor", [1, 0.5, 2])
def test_two_bands_integrate_to_one(factor):
    field = Field(1, [4, 9], scatter=0.3)
    density, signal, _ = power_form(field, skew=0.4, excess=0.2, scatter=0.3)
    t = np.linspace(-7, 7, 701)
    x = 1e-9 * np.sinh(t)
    grid = np.stack(np.meshgrid(x, x), axis=-1).reshape(-1, 2)
    values = np.exp(density.given(grid)(factor * signal)[0]).reshape(len(x), -1)
    values *= np.outer(*[1e-9 * np.cosh(t)] * 2)
    assert integrate.simpson(integrate.simpson(values, x=t), x=t) == pytest.approx(1, abs=1e-4)


CASES = {
    "whole": {},
    "a common mode and tails": {"scatter": 0.15, "excess": 0.2},
    "cut autos and crosses": {"cut": [0, 2, 1], "scatter": 0.15},
    "unlisted autos": {"unlisted": [0, 6]},
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_the_density_of_its_draws(case):
    """The mean of q / p over draws from p is 1 for a normalised q, here SciPy's normal."""
    field = Field(3, [12, 40], scatter=CASES[case].get("scatter", 0))
    density, signal, covariance = power_form(field, **CASES[case])
    n, theory = len(covariance), 1.3 * signal
    draws = density.draw(theory, np.random.default_rng(0), 40_000)
    ln_l, chi2 = density.given(draws)(theory)
    assert stats.kstest(chi2, "chi2", [n]).pvalue > 0.001
    narrow = stats.multivariate_normal(1e9 * theory[:n], 0.6e18 * np.cov(draws.T))
    ratios = np.exp(narrow.logpdf(1e9 * draws) + n * np.log(1e9) - ln_l)
    assert stats.sem(ratios) < 0.02
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))
    assert density.given(draws[7])(theory) == pytest.approx((ln_l[7], chi2[7]))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("modes", "tolerance"), [(4, 0.15), (20, 0.05)])
def test_draws_have_the_mean_and_the_covariance(case, modes, tolerance):
    field = Field(3, [modes, 2 * modes + 32], scatter=CASES[case].get("scatter", 0))
    density, signal, covariance = power_form(field, skew=0.5, **CASES[case])
    draws, sigma = (
        density.draw(signal, np.random.default_rng(0), 100_000),
        covariance.diagonal() ** 0.5,
    )
    assert np.abs((draws.mean(axis=0) - signal[: len(sigma)]) / sigma).max() < 0.03
    assert np.abs((np.cov(draws.T) - covariance) / np.outer(sigma, sigma)).max() < tolerance


def test_any_data_have_a_likelihood():
    density, signal, _ = power_form(Field(3, [5, 40], scatter=0.1), scatter=0.1, excess=0.1)
    data = (
        np.random.default_rng(0).standard_normal((200, 12))
        * np.geomspace(1e-13, 1e-3, 200)[:, None]
    )
    for theory in (0 * signal, signal, 1e3 * signal):
        assert np.isfinite(density.given(data)(theory)).all()
    assert density.given(signal)(-signal)[0] == -np.inf


def test_with_full_skew_it_is_near_the_wishart_likelihood():
    field, rng = Field(3, [15, 60]), np.random.default_rng(0)
    density, signal, _ = power_form(field, skew=1.0)
    data = wishart_draws(field, 1, rng, 50)

    def exact(amplitude):
        return sum(
            stats.wishart(n, field.matrix(amplitude * signal, band) / n).logpdf(
                np.transpose([field.matrix(x, band) for x in data])
            )
            for band, n in enumerate(field.modes)
        )

    ours = density.given(data)(1.25 * signal)[0] - density.given(data)(0.8 * signal)[0]
    expected = exact(1.25) - exact(0.8)
    assert np.std(ours - expected) < 0.1 * np.std(expected)


@pytest.mark.parametrize("form", ["power", "wishart"])
def test_few_realisations_do_not_bias_the_amplitude(form):
    """At 2.5 realisations a point. The mean slope of ln L at the truth should be zero."""
    field, rng, slopes = Field(3, [20, 40, 80, 160]), np.random.default_rng(0), []
    for _ in range(25):
        field.covariance = np.cov(wishart_draws(field, 1, rng, 60).T)
        options = {"sample": FiniteSample(60, 1)}
        density = (
            power_form(field, skew=1.0, **options)[0]
            if form == "power"
            else field.copula(**options)
        )
        for evaluate in map(density.given, wishart_draws(field, 1, rng, 30)):
            slopes.append(evaluate(1.01 * field.signal)[0] - evaluate(0.99 * field.signal)[0])
    assert abs(np.mean(slopes)) < 0.12 * np.std(slopes)


def test_the_noise_is_read_off_the_covariance():
    field = Field(3, [20, 200], scatter=0.1, noise=4e-10 * 2.5)
    blocks, keys = blocks_of(field)
    fit = NoiseFit(blocks, field.covariance, field.signal, 0.1 * field.signal, None)
    np.testing.assert_allclose(fit.factors(field.noise / 2.5), 2.5, rtol=0.02)
    levels = fit.levels(field.noise * np.array([0.5, 1, 3])[field.a], keys[:, 1])
    np.testing.assert_allclose(levels * fit.factors(levels), field.noise, rtol=0.03)


def test_a_diagonal_covariance_says_nothing_of_the_noise():
    field = Field(3, [20, 200], noise=1e-10)
    diagonal = np.diag(field.covariance.diagonal())
    fit = NoiseFit(blocks_of(field)[0], diagonal, field.signal, 0 * field.signal, None)
    assert np.isnan(fit.factors(field.noise)).all()


def test_sampling_noise_is_neither_a_common_mode_nor_a_mask():
    field, rng, found = Field(3, [20, 40, 80, 160, 320]), np.random.default_rng(0), []
    for _ in range(200):
        covariance = np.cov(wishart_draws(field, 1, rng, 150).T)
        coupling = BandCoupling(*blocks_of(field), covariance, field.signal + field.noise, 150)
        scatter = common_scatter(covariance, field.signal, field.band, 150)
        found.append([scatter > 0, coupling.shows_mask()])
    assert np.mean(found, axis=0).max() < 0.03


def test_a_true_common_mode_is_measured():
    field = Field(3, [20, 40, 80, 160, 320], scatter=0.12)
    for realisations in (None, 150):
        scatter = common_scatter(field.covariance, field.signal, field.band, realisations, 0.1)
        assert scatter == pytest.approx(0.12)
