"""`compare` and `reproduce`: the verdict, unusual inputs, and the files that they must keep."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import toy_models
from cobaya import run
from helpers import COPULA, GAUSSIAN, amplitude_input

from cobaya_copula_wl import (
    CopulaLikelihood,
    GaussianLikelihood,
    InputError,
    compare,
    fit,
    mock,
    plot,
    reproduce,
)
from cobaya_copula_wl.chains import chain_input
from cobaya_copula_wl.workflows import compare as compare_module
from cobaya_copula_wl.workflows import comparison, variants
from cobaya_copula_wl.workflows.comparison import Summary, verdict

QUICK = {"mocks": 0, "effective_samples": 0, "workers": 1}


def quick_input(prior=None):
    prior = prior or {"min": -0.5, "max": 0.5}
    params = {"wl_m": {"prior": prior, "ref": 0, "proposal": 0.01}}
    info = amplitude_input("sato2010_2000deg2", params=params, k_max=1.5)
    mcmc = {"max_samples": 100, "learn_every": 1000, "seed": 1, "measure_speeds": False}
    return info | {"sampler": {"mcmc": mcmc}}


@pytest.mark.parametrize(
    ("shift", "error", "ratio", "over_mocks", "matters", "words"),
    [
        (0.1, 0.02, 1.02, None, False, "does not matter: the copula moves b most, by 0.10 +- 0.02"),
        (-0.4, 0.02, 1.02, None, True, "matters: the copula moves b most, by 0.40"),
        (0.35, 0.05, 1.02, None, None, "may just matter"),
        (0.1, 0.02, 0.85, None, True, "width of b most, by -15%"),
        (0.1, 0.05, 1.12, None, None, "may just matter"),
        (0.1, 0.4, 1.0, None, None, "error is too large"),
        (2.0, 0.02, 1.5, 0.1, False, "over mocks, the copula moves b most, by 0.10"),
        (0.1, 0.02, 1.0, -0.5, True, "over mocks"),
    ],
)
def test_the_verdict(shift, error, ratio, over_mocks, matters, words):
    summaries = {
        "a": Summary(0, 1, -2, 2, 1000, 0.01, 0.01, 1.0, 0.0, 0.01),
        "b": Summary(0, 1, -2, 2, 1000, shift, error, ratio, over_mocks or np.nan, 0.01),
    }
    found, text = verdict(summaries, noiseless=over_mocks is not None)
    assert found is matters
    assert words in text


@pytest.mark.parametrize(
    "name", ["contours.png", "summary.json", "spectra.png", "spectra_2.png", "copula.covmat"]
)
def test_compare_overwrites_nothing(name):
    Path(name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} exists"):
        compare(quick_input(), ".")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["figure1.png", "figure1/summary.txt", "figure1/summary.json"])
def test_reproduce_overwrites_nothing(name):
    Path("figure1").mkdir()
    Path(name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} exists"):
        reproduce(".")
    assert Path(name).read_text() == "mine"


def test_a_comparison_killed_while_it_writes_resumes(monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    Path("summary.txt").write_text("an older run")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(compare_module.plots, "save", killed)
        compare(quick_input(), ".", force=True, **QUICK)
    before = np.loadtxt("gaussian.1.txt")
    Path("contours.png").write_text("mine")
    with pytest.raises(InputError, match=r"unfinished.* move away contours\.png"):
        compare(quick_input(), ".", **QUICK)
    Path("contours.png").unlink()
    compare(quick_input(), ".", **QUICK)
    np.testing.assert_array_equal(np.loadtxt("gaussian.1.txt")[: len(before)], before)
    assert "wl_m" in Path("summary.txt").read_text()


def test_chains_of_mcmc_are_not_resumed():
    run(quick_input() | {"output": "out/gaussian", "debug": 40})
    with pytest.raises(InputError, match=r"out holds chains of `mcmc`.*--force"):
        compare(quick_input(), "out", **QUICK)


def test_only_gaussian_priors_and_another_sampler(caplog, monkeypatch):
    monkeypatch.setattr(comparison, "_DEFAULT_MCMC", quick_input()["sampler"]["mcmc"])
    built, build = [], compare_module.build_model
    monkeypatch.setattr(compare_module, "build_model", lambda info: built.append(1) or build(info))
    info = quick_input({"dist": "norm", "loc": 0, "scale": 1e-4})
    info |= {"sampler": {"polychord": {"nlive": 50}}, "minimize": True}
    info["params"]["wl_m"]["proposal"] = 1e-4
    info["likelihood"][COPULA]["data"] = mock(info, "noiseless").values[0]
    with caplog.at_level("INFO"):
        result = compare(info, "out", names=["wl_m"], **QUICK | {"mocks": 10})
    assert "not the input's `polychord`" in caplog.text
    # The prior is far narrower than the likelihood, so it is the posterior under either density.
    for one in result.runs.values():
        assert one.parameters["wl_m"].sigma == pytest.approx(1e-4, rel=0.25)
    # One model shows the statistics and computes nothing. Each density then has one.
    assert (result.matters, result.runs["copula"].mocks_fitted, len(built)) == (False, 10, 3)
    assert json.loads(Path("out/summary.json").read_text())["matters"] is False


def test_an_external_class_of_ours_is_swapped_and_an_external_function_is_kept():
    blocks = {
        "a": {"external": CopulaLikelihood, "marginal": "gamma", "k_max": 2},
        "b": "lambda x: x",
    }
    swapped = variants.with_density({"likelihood": blocks}, "gaussian")["likelihood"]
    assert swapped == {"a": {"class": GAUSSIAN, "k_max": 2}, "b": "lambda x: x"}


@functools.cache
def plain_best_fits():
    info = quick_input()
    inputs = [
        info | {"likelihood": {kind: info["likelihood"][COPULA]}} for kind in (GAUSSIAN, COPULA)
    ]
    return [fit(one, starts=1).parameters["wl_m"].value for one in inputs]


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("toy_models.BrighterCopula", {}),
        ("mine", {"external": toy_models.BrighterGaussian}),
    ],
)
def test_a_subclass_keeps_what_it_overrides_under_both_densities(name, block, monkeypatch):
    info, gain = quick_input(), 1.1
    info["likelihood"] = {name: info["likelihood"][COPULA] | block}
    info["params"]["wl_m"]["ref"] = 1 / gain - 1
    result = compare(info, "out", **QUICK | {"workers": None})
    gaussian, copula = plain_best_fits()
    assert abs(gaussian - copula) > 1e-4  # so that the wrong density would show
    best = [gain * (1 + one.best_fit["wl_m"]) - 1 for one in result.runs.values()]
    assert best == pytest.approx([gaussian, copula], abs=3e-5)
    monkeypatch.setattr(variants, "_made", {})  # as in a new process
    for one, kind in zip(result.runs.values(), (GaussianLikelihood, CopulaLikelihood)):
        assert issubclass(chain_input(one.chain)["likelihood"][name]["external"], kind)
    assert len(plot(["out/gaussian", "out/copula"]).axes[0].lines) == 2
