"""FastMCMC on posteriors with known answers, and as Cobaya's users run it."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from cobaya import run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump_file
from getdist import loadMCSamples
from helpers import command
from scipy import signal, stats
from targets import SAMPLER, TARGETS, Target, flat, normal

from cobaya_copula_wl.samplers.effective import effective_samples
from cobaya_copula_wl.samplers.evidence import bridge
from cobaya_copula_wl.samplers.fast_mcmc import FastMCMC
from cobaya_copula_wl.samplers.moves import STANDARD, Record, step_shares

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
# The banana of `targets`, as a file can hold it.
BANANA = {
    "likelihood": {"b": "lambda x0, x1: -x0**2 / 2 - 50 * (x1 - x0**2)**2 - np.log(0.2 * np.pi)"},
    "params": dict(zip(("x0", "x1"), TARGETS["banana"].priors)),
    "output": "chains/b",
}


def sample(target, output=None, flags=None, **options):
    options = {"seed": 1, "effective_samples": 2000, "search_prior": True} | options
    options |= {"measure_speeds": False}
    return run(target.info(**options), output=output, debug=30, **flags or {})[1]


def check(samples, target, fewest):
    """The count of samples, and the first parameter's quantiles to four sigma."""
    assert min(map(samples.getEffectiveSamples, range(len(target.priors)))) > 0.99 * fewest
    below = samples.weights @ (target.cdf(samples["x0"])[:, None] < LEVELS) / samples.norm
    assert (np.abs(below - LEVELS) < 4 * np.sqrt(LEVELS * (1 - LEVELS) / fewest)).all()


@pytest.mark.parametrize(
    ("name", "search"),
    [*((name, True) for name in TARGETS), ("banana", False), ("periodic", False)],
)
def test_the_samples_and_the_evidence_are_right(name, search):
    target = TARGETS[name]
    sampler = sample(target, search_prior=search, Rminus1_stop=0.05)
    check(sampler.samples(skip_samples=0.3, to_getdist=True), target, 2000)
    assert abs(sampler.logZ - target.ln_z) < 4 * sampler.logZstd < 0.05
    assert sampler.products()["logZ"] == sampler.logZ


def test_learning_ends_inside_the_burn_in_and_pays(monkeypatch):
    fits, adopt = [], FastMCMC._adopt
    monkeypatch.setattr(FastMCMC, "_adopt", lambda s, x: fits.append(s.n()) or adopt(s, x))
    sampler = sample(TARGETS["banana"], search_prior=False)
    assert 0 < fits[-1] <= 0.3 * sampler.n()
    assert sampler.n_steps_raw < 20 * 2000  # `mcmc` takes over a hundred for each


def test_a_proposal_that_does_not_help_is_hardly_used():
    record = Record(2)
    for kind in range(STANDARD + 1):
        for i in range(100):
            record.note(kind, kind == STANDARD or i == 0, np.ones(2))
    assert step_shares([record], np.ones(2), 1.0)[STANDARD] >= 0.95


def test_with_slow_and_fast_parameters_it_needs_fewer_slow_calls_than_mcmc():
    def slow_calls(sampler, **options):
        calls = []
        slow = {
            "external": lambda a, b: calls.append(a) or normal(np.array([a, b - a])),
            "speed": 1,
        }
        fast = {"external": lambda a, c, d: normal(np.array([c - a, d])), "speed": 1000}
        options |= {"seed": 1, "measure_speeds": False, "Rminus1_stop": 0.02}
        info = {"likelihood": {"slow": slow, "fast": fast}, "sampler": {sampler: options}}
        done = run(info | {"params": dict.fromkeys("abcd", flat(-9, 9, 0))}, debug=30)[1]
        samples = done.samples(skip_samples=0.3, to_getdist=True)
        assert samples.std("c") == pytest.approx(np.sqrt(2), rel=0.15)
        return len(calls) / min(map(samples.getEffectiveSamples, range(4)))

    ours = slow_calls(SAMPLER, search_prior=False, effective_samples=1000)
    assert ours < 0.5 * slow_calls("mcmc")


def test_a_slow_model_is_not_searched(caplog):
    target = Target(lambda x: time.sleep(0.011) or normal(x), [flat(-5, 5, 0)], 0, None)
    sampler = run(target.info(max_samples=10), output="a")[1]
    assert "learnt from the chain" in caplog.text
    assert "There is no ln Z, since the chain has only" in caplog.text
    assert np.isnan(sampler.logZ)
    assert not Path("a.logZ").exists()


def test_a_hot_chain_is_as_wide_as_it_should_be_and_has_no_evidence(caplog):
    sampler = sample(Target(normal, [flat(-20, 20, 0)] * 2, 0, None), temperature=4)
    assert sampler.collection.cov(tempered=True).diagonal() == pytest.approx(4, rel=0.12)
    assert "There is no ln Z, since the chain has a `temperature`" in caplog.text


def test_a_prior_that_cannot_be_normalised_gives_no_evidence(caplog, monkeypatch):
    monkeypatch.setattr("cobaya_copula_wl.samplers.evidence._MOST_BATCHES", 2)
    narrow = {"narrow": "lambda x0, x1: -1e4 * (x0**2 + x1**2)"}
    assert np.isnan(sample(Target(normal, [flat(-9, 9, 0)] * 2, 0, None, narrow)).logZ)
    assert "too narrow" in caplog.text


def test_priors_with_one_bound_or_none():
    priors = [{"prior": {"dist": "expon"}}, {"prior": {"dist": "norm", "loc": 0, "scale": 1}}]
    ln_z = np.log(0.5) + stats.norm.logpdf(3, 0, np.sqrt(2))
    target = Target(lambda x: normal(x[1] - 3) - x[0], priors, ln_z, stats.expon(0, 0.5).cdf)
    sampler = sample(target)
    check(sampler.samples(skip_samples=0.3, to_getdist=True), target, 2000)
    assert abs(sampler.logZ - ln_z) < 4 * sampler.logZstd


@pytest.mark.parametrize(
    "option", [{"effective_samples": -1}, {"effective_samples": "many"}, {"search_prior": "auto"}]
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(LoggedError, match=f"{next(iter(option))} must be"):
        sample(TARGETS["banana"], **option)


def test_resuming_keeps_a_finished_run_and_lengthens_it_when_asked():
    def go(count, **flags):
        options = {"effective_samples": count, "seed": 1, "search_prior": True}
        return run(BANANA | {"sampler": {SAMPLER: options}}, debug=30, **flags)[1]

    first, written = go(500), Path("chains/b.logZ").read_text()
    assert yaml.safe_load(written) == {"logZ": first.logZ, "logZstd": first.logZstd}
    assert go(500, resume=True).n() == first.n()
    assert Path("chains/b.logZ").read_text() == written

    with Path("chains/b.1.txt").open("a") as file:
        file.write("   1   4.5")  # as a kill may leave it
    assert go(3000, resume=True).logZstd < first.logZstd
    check(loadMCSamples("chains/b", settings={"ignore_rows": 0.3}), TARGETS["banana"], 3000)

    run(BANANA | {"sampler": {SAMPLER: {"max_samples": 5, "search_prior": False}}}, force=True)
    assert not [*Path("chains").glob("*.logZ"), *Path("chains").glob("*.npz")]


def test_a_seeded_chain_does_not_repeat_itself_when_resumed():
    for rows in (1500, 1800, 2100):
        options = {"seed": 1, "search_prior": True, "max_samples": rows, "effective_samples": 500}
        run(BANANA | {"sampler": {SAMPLER: options | {"Rminus1_stop": 0}}}, debug=40, resume=True)
    assert len(np.unique(np.loadtxt("chains/b.1.txt")[:, 2:4], axis=0)) == 2100


def test_killed_and_resumed_on_two_ranks(monkeypatch):
    yaml_dump_file("run.yaml", BANANA | {"sampler": {SAMPLER: {"effective_samples": 8000}}})
    monkeypatch.delenv("COBAYA_NOMPI")
    scripts = Path(sys.executable).parent
    words = [scripts / "mpiexec", "-n", "2", scripts / "cobaya-run", "run.yaml"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        while not Path("chains/b.learnt.npz").exists() and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
    assert not Path("chains/b.logZ").exists()

    log = command("cobaya-run", "run.yaml", "-r", ranks=2).stdout
    assert "The run has converged" in log
    assert "search of the whole prior" not in log
    check(loadMCSamples("chains/b", settings={"ignore_rows": 0.3}), TARGETS["banana"], 8000)
    evidence = yaml.safe_load(Path("chains/b.logZ").read_text())
    assert evidence["logZ"] == pytest.approx(TARGETS["banana"].ln_z, abs=0.02)


def test_the_error_of_the_evidence_is_its_scatter():
    """For an independent chain on a unit Gaussian, whose proposal is off centre and too wide."""
    rng, estimates = np.random.default_rng(0), []
    for _ in range(150):
        x = rng.normal(1, 1.5, 3000)
        drawn = stats.norm.logpdf(x) - stats.norm.logpdf(x, 1, 1.5)
        here = [drawn[np.abs(x).argmin()]]
        for new, limit in zip(drawn[:-1], rng.standard_exponential(3000)):
            here.append(new if limit > here[-1] - new else here[-1])
        estimates.append(bridge(np.c_[here, drawn]))
    pulls = np.divide(*np.transpose(estimates))
    assert abs(pulls.mean()) < 0.3
    assert pulls.std() == pytest.approx(1, abs=0.2)


def test_effective_samples_of_known_series():
    noise = np.random.default_rng(0).standard_normal(40_000)
    slow, fixed = signal.lfilter([1], [1, -0.8], noise), np.full(40_000, 0.3)
    sampled, derived = [1e9 + noise, np.sort(noise), fixed], [1e200 * slow, fixed + 1e-12 * slow]
    counts = effective_samples(np.transpose(sampled + derived), np.ones(40_000), 3)
    assert counts[[0, 3]] == pytest.approx([40_000, 40_000 * 0.2 / 1.8], rel=0.12)
    assert counts[1] < 10
    assert counts[[2, 4]].tolist() == [1, np.inf]
