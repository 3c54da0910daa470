"""NaMaster's windows as a survey file takes them, and windows from B modes in every format."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sacc
import yaml
from helpers import GAUSSIAN, many, one_bin, spectra_of, three_bins, write_survey
from real_space import mixed_survey
from scipy import sparse
from scipy.interpolate import CubicSpline

from cobaya_copula_wl import InputError, load_survey, save_survey
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.survey.digest import survey_digest
from cobaya_copula_wl.survey.record import Rows

EDGES = [100, 200, 400, 700, 1000]  # those of `three_bins`
ELL = np.arange(1200)
PAIRS = list(zip(*np.triu_indices(3)))
PROBE = 1 / (ELL + 3.0)


def workspace(spin=2, width=15.0, edges=EDGES):
    """Decoupled windows in NaMaster's layout, for a mask that spreads power over `width` in ell."""
    inside = (np.array(edges[:-1])[:, None] <= ELL) & (np.array(edges[1:])[:, None] > ELL)
    spread = 1 / (width**2 + (ELL[:, None] - ELL) ** 2)
    binned = inside / inside.sum(axis=1, keepdims=True) @ spread
    # EE, EB, BE and BB. A share of the power changes parity, most of all at low ell.
    turn = np.array([[0, 0, 0, 1], [0, 0, -1, 0], [0, -1, 0, 0], [1, 0, 0, 0]])
    mixing = binned
    if spin:
        share = 0.5 / (1 + ELL / 40)
        mixing = np.kron(np.eye(4), binned * (1 - share)) + np.kron(turn, binned * share)
    n = 4 if spin else 1
    windows = np.linalg.solve(mixing @ np.kron(np.eye(n), inside.T), mixing)
    return windows.reshape(n, len(inside), n, len(ELL))


def with_windows(windows, columns=None, **keys):
    if isinstance(windows, np.ndarray):
        np.save("w.npy", windows)
        windows = "w.npy"
    return write_survey(".", columns, windows=windows, **keys)


def applied(survey):
    """The rows of a falling spectrum of E, and of B."""
    w = survey.windows
    return [x @ (1 / (w.ell + 3)) for x in (w.weights, w.b_weights) if x is not None]


def expected(arrays):
    """`applied`, for an array for each pair."""
    return [np.concatenate([x[0, :, i] @ PROBE for x in arrays]) for i in (0, 3)[: len(arrays[0])]]


@pytest.mark.parametrize(("spin", "field"), [(0, "convergence"), (2, "shear")])
def test_one_array_serves_every_pair(spin, field):
    array = workspace(spin)
    assert array[0, :, 0].min() < 0 and array[0, :, 0, :2].all()
    np.savez("w.npz", ells=ELL, windows=array)
    for windows in (array, "w.npz"):
        survey = load_survey(with_windows(windows))
        np.testing.assert_allclose(applied(survey), expected([array] * 6))
        assert survey.field == field


def test_each_pair_can_have_its_own_array():
    arrays = [workspace(width=10 + 2 * i) for i in range(6)]
    backwards = list(zip(PAIRS, arrays))[::-1]
    np.savez("from_0.npz", **{f"w{a}{b}": x for (a, b), x in backwards})
    np.savez("from_1.npz", **{f"nside512_bin{b + 1}_bin{a + 1}": x for (a, b), x in backwards})
    np.savez("unnamed.npz", *arrays)
    np.save("stack.npy", arrays)
    for (a, b), x in backwards:
        np.save(f"w_{a}_{b}.npy", x)
    files = [f"w_{a}_{b}.npy" for (a, b), _ in backwards]
    np.savez("suffix.npz", **{f"w_{a}_{b}_ns32": x for (a, b), x in backwards})
    np.savez("digits.npz", **{f"y3_w{a}{b}_ns32": x for (a, b), x in backwards})
    listed = [f"y3_w{i}.npy" for i in range(6)]
    for name, x in zip(listed, arrays):
        np.save(name, x)
    np.savez("letters.npz", **dict(zip("fedcba", arrays)))
    with pytest.raises(InputError, match="cannot tell the bins of the windows f, e"):
        load_survey(with_windows("letters.npz"))
    named = ("from_0.npz", "from_1.npz", "suffix.npz", "digits.npz", files)
    for windows in (*named, "unnamed.npz", "stack.npy", listed):
        np.testing.assert_allclose(applied(load_survey(with_windows(windows))), expected(arrays))
    with pytest.raises(InputError, match="is for bins 3 x 3"):
        load_survey(with_windows(files[1:]))


def test_the_table_may_leave_out_some_of_the_bands():
    array = workspace(edges=[2, 40, *EDGES, 1200])
    survey = load_survey(with_windows(array))
    np.testing.assert_allclose(applied(survey), expected([array[:, 2:-1]] * 6))


def test_windows_of_d_ell_are_not_converted_twice():
    factor = np.tile([3e3, 1.4e4, 5e4, 1.1e5], 6)
    columns, covariance, _ = three_bins()
    columns = columns | {x: columns[x] * factor for x in ("value", "noise", "fiducial")}
    array = workspace() * factor[:4, None, None]
    for keys in ({}, {"units": "dl"}):
        path = with_windows(
            array, columns, covariance=covariance * np.outer(factor, factor), **keys
        )
        np.testing.assert_allclose(applied(load_survey(path)), expected([array] * 6))


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda w: w[:2, :, :2], {}, r"shape \(2, 4, 2, 1200\)"),
        (lambda w: w[0], {}, "NaMaster's windows have the shape"),
        (lambda w: w * np.nan, {}, "no finite, real number"),
        (lambda w: np.array([w, w]), {}, "2 arrays of windows for 6 pairs"),
        (lambda w: w[:, ::-1], {}, "in another band"),
        (lambda _: workspace(edges=range(100, 1001, 50)), {}, "18 bands .* are not among them"),
        (lambda w: w, {"field": "convergence"}, "must be shear"),
        (lambda w: w, {"units": "dl"}, "these windows give C_ell"),
        (lambda w: w, {"b_windows": "w.npy"}, "NaMaster's arrays have both"),
    ],
)
def test_windows_that_do_not_fit_are_refused(change, keys, message):
    with pytest.raises(InputError, match=message):
        load_survey(with_windows(change(workspace()), **keys))


def test_white_noise_leaks_in_from_b_too():
    array = workspace(width=60)
    columns = {name: x for name, x in three_bins()[0].items() if name != "noise"}
    survey = load_survey(with_windows(array, columns, shape_noise={"sigma_e": 0.3, "n_gal": 7.6}))
    level = 0.09 / 7.6 * np.radians(1 / 60) ** 2
    np.testing.assert_allclose(survey.noise[:4], level * array[0, :, [0, 3]].sum(axis=(0, 2)))
    assert abs(array[0, 0, 3].sum()) > 0.01


@pytest.mark.parametrize("name", ["copy", "copy.sacc", "copy.h5", "copy.fits"])
def test_the_leakage_survives_every_format(name):
    arrays = [workspace()] * 5 + [workspace() * np.array([1, 1, 1, 2])[:, None]]
    survey = load_survey(with_windows(np.array(arrays)))
    save_survey(survey, name, **({"format": "cosmosis"} if "fits" in name else {}))
    copy = load_survey(name)
    np.testing.assert_allclose(applied(copy), expected(arrays), rtol=1e-9)
    without = replace(survey, windows=Windows(survey.windows.ell, survey.windows.weights))
    assert survey_digest(copy) == survey_digest(survey) != survey_digest(without)
    if name == "copy":
        assert yaml.safe_load(Path("copy/survey.yaml").read_text())["format"] == 2
    if name == "copy.sacc":
        file = sacc.Sacc.load_fits(name)
        theirs = file.get_bandpower_windows(file.indices(tracers=("source_0", "source_0")))
        assert theirs.weight.shape[1] == 4  # other codes see the windows of E alone
        file.remove_selection(tracers=("source_0", "source_0"))
        file.save_fits("cut.sacc")
        np.testing.assert_allclose(applied(load_survey("cut.sacc"))[1], expected(arrays)[1][4:])


@pytest.mark.parametrize("name", ["copy", "copy.sacc", "copy.fits"])
def test_correlations_are_saved_without_their_empty_windows(name):
    survey, empty = mixed_survey("xi_plus", "xi_minus"), sparse.csr_array
    shape = len(survey.rows), len(ELL)
    survey = replace(survey, windows=Windows(ELL * 1.0, empty(shape), empty(shape)))
    save_survey(survey, name, **({"format": "cosmosis"} if "fits" in name else {}))
    assert survey_digest(load_survey(name)) == survey_digest(survey)


def test_leakage_between_whole_multipoles_survives_sacc_beside_an_empty_row():
    survey = load_survey(with_windows(workspace()))
    leak = Windows.top_hats(survey.rows.low, survey.rows.high).scaled(np.arange(24) / 100)
    survey = replace(
        survey, windows=Windows(survey.windows.ell, survey.windows.weights).with_b(leak)
    )
    np.testing.assert_allclose(applied(load_survey(save_survey(survey, "a.sacc"))), applied(survey))


def test_the_b_modes_of_tatt_are_seen_through_the_leakage():
    """Against the raw array, applied to spectra of E and of E + B at single multipoles."""
    array, spin_0 = workspace(width=60), workspace(0)
    nodes = np.geomspace(2, 1200, 50)
    path = one_bin("points", three_bins()[2][:, :2], np.r_[1.9, nodes], field="shear")
    of_e = Windows.top_hats(nodes, nodes)
    points = replace(load_survey(path), rows=Rows.every_pair(1, nodes, nodes), windows=of_e)
    surveys = [load_survey(with_windows(x)) for x in (array, spin_0)]
    surveys += [points, replace(points, windows=of_e.with_b(of_e))]
    surveys += [replace(points, field="convergence")]
    params = {f"s{i}_A2_IA": 5.0 for i in (0, 2, 3)}
    model = many([{"survey": x, "k_max": 2} for x in surveys], params, GAUSSIAN)
    leaky, kappa, e, both, at_nodes = spectra_of(model)
    ee, bb = CubicSpline(np.log(nodes), [e, both - e], axis=1)(np.log(ELL[2:]))
    own, leaked = array[0, :, 0, 2:] @ ee, array[0, :, 3, 2:] @ bb
    np.testing.assert_allclose(leaky[:4], own + leaked, rtol=3e-4)
    assert abs(leaked / own).max() > 3e-3
    # Windows of spin 0 reach ell = 0, where the convergence has no power, and ell = 1.
    spectrum = CubicSpline(np.log(nodes), at_nodes)(np.log(ELL[1:]))
    np.testing.assert_allclose(kappa[:4], spin_0[0, :, 0, 1:] @ spectrum, rtol=3e-4)
