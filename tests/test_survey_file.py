"""Survey files, good and bad."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import AS_SHIPPED, COSMOLOGY, INPUTS, ROOT, Z, three_bins, write_survey

from cobaya_copula_wl import InputError, load_survey, save_survey
from cobaya_copula_wl.survey.digest import survey_digest

CALIBRATED = ROOT / "tests" / "released" / "0.1.0" / "calibrated"


def changed(matrix, *entries):
    matrix = matrix.copy()
    for index, value in entries:
        matrix[index] = value
    return matrix


def test_bad_covariances_name_the_entry():
    good = three_bins()[1]
    full = np.sqrt(good[1, 1] * good[2, 2])
    sigma = np.sqrt(good.diagonal()[:3])
    impossible = np.outer(sigma, sigma) * np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    cases = {
        r"cov.txt: entry \(2, 3\).*beyond 1": changed(good, (np.s_[[1, 2], [2, 1]], 1.01 * full)),
        r"cov.txt: entry \(2, 3\).*not symmetric": changed(good, ((1, 2), 0.2 * full)),
        "cov.txt: line 4: entry 5 is nan": changed(good, ((3, 4), np.nan)),
        "cov.txt: .*variance of row 2": changed(good, ((1, 1), -1e-20)),
        "cov.txt: the covariance is 23 x 23, but there are 24": good[1:, 1:],
        "survey.yaml: .*not positive definite, from row 3": changed(
            good, (np.s_[:3, :3], impossible)
        ),
    }
    for message, covariance in cases.items():
        with pytest.raises(InputError, match=message):
            load_survey(write_survey("a", covariance=covariance))


def test_a_tiny_covariance_is_fine():
    covariance = three_bins()[1] * 1e-24 / three_bins()[1].max()
    np.testing.assert_allclose(
        load_survey(write_survey("a", covariance=covariance)).covariance, covariance
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"covarience": "x"}, "Did you mean 'covariance'"),
        ({"band_powers": "gone.txt"}, "/a/gone.txt: cannot read it"),
        ({"band_powers": None}, "needs the key 'band_powers'"),
        ({"field": "kappa"}, "unknown field"),
        ({"format": 3}, "newer release"),
        ({"shape_noise": 0}, "not both"),
        ({"finite_correction": False}, "needs `realisations`"),
        ({"sources": [0.5, 1.0]}, "bin 3, but the sources have 2"),
        ({"sources": -1}, "source plane"),
        ({"sources": np.c_[Z, Z, 0 * Z, Z]}, r"nz.txt: n\(z\) of bin 2 is all zero"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(keys, message):
    with pytest.raises(InputError, match=f"/a/survey.yaml: .*{message}"):
        load_survey(write_survey("a", **keys))


def test_a_survey_file_is_never_evaluated():
    Path("a.yaml").write_text("sources: !!python/object/apply:os.mkdir [ran]\nband_powers: b")
    with pytest.raises(InputError, match="not valid YAML"):
        load_survey("a.yaml")
    path = write_survey("b")
    np.save("b/cov.npy", np.array([{}], dtype=object))
    Path(path).write_text(Path(path).read_text().replace("cov.txt", "cov.npy"))
    with pytest.raises(InputError, match=r"not a \.npy array of numbers"):
        load_survey(path)
    assert not Path("ran").exists()


def test_a_survey_that_would_not_read_back_is_not_written():
    survey = load_survey(CALIBRATED)
    for change, message in (
        ({"realisations": None}, "`finite_sample` only beside the realisations"),
        ({"fiducial": 1.3 * survey.fiducial}, "the fiducial is the mean of the realisations"),
    ):
        with pytest.raises(InputError, match=message):
            save_survey(replace(survey, **change), "copy")
    plain = replace(survey, realisations=None, finite_sample=None)
    assert survey_digest(load_survey(save_survey(plain, "copy"))) == survey_digest(plain)


def test_numpys_numbers_are_written_as_plain_ones():
    survey = replace(
        load_survey(CALIBRATED.with_name("my_survey")),
        area=np.float64(25),
        ia_pivot=np.float64(0.3),
    )
    survey = load_survey(survey, fiducial=COSMOLOGY | {"H0": np.float64(68)})
    copy = load_survey(save_survey(survey, "copy"))
    assert (copy.area, copy.ia_pivot, copy.fiducial_cosmology["H0"]) == (25, 0.3, 68)
    assert survey_digest(copy) == survey_digest(survey)


def test_a_written_survey_reads_back_the_same_and_is_not_overwritten():
    survey = load_survey(write_survey("a", ia_pivot=0.3), cuts=[{"bins": [1, 2], "ell_min": 200}])
    save_survey(survey, "copy.yaml")
    assert survey_digest(load_survey("copy.yaml")) == survey_digest(survey)
    assert survey_digest(load_survey("copy.yaml", ell_max=500)) != survey_digest(survey)
    with pytest.raises(InputError, match="--force"):
        save_survey(survey, "copy.yaml")


@pytest.mark.parametrize("name", ["sato2010_25deg2", "sato2010_2000deg2"])
def test_the_papers_surveys_are_what_their_recipes_give(name):
    from cobaya_copula_wl.cli import main

    assert main(["forecast", str(INPUTS.parent / "data" / name / "recipe.yaml"), "new"]) == 0
    new, shipped = load_survey("new"), load_survey(name)
    np.testing.assert_allclose(new.value, shipped.value, rtol=AS_SHIPPED)
    np.testing.assert_allclose(new.covariance, shipped.covariance, rtol=2e-3)


def test_the_papers_surveys_have_the_expected_shapes():
    small, large = load_survey("sato2010_25deg2"), load_survey("sato2010_2000deg2")
    shapes = [
        1.96,
        1.96,
        1.96,
        5.6,
        8.9,
        16.6,
        20.2,
        32.3,
        38.8,
        49.3,
    ]  # from a separate calculation
    np.testing.assert_allclose(small.value**2 / small.covariance.diagonal(), shapes, rtol=0.03)
    np.testing.assert_allclose(large.covariance[7:, 7:], small.covariance / 80, rtol=1e-3)
    np.testing.assert_allclose(large.rows.centre, 72 * np.exp(0.3 * np.arange(-7, 10)), rtol=1e-6)
    assert np.count_nonzero(large.covariance[:7]) == 7
