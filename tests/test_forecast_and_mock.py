"""Forecasts of any cosmology and size, and what mocks refuse."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import camb
import numpy as np
import pyccl as ccl
import pytest
from helpers import (
    AS_SHIPPED,
    COSMOLOGY,
    GAUSSIAN,
    QUICK_CAMB,
    amplitude_input,
    three_bins,
    write_survey,
)

from cobaya_copula_wl import InputError, forecast, load_survey, mock
from cobaya_copula_wl.physics import covariance as model
from cobaya_copula_wl.physics.sources import Sources, smail_sources
from cobaya_copula_wl.shipped import shipped
from cobaya_copula_wl.simulate.ccl_cosmology import ccl_cosmology

RECIPE = {"area": 100, "bands": [100, 300, 1000], "sources": 1.0, "shape_noise": 0}
AREA = 2e-3 * model.FULL_SKY_DEG2  # of `three_bins`


def test_a_forecast_with_crossing_dark_energy_has_pyccls_own_halo_terms():
    energy = {"w": -0.75, "wa": -0.86, "dark_energy_model": "ppf"}
    survey = forecast(RECIPE | {"cosmology": COSMOLOGY | QUICK_CAMB | energy})
    told = {"dark_energy_model": "ppf", "AccuracyTarget": camb.config.AccuracyTarget}
    densities = {"Omega_c": 0.12 / 0.49, "Omega_b": 0.022 / 0.49, "h": 0.7}
    theirs = ccl.Cosmology(
        **densities, n_s=0.96, A_s=2.1e-9, w0=-0.75, wa=-0.86, extra_parameters={"camb": told}
    )
    ell = survey.windows.weights @ survey.windows.ell
    expected = model.halo_model_covariance(theirs, survey.sources, ell, 100)
    assert survey.covariance[0, 1] == pytest.approx(expected[0, 0, 0, 1], rel=0.01)


def test_the_whole_sky_keeps_its_super_sample_term():
    cosmo, plane, ell = (
        ccl.CosmologyVanillaLCDM(transfer_function="bbks"),
        Sources(np.ones(1)),
        np.array([300.0, 2000]),
    )
    whole, nearly = (model.halo_model_covariance(cosmo, plane, ell, x) for x in (41_253, 41_252.9))
    np.testing.assert_allclose(whole, nearly, rtol=0.01)


def test_the_recipe_of_a_survey_in_patches_still_gives_the_shipped_one():
    ours, stored = (
        forecast(shipped("sato2010_2000deg2/recipe.yaml")),
        load_survey("sato2010_2000deg2"),
    )
    np.testing.assert_allclose(ours.value, stored.value, rtol=AS_SHIPPED)
    np.testing.assert_allclose(ours.covariance, stored.covariance, rtol=8e-4 + 2 * AS_SHIPPED)


def test_pyccl_follows_options_that_it_has_no_names_for():
    given = COSMOLOGY | {"nrun": -0.1, "nnu": 4.5, "TCMB": 2.9, "omk": 0.1, "lAccuracyBoost": 0.5}
    ours = ccl_cosmology(given)
    results = camb.get_results(camb.set_params(**given, redshifts=[1], kmax=3, WantCls=False))
    k, _, power = results.get_linear_matter_power_spectrum(hubble_units=False, k_hunit=False)
    used = (k > 1e-2) & (k < 2)
    np.testing.assert_allclose(ours.linear_matter_power(k[used], 0.5), power[0, used], rtol=3e-3)
    distance = 2 * results.angular_diameter_distance(1)
    assert ours.comoving_angular_distance(0.5) == pytest.approx(distance, rel=1e-4)


@pytest.fixture
def power_laws(monkeypatch):
    """A cheap cosmology, with power laws in place of the halo model."""

    def trispectrum(k, a):
        return np.outer(1 / k, 1 / k)

    monkeypatch.setattr(model, "_trispectra", lambda *_: (trispectrum, lambda k, a: 0))
    monkeypatch.setattr(ccl, "sigma2_B_disc", lambda _, a_arr, fsky: 0 * a_arr)
    return ccl.Cosmology(Omega_c=0.25, Omega_b=0.05, Omega_k=0.3, h=0.7, n_s=0.96, sigma8=0.8)


def test_the_halo_terms_use_transverse_distances_for_any_number_of_bands(power_laws):
    ell, plane = np.geomspace(10, 5000, 300), Sources(np.array([2.0]))
    ours = model.halo_model_covariance(power_laws, plane, ell, model.FULL_SKY_DEG2 / (4 * np.pi))
    root = np.sqrt(0.3) * 70 / 299792.458
    last = power_laws.comoving_radial_distance(1 / 3)
    chi = np.linspace(0, last, 2001)
    # W / f_K, in which the powers of f_K of this trispectrum cancel.
    kernel = (
        np.sinh(root * (last - chi)) / np.sinh(root * last) / power_laws.scale_factor_of_chi(chi)
    )
    integral = np.trapezoid((1.5 * 0.3 * (70 / 299792.458) ** 2 * kernel) ** 4, chi)
    np.testing.assert_allclose(ours[0, :, 0], integral / np.outer(ell + 0.5, ell + 0.5), rtol=2e-3)


@pytest.mark.parametrize(("bins", "bands"), [(12, 30), (1, 2400)])
def test_a_covariance_is_built_with_no_second_copy(power_laws, bins, bands):
    sources, ell = Sources(np.linspace(0.5, 2, bins)), np.geomspace(10, 5000, bands)
    tracemalloc.start()
    covariance = model.halo_model_covariance(power_laws, sources, ell, 100)
    model.add_gaussian_covariance(covariance, np.ones(covariance.shape[:2]), ell)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.8 * covariance.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_forecast_that_cannot_fit_in_memory_is_refused_before_camb_runs():
    recipe = RECIPE | {"bands": {"ell_min": 100, "ell_max": 3000, "number": 19}}
    recipe |= {"sources": np.linspace(0.3, 2, 50).tolist(), "cosmology": COSMOLOGY | {"bogus": 1}}
    code = "import resource; resource.setrlimit(resource.RLIMIT_AS, (3_500_000_000,) * 2)\n"
    code += f"from cobaya_copula_wl import forecast; forecast({recipe})"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "InputError: a forecast of 50 bins by 19 bands (24,225 band powers)" in result.stderr
    assert "GB of memory" in result.stderr


def test_a_recipe_cannot_switch_off_the_nonlinear_spectrum_unseen():
    with pytest.raises(InputError, match="nonlinear has no effect"):
        forecast(RECIPE | {"cosmology": COSMOLOGY | {"nonlinear": False}})


def test_the_log_says_when_z_max_cuts_a_smail_distribution(caplog):
    with caplog.at_level("INFO"):
        smail_sources(0.5, 2, 1.5)
        smail_sources(1, 2, 1)
    (message,) = caplog.messages
    assert f"cuts {np.exp(-3.5) * (1 + 3.5 + 3.5**2 / 2):.0%} of it" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 10**9}, "1,000,000,000 mocks are more than the limit of 1,000,000"),
        ({"area": 100}, "`area` is the size of simulated maps"),
        ({"area": 100, "draw_from": "noiseless"}, "`area` is the size of simulated maps"),
        ({"area": 0, "draw_from": "gaussian-maps"}, "area must be positive"),
    ],
)
def test_mock_refuses_what_it_cannot_honour(options, message):
    with pytest.raises(InputError, match=message):
        mock(amplitude_input(write_survey("a", area=AREA)), **options)


def test_in_maps_a_cross_spectrum_keeps_the_noise_of_autos_that_are_cut():
    survey = load_survey(write_survey("a", area=AREA))
    crosses = ~survey.rows.is_auto
    info = amplitude_input(replace(survey, kept=crosses), GAUSSIAN)
    values = mock(info, "gaussian-maps", size=400).values
    expected = np.sqrt(survey.covariance.diagonal()[crosses])
    np.testing.assert_allclose(values.std(axis=0), expected, rtol=0.15)

    columns, covariance, _ = three_bins()
    columns = {name: column[crosses] for name, column in columns.items()}
    unlisted = write_survey("b", columns, covariance[np.ix_(crosses, crosses)], area=AREA)
    with pytest.raises(InputError, match=r"noise of both bins of row 1 \(bins 1 x 2"):
        mock(amplitude_input(unlisted, GAUSSIAN), "gaussian-maps")


def test_log_normal_maps_that_would_have_a_biased_mean_are_refused():
    """Strong alignments anticorrelate two bins by more than log-normal fields can."""
    info = amplitude_input(write_survey("a", area=AREA), GAUSSIAN, {"wl_A_IA": 40})
    with pytest.raises(InputError, match=r"no log-normal maps .* would be off by .* gaussian-maps"):
        mock(info, "lognormal-maps")
