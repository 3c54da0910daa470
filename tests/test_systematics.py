"""xi+/- and each systematic against pyccl, other files, or closed forms; and users' own effects."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyccl as ccl
import pytest
from ccl_reference import Universe, random_cosmology, tomographic_sources
from cobaya import run
from cobaya.log import LoggedError
from helpers import (
    COSMOLOGY,
    FAST,
    GAUSSIAN,
    QUICK_CAMB,
    ROOT,
    Z,
    amplitude_input,
    bump,
    free,
    many,
    model_of,
    spectra_of,
)

from cobaya_copula_wl import Parameter, Survey, Systematic, load_survey, save_survey
from cobaya_copula_wl.likelihoods.spectra import Spectra
from cobaya_copula_wl.physics.correlations import windows_of
from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.systematics import alignments, photo_z
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.survey.digest import survey_digest

pytestmark = pytest.mark.filterwarnings("ignore::pyccl.errors.CCLWarning")
THETA = np.geomspace(1, 250, 8)
ELL = np.geomspace(20, 5000, 8)


def xi_rows(n_bins, theta=THETA):
    a, b = np.repeat(np.triu_indices(n_bins), len(theta), axis=1)
    angles = np.resize(theta, len(a))
    return Rows.joined([Rows.of_correlation(x, a, b, angles) for x in ("xi_plus", "xi_minus")])


def band_powers(universe, sources, params, systematics=()):
    rows = Rows.every_pair(sources.n_bins, ELL, ELL)
    return universe.predict(
        sources, rows, Windows.top_hats(rows.low, rows.high), params, systematics
    )


@pytest.fixture(scope="module", params=[11, 12])
def universe(request):
    ccl.spline_params.K_MAX = 1e7
    yield Universe(random_cosmology(np.random.default_rng(request.param), 0), k_max=40)
    ccl.spline_params.reload()


@pytest.mark.parametrize("sky", ["flat", "curved"])
def test_xi_with_tatt_matches_pyccl(universe, sky):
    rng, sources = np.random.default_rng(int(universe.results.Params.H0)), tomographic_sources(2)
    tatt = dict(zip(("A_IA", "eta_IA", "A2_IA", "eta2_IA"), rng.uniform(-3, 3, 4)))
    tatt["bias_TA"] = rng.uniform(0, 2)
    rows = xi_rows(2)
    windows = windows_of(rows, Windows.empty(len(rows)), sky, "centre")
    for params in ({}, tatt):
        ours = universe.predict(sources, rows, windows, params, [alignments.TidalTorquing(0.62)])
        theirs = universe.correlations(sources, THETA, sky, **params)
        # Alignments can cancel the lensing, so the scale is that of the two bins' own signals.
        scale = np.sqrt(np.abs(theirs[:, [0, 0, 2]] * theirs[:, [0, 2, 2]]))
        assert np.abs((ours.reshape(theirs.shape) - theirs) / scale).max() < 1.5e-3


def test_a_stretch_and_a_shift_equal_a_moved_table(universe):
    sources, stretch, dz = tomographic_sources(2), np.array([1.3, 0.6]), np.array([-0.03, 0.05])
    z = np.linspace(0, 4, 801)
    before = sources.mean_z[:, None] + (z - (dz + sources.mean_z)[:, None]) / stretch[:, None]
    table = Sources(
        z, np.array([np.interp(x, sources.z, n, 0, 0) for x, n in zip(before, sources.n)])
    )
    params = {"stretch_1": 1.3, "stretch_2": 0.6, "dz_1": -0.03, "dz_2": 0.05, "A_IA": 1.0}
    moved = band_powers(universe, sources, params, [photo_z.Stretches()])
    np.testing.assert_allclose(moved, band_powers(universe, table, {"A_IA": 1.0}), rtol=2e-3)


def xi_survey(n=None, **fields):
    n = np.array([bump(0.5), bump(1.0)]) if n is None else n
    rows = xi_rows(2, THETA[2::2])
    value = 1e-5 / rows.centre
    parts = (Windows.empty(len(rows)), Sources(Z, n), value, np.diag(value**2), value > 0)
    return Survey("xi", rows, *parts, field="shear", **fields)


def predictions(blocks, params):
    """Of one likelihood for each block, with the prefixes s0_, s1_, ..."""
    blocks = [{"survey": xi_survey(), "k_max": 5} | block for block in blocks]
    return spectra_of(many(blocks, params, GAUSSIAN))


def test_amplitudes_of_bins_add_to_the_shared_one_and_c_enters_xi_plus():
    table = np.c_[[0, 0, 0.2, 0.1], [5, 0.5, 12.5, 13], np.diag([1, 0.1, 0.2, 0.2])]
    by_mass = 6 * table[2:, 0] * 10 ** (0.5 * (np.array([12.5, 13.1]) - 13.5))
    params = {"s1_A_IA": 1.5, "s2_A_IA": 1, "s2_A_IA_1": 0.5, "s2_A_IA_2": -1, "s3_c": 1e-3}
    params |= {"s1_eta_IA": 2, "s2_eta_IA": 2, "s4_A_IA_1": by_mass[0], "s4_A_IA_2": by_mass[1]}
    params |= {"s5_IA_mass": 1, "s5_IA_mass_mode_1": 1, "s5_IA_mass_mode_4": 0.5}
    none, shared, own, offset, by_hand, massive = predictions(
        [{}] * 5 + [{"survey": xi_survey(halo_masses=table)}], params
    )
    rows = xi_survey().rows
    first, second = (rows.bin1 + rows.bin2 == total for total in (0, 2))
    assert np.abs(shared / none - 1).min() > 1e-3
    np.testing.assert_allclose(own[first], shared[first], rtol=1e-10)
    np.testing.assert_allclose(own[second], none[second], rtol=1e-10)
    np.testing.assert_allclose(offset - none, 1e-6 * (rows.statistic == "xi_plus"), atol=1e-15)
    np.testing.assert_allclose(massive, by_hand, rtol=1e-10)


def test_scaling_the_mass_factor_twice_leaves_other_alignments_alone():
    table = np.c_[[0, 0, 0.2, 0.1], [5, 0.5, 12.5, 13], np.eye(4)]
    params = {f"s{i}_IA_mass": 1 for i in range(4)} | {"s1_A_IA": 0.3, "s3_A_IA": 0.3}
    params |= {"s2_IA_mass_twice": 1, "s3_IA_mass_twice": 1}
    once, added, twice, both = predictions([{"survey": xi_survey(halo_masses=table)}] * 4, params)
    assert ((twice > 1.001 * once) == xi_survey().rows.is_auto).all()
    np.testing.assert_allclose(both - twice, added - once, rtol=1e-8)


def test_a_flat_sky_takes_the_spin_factor_out_of_band_powers_and_is_stored():
    curved = load_survey("lsst_y1")
    path = save_survey(load_survey(curved, sky="flat"), "flat")
    assert "format: 2" in path.read_text()
    assert survey_digest(load_survey(path)) != survey_digest(curved)
    ratio = np.divide(*predictions([{"survey": curved}, {"survey": path}], {}))
    np.testing.assert_allclose((1 - ratio) * (curved.rows.centre + 0.5) ** 2, 2.5, rtol=0.1)


def test_a_mod_runs_from_the_linear_spectrum_to_the_nonlinear():
    survey = xi_survey()
    parts = (survey.rows, survey.windows_of(survey.kept), survey.tracer)
    linear = Spectra(*parts, k_max=5, nonlinear=False).at(COSMOLOGY | QUICK_CAMB)
    nonlinear, between = predictions([{}, {}], {"s1_A_mod": 0.7})
    np.testing.assert_allclose(between, 0.3 * linear + 0.7 * nonlinear, rtol=1e-6)


class Boost(Systematic):
    stage = "power"
    parameters = {"boost": Parameter(1.0)}

    def apply(self, power, boost):
        return power.replace(nonlinear=boost * power.nonlinear)


class Outliers(Systematic):
    stage = "redshifts"
    parameters = {"f": Parameter(per_bin=True)}

    def apply(self, redshifts, f):
        return redshifts.replace(n=redshifts.n + f[:, None] * bump(2.0, z=redshifts.z))


class Gravity(Systematic):
    stage = "kernels"
    parameters = {"Sigma": Parameter(1.0)}

    def apply(self, kernels, Sigma):
        return kernels.replace(lensing=Sigma * kernels.lensing)


class Template(Systematic):
    stage = "data"

    def apply(self, data):
        return data.replace(value=data.value + 1e-6 * data.index)


def test_a_user_can_change_each_stage():
    with_outliers = np.array([bump(0.5), bump(1.0) + 0.1 * bump(2.0)])
    kept = np.arange(18) % 3 > 0
    blocks = [{}, {"survey": xi_survey(with_outliers)}]
    blocks += [{"systematics": [x]} for x in (Boost, "test_systematics.Outliers", Gravity())]
    blocks += [{"systematics": Template, "survey": replace(xi_survey(), kept=kept)}]
    params = {"s2_boost": 1.1, "s3_f_2": 0.1, "s4_Sigma": 1.2}
    params |= {f"s{i}_{name}": x for i in (1, 3) for name, x in (("dz_2", -0.02), ("A_IA", 1))}
    none, table, boosted, outliers, gravity, template = predictions(blocks, params)
    np.testing.assert_allclose(boosted, 1.1 * none, rtol=1e-10)
    np.testing.assert_allclose(outliers, table, rtol=1e-3)
    np.testing.assert_allclose(gravity, 1.44 * none, rtol=1e-10)
    np.testing.assert_allclose(template, (none + 1e-6 * np.arange(18))[kept], rtol=1e-4)


def test_each_stage_is_redone_when_its_own_parameters_move():
    block = {"survey": xi_survey(), "k_max": 2, "systematics": [Boost, Outliers]}
    names = ("boost", "f_1", "dz_2", "A2_IA", "m_1", "c")
    params = free(*(f"wl_{name}" for name in names))
    model = model_of({GAUSSIAN: block}, params)
    like, steps = model.likelihood[GAUSSIAN], 0.1 + 0.1 * np.tri(len(names))
    walked = [like.band_powers(point) for point in steps]
    assert np.diff(walked, axis=0).any(axis=1).all()
    for point, expected in zip(steps, walked):
        like.band_powers(np.full(len(names), 0.3))
        np.testing.assert_array_equal(like.band_powers(point), expected)


def test_the_manuals_effect_is_fast_behind_fast_camb(real_runs):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/systematics.md").read_text(), re.S)
    Path("my_effects.py").write_text(code)
    block = {"survey": "sato2010_25deg2", "k_max": 1, "systematics": ["my_effects.Feedback"]}
    params = {"As": {"prior": {"min": 1e-9, "max": 3e-9}, "ref": 2e-9}, "wl_k_b": 1e-6}
    params |= free("wl_S")
    model = model_of({GAUSSIAN: block}, params, theory={FAST: {"extra_args": QUICK_CAMB}})
    trained, like = len(real_runs), model.likelihood[GAUSSIAN]
    predicted = []
    for suppression in (0, 0.1):
        model.logposterior([1.8e-9, suppression])
        predicted.append(like.band_powers())
    np.testing.assert_allclose(predicted[1], 0.9 * predicted[0], rtol=1e-6)
    assert len(real_runs) == trained
    assert model.parameterization.labels()["wl_S"] == "S"
    assert model.get_param_blocking_for_sampler()[0][-1][-1] == "wl_S"


def test_a_chain_resumes_with_a_users_effect_and_no_labels():
    params = free("wl_m", "wl_Sigma")
    options = {"k_max": 1, "systematics": ["test_systematics.Gravity"]}
    info = amplitude_input("sato2010_25deg2", GAUSSIAN, params, **options) | {"output": "a"}
    for samples in (20, 40):
        sampler = {"mcmc": {"max_samples": samples, "seed": 1, "measure_speeds": False}}
        run(info | {"sampler": sampler}, resume=True, debug=40)
    assert len(np.loadtxt("a.1.txt")) == 40


EFFECT = """
from cobaya_copula_wl import Parameter, Systematic
class Effect(Systematic):
    stage = "data"
    parameters = {"f": Parameter(limits=(0, 1))}
    def apply(self, data, f):
        return data
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Effect", "Other", r"systematics: .*Effect: cannot load it"),
        ("(Systematic)", "", "must be a subclass"),
        ('"data"', '"kernel"', "Did you mean 'kernels'"),
        ("Parameter(limits=(0, 1))", "0.0", "`parameters` must be like"),
        ("data, f)", "data)", r"must be like apply\(self, data, f\)"),
        ("(0, 1)", "(0, 0.2)", "wl_f must stay between 0 and 0.2"),
        ("parameters = {", 'needs = "linear"; parameters = {', "must be a list"),
        ("return data", "data.rows.centre[:] *= 2", "read-only"),
        ("return data", "return data.replace(value=[1, 2])", r"value has the shape \(2,\), .*18"),
        ("return data", "return data.replace(value=float('nan'))", "gave NaN in value"),
        ("return data", "return data.replace(index=0)", "may replace only value, not index"),
        ("return data", "return data.replace(values=0)", "may replace only value, not values"),
        ("return data", "return data.value", "must return a Data"),
        ("return data", "return data.value[99]", "Effect failed at .*IndexError"),
    ],
)
def test_a_faulty_effect_ends_the_run(old, new, message, tmp_path):
    """Cobaya by itself would take errors in `apply` for points of no probability."""
    Path(f"{tmp_path.name}.py").write_text(EFFECT.replace(old, new))
    block = {"survey": xi_survey(), "k_max": 1, "systematics": [f"{tmp_path.name}.Effect"]}
    with pytest.raises(LoggedError, match=message):
        model_of({GAUSSIAN: block}, {"wl_f": 0.5}, stop_at_error=False).loglike([])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"wl_eta2_IA": 1, "wl_A_IA": 1}, "wl_eta2_IA has no effect without wl_A2_IA"),
        ({"wl_bias_TA": 1}, "wl_bias_TA has no effect without wl_A_IA"),
        ({"wl_stretch_2": {"prior": {"min": -0.1, "max": 0.1}}}, "between 0.01 and 5"),
        ({"wl_A_IA_3": 1}, "unknown nuisance parameter 'wl_A_IA_3'"),
    ],
)
def test_parameters_that_cannot_act_are_refused(params, message):
    with pytest.raises(LoggedError, match=message):
        model_of({GAUSSIAN: {"survey": xi_survey()}}, params)
