"""Cobaya's own commands, run for real."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cobaya import load_samples, run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump_file
from getdist import loadMCSamples
from helpers import COPULA, GAUSSIAN, INPUTS, QUICK_CAMB, ROOT, command, one_bin, shipped_input
from stored_vectors import STAND_IN


def amplitude_only(name="sato2010_copula", samples=150):
    """A shipped input whose one free parameter needs no new transfer functions."""
    info = shipped_input(name)
    info["theory"]["camb"]["extra_args"] |= QUICK_CAMB
    info["params"]["Omega_dm"] = {"value": 0.196, "drop": True}
    info["params"]["logA"]["proposal"] = 0.1
    del info["params"]["omegam"], info["params"]["S8"]
    mcmc = {"max_samples": samples, "Rminus1_stop": 1e-9, "measure_speeds": False, "seed": 1}
    return info | {
        "sampler": {"mcmc": mcmc},
        "output": "chains/a",
        "stop_at_error": True,
        "debug": 30,
    }


@pytest.mark.parametrize(
    ("name", "option", "citation"),
    [
        (COPULA, "convention: standard", "Takeuchi"),
        (GAUSSIAN, "prefix: wl_", "Takeuchi"),
        ("cobaya_copula_wl.WMAP", "release: 3", "Hinshaw"),
        ("cobaya_copula_wl.FastCAMB", "reach: 25", "Lewis"),
    ],
)
def test_doc_and_bib(name, option, citation):
    assert option in command("cobaya-doc", name).stdout
    assert citation in command("cobaya-bib", name).stdout


def test_minimize_finds_the_fiducial():
    info = amplitude_only("sato2010_gaussian")
    info["sampler"] = {"minimize": {"override_bobyqa": {"rhoend": 1e-3}}}
    info["theory"]["camb"] = shipped_input("sato2010_gaussian")["theory"]["camb"]
    _, sampler = run(info)
    assert sampler.products()["minimum"]["logA"] == pytest.approx(np.log(20.45), abs=2e-3)


def test_resume_continues_unless_the_data_changed():
    info = amplitude_only(samples=60)
    info["likelihood"][COPULA]["survey"] = one_bin("survey", 1.0)
    run(info)
    before = np.loadtxt("chains/a.1.txt")
    info["sampler"]["mcmc"]["max_samples"] = 120
    run(info, resume=True)
    after = np.loadtxt("chains/a.1.txt")
    assert len(after) > len(before)
    np.testing.assert_array_equal(after[: len(before)], before)

    np.savetxt("survey/cov.txt", 2 * np.loadtxt("survey/cov.txt"))
    for _ in range(2):  # a refusal must not record the new data as the run's own
        with pytest.raises(LoggedError, match="has changed since this run began"):
            run(info, resume=True)
    np.testing.assert_array_equal(np.loadtxt("chains/a.1.txt"), after)
    run(info, force=True)


def test_post_swaps_the_gaussian_for_the_copula():
    run(amplitude_only("sato2010_gaussian"))
    remove = {"likelihood": [GAUSSIAN], "params": ["wl_chi2"]}
    add = {"likelihood": {COPULA: {"survey": "sato2010_25deg2"}}, "params": {"wl_chi2": None}}
    run({"output": "chains/a", "post": {"suffix": "copula", "remove": remove, "add": add}})
    old, new = (load_samples(name, combined=True) for name in ("chains/a", "chains/a.post.copula"))
    ratio = np.exp(-0.5 * (new[f"chi2__{COPULA}"] - old[f"chi2__{GAUSSIAN}"]))
    change = new["weight"] / old["weight"]
    np.testing.assert_allclose(change / change.mean(), ratio / ratio.mean(), rtol=1e-4)
    assert ratio.std() > 0.05 * ratio.mean()
    assert not np.allclose(new["wl_chi2"], old["wl_chi2"])


@pytest.mark.parametrize("threads", ["1", "2"])
def test_two_mpi_ranks_write_two_chains(threads):
    yaml_dump_file("run.yaml", amplitude_only())
    command(
        "cobaya-run",
        "run.yaml",
        ranks=2,
        env={"OMP_NUM_THREADS": threads, "OMP_WAIT_POLICY": "passive"},
    )
    written = {path.name.removeprefix("a.") for path in Path("chains").iterdir()}
    assert written == {
        "1.txt",
        "2.txt",
        "checkpoint",
        "covmat",
        "input.yaml",
        "progress",
        "updated.yaml",
    }
    first, second = (np.loadtxt(f"chains/a.{rank}.txt") for rank in (1, 2))
    assert first[-1, 2] != second[-1, 2]
    amplitude = loadMCSamples("chains/a").getMargeStats().parWithName("logA")
    assert abs(amplitude.mean - 3) < 2 * amplitude.err < 0.4


def test_a_bad_file_stops_both_mpi_ranks():
    info = amplitude_only()
    info["likelihood"][COPULA]["survey"] = one_bin("survey", 1.0)
    Path("survey/cov.txt").write_text("1 2 3")
    yaml_dump_file("run.yaml", info | {"stop_at_error": False})
    result = command("cobaya-run", "run.yaml", ranks=2, check=False, timeout=60)
    assert result.returncode != 0
    assert "cov.txt: the covariance is 1 x 3" in result.stdout


@pytest.mark.parametrize("name", sorted(path.stem for path in INPUTS.glob("*.yaml")))
def test_every_input_starts_near_its_peak_with_plain_camb(name, request):
    info = shipped_input(name) | {"sampler": {"evaluate": {"seed": 1, "N": 2}}, "output": None}
    if "cobaya-install" in (INPUTS / f"{name}.yaml").read_text():
        info["packages_path"] = request.getfixturevalue("packages")
    if name == "des_y3_shear":  # the user downloads the real file
        stand_in = request.getfixturevalue("shared") / "reference" / STAND_IN
        info["likelihood"][GAUSSIAN]["survey"] = str(stand_in)
    if name.startswith(("des", "kids")):  # a coarse CAMB is good enough, and takes half the time
        info["theory"]["camb"]["extra_args"]["lAccuracyBoost"] = 0.5
        for block in info["likelihood"].values():
            block["k_max"] = 5
    _, sampler = run(info, stop_at_error=True, debug=40)
    point, other = (row for _, row in sampler.products()["sample"].data.iterrows())
    assert np.isfinite(point).all()
    # GetDist fails on a parameter that is constant or NaN.
    columns = sampler.model.prior.params + sampler.model.derived_params
    assert (np.abs(point / other - 1)[columns] > 1e-7).all()
    assert point["S8"] == pytest.approx(point["sigma8"] * np.sqrt(point["omegam"] / 0.3), 1e-4)
    for like in sampler.model.likelihood.values():
        if hasattr(like, "survey"):
            assert point[f"{like.prefix}chi2"] < 2 * len(like.data) + 50


def test_importing_loads_no_extra_and_no_matplotlib():
    code = (
        "import sys, cobaya_copula_wl as wl; assert 'numpy' not in sys.modules;"
        "wl.CopulaLikelihood, wl.WMAP, wl.FastCAMB;"
        "assert not {'matplotlib', 'pyccl', 'sacc', 'astropy'} & set(sys.modules)"
    )
    command("python", "-c", code)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(route):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run(["git", "clone", "-q", ROOT, "clone"], check=True)
        command("python", "-m", "pip", "wheel", "--no-deps", "-w", "dist", "./clone")
        source = next(Path("dist").glob("*.whl"))
    command("python", "-m", "pip", "install", "--no-deps", "--target", "site", source)
    # Without `site`, the editable install of the checkout cannot fill in for a missing file.
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    env = {"PYTHONPATH": os.pathsep.join([str(Path("site").absolute()), *libraries])}
    package = Path("site/cobaya_copula_wl")
    example = package / "input_yamls" / "sato2010_copula.yaml"
    assert (
        "Signal to noise"
        in command("python", "-S", "site/bin/copula-wl", "check", example, env=env).stdout
    )
    info = shipped_input("sato2010_copula", plain=False) | {"sampler": {"evaluate": None}}
    info["params"]["Omega_dm"] = {"value": 0.196, "drop": True}
    yaml_dump_file("run.yaml", info)
    log = command("python", "-S", "-m", "cobaya", "run", "run.yaml", env=env).stdout
    assert "log-posterior" in log
    tracked = subprocess.check_output(
        ["git", "ls-tree", "-r", "--name-only", "HEAD"], cwd=ROOT, text=True
    )
    for name in tracked.split():
        if name.startswith(("cobaya_copula_wl/", "data/", "input_yamls/")):
            assert (package / name.removeprefix("cobaya_copula_wl/")).exists()
