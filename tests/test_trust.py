"""FastCAMB gives no value where it was never checked."""

import numpy as np
import pytest
from cobaya import load_samples, run
from cobaya.output import get_output
from cobaya.sampler import get_sampler
from helpers import COPULA, FAST, quick_paper
from surrogates import TWO_FREE, background, build, flat, grid, near, with_plain_camb

from cobaya_copula_wl import coverage, fit, profile

FAR = [{"Omega_dm": 0.6, "logA": 4.5}, {"Omega_dm": 0.05, "logA": 1.0}]


def sharp(**params):
    """A small posterior in a wide prior, far from which the surrogate is useless."""
    return background(near([1890, 5200], 0.002), TWO_FREE | {"omegam": None} | params)


def assert_rows_are_true(rows, info):
    exact = build(with_plain_camb(info))
    true = [exact.logposterior(x) for x in rows[exact.prior.params].to_numpy()]
    true_chi2 = np.array([-2 * result.loglike for result in true])
    np.testing.assert_allclose(rows["chi2"], true_chi2, atol=0.1, rtol=0.02)
    np.testing.assert_allclose(rows["omegam"], [result.derived[0] for result in true], rtol=2e-3)


@pytest.mark.usefixtures("trained_paper")
def test_predictions_far_from_the_posterior_are_cambs():
    fast, exact = build(quick_paper()), build(with_plain_camb(quick_paper()))
    ours, theirs = (model.likelihood[COPULA] for model in (fast, exact))
    for point in FAR:
        with fast.theory[FAST].guessing():  # which must leave nothing in Cobaya's caches
            guess = ours.band_powers(point)
        true = theirs.band_powers(point)
        assert np.abs(guess / true - 1).max() > 0.02
        assert fast.logpost(point) == pytest.approx(exact.logpost(point), rel=1e-6)
        np.testing.assert_allclose(ours.band_powers(point), true, rtol=1e-6)
        np.testing.assert_allclose(ours.angular_spectra([500]), theirs.angular_spectra([500]), 1e-6)


@pytest.mark.usefixtures("trained_paper")
def test_every_prediction_in_the_papers_prior_is_accurate(real_runs):
    fast, exact = build(quick_paper()), build(with_plain_camb(quick_paper()))
    points = [[x, y] for x in (0.03, 0.12, 0.4, 0.9) for y in np.linspace(-1, 7, 17)]
    real_runs.clear()
    ours = [fast.likelihood[COPULA].band_powers(point) for point in points]
    assert 10 < len(real_runs) < len(points) - 3  # both kinds of point are among them
    np.testing.assert_allclose(
        ours, [exact.likelihood[COPULA].band_powers(x) for x in points], 5e-3
    )


@pytest.mark.usefixtures("trained_paper")
def test_evaluate_at_a_far_point():
    info = quick_paper() | {"output": None, "sampler": {"evaluate": {"override": FAR[1]}}}
    row = run(info, debug=40)[1].products()["sample"].data.iloc[0]
    true = build(with_plain_camb(quick_paper())).logposterior(FAR[1], as_dict=True)
    assert row["minuslogpost"] == pytest.approx(-true["logpost"], rel=1e-6)
    assert row["sigma8"] == pytest.approx(true["derived"]["sigma8"], rel=1e-6)


@pytest.mark.usefixtures("trained_paper")
def test_the_power_spectrum_outside_a_likelihood_is_cambs(real_runs):
    fast, exact = build(quick_paper()), build(with_plain_camb(quick_paper()))
    point = fast.theory[FAST].draws[0]
    real_runs.clear()
    before = fast.logpost(point), fast.likelihood[COPULA].band_powers()
    assert not real_runs
    ours = fast.provider.get_Pk_grid()[2], fast.theory[FAST].get_Pk_interpolator().P(0.5, 1.0)
    assert len(real_runs) == 1
    exact.logpost(point)
    np.testing.assert_allclose(ours[0], exact.provider.get_Pk_grid()[2], rtol=1e-6)
    assert ours[1] == pytest.approx(
        exact.theory["camb"].get_Pk_interpolator().P(0.5, 1.0), rel=1e-6
    )
    np.testing.assert_array_equal(fast.likelihood[COPULA].band_powers(), before[1])


def test_both_windows_of_a_prior_are_learnt(real_runs):
    windows = "lambda H0: 0 if 49.5 < H0 < 50.5 or 89.5 < H0 < 90.5 else -np.inf"
    info = background(
        lambda chi: -0.5 * (chi[1] / 5200 - 1) ** 2 / 1e-4, TWO_FREE | {"omegam": None}
    )
    info["params"]["H0"] = flat(40, 100, 50)
    info["prior"] = {"windows": windows}
    fast, exact = build(info), build(with_plain_camb(info))
    for hubble in (50, 90):
        densities = np.linspace(0.02, 0.4, 200)
        best = densities[np.argmax([exact.logpost([hubble, x]) for x in densities])]
        true = exact.logposterior([hubble, best])
        real_runs.clear()
        ours = fast.logposterior([hubble, best])
        assert not real_runs
        assert ours.logpost == pytest.approx(true.logpost, abs=0.02)
        assert ours.derived[0] == pytest.approx(true.derived[0], rel=1e-3)


@pytest.mark.parametrize("drag", [False, True])
def test_a_chain_that_starts_far_away_is_cheap_and_true(real_runs, drag):
    info = sharp(H0=flat(40, 100, 45), omch2=flat(0.01, 0.5, 0.4), a=flat(-5, 5, 0))
    info["likelihood"]["fast"] = {"external": lambda a: -(a**2), "speed": 1e6}
    build(info)
    real_runs.clear()
    mcmc = {"max_samples": 300, "seed": 1, "proposal_scale": 8, "drag": drag, "max_tries": 1e6}
    mcmc |= {"covmat": np.diag([0.3, 0.002, 1]) ** 2, "covmat_params": ["H0", "omch2", "a"]}
    mcmc["blocking"] = [[1, ["H0", "omch2"]], [4, ["a"]]] if drag else None
    _, sampler = run(info | {"sampler": {"mcmc": mcmc}}, debug=40)
    assert sampler.drag == drag
    assert len(real_runs) < 0.01 * sampler.n_steps_raw
    assert_rows_are_true(sampler.samples().data, info)
    # Afterwards the model is the user's again.
    far = [98, 0.45, 0]
    assert sampler.model.logpost(far) == build(with_plain_camb(info)).logpost(far)


def test_a_hot_chain_is_true_wherever_it_goes():
    info = sharp()
    mcmc = {"max_samples": 300, "seed": 1, "temperature": 400}
    run(info | {"sampler": {"mcmc": mcmc}, "output": "hot"}, debug=40)
    rows = load_samples("hot", combined=True).data
    assert rows["chi2"].max() > 1000
    assert_rows_are_true(rows, info)


def test_a_chain_follows_data_that_were_replaced_after_training():
    centre = np.array([1890.0, 5200.0])
    info = background(near(centre, 0.005), TWO_FREE | {"omegam": None})
    model = build(info)
    centre[:] = [2150, 5200]
    sampler = get_sampler(
        {
            "mcmc": {
                "max_samples": 150,
                "seed": 1,
                "covmat": np.diag([4, 1e-4]),
                "covmat_params": ["H0", "omch2"],
                "max_tries": 1e4,
            }
        },
        model,
        get_output(prefix=None),
    )
    sampler.run()
    rows = sampler.samples().data
    assert rows["chi2"].iloc[-1] < 20
    assert_rows_are_true(rows, info)


def test_a_fit_that_is_fixed_far_from_the_posterior(real_runs):
    info = sharp(H0={"prior": {"dist": "norm", "loc": 70, "scale": 0.3}})
    build(info)
    real_runs.clear()
    ours = fit(info, ["omch2"], fix={"H0": 45})
    assert len(real_runs) > 5
    theirs = fit(with_plain_camb(info), ["omch2"], fix={"H0": 45})
    omch2 = ours.parameters["omch2"].value
    assert ours.derived["omegam"].value == pytest.approx((omch2 + 0.02264) / 0.45**2, rel=1e-4)
    assert ours.minus_2_ln_l == pytest.approx(theirs.minus_2_ln_l, abs=0.01)
    for key in ("value", "hesse", "lower", "upper"):
        expected = getattr(theirs.parameters["omch2"], key)
        assert getattr(ours.parameters["omch2"], key) == pytest.approx(expected, rel=2e-3)


@pytest.mark.usefixtures("trained_paper")
def test_the_papers_ridge_is_checked_to_its_tip():
    model = build(quick_paper())
    camb = model.theory[FAST]
    points = grid(np.geomspace(0.002, 1, 50), np.linspace(-2.5, 8, 120))
    with camb.guessing():
        chi2 = -2 * np.array([model.logpost(point) for point in points])
    inside = points[chi2 < chi2.min() + 15]
    assert inside[:, 0].min() < 0.03
    assert max(map(camb.doubt, inside)) < 1


def test_a_prior_that_has_opened_inside_a_function_is_trained_again(empty_cache):
    def up_to(wall):
        info = background(lambda chi: -0.5 * (chi[1] / 5200 - 1) ** 2 / 1e-4, TWO_FREE)
        info["params"]["H0"] = flat(40, 100, 50)
        return info | {"prior": {"wall": lambda H0: 0 if 49 < H0 < wall else -np.inf}}

    build(up_to(51))
    opened = build(up_to(95))
    densities = np.linspace(0.02, 0.4, 200)
    with opened.theory[FAST].guessing():
        best = densities[np.argmax([opened.logpost([85, x]) for x in densities])]
    assert opened.theory[FAST].doubt([85, best]) < 1


@pytest.mark.usefixtures("trained_paper")
def test_a_profile_is_accurate_over_any_range_and_cheap_over_its_own(real_runs):
    info = sharp()
    options = {"points": 7, "ranges": [(45, 95)], "conditional": True, "workers": 1}
    ours, theirs = (profile(x, "H0", **options) for x in (info, with_plain_camb(info)))
    assert theirs.rise.max() > 1000
    np.testing.assert_allclose(ours.rise, theirs.rise, rtol=1e-3, atol=0.05)
    np.testing.assert_allclose(ours.conditional, theirs.conditional, rtol=0.02, atol=0.1)

    build(quick_paper())
    real_runs.clear()
    grid = profile(quick_paper(), ["Omega_dm", "logA"], workers=1)
    assert len(real_runs) < 10
    assert np.isinf(grid.rise).any()
    exact = build(with_plain_camb(quick_paper()))
    row = -2 * np.array([exact.logpost([grid.axes[0][5], y]) for y in grid.axes[1]])
    row += 2 * exact.logpost(grid.best)
    known = np.isfinite(grid.rise[5])
    np.testing.assert_allclose(grid.rise[5][known], row[known], rtol=0.02, atol=0.1)
    assert row[~known].min() > 25


@pytest.mark.usefixtures("trained_paper")
def test_toys_have_the_true_value_of_a_far_truth():
    at = {"Omega_dm": 0.228, "logA": 3.827}
    result = coverage(quick_paper(), 4, at=at, names=["S8"], workers=1)
    true = build(with_plain_camb(quick_paper())).logposterior(at, as_dict=True)["derived"]["S8"]
    assert result.parameters["S8"].truth == pytest.approx(true, rel=1e-4)


def test_a_wall_is_followed_behind_the_surrogate():
    info = sharp() | {
        "prior": {"wall": "lambda H0, omch2: 0 if H0 + 200 * omch2 < 93.9 else -np.inf"}
    }
    info["params"]["H0"]["ref"] = 69
    ours, theirs = (
        fit(x, ["H0"], level=0.95).parameters["H0"] for x in (info, with_plain_camb(info))
    )
    assert (ours.lower, ours.upper) == pytest.approx((theirs.lower, theirs.upper), abs=0.02)
