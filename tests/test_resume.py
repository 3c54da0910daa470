"""A chain goes on from any folder, processor or release, unless its posterior has changed."""

import dataclasses
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from cobaya import load_samples, run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump_file, yaml_load_file
from getdist import loadMCSamples
from helpers import COPULA, FAST, GAUSSIAN, ROOT, amplitude_input, command, one_bin, write_survey
from surrogates import TWO_FREE, background, build, name_of, near

from cobaya_copula_wl import (
    FastCAMB,
    GaussianLikelihood,
    Parameter,
    Survey,
    Systematic,
    check,
    fit,
    load_survey,
    save_survey,
    verify,
)
from cobaya_copula_wl.survey.digest import survey_digest

RELEASED = ROOT / "tests" / "released" / "0.1.0"


def sample(info, length, **options):
    mcmc = {"max_samples": length, "seed": 1, "Rminus1_stop": 1e-9, "measure_speeds": False}
    mcmc["max_tries"] = 1e4
    run({"output": "chains/a"} | info | {"sampler": {"mcmc": mcmc}}, debug=30, **options)


def assert_resumes(info, length, output="chains/a"):
    before = np.loadtxt(f"{output}.1.txt")
    sample(info | {"output": output}, length, resume=True)
    after = np.loadtxt(f"{output}.1.txt")
    assert len(after) == length > len(before)
    np.testing.assert_array_equal(after[: len(before)], before)


def assert_refused(info, message):
    files = {path: path.read_bytes() for path in Path("chains").glob("a.[1s]*") if path.is_file()}
    records = {x: yaml_load_file(f"chains/a.{x}.yaml") for x in ("updated", "input")}
    with pytest.raises(LoggedError, match=message) as refusal:
        sample(info, 1000, resume=True)
    assert "force" not in str(refusal.value)
    assert files == {path: path.read_bytes() for path in files}
    assert yaml_load_file("chains/a.updated.yaml") == records["updated"]
    assert yaml_load_file("chains/a.input.yaml")["likelihood"] == records["input"]["likelihood"]


def fast_amplitude(survey, kind=GAUSSIAN, **options):
    """A surrogate of the amplitude alone, which needs one set of transfer functions."""
    params = {"As": {"prior": {"min": 1e-9, "max": 4e-9}, "ref": 2.1e-9, "proposal": 1e-10}}
    info = amplitude_input(survey, kind, params, k_max=1, **options)
    return info | {"theory": {FAST: info["theory"]["camb"]}}


def test_a_chain_holds_its_surrogate_and_its_survey(empty_cache, camb_runs, monkeypatch):
    write_survey("survey")
    sample(fast_amplitude("survey", COPULA) | {"output": "chains/first"}, 10)
    info = fast_amplitude("survey")
    sample(info, 60)
    name = yaml_load_file("chains/a.updated.yaml")["theory"][FAST]["version"]

    Path("elsewhere").mkdir()
    shutil.move("chains", "elsewhere/moved")
    shutil.rmtree(empty_cache), shutil.rmtree("survey")
    monkeypatch.chdir("elsewhere")
    camb_runs.clear()
    assert_resumes(info, 120, "moved/a")
    assert yaml_load_file("moved/a.updated.yaml")["theory"][FAST]["version"] == name
    assert fit("moved/a.updated.yaml").parameters["As"].value == pytest.approx(2.1e-9, rel=0.2)
    assert len(camb_runs) == 2  # one check of CAMB for each
    assert verify("moved/a", samples=10, workers=1).passed
    command("cobaya-run", "moved/a", "--test")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"PK")])
def test_a_lost_surrogate_is_rebuilt_and_announced(damage, empty_cache, caplog):
    info = background(near([1890, 5200]), TWO_FREE)
    sample(info, 60)
    damage(Path("chains/a.surrogate.npz"))
    shutil.rmtree(empty_cache)
    assert_resumes(info, 120)
    assert caplog.text.count("goes on with a new surrogate") == 1
    assert_resumes(info, 180)
    assert caplog.text.count("goes on with a new surrogate") == 1


def test_a_posterior_that_changed_behind_its_settings_is_refused():
    sample(background(near([1890, 5200]), TWO_FREE), 60)
    changed = background(near([1900, 5200]), TWO_FREE)
    assert_refused(changed, "asks has changed since this run began")
    sample(changed, 120, resume=True, allow_changes=True)
    assert len(load_samples("chains/a", combined=True)) == 120


EFFECT = """
from dataclasses import replace
from cobaya_copula_wl import Systematic

class Effect(Systematic):
    stage = "data"

    def apply(self, data):
        return replace(data, value=FACTOR * data.value)
"""


def test_an_edited_systematic_gets_a_new_surrogate_and_stops_its_chain(empty_cache, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(factor):
        Path("edited_effect.py").write_text(EFFECT.replace("FACTOR", factor))
        sys.modules.pop("edited_effect", None)

    write("1.0")
    info = fast_amplitude(write_survey("survey"), systematics=["edited_effect.Effect"])
    sample(info, 30)
    name = yaml_load_file("chains/a.updated.yaml")["theory"][FAST]["version"]
    write("0.5")
    model = build(info)
    assert name_of(model) != name
    assert model.theory[FAST].doubt([3.7e-9]) < 1  # where the posterior now lies
    assert_refused(info, "GaussianLikelihood has changed since this run began")


@pytest.mark.parametrize("given_as", ["class", "instance"])
def test_a_chain_holds_a_systematic_that_cannot_be_imported(given_as, monkeypatch):
    class Effect(Systematic):
        stage = "data"
        parameters = {"f": Parameter()}

        def __init__(self, factor=1.1):
            self.factor = factor

        def apply(self, data, f):
            return dataclasses.replace(data, value=(self.factor + f) * data.value)

    # As in a script or a notebook.
    Effect.__module__, Effect.__qualname__ = "__main__", "Effect"
    monkeypatch.setattr("__main__.Effect", Effect, raising=False)
    effect = Effect if given_as == "class" else Effect(1.3)
    params = {"wl_f": {"prior": {"min": -0.5, "max": 0.5}, "ref": 0, "proposal": 0.05}}
    info = amplitude_input(write_survey("survey"), GAUSSIAN, params, k_max=1, systematics=[effect])
    sample(info, 30)
    assert_resumes(info, 60)
    monkeypatch.delattr("__main__.Effect")
    assert loadMCSamples("chains/a").numrows == 60
    assert verify("chains/a", samples=10, workers=1).rms_chi2 < 1e-3


def test_a_wall_that_has_moved_away_from_the_samples_is_refused():
    def up_to(wall):
        prior = {"wall": lambda H0: 0 if wall > H0 else -np.inf}
        return background(near([1890, 5200]), TWO_FREE) | {"prior": prior}

    sample(up_to(70.5), 30)
    assert_refused(up_to(95), "the prior has changed")


def test_the_copy_of_a_survey_takes_new_options_and_beats_a_namesake(monkeypatch):
    write_survey("survey")
    sample(amplitude_input("survey", GAUSSIAN), 30)
    shutil.rmtree("survey")
    given = Path("chains/a.input.yaml")
    given.write_text(given.read_text().replace(": survey", ": survey\n    ell_max: 300"))
    assert sum(band.kept for band in check(given).surveys[GAUSSIAN].bands) == 12
    Path("other").mkdir()
    monkeypatch.chdir("other")
    one_bin("survey", 1.0)
    assert verify("../chains/a", samples=10, workers=1).largest_chi2 < 1e-3


def test_a_chain_goes_on_without_its_file_of_cuts(monkeypatch):
    survey = write_survey("survey")
    Path("cuts.ini").write_text("angle_range_shear_cl_2_2 = 200 600")
    info = amplitude_input(survey, GAUSSIAN, cuts="cuts.ini", drop_bins=[1], k_max=1)
    sample(info, 30)
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert_resumes(info, 60, "../chains/a")
    # The copy has lost bin 1, so it cannot stand in for a survey that has it.
    info["likelihood"][GAUSSIAN]["drop_bins"] = [3]
    with pytest.raises(LoggedError, match=r"survey.yaml has changed since"):
        sample(info | {"output": "../chains/a"}, 90, resume=True)
    Path("../cuts.ini").unlink()
    with pytest.raises(LoggedError, match=r"cuts.ini: cannot read it"):
        sample(info | {"output": "../chains/a"}, 90, resume=True, allow_changes=True)


def test_with_the_real_camb_too():
    def with_prior(centre):
        return amplitude_input(write_survey("survey")) | {
            "prior": {"mine": lambda wl_m: -(((wl_m - centre) / 0.1) ** 2)}
        }

    sample(with_prior(0), 60)
    assert_refused(with_prior(0.05), "the prior has changed")
    assert_resumes(with_prior(0), 120)


def test_edited_data_are_refused_and_a_moved_or_converted_survey_is_not():
    survey = load_survey(write_survey("survey"))
    sample(amplitude_input("survey"), 60)
    value = survey.value.copy()
    value[3] *= 1.001
    save_survey(dataclasses.replace(survey, value=value), "edited")
    assert_refused(amplitude_input("edited"), "has changed since .* copy of the survey is")
    save_survey(survey, "converted.sacc")
    assert_resumes(amplitude_input("converted.sacc"), 120)


def test_a_new_option_does_not_stop_a_chain(monkeypatch):
    info = amplitude_input(write_survey("survey"), GAUSSIAN)
    sample(info, 60)
    defaults = GaussianLikelihood.get_defaults() | {"non_limber": 200}
    later = classmethod(lambda cls, **_: dict(defaults))
    monkeypatch.setattr(GaussianLikelihood, "get_defaults", later, raising=False)
    assert_resumes(info, 120)


def test_kids_resumes_on_another_processor(packages):
    info = fast_amplitude("kids1000", COPULA) | {"packages_path": packages, "output": "chains/a"}
    for length, env in (
        (30, {}),
        (60, {"NPY_DISABLE_CPU_FEATURES": "X86_V4,AVX512_ICL", "OPENBLAS_CORETYPE": "Haswell"}),
    ):
        sampler = {"mcmc": {"max_samples": length, "measure_speeds": False}}
        yaml_dump_file(f"{length}.yaml", info | {"sampler": sampler})
        if env and os.uname().machine != "x86_64":
            pytest.skip("these processor features are those of x86")
        log = command("cobaya-run", f"{length}.yaml", "--resume", env=env).stdout
    assert "Using the surrogate of the chain" in log
    assert len(np.loadtxt("chains/a.1.txt")) == 60


def test_the_released_chain_from_another_folder_and_with_edited_data(monkeypatch):
    shutil.copytree(RELEASED, "project")
    assert verify("project/chains/mine", samples=10, workers=1).passed
    np.savetxt(
        "project/my_survey/survey_covariance.txt",
        1.05 * np.loadtxt(RELEASED / "my_survey/survey_covariance.txt"),
    )
    with pytest.raises(LoggedError, match="GaussianLikelihood has changed since"):
        run("project/chains/mine", debug=40)


def test_the_digest_ignores_rounding_and_new_fields_and_nothing_else():
    survey = load_survey(RELEASED / "my_survey")
    # Chains of this release record it. If it must change, raise the release's number.
    assert survey_digest(survey) == "48fbf9a87a77"

    @dataclasses.dataclass(frozen=True, eq=False)
    class Later(Survey):
        tracers: tuple = ("shear",)

    fields = {x.name: getattr(survey, x.name) for x in dataclasses.fields(survey) if x.init}
    assert survey_digest(Later(**fields)) == survey_digest(survey)
    for name in ("value", "covariance", "noise", "fiducial"):
        for factor, same in ((1 + 1e-14, True), (1.001, False)):
            changed = dataclasses.replace(survey, **{name: factor * getattr(survey, name)})
            assert (survey_digest(changed) == survey_digest(survey)) == same
    assert survey_digest(dataclasses.replace(survey, ia_pivot=0.3)) != survey_digest(survey)


def test_an_empty_prefix_gives_a_chain_that_can_be_read():
    params = {"m": {"prior": {"min": -0.5, "max": 0.5}, "ref": 0}}
    sample(amplitude_input(write_survey("survey"), GAUSSIAN, params, prefix=""), 30)
    rows = load_samples("chains/a", combined=True).data
    assert rows.columns.is_unique
    assert np.ptp(rows["chi2"] - rows["wl_chi2"]) < 1e-3 < np.ptp(rows["wl_chi2"])


def test_classes_that_are_given_as_objects():
    info = fast_amplitude(write_survey("survey"))
    info["theory"] = {"mine": info["theory"][FAST] | {"external": FastCAMB}}
    info["likelihood"] = {"ours": info["likelihood"][GAUSSIAN] | {"external": GaussianLikelihood}}
    sample(info, 30)
    assert_resumes(info, 60)


def test_records_of_the_first_release_with_an_old_module_and_an_empty_prefix():
    params = {"m": {"prior": {"min": -0.5, "max": 0.5}, "ref": 0}}
    sample(amplitude_input(write_survey("survey"), GAUSSIAN, params, prefix=""), 30)
    old = "external: !!python/name:cobaya_copula_wl.components.likelihoods.GaussianLikelihood ''"
    for path in map(Path, ("chains/a.updated.yaml", "chains/a.1.txt")):
        text = path.read_text().replace("wl_chi2", "chi2")
        path.write_text(text.replace("    prefix:", f"    {old}\n    prefix:"))
    assert old in Path("chains/a.updated.yaml").read_text()
    assert "No mean moves" in command("copula-wl", "verify", "chains/a", "--samples", 10).stdout


def test_a_chain_of_0_3_0_goes_on_with_its_own_surrogate(caplog):
    shutil.copytree(Path(__file__).parent / "released" / "0.3.0", ".", dirs_exist_ok=True)
    before = Path("chains/mine.surrogate.npz").read_bytes()
    run("run.yaml", resume=True, override={"sampler": {"mcmc": {"max_samples": 60}}})
    assert "Using the surrogate of the chain" in caplog.text
    assert len(np.loadtxt("chains/mine.1.txt")) == 60
    assert Path("chains/mine.surrogate.npz").read_bytes() == before
