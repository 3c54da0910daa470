"""Installing the DES and KiDS surveys, and the defaults that they bring."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from cobaya.input import update_info
from cobaya.yaml import yaml_load_file
from helpers import GAUSSIAN, INPUTS, command, shipped_input
from stored_vectors import STAND_IN

from cobaya_copula_wl import InputError, load_survey
from cobaya_copula_wl.stats.normal import Normal
from cobaya_copula_wl.survey.loading import DOWNLOADED
from cobaya_copula_wl.survey.published.downloads import Download


def advice(name):
    with pytest.raises(InputError, match="not installed") as error:
        load_survey(name, "my packages")
    return shlex.split(str(error.value).partition("Run: ")[2])


def installed():
    return {name for name in DOWNLOADED if Download(name, "my packages").is_installed()}


@pytest.mark.parametrize("name", DOWNLOADED)
def test_a_missing_survey_names_its_own_input(name):
    assert yaml_load_file(advice(name)[1])["likelihood"][GAUSSIAN]["survey"] == name


def test_the_advice_installs_that_survey_alone_and_a_pair_installs_both(shared, serve):
    env = {"COPULA_WL_MIRROR": serve(shared / "downloads")}
    words = [*advice("kids_legacy"), "--no-set-global"]
    command(*words, env=env)
    files = {path.name for path in Path("my packages").rglob("*") if path.is_file()}
    assert files == {
        "KiDS_Legacy_cosebis.fits",
        "Nz_covariance.txt",
        "massdep_cov.txt",
        "README.md",
    }
    command(words[0], INPUTS / "des_y3_kids1000.yaml", *words[2:], env=env)
    assert installed() == {"kids_legacy", "des_y3_joint", "kids1000_joint"}


def cosmosis_priors(shared, name):
    """{section/name: (low, high) or (mean, width)} of what a CosmoSIS example samples."""
    values = yaml_load_file(str(shared / "reference" / f"cosmosis_{name}.json"))["values"]
    found = {key: re.match(r"[UN]\((\S+), (\S+?)[ )]", x["prior"]) for key, x in values.items()}
    return {key: (float(x[1]), float(x[2])) for key, x in found.items() if x}


def numbered(ours, theirs):
    return {f"{ours}{i}": f"{theirs}{i}" for i in range(1, 5)}


def des(prefix, shifts, **alignments):
    names = {prefix + ours: f"intrinsic_alignment_parameters/{x}" for ours, x in alignments.items()}
    names |= numbered(f"{prefix}m_", "shear_calibration_parameters/m")
    return names | numbered(f"{prefix}dz_", f"{shifts}/bias_")


def cosmology(**names):
    names |= {"H0": "h0", "ns": "n_s"}
    return {ours: f"cosmological_parameters/{theirs}" for ours, theirs in names.items()}


KIDS = cosmology(omch2="omch2", ombh2="ombh2", S8="s_8")
KIDS["HMCode_logT_AGN"] = "halo_model_parameters/logt_agn"
DES = cosmology(omegam="omega_m", omegab="omega_b")
TATT = {"A_IA": "a1", "eta_IA": "alpha1", "A2_IA": "a2", "eta2_IA": "alpha2", "bias_TA": "bias_ta"}
JOINT = des("des_", "wl_photoz_errors_des", A_IA="a1_des", eta_IA="alpha1_des")
JOINT["kids_A_IA"] = "intrinsic_alignment_parameters/a1_kids"
JOINT["kids_eta_IA"] = "intrinsic_alignment_parameters/alpha1_kids"


@pytest.mark.parametrize(
    ("name", "example", "names", "sampled"),
    [
        ("kids_legacy", "kids_legacy", KIDS, 20),
        ("des_y3_kids1000", "des_y3_kids1000", KIDS | JOINT | cosmology(mnu="mnu"), 24),
        ("des_y1_shear", "des_y1", DES | des("wl_", "wl_photoz_errors", A_IA="a"), 16),
        (
            "des_y3_shear",
            "des_y3_maglim",
            DES | cosmology(mnu="mnu", As_1e9="a_s") | des("wl_", "wl_photoz_errors", **TATT),
            19,
        ),
    ],
)
def test_an_input_has_the_priors_of_cosmosis(shared, name, example, names, sampled):
    theirs = cosmosis_priors(shared, example)
    params = update_info(shipped_input(name))["params"]
    params = {name: x for name, x in params.items() if "prior" in x}
    assert len(params) == len({x["latex"] for x in params.values()}) == sampled
    for ours, key in names.items():
        numbers = [x for x in params[ours]["prior"].values() if x != "norm"]
        unit = {"H0": 100, "As_1e9": 1e9}.get(ours, 1)
        np.testing.assert_allclose(numbers, unit * np.array(theirs[key]), err_msg=ours)


def test_the_des_y3_input_keeps_the_rows_that_cosmosis_keeps(shared):
    block = shipped_input("des_y3_shear")["likelihood"][GAUSSIAN]
    del block["survey"]
    survey = load_survey(shared / "reference" / STAND_IN, **block)
    theirs = np.load(shared / "reference" / "cosmosis_des_y3_maglim.npz")["data_vector/2pt_data"]
    np.testing.assert_array_equal(survey.value[survey.kept], theirs[:227])


@pytest.mark.parametrize("name", DOWNLOADED)
def test_a_shipped_fiducial_is_a_best_fit_of_every_row(name, packages):
    survey = load_survey(name, packages)
    kept, sigma = survey.kept, np.sqrt(survey.covariance.diagonal())
    normal, signal = Normal(survey.kept_covariance), survey.fiducial[kept]
    chi2 = normal.evaluate(survey.value[kept] - signal)[1]
    assert 0.6 < chi2 / kept.sum() < 1.3
    # No other amplitude fits much better, though priors may hold it a little.
    assert all(normal.evaluate(survey.value[kept] - a * signal)[1] > chi2 for a in (0.95, 1.05))
    if not kept.all():
        assert survey.fiducial[~kept].all()
        assert np.std(((survey.value - survey.fiducial) / sigma)[~kept]) < 1.3
