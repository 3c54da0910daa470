"""The variants of an analysis use the results of CAMB that are there."""

import shutil

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from helpers import COPULA, COSMOLOGY, FAST, QUICK_CAMB, write_survey
from surrogates import TWO_FREE, background, build, flat, near, with_plain_camb

from cobaya_copula_wl import cache

TOLERANCE = 0.05
FREE = {"omch2": flat(0.08, 0.2, 0.12), "As": flat(0.8e-9, 4e-9, 2e-9), "ns": flat(0.9, 1.05, 0.96)}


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
        {"drop_bins": [1], "k_max": 5, "params": {"omegam": None}},
        {"ell_max": 700, "k_max": 5, "params": {"wl_A_mod": flat(0.7, 1.1, 0.9), "sigma8": None}},
    ],
)
def test_a_variant_adds_few_runs_and_is_right(variant, baseline, empty_cache, camb_runs):
    shutil.copytree(baseline[1], empty_cache)
    before = [cache.load(path) for path in empty_cache.glob("camb/*/*.npz")]
    first = count_runs(dict(zip(x["names"], x["values"])) for x in before)
    info = analysis(baseline[0], **variant)
    model = build(info)
    assert count_runs(camb_runs) < first
    assert_is_cambs(model, info)


def test_results_that_depend_on_k_max_are_not_borrowed(baseline, empty_cache, caplog):
    """Halofit needs the linear spectrum far past this."""
    shutil.copytree(baseline[1], empty_cache)
    info = analysis(baseline[0], k_max=0.5)
    info["theory"][FAST] |= {"max_runs": 1, "tolerance": 1e-9}
    with pytest.raises(LoggedError, match="no surrogate could be trained"):
        get_model(info)
    assert "are not used, since they differ" in caplog.text
    assert "with 0 earlier results" in caplog.text


def test_results_with_another_free_parameter_are_neither_used_nor_lost(empty_cache, caplog):
    build(background(near([1890, 5200]), TWO_FREE | {"w": flat(-1.2, -0.8, -0.9)}))
    results = list(empty_cache.glob("camb/*/*.npz"))
    get_model(background(near([1890, 5200]), TWO_FREE))
    assert "with 0 earlier results" in caplog.text
    assert all(path.exists() for path in results)
