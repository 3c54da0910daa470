"""What a SACC file says about itself, and our own files in other people's hands."""

import gzip
import json
import logging
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import sacc
from astropy.io import fits
from astropy.table import Table
from helpers import ROOT, Z, bump

from cobaya_copula_wl import InputError, load_survey, save_survey
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.survey.formats.sacc_file import write_sacc

RELEASED = ROOT / "tests" / "released" / "0.1.0"
ELL = np.arange(1500)
EDGES = np.array([100, 200, 400, 700, 1000])
CENTRES = (EDGES[1:] + EDGES[:-1] - 1) / 2
PAIRS = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)]
BOXES = ((ELL[:, None] >= EDGES[:-1]) & (ELL[:, None] < EDGES[1:])) / np.diff(EDGES)
NOISE = np.array([1e-9, 1.2e-9, 1.5e-9])


def pipeline_file(data_type="galaxy_shear_cl_ee", drift=0.0, tags=None, window=True, **tracer):
    """Three bins and four bands, laid out as TXPipe lays them out, with a B mode beside them."""
    file, variances = sacc.Sacc(), []
    for i in range(3):
        file.add_tracer("NZ", f"source_{i}", Z, bump(0.6 + 0.3 * i), **tracer)
    depth = np.array([1.0, 1.5, 2.0])
    signal = np.outer(depth, depth)[:, :, None] * 2e-7 / CENTRES
    total = signal + np.diag(NOISE)[:, :, None]
    for number, (a, b) in enumerate(PAIRS):
        table = sacc.BandpowerWindow(ELL, BOXES)
        for band, ell in enumerate(CENTRES * (1 + drift * number)):
            own = {"window": table, "window_ind": band} if window else {}
            own |= tags(a, b) if tags else {}
            names = (f"source_{a}", f"source_{b}")
            file.add_data_point(data_type, names, signal[a, b, band], ell=ell, **own)
            file.add_data_point("galaxy_shear_cl_bb", names, 0.0, ell=ell, **own)
            t = total[:, :, band]
            variances += [(t[a, a] * t[b, b] + t[a, b] ** 2) / (0.002 * ell**2), 1e-20]
    file.add_covariance(np.diag(variances))
    return file


def reopened(file, name="edited.sacc", **options):
    file.save_fits(name, overwrite=True)
    return load_survey(name, **options)


def test_txpipes_noise_is_read_and_the_log_says_what_was_left_out(caplog):
    expected = np.repeat([NOISE[a] * (a == b) for a, b in PAIRS], 4)
    everywhere = pipeline_file(tags=lambda a, b: {"n_ell": NOISE[a] * (a == b), "i": a, "j": b})
    with caplog.at_level(logging.INFO):
        np.testing.assert_array_equal(reopened(everywhere).noise, expected)
    (line,) = [message for message in caplog.messages if "Left out" in message]
    assert "galaxy_shear_cl_bb (24 points)" in line
    on_autos = pipeline_file(tags=lambda a, b: {"n_ell": NOISE[a]} if a == b else {})
    np.testing.assert_array_equal(reopened(on_autos).noise, expected)
    assert reopened(everywhere, shape_noise={"sigma_e": 0.3, "n_gal": 6}).noise[0] == pytest.approx(
        0.09 / 6 * np.radians(1 / 60) ** 2, rel=1e-9, abs=0
    )


@pytest.mark.parametrize(
    "tags", [lambda a, b: {"n_ell": 0.0}, lambda a, b: {"n_ell": 1e-9} if a == b == 0 else {}]
)
def test_a_noise_that_is_missing_is_not_taken_for_zero(tags):
    assert reopened(pipeline_file(tags=tags)).noise is None


def test_a_noise_of_nan_is_a_missing_one():
    assert reopened(pipeline_file(tags=lambda a, b: {"n_ell": np.nan})).noise is None
    of_autos = pipeline_file(tags=lambda a, b: {"n_ell": NOISE[a] if a == b else np.nan})
    expected = np.repeat([NOISE[a] * (a == b) for a, b in PAIRS], 4)
    np.testing.assert_array_equal(reopened(of_autos).noise, expected)


@pytest.mark.parametrize(("drift", "window"), [(1e-4, True), (0.02, True), (1e-3, False)])
def test_pairs_whose_ell_differ_slightly_share_their_bands(drift, window):
    survey = reopened(pipeline_file(drift=drift, window=window))
    save_survey(survey, "copy")
    labels = np.outer(1 + drift * np.arange(6), CENTRES).ravel()
    for each in (survey, load_survey("copy")):
        np.testing.assert_array_equal(each.rows.group, np.tile(range(4), 6))
        predicted_ell = each.windows.weights @ each.windows.ell
        np.testing.assert_allclose(predicted_ell, np.tile(CENTRES, 6) if window else labels)


def test_pairs_with_other_bands_are_not_joined():
    survey = reopened(pipeline_file(drift=0.04, window=False))
    assert len(set(survey.rows.group)) == 24


def test_a_data_table_may_have_the_files_own_ell():
    labels = np.outer(1 + 1e-4 * np.arange(6), CENTRES).ravel()
    value = 1.1 * reopened(pipeline_file(drift=1e-4)).value
    table = np.c_[np.repeat(PAIRS, 4, axis=0) + 1, labels, labels, value]
    np.savetxt("data.txt", table[::-1], header="bin1 bin2 ell_min ell_max value")
    np.testing.assert_array_equal(load_survey("edited.sacc", data="data.txt").value, value)


@pytest.mark.parametrize("tracer", [{}, {"quantity": "cosmic_shear"}])
def test_cl_ee_of_galaxies_is_shear(tracer):
    survey = reopened(pipeline_file("cl_ee", **tracer))
    assert survey.field == "shear"
    np.testing.assert_array_equal(survey.value, pipeline_file().get_mean("galaxy_shear_cl_ee"))


def test_spectra_that_need_not_be_lensing_are_refused():
    with pytest.raises(InputError, match=r"only: cl_00.*the quantity galaxy_convergence"):
        reopened(pipeline_file("cl_00"))
    with pytest.raises(InputError, match="only: cl_ee"):
        reopened(pipeline_file("cl_ee", quantity="cmb_polarization"))


@pytest.mark.parametrize("name", ["a.hdf5", "a.h5", "a.sacc", "a.hdf5.gz"])
def test_hdf5_is_read(name):
    file = pipeline_file("cl_ee", tags=lambda a, b: {"n_ell": NOISE[a] * (a == b)})
    file.save_hdf5("plain.hdf5")
    content = Path("plain.hdf5").read_bytes()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    survey = load_survey(name)
    np.testing.assert_array_equal(survey.value, file.get_mean("cl_ee"))
    np.testing.assert_array_equal(survey.noise[:4], NOISE[0])
    np.testing.assert_allclose(survey.windows.weights @ survey.windows.ell, np.tile(CENTRES, 6))


@pytest.mark.parametrize(
    ("window", "ell", "weights"),
    [
        (sacc.TopHatWindow(10, 14), [10, 11, 12, 13], [1, 1, 1, 1]),
        (sacc.TopHatWindow(9.5, 12.5), [10, 11, 12], [1, 1, 1]),
        (sacc.TopHatWindow(12, 13), [12], [1]),
        (sacc.TopHatWindow(12, 12), [12], [1]),
        (sacc.LogTopHatWindow(10, 13), [10, 11, 12], [1 / 10, 1 / 11, 1 / 12]),
    ],
)
def test_a_top_hat_leaves_out_its_upper_end(window, ell, weights):
    file = sacc.Sacc()
    file.add_tracer("NZ", "a", Z, bump(0.9))
    file.add_ell_cl("galaxy_shear_cl_ee", "a", "a", 12.0, 2e-8, window=window)
    file.add_covariance(np.array([1e-17]))
    windows = reopened(file).windows
    np.testing.assert_array_equal(windows.ell, ell)
    np.testing.assert_allclose(windows.weights.toarray()[0], np.divide(weights, sum(weights)))


def simulated_survey(planes):
    """Two bins and five bands with realisations, shift modes and a cut, in D_ell."""
    survey = load_survey(RELEASED / "calibrated", ell_max=600)
    factor = survey.windows.of_dl().response
    return replace(
        survey,
        windows=survey.windows.of_dl(),
        sources=Sources(np.array([0.5, 1.1])) if planes else survey.sources,
        covariance=survey.covariance * np.outer(factor, factor),
        shift_modes=np.array([[0.01, 0.0], [0.004, 0.02]]) / 3,
        psf=1e-3 * np.outer([1, 2, 3], survey.fiducial * factor),
        **{n: getattr(survey, n) * factor for n in ("value", "noise", "fiducial", "realisations")},
    )


def reverse_then_sort(file):
    file.reorder(np.arange(15)[::-1])
    file.to_canonical_order()


# Each edit, the rows that it leaves in their new order, and the bins.
EDITS = {
    "reorder": (lambda f: f.reorder(np.arange(15)[::-1]), np.arange(15)[::-1], [0, 1]),
    "canonical": (reverse_then_sort, np.arange(15), [0, 1]),
    "tracer": (lambda f: f.remove_tracers(["source_0"]), np.arange(10, 15), [1]),
    "selection": (lambda f: f.remove_selection(ell__lt=150), np.arange(15) % 5 > 0, [0, 1]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(("name", "planes"), [("ours.sacc", False), ("ours.hdf5", True)])
def test_our_files_survive_saccs_edits(edit, name, planes):
    survey, (change, rows, bins) = simulated_survey(planes), EDITS[edit]
    write_sacc(survey, Path(name), force=False)
    change(file := sacc.Sacc.load(name))
    edited = reopened(file)
    for column in ("value", "noise", "fiducial", "kept", "realisations", "psf"):
        np.testing.assert_allclose(getattr(edited, column), getattr(survey, column)[..., rows])
    np.testing.assert_allclose(edited.covariance, survey.covariance[rows][:, rows])
    np.testing.assert_array_equal(edited.shift_modes, survey.shift_modes[bins])
    np.testing.assert_allclose(edited.sources.mean_z, survey.sources.mean_z[bins], rtol=1e-12)
    expected = survey.windows.take(np.arange(15)[rows])
    np.testing.assert_array_equal(edited.windows.ell, expected.ell)
    np.testing.assert_allclose(edited.windows.weights.toarray(), expected.weights.toarray())


def test_a_renamed_tracer_keeps_its_plane_and_shift_modes():
    survey = simulated_survey(planes=True)
    file = sacc.Sacc.load(str(save_survey(survey, "ours.sacc")))
    file.rename_tracer("source_0", "z_low")
    edited = reopened(file)
    np.testing.assert_array_equal(edited.sources.z, [1.1, 0.5])
    np.testing.assert_array_equal(edited.shift_modes, survey.shift_modes[::-1])


def first_release_file(**extras):
    file = sacc.Sacc.load(str(RELEASED / "calibrated.sacc"))
    file.metadata["copula_wl"] = json.dumps(json.loads(file.metadata["copula_wl"]) | extras)
    return file


@pytest.mark.parametrize("edit", EDITS)
def test_files_of_the_first_release_survive_saccs_edits(edit):
    change, rows, bins = EDITS[edit]
    modes = np.array([[0.01, 0.0], [0.004, 0.02]])
    change(file := first_release_file(shift_modes=modes.tolist()))
    edited = reopened(file)
    simulations = np.loadtxt(RELEASED / "calibrated" / "survey_realisations.txt")
    np.testing.assert_array_equal(edited.realisations, simulations[:, rows])
    np.testing.assert_array_equal(edited.shift_modes, modes[bins])


def test_planes_of_the_first_release_follow_their_peaks():
    file = first_release_file(planes=[0.5, 1.1])
    with pytest.raises(InputError, match="no longer its source planes"):
        reopened(file)
    for tracer, z in zip(file.tracers.values(), (0.5, 1.1)):
        tracer.nz = np.exp(-0.5 * ((tracer.z - z) / 0.003) ** 2)
    file.remove_tracers(["source_0"])
    assert reopened(file).sources.z.tolist() == [1.1]


def test_files_of_the_first_release_that_cannot_be_matched_are_refused():
    file = first_release_file(shift_modes=[[0.01], [0.02]])
    file.rename_tracer("source_0", "z_low")
    with pytest.raises(InputError, match=r"edited\.sacc: its tracers were renamed"):
        reopened(file)
    file = first_release_file()
    file.data[3].tags["fiducial"] *= 1.01
    with pytest.raises(InputError, match="realisations can no longer be matched"):
        reopened(file)


@pytest.mark.parametrize("name", ["hsc_y1", "kids1000", "lsst_y1", "sato2010_2000deg2"])
def test_a_reader_that_normalises_windows_finds_the_same_chi_square(name, packages):
    """Firecrown's steps: whole ell from 2 to beyond 50, and each window divided by its sum."""

    def spectrum(ell):
        return 1e-8 * (ell / 50) ** 0.3 / (1 + ell / 50) ** 1.5

    survey = load_survey(name, packages)
    file = sacc.Sacc.load(str(save_survey(survey, "ours.sacc")))
    theirs = np.empty(len(file))
    for pair in file.get_tracer_combinations():
        rows = file.indices(tracers=pair)
        window = file.get_bandpower_windows(rows)
        assert window.values.dtype.kind == "i"
        np.testing.assert_array_equal(window.values, np.arange(2, max(window.values[-1], 51) + 1))
        theirs[rows] = spectrum(window.values) @ (window.weight / window.weight.sum(axis=0))
    ours = survey.windows.weights @ spectrum(survey.windows.ell)
    np.testing.assert_allclose(theirs / file.mean, ours / survey.value, rtol=1e-3)
    chi2 = [
        residual @ np.linalg.solve(covariance, residual)
        for residual, covariance in (
            (theirs - file.mean, file.covariance.dense),
            (ours - survey.value, survey.covariance),
        )
    ]
    assert chi2[0] == pytest.approx(chi2[1], rel=1e-3)


def test_a_window_edited_in_our_file_keeps_its_edit():
    survey = load_survey(RELEASED / "my_survey")
    file = sacc.Sacc.load(str(save_survey(survey, "ours.sacc")))
    for window in {point.tags["window"] for point in file.data}:
        window.weight *= 0.9
    before, after = (s.windows.weights @ (1 / s.windows.ell) for s in (survey, reopened(file)))
    np.testing.assert_allclose(after, 0.9 * before, rtol=1e-5)


def test_other_fits_and_hdf5_files_are_named_for_what_they_are():
    columns = {name: np.zeros(12) for name in ("RA", "DEC", "e1", "e2")}
    Table(columns).write("galaxies.fits")
    with h5py.File("galaxies.hdf5", "w") as file:
        for name, column in columns.items():
            file[f"shear/{name}"] = column
    Table({"T": np.zeros(12)}, meta={"PIXTYPE": "HEALPIX", "NSIDE": 1}).write("sky.fits")
    Table({"ell": np.zeros(3)}).write("table.fits")
    fits.writeto("kappa.fits", np.zeros((8, 8)))
    for name, cause in {
        "galaxies.fits": "a catalogue of galaxies",
        "galaxies.hdf5": "a catalogue of galaxies",
        "sky.fits": "a HEALPix map",
        "table.fits": r"a FITS table \(of ell\)",
        "kappa.fits": "a FITS image.*calibrate",
    }.items():
        with pytest.raises(InputError, match=f"{name}: it is {cause}"):
            load_survey(name)
