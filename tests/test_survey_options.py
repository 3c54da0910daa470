"""Cuts and new data: each acts, or is refused."""

import numpy as np
import pytest
from helpers import three_bins, write_survey

from cobaya_copula_wl import InputError, load_survey

# The centres of the four bands are at 141, 283, 529 and 837.


def cut(bins=(1, 1), **limits):
    return {"cuts": [{"bins": list(bins)} | limits]}


@pytest.mark.parametrize(
    ("file", "block", "message"),
    [
        ({}, cut(), "no effect without ell_min or ell_max"),
        (cut(), {}, "no effect without ell_min or ell_max"),
        ({"ell_max": 300}, {"ell_max": 600}, "`ell_max: 600` has no effect.*ell = 529"),
        ({"ell_max": 300}, {"ell_max": 1e4, "ell_min": 200}, "`ell_max: 10000` has no effect"),
        ({"ell_min": 200}, {"ell_min": 100}, "`ell_min: 100` has no effect.*ell = 141"),
        (cut(ell_max=300), cut(ell_max=600), r"`ell_max: 600` for bins \[1, 1\] has no effect"),
        (cut(ell_max=0), cut(ell_max=600), r"for bins \[1, 1\] has no effect"),
        ({"ell_max": 300}, cut((2, 1), ell_max=600), r"for bins \[2, 1\] has no effect"),
        ({}, {"ell_max": 300} | cut(ell_max=600), r"for bins \[1, 1\] has no effect"),
    ],
)
def test_a_cut_with_no_effect_is_refused(file, block, message):
    with pytest.raises(InputError, match=message):
        load_survey(write_survey("a", **file), **block)


@pytest.mark.parametrize(
    ("file", "block", "kept"),
    [
        ({}, {"ell_min": 0, "ell_max": 1e4}, 24),
        ({"ell_max": 300}, {"ell_max": 500}, 12),
        ({"ell_max": 600}, {"ell_max": 300}, 12),
        (cut(ell_max=300), {"ell_max": 1e4}, 22),
        (cut(ell_max=300), {"ell_max": 600}, 17),
        ({}, {"ell_max": 600} | cut(ell_max=200), 16),
        ({}, {"ell_max": 600} | cut(ell_min=700), 15),
        ({}, cut(ell_max=0), 20),
        ({"ell_min": 200}, cut(ell_max=600), 17),
    ],
)
def test_cuts_that_are_honoured_may_be_made_twice(file, block, kept):
    survey = load_survey(write_survey("a", **file), **block)
    assert survey.kept.sum() == load_survey(survey, **block).kept.sum() == kept


def test_a_cut_of_a_pair_with_no_rows_is_refused():
    columns, covariance, _ = three_bins()
    auto = columns["bin1"] == columns["bin2"]
    autos = {name: column[auto] for name, column in columns.items()}
    with pytest.raises(InputError, match=r"bins \[1, 2\] names no row"):
        load_survey(
            write_survey("a", autos, covariance[np.ix_(auto, auto)]), **cut((1, 2), ell_max=1)
        )


def with_data(**changed):
    """The survey of three bins, with its own table as new data: changed, and upside down."""
    columns = three_bins()[0]
    columns = columns | {"value": columns["fiducial"]} | changed
    np.savetxt("data.txt", np.array(list(columns.values())).T[::-1], header=" ".join(columns))
    return load_survey(write_survey("a"), data="data.txt")


def test_the_data_table_may_cut_rows_and_count_bins_from_zero():
    columns = three_bins()[0]
    kept = np.arange(24) != 6
    survey = with_data(kept=kept, bin1=columns["bin1"] - 1, bin2=columns["bin2"] - 1)
    assert survey.kept.tolist() == kept.tolist()
    np.testing.assert_array_equal(survey.value[kept], columns["fiducial"][kept])


def test_a_data_table_that_contradicts_the_survey_is_refused():
    columns = three_bins()[0]
    with pytest.raises(InputError, match=r"data.txt: its column `noise` has 2e-09.* has 1e-09"):
        with_data(noise=2 * columns["noise"])
    with pytest.raises(InputError, match="edges 50 and 400, but the survey's are 100 and 200"):
        with_data(ell_min=columns["ell_min"] / 2, ell_max=columns["ell_max"] * 2)
    centres = np.sqrt(columns["ell_min"] * columns["ell_max"])
    with pytest.raises(InputError, match=r"edges 141.421 and 141.421, but the survey's are 100"):
        with_data(ell_min=centres, ell_max=centres)


def test_keys_that_cannot_mislead_still_open():
    """Release 0.1.0 took both, and gave the right result."""
    assert load_survey(write_survey("a", sources=[0.5, 0.9, 1.3], ia_pivot=0.3)).ia_pivot == 0.3
    value, covariance = np.array([3e-9, 1e-9]), 1e-20 * np.eye(2)
    columns = {"ell_min": [100, 300], "ell_max": [300, 1000], "value": value, "noise": [0, 0]}
    np.save(
        "sims.npy", np.random.default_rng(0).multivariate_normal(columns["value"], covariance, 40)
    )
    keys = {"realisations": "../sims.npy", "realisations_include_noise": True}
    survey = load_survey(write_survey("a", columns, sources=1.0, **keys))
    np.testing.assert_array_equal(survey.realisations, np.load("sims.npy"))
