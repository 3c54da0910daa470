"""Forecasts of xi+/- and COSEBIs, and every command on what they make."""

import functools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyccl as ccl
import pytest
import yaml
from helpers import COSMOLOGY, GAUSSIAN, QUICK_CAMB, Z, amplitude_input, bump
from scipy import special, stats

import cobaya_copula_wl as api
from cobaya_copula_wl import InputError, forecast, plots
from cobaya_copula_wl.cli import main
from cobaya_copula_wl.physics import covariance as model
from cobaya_copula_wl.physics.correlations import ARCMINUTE, windows_of
from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.simulate import forecast_angles
from cobaya_copula_wl.workflows.variants import with_density

XI = {
    "area": 1000,
    "statistics": ["xi_plus", "xi_minus"],
    "theta_min": 4,
    "theta_max": 256,
    "theta_bins": 3,
    "sources": {"z0": 0.5, "alpha": 2, "beta": 1.5, "bins": 2, "sigma_z": 0.05},
    "shape_noise": {"sigma_e": 0.26, "n_gal": [3, 4]},
    "cosmology": COSMOLOGY | QUICK_CAMB,
    "k_max": 3,
}
COSEBIS = XI | {"statistics": "cosebis", "theta_bins": None, "cosebi_modes": 2}
ALL = XI | {"statistics": ["cosebis", "xi_plus", "xi_minus", "cl"], "cosebi_modes": 2}
ALL |= {"bands": [100, 300, 600], "cuts": [{"statistic": "xi_minus", "theta_min": 16}]}


@functools.cache
def every_statistic():
    return forecast(ALL)


def input_of(survey=None, params=None, **options):
    return amplitude_input(survey or every_statistic(), GAUSSIAN, params, k_max=3, **options)


def test_rows_run_by_statistic_pair_and_scale_with_the_noise_of_their_own_bins():
    survey = every_statistic()
    rows = survey.rows
    assert rows.statistic.tolist() == np.repeat(ALL["statistics"], [6, 9, 9, 6]).tolist()
    minus = rows.statistic == "xi_minus"
    np.testing.assert_allclose(rows.centre[minus], [8, 32, 128] * 3)
    assert (rows.bin1 + rows.bin2)[minus].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert np.flatnonzero(~survey.kept).tolist() == [15, 18, 21]
    # The variance of xi- at small angles is mostly that of its pairs' shapes.
    pairs = 1000 * 3600 * np.pi * (16**2 - 4**2) * np.array([9 / 2, 12, 16 / 2])
    excess = survey.covariance.diagonal()[~survey.kept] * pairs / (2 * 0.26**4)
    assert 1 < excess[0] < excess[1] < excess[2] < 2.5


def test_band_powers_beside_other_statistics_are_those_of_a_forecast_of_them_alone():
    unused = dict.fromkeys(("theta_min", "theta_max", "theta_bins", "statistics"))
    alone = forecast(XI | unused | {"bands": ALL["bands"], "field": "shear"})
    joint, own = every_statistic(), every_statistic().rows.is_band
    np.testing.assert_allclose(joint.value[own], alone.value, rtol=1e-3)
    np.testing.assert_allclose(joint.noise[own], alone.noise)
    # One squares the band's mean power, and the other averages the square.
    sigma = np.sqrt(alone.covariance.diagonal())
    gap = (joint.covariance[np.ix_(own, own)] - alone.covariance) / np.outer(sigma, sigma)
    assert np.abs(gap).max() < 0.15


def test_the_halo_terms_of_xi_match_pyccls_projection(monkeypatch):
    cosmo, sources = ccl.CosmologyVanillaLCDM(transfer_function="bbks"), bump(0.8)
    theta, first = np.array([10.0, 40]), np.zeros(2, int)
    names = ("xi_plus", "xi_minus")
    rows = Rows.joined([Rows.of_correlation(x, first, first, theta) for x in names])
    windows = windows_of(rows, Windows.empty(4), "flat", "centre")
    table = Sources(Z, sources[None])
    monkeypatch.setattr(model, "_SCALE_FACTORS", 8)
    one_halo, response = model._trispectra(ccl, cosmo, 1 / (1 + table.z_max))
    monkeypatch.setattr(model, "_trispectra", lambda *_: (one_halo, response))
    ours = model.windowed_halo_covariance(cosmo, table, windows, 1000)[0, :, 0]

    nodes, tracer = np.geomspace(1, 1e5, 40), ccl.WeakLensingTracer(cosmo, dndz=(Z, sources))
    options = {"ell": nodes, "fsky": 1000 / model.FULL_SKY_DEG2, "integration_method": "spline"}
    terms = ccl.angular_cl_cov_cNG(cosmo, tracer, tracer, t_of_kk_a=one_halo, **options)
    terms += ccl.angular_cl_cov_SSC(cosmo, tracer, tracer, t_of_kk_a=response, **options)
    ell = np.arange(2, 1e5)
    bessel = special.jv([[0], [0], [4], [4]], np.outer(rows.centre * ARCMINUTE, ell))
    bessel *= ell / (2 * np.pi) * np.exp(-((ell / 5e4) ** 4))
    to_xi = bessel @ model.spline_matrix(np.log(nodes), np.log(ell))
    np.testing.assert_allclose(ours, to_xi @ terms @ to_xi.T, rtol=0.03)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (XI | {"statistics": None}, "theta_min has no effect unless `statistics` has xi_plus"),
        (XI | {"statistics": ["xi_plus", "gamma_t"]}, "gamma_t is not modelled"),
        (XI | {"statistics": ["xi_plus", "cl"]}, "cl needs the key 'bands'"),
        (XI | {"theta_bins": None}, "xi_plus needs the key 'theta_bins'"),
        (XI | {"theta_bins": [1, 2, 4]}, "theta_max has no effect"),
        (XI | {"theta_bins": 10**9}, "angular bins are more than the limit of 100"),
        (XI | {"theta_bins": 100, "theta_max": 8}, "at least 2% wide"),
        (XI | {"theta_max": 2}, "angles must rise"),
        (XI | {"theta_min": 0.001}, "takes them in arcminutes, from 0.05 to 1200"),
        (XI | {"area": 9}, "only 180 arcmin wide"),
        (XI | {"shape_noise": 0}, "need shape noise in every bin"),
        (XI | {"field": "convergence"}, "band powers only, not xi_plus or xi_minus"),
        (XI | {"patch_area": 25}, "`patch_area` takes band powers only"),
        (XI | {"cuts": [{"statistic": "cosebis", "n_max": 5}]}, "names no row"),
        (XI | {"cuts": [{"theta_max": 0}]}, "cuts leave no"),
        (COSEBIS | {"modes": "lattice"}, "band powers only, not cosebis"),
        (COSEBIS | {"cosebi_modes": 41}, "more than the limit of 40"),
        (COSEBIS | {"theta_max": 5}, "at least 2 theta_min"),
        (COSEBIS | {"sky": "flat"}, "sky has no effect"),
        (ALL | {"bands": [100, 101]}, "a band must be at least 2% wide"),
        (ALL | {"bands": {"ell_min": 2, "ell_max": 1e5, "number": 300}}, "limit of 300"),
        (
            XI | {"sources": [1] * 50, "shape_noise": {"sigma_e": 1, "n_gal": 1}, "theta_bins": 20},
            "51,000 data points are more than the limit",
        ),
    ],
)
def test_a_bad_recipe_is_refused_before_camb_runs(recipe, message, monkeypatch):
    monkeypatch.delattr(forecast_angles, "camb_model")
    with pytest.raises(InputError, match=message):
        forecast(recipe)


def test_check_sums_up_each_statistic():
    survey = every_statistic()
    sigma, is_mode = np.sqrt(survey.covariance.diagonal()), survey.rows.statistic == "cosebis"
    shifted = replace(survey, value=survey.value + sigma * is_mode)
    info = input_of(shifted, statistics=["xi_minus", "cosebis"])
    (summary,) = api.check(info).surveys.values()
    kept = [(x.centre, x.kept) for x in summary.scales if x.statistic == "xi_minus"]
    np.testing.assert_allclose(kept, [(8, 0), (32, 3), (128, 3)])
    assert summary.statistics["xi_minus"].chi2 < 1e-3
    modes, inverse = summary.statistics["cosebis"], np.linalg.inv(survey.covariance[:6, :6])
    assert modes.chi2 == pytest.approx(sigma[:6] @ inverse @ sigma[:6], rel=0.02)
    assert modes.p_value == pytest.approx(stats.chi2.sf(modes.chi2, 6))
    assert modes.signal_to_noise**2 == pytest.approx(
        survey.value[:6] @ inverse @ survey.value[:6], rel=1e-3
    )
    text = str(summary)
    assert "xi_plus kept: 0 of 9\nxi_minus kept: 6 of 9" in text
    assert "for 12 points" in text
    assert "modes" not in text


def test_mocks_have_the_systematics_and_the_covariance():
    survey = every_statistic()
    mocks = api.mock(input_of(params={"wl_m": 0.1, "wl_c": 2e-3}), size=4000)
    is_plus = mocks.rows.statistic == "xi_plus"
    expected = 1.1**2 * survey.value[survey.kept] + 4e-6 * is_plus
    white = np.linalg.solve(np.linalg.cholesky(survey.kept_covariance), (mocks.values - expected).T)
    assert np.abs(white.mean(axis=1)).max() < 0.08
    np.testing.assert_allclose(np.cov(white), np.eye(len(white)), atol=0.08)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (lambda x: api.mock(x, "lognormal-maps"), "drawing from lognormal-maps takes"),
        (lambda x: api.coverage(x, draw_from="gaussian-maps"), "drawing from gaussian-maps takes"),
        (lambda x: api.compare(x, "out", True), "the paper's convention takes"),
    ],
)
def test_what_needs_band_powers_is_refused_by_name_before_any_work(command, message, real_runs):
    info = input_of(statistics=["xi_plus", "cosebis"])
    real_runs.clear()
    with pytest.raises(InputError, match=f"{message} band powers only, not cosebis or xi_plus"):
        command(info)
    assert not real_runs
    assert not Path("out").exists()


@pytest.mark.parametrize("statistics", ["cl", "xi_minus", ["xi_plus", "xi_minus"], "all"])
def test_mocks_from_the_copula_have_the_covariance(statistics):
    survey = every_statistic()
    mocks = api.mock(input_of(statistics=statistics), "copula", size=3000)
    own = survey.kept & (np.isin(survey.rows.statistic, statistics) | (statistics == "all"))
    factor = np.linalg.cholesky(survey.covariance[np.ix_(own, own)])
    white = np.linalg.solve(factor, (mocks.values - survey.value[own]).T)
    assert np.abs(white.mean(axis=1)).max() < 0.08
    np.testing.assert_allclose(np.cov(white), np.eye(len(white)), atol=0.12)


def test_the_copula_of_xi_covers_away_from_the_fiducial():
    info = input_of(statistics=["xi_plus", "xi_minus"])
    options = {"toys": 300, "level": 0.68, "workers": 1, "draw_from": "copula", "at": {"wl_m": 0.3}}
    fixed = api.coverage(info, **options).parameters["wl_m"].coverage
    result = api.coverage(with_density(info, "copula"), **options)
    assert result.failed == 0
    assert result.parameters["wl_m"].coverage == pytest.approx(0.68, abs=0.08)
    assert fixed < result.parameters["wl_m"].coverage - 0.1


def test_toys_of_any_statistic_cover():
    result = api.coverage(input_of(), toys=200, level=0.68, workers=1)
    assert result.failed == 0
    assert result.parameters["wl_m"].coverage == pytest.approx(0.68, abs=0.1)
    assert np.mean(result.toy_chi2) == pytest.approx(27 - 1, abs=1.5)


def test_each_statistic_is_drawn_on_its_own_axes():
    survey = every_statistic()
    figure = plots.spectra(survey, {"Model": survey.value[survey.kept]})
    expected = [
        ("Mode", "E_n", "linear", [1, 2], 1e10 * survey.value[:2]),
        ("arcmin", r"\xi_+", "log", [8, 32, 128], 1e4 * survey.value[6:9] * [8, 32, 128]),
        ("arcmin", r"\xi_-", "log", [32, 128], 1e4 * survey.value[16:18] * [32, 128]),
    ]
    assert len(figure.subfigs) == 4
    for part, (x_label, y_label, scale, x, y) in zip(figure.subfigs, expected):
        first = part.axes[0]
        assert x_label in part.axes[-1].get_xlabel()
        assert y_label in first.get_ylabel()
        assert first.get_xscale() == scale
        np.testing.assert_allclose(first.lines[-1].get_data(), [x, y])


@pytest.mark.parametrize("path", ["survey/survey.yaml", "survey.sacc"])
def test_a_saved_forecast_gives_a_mock_that_is_fitted(path):
    api.save_survey(every_statistic(), path)
    Path("run.yaml").write_text(yaml.safe_dump(input_of(path)))
    assert main(["mock", "run.yaml", "mock.txt", "--from", "noiseless", "--at", "wl_m=0.2"]) == 0
    Path("run.yaml").write_text(
        yaml.safe_dump(input_of(path, data="mock.txt", statistics="xi_minus"))
    )
    words = ["fit", "run.yaml", "--starts", "1", "--json", "fit.json", "--plot-data", "data.png"]
    assert main(words) == 0
    found = json.loads(Path("fit.json").read_text())["parameters"]["wl_m"]["value"]
    assert found == pytest.approx(0.2, abs=1e-3)
    assert Path("data.png").exists()


def test_calibrate_takes_realisations_of_xi_and_cosebis_but_no_maps(capsys):
    survey = every_statistic()
    api.save_survey(survey, "survey")
    info = input_of("survey/survey.yaml", statistics=["xi_plus", "xi_minus", "cosebis"])
    Path("run.yaml").write_text(yaml.safe_dump(info))
    assert main(["mock", "run.yaml", "data.txt"]) == 0
    assert main(["mock", "run.yaml", "sims.npy", "--size", "500", "--seed", "1"]) == 0
    given = ["sims.npy", "data.txt", "survey/survey_sources.txt"]
    assert main(["calibrate", given[0], "--data", given[1], "--sources", given[2], "-o", "c"]) == 0
    assert "500 realisations of 21 data points" in capsys.readouterr().out
    ours, own = api.load_survey("c"), survey.kept & ~survey.rows.is_band
    assert ours.kept.all()
    np.testing.assert_allclose(ours.rows.low, survey.rows.low[own])
    np.testing.assert_allclose(ours.covariance.diagonal(), survey.covariance.diagonal()[own], 0.2)
    for options, message in (
        ({"side": 5}, "from maps takes band powers only, not cosebis or xi_plus or xi_minus"),
        ({"units": "dl"}, "`--units dl` takes band powers only"),
        ({"noise": 1e-9}, "the noise given has no effect"),
    ):
        with pytest.raises(InputError, match=message):
            api.calibrate(*given, **options)
