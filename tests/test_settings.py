"""Every setting of a likelihood acts, or is refused."""

import numpy as np
import pytest
from cobaya import load_samples, run
from cobaya.log import LoggedError
from helpers import (
    COPULA,
    COSMOLOGY,
    FAST,
    GAUSSIAN,
    QUICK_CAMB,
    amplitude_input,
    command,
    free,
    model_of,
    one_bin,
    write_survey,
)

from cobaya_copula_wl import GaussianLikelihood, InputError

PAPER = {"survey": "sato2010_25deg2"}
AGN = {"HMCode_logT_AGN": {"prior": {"min": 7.3, "max": 8.3}}}


@pytest.mark.parametrize("theory", ["camb", FAST])
@pytest.mark.parametrize(
    ("params", "extra_args", "needed"),
    [
        (AGN, {}, "mead2020_feedback"),
        (AGN, {"halofit_version": "takahashi"}, "mead2020_feedback"),
        ({}, {"HMCode_logT_AGN": 8, "halofit_version": "mead2016"}, "mead2020_feedback"),
        ({"HMCode_A_baryon": 2.5}, {"halofit_version": "mead2020_feedback"}, "mead2016"),
    ],
)
def test_feedback_that_camb_would_ignore_is_refused(theory, params, extra_args, needed):
    with pytest.raises(LoggedError, match=f"has no effect under .* `halofit_version: {needed}`"):
        model_of({COPULA: PAPER}, params, theory={theory: {"extra_args": extra_args}})


def test_feedback_acts_under_its_own_model_and_is_checked_in_a_fiducial():
    model = model_of({COPULA: PAPER}, AGN, QUICK_CAMB | {"halofit_version": "mead2020_feedback"})
    weak, strong = (model.likelihood[COPULA].band_powers([x])[-1] for x in (7.3, 8.3))
    assert strong < 0.99 * weak
    with pytest.raises(LoggedError, match="HMCode_logT_AGN has no effect"):
        model_of({COPULA: PAPER | {"fiducial": COSMOLOGY | {"HMCode_logT_AGN": 8}}})


def test_a_wish_for_linear_spectra_is_refused():
    with pytest.raises(LoggedError, match="`nonlinear` has no effect"):
        model_of({COPULA: PAPER}, extra_args={"nonlinear": False})


def test_a_subclass_can_override_logp():
    class Tempered(GaussianLikelihood):
        def logp(self, **params):
            return super().logp(**params) / 2

    class Unweighted(GaussianLikelihood):
        def logp(self, _derived=None, **params):
            return -1e18 * np.sum((self.band_powers() - self.data) ** 2)

    blocks = {"a": {"class": GAUSSIAN}, "b": {"external": Tempered}, "c": {"external": Unweighted}}
    blocks = {name: x | PAPER | {"prefix": f"{name}_"} for name, x in blocks.items()}
    model = model_of(blocks, free("c_m"))
    signal, data = model.likelihood["a"].band_powers([0]), model.likelihood["a"].data
    plain, tempered, unweighted = model.loglikes([0.1], return_derived=False)
    assert tempered == plain / 2
    assert unweighted == pytest.approx(-1e18 * np.sum((1.21 * signal - data) ** 2))


DROPPED = {"x": {"prior": {"min": 0, "max": 1}, "drop": True}}


@pytest.mark.parametrize(
    ("options", "params", "message"),
    [
        (PAPER, DROPPED | {"wl_A_IA": "lambda x: 2 * x"}, r"wl_A_IA needs a table of n\(z\)"),
        (PAPER, {"wl_eta_IA": 1}, r"wl_eta_IA needs a table of n\(z\)"),
        (PAPER, DROPPED | {"wl_dz_1": "lambda x: x"}, "wl_dz_1 must stay between"),
        (
            PAPER,
            {"wl_AIA": 1},
            "Did you mean 'wl_A_IA'. Known: .*wl_A_IA, wl_eta_IA, .*wl_m, .*wl_dz_1",
        ),
        ({"survey": "lsst_y1"}, {"wl_eta_IA": 1}, "no effect without wl_A_IA"),
    ],
)
def test_parameters_that_cannot_act_are_refused(options, params, message):
    with pytest.raises(LoggedError, match=message):
        model_of({COPULA: options}, params)


def test_alignments_of_a_bin_too_thin_are_refused_at_start_up():
    z = np.r_[0, np.linspace(0.9995, 1.0005, 101), 2]
    survey = one_bin("a", np.c_[z, np.exp(-0.5 * ((z - 1) / 1e-4) ** 2)])
    with pytest.raises(LoggedError, match="too thin for intrinsic alignments"):
        model_of({GAUSSIAN: {"survey": survey}}, free("wl_A_IA"), stop_at_error=False)


def test_correlated_shifts_that_would_be_cut_off_are_refused(packages):
    with pytest.raises(LoggedError, match="can shift bin"):
        params = {"wl_dz_mode_1": {"prior": {"min": -100, "max": 100}}}
        model_of({GAUSSIAN: {"survey": "kids1000"}}, params, packages_path=packages)


def test_post_renews_the_goodness_of_fit_or_refuses():
    survey = write_survey("survey")
    mcmc = {"max_samples": 30, "seed": 1, "measure_speeds": False, "max_tries": 1e4}
    run(amplitude_input(survey) | {"sampler": {"mcmc": mcmc}, "output": "a"}, debug=40)

    def post(suffix, remove, **options):
        add = {"likelihood": {GAUSSIAN: {"survey": survey} | options}}
        block = {"suffix": suffix, "remove": {"likelihood": remove}, "add": add}
        run({"output": "a", "post": block}, debug=40)

    post("swapped", [COPULA])
    rows = load_samples("a.post.swapped", combined=True).data
    assert np.ptp(rows[f"chi2__{GAUSSIAN}"] - rows["wl_chi2"]) < 1e-3
    with pytest.raises(LoggedError, match="has the column wl_chi2 already"):
        post("both", [])
    with pytest.raises(LoggedError, match="wl_chi2 belongs to a likelihood that is removed"):
        post("renamed", [COPULA], prefix="new_")


def test_set_data_takes_only_a_whole_data_vector():
    model = model_of({COPULA: PAPER})
    like, before = model.likelihood[COPULA], model.loglike([])[0]
    for wrong in (np.array([1e-9]), 1e-9, [1e-9] * 9, like.data * np.nan, like.data[None]):
        with pytest.raises(InputError):
            like.set_data(wrong)
    with pytest.raises(np.linalg.LinAlgError):
        like.set_data(-like.data)
    assert model.loglike([], cached=False)[0] == before
    assert (like.data > 0).all()


def test_spectra_beyond_the_surveys_range_are_accurate():
    def spectra(**options):
        model = model_of({GAUSSIAN: {"survey": one_bin("a", 1.0)} | options}, {"wl_m": 0.1})
        model.loglike([])
        return model.likelihood[GAUSSIAN].angular_spectra([300, 20_000])

    np.testing.assert_allclose(spectra(), spectra(k_max=100), rtol=1e-3)


def test_k_max_keeps_up_with_the_smallest_scales():
    def like(top, **options):
        block = {"survey": one_bin("a", 1.0, edges=(0.99 * top, top))} | options
        extra_args = QUICK_CAMB | {"halofit_version": "mead2020"}
        return model_of({GAUSSIAN: block}, extra_args=extra_args).likelihood[GAUSSIAN]

    default, capped = (like(1e5, **x).band_powers([]) for x in ({}, {"k_max": 50}))
    assert like(1e5).spectra.k_max > 100
    assert abs(capped / default - 1) > 0.01
    with pytest.raises(LoggedError, match=r"needs P\(k\) to k = 1\d{3}/Mpc"):
        like(1e6)


def test_no_prediction_is_left_over_from_an_earlier_point():
    params = {"wa": {"prior": {"min": -1, "max": 3}}, "w": -1}
    model = model_of({COPULA: PAPER}, params, QUICK_CAMB | {"dark_energy_model": "ppf"}, False)
    like = model.likelihood[COPULA]
    like.band_powers([0])
    assert model.loglike([2.5])[0] == -np.inf
    with pytest.raises(InputError, match="no result for the last point"):
        like.band_powers()


def test_installing_an_input_fetches_only_what_it_needs(shared, serve):
    from helpers import INPUTS

    options = ("-p", "packages", "--skip-global", "--no-set-global")
    command("cobaya-install", INPUTS / "sato2010_copula.yaml", "--test", *options)
    hsc = INPUTS / "hsc_y1_copula.yaml"
    assert command("cobaya-install", hsc, "--test", *options, check=False).returncode
    command("cobaya-install", hsc, *options, env={"COPULA_WL_MIRROR": serve(shared / "downloads")})
    command("cobaya-install", hsc, "--test", *options)
    kids = INPUTS / "kids1000_copula.yaml"
    assert command("cobaya-install", kids, "--test", *options, check=False).returncode
