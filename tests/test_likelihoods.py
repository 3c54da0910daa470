"""The likelihoods in a Cobaya model with the real CAMB."""

import camb
import numpy as np
import pytest
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from cobaya.model import get_model
from helpers import (
    COPULA,
    COSMOLOGY,
    GAUSSIAN,
    QUICK_CAMB,
    Z,
    bump,
    free,
    many,
    model_of,
    one_bin,
    shipped_input,
    spectra_of,
    three_bins,
    write_survey,
)
from scipy import stats

from cobaya_copula_wl import CopulaLikelihood, GaussianLikelihood
from cobaya_copula_wl.survey.options import ARCMIN2_PER_STERADIAN

PAPER = {"survey": "sato2010_25deg2"}
FIDUCIAL = {"Omega_dm": 0.196, "logA": np.log(20.45)}


def asking_for(z):
    requires = {"Pk_grid": {"z": z, "k_max": 1, "nonlinear": True}}
    return {"external": lambda _self: 0.0, "requires": requires}


def test_the_papers_survey_is_its_fiducial_prediction():
    info = shipped_input("sato2010_gaussian")
    centres = 72 * np.exp(0.3 * np.arange(10))
    columns = {"ell_min": centres, "ell_max": centres, "value": 1e-7 / centres}
    at_centres = write_survey("centres", columns, np.diag(1e-18 * np.ones(10)), 1.0)
    info["likelihood"]["centres"] = {"class": GAUSSIAN, "survey": at_centres, "prefix": "c_"}
    model = get_model(info, debug=40, stop_at_error=True)
    derived = model.logposterior(FIDUCIAL, as_dict=True)["derived"]
    assert derived["wl_chi2"] < 1e-5
    assert derived["omegam"] == pytest.approx(0.238)
    assert derived["sigma8"] == pytest.approx(0.754, abs=1e-3)
    assert derived["S8"] == pytest.approx(0.754 * np.sqrt(0.238 / 0.3), abs=1e-3)
    # From pyccl, with its own call of CAMB.
    expected = [74.94, 51.31, 33.50, 21.57, 13.94, 9.055, 6.001, 4.062, 2.790, 1.921]
    np.testing.assert_allclose(
        1e10 * model.likelihood["centres"].band_powers(), expected, rtol=2e-3
    )


def test_both_likelihoods_are_normalised_densities_of_the_data():
    survey = write_survey("a")
    model = model_of({COPULA: {"survey": survey}, GAUSSIAN: {"survey": survey, "prefix": "g_"}})
    (copula, gaussian), (_, chi2) = model.loglikes([])
    like = model.likelihood[GAUSSIAN]
    assert all(isinstance(x, Likelihood) for x in model.likelihood.values())
    columns, covariance, _ = three_bins()
    normal = stats.multivariate_normal(1e10 * like.band_powers(), 1e20 * covariance)
    assert gaussian == pytest.approx(normal.logpdf(1e10 * columns["value"]) + 24 * np.log(1e10))
    assert chi2 == pytest.approx(-2 * (gaussian - normal.logpdf(normal.mean) - 24 * np.log(1e10)))
    assert like.logp() == gaussian

    def matrices(power):
        full = np.empty((4, 3, 3))
        a, b = np.triu_indices(3)
        full[:, a, b] = full[:, b, a] = (power + columns["noise"]).reshape(6, 4).T
        return full

    modes = 2e-3 * np.diff(np.array([100.0, 200, 400, 700, 1000]) ** 2)
    pairs = zip(matrices(columns["value"]), matrices(like.band_powers()), modes)
    assert copula == pytest.approx(
        sum(stats.wishart.logpdf(x, n, t / n) for x, t, n in pairs), abs=1e-8
    )


def test_mock_data_can_be_drawn_and_fitted():
    model = many([write_survey("a")], free("s0_m"))
    like = model.likelihood["s0"]
    draws = like.draw({"s0_m": 0.1}, size=3000, seed=1)
    np.testing.assert_array_equal(draws, like.draw({"s0_m": 0.1}, size=3000, seed=1))
    np.testing.assert_allclose(draws.mean(axis=0), 1.21 * three_bins()[0]["fiducial"], rtol=0.05)
    before = model.loglike([0.1])[0]
    like.set_data(draws[0])
    assert model.loglike([0.1])[0] != before


def test_another_likelihoods_nearby_redshifts_change_nothing():
    alone = model_of({COPULA: PAPER})
    z = alone.likelihood[COPULA].spectra.model.grids.z_power
    both = model_of({COPULA: PAPER, "other": asking_for(z + 1e-6)})
    np.testing.assert_allclose(spectra_of(both), spectra_of(alone), rtol=1e-3)


@pytest.mark.parametrize(
    ("z", "message"),
    [(np.linspace(0.001, 3, 250), "CAMB allows 256"), ([0.127 + 3e-17], "rounding")],
)
def test_redshifts_that_camb_cannot_merge_are_refused(z, message):
    with pytest.raises(LoggedError, match=message):
        model_of({COPULA: PAPER, "other": asking_for(z)})


def test_two_surveys_add_up():
    surveys = [one_bin("shallow", 1.5), one_bin("deep", 3.0)]
    alone = [many([survey]).loglike([])[0] for survey in surveys]
    np.testing.assert_allclose(many(surveys).loglikes([])[0], alone, atol=2e-3)


def test_odd_sources():
    long_z = np.linspace(0, 2.5, 1000)
    late = Z >= 0.5
    surveys = {
        "near": 0.2,
        "plane": 1.0,
        "spike": np.c_[Z, np.isclose(Z, 1.0)],
        "table": np.c_[Z, bump(1.2)],
        "long": np.c_[long_z, bump(1.2, z=long_z)],
        "scaled": np.c_[Z, 1e6 * bump(1.2)],
        "late": np.c_[Z[late], bump(1.2)[late]],
    }
    model = many([one_bin(*item) for item in surveys.items()], {"sigma8": None})
    spectra = dict(zip(surveys, spectra_of(model)))
    assert (spectra["near"] > 0).all()
    assert (spectra["near"] < 0.1 * spectra["plane"]).all()
    np.testing.assert_allclose(spectra["spike"], spectra["plane"], rtol=1e-3)
    np.testing.assert_allclose(spectra["scaled"], spectra["table"], rtol=1e-10)
    for name in ("long", "late"):
        np.testing.assert_allclose(spectra[name], spectra["table"], rtol=2e-4)
    late_only = many([one_bin("late", surveys["late"])], {"sigma8": None})
    sigma8 = late_only.logposterior([], as_dict=True)["derived"]["sigma8"]
    assert sigma8 == pytest.approx(model.provider.get_sigma8_z(0)[0], rel=1e-4)
    assert sigma8 > 0.8


def test_very_small_scales_and_very_near_sources():
    z = np.linspace(0.01, 1, 100)
    survey = one_bin("a", np.c_[z, np.exp(-z / 0.2)], edges=(1000, 5000, 20000))
    model = many([survey], {"H0": {"prior": {"min": 40, "max": 100}}, "s0_A_IA": 1})
    assert all(np.isfinite(model.loglike([hubble])[0]) for hubble in (40, 100))


def test_a_wild_point_leaves_no_trace():
    params = {"omch2": {"prior": {"min": 0, "max": 1}}, "w": {"prior": {"min": -2, "max": 0}}}
    model = model_of({COPULA: PAPER}, params, stop_at_error=False)
    reference = model_of({COPULA: PAPER}).loglike([])[0]
    # Almost no structure grows here: the likelihood is tiny, and still a number.
    assert -np.inf < model.loglike({"omch2": 0.04, "w": -0.4})[0] < reference - 100
    model.loglike({"omch2": 0.04, "w": -0.1})
    assert model.loglike({"omch2": 0.12, "w": -1})[0] == pytest.approx(reference, abs=1e-6)


def test_sigma8_can_replace_the_amplitude():
    result = model_of({COPULA: PAPER}, {"sigma8": None}).logposterior([], as_dict=True)
    model = model_of({COPULA: PAPER}, {"As": "absent", "sigma8": result["derived"]["sigma8"]})
    assert model.loglike([])[0] == pytest.approx(result["loglikes"][COPULA], abs=1e-4)


def test_a_users_own_omegam_does_not_reach_the_kernel():
    shadow = {"omegam": {"value": 0.5, "drop": True}, "omch2": "lambda omegam: omegam * 0.24"}
    assert (
        model_of({COPULA: PAPER}, shadow).loglike([])[0] == model_of({COPULA: PAPER}).loglike([])[0]
    )


@pytest.mark.parametrize("model", ["mead2020_feedback", "mead2016", "original"])
def test_other_nonlinear_models_with_neutrinos_and_evolving_dark_energy(model):
    options = {"halofit_version": model, "dark_energy_model": "ppf", "lAccuracyBoost": 0.5}
    params = {"mnu": 0.2, "w": -1.1, "wa": 0.3, "omk": 0.02}
    ell = np.array([100.0, 1000])
    ours = model_of({GAUSSIAN: {"survey": one_bin("a", 1.0)}}, params, options)
    ours.loglike([])

    # Limber's integral by the trapezoid rule, on CAMB's own interpolation of P(k, z).
    z = np.linspace(0, 1, 401)
    settings = {"redshifts": z[::-20], "kmax": 20, "WantCls": False, "NonLinear": "NonLinear_pk"}
    results = camb.get_results(camb.set_params(**COSMOLOGY | params | options | settings))
    power = results.get_matter_power_interpolator(
        hubble_units=False, k_hunit=False, extrap_kmax=1e3
    )
    z, (near, far) = z[1:-1], (results.angular_diameter_distance(x) for x in (z[1:-1], 1.0))
    between = results.angular_diameter_distance2(z, np.ones(len(z)))
    strength = 1.5 * results.Params.omegam * (results.Params.H0 / 299792.458) ** 2
    kernel = strength * (1 + z) * between / far  # W / f_K
    k = (ell[:, None] + 0.5) / (near * (1 + z))
    integrand = kernel**2 * np.array([power.P(z, row, grid=False) for row in k])
    expected = np.trapezoid(integrand, results.comoving_radial_distance(z))
    np.testing.assert_allclose(ours.likelihood[GAUSSIAN].angular_spectra(ell)[0, 0], expected, 5e-3)


def test_a_cmb_likelihood_before_or_after_leaves_the_spectra(packages):
    wmap, ours = {"cobaya_copula_wl.WMAP": None}, {COPULA: PAPER}
    options = {"extra_args": {"halofit_version": "takahashi"}, "packages_path": packages}
    alone = spectra_of(model_of(ours, **options))
    for likelihoods in (wmap | ours, ours | wmap):
        np.testing.assert_allclose(spectra_of(model_of(likelihoods, **options)), alone, rtol=2e-3)


def test_revisited_points_equal_fresh_ones_and_nuisances_never_call_camb():
    survey = write_survey("a")
    params = {"omch2": {"prior": {"min": 0.1, "max": 0.2}}} | free("s0_dz_1", "s0_m_2", "s0_A_IA")
    points = [[0.12, 0, 0, 0], [0.13, 0.02, 0, 0.3], [0.12, -0.02, 0.1, 0.1], [0.13, 0, 0.05, 0]]
    model = many([survey], params, timing=True)
    walked = [model.loglike(point)[0] for point in points]
    assert [theory.timer.n for theory in model.theory.values()] == [2, 2]
    assert walked[2:] == [many([survey], params).loglike(point)[0] for point in points[2:]]
    blocks, _ = model.get_param_blocking_for_sampler()
    assert blocks == [["omch2"], ["s0_dz_1", "s0_m_2", "s0_A_IA"]]


def test_each_nuisance_parameter_moves_only_its_own_spectra():
    columns, _, table = three_bins()
    shifted = table.copy()
    shifted[:, 2] = np.r_[np.zeros(3), table[:-3, 2]]
    names = [f"s0_{name}" for name in ("dz_2", "m_1", "m", "A_IA", "eta_IA")]
    model = many([write_survey("a"), write_survey("b", sources=shifted)], free(*names))

    def ratio(**values):
        point = dict.fromkeys(names, 0.0) | {f"s0_{name}": x for name, x in values.items()}
        return spectra_of(model, point)[0] / columns["fiducial"]

    first, second = (1 * (columns["bin1"] == i) + (columns["bin2"] == i) for i in (1, 2))
    np.testing.assert_allclose(ratio(), 1, rtol=1e-9)
    np.testing.assert_allclose(ratio(m_1=0.1), 1.1**first, rtol=1e-9)
    np.testing.assert_allclose(ratio(m=0.1), 1.21, rtol=1e-9)
    np.testing.assert_allclose(ratio(eta_IA=0.3), 1, rtol=1e-9)
    moved = ratio(dz_2=0.06)
    np.testing.assert_allclose(moved[second == 0], 1, rtol=1e-9)
    assert (moved[second > 0] > 1.01).all()
    np.testing.assert_allclose(
        moved * columns["fiducial"], model.likelihood["s1"].band_powers(), 2e-4
    )
    aligned = ratio(A_IA=0.4)
    assert (aligned[(first == 1) & (second == 0)] < 0.95).all()  # near shapes against far shear
    assert (ratio(A_IA=0.4, eta_IA=0.3) != aligned).all()


def test_the_order_of_rows_and_bins_does_not_matter():
    columns, covariance, table = three_bins()
    covariance = covariance + 0.01 * np.outer(columns["fiducial"], columns["fiducial"])
    order = np.random.default_rng(0).permutation(24)
    shuffled = {name: column[order] for name, column in columns.items()}
    renumbered = columns | {
        name: np.array([0, 3, 1, 2])[columns[name]] for name in ("bin1", "bin2")
    }
    surveys = [
        write_survey("a", columns, covariance),
        write_survey("b", shuffled, covariance[np.ix_(order, order)]),
        write_survey("c", renumbered, covariance, table[:, [0, 2, 3, 1]]),
    ]
    cuts = [[{"bins": pair, "ell_max": 500}] for pair in ([1, 1], [1, 1], [3, 3])]
    model = many(
        surveys + [{"survey": s, "cuts": c} for s, c in zip(surveys, cuts)], {"As": 2.3e-9}
    )
    ln_l = model.loglikes([])[0].reshape(2, 3)
    np.testing.assert_allclose(ln_l - ln_l[:, :1], 0, atol=1e-8)
    assert len(model.likelihood["s3"].data) == 22


def test_cuts_act_on_centres_and_equal_a_shorter_file():
    columns, covariance, _ = three_bins()
    keep = columns["ell_min"] < 500
    short = {name: column[keep] for name, column in columns.items()}
    survey = write_survey("a")
    blocks = [{"survey": survey, "ell_max": ell} for ell in (529, "3e3", 528)]
    model = many([write_survey("b", short, covariance[np.ix_(keep, keep)]), *blocks])
    assert [len(like.data) for like in model.likelihood.values()] == [18, 18, 24, 12]
    ln_l = model.loglikes([])[0]
    assert ln_l[0] == pytest.approx(ln_l[1], abs=1e-9)


def test_many_narrow_bands_at_low_ell():
    (spectra,) = spectra_of(many([one_bin("a", 1.0, edges=np.geomspace(2, 30, 51))]))
    assert (spectra > 0).all()
    assert np.abs(np.diff(np.log(spectra))).max() < 0.06


def test_noise_and_fiducial_can_come_from_numbers_and_a_cosmology():
    columns = {name: x for name, x in three_bins()[0].items() if name not in ("noise", "fiducial")}
    keys = {"shape_noise": {"sigma_e": 0.26, "n_gal": 0.26**2 / 1e-9 / ARCMIN2_PER_STERADIAN}}
    keys["fiducial"] = COSMOLOGY | QUICK_CAMB | {"As": "21e-10"}
    bare = write_survey("bare", columns)
    model = many([write_survey("a"), write_survey("b", columns, **keys), {"survey": bare} | keys])
    assert np.ptp(model.loglikes([])[0]) < 1e-6
    with pytest.raises(LoggedError, match=r"bare.*shape_noise.*also needs the fiducial"):
        many([bare])
    assert np.isfinite(many([bare], kind=GAUSSIAN).loglike([])[0])


def test_units_and_field():
    columns, covariance, _ = three_bins()
    ell = np.sqrt(columns["ell_min"] * columns["ell_max"])
    columns = columns | {"ell_min": ell, "ell_max": ell}
    factor = ell * (ell + 1) / (2 * np.pi)
    as_dl = columns | {name: columns[name] * factor for name in ("value", "noise", "fiducial")}
    surveys = [write_survey("a", columns), write_survey("b", columns, field="shear")]
    surveys.append(write_survey("c", as_dl, covariance * np.outer(factor, factor), units="dl"))
    convergence, shear, dl = spectra_of(many(surveys))
    np.testing.assert_allclose(shear / convergence, 1 - 2 / (ell * (ell + 1)), rtol=1e-10)
    np.testing.assert_allclose(dl, factor * convergence, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"survey": None}, "set `survey`"),
        ({"survey": "sato2010_25deg"}, "Did you mean 'sato2010_25deg2'"),
        ({"survey": "nowhere/survey.yaml"}, "/nowhere/survey.yaml: no such file"),
        ({"survey": "hsc_y1"}, "cobaya-install"),
        ({"convention": "sato"}, "unknown convention 'sato'"),
        ({"marginal": "log-normal"}, "Did you mean 'lognormal'"),
        ({"ell_mx": 100}, "ell_mx"),
        ({"ell_max": "high"}, "ell_max must be a number"),
        ({"ell_max": 10}, "leave no band"),
        ({"cuts": [{"bins": [1, 2]}]}, "names bin 2, but the bins run from 1 to 1"),
        ({"shape_noise": {"sigma": 0.3, "n_gal": 1}}, "Did you mean 'sigma_e'"),
        ({"fiducial": {"H0": 70}}, "fiducial needs ombh2"),
        ({"fiducial": COSMOLOGY | {"hubble": 1}}, "hubble"),
    ],
)
def test_bad_options_stop_at_start_up(options, message):
    with pytest.raises(LoggedError, match=message):
        model_of({COPULA: PAPER | options}, stop_at_error=False)


def test_data_that_the_wishart_form_cannot_take_stop_at_start_up():
    columns, covariance, _ = three_bins()
    value = columns["value"].copy()
    value[5] = 1e-7
    with pytest.raises(LoggedError, match=r"survey.yaml.*ell = 282.84, the measured.*merge bands"):
        many([write_survey("a", columns | {"value": value})])
    with pytest.raises(
        LoggedError, match=r"survey.yaml.*ell = 141.42 has too few modes.*merge bands"
    ):
        many([{"survey": write_survey("b", covariance=40 * covariance), "form": "wishart"}])
    with pytest.raises(LoggedError, match="auto spectra only"):
        many([{"survey": write_survey("c"), "convention": "sato2010"}])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"wl_A_IA": 1}, r"needs a table of n\(z\)"),
        ({"wl_dz_1": {"prior": {"min": -1, "max": 1}}}, "between -0.5 and 0.5"),
        ({"wl_m_2": 0.1}, "wl_m_2"),
        ({"wl_c": 1e-4}, "acts on xi_plus alone"),
    ],
)
def test_bad_nuisance_parameters_stop_at_start_up(params, message):
    with pytest.raises(LoggedError, match=message):
        model_of({COPULA: PAPER}, params)


def test_the_two_classes_have_the_same_options_but_for_the_density():
    copula, gaussian = CopulaLikelihood.get_defaults(), GaussianLikelihood.get_defaults()
    own = {"convention": "standard", "form": "auto", "marginal": "gamma", "common_mode": True}
    assert copula == gaussian | own
