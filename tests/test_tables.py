"""Files as people save them."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import one_bin, three_bins, write_survey
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cobaya_copula_wl import InputError, load_survey
from cobaya_copula_wl.likelihoods.densities import copula_density
from cobaya_copula_wl.likelihoods.wishart_form import check_measured
from cobaya_copula_wl.survey.digest import survey_digest
from cobaya_copula_wl.survey.record import MAX_POINTS

FUZZ = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def cells(text, change):
    return "\n".join(change(line.removeprefix("# ").split()) for line in text.splitlines()) + "\n"


FORMS = {
    "commas": lambda t: cells(t, ",".join),
    "commas and spaces": lambda t: cells(t, ", ".join),
    "tabs": lambda t: cells(t, "\t".join),
    "semicolons": lambda t: cells(t, ";".join),
    "decimal commas": lambda t: cells(t, ";".join).replace(".", ","),
    "quoted": lambda t: cells(t, lambda row: ",".join(f'"{cell}"' for cell in row)),
    "padded": lambda t: cells(t, lambda row: ",".join(row) + ",,") + ",,,,\n",
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "upper case": str.upper,
    "fortran": lambda t: re.sub(r"(\d)e", r"\1D", t),
    "title": lambda t: "My survey, release 2\n\n" + t,
    "comments": lambda t: "# z and value, 2024\n" + t.replace("\n", "  # note\n\n# more\n", 3),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_survey(form):
    path = write_survey("a")
    clean = survey_digest(load_survey(path))
    for table in Path("a").glob("*.txt"):
        table.write_bytes(FORMS[form](table.read_text()).encode())
    assert survey_digest(load_survey(path)) == clean


def test_columns_may_come_in_any_order_and_others_are_ignored():
    columns, _, table = three_bins()
    clean = survey_digest(load_survey(write_survey("a")))
    path = write_survey("b", dict(reversed(columns.items())))
    text = Path("b/bands.txt").read_text().replace("\n", " fine\n").replace("ell_min", "Ell-Min")
    Path("b/bands.txt").write_text(text)
    np.savetxt("b/nz.txt", table[::-1, [3, 0, 1, 1, 2]], header="bin3 z total bin1 bin2")
    assert survey_digest(load_survey(path)) == clean


def edit(name, old, new):
    path = Path("a", name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("bands.txt", "value", "valeu", "no column 'value'"),
        ("bands.txt", "noise", "value", "two columns are named 'value'"),
        ("bands.txt", "# bin1 bin2", "bin1", "header names 6 columns, but the first row has 7"),
        ("bands.txt", "1.0", "l.0", "line 2: 'l.0.*' is not a number"),
        ("bands.txt", "\n1.000000000000000000e+00", "\n1.5", "1.5 is not the number of a bin"),
        ("cov.txt", "\n", " 1\n", "line 2: 24 cells, where line 1 has 25"),
        ("nz.txt", "\n2.000000000000000042e-02", "\n#N/A", "line 3: '#N/A' is not a number"),
        ("nz.txt", "n_1 n_2 n_3", "n_0 n_1 n_3", "numbered from 1"),
        ("nz.txt", "2.000000000000000042e-02", "0", "must be distinct"),
        ("survey.yaml", "sources:", "covariance: b\nsources:", "'covariance' is given twice"),
    ],
)
def test_mistakes_are_named(name, old, new, message):
    path = write_survey("a")
    edit(name, old, new)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_survey(path)


def test_an_ambiguous_comma_and_utf16_are_refused():
    path = one_bin("a", 1.0, edges=(100, 1071))
    Path("a/bands.txt").write_text("ell_min;ell_max;value\n100;1,071;1.5e-9\n")
    with pytest.raises(InputError, match="'1,071' may mark decimals or thousands"):
        load_survey(path)
    Path("a/bands.txt").write_text("ell_min ell_max value\n100 1071 1e-9\n", encoding="utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        load_survey(path)


def test_the_fields_usual_slips():
    columns, covariance, _ = three_bins()
    factor = columns["ell_min"] * columns["ell_max"] / (2 * np.pi)
    sigma = np.sqrt(covariance.diagonal())
    twice = {name: np.r_[column[:-1], column[0]] for name, column in columns.items()}
    swapped = columns | {
        "bin1": np.r_[columns["bin1"][:-4], [2] * 4],
        "bin2": np.r_[columns["bin2"][:-4], [1] * 4],
    }
    cases = {
        r"ell\(ell\+1\)C/2pi, set `units: dl`": (
            columns | {"value": columns["value"] * factor},
            covariance * np.outer(factor, factor),
        ),
        "errors are far too large": (columns, covariance * np.outer(factor, factor)),
        "correlation matrix": (columns, covariance / np.outer(sigma, sigma)),
        "row 24 .* duplicates row 1": (twice, covariance),
        "row 21 .* duplicates row 5": (swapped, covariance),
        "bins run from 0 to 3": (columns | {"bin1": columns["bin1"] - 1}, covariance),
    }
    for message, arguments in cases.items():
        with pytest.raises(InputError, match=message):
            load_survey(write_survey("a", *arguments))
    with pytest.raises(InputError, match="do not set `units: dl`"):
        load_survey(write_survey("a", units="dl"))


def test_too_many_points_are_refused_before_the_covariance_is_read():
    ell = 10.0 + np.arange(MAX_POINTS + 1)
    path = write_survey("a", {"ell_min": ell, "ell_max": ell, "value": 1e-9 + 0 * ell}, sources=1.0)
    Path("a/cov.txt").unlink()
    with pytest.raises(InputError, match="more than 25,000 rows"):
        load_survey(path)


def load_or_refuse(path):
    """Anything but a usable survey or our own error fails the test."""
    try:
        survey = load_survey(path)
        if survey.fiducial is not None and survey.noise is not None:
            copula_density(survey)
            check_measured(survey)
    except InputError as error:
        assert str(error)
    else:
        assert np.isfinite(survey.value).all()
        assert np.linalg.eigvalsh(survey.kept_covariance).min() > 0


SCRAPS = st.sampled_from([*',;\t "#\n-.e0', "nan", "1e999", "-1", "1e30", "\0", "z", "value"])


@FUZZ
@given(
    st.sampled_from(["bands.txt", "cov.txt", "nz.txt", "survey.yaml"]),
    st.integers(0, 400),
    st.integers(0, 30),
    st.lists(SCRAPS | st.text(max_size=3), max_size=3),
)
def test_any_damage_to_a_file_gives_a_survey_or_our_error(name, start, length, scraps):
    path = one_bin("a", np.array([[0, 0], [0.5, 1], [1, 2], [1.5, 0]]))
    text = Path("a", name).read_text()
    start %= len(text)
    Path("a", name).write_text(
        text[:start] + "".join(scraps) + text[start + length :], errors="ignore"
    )
    load_or_refuse(path)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 5)
    | st.floats()
    | st.sampled_from(["", "cov.txt", "nz.txt", "1e3", "."]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["bins", "ell_max", "sigma_e", "n_gal", "z0", "alpha", "beta", "H0"]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=5,
)
KEYS = "band_powers covariance realisations sources windows field units"
KEYS += " shape_noise fiducial cuts ell_min shift_modes ia_pivot format area"


@FUZZ
@given(st.sampled_from(KEYS.split()), VALUES)
def test_any_setting_gives_a_survey_or_our_error(key, value):
    columns = {
        "ell_min": np.array([100.0, 300]),
        "ell_max": np.array([300.0, 900]),
        "value": np.array([2e-9, 1e-9]),
    }
    path = Path(write_survey("a", columns, 1e-19 * np.eye(2), np.array([[0, 0], [1, 2], [1.5, 0]])))
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {key: value}))
    load_or_refuse(path)
