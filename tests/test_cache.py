"""A cached surrogate is used only if it still describes this CAMB and this posterior."""

import shutil
import threading
from pathlib import Path

import camb
import numpy as np
import pytest
from cobaya import run
from cobaya.likelihood import LikelihoodExternalFunction
from cobaya.log import LoggedError
from cobaya.theories.camb.camb import CAMB
from helpers import FAST, command
from surrogates import TWO_FREE, background, build, name_of, near, with_plain_camb

from cobaya_copula_wl import FastCAMB, cache, profile, verify

POINT = [70, 0.12]


def distances(params=None):
    return background(near([1890, 5200]), TWO_FREE | {"omegam": None} | (params or {}))


def assert_is_cambs(info):
    fast, exact = (
        build(x).logposterior(POINT, as_dict=True) for x in (info, with_plain_camb(info))
    )
    assert fast["logpost"] == pytest.approx(exact["logpost"], abs=0.02)
    assert fast["derived"] == pytest.approx(exact["derived"], rel=1e-3)
    return fast


def test_a_fixed_value_inside_a_python_function(empty_cache):
    def with_baryons(omega_b):
        return distances({"h": {"value": 0.7, "drop": True}, "ombh2": lambda h: omega_b * h * h})

    first, second = (assert_is_cambs(with_baryons(x))["derived"]["omegam"] for x in (0.042, 0.06))
    assert second - first == pytest.approx(0.018, abs=1e-3)


def test_a_camb_that_is_changed_in_memory(empty_cache, monkeypatch):
    stock = assert_is_cambs(distances())
    original = camb.CAMBdata.comoving_radial_distance
    monkeypatch.setattr(
        camb.CAMBdata, "comoving_radial_distance", lambda self, z: 1.02 * original(self, z)
    )
    assert abs(assert_is_cambs(distances())["logpost"] - stock["logpost"]) > 1
    # A new posterior has no surrogate to check, but must not train on the old results.
    monkeypatch.undo()
    monkeypatch.setenv("COPULA_WL_CACHE", str(empty_cache))
    assert_is_cambs(background(near([1900, 5210]), TWO_FREE | {"omegam": None}))


def test_a_modified_camb_of_the_same_version_in_site_packages(empty_cache):
    """The change shows only at H0 over 70, so a single test of its results could miss it."""
    copy = Path("site-packages/camb").absolute()
    shutil.copytree(Path(camb.__file__).parent, copy, ignore=shutil.ignore_patterns("*.pyc"))
    for libraries in Path(camb.__file__).parents[1].glob("camb.libs"):  # those of its wheel
        (copy.parent / libraries.name).symlink_to(libraries)
    Path("fit.py").write_text(
        f"import sys; sys.path[:0] = {[str(copy.parent), str(Path(__file__).parent)]}\n"
        "from surrogates import *\n"
        "model = build(background(near([1890, 5200]), TWO_FREE))\n"
        "print(model.logpost([71, 0.12]))\n"
    )
    stock = float(command("python", "fit.py").stdout.split()[-1])
    with (copy / "results.py").open("a") as file:
        file.write(
            "\n_stock = CAMBdata.comoving_radial_distance\n"
            "CAMBdata.comoving_radial_distance = lambda self, z: _stock(self, z) * (\n"
            "    1 - 0.005 * max(self.Params.H0 - 70, 0) ** 3 / (1 + (self.Params.H0 - 70) ** 2))\n"
        )
    assert abs(float(command("python", "fit.py").stdout.split()[-1]) - stock) > 0.05


def test_a_new_release_of_a_likelihood_keeps_its_surrogate(empty_cache, monkeypatch, camb_runs):
    monkeypatch.setattr(LikelihoodExternalFunction, "get_version", lambda _: "0.1.0", raising=False)
    name = name_of(build(distances()))
    camb_runs.clear()
    monkeypatch.setattr(LikelihoodExternalFunction, "get_version", lambda _: "0.2.0")
    assert name_of(build(distances())) == name
    assert len(camb_runs) == 1


def test_the_draws_of_training_are_kept(empty_cache):
    trained, loaded = (build(distances()) for _ in range(2))
    draws = trained.theory[FAST].draws
    np.testing.assert_array_equal(loaded.theory[FAST].draws, draws)
    assert len(draws) > 100
    # With two parameters, ln posterior lies 1 below its peak on average.
    heights = np.array([loaded.logpost(point) for point in draws])
    assert heights.max() - heights.mean() == pytest.approx(1, abs=0.4)


class Subclass(FastCAMB):
    pass


@pytest.mark.parametrize("block", [{"external": FastCAMB}, {"class": "test_cache.Subclass"}])
def test_verify_runs_the_real_camb_whatever_the_class_is_called(block, real_runs):
    info = distances() | {"theory": {"mine": block}, "output": "a"}
    run(info | {"sampler": {"mcmc": {"max_samples": 200, "seed": 1, "max_tries": 1e4}}}, debug=40)
    real_runs.clear()
    result = verify("a", samples=12, workers=1)
    assert len(real_runs) >= 10
    assert result.passed
    assert result.rms_chi2 > 1e-5


def test_an_unknown_option_of_cobayas_camb_is_refused_once_it_is_set(monkeypatch):
    defaults = CAMB.get_defaults()
    added = classmethod(lambda cls, **_: defaults | {"external_growth": False})
    own = FastCAMB.get_defaults()
    monkeypatch.setattr(CAMB, "get_defaults", added, raising=False)
    monkeypatch.setattr(
        FastCAMB, "get_defaults", classmethod(lambda cls, **_: own | added.__func__(cls)), False
    )
    assert "+" in name_of(build(distances()))
    with pytest.raises(LoggedError, match="cannot learn with `external_growth`"):
        build(distances() | {"theory": {FAST: {"external_growth": True}}})


def test_a_cache_that_cannot_be_written_costs_only_time(monkeypatch, caplog):
    caplog.set_level("WARNING")
    Path("file").touch()
    monkeypatch.setenv("COPULA_WL_CACHE", str(Path("file/cache").absolute()))
    result = profile(distances(), "H0", points=3, workers=1)
    assert result.best["H0"] == pytest.approx(70, abs=3)
    assert caplog.text.count("cannot be written") == 1


def test_the_lock_makes_a_second_holder_wait(tmp_path):
    events, waiting = [], threading.Event()

    def second():
        with cache.locked(tmp_path / "a.lock", waiting.set):
            events.append("second")

    with cache.locked(tmp_path / "a.lock", lambda: events.append("first waited")):
        thread = threading.Thread(target=second)
        thread.start()
        assert waiting.wait(30)
        thread.join(0.2)
        events.append("first")
    thread.join(30)
    assert events == ["first", "second"]
