"""Every statistic in each of the three formats, and tables of them written by hand."""

import logging
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import sacc
import yaml
from astropy.io import fits
from helpers import COSMOLOGY, Z, bump, write_survey

from cobaya_copula_wl import InputError, load_survey, save_survey
from cobaya_copula_wl.cli import main
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.stats.normal import FiniteSample
from cobaya_copula_wl.survey.digest import survey_digest
from cobaya_copula_wl.survey.formats.writing import band_columns, save_table
from cobaya_copula_wl.survey.record import Rows, Survey

FORMATS = {"survey.yaml": None, "survey.sacc": None, "2pt.fits": "cosmosis"}
EDGES = np.geomspace(4, 100, 4)
BIN1, BIN2 = np.repeat([[0, 0, 2], [0, 2, 2]], 3, axis=1)  # the second source bin is unused
LOW, HIGH, MODE = np.tile([EDGES[:-1], EDGES[1:], [1, 2, 3]], 3)
# Each pair has its own mean separation, further from the next pair's than angles alone could tell.
THETA = np.sqrt(LOW * HIGH) * np.repeat([1, 1.05, 1.1], 3)


def mixed():
    """Every statistic, with their rows interleaved, and everything that a survey can hold."""
    rng = np.random.default_rng(0)
    bands = Rows.of_bands(BIN1, BIN2, 25 * LOW, 25 * HIGH)
    parts = [
        bands,
        Rows.of_correlation("xi_minus", BIN2, BIN1, THETA, group=MODE),
        Rows.of_correlation("xi_plus", BIN1, BIN2, THETA, (LOW, HIGH)),
        Rows.of_cosebis(BIN1, BIN2, MODE, 2, 300),
    ]
    windows = Windows.stacked([Windows.top_hats(bands.low, bands.high).of_dl(), Windows.empty(27)])
    order = np.arange(36).reshape(4, 9).T.ravel()
    rows = Rows.joined(parts).take(order)
    size = np.repeat([3e-5, 2e-6, 5e-6, 3e-10], 9)[order]
    realisations = size * (1 + 0.3 * rng.normal(size=(60, 36)))
    factor = np.linalg.cholesky(np.eye(5) + 0.3)
    return Survey(
        name="mixed",
        rows=rows,
        windows=windows.take(order),
        sources=Sources(Z[2:], np.array([bump(0.5), bump(0.7), bump(0.9)])[:, 2:]),
        value=size * (1 + 0.3 * rng.normal(size=36)),
        covariance=np.cov(realisations.T),
        kept=np.arange(36) % 7 != 3,
        field="shear",
        noise=1e-9 * rows.is_auto * windows.take(order).response,
        fiducial=realisations.mean(axis=0),
        realisations=realisations,
        finite_sample=FiniteSample(60, 3),
        psf=0.01 * size * rng.normal(size=(3, 36)),
        shift_modes=0.01 * rng.normal(size=(3, 2)),
        halo_masses=np.c_[[0, 0, 0.1, 0.2, 0.3], [5, 0.4, 12, 12.5, 13], 0.1 * factor],
        ia_pivot=0.0,
        area=321.5,
        sky="flat",
        angles="centre",
    )


def plain(statistic="xi_plus"):
    """One statistic of source planes, with nothing optional but a fiducial cosmology."""
    whole = mixed()
    own = whole.rows.statistic == statistic
    return Survey(
        name="plain",
        rows=whole.rows.take(own),
        windows=whole.windows.take(own),
        sources=Sources(np.array([0.5, 0.7, 0.9])),
        value=whole.value[own],
        covariance=whole.covariance[np.ix_(own, own)],
        kept=np.ones(9, dtype=bool),
        field="convergence" if statistic == "cl" else "shear",
        fiducial_cosmology=COSMOLOGY,
        ia_pivot=0.3,
    )


def assert_same(ours, theirs):
    assert survey_digest(ours) == survey_digest(theirs)
    assert np.array_equal(ours.rows.statistic, theirs.rows.statistic)
    assert np.array_equal(*(x.rows.group == x.rows.group[:, None] for x in (ours, theirs)))
    arrays = [
        [x.rows.bin1, x.rows.bin2, x.rows.low, x.rows.high, x.rows.centre, x.sources.z, x.sources.n]
        + [x.windows.ell, x.windows.weights.toarray()]
        + [getattr(x, field.name) for field in fields(x)[4:] if field.name != "extensions"]
        for x in (ours, theirs)
    ]
    for first, second in zip(*arrays):
        if isinstance(first, np.ndarray):
            np.testing.assert_allclose(first, second, rtol=1e-11)
        else:
            assert first == second


@pytest.mark.parametrize("name", FORMATS)
def test_a_round_trip_loses_nothing(name):
    for survey in (mixed(), plain("cl"), plain("xi_minus"), plain("cosebis")):
        assert_same(survey, load_survey(save_survey(survey, name, True, FORMATS[name])))


@pytest.mark.parametrize("name", FORMATS)
def test_one_statistic_of_a_written_file_can_be_chosen(name):
    survey = mixed()
    part = load_survey(save_survey(survey, name, format=FORMATS[name]), statistics="cl")
    own = survey.kept & survey.rows.is_band
    np.testing.assert_allclose(part.value[part.kept], survey.value[own])
    np.testing.assert_allclose(part.realisations[:, part.kept], survey.realisations[:, own])


def test_format_2_is_written_only_where_it_is_needed():
    for survey, expected in ((plain("cl"), 1), (plain("xi_plus"), 2)):
        assert (
            yaml.safe_load(save_survey(survey, "a", force=True).read_text())["format"] == expected
        )


def test_other_codes_find_the_standard_names_and_only_the_kept_rows_in_cosmosis():
    survey = mixed()
    own = survey.rows.statistic == "xi_plus"
    file = sacc.Sacc.load_fits(str(save_survey(survey, "a.fits")))
    theta, xi = file.get_theta_xi("galaxy_shear_xi_plus", "source_0", "source_2")
    assert np.array_equal([theta, xi], [THETA[3:6], survey.value[own][3:6]])
    assert [x.max for x in file.get_tag("window", "galaxy_shear_xi_plus")] == list(HIGH)
    assert file.get_tag("n", "galaxy_shear_cosebi_ee") == list(MODE)

    with fits.open(save_survey(survey, "b.fits.gz", format="cosmosis")) as file:
        seen = [hdu.name for hdu in file if hdu.header.get("2PTDATA")]
        assert seen == ["shear_cl", "xim", "xip", "En"]
        assert np.array_equal(file["xip"].data["VALUE"], survey.value[own & survey.kept])
        start, size = file["COVMAT"].header["STRT_2"], len(file["xip"].data)
        variance = file["COVMAT"].data.diagonal()[start : start + size]
        assert np.array_equal(variance, survey.covariance.diagonal()[own & survey.kept])
        # The survey has means of ell (ell + 1) C / 2 pi. Those of 1 / ell become its value at ANG.
        bands, table = survey.kept & survey.rows.is_band, file["shear_cl"].data
        means = survey.windows.weights @ (1 / survey.windows.ell)
        ratio = table["VALUE"] / survey.value[bands]
        np.testing.assert_allclose(ratio * means[bands], 1 / table["ANG"])


def test_a_sacc_file_of_spectra_and_xi_gives_the_spectra_unless_told_otherwise():
    file = sacc.Sacc.load_fits(str(save_survey(mixed(), "a.sacc")))
    file.metadata.clear()
    for point in file.data:
        del point.tags["realisations"]
    for tracer in file.tracers.values():
        tracer.metadata.clear()
    file.save_fits("b.sacc")
    assert load_survey("b.sacc").rows.statistics == ("cl",)
    assert load_survey("b.sacc", statistics=["xi_plus", "cl"]).rows.statistics == ("cl", "xi_plus")


def test_sacc_files_of_others_give_their_angles_by_windows_or_by_tags():
    def write(xi_tags, cosebi_tracer="a"):
        file = sacc.Sacc()
        for name in "ab":
            file.add_tracer("NZ", name, Z, bump(0.9))
        file.add_data_point("galaxy_shear_xi_plus", ("a", "a"), 9e-6, theta=7.0, **xi_tags)
        file.add_data_point("galaxy_shear_cosebi_ee", (cosebi_tracer,) * 2, 2e-10, n=1)
        file.add_covariance(np.diag([1e-12, 1e-20]))
        file.save_fits("a.sacc", overwrite=True)
        return "a.sacc"

    for tags in ({"window": sacc.LogTopHatWindow(5, 10)}, {"theta_min": 5, "theta_max": 10}):
        rows = load_survey(write(tags)).rows
        assert np.c_[rows.low, rows.centre, rows.high].tolist() == [[5, 7, 10]]
    rows = load_survey("a.sacc", statistics="all", cosebis_range=[2, 300]).rows
    assert rows.high.tolist() == [10, 300]
    with pytest.raises(InputError, match="does not record the angular range"):
        load_survey("a.sacc", statistics="cosebis")
    with pytest.raises(InputError, match="no top hat"):
        load_survey(write({"window": sacc.Window(np.arange(5.0, 10), np.ones(5))}))
    with pytest.raises(InputError, match=r"\[xi_plus\]` for a, or .*\[cosebis\]` for b"):
        load_survey(write({}, "b"))


def test_halo_masses_follow_their_tracers_in_sacc():
    survey = mixed()
    file = sacc.Sacc.load_fits(str(save_survey(survey, "a.sacc")))
    file.remove_tracers(["source_1"])
    file.save_fits("b.sacc")
    left, expected = load_survey("b.sacc").halo_masses, np.delete(survey.halo_masses, 3, axis=0)
    np.testing.assert_allclose(left[:, :2], expected[:, :2])
    np.testing.assert_allclose(*(x[:, 2:] @ x[:, 2:].T for x in (left, expected)))


def test_convert_goes_through_every_format(shared, capsys):
    (joint,) = (shared / "downloads").rglob("DES-Y3_xipm_and_KiDS*")
    choice = "--statistics cosebis --cosebis-range 2 300".split()
    assert main(["convert", str(joint), "a.fits", *choice]) == 0
    assert main("convert a.fits b.fits --format cosmosis".split()) == 0
    assert main("convert b.fits c".split()) == 0
    assert_same(load_survey("c"), load_survey(joint, statistics="cosebis", cosebis_range=[2, 300]))
    assert main("convert c d.sacc --format cosmosis".split()) != 0
    assert "the format cosmosis is written as .fits" in capsys.readouterr().err


def test_data_of_every_statistic_are_matched_to_the_rows():
    survey = mixed()
    order = np.random.default_rng(1).permutation(36)
    columns = band_columns(survey.rows.take(order), 1.01 * survey.value[order])
    for name in ("theta", "theta_min", "theta_max"):
        columns[name] = np.array([float(f"{x:.4g}") for x in columns[name]])
    save_table(Path("mock.txt"), np.column_stack(list(columns.values())), list(columns))
    value = load_survey(survey, data="mock.txt").value
    np.testing.assert_allclose(value[survey.kept], 1.01 * survey.value[survey.kept])
    columns["theta_max"] *= np.where(columns["mode"], 2, 1)
    save_table(Path("mock.txt"), np.column_stack(list(columns.values())), list(columns))
    with pytest.raises(InputError, match=r"mock\.txt: it has no value for .*cosebis"):
        load_survey(survey, data="mock.txt")


def by_hand(table, variance=1e-12, **keys):
    Path("table.txt").write_text(table, encoding="utf-8")
    size = len([line for line in table.splitlines() if "e-" in line])
    np.savetxt("cov.txt", variance * np.eye(size))
    given = {"data_vector": "table.txt", "covariance": "cov.txt", "sources": 1.0} | keys
    Path("hand.yaml").write_text(yaml.safe_dump(given))
    return "hand.yaml"


def test_tables_written_by_hand(caplog):
    for table in (
        "statistic theta value\nxi_plus 6 9e-6\nxi_plus 30 3e-6\nxi_minus 30 2e-6\n",
        "Value;Statistic;Theta (deg)\n9e-6;XiP;0,1\n3e-6;xi+;0,5\n2e-6;xi-;0,5\n",
    ):
        survey = load_survey(by_hand(table))
        assert survey.rows.statistic.tolist() == ["xi_plus", "xi_plus", "xi_minus"]
        assert (survey.rows.centre.tolist(), survey.field) == ([6, 30, 30], "shear")
    rows = load_survey(by_hand("n value\n1 2e-10\n2 3e-10\n", 1e-20, cosebis_range=[2, 300])).rows
    assert (rows.statistics, rows.centre.tolist(), rows.high[0]) == (("cosebis",), [1, 2], 300)

    both = by_hand("statistic mode theta_min theta_max value\nxip 0 5 9 9e-6\nEn 1 2 300 2e-10\n")
    np.savetxt("cov.txt", np.diag([1e-12, 1e-20]))
    with caplog.at_level(logging.INFO):
        assert load_survey(both).kept.tolist() == [True, False]
    assert "would count the same shear twice" in caplog.text
    assert load_survey(both, statistics="cosebis").kept.tolist() == [False, True]


@pytest.mark.parametrize(
    ("table", "keys", "cause"),
    [
        ("theta value\n6 9e-6\n", {}, "no column `statistic`"),
        ("statistic theta value\nxi_pls 6 9e-6\n", {}, "line 2: unknown statistic 'xi_pls'"),
        ("statistic mode value\nxi_plus 6 9e-6\n", {}, "no column 'theta'"),
        ("mode value\n1 2e-10\n", {}, "does not record the angular range"),
        ("# theta in degrees\nstatistic theta value\nxip 1 9e-6\n", {}, "column theta_deg"),
        ("statistic theta value\nxip 6 9e-6\n", {"units": "dl"}, "`units` is for band powers"),
        ("statistic theta value\nxip 6 9e-6\n", {"field": "convergence"}, "the field `shear`"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(table, keys, cause):
    with pytest.raises(InputError, match=rf"hand\.yaml: .*{cause}"):
        load_survey(by_hand(table, **keys))


def test_a_survey_file_takes_its_cuts_from_an_ini_file_beside_it():
    path = save_survey(plain(), "a")
    path.with_name("cuts.ini").write_text("[2pt_like]\nangle_range_xip_1_3 = 10 50\n")
    path.write_text(path.read_text() + "cuts: cuts.ini\ndrop_bins: [2]\n")
    assert np.flatnonzero(~load_survey(path).kept).tolist() == [3, 5]


def test_a_table_of_format_1_may_have_other_codes_columns_of_the_new_names():
    columns = {"ell_min": [100, 300], "ell_max": [300, 900], "value": [3e-9, 1e-9], "mode": [7, 8]}
    survey = load_survey(write_survey("a", columns, np.diag([1e-19, 1e-20]), 1.0))
    assert survey.rows.statistics == ("cl",)
