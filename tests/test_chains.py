"""Reading chains of any sampler: their own files say whether there is a burn-in."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cobaya import run
from cobaya.output import load_samples
from cobaya.yaml import yaml_dump_file, yaml_load_file
from scipy import stats

from cobaya_copula_wl import InputError, plot, profile, verify
from cobaya_copula_wl.chains import chain_samples
from cobaya_copula_wl.workflows import verify as verify_module

NORMAL = {
    "likelihood": {"f": "lambda x: -x**2 / 2"},
    "params": {"x": {"prior": {"min": -5, "max": 5}, "ref": 0, "proposal": 1}},
    "output": "c/a",
    "debug": 40,
}


def markov(info=NORMAL, **options):
    mcmc = {"max_samples": 500, "seed": 1, "Rminus1_stop": 1e-9, "learn_every": 10**4} | options
    run(info | {"sampler": {"mcmc": mcmc}})


def nested(sampler):
    """The dead points of a perfect nested sampler of the unit normal, in Cobaya's format."""
    run(NORMAL | {"sampler": {"evaluate": None}})
    info = yaml_load_file("c/a.updated.yaml") | {"sampler": sampler}
    yaml_dump_file("c/a.updated.yaml", info, error_if_exists=False)
    volume = np.exp(-np.arange(3000) / 500)
    x, prior = 5 * volume * (-1) ** np.arange(3000), np.full(3000, np.log(10))
    weight = volume * np.exp(-(x**2) / 2)
    header = Path("c/a.1.txt").read_text().splitlines()[0][1:]
    rows = np.c_[weight / weight.sum(), prior + x**2 / 2, x, prior, prior, x**2, x**2]
    np.savetxt("c/a.1.txt", rows, header=header)


@pytest.mark.parametrize(
    "sampler", [{"polychord": None}, {"mine.Nest": {"sampler_type": "nested"}}, {"mine.Nest": None}]
)
def test_a_nested_sampler_has_no_burn_in(sampler):
    nested(sampler)
    assert chain_samples("c/a", to_getdist=True).std("x") == pytest.approx(1, abs=0.01)
    found = profile(NORMAL, "x", points=3, chain="c/a", workers=1).marginal.intervals["x"]
    assert found == pytest.approx((-1, 1), abs=0.05)
    x, density = plot("c/a").axes[0].lines[0].get_data()
    assert np.interp(1.5, x, density) == pytest.approx(np.exp(-(1.5**2) / 2), abs=0.04)
    assert verify("c/a", 10, workers=1).passed


@pytest.mark.parametrize("name", ["mcmc", "mine.Walker"])
def test_a_markov_chain_is_read_as_cobaya_reads_it(name):
    markov()
    theirs = load_samples("c/a", skip=0.3, to_getdist=True)
    info = yaml_load_file("c/a.updated.yaml") | {"sampler": {name: None}}
    yaml_dump_file("c/a.updated.yaml", info, error_if_exists=False)
    with Path("c/a.1.txt").open("a") as file:
        file.write("  2  2.41")  # a line that is still being written
    ours = chain_samples("c/a", to_getdist=True)
    np.testing.assert_allclose(ours.samples, theirs.samples, rtol=1e-12)
    np.testing.assert_array_equal(ours.weights, theirs.weights)
    assert (ours.getLower("x"), ours.getUpper("x")) == (-5, 5)


def test_a_hot_chain_is_cooled_once():
    markov(temperature=3, max_samples=2000)
    run({"output": "c/a", "post": {"suffix": "b", "skip": 0.1}, "debug": 40})
    for prefix in ("c/a", "c/a.post.b"):
        assert chain_samples(prefix, to_getdist=True).std("x") == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("skip", "left"), [(0, 350), (0.2, 400), (50, 450)])
def test_post_is_not_cut_twice(skip, left):
    markov()
    add = {"likelihood": {"g": "lambda x: x / 10"}}
    run({"output": "c/a", "post": {"suffix": "b", "skip": skip, "add": add}, "debug": 40})
    run({"output": "c/a.post.b", "post": {"suffix": "c"}, "debug": 40})
    assert len(chain_samples("c/a.post.b.post.c")) == left
    for path in Path("c").glob("a.post.b.*"):  # on its own, and under another name
        shutil.copy(path, path.name.replace("a.post.b", "moved"))
    assert len(chain_samples("moved")) == left


@pytest.mark.parametrize("sampler", [{"evaluate": {"N": 30}}, {"minimize": {"best_of": 1}}])
def test_points_that_are_no_posterior_are_refused_by_name(sampler):
    run(NORMAL | {"sampler": sampler})
    with pytest.raises(InputError, match=f"`{next(iter(sampler))}`"):
        plot("c/a")


def test_a_chain_with_two_chi2_columns():
    """Release 0.1.0 wrote these when `prefix` was empty."""
    info = NORMAL | {"params": NORMAL["params"] | {"chi2": {"derived": "lambda x: 7 + x**2"}}}
    markov(info)
    assert Path("c/a.1.txt").read_text().splitlines()[0].split().count("chi2") == 2
    rows = chain_samples("c/a")
    np.testing.assert_allclose(rows["chi2"], 7 + rows["x"] ** 2, rtol=1e-6)
    assert verify("c/a", 10, workers=1).largest_chi2 < 1e-5
    assert plot("c/a", names=["x", "chi2"]).axes[0].get_ylim()[1] > 9
    found = profile(NORMAL, "x", points=3, chain="c/a", workers=1).marginal.intervals["x"]
    assert found == pytest.approx(stats.norm.interval(0.6827), abs=0.25)


@pytest.mark.parametrize(
    ("old", "new", "passed", "words"),
    [
        ("7 + x**2", "9 + x**2", True, "Do not use the column wl_chi2"),
        ("-x**2 / 2", "-(x - 1)**2 / 2", False, "It used no surrogate"),
    ],
)
def test_verify_blames_no_tolerance_for_another_cause(old, new, passed, words):
    markov(NORMAL | {"params": NORMAL["params"] | {"wl_chi2": {"derived": "lambda x: 7 + x**2"}}})
    updated = Path("c/a.updated.yaml")
    updated.write_text(updated.read_text().replace(old, new))
    result = verify("c/a", 10, workers=1)
    assert result.passed is passed
    assert words in str(result)


def test_verify_builds_its_model_once(monkeypatch):
    markov()
    built, build = [], verify_module.build_model
    monkeypatch.setattr(verify_module, "build_model", lambda info: built.append(1) or build(info))
    assert verify("c/a", 10, workers=1).passed
    assert len(built) == 1


def test_a_chain_in_a_bare_folder_is_named_by_the_folder_or_a_file():
    markov(NORMAL | {"output": "c/"})
    expected = load_samples("c/", skip=0.3, combined=True)["x"].to_numpy()
    for name in ("c/", "c", Path("c"), "c/.", "c/1.txt", "c/updated.yaml"):
        np.testing.assert_array_equal(chain_samples(name)["x"], expected)
    assert verify("c", samples=10, workers=1).passed
    run({"output": "c/", "post": {"suffix": "b", "add": {"prior": {"p": "lambda x: 0"}}}})
    np.testing.assert_allclose(chain_samples("c/.post.b")["x"], expected)
    Path("empty").mkdir()
    with pytest.raises(InputError, match=r"no chain at empty.*empty.updated\.yaml"):
        verify("empty")
