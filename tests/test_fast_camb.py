"""FastCAMB against the real CAMB."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
from cobaya import load_samples, run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump_file, yaml_load_file
from getdist import loadMCSamples
from helpers import COPULA, FAST, GAUSSIAN, QUICK_CAMB, command, quick_paper, shipped_input
from surrogates import (
    TWO_FREE,
    assert_right_or_negligible,
    background,
    build,
    flat,
    grid,
    name_of,
    near,
    with_plain_camb,
)
from targets import SAMPLER

from cobaya_copula_wl import FastCAMB, verify
from cobaya_copula_wl.physics.one_loop import one_loop_terms
from cobaya_copula_wl.theories import camb_internals


@pytest.mark.usefixtures("trained_paper")
def test_the_papers_whole_prior_is_right_or_negligible():
    densities = [0.002, 0.01, 0.025, 0.06, 0.11, 0.2, 0.33, 0.55, 0.8, 1.0]
    assert_right_or_negligible(quick_paper(), grid(densities, np.linspace(-2.5, 8, 71)))


def test_likelihoods_cannot_tell():
    """Every kind of product, through Cobaya's own getters."""
    z, pairs = [0.0, 0.4, 1.0, 1.5], [(0.2, 0.9), (0.5, 2.0)]
    requires = {name: {"z": z} for name in ("Hubble", "fsigma8", "Omega_b")}
    requires["angular_diameter_distance_2"] = {"z_pairs": pairs}
    requires["sigma_R"] = {"z": z[:2], "R": [8.0, 20.0], "k_max": 1}
    requires["Pk_interpolator"] = {"z": z, "k_max": 1, "nonlinear": False}
    requires["Pk_interpolator"]["vars_pairs"] = [
        ("delta_nonu", "delta_nonu"),
        ("Weyl", "delta_tot"),
    ]
    requires["rdrag"] = None
    info = quick_paper()
    info["params"]["Omega_dm"]["prior"] = {"min": 0.18, "max": 0.22}
    info["likelihood"]["asks"] = {"external": lambda _self: 0.0, "requires": requires}

    def products(model):
        derived = model.logposterior({"Omega_dm": 0.2, "logA": 2.95}).derived
        p = model.provider
        spectra = [
            p.get_Pk_interpolator(pair, False) for pair in requires["Pk_interpolator"]["vars_pairs"]
        ]
        return [
            *(derived[:3], p.get_Hubble(z[1:]), p.get_Hubble(0.4, "1/Mpc"), p.get_fsigma8(z)),
            *(p.get_Omega_b(1.0), p.get_angular_diameter_distance_2([*pairs, (2, 1)])),
            *(
                *p.get_sigma_R(),
                p.get_param("rdrag"),
                *(s.P(0.7, [0.01, 0.1, 0.9]) for s in spectra),
            ),
        ]

    exact = products(build(with_plain_camb(copy.deepcopy(info)), stop_at_error=True))
    fast = build(info, stop_at_error=True)
    with fast.theory[FAST].guessing():  # or P(k) would be the real CAMB's
        learned = products(fast)
    for ours, theirs in zip(learned, exact):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=2e-3)


def test_one_loop_terms_are_learned_without_the_linear_spectrum(monkeypatch):
    def reads(_self):
        return -0.5 * (np.log(_self.provider.get_one_loop()[0, 0] / 700) / 0.2) ** 2

    info = background(None, {"As": flat(1e-9, 4e-9, 2e-9), "mnu": 0}, extra_args=QUICK_CAMB)
    power = {"z": [0.5], "k_max": 1}
    requires = {"one_loop": None, "Pk_grid": power}
    info["likelihood"]["asks"] = {"external": reads, "requires": requires}
    requires = {"Pk_grid": power | {"z": [0, 0.5], "nonlinear": False}}
    plain = with_plain_camb(copy.deepcopy(info))
    plain["likelihood"]["asks"] = {"external": lambda _self: 0.0, "requires": requires}
    model, plain = build(info, stop_at_error=True), build(plain, stop_at_error=True)
    camb = model.theory[FAST]
    assert not any("False" in product.name for product in camb.surrogate.layout.products)
    plain.logposterior([2e-9])
    k, _, power = plain.provider.get_Pk_grid(nonlinear=False)
    expected = one_loop_terms(k, power[0])

    calls = []
    monkeypatch.setattr(
        camb_internals, "one_loop_terms", lambda *x: calls.append(x) or one_loop_terms(*x)
    )
    model.logposterior([2e-9])
    np.testing.assert_allclose(camb.get_one_loop(), expected, rtol=1e-4, atol=1e-5)
    assert not calls
    with camb.exactly():
        for _ in range(2):
            model.logposterior([2e-9])
            np.testing.assert_allclose(model.provider.get_one_loop(), expected, 1e-8, 1e-8)
    assert len(calls) == 1


def test_wmap_with_theta(packages):
    info = shipped_input("wmap3", plain=False)
    info["params"] |= {"ombh2": 0.0222, "omch2": 0.105, "ns": 0.955, "tau": 0.089, "logA": 3.02}
    info["theory"][FAST]["tolerance"] = 0.05
    model = build(info, packages_path=packages)
    for theta in (1.033, 1.041):
        ours = model.logposterior([theta])
        with model.theory[FAST].exactly():
            theirs = model.logposterior([theta])
        assert ours.logpost == pytest.approx(theirs.logpost, abs=0.05)
        np.testing.assert_allclose(ours.derived, theirs.derived, rtol=3e-4)
        assert ours.logpost != theirs.logpost


def test_bao_keeps_its_excluded_region(packages, monkeypatch):
    """CAMB refuses w + wa > 0."""
    info = background(None, {"w": flat(-2, 0, -1), "wa": flat(-3, 2, 0), "rdrag": None})
    info["likelihood"] = {"bao.desi_dr2": None}
    info["params"] |= {"H0": 64.0, "omch2": 0.12}
    info["theory"][FAST] = {"extra_args": {"dark_energy_model": "ppf"}}
    points = np.vstack(
        [
            grid(*[np.linspace(*r, 12) for r in ((-2, 0), (-3, 2))]),
            grid(np.linspace(-0.6, -0.3, 12), np.linspace(-2.2, -1.2, 12)),
        ]
    )
    ours, theirs = assert_right_or_negligible(info, points, packages_path=packages)
    assert np.isinf(theirs).sum() > 10
    np.testing.assert_array_equal(np.isinf(ours), np.isinf(theirs))

    # A step that CAMB would accept does not wait for it to say so.
    model = build(info, packages_path=packages)
    monkeypatch.delattr(camb_internals.CAMB, "set")
    with model.theory[FAST].guessing():
        assert np.isfinite(model.logpost([-0.2, 0.1]))


def test_the_range_of_h0_cuts_through_the_posterior():
    params = {"H0": None, "cosmomc_theta": flat(0.009, 0.012, 0.0104)}
    info = background(near([1890, 5200], 0.1), params, extra_args={"theta_H0_range": [60, 72]})
    ours, theirs = assert_right_or_negligible(info, np.linspace(0.0100, 0.0107, 60)[:, None])
    assert np.isinf(theirs[[0, -1]]).all()
    np.testing.assert_array_equal(np.isinf(ours), np.isinf(theirs))


def test_failures_inside_the_posterior_stay_excluded(monkeypatch):
    from cobaya.theories.camb.camb import CambTransfers

    original = CambTransfers.calculate

    def fails_above_71(self, state, want_derived=True, **params):
        return False if params["H0"] > 71 else original(self, state, want_derived, **params)

    monkeypatch.setattr(CambTransfers, "calculate", fails_above_71)
    info = background(near([1890, 5200], 0.03), TWO_FREE)
    ours, theirs = assert_right_or_negligible(
        info, grid(np.linspace(60, 76, 25), np.linspace(0.1, 0.14, 5))
    )
    np.testing.assert_array_equal(np.isinf(ours), np.isinf(theirs))


def test_a_second_mode_far_from_ref_is_not_lost():
    def two_modes(chi):
        return np.logaddexp(near([1890, 5200], 0.004)(chi), near([2000, 4500], 0.004)(chi))

    points = grid(np.linspace(50, 75, 60), np.linspace(0.09, 0.3, 50))
    _, theirs = assert_right_or_negligible(background(two_modes, TWO_FREE), points)
    assert np.ptp(points[theirs < 25, 1]) > 0.08


def test_the_cache_is_reused_repaired_and_rebuilt(empty_cache, camb_runs):
    info = background(near([1890, 5200]), TWO_FREE)
    name, first = name_of(build(info)), len(camb_runs)
    assert name_of(build(info)) == name
    assert len(camb_runs) == first + 1  # to see that CAMB is the same

    (surrogate,) = (p for p in empty_cache.glob("surrogates/*.npz") if "start" not in p.name)
    results = sorted(empty_cache.glob("camb/*/*.npz"))
    for path in (surrogate, *results):
        assert all(array.dtype != object for array in np.load(path, allow_pickle=False).values())
    surrogate.write_bytes(surrogate.read_bytes()[:500] + b"damage" + surrogate.read_bytes()[506:])
    results[0].write_bytes(b"")
    assert name_of(build(info)) == name
    assert len(camb_runs) <= first + 3

    # The same settings, but a likelihood that has changed where no key can see it.
    moved = background(near([2100, 5600]), TWO_FREE)
    assert name_of(build(moved)) != name
    assert_right_or_negligible(moved, grid(np.linspace(55, 70, 30), np.linspace(0.08, 0.15, 10)))


def test_a_killed_training_keeps_its_results_and_ends_the_same(empty_cache, camb_runs, monkeypatch):
    info = background(near([1890, 5200]), TWO_FREE)
    name, whole = name_of(build(info)), len(camb_runs)
    monkeypatch.setenv("COPULA_WL_CACHE", str(empty_cache / "other"))
    counted = FastCAMB.run_camb

    def killed(*args):
        if len(camb_runs) == whole + 12:
            raise KeyboardInterrupt
        return counted(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FastCAMB, "run_camb", killed)
        build(info)
    assert name_of(build(info)) == name
    assert len(camb_runs) == 2 * whole + 1


def test_another_likelihood_reuses_cambs_results(empty_cache, camb_runs):
    build(background(near([1890, 5200]), TWO_FREE))
    first = len(camb_runs)
    build(background(near([1895, 5190]), TWO_FREE) | {"prior": {"other": "lambda H0: 0"}})
    assert len(camb_runs) - first < 0.7 * first


def test_a_surrogate_that_fails_its_check_is_never_used(empty_cache):
    info = background(near([1890, 5200]), TWO_FREE, tolerance=1e-9, max_runs=30)
    with pytest.raises(LoggedError, match=r"no surrogate could be trained: after \d+ runs"):
        build(info)
    assert not [p for p in empty_cache.glob("surrogates/*.npz") if "start" not in p.name]


def test_what_cannot_be_learned_is_refused_by_name():
    info = background(near([1890, 5200]), TWO_FREE)
    info["likelihood"]["asks"]["requires"]["CAMBdata"] = None
    with pytest.raises(LoggedError, match="cannot learn the product 'CAMBdata'"):
        build(info)


def test_the_main_job_on_two_ranks_and_all_that_follows_it(trained_paper, tmp_path):
    info = quick_paper() | {"output": "chains/a"}
    info["sampler"][SAMPLER]["seed"] = 1
    yaml_dump_file("run.yaml", info)
    env = {"COPULA_WL_CACHE": str(tmp_path / "empty cache")}
    log = command("cobaya-run", "run.yaml", ranks=2, env=env).stdout
    assert "The run has converged" in log
    assert float(re.search(r"rms error in chi-square (\S+) \(tolerance", log)[1]) < 0.01
    s8 = loadMCSamples("chains/a", settings={"ignore_rows": 0.3}).getMargeStats().parWithName("S8")
    assert 0.55 < s8.mean < 0.7

    # One process, with another empty cache, has trained the very same surrogate.
    name = yaml_load_file("chains/a.updated.yaml")["theory"][FAST]["version"]
    assert name == trained_paper
    assert "successful" in command("cobaya-run", "run.yaml", "--test", "-o", "t").stdout

    result = verify("chains/a", samples=12, workers=1)
    assert result.passed
    assert 0 < result.rms_chi2 < 0.02
    assert set(result.shifts) == {"Omega_dm", "logA", "omegam", "sigma8", "S8", "wl_chi2"}

    before = np.loadtxt("chains/a.1.txt")
    info["sampler"][SAMPLER] |= {"Rminus1_stop": 1e-9, "max_samples": len(before) + 500}
    yaml_dump_file("more.yaml", info)
    assert "Using the surrogate" in command("cobaya-run", "more.yaml", "-r", ranks=2).stdout
    assert len(np.loadtxt("chains/a.1.txt")) > len(before)
    assert yaml_load_file("chains/a.updated.yaml")["theory"][FAST]["version"] == name


def short_chain():
    info = quick_paper() | {"output": "chains/a", "debug": 40}
    info["sampler"][SAMPLER] |= {"max_samples": 300, "seed": 1}
    run(info)
    return info


@pytest.mark.usefixtures("trained_paper")
def test_post_uses_the_chains_surrogate_and_never_trains(camb_runs, caplog):
    short_chain()
    camb_runs.clear()
    block = quick_paper()["likelihood"][COPULA]
    remove, add = {"likelihood": [COPULA]}, {"likelihood": {GAUSSIAN: block}}
    run({"output": "chains/a", "post": {"suffix": "g", "remove": remove, "add": add}})
    assert "Using the chain's surrogate" in caplog.text
    assert not camb_runs
    last = load_samples("chains/a.post.g", combined=True).data.iloc[-1]
    exact = build(with_plain_camb(quick_paper() | {"likelihood": {GAUSSIAN: block}}))
    chi2 = -2 * exact.loglike([last["Omega_dm"], last["logA"]])[0]
    assert last[f"chi2__{GAUSSIAN}"] == pytest.approx(chi2, abs=0.05)
    assert last["wl_chi2"] == pytest.approx(exact.likelihood[GAUSSIAN].goodness_of_fit(), abs=0.05)
    assert verify("chains/a.post.g", samples=10, workers=1).passed


@pytest.mark.usefixtures("trained_paper")
def test_verify_finds_a_chain_that_is_wrong():
    short_chain()
    updated = Path("chains/a.updated.yaml")
    updated.write_text(
        updated.read_text().replace("halofit_version: original", "halofit_version: takahashi")
    )
    result = command(
        "copula-wl", "verify", "chains/a", "--samples", 10, "--workers", 2, check=False
    )
    assert result.returncode == 1
    assert "FAILS" in result.stdout


@pytest.mark.usefixtures("trained_paper")
def test_minimize():
    _, sampler = run(quick_paper() | {"output": None}, minimize=True, debug=40)
    assert sampler.products()["minimum"]["wl_chi2"] < 1


def test_pips_camb_counts_as_installed():
    assert FastCAMB.is_installed(path=str(Path.cwd()))
