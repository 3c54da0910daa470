"""The `copula-wl` command as a user meets it."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from cobaya.model import get_model
from cobaya.yaml import yaml_dump_file
from helpers import (
    COPULA,
    GAUSSIAN,
    INPUTS,
    amplitude_input,
    command,
    quick_paper,
    write_survey,
)
from test_inference import line as straight_line

import cobaya_copula_wl
from cobaya_copula_wl import convert, load_survey
from cobaya_copula_wl.cli import main
from cobaya_copula_wl.cli.parser import build_parser
from cobaya_copula_wl.workflows import reproduce

COMMANDS = list(build_parser()._subparsers._group_actions[0].choices)


def test_help_imports_nothing_heavy():
    code = (
        "import contextlib, sys; from cobaya_copula_wl.cli import main\n"
        f"for name in {COMMANDS}:\n"
        "    with contextlib.suppress(SystemExit): main([name, '--help'])\n"
        "assert not {'numpy', 'cobaya', 'yaml'} & set(sys.modules)"
    )
    assert command("python", "-c", code).stdout.count("usage: copula-wl") == len(COMMANDS)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check missing.yaml", "no such Cobaya input"),
        ("check broken.yaml", "broken.yaml"),
        ("check a/survey.yaml", "needs a `likelihood` block"),
        ("check typo.yaml", "ell_mx"),
        ("check unknown.yaml", "CopulaLikelihod"),
        ("check run.yaml --at wl_n=1", "Did you mean 'wl_m'"),
        ("check run.yaml --at wl_m=7", "outside its prior"),
        ("check run.yaml --json run.yaml", "Use --force"),
        ("fit run.yaml --level 95", "between 0 and 1"),
        ("fit run.yaml --fix wl_m=0", "no parameter is left"),
        ("fit run.yaml --plot a.doc", "unknown plot format"),
        ("profile run.yaml S9", "unknown parameter 'S9'"),
        ("profile run.yaml wl_m --range 3 1", "must rise"),
        ("profile run.yaml wl_m --chain nowhere", "no chain at nowhere"),
        ("coverage run.yaml --toys 0", "toys must be"),
        ("coverage run.yaml --seed -1", "seed must be"),
        ("coverage run.yaml --from gaussian-maps", "give `area`"),
        ("coverage run.yaml --from realisations", "has no realisations"),
        ("coverage run.yaml --area 100", "`area` is the size of simulated maps"),
        ("coverage run.yaml --from copula --realisations a/cov.txt", "give only one"),
        ("coverage run.yaml --workers 0", "workers must be"),
        ("neyman run.yaml wl_m --area 100", "`area` is the size of simulated maps"),
        ("neyman run.yaml wl_m --range 0 0", "two different ends"),
        ("fit run.yaml --minos wl_chi2", "no MINOS interval"),
        ("fit run.yaml --json b.png --plot b.png", "named for two outputs"),
        ("fit run.yaml --json run.yaml/b.json", "run.yaml is a file"),
        ("forecast gone.yaml old.yaml", "old_band_powers.txt exists"),
        ("compare run.yaml --params wl_m --mark H0=70", "H0 is marked, but"),
        ("compare run.yaml --params wl_n", "Did you mean 'wl_m'"),
        ("compare unknown.yaml", "CopulaLikelihod"),
        ("neyman run.yaml wl_m --toys 20", "too few"),
        ("mock run.yaml a", "is a folder"),
        ("forecast run.yaml out", "unknown key"),
        ("forecast run.yaml out.txt", "a folder, or as .yaml, .yml, .sacc, .fits"),
        ("convert nothing b.sacc", "unknown built-in survey"),
        ("calibrate gone.npy --data a/bands.txt --sources a/nz.txt --noise 0 -o b", "gone.npy"),
        ("verify nowhere", "no chain at nowhere"),
        ("plot nowhere", "no chain at nowhere"),
        ("compare run.yaml --sato2010", "auto spectra only"),
    ],
)
def test_a_mistake_ends_in_one_line(line, message, capsys):
    info = amplitude_input(write_survey("a"))
    yaml_dump_file("run.yaml", info)
    yaml_dump_file("typo.yaml", amplitude_input("a", ell_mx=1))
    yaml_dump_file("unknown.yaml", amplitude_input("a", kind=COPULA[:-2] + "d"))
    Path("old_band_powers.txt").touch()
    Path("broken.yaml").write_text("likelihood: {a: [}")
    assert main(line.split()) == 1
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1


def test_a_name_takes_one_value(capsys):
    with pytest.raises(SystemExit):
        main("fit run.yaml --fix w=-1 --fix w=0".split())
    assert "--fix gives w twice" in capsys.readouterr().err


def test_every_subcommand_is_a_function():
    assert [name for name in COMMANDS if not callable(getattr(cobaya_copula_wl, name, 0))] == []
    copy, original = load_survey(convert("sato2010_25deg2", "b")), load_survey("sato2010_25deg2")
    np.testing.assert_array_equal(copy.covariance, original.covariance)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("coverage run.yaml --toys 100", "RuntimeError: this node is broken"),
        ("coverage run.yaml --params d", "unknown parameter 'd'"),
        ("coverage run.yaml --workers 2", "the ranks are the workers"),
    ],
)
def test_an_error_on_one_rank_or_on_all_ends_the_run_and_is_said_once(words, message):
    info = straight_line() | {"likelihood": {"toy_models.FailsOnRankOne": None}}
    yaml_dump_file("run.yaml", info)
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = command("copula-wl", *words.split(), ranks=2, env=env, check=False, timeout=120)
    assert result.returncode != 0
    assert result.stdout.count(message) == 1


def test_a_serial_command_under_mpi_writes_its_files_once():
    assert (
        command("copula-wl", "convert", "sato2010_25deg2", "b", ranks=2).stdout.count("Wrote") == 1
    )


@pytest.mark.parametrize(
    "words",
    [
        "--help",
        "examples inputs",
        "convert sato2010_25deg2 survey",
        "calibrate maps.npy --data map.npy --side 4 --bands 150 1200 3 --sources 1 --noise 0 -o x",
    ],
)
def test_a_command_that_needs_no_cobaya_does_not_import_it(words):
    maps = 0.01 * np.random.default_rng(0).standard_normal((13, 48, 48))
    np.save("maps.npy", maps[1:]), np.save("map.npy", maps[0])
    # Python then refuses to import them.
    code = (
        "import sys; sys.modules.update(cobaya=None, camb=None);"
        "from cobaya_copula_wl.cli import main; sys.exit(main())"
    )
    assert command("python", "-c", code, *words.split()).stdout


def test_a_real_process_says_it_once_too():
    yaml_dump_file("run.yaml", amplitude_input("gone.yaml"))
    for words in (["check", "run.yaml"], ["fit", "run.yaml", "--fix", "w"], ["calibrate"]):
        result = command("copula-wl", *words, check=False)
        assert result.returncode > 0
        assert result.stdout.count("\n") == 1, result.stdout


@pytest.mark.parametrize(("module", "extra"), [("pyccl", "covariance"), ("sacc", "sacc")])
def test_a_missing_extra_gives_its_install_command(module, extra, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    recipe = INPUTS.parent / "data" / "lsst_y1" / "recipe.yaml"
    words = (
        ["forecast", str(recipe), "out"] if module == "pyccl" else ["convert", "lsst_y1", "a.sacc"]
    )
    assert main(words) == 1
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err


def test_check_says_what_it_understood(capsys):
    yaml_dump_file("run.yaml", amplitude_input(write_survey("a"), ell_max=600))
    assert main(["check", "run.yaml", "--json", "check.json"]) == 0
    assert "Band powers kept: 18 of 24" in capsys.readouterr().out
    survey, summary = (
        load_survey("a", ell_max=600),
        json.loads(Path("check.json").read_text())["surveys"][COPULA],
    )
    signal = survey.fiducial[survey.kept]
    assert summary["signal_to_noise"] ** 2 == pytest.approx(
        signal @ np.linalg.solve(survey.kept_covariance, signal), rel=1e-3
    )
    assert [band["modes"] for band in summary["bands"]] == pytest.approx([60, 240, 660, None])


def test_examples_run_where_they_are_copied():
    assert main(["examples", "here"]) == 0
    assert main(["check", "here/sato2010_gaussian.yaml"]) == 0
    assert Path("here/recipes/lsst_y1.yaml").exists()
    Path("here/wmap3.yaml").write_text("mine")
    assert main(["examples", "here"]) == 1
    assert Path("here/wmap3.yaml").read_text() == "mine"


def moments(info, kind):
    """The posterior mean and standard deviation of the second of two parameters."""
    model = get_model(info | {"likelihood": {kind: info["likelihood"][COPULA]}}, debug=40)
    grid = np.linspace(-0.2, 0.2, 41)
    ln_p = np.array([[model.logpost([a, b]) for a in grid] for b in grid])
    weights = np.exp(ln_p - ln_p.max()).sum(axis=1)
    return np.average(grid, weights=weights), np.sqrt(np.cov(grid, aweights=weights, ddof=0))


def test_compare_on_measured_data_and_plot_of_its_chains(capsys):
    params = {
        name: {"prior": {"min": -0.4, "max": 0.4}, "ref": 0, "proposal": 0.03}
        for name in ("wl_m_2", "wl_m_3")
    }
    info = amplitude_input(write_survey("a"), params=params)
    yaml_dump_file("run.yaml", info | {"sampler": {"mcmc": {"Rminus1_stop": 0.05, "seed": 1}}})
    words = "compare run.yaml -o out --effective-samples 300 --workers 1".split()
    assert main(words) == 0
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["verdict"] in capsys.readouterr().out
    assert not summary["noiseless"]
    gaussian, copula = (run["parameters"]["wl_m_3"] for run in summary["runs"].values())
    assert copula["effective_samples"] >= 300
    # The same two posteriors, integrated on a grid.
    (mean, sigma), (other_mean, other_sigma) = (moments(info, kind) for kind in (GAUSSIAN, COPULA))
    assert gaussian["mean"] == pytest.approx(mean, abs=0.2 * sigma)
    assert copula["shift"] == pytest.approx(
        (other_mean - mean) / sigma, abs=3 * copula["shift_error"]
    )
    assert copula["shift_error"] < 0.1
    assert copula["width_ratio"] == pytest.approx(other_sigma / sigma, abs=0.15)
    assert main(words) == 1
    for path in Path("out").glob("copula.*"):
        path.rename(path.with_name(path.name.replace("copula", "_my$run$")))
    assert (
        main(
            "plot out/gaussian out/_my$run$.1.txt --mark wl_m_2=0 --mark wl_m_3=0 -o c.svg".split()
        )
        == 0
    )
    assert "_my$run$" in Path("c.svg").read_text()
    assert all(Path("out", name).exists() for name in ("contours.png", "spectra.png"))


def test_reproduce_without_wmap_judges_noiseless_data_by_mocks(monkeypatch, capsys):
    info = quick_paper()
    # With the tilt as the figure's other axis, CAMB needs one set of transfer functions.
    del info["params"]["Omega_dm"]
    info["params"] |= {"omch2": 0.196 * 0.732**2, "ns": {"prior": {"min": 0.95, "max": 0.966}}}
    monkeypatch.setitem(reproduce._FIGURES, "figure1", ("sato2010_copula", ("ns", "sigma8"), 0.1))
    info["params"]["logA"]["proposal"] = 0.1
    info["sampler"] = {"mcmc": {"Rminus1_stop": 0.05, "seed": 1}}
    monkeypatch.setattr(
        reproduce, "read_input", lambda source: source if isinstance(source, dict) else info
    )
    assert main("reproduce -o out --effective-samples 5000 --mocks 100".split()) == 0
    assert "cobaya-install cobaya_copula_wl.WMAP" in capsys.readouterr().out
    assert Path("out/figure1.png").exists()
    summary = json.loads(Path("out/figure1/summary.json").read_text())
    assert "over mocks" in summary["verdict"]
    copula, swapped = (summary["runs"][name]["parameters"]["S8"] for name in ("copula", "sato2010"))
    assert abs(copula["mock_shift"]) < 0.2
    assert swapped["mock_shift"] < -1
    assert swapped["mock_coverage"] < 0.75 < copula["mock_coverage"]
    assert summary["matters"] is False

    # Without WMAP the run is unfinished. Going on must leave the first figure as it is.
    Path("out/figure1.png").write_text("retouched")
    assert main("reproduce -o out".split()) == 0
    assert summary["verdict"] in capsys.readouterr().out
    assert Path("out/figure1.png").read_text() == "retouched"
