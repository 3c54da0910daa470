"""A copula chain of an earlier release never goes on under another density unannounced."""

import shutil
from pathlib import Path

import pytest
from cobaya import run
from cobaya.log import LoggedError
from helpers import COPULA, amplitude_input, write_survey
from test_resume import RELEASED, assert_refused, assert_resumes, fast_amplitude, sample

from cobaya_copula_wl import CopulaLikelihood, __version__, verify

CHANGED = "density has changed between the releases"


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def backdate():
    edit("chains/a.updated.yaml", f"version: {__version__}+", "version: 0.4.0+")


@pytest.fixture
def alter(monkeypatch):
    """Adds a constant to the copula's chi-square, as a later release might."""
    logp = CopulaLikelihood.logp

    def by(chi2):
        monkeypatch.setattr(CopulaLikelihood, "logp", lambda *x, **y: logp(*x, **y) - chi2 / 2)

    return by


def test_with_its_surrogate_a_chain_notices_a_slight_change(alter, caplog):
    info = fast_amplitude(write_survey("survey"), COPULA)
    sample(info, 20)
    backdate()
    alter(0.01)
    assert_refused(info, f"release 0.4.0 began this chain.*0.01.*{CHANGED}: see CHANGELOG.md")
    caplog.clear()
    swap = {"remove": {"likelihood": [COPULA]}, "add": {"likelihood": info["likelihood"]}}
    run({"output": "chains/a", "post": swap | {"suffix": "b"}}, debug=30)
    assert "the new weights are those of the present density" in caplog.text
    caplog.clear()
    alter(0)
    assert_resumes(info, 40)
    assert "releases" not in caplog.text


def test_with_the_real_camb_it_stops_or_warns(alter, caplog):
    info = amplitude_input(write_survey("survey"))
    sample(info, 20)
    backdate()
    assert_resumes(info, 30)
    assert "releases" not in caplog.text
    backdate()
    alter(1)
    assert_refused(info, CHANGED)
    caplog.clear()
    alter(0.02)
    assert_resumes(info, 40)
    assert f"own errors could cause that, or else the copula's {CHANGED}" in caplog.text
    backdate()
    alter(1)
    sample(info, 50, resume=True, allow_changes=True)
    assert f"Your own changes could cause that, or else the copula's {CHANGED}" in caplog.text


def test_verify_names_the_release_if_a_chain_fails(monkeypatch):
    sample(fast_amplitude(write_survey("survey"), COPULA), 20)
    logp = CopulaLikelihood.logp
    monkeypatch.setattr(CopulaLikelihood, "logp", lambda *x, **y: 3 * logp(*x, **y))
    assert "lower `tolerance`, or `camb`" in str(verify("chains/a", 10, workers=1))
    backdate()
    text = str(verify("chains/a", 10, workers=1))
    assert "release 0.4.0 began this chain" in text and CHANGED in text


def test_the_stored_chain_stops_if_its_density_was_another():
    """Relabelled as a copula's, the Gaussian chain of release 0.1.0 is such a chain."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    for path in ("run.yaml", "chains/mine.updated.yaml", "chains/mine.1.txt"):
        edit(path, "GaussianLikelihood", "CopulaLikelihood")
    options = "    convention: standard\n    marginal: gamma\n    common_mode: true\n"
    edit("chains/mine.updated.yaml", "    prefix: wl_\n", f"    prefix: wl_\n{options}")
    with pytest.raises(LoggedError, match=rf"release 0\.1\.0 began this chain.*{CHANGED}"):
        run("run.yaml", resume=True, debug=40)
