"""`fiducial: best_fit`, mostly against the closed-form best fit of a template's amplitude."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from cobaya import run
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.yaml import yaml_dump_file
from helpers import (
    COPULA,
    GAUSSIAN,
    amplitude_input,
    command,
    shipped_input,
    three_bins,
    write_survey,
)
from test_resume import assert_refused, assert_resumes, fast_amplitude, sample

from cobaya_copula_wl import CopulaLikelihood, InputError, load_survey, mock, save_survey
from cobaya_copula_wl.inference import toys
from cobaya_copula_wl.likelihoods import fitted
from cobaya_copula_wl.minimise.objective import Objective
from cobaya_copula_wl.models import build_model
from cobaya_copula_wl.survey.digest import survey_digest

pytestmark = pytest.mark.usefixtures("empty_cache")


def survey_without_fiducial(name="survey", scale=1.2, **keys):
    columns = {key: x for key, x in three_bins()[0].items() if key != "fiducial"}
    write_survey(name, columns | {"value": scale * columns["value"]}, **keys)
    return name


def best_input(kind=COPULA, **options):
    return amplitude_input(survey_without_fiducial(), kind, fiducial="best_fit", **options)


def closed_form(survey):
    """The template, which is the prediction at wl_m = 0, times its least-squares amplitude."""
    template, kept = three_bins()[0]["fiducial"], survey.kept
    weights = np.linalg.solve(survey.kept_covariance, template[kept])
    return template * (weights @ survey.value[kept]) / (weights @ template[kept])


def survey_of(info, name=COPULA):
    return build_model(info).likelihood[name].survey


@pytest.fixture
def fits(monkeypatch):
    """An entry for each search."""
    calls, original = [], fitted._search
    monkeypatch.setattr(fitted, "_search", lambda model: calls.append(1) or original(model))
    return calls


def test_every_row_is_the_closed_form_and_a_second_start_fits_nothing(fits, caplog):
    caplog.set_level(logging.INFO)
    info = best_input(ell_max=700)
    model = build_model(info)
    survey = model.likelihood[COPULA].survey
    assert not survey.kept.all()
    np.testing.assert_allclose(survey.fiducial, closed_form(survey), rtol=2e-3)
    residual = (survey.value - closed_form(survey))[survey.kept]
    chi2 = float(caplog.text.partition("survey alone: chi-square ")[2].split()[0])
    assert chi2 == pytest.approx(residual @ np.linalg.solve(survey.kept_covariance, residual), 0.01)

    save_survey(survey, "as_column")
    assert build_model(amplitude_input("as_column")).loglike([0.2])[0] == pytest.approx(
        model.loglike([0.2])[0], abs=1e-8
    )
    info["likelihood"][COPULA]["marginal"] = "lognormal"
    np.testing.assert_array_equal(survey_of(info).fiducial, survey.fiducial)
    assert len(fits) == 1


def test_other_likelihoods_do_not_pull_it_and_priors_do(fits):
    info = best_input()
    alone = survey_of(info).fiducial
    second = {"class": COPULA, "survey": survey_without_fiducial("b", 0.8, fiducial="best_fit")}
    info["likelihood"] |= {
        "second": second | {"prefix": "b_"},
        "pull": lambda wl_m, x: -(((wl_m + x) / 0.001) ** 2),
    }
    info["params"] |= {
        "b_m": {"prior": {"dist": "norm", "loc": 0, "scale": 30}, "ref": 0},
        "x": {"prior": {"min": 0.5, "max": 0.6}},
    }
    info["prior"] = {"other": lambda x: -x}
    likelihoods = build_model(info).likelihood
    np.testing.assert_array_equal(likelihoods[COPULA].survey.fiducial, alone)
    survey = likelihoods["second"].survey
    np.testing.assert_allclose(survey.fiducial, closed_form(survey), rtol=2e-3)
    assert len(fits) == 2

    # The cache cannot read a function, so it must notice these from their values.
    for wall in (0.0, 0.05):
        info = best_input() | {"prior": {"wall": lambda wl_m, w=wall: 0 if wl_m < w else -np.inf}}
        info["params"]["wl_m"] = info["params"]["wl_m"] | {"ref": -0.1}
        expected = (1 + wall) ** 2 * three_bins()[0]["fiducial"]
        np.testing.assert_allclose(survey_of(info).fiducial, expected, rtol=2e-3)


def test_the_gaussian_fits_only_for_mocks_from_the_copula(fits):
    info = best_input(GAUSSIAN)
    mock(info, "gaussian")
    assert not fits
    np.testing.assert_array_equal(mock(info, "copula").values, mock(best_input()).values)
    assert len(fits) == 1


def test_a_subclass_is_fitted_with_its_own_logp():
    class Capped(CopulaLikelihood):
        def logp(self, _derived=None, **params):
            return super().logp(_derived, **params) if params["wl_m"] < 0.03 else -np.inf

    info = best_input()
    info["likelihood"] = {"mine": info["likelihood"][COPULA] | {"external": Capped}}
    expected = 1.03**2 * three_bins()[0]["fiducial"]
    np.testing.assert_allclose(survey_of(info, "mine").fiducial, expected, rtol=2e-3)


def test_toys_about_another_truth_keep_the_fiducial():
    info = best_input()
    objective = Objective(build_model(info))
    held = toys._with_same_fiducials(info, objective, toys.Plan([], {}, np.eye(1), "own", 0))
    held["likelihood"][COPULA]["data"] = three_bins()[0]["fiducial"]
    expected = objective.model.likelihood[COPULA].survey.fiducial
    np.testing.assert_array_equal(survey_of(held).fiducial, expected)


def test_a_chain_keeps_its_fiducial(empty_cache, fits, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    info = fast_amplitude(survey_without_fiducial(), COPULA, fiducial="best_fit")
    sample(info, 40)
    began = np.loadtxt("chains/a.wl_fiducial.txt")[:, -1]
    # With `k_max: 1` the template is a little different.
    np.testing.assert_allclose(began, closed_form(load_survey("survey")), rtol=0.15)
    info["likelihood"][COPULA]["survey"] = survey_without_fiducial("edited", 1.21)
    assert_refused(info, "has changed since")
    info["likelihood"][COPULA]["survey"] = "survey"

    Path("elsewhere").mkdir()
    shutil.move("chains", "elsewhere/moved")
    shutil.rmtree(empty_cache), shutil.rmtree("survey")
    monkeypatch.chdir("elsewhere")
    assert_resumes(info, 80, "moved/a")
    swap = {"remove": {"likelihood": [COPULA]}, "add": {"likelihood": info["likelihood"]}}
    weights = run({"output": "moved/a", "post": swap | {"suffix": "b"}}, debug=40)[1].products()
    np.testing.assert_allclose(weights["weights"], 1, rtol=1e-4)
    np.testing.assert_array_equal(np.loadtxt("moved/a.post.b.wl_fiducial.txt")[:, -1], began)
    assert len(fits) == 1


def test_post_fits_for_a_gaussian_chain_under_its_priors():
    info = best_input(GAUSSIAN) | {"prior": {"wall": "lambda wl_m: 0 if wl_m < 0.05 else -np.inf"}}
    info["params"]["omegam"] = None
    sample(info, 20)
    assert not Path("chains/a.wl_fiducial.txt").exists()
    swap = {"remove": {"likelihood": [GAUSSIAN]}, "add": {"likelihood": best_input()["likelihood"]}}
    run({"output": "chains/a", "post": swap | {"suffix": "b"}}, debug=40)
    fiducial = np.loadtxt("chains/a.post.b.wl_fiducial.txt")[:, -1]
    np.testing.assert_allclose(fiducial, 1.05**2 * three_bins()[0]["fiducial"], rtol=2e-3)


def test_one_rank_fits_for_all():
    yaml_dump_file("run.yaml", best_input(ell_max=400))
    Path("ranks.py").write_text(
        "import numpy, cobaya\n"
        "(like,) = cobaya.get_model('run.yaml').likelihood.values()\n"
        "numpy.save(f'rank{cobaya.mpi.rank()}', like.survey.fiducial)\n"
    )
    log = command("python", "ranks.py", ranks=2).stdout
    assert log.count("the fiducial is the Gaussian best fit") == 1
    np.testing.assert_array_equal(np.load("rank0.npy"), np.load("rank1.npy"))


def test_hsc_gets_its_shipped_fiducial_from_few_runs_of_the_real_camb(packages, real_runs):
    info = shipped_input("hsc_y1_copula") | {"packages_path": packages}
    info["likelihood"][COPULA]["fiducial"] = "best_fit"
    shipped = load_survey("hsc_y1", packages).fiducial
    np.testing.assert_allclose(survey_of(info).fiducial, shipped, rtol=0.015)
    assert len(real_runs) < 150


@pytest.mark.parametrize("path", ["copy", "copy.sacc"])
def test_a_survey_file_holds_the_option(path):
    survey = load_survey(survey_without_fiducial(fiducial="best_fit"))
    copy = load_survey(save_survey(survey, path))
    assert copy.fiducial_is_best_fit
    assert survey_digest(copy) == survey_digest(survey)
    assert survey_digest(copy) != survey_digest(load_survey(survey_without_fiducial("bare")))


def test_refusals(fits):
    with pytest.raises(LoggedError, match="set `fiducial: best_fit`"):
        get_model(amplitude_input(survey_without_fiducial()))
    with pytest.raises(InputError, match="or `best_fit`; not 'bestfit'"):
        load_survey("survey", fiducial="bestfit")
    with pytest.raises(LoggedError, match="unknown marginal"):
        get_model(best_input(marginal="gama"))
    assert not fits
    with pytest.raises(
        LoggedError, match="`fiducial: best_fit` has failed: the likelihood is zero"
    ):
        get_model(best_input() | {"prior": {"never": lambda wl_m: -np.inf}})
