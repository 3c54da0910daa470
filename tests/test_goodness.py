"""The goodness of fit that `fit` reports, and its count of fitted parameters."""

import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import GAUSSIAN, amplitude_input, three_bins, write_survey
from scipy import stats

from cobaya_copula_wl import fit
from cobaya_copula_wl.inference.goodness import goodness_at
from cobaya_copula_wl.minimise.best_fit import find_best
from cobaya_copula_wl.minimise.objective import Objective
from cobaya_copula_wl.models import build_model
from cobaya_copula_wl.results import plain
from cobaya_copula_wl.stats.normal import p_value

FLAT = {"prior": {"min": -0.9, "max": 0.9}, "ref": 0}


def normal(width):
    return {"prior": {"dist": "norm", "loc": 0, "scale": width}, "ref": 0}


def error_of_calibration():
    """The standard deviation of wl_m at 0, where the signal has the slope 2 in it."""
    columns, covariance, _ = three_bins()
    return 0.5 / np.sqrt(columns["fiducial"] @ np.linalg.solve(covariance, columns["fiducial"]))


def noiseless(params, **options):
    columns = three_bins()[0]
    survey = write_survey("survey", columns | {"value": columns["fiducial"]})
    return amplitude_input(survey, GAUSSIAN, params, **options)


@pytest.mark.parametrize("tight", [False, True])
def test_p_is_uniform_on_mocks_of_a_right_model(tight):
    width = error_of_calibration() / 2
    params = {f"wl_m_{i}": normal(width) if tight else FLAT for i in (1, 2, 3)}
    objective = Objective(build_model(noiseless(params, ell_min=700)))
    like, rng = objective.model.likelihood[GAUSSIAN], np.random.default_rng(0)
    best, results = find_best(objective, 1), []
    for _ in range(120):
        like.set_data(like.draw(rng.normal(0, width, 3), seed=rng)[0])
        point = objective.minimise(best.point, best.metric).point
        results.append(goodness_at(objective, replace(best, point=point))[GAUSSIAN])
    assert stats.kstest([x.p_value for x in results], "uniform").pvalue > 0.02
    # The other count of parameters would not do.
    wrong = stats.chi2.sf([x.chi2 for x in results], 3 if tight else 6)
    assert stats.kstest(wrong, "uniform").pvalue < 1e-6


def test_p_is_uniform_after_a_fit_with_few_realisations():
    rng, p_values = np.random.default_rng(0), []
    design = rng.standard_normal((12, 5))
    for data, *realisations in rng.standard_normal((1000, 21, 12)):
        whiten = np.linalg.inv(np.linalg.cholesky(np.cov(np.transpose(realisations))))
        (chi2,) = np.linalg.lstsq(whiten @ design, whiten @ data)[1]
        p_values.append(p_value(chi2, 12, 20, fitted=5))
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert np.isnan(p_value(0.0, 5, fitted=4.9))


def test_a_parameter_counts_by_the_share_of_its_curvature():
    sigma = error_of_calibration()
    # Against the survey's 1 / sigma^2: as much from a second, and 2 from the other terms.
    info = noiseless({"wl_m": normal(sigma), "b_m": {"value": "lambda wl_m: wl_m"}})
    info["likelihood"] |= {
        "second": info["likelihood"][GAUSSIAN] | {"class": GAUSSIAN, "prefix": "b_"},
        "other": lambda wl_m: -0.5 * (wl_m / sigma) ** 2,
    }
    result = fit(info, starts=1)
    assert list(result.goodness) == [GAUSSIAN, "second"]
    assert [x.fitted for x in result.goodness.values()] == pytest.approx([0.25, 0.25], abs=0.01)
    assert re.search(r"of second: .* 24 points, with 0\.[23] effective .* p = 1\n", str(result))
    assert plain(result)["goodness"]["second"]["points"] == 24


@pytest.mark.parametrize(
    ("params", "fix", "expected"),
    [
        ({"wl_m": {"prior": {"min": 0.1, "max": 0.9}}, "wl_m_1": FLAT}, {}, 1),  # at a bound
        ({"a": FLAT, "b": FLAT, "wl_m": "lambda a, b: (a + b) / 2"}, {}, 1),  # degenerate
        ({"wl_m": FLAT, "wl_m_1": FLAT, "s": {"derived": "lambda wl_m: 2 * wl_m"}}, {"s": 0}, 1),
    ],
)
def test_what_the_data_cannot_move_does_not_count(params, fix, expected):
    result = fit(noiseless(params), fix=fix, starts=1)
    assert result.goodness[GAUSSIAN].fitted == pytest.approx(expected, abs=0.03)
