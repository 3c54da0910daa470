"""What a table says about itself decides how it is read."""

import logging
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import three_bins, write_survey

from cobaya_copula_wl import InputError, load_survey
from cobaya_copula_wl.survey.formats.source_table import read_sources

LOW = 0.05 * np.arange(60)
MID, HIGH = LOW + 0.025, LOW + 0.05
MEANS = [0.6, 0.9, 1.4]
COUNTS = np.array([np.exp(-0.5 * ((MID - mean) / 0.12) ** 2) for mean in MEANS]).T


def with_table(key, values, header="", **keys):
    """The survey of three bins, with one of its tables written anew."""
    if isinstance(values, pd.DataFrame):
        values.to_csv("table.txt", **(header or {}))
    else:
        np.savetxt("table.txt", values, header=header)
    path = Path(
        write_survey("a", **{"realisations": "../table.txt"} if key == "realisations" else {})
    )
    lines = [line for line in path.read_text().splitlines() if not line.startswith(key)]
    lines += [f"{name}: {value}" for name, value in ({key: "../table.txt"} | keys).items()]
    path.write_text("\n".join(lines))
    return load_survey(path)


@pytest.mark.parametrize(
    ("header", "redshifts"),
    [
        ("", [LOW, MID, HIGH]),
        ("", [MID, LOW, HIGH]),
        ("", [LOW, HIGH]),
        ("", [np.arange(60), MID]),
        ("Counts in each of the cells", [LOW, MID, HIGH]),
        ("zmin zmax n1 n2 n3", [LOW, HIGH]),
        ("Z_LOW Z_MID Z_HIGH BIN1 BIN2 BIN3", [LOW, MID, HIGH]),
        ("z_low n_1 n_2 n_3", [LOW]),
        ("binstart, density1, density2, density3", [LOW]),
        ("Counts per unit redshift", [MID]),
        ("columns: zlo n_1 n_2 n_3", [LOW]),
        ("z_max n_0 n_1 n_2", [HIGH]),
        ("z_hi z nz1 nz2 nz3", [HIGH, MID]),
        ("col0 col1 col2 col3", [MID]),
        ("Redshift distributions, z_max = 3", [MID]),
    ],
)
def test_n_of_z_lies_at_the_centres_of_its_cells(header, redshifts):
    sources = with_table("sources", np.column_stack([*redshifts, COUNTS]), header).sources
    np.testing.assert_allclose(sources.mean_z, MEANS, atol=1e-5)


@pytest.mark.parametrize(
    ("header", "redshifts", "message"),
    [
        ("low high n1 n2 n3", [LOW, HIGH], "header low, high, n1, n2, n3 names no redshift"),
        ("x near middle far", [MID], "names no redshift"),
        ("z_edge n1 n2 n3", [LOW], "'z_edge' may hold centres or edges"),
        ("z_edges n1 n2 n3", [LOW], "'z_edges' may hold centres or edges"),
        ("z_start of each cell, then the counts", [LOW], "speaks of z_start"),
        ("z is the lower edge of each cell\nz n1 n2 n3", [LOW], "Name that column z_low"),
        ("z z_mid n1 n2 n3", [LOW, MID], "several redshift columns"),
        ("z lens_1 source_2 source_3", [MID], "with one name"),
        ("z n_2 n_1", [MID], "header names 3 columns, but the first row has 4"),
        ("First column: z_low. Then the counts.", [LOW], "speaks of z_low"),
        ("", [LOW, MID], "2 of its columns look like redshifts"),
        ("z_low z_high n1 n2 n3", [LOW**1.5, HIGH**1.5], "counts or densities"),
        ("z_low z_high n1 n2 n3", [HIGH, LOW], "no width"),
        ("z_low z_mid z_high n1 n2 n3", [LOW, MID + 0.1, HIGH], "not between the edges"),
        ("", [MID, COUNTS.sum(axis=1)], "4 bins, but no row uses bin 4"),
    ],
)
def test_n_of_z_that_is_not_understood_is_refused(header, redshifts, message):
    with pytest.raises(InputError, match=message):
        with_table("sources", np.column_stack([*redshifts, COUNTS]), header)


def test_a_named_source_bin_that_no_row_uses_is_kept(caplog):
    named = np.c_[three_bins()[2], three_bins()[2][:, 1]]
    with caplog.at_level(logging.INFO):
        for sources in ([0.5, 0.9, 1.3, 2.0], named):
            assert load_survey(write_survey("a", sources=sources)).sources.n_bins == 4
    assert caplog.text.count("no row uses source bin 4") == 2


def test_errors_beside_n_of_z_are_no_bins():
    def read(header, *columns):
        np.savetxt("nz.txt", np.column_stack([MID, *columns]), header=header)
        return read_sources("nz.txt", Path()).n

    first, second, other = COUNTS.T
    np.testing.assert_array_equal(read("z nz err1", first, other), [first])
    both = read("z n1 n1_err n2 sigma_2", first, other, second, other)
    np.testing.assert_array_equal(both, [first, second])
    with pytest.raises(InputError, match="either 'nz' or 'w1' may be n"):
        read("z nz w1", first, other)


def test_the_n_of_z_of_des_is_read_with_or_without_its_header(shared):
    path = shared / "packages/data/des_data/DES_1YR_final_nz_source.dat"
    table = np.loadtxt(path)
    np.savetxt("bare.txt", table)
    means = table[:, 1] @ table[:, 3:] / table[:, 3:].sum(axis=0)
    for name in (path, "bare.txt"):
        np.testing.assert_allclose(read_sources(name, Path()).mean_z, means, atol=1e-3)


PANDAS = [
    {},
    {"index": False},
    {"header": False},
    {"sep": "\t"},
    {"sep": " "},
    {"index_label": "index"},
    {"index_label": False},
    {"quoting": 2},
]


def realisations():
    columns, covariance, _ = three_bins()
    return np.random.default_rng(0).multivariate_normal(columns["fiducial"], covariance, 80)


def windows():
    """Plain means over the whole multipoles of each band."""
    ell, edges = np.arange(100, 1000), [100, 200, 400, 700, 1000]
    inside = np.array([(ell >= low) & (ell < high) for low, high in pairwise(edges)])
    return ell, (inside / inside.sum(axis=1, keepdims=True)).T


@pytest.mark.parametrize("options", PANDAS, ids=str)
def test_every_table_may_be_written_by_pandas(options):
    columns, covariance, _ = three_bins()
    close = lambda got, right: np.testing.assert_allclose(got, right, rtol=1e-12)  # noqa: E731
    close(with_table("covariance", pd.DataFrame(covariance), options).covariance, covariance)
    drawn = realisations()
    close(with_table("realisations", pd.DataFrame(drawn), options).realisations, drawn)
    modes = np.array([[0.01, 0], [0.002, 0.02], [0.003, -0.001]])
    close(with_table("shift_modes", pd.DataFrame(modes), options).shift_modes, modes)
    ell, weights = windows()
    for names in (None, ["ell", "w_1", "w_2", "w_3", "w_4"]):
        frame = pd.DataFrame(np.c_[ell, weights], columns=names)
        read = with_table("windows", frame, options).windows
        close(read.weights @ read.ell, np.tile([149.5, 299.5, 549.5, 849.5], 6))
    for names in (None, ["z", "n_1", "n_2", "n_3"], ["z", 0, 1, 2]):
        frame = pd.DataFrame(np.c_[MID, COUNTS], columns=names)
        close(with_table("sources", frame, options).sources.n, COUNTS.T)
    if options.get("header", True):
        kept = columns["ell_min"] < 500
        survey = with_table("band_powers", pd.DataFrame(columns | {"kept": kept}), options)
        close(survey.value, columns["value"])
        assert survey.kept.tolist() == kept.tolist()


def test_bins_may_count_from_zero_and_the_log_says_so(caplog):
    columns = three_bins()[0]
    from_zero = columns | {name: columns[name] - 1 for name in ("bin1", "bin2")}
    with caplog.at_level(logging.INFO):
        survey = load_survey(write_survey("a", from_zero), cuts=[{"bins": [1, 1], "ell_max": 0}])
    assert survey.rows.bin2.tolist() == np.repeat([0, 1, 2, 1, 2, 2], 4).tolist()
    assert survey.kept.tolist() == [False] * 4 + [True] * 20
    assert "numbered from 0" in caplog.text


def test_a_column_that_seems_to_choose_rows_is_not_ignored():
    with pytest.raises(InputError, match=r"'mask' seems to choose rows. Name it `kept`"):
        load_survey(write_survey("a", three_bins()[0] | {"mask": np.arange(24) > 3}))


def entries(which=None, first=0):
    i, j = np.tril_indices(24) if which is None else which
    return np.c_[i + first, j + first, three_bins()[1][i, j]]


@pytest.mark.parametrize(
    ("table", "header"),
    [
        (entries, ""),
        (lambda: entries(np.triu_indices(24), 1)[::-1], "i j value"),
        (lambda: entries(np.indices((24, 24)).reshape(2, -1)), "row col cov"),
        (lambda: entries(np.nonzero(three_bins()[1]), 1)[:, [2, 0, 1]], "cov i j"),
        (lambda: pd.DataFrame(entries(), columns=["i", "j", "value"]), {}),
        (lambda: pd.DataFrame(entries()), {}),
        (lambda: pd.DataFrame(entries()), {"index": False}),
        (lambda: pd.DataFrame(entries()), {"header": False}),
    ],
)
def test_a_covariance_may_list_its_entries(table, header):
    covariance = with_table("covariance", table(), header).covariance
    np.testing.assert_allclose(covariance, three_bins()[1], rtol=1e-12)


@pytest.mark.parametrize(
    ("table", "header", "message"),
    [
        (lambda: entries()[:-24], "", "run from 0 to 22.*the 24 data points"),
        (lambda: entries()[[0, *range(300)]], "", "i = 0, j = 0 is listed twice"),
        (entries, "i j inverse", "i, j, inverse are not understood"),
        (lambda: entries()[:, [0, 1, 2, 2]], "", "i, j and 2 more columns"),
    ],
)
def test_bad_lists_of_entries_are_refused(table, header, message):
    with pytest.raises(InputError, match=f"table.txt: .*{message}"):
        with_table("covariance", table(), header)


def test_numbered_labels_set_the_order():
    covariance, drawn, (ell, weights) = three_bins()[1], realisations(), windows()
    names = [f"c_{i + 1}" for i in range(24)]
    frame = pd.DataFrame(covariance, names, names)
    for table, options in (
        (frame.loc[sorted(names), sorted(names)], {}),
        (frame.loc[sorted(names), sorted(names)], {"index": False}),
        (frame.loc[sorted(names), sorted(names)].reset_index(drop=True), {}),
        (frame[names[::-1]], {}),
        (pd.DataFrame(covariance).iloc[::-1, ::-1], {"index": False}),
    ):
        read = with_table("covariance", table, options).covariance
        np.testing.assert_allclose(read, covariance, rtol=1e-12)
    read = with_table("realisations", drawn[:, ::-1], " ".join(names[::-1])).realisations
    np.testing.assert_array_equal(read, drawn)
    table = np.c_[weights[:, [1, 0]], ell, weights[:, 2:]]
    read = with_table("windows", table, "w_2 w_1 ell w_3 w_4").windows
    np.testing.assert_allclose(read.weights @ read.ell, np.tile([149.5, 299.5, 549.5, 849.5], 6))
    table = [[3, 0.03, 0.006], [1, 0.01, 0.004], [2, 0.02, 0.005]]
    modes = with_table("shift_modes", table, "bin mode_2 mode_1").shift_modes
    assert modes.tolist() == [[0.004, 0.01], [0.005, 0.02], [0.006, 0.03]]


def test_labels_that_name_bins_and_bands_must_run_as_the_rows():
    drawn = realisations()

    def header(pairs):
        return " ".join(f"cl_{pair}_ell{ell}" for pair in pairs for ell in (141, 283, 529, 837))

    survey = with_table("realisations", drawn, header([11, 12, 13, 22, 23, 33]))
    np.testing.assert_array_equal(survey.realisations, drawn)
    for key, values in (("realisations", drawn), ("covariance", three_bins()[1])):
        with pytest.raises(InputError, match=r"labels cl_11_ell141, .* do not run in the order"):
            with_table(key, values, header([11, 12, 22, 13, 23, 33]))
    with pytest.raises(InputError, match=r"header ln_ell, .* does not name one column ell"):
        with_table("windows", np.c_[windows()], "ln_ell w1 w2 w3 w4")


@pytest.mark.parametrize("title", ["DES Y3 data", "Weights per multipole", "1e-9 2e-9 3e-9"])
def test_a_title_with_a_word_for_each_column_is_still_a_title(title):
    ell = np.array([100.0, 200, 400])
    columns = {"ell_min": ell, "ell_max": 2 * ell, "value": 1e-7 / ell}
    covariance = np.diag((1e-8 / ell) ** 2)
    path = write_survey("a", columns, covariance, 1.0)
    for header in (title, "DES Y3 covariance"):
        np.savetxt("a/cov.txt", covariance, header=header)
        np.testing.assert_array_equal(load_survey(path).covariance, covariance)
    columns = {name: column[:2] for name, column in columns.items()}
    path = write_survey("b", columns, covariance[:2, :2], 1.0, windows="w.txt")
    np.savetxt("b/w.txt", [[150, 1, 0], [300, 0, 1]], header=title)
    assert load_survey(path).windows.ell.tolist() == [150, 300]


def test_a_header_of_a_matrix_must_have_its_width():
    with pytest.raises(InputError, match="header names 3 columns, but the first row has 2"):
        with_table("shift_modes", np.full((3, 2), 0.01), "mode_1 mode_2 mode_3")


def test_a_row_that_lacks_its_first_cell_is_not_taken_for_a_pandas_header():
    path = write_survey("a")
    Path("a/nz.txt").write_text("z,n1,n2,n3\n,0.5,0.2,0.1\n0.5,1,1,1\n1,1,2,2\n2,0,0,1\n")
    with pytest.raises(InputError, match="header names 4 columns, but the first row has 3"):
        load_survey(path)


def test_settings_that_the_realisations_would_override_are_refused():
    with pytest.raises(InputError, match="`constrained_parameters` has no effect"):
        with_table(
            "realisations", realisations(), finite_correction=False, constrained_parameters=5
        )
    with pytest.raises(InputError, match=r"column `fiducial` has .* mean of the realisations"):
        with_table("realisations", 1.3 * realisations())


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", lambda name: np.save(name, np.ones(12 * 16**2)), "HEALPix map"),
        ("a.npy", lambda name: np.save(name, np.ones((8, 8))), r"shape \(8, 8\).*calibrate"),
        ("a.npy", lambda name: np.save(name, np.ones(3, [("ra", float)])), "catalogue"),
        ("a.npz", lambda name: np.savez(name, a=np.ones(3)), "zip archive"),
        ("a.csv", lambda name: Path(name).write_text("RA,DEC,e1,e2\n1,2,0.1,0.2"), "catalogue"),
        ("a.txt", lambda name: np.savetxt(name, np.eye(3), header="A: B"), "table of numbers"),
    ],
)
def test_other_files_named_as_the_survey_are_told_apart(name, write, message):
    write(name)
    with pytest.raises(InputError, match=f"{name}: it .*{message}.*must be a survey file"):
        load_survey(name)
