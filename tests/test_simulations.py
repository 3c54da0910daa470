"""Surveys from realisations, maps and recipes, and mock data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyccl as ccl
import pytest
from astropy.io import fits
from cobaya.yaml import yaml_dump_file
from helpers import COSMOLOGY, GAUSSIAN, QUICK_CAMB, amplitude_input, many, three_bins, write_survey
from scipy import stats

from cobaya_copula_wl import InputError, calibrate, forecast, load_survey, mock
from cobaya_copula_wl.cli import main
from cobaya_copula_wl.likelihoods.densities import copula_density
from cobaya_copula_wl.maps.flat import FlatSky
from cobaya_copula_wl.physics.covariance import FULL_SKY_DEG2, halo_model_covariance
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.stats.densities import Gaussian
from cobaya_copula_wl.stats.normal import FiniteSample, Normal

BANDS = {"ell_min": 150, "ell_max": 1200, "number": 3}


@pytest.fixture(scope="module")
def nbody(shared):
    """Band edges, and noiseless C_ell at z_s = 1 by seed, patch and band."""
    file = np.load(shared / "nbody" / "bigbox.npz")
    return file["ell_edges"], file["dl"][1, 0] * 2 * np.pi / (file["ell"] * (file["ell"] + 1))


def save_bands(path, edges, value):
    np.savetxt(path, np.c_[edges[:-1], edges[1:], value], header="ell_min ell_max value")
    return path


def test_copulas_beat_the_gaussian_on_n_body_patches(nbody):
    edges, power = nbody
    training, test = power[0::2].reshape(-1, 8), power[1::2].reshape(-1, 8)
    np.save("training.npy", training)
    survey = calibrate("training.npy", save_bands("data.txt", edges, test[0]), 1.0, 0).survey
    normal = stats.multivariate_normal(1e9 * training.mean(axis=0), np.cov(1e9 * training.T))
    gaussian = normal.logpdf(1e9 * test).mean() + 8 * np.log(1e9)
    for marginal, least in (("gamma", 0.06), ("lognormal", 0.07)):
        density = copula_density(replace(survey, finite_sample=None), marginal)
        gain = np.mean([density.given(row)(survey.fiducial)[0] for row in test]) - gaussian
        print(marginal, gain)
        assert gain > least


def test_intervals_cover_on_n_body_patches_with_few_galaxies(shared, nbody):
    """The seeds share much of their shape noise, so each is tested against all the others."""
    file = np.load(shared / "nbody" / "bigbox.npz")
    power = file["dl"][1, 1] * 2 * np.pi / (file["ell"] * (file["ell"] + 1))
    data, noise = (
        save_bands("data.txt", nbody[0], nbody[1][0, 0]),
        {"sigma_e": 0.26, "n_gal": 7},
    )
    np.save("all.npy", power.reshape(-1, 8))
    whole = calibrate("all.npy", data, 1.0, noise, "included").survey
    by_seed, covered = whole.realisations.reshape(power.shape), []
    for seed, patches in enumerate(by_seed):
        others = np.delete(by_seed, seed, axis=0).reshape(-1, 8)
        mean, sample = others.mean(axis=0), FiniteSample(len(others), 2)
        trained = {"realisations": others, "covariance": np.cov(others.T), "finite_sample": sample}
        density = copula_density(replace(whole, fiducial=mean, **trained))
        for patch in patches:
            evaluate = density.given(patch)
            low, true, high = (-2 * evaluate(np.exp(x) * mean)[0] for x in (-0.1, 0, 0.1))
            # From the truth to the lowest point of the parabola through these three.
            covered.append((high - low) ** 2 / (8 * (high + low - 2 * true)) < 3.84)
    print(np.mean(covered))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


def test_forecast_has_the_errors_of_n_body_patches(nbody):
    edges, power = nbody
    cosmology = {"ombh2": 0.02247, "omch2": 0.11923, "H0": 67.7, "As": 2.10732e-9, "ns": 0.96824}
    recipe = {"area": 100, "bands": edges.tolist(), "sources": 1.0, "shape_noise": 0}
    survey = forecast(recipe | {"cosmology": cosmology | {"mnu": 0} | QUICK_CAMB})
    measured = power.std(axis=(0, 1)) / power.mean(axis=(0, 1))
    ratio = np.sqrt(survey.covariance.diagonal()) / survey.value / measured
    print(ratio)
    np.testing.assert_allclose(ratio, 1, atol=0.15)


def test_the_halo_model_terms_are_projected_as_pyccl_projects_them():
    parameters = {"Omega_c": 0.25, "Omega_b": 0.05, "h": 0.7, "n_s": 0.96, "sigma8": 0.8}
    parameters["transfer_function"] = "eisenstein_hu"
    ell, sky = np.array([200.0, 1500]), 300 / FULL_SKY_DEG2
    ours = halo_model_covariance(
        ccl.Cosmology(**parameters), Sources(np.array([0.6, 1.2])), ell, 300
    )
    cosmo, halos, mass = ccl.Cosmology(**parameters), ccl.halos, {"mass_def": "200m"}
    loose = mass | {"mass_def_strict": False}
    model = halos.HMCalculator(
        mass_function=halos.MassFuncSheth99(**loose),
        halo_bias=halos.HaloBiasSheth99(**loose),
        **mass,
    )
    profile = halos.HaloProfileNFW(concentration=halos.ConcentrationDuffy08(**mass), **mass)
    grid = {"a_arr": np.linspace(0.4, 1, 16), "lk_arr": np.linspace(-8, 6, 120)}
    near, far = (ccl.CMBLensingTracer(cosmo, z_source=z) for z in (0.6, 1.2))
    options = {"ell": ell, "fsky": sky, "tracer3": far, "tracer4": far}
    one_halo = halos.halomod_Tk3D_1h(cosmo, model, profile, use_log=True, **grid)
    theirs = ccl.angular_cl_cov_cNG(cosmo, near, far, t_of_kk_a=one_halo, **options)
    response = halos.halomod_Tk3D_SSC(cosmo, model, profile, **grid)
    theirs += ccl.angular_cl_cov_SSC(cosmo, near, far, t_of_kk_a=response, **options)
    np.testing.assert_allclose(ours[1, :, 2, :], theirs, rtol=0.03)


def test_a_recipe_with_noise_and_smail_sources_counts_modes_by_sky_fraction():
    recipe = {"area": 1000, "bands": [20, 30, 50], "cosmology": COSMOLOGY | QUICK_CAMB}
    recipe |= {"sources": {"z0": 0.5, "alpha": 2, "beta": 1.5, "bins": 2}}
    survey = forecast(recipe | {"shape_noise": {"sigma_e": 0.3, "n_gal": [1, 2]}})
    modes = 1000 / 41253 * np.array([30**2 - 20**2, 50**2 - 30**2])
    total = (survey.value + survey.noise).reshape(3, 2)
    expected = (
        np.array([2 * total[0] ** 2, total[0] * total[2] + total[1] ** 2, 2 * total[2] ** 2])
        / modes
    )
    np.testing.assert_allclose(survey.covariance.diagonal(), expected.ravel(), rtol=0.02)
    assert survey.noise[0] == pytest.approx(2 * survey.noise[-1])
    with pytest.raises(InputError, match="needs the key 'shape_noise'"):
        forecast(recipe)


@pytest.mark.parametrize(("n", "p", "trials"), [(50, 10, 3000), (300, 120, 1200)])
def test_intervals_cover_with_few_realisations(n, p, trials):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(trials):
        covariance = np.cov(rng.standard_normal((p, n)))
        data = 1 + rng.standard_normal(p)
        evaluate = Gaussian(covariance, FiniteSample(n, 2)).given(data)
        weights = np.linalg.solve(covariance, np.ones(p))
        covered += (
            2 * (evaluate(np.full(p, weights @ data / weights.sum()))[0] - evaluate(np.ones(p))[0])
            < 3.84
        )
    print(covered / trials)
    assert 0.92 < covered / trials < 0.97


def test_the_corrected_density_is_scipys_student_t():
    sample, x = FiniteSample(60, 2), np.arange(5.0)
    dof = sample.exponent(5) - 5
    expected = stats.multivariate_t(np.zeros(5), 3 * np.eye(5) * 59 / dof, dof).logpdf(x)
    assert Normal(3 * np.eye(5), sample).evaluate(x)[0] == pytest.approx(expected)


def test_realisations_in_a_survey_file():
    columns, covariance, _ = three_bins()
    clean = np.random.default_rng(0).multivariate_normal(columns["fiducial"], covariance / 4, 200)
    np.save("clean.npy", clean), np.savetxt("noisy.txt", clean + columns["noise"])
    np.save("few.npy", clean[:28])
    first = write_survey("a", realisations="../clean.npy")
    second = write_survey("b", realisations="../noisy.txt", realisations_include_noise=True)
    plain = write_survey("c", realisations="../clean.npy", finite_correction=False)
    estimated = write_survey("d", columns | {"fiducial": clean.mean(axis=0)}, np.cov(clean.T))
    np.testing.assert_allclose(load_survey(second).fiducial, clean.mean(axis=0))
    ln_l = many([first, second]).loglikes([])[0]
    assert ln_l[0] == pytest.approx(ln_l[1], abs=1e-6)
    corrected, uncorrected, by_hand = many([first, plain, estimated], kind=GAUSSIAN).loglikes([])[0]
    assert uncorrected == pytest.approx(by_hand)
    assert abs(corrected - uncorrected) > 1
    with pytest.raises(InputError, match="28 realisations are too few for 24"):
        load_survey(write_survey("e", realisations="../few.npy"))


def gaussian_maps(count, spectrum, pixels=48, side=4.0, seed=0):
    """Made without the package: white noise, filtered with NumPy's FFT."""
    pixel = np.radians(side) / pixels
    k = 2 * np.pi * np.fft.fftfreq(pixels, pixel)
    root = np.sqrt(spectrum(np.hypot(k[:, None], k))) / pixel
    white = np.random.default_rng(seed).standard_normal((count, pixels, pixels))
    return np.fft.ifft2(np.fft.fft2(white) * root).real


def spectrum(ell):
    return 1e-6 / (ell + 100)


@pytest.mark.parametrize("pixels", [48, 45])
def test_the_estimator_recovers_the_spectrum_of_gaussian_maps(pixels):
    maps = gaussian_maps(601, spectrum, pixels)
    np.save("stack.npy", maps[1:]), np.save("data.npy", maps[0])
    result = calibrate("stack.npy", "data.npy", 1.0, 0, side=4, bands=BANDS)
    survey = result.survey
    expected = survey.windows.weights @ spectrum(survey.windows.ell)
    sigma = np.sqrt(survey.covariance.diagonal())
    assert (np.abs(survey.fiducial - expected) < 3.5 * sigma / np.sqrt(600)).all()
    n = np.arange(-20, 21)
    modes = np.histogram(90 * np.hypot(n[:, None], n), np.geomspace(150, 1200, 4))[0]
    np.testing.assert_allclose(sigma / expected, np.sqrt(2 / modes), rtol=0.12)
    assert result.gains["gamma"].value + result.gains["gamma"].swapped > 0


def test_a_ray_traced_map_has_its_known_power(shared):
    folder, edges = shared / "kappa_map", np.geomspace(300, 6000, 6)
    sky = FlatSky(360, 360 * 0.29 / 60, edges[:-1], edges[1:])
    power = sky.band_powers(fits.getdata(folder / "ktng_kappa360v2.fits").astype(float)[None])[0]
    theory = np.load(folder / "ktng_PS_theory.npy")
    expected = sky.windows.weights @ np.exp(np.interp(np.log(sky.windows.ell), *np.log(theory)))
    print(power / expected)
    np.testing.assert_allclose(power / expected, [1.24, 0.80, 1.09, 1.13, 1.00], atol=0.03)


def test_calibrating_a_folder_of_fits_maps_of_two_bins(capsys):
    near, behind = gaussian_maps(41, spectrum), gaussian_maps(41, spectrum, seed=1)
    cubes = np.stack([near, near + behind], axis=1)
    Path("maps").mkdir()
    for i, cube in enumerate(cubes[1:]):
        fits.writeto(f"maps/{i}.fits", cube.astype(np.float32))
    fits.writeto("data.fits", cubes[0] + gaussian_maps(2, lambda ell: 1e-9 + 0 * ell, seed=2))
    words = "calibrate maps --data data.fits --sources 0.5 1 --side 4 -o out".split()
    words += "--bands 150 1200 3 --noise 1e-9".split()
    assert main(words) == 1
    assert "say what the simulations do with the noise" in capsys.readouterr().err
    assert main([*words, "--simulated-noise", "add", "--json", "gains.json"]) == 0
    assert "fits best" in capsys.readouterr().out
    assert json.loads(Path("gains.json").read_text())["realisations"] == 40
    assert Path("out/survey_marginals.png").stat().st_size > 10_000
    survey = load_survey("out")
    expected = survey.windows.weights @ spectrum(survey.windows.ell) * np.repeat([1, 1, 2], 3)
    assert (
        np.abs(survey.fiducial - expected) < 4 * np.sqrt(survey.covariance.diagonal() / 40)
    ).all()
    np.testing.assert_allclose(survey.noise, np.repeat([1e-9, 0, 1e-9], 3))
    assert np.isfinite(many(["out"]).loglike([])[0])


@pytest.mark.parametrize(
    ("maps", "options", "message"),
    [
        (np.zeros((9, 8, 9)), {}, "a map must be N x N"),
        (np.full((9, 48, 48), np.nan), {}, "the mask is empty"),
        (np.ones((9, 16, 16)), {}, "the pixels only 720"),
        (np.ones((9, 48, 48)), {"bands": [100, 120, 500]}, "no mode .* from ell = 100 to 120"),
        (gaussian_maps(6, spectrum), {}, "6 realisations are too few"),
        (np.ones((9, 48, 48)), {"side": None}, "give their side"),
    ],
)
def test_bad_maps_are_refused(maps, options, message):
    np.save("maps.npy", maps), np.save("data.npy", maps[0])
    with pytest.raises(InputError, match=message):
        calibrate("maps.npy", "data.npy", 1.0, 0, **{"side": 4, "bands": BANDS} | options)


@pytest.mark.parametrize("source", ["gaussian", "copula", "gaussian-maps", "lognormal-maps"])
def test_mocks_have_the_prediction_as_their_mean(source):
    columns, covariance, _ = three_bins()
    info = amplitude_input(write_survey("a", area=2e-3 * FULL_SKY_DEG2), GAUSSIAN)
    values = mock(info, source, {"wl_m": 0.0}, size=600, seed=3).values
    sigma = values.std(axis=0)
    assert (np.abs(values.mean(axis=0) - columns["fiducial"]) < 4 * sigma / np.sqrt(600)).all()
    ratio = sigma / np.sqrt(covariance.diagonal())
    if source == "lognormal-maps":  # its bands move together, as a Gaussian field's do not
        assert np.corrcoef(values[:, -2:].T)[0, 1] > 0.15
    else:
        assert abs(np.corrcoef(values[:, -2:].T)[0, 1]) < 0.15
        np.testing.assert_allclose(ratio, 1, atol=0.13)


def test_a_seeded_mock_feeds_the_data_option(capsys):
    info = amplitude_input(write_survey("a"), ell_max=600)
    yaml_dump_file("run.yaml", info)
    for name, seed in (("one", "1"), ("same", "1"), ("other", "2")):
        assert main(["mock", "run.yaml", f"{name}.txt", "--seed", seed]) == 0
    assert (
        Path("one.txt").read_text() == Path("same.txt").read_text() != Path("other.txt").read_text()
    )
    assert main(["mock", "run.yaml", "clean.txt", "--from", "noiseless", "--at", "wl_m=0.1"]) == 0
    model = many([{"survey": "a", "ell_max": 600, "data": "clean.txt"}], {"s0_m": 0.1}, GAUSSIAN)
    assert model.loglike([])[1][0] < 1e-12
    with pytest.raises(InputError, match=r"clean\.txt: it has no value for row 4"):
        load_survey("a", data="clean.txt")
