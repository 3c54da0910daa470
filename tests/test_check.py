"""What `check` reports, and what the choice of a density says."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from helpers import GAUSSIAN, amplitude_input, three_bins, write_survey
from scipy import stats

from cobaya_copula_wl import InputError, check, load_survey
from cobaya_copula_wl.likelihoods.densities import copula_density
from cobaya_copula_wl.stats.normal import p_value


def test_p_values_of_a_right_model_are_uniform_with_few_realisations():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(2000):
        covariance, data = np.cov(rng.standard_normal((30, 100))), rng.standard_normal(30)
        p_values.append(p_value(data @ np.linalg.solve(covariance, data), 30, 100))
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert p_value(43.773, 30) == pytest.approx(0.05, abs=1e-5)  # from printed tables


@pytest.mark.parametrize("corrected", [True, False])
def test_check_allows_for_a_covariance_from_few_realisations(corrected):
    columns, covariance, _ = three_bins()
    signal, rng = columns["fiducial"], np.random.default_rng(0)
    realisations = rng.multivariate_normal(signal, covariance, 60)
    np.save("sims.npy", realisations)
    columns = columns | {"value": signal + 1.8 * (columns["value"] - signal)}
    survey = write_survey("a", columns, realisations="../sims.npy", finite_correction=corrected)
    (summary,) = check(amplitude_input(survey, GAUSSIAN)).surveys.values()

    # The chance of a larger chi-square, by drawing covariances as noisy as this one.
    noisy = stats.wishart.rvs(59, np.eye(24) / 59, 4000, random_state=rng)
    residuals = rng.standard_normal((4000, 24, 1))
    chi2 = (residuals.mT @ np.linalg.solve(noisy, residuals)).ravel()
    assert summary.p_value == pytest.approx(np.mean(chi2 > summary.chi2), abs=0.025)
    assert abs(summary.p_value - stats.chi2.sf(summary.chi2, 24)) > 0.1
    assert "from 60 realisations" in str(summary)
    raw = signal @ np.linalg.solve(np.cov(realisations.T), signal)
    assert summary.signal_to_noise**2 == pytest.approx(raw * 24 / chi2.mean(), rel=0.03)


def two_bands(correlation, shapes=(1, 1)):
    """Two noiseless bands, with twice as many modes as `shapes`."""
    value = np.array([2e-9, 1e-9])
    columns = {"ell_min": [100, 200], "ell_max": [200, 400], "value": value, "fiducial": value}
    covariance = np.outer(*[value / np.sqrt(shapes)] * 2) * [[1, correlation], [correlation, 1]]
    return write_survey("a", columns | {"noise": [0, 0]}, covariance, 1.0)


def test_a_correlation_that_the_marginals_cannot_have_is_refused_by_its_rows():
    message = r"row 1 \(.*row 2 \(.*correlation of -0.90.*would give them -0.6.*`form: power`"
    with pytest.raises(InputError, match=message):
        copula_density(load_survey(two_bands(-0.9)), form="wishart")
    survey = load_survey(two_bands(-0.9))
    draws = copula_density(survey).draw(survey.fiducial, np.random.default_rng(0), 20_000)
    assert np.corrcoef(draws.T)[0, 1] == pytest.approx(-0.9, abs=0.02)


def test_the_choice_of_density_is_one_line_in_the_log(caplog):
    def line(survey, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "cobaya_copula_wl.likelihoods.densities"):
            copula_density(survey, **options, announce=True)
        (message,) = caplog.messages
        return message

    gaussian = load_survey(write_survey("b"))
    scatter = 0.1**2 * np.outer(gaussian.fiducial, gaussian.fiducial)
    scattered = replace(gaussian, covariance=gaussian.covariance + scatter)
    assert "gamma marginals and a common mode that scatters the signal by 10.0%" in line(scattered)
    assert "no common mode, as asked" in line(scattered, common_mode=False)
    assert "lognormal marginals and no common mode, since" in line(gaussian, marginal="lognormal")
    assert "misses the correlations by up to 0.0" in line(load_survey(two_bands(0.94, (1, 100))))
