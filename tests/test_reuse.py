"""The variants of an analysis use the results of CAMB that are there."""

import shutil

import numpy as np
import pytest
from cobaya.theories.camb.camb import CambTransfers
from helpers import COPULA, COSMOLOGY, FAST, GAUSSIAN, QUICK_CAMB, write_survey
from surrogates import TWO_FREE, background, build, flat, near, with_plain_camb

from cobaya_copula_wl import cache, models
from cobaya_copula_wl.theories.borrowing import borrow_results
from cobaya_copula_wl.theories.problem import CambProblem, result_names

TOLERANCE = 0.05
FREE = {"omch2": flat(0.08, 0.2, 0.12), "As": flat(0.8e-9, 4e-9, 2e-9), "ns": flat(0.9, 1.05, 0.96)}
WITH_BARYONS = {"wl_A_mod": flat(0.7, 1.1, 0.9), "omegam": None}  # and without sigma8


def analysis(survey, kind=COPULA, params=None, **options):
    return {
        "theory": {FAST: {"extra_args": QUICK_CAMB}},
        "likelihood": {kind: {"survey": survey, "k_max": 10} | options},
        "params": COSMOLOGY | FREE | (params or {"sigma8": None, "omegam": None}),
    }


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """The survey, and a cache in which its surrogate has been trained."""
    folder = tmp_path_factory.mktemp("baseline")
    survey = str(write_survey(folder / "survey"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COPULA_WL_CACHE", str(folder / "cache"))
        build(analysis(survey))
    return survey, folder / "cache"


def assert_is_cambs(model, info):
    draws, exact = model.theory[FAST].draws[::50], build(with_plain_camb(info))
    ours, theirs = ([x.logposterior(point) for point in draws] for x in (model, exact))
    errors = [2 * (a.logpost - b.logpost) for a, b in zip(ours, theirs)]
    assert 0 < np.sqrt(np.mean(np.square(errors))) < TOLERANCE
    np.testing.assert_allclose(*([x.derived for x in side] for side in (ours, theirs)), 2e-3)


def count_runs(inputs):
    """Other amplitudes and tilts need no new transfer functions."""
    return len({x["omch2"] for x in inputs})


@pytest.mark.parametrize(
    "variant",
    [
        {"kind": GAUSSIAN},
        {"drop_bins": [1], "ell_max": 700, "k_max": 5, "params": WITH_BARYONS},
    ],
)
def test_a_variant_adds_few_runs_and_is_right(variant, baseline, empty_cache, camb_runs):
    shutil.copytree(baseline[1], empty_cache)
    before = [cache.load(path) for path in empty_cache.glob("camb/*/*.npz")]
    first = count_runs(dict(zip(x["names"], x["values"])) for x in before)
    info = analysis(baseline[0], **variant)
    model = build(info)
    # Without reuse it takes about as many as the first. Three only confirm, however few that took.
    assert count_runs(camb_runs) <= 3 + first / 5
    assert_is_cambs(model, info)


def test_results_that_are_too_sparse_for_new_data_are_added_to(empty_cache, camb_runs):
    """The same place, but measured a thousand times better."""

    def measured(error):
        return background(near([1890, 5200], error), TWO_FREE, tolerance=TOLERANCE)

    build(measured(0.3))
    camb_runs.clear()
    info = measured(3e-4)
    assert_is_cambs(build(info), info)
    assert len(camb_runs) > 8


def test_failures_that_earlier_results_met_stay_excluded(empty_cache, monkeypatch):
    original = CambTransfers.calculate

    def fails_above_71(self, state, want_derived=True, **params):
        return False if params["H0"] > 71 else original(self, state, want_derived, **params)

    monkeypatch.setattr(CambTransfers, "calculate", fails_above_71)
    build(background(near([1890, 5200], 0.03), TWO_FREE))
    model = build(background(near([1892, 5195], 0.03), TWO_FREE))
    assert model.logpost([71.3, 0.12]) == -np.inf < model.logpost([70.7, 0.12])


def problem_of(info):
    camb = models.build_model(models.with_plain_camb(info)).theory[FAST]
    return CambProblem(camb, camb.layout())


@pytest.mark.parametrize(
    ("variant", "borrows"),
    [
        ({"k_max": 5, "params": {"wl_A2_IA": flat(-1, 1, 0.1)}}, True),
        ({"k_max": 0.5}, False),  # Halofit needs the linear spectrum far past this
        ({"k_max": 20}, False),
        ({"params": {"rdrag": None}}, False),
        ({"params": {"w": flat(-1.2, -0.8, -1)}}, False),
    ],
)
def test_only_results_that_are_the_same_are_borrowed(variant, borrows, baseline, empty_cache):
    shutil.copytree(baseline[1], empty_cache)
    problem = problem_of(analysis(baseline[0], **variant))
    borrow_results(problem)
    assert bool(result_names(problem.folder)) == borrows
    problem.camb_gives = lambda *_: False  # as it may, since they are only nearly the same
    problem.discard_stale_results()
    assert bool(result_names(problem.folder)) == borrows
