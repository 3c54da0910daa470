"""CosmoSIS two-point files: the published ones, and others built here with astropy alone."""

import logging
from pathlib import Path

import numpy as np
import pytest
import sacc
from astropy.io import fits
from helpers import Z, bump, three_bins

from cobaya_copula_wl import save_survey
from cobaya_copula_wl.errors import InputError
from cobaya_copula_wl.survey.formats.two_point_reading import read_two_point
from cobaya_copula_wl.survey.loading import load_survey

XI = ["xi_plus", "xi_minus"]


def published(shared, pattern):
    (path,) = [x for folder in ("downloads", "reference") for x in (shared / folder).rglob(pattern)]
    return path


@pytest.fixture(autouse=True)
def info_is_logged(caplog):
    caplog.set_level(logging.INFO)


def test_each_half_of_the_joint_file_has_its_own_sources_and_covariance(shared):
    path = published(shared, "DES-Y3_xipm_and_KiDS*")
    with pytest.raises(InputError, match=r"\[xi_plus, xi_minus\]` for nz_source_des.*\[cosebis\]"):
        load_survey(path)
    des, kids = (
        load_survey(path, statistics=XI),
        load_survey(path, statistics="cosebis", cosebis_range=[2, 300]),
    )
    with fits.open(path) as file:  # its extensions run En, xip, xim, and its covariance does not
        assert np.array_equal(des.value[200:], file["xim"].data["VALUE"])
        assert np.array_equal(des.rows.low[:200], file["xip"].data["ANGLEMIN"])
        assert np.array_equal(des.rows.group[:200], file["xip"].data["ANGBIN"])
        assert np.array_equal(des.sources.n[3], np.r_[0, file["nz_source_des"].data["BIN4"]])
        assert np.allclose(kids.covariance, file["COVMAT"].data[400:, 400:], rtol=1e-9, atol=0)
    assert kids.sources.n_bins == 5
    assert kids.rows.centre[:6].tolist() == [1, 2, 3, 4, 5, 1]


def test_the_edges_of_kids_are_recovered_and_those_of_des_y1_are_not(shared, caplog):
    rows = load_survey(published(shared, "xipm_KIDS1000*")).rows
    assert np.allclose(rows.low[-9:], np.geomspace(0.5, 300, 10)[:-1], rtol=1e-12)
    assert "9 logarithmic bins from 0.5 to 300" in caplog.text
    rows = load_survey(published(shared, "des_y1_rebuilt.fits")).rows
    assert len(rows) == 227
    assert np.array_equal(rows.low, rows.high)
    assert "Left out: gammat (176 points), wtheta (54 points)" in caplog.text
    assert "predicted at its angle" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("bp_KIDS1000*", "PeeE holds KiDS's band powers, which are not C_ell"),
        ("KiDS_Legacy_cosebis.fits", "does not record the angular range.*cosebis_range"),
    ],
)
def test_what_a_published_file_does_not_say_is_not_guessed(shared, pattern, cause):
    with pytest.raises(InputError, match=cause):
        load_survey(published(shared, pattern))


def test_des_y1_is_the_same_in_sacc_and_in_fits(shared):
    theirs = load_survey(published(shared, "legacy_sacc_data.fits"))
    rebuilt = load_survey(published(shared, "des_y1_rebuilt.fits"))
    assert theirs.rows.statistics == ("xi_minus", "xi_plus")
    order = np.r_[60:227, :60]
    assert np.array_equal(theirs.value[order], rebuilt.value)
    assert np.array_equal(theirs.rows.centre[order], rebuilt.rows.centre)
    assert np.array_equal(theirs.covariance[np.ix_(order, order)], rebuilt.covariance)
    with pytest.raises(InputError, match="asks for gamma_t"):
        load_survey(published(shared, "legacy_sacc_data.fits"), statistics=["xi_plus", "gamma_t"])


EDGES = np.geomspace(2.5, 250, 6)
THETA = 0.4 * EDGES[:-1] + 0.6 * EDGES[1:]
PAIRS = ((1, 1), (1, 2), (2, 2))
COSEBI_SIZE = 1e-5  # of values and errors, against those of xi+


def table(name, header, unit=None, **columns):
    made = [
        fits.Column(key, "D", unit if key.upper().startswith("ANG") else None, array=values)
        for key, values in columns.items()
        if values is not None
    ]
    hdu = fits.BinTableHDU.from_columns(made)
    hdu.header.update(header | {"EXTNAME": name})
    return hdu


def data_set(name="xip", codes=("G+R", "G+R"), pairs=PAIRS, unit="arcmin", cards=(), **changes):
    scales = {"ANG": THETA, "ANGLEMIN": EDGES[:-1], "ANGLEMAX": EDGES[1:], "ANGBIN": np.arange(5)}
    scales = {key: changes.pop(key, x) for key, x in scales.items()}
    columns = {key: np.tile(x, len(pairs)) for key, x in scales.items() if x is not None}
    bin1, bin2 = np.repeat(pairs, 5, axis=0).T
    value = 1e-5 * (bin1 + bin2) / np.tile(THETA, len(pairs))
    header = {"2PTDATA": True, "QUANT1": codes[0], "QUANT2": codes[1], "WINDOWS": "SAMPLE"}
    header |= {"KERNEL_1": "nz_source", "KERNEL_2": "nz_source"} | dict(cards)
    columns |= {"BIN1": bin1, "BIN2": bin2, "VALUE": value}
    return table(name, header, unit, **columns | changes)


def cosebis(name="En", codes=("GEF", "GBF"), **changes):
    bare = {"ANG": np.arange(1, 6), "ANGLEMIN": None, "ANGLEMAX": None}
    hdu = data_set(name, codes, **bare | changes)
    hdu.data["VALUE"] *= COSEBI_SIZE
    return hdu


def sources(name="nz_source", *more):
    counts = [bump(0.5)[1:], bump(0.9)[1:], *more]
    bins = {f"BIN{i + 1}": n for i, n in enumerate(counts)}
    return table(name, {"NZDATA": True}, Z_MID=Z[1:], **bins)


def write(*sets, others=None, covariance=None, name="COVMAT", absent=(), path="2pt.fits"):
    """The covariance lists the data sets `absent` first. Each row's variance gives its place."""
    sizes = dict(absent) | {x.name: len(x.data) for x in sets if "2PTDATA" in x.header}
    if covariance is None:
        covariance = np.diag(1e-12 * (1 + np.arange(sum(sizes.values()))))
    modes = [x.name for x in sets if "ANG" in x.columns.names and x.data["ANG"].max() == 5]
    if modes:
        size = np.repeat([COSEBI_SIZE if key in modes else 1 for key in sizes], [*sizes.values()])
        covariance = covariance * np.outer(size, size)
    image = fits.ImageHDU(covariance, name=name)
    for i, (key, start) in enumerate(zip(sizes, np.cumsum([0, *sizes.values()]))):
        image.header.update({f"NAME_{i}": key.upper(), f"STRT_{i}": start})
    others = [sources()] if others is None else others
    fits.HDUList([fits.PrimaryHDU(), *others, *sets[::-1], image]).writeto(path, overwrite=True)
    return path


def test_files_as_others_write_them_give_the_same_rows():
    expected = load_survey(write(data_set()))
    assert np.array_equal(expected.rows.centre, np.tile(THETA, 3))
    assert np.array_equal(expected.rows.high, np.tile(EDGES[1:], 3))
    lower_case = data_set("XiP", ("g+r", "g+r"), cards={"KERNEL_1": "NZ_SOURCE", "2PTDATA": "T"})
    for column in lower_case.columns:
        column.name = column.name.lower()
    drawn = [sources(f"nz_source_realisation_{i}") for i in range(3)]
    files = [
        write(lower_case, path="case.fits"),
        write(data_set(ANGBIN=None), name="COV_NG", path="gzipped.fits.gz"),
        write(data_set(ANGBIN=np.zeros(5)), others=[*drawn, sources("nz_source_des")], path="2pt"),
        write(data_set(pairs=((1, 1), (2, 1), (2, 2))), others=[sources("nz_source", 0 * Z[1:])]),
    ]
    for unit, size in (("arcsec", 1 / 60), ("deg", 60), ("Radians", 10800 / np.pi)):
        scales = {"ANG": THETA / size, "ANGLEMIN": EDGES[:-1] / size, "ANGLEMAX": EDGES[1:] / size}
        files.append(write(data_set(unit=unit, **scales), path=f"{unit}.fits"))
    for path in files:
        survey = load_survey(Path(path))
        for name in ("low", "high", "centre", "keys"):
            np.testing.assert_allclose(getattr(survey.rows, name), getattr(expected.rows, name))
        assert np.array_equal(survey.sources.n, expected.sources.n)
        assert np.array_equal(survey.value, expected.value)


def test_the_covariance_follows_its_names_past_other_data_and_mirrored_pairs(caplog):
    both_ways = data_set("xim", ("G-R", "G-R"), pairs=((1, 2), (2, 1), (2, 2)))
    b_modes = cosebis("Bn")
    survey = load_survey(write(data_set(), b_modes, both_ways, absent={"gammat": 7}))
    places = np.r_[7:22, 37:42, 47:52]
    np.testing.assert_allclose(survey.covariance.diagonal(), 1e-12 * (1 + places))
    assert "Left out: Bn (15 points), gammat (in the covariance only)" in caplog.text
    assert "leaving out 5 rows that repeat a pair" in caplog.text


def test_the_shear_is_counted_twice_only_on_request_or_with_cross_terms(caplog):
    def statistics(covariance=None, **options):
        path = write(
            data_set(), cosebis(cards={"THETAMIN": 2, "THETAMAX": 300}), covariance=covariance
        )
        return load_survey(path, **options).rows.statistics

    assert statistics() == ("xi_plus",)
    assert "En would count the same shear twice" in caplog.text
    assert statistics(statistics="all") == ("xi_plus", "cosebis")
    assert statistics(1e-12 * (np.eye(30) + 0.1)) == ("xi_plus", "cosebis")


def test_two_samples_with_one_statistic_are_chosen_by_the_names_of_their_data_sets():
    kernels = {"KERNEL_1": "nz_b", "KERNEL_2": "nz_b"}
    path = write(
        data_set(),
        data_set("xip_b", cards=kernels),
        others=[sources(), sources("nz_b", bump(1.2)[1:])],
    )
    with pytest.raises(InputError, match=r"\[xip\]` for nz_source, or .*\[xip_b\]` for nz_b"):
        load_survey(path, statistics="xi_plus")
    assert load_survey(path, statistics="xip_b").sources.n_bins == 3


def test_the_range_of_cosebis_comes_from_the_file_or_the_option():
    modes = np.arange(1, 6)
    in_degrees = cosebis(unit="deg", ANGLEMIN=np.full(5, 1 / 30), ANGLEMAX=np.full(5, 5))
    around_modes = cosebis("cosebis", ("GEF", "GEF"), ANGLEMIN=modes - 0.5, ANGLEMAX=modes + 0.5)
    for hdu, option in ((in_degrees, None), (around_modes, [2, 300]), (cosebis("x"), [2, 300])):
        rows = load_survey(write(hdu), cosebis_range=option).rows
        np.testing.assert_allclose([rows.low, rows.high], [[2] * 15, [300] * 15])
        assert np.array_equal(rows.centre, np.tile(modes, 3))
    with pytest.raises(InputError, match=r"from 2 to 300 arcmin, but `cosebis_range` has 0\.5"):
        load_survey(write(in_degrees), cosebis_range=[0.5, 300])


def test_edges_are_recovered_only_from_centres_that_leave_no_doubt():
    low, high = EDGES[:-1], EDGES[1:]
    by_area = 2 / 3 * (high**3 - low**3) / (high**2 - low**2)
    for centres, edges in (
        (np.sqrt(low * high).astype(np.float32), low),
        (by_area, low),
        (THETA, THETA),
        (by_area * [1, 1, 1.001, 1, 1], by_area * [1, 1, 1.001, 1, 1]),
    ):
        survey = load_survey(write(data_set(ANG=centres, ANGLEMIN=None, ANGLEMAX=None)))
        np.testing.assert_allclose(survey.rows.low[:5], edges, rtol=1e-12)


def test_spectra_are_means_between_their_edges_or_values_at_their_multipoles():
    columns, covariance, table_of_n = three_bins()
    low, high = columns["ell_min"], columns["ell_max"]
    header = data_set(codes=("GEF", "GEF")).header["*"][-6:]
    cards = {key: header[key] for key in header if key != "EXTNAME"} | {"2PTDATA": True}
    own = {"BIN1": columns["bin1"], "BIN2": columns["bin2"], "VALUE": columns["value"]}
    nz = table("nz_source", {}, **dict(zip(("Z_MID", "BIN1", "BIN2", "BIN3"), table_of_n.T)))
    means = 2 / 3 * (high**3 - low**3) / (high**2 - low**2)
    edges = {"ANGLEMIN": low, "ANGLEMAX": high}
    for more, angles, ell in (
        (edges, None, means),
        (edges, "centre", 1.4 * low),
        ({}, None, 1.4 * low),
    ):
        spectra = table("shear_cl", cards, ANG=1.4 * low, **own | more)
        survey = load_survey(write(spectra, others=[nz], covariance=covariance), angles=angles)
        np.testing.assert_allclose(survey.windows.weights @ survey.windows.ell, ell)
        assert survey.field == "shear"


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"unit": None}, {}, "xip: its column ANG has no unit"),
        ({"unit": "pc"}, {}, "unknown unit 'pc'"),
        ({"VALUE": None}, {}, "xip: it has no column VALUE"),
        ({"VALUE": np.full(15, np.nan)}, {}, "value of row 1 .* is not finite"),
        ({"ANGLEMAX": None}, {}, "only one of the columns"),
        ({"ANG": -THETA}, {}, "row 1 has the scale -"),
        ({"pairs": ((0, 0), (0, 1))}, {}, "a bin 0, but bins run from 1"),
        ({"pairs": ((1, 3),)}, {}, "no column BIN3"),
        ({"pairs": ((1, 1), (1, 1))}, {}, "row 6 .* duplicates row 1"),
        ({"codes": ("XYZ", "G+R")}, {}, "unknown quantity 'XYZ'"),
        ({"codes": ("GPR", "GPR")}, {}, r"no cosmic shear, only: xip \(w\)"),
        ({"codes": ("GPR", "G+R")}, {"statistics": "all"}, "asks for gamma_t"),
        ({"cards": {"KERNEL_1": "nz_a", "KERNEL_2": "nz_a"}}, {}, r"xip has no n\(z\)"),
        ({"cards": {"KERNEL_2": "nz_a"}}, {}, "correlates two samples"),
        ({"cards": {"WINDOWS": "CLBP"}}, {}, "WINDOWS are CLBP"),
        ({}, {"statistics": ["xi_plsu"]}, "unknown statistic 'xi_plsu'. Did you mean"),
        ({}, {"statistics": ["xi_minus"]}, "names xi_minus, but it has only: xip"),
        ({}, {"cosebis_range": [2, 300]}, "no COSEBIs are read"),
    ],
)
def test_a_bad_data_set_is_refused_with_its_cause(changes, options, cause):
    with pytest.raises(InputError, match=rf"2pt\.fits: .*{cause}"):
        load_survey(write(data_set(**changes)), **options)


def test_neither_correlation_is_dropped_for_a_fault_of_its_own():
    minus = {"name": "xim", "codes": ("G-R", "G-R")}
    with pytest.raises(InputError, match=r"xip has no n\(z\)"):
        load_survey(write(data_set(cards={"KERNEL_1": "a", "KERNEL_2": "a"}), data_set(**minus)))
    unmarked = write(data_set(cards={"2PTDATA": False}), data_set(**minus))
    assert read_two_point(Path(unmarked)).rows.statistics == ("xi_plus", "xi_minus")


def test_a_sacc_file_needs_redshifts_for_every_correlation():
    file = sacc.Sacc.load_fits(str(save_survey(load_survey(write(data_set())), "xi.fits")))
    file.tracers["source_1"] = sacc.BaseTracer.make("Misc", "source_1")
    file.save_fits("part.fits")
    with pytest.raises(InputError, match=r"source_0 and source_1 needs an n\(z\)"):
        load_survey("part.fits")


def test_a_bad_covariance_or_a_damaged_file_is_refused():
    for covariance, cause in (
        (1e-12 * np.eye(14), "xip has 15 rows, but its part of the covariance has 14"),
        (np.ones((15, 14)), "not a square image"),
        (1e-12 * np.triu(np.eye(15) + 0.01), "not symmetric"),
        (1e-12 * (np.eye(15) + 0.01 + np.eye(15, k=1) / 5), "not symmetric"),
    ):
        with pytest.raises(InputError, match=cause):
            load_survey(write(data_set(), covariance=covariance))
    whole = Path(write(data_set())).read_bytes()
    Path("card.fits").write_bytes(whole.replace(b"PCOUNT  =", b"COMMENT  "))
    with pytest.raises(InputError, match=r"card\.fits: not a readable FITS"):
        load_survey("card.fits")
    for size, cause in (
        (-2000, "not a readable FITS"),
        (-4000, "not a readable FITS"),
        (-5760, "no covariance"),
    ):
        Path("short.fits").write_bytes(whole[:size])
        with pytest.raises(InputError, match=rf"short\.fits: .*{cause}"):
            load_survey("short.fits")
