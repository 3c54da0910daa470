"""Choosing rows of any statistic: by settings, and by a CosmoSIS file."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from helpers import write_survey
from real_space import THETA, mixed_survey, survey_of

from cobaya_copula_wl import InputError, load_survey, save_survey
from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.survey.options import with_options

# Each of three pairs has two bands, xi+ and xi- at 2, 8, 32 and 128 arcminutes, and three COSEBIs.


def removed(survey=None, **options):
    survey = with_options(survey or mixed_survey(), options)
    rows = survey.rows.take(~survey.kept)
    pairs = (10 * (rows.bin1 + 1) + rows.bin2 + 1).tolist()
    return set(zip(rows.statistic.tolist(), pairs, rows.centre.round(3).tolist()))


def every(statistics, pairs=(11, 12, 22), scales=THETA):
    return {(s, pair, x) for s in statistics.split() for pair in pairs for x in scales}


def ini(text, name="cuts.ini"):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"statistics": "all", "drop_bins": [], "cuts": [{"theta_min": 0, "n_max": 99}]}, set()),
        ({"statistics": ["cl", "XI_PLUS", "cosebis"]}, every("xi_minus")),
        ({"cuts": [{"theta_min": 8, "theta_max": 32}]}, every("xi_plus xi_minus", scales=[2, 128])),
        ({"cuts": [{"statistic": "xi_plus", "theta_min": 8.001}]}, every("xi_plus", scales=[2, 8])),
        (
            {"cuts": [{"statistic": "xi_minus", "bins": [2, 1], "theta_max": 0}]},
            every("xi_minus", [12]),
        ),
        ({"cuts": [{"n_min": 2, "n_max": 2}]}, every("cosebis", scales=[1, 3])),
        ({"ell_max": 199.9}, every("cl", scales=[800])),
        ({"cuts": [{"bins": [1, 1], "ell_min": 300}]}, every("cl", [11], [200])),
    ],
)
def test_settings_remove_the_rows_that_they_name(options, expected):
    assert removed(**options) == expected


def test_dropped_bins_and_statistics_may_have_cuts_and_be_dropped_twice():
    cuts = [{"bins": [1, 2], "theta_min": 5}, {"statistic": "xi_minus", "theta_min": 5}]
    options = {"statistics": "xi_plus", "drop_bins": 1, "cuts": cuts}
    once = with_options(mixed_survey(), options)
    assert removed(once, **options) == removed(once)
    kept = once.rows.take(once.kept)
    assert kept.statistics == ("xi_plus",)
    assert (kept.bin1.tolist(), kept.bin2.tolist()) == ([1] * 4, [1] * 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistics": ["xi_plus", "gamma_t"]}, "gamma_t is not modelled in this release"),
        ({"statistics": "xi_pluss"}, "unknown statistic 'xi_pluss'. Did you mean 'xi_plus'"),
        ({"statistics": []}, "is empty"),
        ({"statistics": ["cosebis"]}, "asks for cosebis, but it has only xi_plus, xi_minus"),
        ({"drop_bins": [0]}, "drop_bins names bin 0, but the bins run from 1 to 2"),
        ({"drop_bins": [1, 2]}, "leave no"),
        ({"ell_max": 1000}, "`ell_max: 1000` names no row: xi_plus is cut by theta_min"),
        ({"cuts": [{"statistic": "cl", "ell_max": 1}]}, "names no row: the survey has xi_plus"),
        ({"cuts": [{"statistic": "w", "theta_min": 1}]}, "w is not modelled"),
        ({"cuts": [{"bins": [1, 3], "theta_min": 1}]}, "a cut names bin 3"),
        ({"cuts": [{"statistic": "xi_minus"}]}, "no effect without theta_min or theta_max"),
        ({"cuts": [{"theta_min": 9}, {"bins": [1, 1], "theta_min": 3}]}, "3` for .* no effect"),
        ({"cuts": {"theta_min": 9}}, "must be a list"),
        ({"cuts": "absent.ini"}, "absent.ini: cannot read it"),
        ({"sky": "round"}, "unknown sky 'round'"),
        ({"ia_pivot": -1}, "ia_pivot must be a redshift"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=f"^test: .*{message}"):
        load_survey(mixed_survey("xi_plus", "xi_minus"), **options)


def test_the_cuts_of_both_correlations_serve_for_one_of_a_file():
    path = save_survey(mixed_survey(), "2pt.fits", format="cosmosis")
    cuts = [{"statistic": name, "theta_min": THETA[1]} for name in ("xi_plus", "xi_minus")]
    survey = load_survey(path, statistics="xi_plus", cuts=cuts)
    assert survey.rows.statistics == ("xi_plus",)
    assert survey.kept.sum() == 3 * (len(THETA) - 1)
    with pytest.raises(InputError, match="names no row"):
        load_survey(path, statistics="cosebis", cuts=cuts)


def test_what_a_survey_has_cut_cannot_be_asked_for():
    survey = with_options(mixed_survey(), {"statistics": "cosebis", "cuts": [{"n_max": 2}]})
    for options, message in (
        ({"cuts": [{"n_max": 3}]}, "`n_max: 3` has no effect.*n = 3"),
        ({"cuts": ini("keep_ang_En = 0.5 3.5")}, "3.5` in cuts.ini has no effect.*n = 3"),
        ({"statistics": "cl"}, "all those rows are cut"),
    ):
        with pytest.raises(InputError, match=message):
            with_options(survey, options)


def test_sky_angles_and_pivot_are_the_surveys_unless_given():
    own = replace(mixed_survey("xi_plus"), sky="flat", angles="centre", ia_pivot=0.3)
    same = load_survey(own, sky=None, angles=None, ia_pivot=None)
    assert (same.sky, same.angles, same.ia_pivot) == ("flat", "centre", 0.3)
    other = load_survey(own, sky="Curved", angles="average", ia_pivot=0)
    assert (other.sky, other.angles, other.ia_pivot) == ("curved", "average", 0)
    assert load_survey(other, angles="center").angles == "centre"


def test_sky_and_angles_act_or_are_true():
    load_survey(mixed_survey("cosebis"), sky="flat", angles="average")
    load_survey(mixed_survey("cl"), sky="curved", angles="average")
    bare = Rows.of_correlation("xi_plus", *np.zeros((2, 4), dtype=int), THETA)
    for survey, options, message in (
        (mixed_survey("cosebis"), {"angles": "centre"}, "`angles: centre` has no effect"),
        (survey_of(bare), {"angles": "average"}, r"needs the edges .* row 1 \(xi_plus"),
    ):
        with pytest.raises(InputError, match=message):
            load_survey(survey, **options)


def test_shape_noise_biases_only_band_powers():
    survey = with_options(mixed_survey(), {"shape_noise": {"sigma_e": 0.3, "n_gal": 9}})
    biased = survey.rows.is_band & survey.rows.is_auto
    np.testing.assert_allclose(survey.noise, biased * 0.01 * (np.pi / 10800) ** 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[2pt_like]\nangle_range_xip_1_2 = 8 32", every("xi_plus", [12], [2, 128])),
        ("ANGLE_RANGE_XIM_1_1: 8.001 1e3 ; 2 3", every("xi_minus", [11], [2, 8])),
        ("angle_range_xip_2_1 = 8 32", every("xi_plus", [12], [2, 128])),
        ("angle_range_xip_1_2 = 1 999\nangle_range_xip_2_1 = 50 999", set()),
        ("angle_range_xip_1_1 = 50 999\nangle_range_xip_1_1 = 3 999", every("xi_plus", [11], [2])),
        ("[DEFAULT]\nLOW=3\n[a]\nangle_range_xip_1_1=%(low)s ${TOP}", every("xi_plus", [11], [2])),
        ("[a]\ncut_xim = 1,2\n  2,2\ncut_off = 3\nx = 5%", every("xi_minus", [12, 22])),
        ("cut_pair_En = 1+1\ncut_zeros = F", every("cosebis", [11], [1, 2, 3])),
        ("keep_ang_xiM = 2 128\nkeep_ang_PneE = 1 2", every("xi_minus", scales=[2, 128])),
        ("angle_range_shear_cl_2_2 = 300 1800", every("cl", [22], [200])),
        (
            "[a]\ncut_xip = 1,1\n[b]\nangle_range_xip_1_1 = 999 999\n[c]\nkeep_ang_En = 0.5 2.5",
            every("xi_plus", [11]) | every("cosebis", scales=[3]),
        ),
    ],
)
def test_lines_of_a_cosmosis_file(text, expected, monkeypatch):
    monkeypatch.setenv("TOP", "250")
    assert removed(cuts=ini(text)) == expected


def test_cross_pairs_and_zeros():
    survey = mixed_survey("xi_plus")
    survey = replace(survey, value=np.r_[0, survey.value[1:]])
    expected = every("xi_plus", [12]) | every("xi_plus", [11], [2])
    assert removed(survey, cuts=ini("cut_cross = T\ncut_zeros = True")) == expected


def test_includes_and_the_log(caplog):
    text = "[2pt_like]\nangle_range_xip_1_1 = 3 999\n"
    ini(text + "angle_range_gammat_5_1 = 1 2\ncut_wtheta = 1,2", "library/examples/scales.ini")
    main = "[2pt_like]\n%include examples/scales.ini\nangle_range_xip_2_2 = 1 100"
    with caplog.at_level(logging.INFO):
        gone = removed(cuts=ini(main, "library/examples/main.ini"))
    assert gone == every("xi_plus", [11], [2]) | every("xi_plus", [22], [128])
    assert "skipping the cuts of gammat, wtheta" in caplog.text
    assert "no line for cl, xi_plus 1_2, xi_minus, cosebis." in caplog.text


def test_a_line_may_name_an_extension_of_the_fits_file():
    with fits.open(save_survey(mixed_survey("xi_plus"), "a.fits", format="cosmosis")) as hdus:
        hdus["COVMAT"].header["NAME_0"] = hdus["xip"].name = "XIP_DES"
        hdus.writeto("b.fits")
    assert (~load_survey("b.fits", cuts=ini("angle_range_xip_des_1_1 = 3 999")).kept).sum() == 1


def test_a_range_the_wrong_way_round_is_refused():
    with pytest.raises(InputError, match="is below its theta_min"):
        removed(cuts=[{"statistic": "xi_minus", "theta_min": 100, "theta_max": 10}])


def test_ranges_are_in_the_unit_of_the_fits_file():
    with fits.open(save_survey(mixed_survey("xi_plus"), "a.fits", format="cosmosis")) as hdus:
        for name in ("ANG", "ANGLEMIN", "ANGLEMAX"):
            hdus["xip"].data[name] /= 60
            hdus["xip"].columns[name].unit = "deg"
        hdus.writeto("degrees.fits")
    survey = load_survey("degrees.fits")
    expected = every("xi_plus", [11], [2, 128])
    assert removed(survey, cuts=ini("angle_range_xip_1_1 = 0.1 1")) == expected
    assert removed(survey, cuts=[{"bins": [1, 1], "theta_min": 8, "theta_max": 32}]) == expected
    with pytest.raises(InputError, match=r"\(60 arcmin\).* leave no row of xi_plus"):
        removed(survey, cuts=ini("keep_ang_xip = 4 300"))


def test_a_survey_file_finds_its_cuts_beside_it():
    survey = write_survey("a", cuts="cuts.ini")
    ini("angle_range_shear_cl_1_1 = 200 600", "a/cuts.ini")
    assert np.flatnonzero(~load_survey(survey).kept).tolist() == [0, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a]\nfile = x.py", "it has no angle_range line"),
        ("angle_range_gammat_1_1 = 1 2", "no angle_range line .*, only for gammat"),
        ("angle_range_xip_1_3 = 1 2", "names no row: none is of the bins 1 and 3"),
        ("angle_range_xipp_1_1 = 1 2", "'xipp', which is no known statistic"),
        ("angle_range_cl_ee_wl_0_wl_0 = 1 2", "does not end in two bin numbers"),
        ("angle_range_xip_1_1 = 3", "needs two numbers"),
        ("angle_range_xip_1_1 = 2,5 250", "must be a number, not '2,5'"),
        ("angle_range_xip_1_1 = %(low)s 9", "that is not set"),
        ("cut_xip = open('ran','w')", "must list pairs of bins"),
        ("cut_bin_xiP = 0 1", "cuts by position"),
        ("x = 1\n  angle_range_xip_1_1 = 3 9", "is indented, which makes it part of `x`"),
        ("[a]\nangle_range_xip_1_1 3 9", "line 2 is not `name = value`"),
        ("[a]\ncut_xip = 1,1\n[b]\ncut_xip = 1,2", r"sections \[a\] and \[b\] disagree"),
        ("%include other.ini", "includes 'other.ini', which is not"),
        ("%include cuts.ini", "includes itself"),
        ("SIMPLE = T\0", "not a CosmoSIS .ini file"),
    ],
)
def test_bad_cosmosis_files_are_refused(text, message):
    with pytest.raises(InputError, match=f"cuts.ini: .*{message}"):
        removed(cuts=ini(text))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("example", "file", "points"),
    [("des_y3_maglim", "des_y3_maglim_*.gz", 227), ("des_y3_kids1000", "DES-Y3_xipm*.fits", 273)],
)
def test_the_cuts_of_des_keep_what_cosmosis_kept(example, file, points, shared):
    lines = json.loads((shared / f"reference/cosmosis_{example}.json").read_text())["options"]
    text = "\n".join(f"{key} = {x}" for key, x in lines["2pt_like"].items())
    with fits.open(next(shared.rglob(file))) as hdus:
        tables = {"xi_plus": hdus["xip"].data, "xi_minus": hdus["xim"].data}
        parts = [
            Rows.of_correlation(name, x["BIN1"] - 1, x["BIN2"] - 1, x["ANG"].astype(float))
            for name, x in tables.items()
        ]
        values = np.concatenate([x["VALUE"] for x in tables.values()])
    kept = with_options(survey_of(Rows.joined(parts)), {"cuts": ini(text)}).kept
    theirs = np.load(shared / f"reference/cosmosis_{example}.npz")["data_vector/2pt_data"]
    assert kept.sum() == points
    np.testing.assert_allclose(values[kept], theirs[:points], rtol=1e-12)
