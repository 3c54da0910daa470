"""Installing the real data sets, and fitting them."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cobaya.bib import get_bib_component
from cobaya.log import LoggedError
from cobaya.model import get_model
from conftest import QuietHandler
from helpers import COPULA, GAUSSIAN, INPUTS, command, model_of, shipped_input

from cobaya_copula_wl import WMAP, InputError, load_survey
from cobaya_copula_wl.likelihoods.densities import copula_density

BEST_HSC = {
    "omch2": 0.088,
    "ombh2": 0.01902,
    "H0": 86.25,
    "logA": 4.013,
    "ns": 0.94,
    "wl_A_IA": 0.3,
}


def test_cobaya_install_fetches_and_repairs(shared, serve):
    words = (
        "cobaya-install",
        INPUTS / "hsc_y1_copula.yaml",
        "cobaya_copula_wl.WMAP",
        "-p",
        "p",
        "--skip-global",
        "--no-set-global",
    )
    env = {"COPULA_WL_MIRROR": serve(shared / "downloads")}
    command(*words, env=env)
    assert WMAP.is_installed(path="p")
    assert len(load_survey("hsc_y1", "p").value) == 60
    next(Path("p").rglob("cov_powers.dat")).write_text("1 2 3")
    assert command(*words, "--test", check=False).returncode
    with pytest.raises(InputError, match=r"cov_powers.dat is missing or damaged.*cobaya-install"):
        load_survey("hsc_y1", "p")
    command(*words, env=env)
    assert len(load_survey("hsc_y1", "p").value) == 60


class HangsUp(QuietHandler):
    def copyfile(self, source, output):
        output.write(source.read(1000))


@pytest.mark.parametrize("fault", ["corrupt", "interrupted", "missing"])
def test_a_failed_download_leaves_nothing(shared, serve, monkeypatch, fault):
    mirror = Path("mirror").absolute()
    shutil.copytree(shared / "downloads" / "astro-informatics", mirror / "astro-informatics")
    table = next(mirror.rglob("wmap*.txt"))
    table.parent.chmod(0o755)
    text = table.read_text()
    table.unlink()
    if fault != "missing":
        table.write_text(text.replace("566.7262", "566.7263") if fault == "corrupt" else text)
    monkeypatch.setenv(
        "COPULA_WL_MIRROR", serve(mirror, HangsUp if fault == "interrupted" else QuietHandler)
    )
    assert not WMAP.install(path="p")
    assert not WMAP.is_installed(path="p")
    assert not [path for path in Path("p").rglob("*") if path.is_file()]


def test_the_hsc_covariance_lines_up_with_its_band_powers(packages):
    """A Gaussian field with HSC's own mode counts has nearly the published variances."""
    survey = load_survey("hsc_y1", packages)
    bands, total = survey.rows, np.empty((6, 4, 4))
    total[bands.group, bands.bin1, bands.bin2] = survey.fiducial + survey.noise
    a, b = (total[bands.group, i, i] for i in (bands.bin1, bands.bin2))
    modes = (a * b + (survey.fiducial + survey.noise) ** 2) / survey.covariance.diagonal()
    by_band = modes.reshape(10, 6)
    assert np.abs(by_band / by_band.mean(axis=0) - 1).max() < 0.25


def test_draws_of_hsc_have_its_mean_and_variances(packages):
    survey = load_survey("hsc_y1", packages)
    draws = copula_density(survey).draw(survey.fiducial, np.random.default_rng(0), 30_000)
    sigma = np.sqrt(survey.covariance.diagonal())
    assert np.abs((draws.mean(axis=0) - survey.fiducial) / sigma).max() < 0.03
    np.testing.assert_allclose(draws.var(axis=0), sigma**2, rtol=0.05)


def test_hsc_brings_its_nuisance_model_and_fits_well(packages):
    info = shipped_input("hsc_y1_copula")
    model = get_model(info, debug=40, stop_at_error=True, packages_path=packages)
    assert model.prior.d() == 14
    like = model.likelihood[COPULA]
    point = dict.fromkeys(model.prior.params, 0.0) | BEST_HSC
    derived = model.logposterior(point, as_dict=True)["derived"]
    assert derived["S8"] == pytest.approx(0.79, abs=0.03)
    assert derived["wl_chi2"] == pytest.approx(45, abs=3)
    psf = like.band_powers(point | {"wl_psf_alpha": 0.1, "wl_psf_beta": -2}) - like.band_powers(
        point
    )
    first_band = 0.01 * 1.37021e-4 - 0.4 * 3.30918e-6 + 4 * 1.78524e-7
    np.testing.assert_allclose(psf[::6], first_band)


def test_kids_has_its_own_chi_square_at_its_own_best_fit(packages):
    """KiDS's published prediction at its 3x2pt best fit gives 152.81 against these band powers."""
    params = {"H0": 69.50216, "ombh2": 0.0224925, "omch2": 0.1233558, "As": 1.856632e-9}
    params |= {"ns": 0.901206, "mnu": 0.06, "HMCode_A_baryon": 3.12998}
    params |= {"HMCode_eta_baryon": 0.604402, "wl_A_IA": 1.066324}
    for i, shift in enumerate([0.0020305, 0.0101283, -0.0203999, -0.0141261, 0.0052733], 1):
        params |= {f"wl_dz_{i}": shift, f"wl_dz_mode_{i}": 0}
    blocks = {GAUSSIAN: {"survey": "kids1000"}}
    model = model_of(blocks, params, {"halofit_version": "mead2016"}, packages_path=packages)
    assert model.loglikes([], as_dict=True)[1]["wl_chi2"] == pytest.approx(152.81, abs=0.04)
    # Near a best fit the chi-square hardly feels a small change of scale. These do: the first and
    # last bands of that prediction for bins 2 x 3 and 5 x 5.
    ours = model.likelihood[GAUSSIAN].band_powers()[[48, 55, 112, 119]]
    np.testing.assert_allclose(ours, [1.0779e-5, 6.2478e-5, 6.6745e-5, 3.3874e-4], rtol=6e-3)


def test_planck_keeps_its_chi_squares_beside_hsc(packages):
    info = shipped_input("hsc_y1_planck")
    info["likelihood"]["bao.desi_dr2"] = None
    model = get_model(info, debug=40, stop_at_error=True, packages_path=packages)
    point = dict.fromkeys(model.prior.params, 0.0) | {
        **{"ombh2": 0.022383, "omch2": 0.12011, "theta_MC_100": 1.040909, "logA": 3.0448},
        **{"ns": 0.96605, "tau": 0.0543, "A_planck": 1.00044},
    }
    ln_l, derived = model.loglikes(point, as_dict=True)
    chi2 = [-2 * x for x in list(ln_l.values())[1:]]
    print(chi2, derived)
    np.testing.assert_allclose(chi2, [584.24, 396.06, 8.87, 31.66], atol=0.3)
    assert 40 < derived["wl_chi2"] < 60


def test_wmap_at_the_papers_cosmology(packages):
    info = shipped_input("sato2010_wmap3_gaussian")
    del info["likelihood"][GAUSSIAN]
    info["likelihood"]["nine"] = {"class": "cobaya_copula_wl.WMAP", "release": 9}
    model = get_model(info, debug=40, stop_at_error=True, packages_path=packages)
    three, nine = -2 * model.loglikes({"Omega_dm": 0.196, "logA": np.log(20.45), "w": -1})[0]
    assert three == pytest.approx(1072, abs=3)  # from a separate calculation
    assert 1199 < nine < 1.3 * 1199
    like = model.likelihood["cobaya_copula_wl.WMAP"]
    chi2 = [like.density.given(data)(like.band_powers())[1] for data in like.draw(size=200, seed=0)]
    assert np.mean(chi2) == pytest.approx(999, abs=15)


def test_wmap_refuses_other_releases_and_missing_data():
    with pytest.raises(LoggedError, match="3 or 9"):
        WMAP({"release": 5})
    with pytest.raises(LoggedError, match=r"cobaya-install cobaya_copula_wl\.WMAP"):
        WMAP()


@pytest.mark.parametrize("name", [COPULA, GAUSSIAN])
def test_cobaya_bib_lists_the_methods_and_the_surveys(name):
    text = get_bib_component(name, "likelihood")
    methods = ["1011.4996", "1011.4997", "2108.10402", "0705.0166", "1812.05995"]
    power = ["astro-ph/0207664", "1208.2701", "1602.02154", "2009.01858"]
    surveys = ["1809.09148", "2007.15633", "1902.11265", "1909.09632", "2007.15635", "2007.01845"]
    methods += ["1708.09247", "1603.04826", "1609.05978", "1002.2136"]
    surveys += ["2503.19441", "1708.01538", "2305.17173", "2105.13543", "2105.13544"]
    assert set(re.findall(r'eprint = "(.*)"', text)) >= {*methods, *power, *surveys}


@pytest.mark.parametrize("name", ["des_y3_joint", "kids1000_cosebis"])
def test_the_copula_of_real_angles_is_near_the_gaussian_and_ignores_rounding(name, packages):
    survey, results = load_survey(name, packages), []
    data, theory = survey.value[survey.kept], survey.fiducial[survey.kept]
    for rounding in (0, 1e-13, 2e-13):
        density = copula_density(replace(survey, fiducial=survey.fiducial * (1 + rounding)))
        results.append(density.given(data)(theory))
    assert np.ptp(results, axis=0).max() < 1e-3
    chi2 = (data - theory) @ np.linalg.solve(survey.kept_covariance, data - theory)
    assert results[0][1] == pytest.approx(chi2, rel=0.02)
