"""Surveys that contradict themselves are refused with the cause, and honest ones never are."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, write_survey
from scipy import stats

from cobaya_copula_wl import InputError, load_survey, save_survey
from cobaya_copula_wl.physics.covariance import gaussian_covariance as of_a_gaussian_field
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.survey import parts
from cobaya_copula_wl.survey.checks import check_fiducial
from cobaya_copula_wl.survey.record import Rows, Survey

TWO_BINS = ROOT / "tests" / "released" / "0.1.0" / "my_survey"
NAMES = ["two bins", "lsst_y1", "hsc_y1", "kids1000"]
loaded = functools.cache(load_survey)


def named(name, request):
    if name in ("hsc_y1", "kids1000"):
        return loaded(name, request.getfixturevalue("packages"))
    return loaded(TWO_BINS if name == "two bins" else name)


@pytest.fixture(params=NAMES)
def survey(request):
    return named(request.param, request)


def with_and_without_columns(survey):
    """A Gaussian likelihood's survey need have neither the noise nor the fiducial."""
    yield survey
    yield replace(survey, noise=None)
    if survey.realisations is None:
        yield replace(survey, fiducial=None)
        yield replace(survey, noise=None, fiducial=None)


def assert_refused(survey, message):
    for form in with_and_without_columns(survey):
        with pytest.raises(InputError, match=message):
            load_survey(form)


def assert_accepted(survey):
    for form in with_and_without_columns(survey):
        np.testing.assert_array_equal(load_survey(form).value, survey.value)


def matrices(survey, column):
    bands, n = survey.rows, survey.sources.n_bins
    table = np.zeros((bands.group.max() + 1, n, n))
    table[bands.group, bands.bin1, bands.bin2] = table[bands.group, bands.bin2, bands.bin1] = column
    return table


def modes(survey):
    """Of each band, from the variance of the first bin."""
    first = (survey.rows.bin1 == 0) & survey.rows.is_auto
    return (2 * (survey.fiducial + survey.noise) ** 2 / survey.covariance.diagonal())[first]


def simulate(survey, rng, size, amplitude=1.0):
    """SciPy's Wishart draws, with a tenth of common scatter on top, noise subtracted."""
    total = matrices(survey, amplitude * survey.fiducial + survey.noise)
    draws = np.array(
        [
            stats.wishart(nu, t / nu).rvs(size, rng).reshape(size, *t.shape)
            for nu, t in zip(np.maximum(modes(survey), len(total[0]) + 1), total)
        ]
    )
    bands = survey.rows
    common = amplitude * survey.fiducial * rng.normal(0, 0.1, (size, 1))
    return draws[bands.group, :, bands.bin1, bands.bin2].T - survey.noise + common


def from_realisations(survey, realisations):
    mean, covariance = realisations.mean(axis=0), np.cov(realisations.T)
    return replace(survey, realisations=realisations, fiducial=mean, covariance=covariance)


def gaussian_covariance(survey, total):
    t, bands = matrices(survey, total), survey.rows
    k, a, b = bands.group[:, None], bands.bin1[:, None], bands.bin2[:, None]
    products = t[k, a, a.T] * t[k, b, b.T] + t[k, a, b.T] * t[k, b, a.T]
    return products * (k == k.T) / modes(survey)[k]


def covariance_in_order(survey, rows):
    return replace(survey, covariance=survey.covariance[np.ix_(rows, rows)])


def autos_first(bands):
    return np.lexsort((bands.group, bands.bin2, bands.bin1, ~bands.is_auto))


def test_mocks_far_from_the_fiducial_are_accepted(survey):
    rng = np.random.default_rng(0)
    for amplitude in (0.3, 1, 3):
        for value in (amplitude * survey.fiducial, *simulate(survey, rng, 4, amplitude)):
            assert_accepted(replace(survey, value=value))
    for tilt in (-0.3, 0.3):
        assert_accepted(replace(survey, value=survey.fiducial * (survey.rows.centre / 500) ** tilt))
    assert_accepted(replace(survey, value=0 * survey.value))


def test_covariances_of_few_realisations_are_accepted(survey):
    rng = np.random.default_rng(1)
    for _ in range(2 if len(survey.rows) > 100 else 10):
        sampled = from_realisations(survey, simulate(survey, rng, len(survey.rows) + 5))
        assert_accepted(sampled)
        assert_accepted(replace(sampled, realisations=None))


def test_covariances_that_are_not_a_gaussian_fields_are_accepted(survey):
    bands, signal, full = survey.rows, survey.fiducial, survey.covariance
    calibration = [
        0.05 * signal * ((bands.bin1 == i) * 1 + (bands.bin2 == i))
        for i in range(survey.sources.n_bins)
    ]
    alignments = 0.3 * signal * ((bands.bin1 == 0) & (bands.bin2 > 0))
    for covariance in (
        gaussian_covariance(survey, signal + 2.3 * survey.noise),  # as a mask makes it
        np.diag(full.diagonal()),
        np.diag((0.1 * signal) ** 2),
        np.diag((0.1 * (signal + survey.noise)) ** 2),
        0.7 * full + 0.3 * np.diag(full.diagonal()),
        full + sum(np.outer(x, x) for x in calibration),
        full + np.outer(alignments, alignments),
        full / 100,
    ):
        assert_accepted(replace(survey, value=signal, covariance=covariance))


def two_planes(matrix, edges, f_sky=0.1, noise=0.0):
    """Planes at z = 0.15 and 1.5, whose spectra are `matrix` times 1e-6 / ell."""
    bands = Rows.every_pair(2, edges[:-1], edges[1:])
    windows, kept = Windows.top_hats(bands.low, bands.high), np.ones(len(bands), dtype=bool)
    signal = np.array(matrix)[bands.bin1, bands.bin2] * (windows.weights @ (1e-6 / windows.ell))
    noise = noise * bands.is_auto
    covariance = of_a_gaussian_field((signal + noise).reshape(3, -1), f_sky * np.diff(edges**2))
    sources, covariance = Sources(np.array([0.15, 1.5])), covariance.reshape(len(bands), -1)
    return Survey(
        "a", bands, windows, sources, signal, covariance, kept, noise=noise, fiducial=signal
    )


def test_a_cross_spectrum_that_alignments_make_negative_is_accepted():
    assert_accepted(two_planes([[0.05, -0.1], [-0.1, 0.6]], np.linspace(1000, 1500, 9)))


def test_a_marginalised_calibration_that_dominates_the_errors_is_accepted():
    survey = two_planes([[0.02, 0.03], [0.03, 1]], np.geomspace(300, 1500, 4), 0.4, noise=4e-10)
    bands = survey.rows
    shifts = [0.02 * survey.value * ((bands.bin1 == i) * 1 + (bands.bin2 == i)) for i in (0, 1)]
    covariance = survey.covariance + sum(np.outer(x, x) for x in shifts)
    assert_accepted(replace(survey, covariance=covariance))


@pytest.mark.parametrize("edges", [[10, 20_000], [10, 2500, 5000]])
def test_very_wide_bands_are_accepted_in_either_unit(edges):
    cl = two_planes([[0.01, 0.02], [0.02, 0.6]], np.array(edges, dtype=float))
    windows = cl.windows.of_dl()
    factor = (windows.weights @ (1 / windows.ell)) / (cl.windows.weights @ (1 / cl.windows.ell))
    signal, covariance = cl.value * factor, cl.covariance * np.outer(factor, factor)
    assert_accepted(cl)
    assert_accepted(
        replace(cl, windows=windows, value=signal, fiducial=signal, covariance=covariance)
    )


def test_a_null_test_on_white_maps_is_accepted():
    paper = loaded("sato2010_25deg2")
    count = np.geomspace(8, 2000, 10)
    data, *simulations = 2e-10 * np.random.default_rng(7).chisquare(count, (31, 10)) / count
    white = from_realisations(replace(paper, value=data), np.array(simulations))
    np.testing.assert_array_equal(load_survey(white).value, data)


def test_shuffled_and_cut_rows_are_accepted(survey):
    rng = np.random.default_rng(2)
    rows = rng.permutation(len(survey.rows))
    shuffled = replace(
        covariance_in_order(survey, rows),
        rows=survey.rows.take(rows),
        windows=survey.windows.take(rows),
        **{name: getattr(survey, name)[rows] for name in ("value", "noise", "fiducial")},
    )
    assert_accepted(shuffled)
    for share in (0.8, 0.3):
        assert_accepted(replace(shuffled, kept=rng.random(len(rows)) < share))
    assert_accepted(replace(shuffled, kept=rows == 0))
    assert_accepted(replace(shuffled, kept=~shuffled.rows.is_auto))


def test_n_body_patches_are_accepted_unless_their_noise_is_left_in(shared):
    file, rng = np.load(shared / "nbody" / "bigbox.npz"), np.random.default_rng(3)
    edges, power = file["ell_edges"], file["dl"] * 2 * np.pi / (file["ell"] * (file["ell"] + 1))
    bands = Rows.every_pair(1, edges[:-1], edges[1:])
    windows, kept = Windows.top_hats(edges[:-1], edges[1:]), np.ones(8, dtype=bool)
    for z, by_noise in zip(file["zs"], power):
        for n_gal, patches in zip(file["ngal"], by_noise):
            noise = np.full(8, n_gal and 0.26**2 / n_gal * np.radians(1 / 60) ** 2)
            data, *simulations = rng.choice(patches.reshape(-1, 8), 41, replace=False) - noise
            sources = Sources(np.array([z]))
            bare = Survey("n-body", bands, windows, sources, data, np.eye(8) / 2, kept, noise=noise)
            honest = from_realisations(bare, np.array(simulations))
            assert_accepted(honest)
            if z == 1 and 0 < n_gal < 20:
                with pytest.raises(InputError, match="values seem to include the noise"):
                    load_survey(replace(honest, value=data + noise))
                with pytest.raises(InputError, match="realisations_include_noise: true"):
                    load_survey(from_realisations(bare, simulations + noise))


def test_a_covariance_in_another_order_is_refused_and_the_order_named(survey):
    bands = survey.rows
    assert_refused(covariance_in_order(survey, autos_first(bands)), "in the order 1x1, 2x2, ")
    by_ell = np.lexsort((bands.bin2, bands.bin1, bands.group))
    assert_refused(covariance_in_order(survey, by_ell), "in the order 1x1, 1x2, .*by ell first")
    at_random = np.random.default_rng(4).permutation(len(bands))
    assert_refused(covariance_in_order(survey, at_random), "covariance does not match the rows")
    if survey.sources.n_bins > 2:  # as HSC's own files differ from one another
        by_column = np.lexsort((bands.group, bands.bin1, bands.bin2))
        assert_refused(covariance_in_order(survey, by_column), "order 1x1, 1x2, 2x2, 1x3")


def test_other_orders_of_the_covariance():
    paper = loaded("sato2010_25deg2")
    assert_refused(covariance_in_order(paper, np.arange(10)[::-1]), "order from high ell to low")
    lsst = loaded("lsst_y1")
    rows = np.arange(225).reshape(15, 15)
    rows[[3, 12]] = rows[[12, 3]]
    assert_refused(covariance_in_order(lsst, rows.ravel()), r"row 46 \(bins 1 x 4.* in row 181")
    two = loaded(TWO_BINS)
    realisations = simulate(two, np.random.default_rng(5), 150)[:, autos_first(two.rows)]
    with pytest.raises(InputError, match=r"realisations do not match .* 1x1, 2x2, 1x2"):
        load_survey(from_realisations(two, realisations))


def test_noise_left_in_the_data_or_the_realisations_is_refused(survey):
    rng = np.random.default_rng(6)
    assert_refused(replace(survey, value=survey.value + survey.noise), "values seem to include")
    noisy = simulate(survey, rng, 2 * len(survey.rows) + 50) + survey.noise
    assert_refused(from_realisations(survey, noisy), "set `realisations_include_noise: true`")
    with pytest.raises(InputError, match="the fiducial seems to include the noise"):
        load_survey(replace(survey, fiducial=survey.fiducial + survey.noise))
    with pytest.raises(InputError, match="subtracted twice"):
        load_survey(replace(survey, value=survey.value - survey.noise))


@pytest.mark.parametrize(
    ("units", "odd", "message"),
    [
        ("dl", "value", "values are far smaller than their errors. They look like C_ell"),
        ("dl", "fiducial", "fiducial is far too small. It looks like C_ell"),
        ("dl", "noise", "noise is far too small. It looks like C_ell"),
        ("dl", "covariance", "covariance looks like C_ell"),
        ("cl", "value", "far too large for C_ell"),
        ("cl", "fiducial", r"fiducial is far too large. It looks like ell\(ell\+1\)C/2pi"),
        ("cl", "noise", r"noise rises as ell\^2. It looks like ell\(ell\+1\)C/2pi"),
        ("cl", "covariance", r"errors are far too large.*ell\(ell\+1\)C/2pi"),
    ],
)
def test_one_part_of_a_survey_file_in_other_units_is_refused(units, odd, message):
    two = loaded(TWO_BINS)
    bands, factor = two.rows, two.rows.centre * (two.rows.centre + 1) / (2 * np.pi)

    def write(odd):
        def scale(name):
            return factor if (units == "dl") != (name == odd) else np.ones(15)

        columns = {"bin1": bands.bin1 + 1, "bin2": bands.bin2 + 1}
        columns |= {"ell_min": bands.low, "ell_max": bands.high}
        columns |= {x: getattr(two, x) * scale(x) for x in ("value", "noise", "fiducial")}
        covariance = two.covariance * np.outer(scale("covariance"), scale("covariance"))
        return write_survey("a", columns, covariance, [0.5, 1.1], units=units)

    load_survey(write(odd=None))
    with pytest.raises(InputError, match=f"survey.yaml: .*{message}"):
        load_survey(write(odd))


def test_an_inverse_covariance_is_named(survey):
    inverse = np.linalg.inv(survey.covariance)
    assert_refused(replace(survey, covariance=inverse), "size of an inverse covariance")
    inverse[0] = inverse[:, 0] = 0  # a row cut as CosmoLike cuts it
    with pytest.raises(InputError, match="size is that of an inverse covariance"):
        replace(survey, covariance=inverse)


def test_windows_in_another_order_are_refused(survey):
    rows = np.arange(len(survey.rows))
    rows[[1, 2]] = 2, 1
    assert_refused(replace(survey, windows=survey.windows.take(rows)), "window of row 2 .* order")
    shifted = np.where(survey.rows.group > 0, np.arange(len(rows)) - 1, np.arange(len(rows)))
    assert_refused(replace(survey, windows=survey.windows.take(shifted)), "in another band")


def test_a_wide_band_named_by_its_centre_is_not_taken_for_its_narrow_neighbour():
    low, high = np.array([100.0, 1000]), np.array([1000.0, 1100])
    centres, value = np.sqrt(low * high), np.array([7e-10, 2e-10])
    bands, windows = Rows.every_pair(1, centres, centres), Windows.top_hats(low, high)
    plane, kept = Sources(np.ones(1)), np.ones(2, dtype=bool)
    assert_accepted(Survey("a", bands, windows, plane, value, np.diag(value**2 / 100), kept))


@pytest.mark.parametrize("name", NAMES[1:])
def test_the_galaxies_of_all_bins_given_for_each_are_refused(name, request):
    survey = named(name, request)
    with pytest.raises(InputError, match="in each bin, not in all bins together"):
        load_survey(replace(survey, noise=survey.noise / survey.sources.n_bins))
    with pytest.raises(InputError, match="noise is given as 0"):
        load_survey(survey, shape_noise=0)


def test_a_fiducial_that_comes_later_is_checked_then():
    lsst = loaded("lsst_y1")
    assert check_fiducial(lsst) is lsst
    early = load_survey(replace(lsst, noise=lsst.noise / 5, fiducial=None))
    with pytest.raises(InputError, match=r"about (4\.[6-9]|5(\.\d)?) times the noise"):
        check_fiducial(replace(early, fiducial=lsst.fiducial))


def test_noise_values_or_sources_in_another_order_are_refused(request):
    kids = named("kids1000", request)
    reverse = kids.noise.copy()
    reverse[kids.rows.is_auto] = kids.noise[kids.rows.is_auto].reshape(5, 8)[::-1].ravel()
    with pytest.raises(InputError, match="Check the order of `n_gal`"):
        load_survey(replace(kids, noise=reverse))
    with pytest.raises(InputError, match=r"values do not match the fiducial.* 1x1, 2x2, 3x3"):
        load_survey(replace(kids, value=kids.value[autos_first(kids.rows)]))
    lsst = loaded("lsst_y1")
    backwards = Sources(lsst.sources.z, lsst.sources.n[::-1])
    assert_refused(replace(lsst, sources=backwards), "sources are probably in another order")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("covariance", np.triu, "not symmetric. Give both triangles"),
        ("covariance", lambda c: c[1:, 1:], "is 14 x 14, but there are 15"),
        ("value", lambda v: v[:1], r"value has the shape \(1,\).* 15 data points"),
        ("noise", lambda v: 1e-9, "noise has the shape"),
        ("fiducial", lambda v: v * np.nan, "fiducial of row 1 .* is not finite"),
        ("kept", lambda k: np.arange(15), "kept needs True or False"),
        ("windows", lambda w: w.take(np.arange(5)), "windows are 5 x"),
        ("sources", lambda s: Sources(s.z, s.n[:1]), "bin 2, but the sources have 1"),
        ("sources", lambda s: Sources(s.z, s.n.T), "bins by redshifts"),
        ("rows", lambda b: b.take(np.r_[0, 0:14]), "duplicates"),
        ("field", lambda f: "Shear", "Did you mean 'shear'"),
        ("psf", lambda _: np.ones((15, 3)), "3 templates by 15"),
        ("shift_modes", lambda _: np.eye(3), "2 source bins by modes"),
        ("realisations", lambda _: np.ones((15, 40)), "simulations by 15"),
    ],
)
def test_a_survey_checks_itself_when_it_is_built(name, change, message):
    two = loaded(TWO_BINS)
    with pytest.raises(InputError, match=message):
        replace(two, **{name: change(getattr(two, name))})


def test_ones_and_zeros_in_kept_are_not_taken_for_row_numbers():
    two = loaded(TWO_BINS)
    cut = replace(two, kept=[0] * 5 + [1] * 10)
    np.testing.assert_array_equal(cut.kept_covariance, two.covariance[5:, 5:])


def test_a_copy_does_not_read_the_covariance_again(monkeypatch):
    two, reads = loaded(TWO_BINS), []
    monkeypatch.setattr(parts, "check_covariance", lambda c, bands: reads.append(1) or c)
    replace(two, value=2 * two.value).cut(ell_max=500)
    assert not reads
    replace(two, covariance=2 * two.covariance)
    assert reads


def test_edits_in_place_are_caught_on_loading_and_saving():
    edited = load_survey(TWO_BINS)
    edited.covariance[np.tril_indices(15, -1)] = 0
    with pytest.raises(InputError, match="Give both triangles"):
        save_survey(edited, "a.sacc")
    with pytest.raises(InputError, match="Give both triangles"):
        load_survey(edited)
    edited = load_survey(TWO_BINS)
    edited.rows.group[1] = edited.rows.group[0]
    with pytest.raises(InputError, match="duplicates"):
        load_survey(edited)
    edited = load_survey(TWO_BINS)
    before = edited.sources.mean_z
    edited.sources.z[:] *= 1.1
    np.testing.assert_allclose(load_survey(edited).sources.mean_z, 1.1 * before)


def test_a_covariance_that_is_not_that_of_the_realisations_is_refused():
    calibrated = load_survey(TWO_BINS.with_name("calibrated"))
    with pytest.raises(InputError, match="is not that of the realisations"):
        load_survey(replace(calibrated, covariance=1.5 * calibrated.covariance))
    with pytest.raises(InputError, match=r"correlations .* are not those of the realisations"):
        load_survey(replace(calibrated, covariance=np.diag(calibrated.covariance.diagonal())))
    load_survey(replace(calibrated, covariance=np.cov(calibrated.realisations.T, ddof=0)))
    with pytest.raises(InputError, match="is for 200 realisations, but there are 100"):
        load_survey(from_realisations(calibrated, calibrated.realisations[:100]))
