"""Fits, profiles, toys and belts against closed forms and iminuit."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from cobaya import run
from cobaya.yaml import yaml_dump_file
from helpers import COPULA, GAUSSIAN, amplitude_input, command, quick_paper
from iminuit import Minuit
from scipy import optimize, stats
from toy_models import DATA, DESIGN

from cobaya_copula_wl import InputError, coverage, fit, mock, neyman, profile
from cobaya_copula_wl.cli import main
from cobaya_copula_wl.inference import toys
from cobaya_copula_wl.models import build_model, with_plain_camb


def flat(low, high, **more):
    return {"prior": {"min": low, "max": high}} | more


def line(**params):
    """A straight line and an offset that has a Gaussian constraint."""
    usual = {
        "a": flat(-20, 20),
        "b": flat(-20, 20),
        "c": {"prior": {"dist": "norm", "loc": 0.2, "scale": 0.5}},
    }
    params = usual | {"total": {"derived": "lambda a, b: a + 2 * b"}} | params
    return {"likelihood": {"line": {"class": "toy_models.Line"}}, "params": params}


COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN + np.diag([0, 0, 4]))
BEST = COVARIANCE @ (DESIGN.T @ DATA + [0, 0, 0.8])
SIGMA, TOTAL = np.sqrt(COVARIANCE.diagonal()), np.array([1, 2, 0])


def function(ln_l, **params):
    return {"likelihood": {"f": ln_l}, "params": params}


@pytest.mark.parametrize("level", [0.682689, 0.95])
def test_hesse_and_minos_of_a_linear_model(level):
    result, z = (
        fit(line(), minos=["a", "b", "c", "total"], level=level),
        stats.norm.ppf(0.5 + level / 2),
    )
    assert result.valid
    assert result.constraints == {"c": "0.2 +- 0.5"}
    np.testing.assert_allclose(result.covariance, COVARIANCE, rtol=1e-3)
    estimates = [*result.parameters.values(), result.derived["total"]]
    for e, value, sigma in zip(
        estimates, [*BEST, TOTAL @ BEST], [*SIGMA, np.sqrt(TOTAL @ COVARIANCE @ TOTAL)]
    ):
        np.testing.assert_allclose(
            [e.value, e.hesse, e.lower, e.upper],
            [value, sigma, value - z * sigma, value + z * sigma],
            atol=1e-3 * sigma,
        )


@pytest.mark.parametrize(("name", "row"), [("a", np.array([1, 0, 0])), ("total", TOTAL)])
def test_conditioning_on_a_sampled_or_derived_value(name, row):
    result, along = fit(line(), fix={name: 1.0}), COVARIANCE @ row
    expected = BEST + along * (1 - row @ BEST) / (row @ along)
    np.testing.assert_allclose([e.value for e in result.parameters.values()], expected, atol=1e-3)
    variance = (COVARIANCE - np.outer(along, along) / (row @ along))[1, 1]
    assert result.parameters["b"].hesse == pytest.approx(np.sqrt(variance), rel=2e-3)


def test_profiles_and_slices_of_a_linear_model():
    one = profile(line(), "a", points=9, conditional=True)
    np.testing.assert_allclose(one.rise, ((one.axes[0] - BEST[0]) / SIGMA[0]) ** 2, atol=1e-3)
    np.testing.assert_allclose(
        one.conditional, (one.axes[0] - one.best["a"]) ** 2 * len(DATA), atol=2e-2
    )
    two = profile(line(), ["total", "c"], points=5, workers=2)
    rows = np.array([TOTAL, [0, 0, 1]])
    gaps = np.stack(np.meshgrid(*two.axes, indexing="ij"), -1) - rows @ BEST
    np.testing.assert_allclose(
        two.rise, np.vecdot(gaps @ np.linalg.inv(rows @ COVARIANCE @ rows.T), gaps), atol=2e-3
    )


def test_minos_of_one_gamma_variable():
    info = function(lambda mean: stats.gamma.logpdf(3, 2, scale=mean / 2), mean=flat(0.01, 100))
    estimate = fit(info, minos=True).parameters["mean"]

    def rise(mean):
        return 4 * (3 / mean - 1 + np.log(mean / 3)) - 1

    crossings = [optimize.brentq(rise, *ends) for ends in ((0.1, 3), (3, 50))]
    np.testing.assert_allclose([estimate.lower, estimate.upper], crossings, rtol=5e-4)
    assert estimate.hesse == pytest.approx(3 / np.sqrt(2), rel=1e-2)


def test_a_curved_valley_agrees_with_minuits_own_minos():
    def chi2(x, y):
        return ((y - x**2) / 0.05) ** 2 + ((x - 1) / 0.4) ** 2

    result = fit(function(lambda x, y: -chi2(x, y) / 2, x=flat(-5, 5), y=flat(-5, 20)), minos=True)
    minuit = Minuit(chi2, x=1, y=1).migrad().minos()
    for name, e in result.parameters.items():
        np.testing.assert_allclose(
            [e.lower - 1, e.upper - 1],
            [minuit.merrors[name].lower, minuit.merrors[name].upper],
            rtol=1e-2,
        )
    assert result.parameters["x"].hesse == pytest.approx(0.4, rel=2e-2)


def test_noise_in_a_narrow_valley_is_not_taken_for_a_flat_direction():
    def ln_l(x, y):
        return -0.5 * (((x - y) / 0.05) ** 2 + (x + y) ** 2) + 1e-6 * np.sin(1e7 * x + 3e7 * y)

    found = fit(function(ln_l, x=flat(-9, 9), y=flat(-9, 9))).parameters
    assert found["x"].hesse == pytest.approx(np.hypot(0.5, 0.025), rel=0.01)


def test_bounds_and_flat_directions_are_reported_as_that():
    info = function(
        lambda x, y, u, v, idle: -0.5 * ((x + 1) ** 2 + (y - 0.5) ** 2 + (u + v - 1) ** 2 / 0.01),
        x=flat(0, 9), y=flat(0, 9), u=flat(-3, 3), v=flat(-3, 3), idle=flat(1, 2),
    )  # fmt: skip
    found = fit(info, minos=True).parameters
    assert [e.status for e in found.values()] == ["at lower bound", "", "flat", "flat", "flat"]
    assert found["x"].upper == pytest.approx(np.sqrt(2) - 1, abs=1e-3)
    assert (found["y"].lower, found["y"].lower_status, found["y"].upper_status) == (
        0,
        "bound",
        "crossing",
    )
    assert (found["idle"].lower, found["idle"].upper) == (1, 2)
    assert found["u"].upper_status == "bound"
    assert np.isnan(found["u"].hesse)


def test_several_starts_find_the_deeper_mode():
    info = function(
        lambda x: np.logaddexp(-2 * (x - 2) ** 2, 3 - 0.5 * (x + 4) ** 2), x=flat(-9, 9, ref=2)
    )
    assert fit(info).parameters["x"].value == pytest.approx(-4, abs=0.01)
    assert fit(info, starts=1).parameters["x"].value == pytest.approx(2, abs=0.01)


def test_a_minimum_at_one_bound_is_tried_against_the_other():
    info = function(
        lambda x: x**2 + 2 * np.exp(40 * (x - 1)) - 0.2 * x**3 - 0.3 * x, x=flat(-1, 1, ref=-0.5)
    )
    assert fit(info, starts=2, seed=3).parameters["x"].status == "at upper bound"


def test_a_failed_fit_is_never_a_result(capsys):
    yaml_dump_file("run.yaml", function("lambda x: -np.inf", x=flat(0, 1)))
    assert main(["fit", "run.yaml", "--json", "fit.json"]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert "no result" in err
    saved = json.loads(Path("fit.json").read_text())
    assert (saved["valid"], saved["parameters"]) == (False, {})


def test_the_commands_save_json_plots_and_a_proposal():
    info = line() | {"output": "chains/a", "debug": 40}
    yaml_dump_file("run.yaml", info)
    assert main("fit run.yaml --minos --json f.json --plot f.png --covmat f.covmat".split()) == 0
    saved = json.loads(Path("f.json").read_text())
    assert saved["valid"] is True
    assert saved["parameters"]["b"]["upper"] == pytest.approx(BEST[1] + SIGMA[1], abs=1e-3)
    np.testing.assert_allclose(np.loadtxt("f.covmat"), COVARIANCE, rtol=0.02)
    run(info | {"sampler": {"mcmc": {"covmat": "f.covmat", "seed": 1, "Rminus1_stop": 0.005}}})
    before = {path: path.read_bytes() for path in Path("chains").iterdir()}

    assert (
        main("profile run.yaml b --chain chains/a --conditional --json p.json --plot p.png".split())
        == 0
    )
    credible = json.loads(Path("p.json").read_text())["marginal"]["intervals"]["b"]
    np.testing.assert_allclose(
        credible, BEST[1] + SIGMA[1] * np.array([-1, 1]), atol=0.25 * SIGMA[1]
    )
    assert (
        main("profile run.yaml a b --points 5 --chain chains/a --conditional --plot q.pdf".split())
        == 0
    )
    assert main("coverage run.yaml --toys 20 --plot c.png --json c.json".split()) == 0
    assert (
        main(
            "neyman run.yaml a --toys 100 --points 3 --plot n.png --json n.json --workers 1".split()
        )
        == 0
    )
    assert all(
        Path(name).stat().st_size > 5000 for name in ("f.png", "p.png", "q.pdf", "c.png", "n.png")
    )
    assert before == {path: path.read_bytes() for path in Path("chains").iterdir()}


def test_coverage_with_redrawn_constraints():
    result = coverage(line(), 1200, at={"a": 1.0}, names=["a", "c", "total"], level=0.8, workers=1)
    assert (result.fitted, result.failed, result.truth["a"]) == (1200, 0, 1.0)
    for name, p in result.parameters.items():
        assert p.coverage == pytest.approx(0.8, abs=3 * p.error), name
        assert abs(p.bias) < 3 * p.bias_error
        assert p.pull_width == pytest.approx(1, abs=0.07)
    assert result.parameters["c"].scatter == pytest.approx(SIGMA[2], rel=0.07)
    chi2 = np.sum((DATA - DESIGN @ BEST) ** 2) + 4 * (BEST[2] - 0.2) ** 2
    assert result.p_value == pytest.approx(stats.chi2.sf(chi2, len(DATA) - 2), abs=0.04)


def test_toys_are_the_same_on_any_number_of_processes_and_after_a_kill(monkeypatch):
    def estimates(workers):
        return coverage(line(), 120, seed=5, workers=workers).parameters["a"].estimates

    alone, batches, original = estimates(1), [], toys._Fitter.__call__
    np.testing.assert_array_equal(estimates(2), alone)
    yaml_dump_file("run.yaml", line())
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    command(
        "copula-wl",
        *"coverage run.yaml --toys 120 --seed 5 --json c.json".split(),
        ranks=2,
        env=env,
    )
    bias = json.loads(Path("c.json").read_text())["parameters"]["a"]["bias"]
    assert bias == coverage(line(), 120, seed=5, workers=1).parameters["a"].bias

    def killed_once(self, job):
        batches.append(job[1])
        if len(batches) == 3:
            raise KeyboardInterrupt
        return original(self, job)

    monkeypatch.setattr(toys._Fitter, "__call__", killed_once)
    with pytest.raises(KeyboardInterrupt):
        estimates(1)
    np.testing.assert_array_equal(estimates(1), alone)
    assert batches == [0, 50, 100, 100]


@pytest.mark.parametrize(("x", "expected"), [(-2, (0, 0.40)), (0, (0, 1.64)), (2, (0.58, 3.64))])
def test_the_belt_of_feldman_and_cousins(x, expected):
    info = {
        "likelihood": {"x": {"class": "toy_models.UnitNormal", "data": x}},
        "params": {"mu": flat(0, 20)},
    }
    belt = neyman(info, "mu", level=0.9, toys=1200, points=7, workers=1)
    print(belt)
    assert (np.abs(np.subtract(belt.interval, expected)) < 0.02 + 3 * np.array(belt.errors)).all()
    assert max(belt.errors) < 0.07
    assert belt.ends == ("crossing" if x > 0 else "bound", "crossing")


def test_toys_refuse_what_they_cannot_draw():
    with pytest.raises(InputError, match="and f cannot"):
        coverage(function(lambda x: -(x**2), x=flat(-5, 5)))
    with pytest.raises(InputError, match="Gaussian: b is not"):
        coverage(line(b={"prior": {"dist": "expon"}}))


def test_negative_bands_are_counted_apart():
    result = coverage(
        amplitude_input("sato2010_25deg2"), 300, "gaussian", {"wl_m": -0.15}, workers=1
    )
    assert result.fitted + result.zero_likelihood == 300
    assert 0.15 < result.zero_likelihood / 300 < 0.4


def test_toys_from_maps_and_from_realisations():
    info = amplitude_input("sato2010_25deg2")
    np.save("toys.npy", mock(info, "gaussian-maps", {"wl_m": -0.1}, size=40).values)
    given = coverage(info, 100, at={"wl_m": -0.1}, realisations="toys.npy", workers=1)
    drawn = coverage(info, 40, "gaussian-maps", {"wl_m": -0.1}, workers=1)
    assert given.toys == 40
    np.testing.assert_allclose(
        given.parameters["wl_m"].estimates, drawn.parameters["wl_m"].estimates, atol=1e-5
    )


def test_realisations_are_tested_against_their_own_truth():
    """The data have m = 0, and the realisations -0.2."""
    info = amplitude_input("sato2010_2000deg2")
    np.save("toys.npy", mock(info, at={"wl_m": -0.2}, size=150).values)
    found = coverage(info, realisations="toys.npy", workers=1).parameters["wl_m"]
    assert found.truth == pytest.approx(-0.2, abs=3 * found.bias_error)
    assert found.coverage == pytest.approx(0.95, abs=0.05)


def test_toys_far_from_the_data_get_a_surrogate_of_their_own(caplog):
    info = quick_paper()
    info["params"]["Omega_dm"] = {"value": 0.196, "drop": True}
    with caplog.at_level("INFO"):
        result = coverage(info, 40, at={"logA": 1.2}, names=["S8"], workers=1)
    assert "Training a surrogate for the toys" in caplog.text
    assert result.surrogate_error < 0.1
    exact = coverage(with_plain_camb(info), 40, at={"logA": 1.2}, names=["S8"], workers=1)
    np.testing.assert_allclose(
        result.parameters["S8"].pulls, exact.parameters["S8"].pulls, atol=0.03
    )


@pytest.mark.usefixtures("trained_paper")
def test_hesse_along_the_papers_ridge_is_the_fisher_matrix():
    info = quick_paper()
    info["likelihood"] = {GAUSSIAN: info["likelihood"][COPULA]}
    model = build_model(info)
    like, point = model.likelihood[GAUSSIAN], np.array([0.196, 3.02])
    slopes = np.array(
        [
            (like.band_powers(point + d) - like.band_powers(point - d)) / 2e-3
            for d in 1e-3 * np.eye(2)
        ]
    )
    fisher = slopes @ np.linalg.solve(like.survey.covariance, slopes.T)
    info["likelihood"][GAUSSIAN]["data"] = like.band_powers(point)
    np.testing.assert_allclose(fit(info).covariance, np.linalg.inv(fisher), rtol=0.1)


def test_plain_camb_and_none_of_our_likelihoods(packages):
    params = {
        "omegam": flat(0.1, 0.6, ref=0.3, drop=True),
        "H0": flat(50, 90, ref=68),
        "ombh2": 0.02218,
    }
    params |= {
        "omch2": "lambda omegam, H0, ombh2: omegam * (H0 / 100) ** 2 - ombh2 - 0.00064",
        "rdrag": None,
    }
    info = {
        "theory": {"camb": None},
        "likelihood": {"bao.desi_dr2": None},
        "params": params,
        "packages_path": packages,
    }
    omega_m = fit(info, minos=["omegam"]).parameters["omegam"]
    assert omega_m.value == pytest.approx(0.2975, abs=1e-3)  # DESI's own: 0.2975 +- 0.0086
    assert omega_m.hesse == pytest.approx(0.0086, rel=0.05)
    ends = profile(info, "omegam", points=5, starts=1, workers=1).intervals["omegam"]
    np.testing.assert_allclose(ends, [omega_m.lower, omega_m.upper], atol=1e-4)
