"""The windows of xi+/- and COSEBIs, against closed forms, plain sums and KiDS's tables."""

import numpy as np
import pytest
from scipy import integrate, special

from cobaya_copula_wl.physics import cosebis
from cobaya_copula_wl.physics.correlations import ARCMINUTE, windows_of
from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.physics.windows import Windows

THETA = np.geomspace(0.1, 3000, 12)
TURN = 40.0


def spectrum(ell):
    """Falls as 1 / ell, much as shear does. Its xi+ is `flat_xi_plus`."""
    return 1 / np.hypot(ell, TURN)


def flat_xi_plus(theta):
    return np.exp(-TURN * theta) / (2 * np.pi * theta)


def flat_xi_minus(theta):
    """From xi+, by Schneider, van Waerbeke & Mellier 2002, Eq. 27."""

    def inner(x):
        return x * flat_xi_plus(x * theta) * (4 - 12 * x**2)

    return flat_xi_plus(theta) + integrate.quad(inner, 0, 1)[0]


def windows(rows, sky="flat", angles="centre"):
    return windows_of(rows, Windows.empty(len(rows)), sky, angles)


def correlation(statistic, theta, edges=None):
    return Rows.of_correlation(statistic, *np.zeros((2, len(theta)), int), theta, edges)


def test_flat_sky_matches_the_closed_form():
    theta = THETA[:-3]
    for statistic, exact, sign in (("xi_plus", flat_xi_plus, 1), ("xi_minus", flat_xi_minus, -1)):
        w = windows(correlation(statistic, theta))
        expected = [exact(x) for x in theta * ARCMINUTE]
        np.testing.assert_allclose(w.weights @ spectrum(w.ell), expected, rtol=1e-5, atol=3e-5)
        assert (w.b_weights != sign * w.weights).nnz == 0


@pytest.mark.parametrize("statistic", ["xi_plus", "xi_minus"])
def test_curved_sky_matches_cambs_sum_over_every_multipole(statistic):
    from camb.correlations import cl2corr

    def damped(ell):
        return spectrum(ell) * np.exp(-((ell / 4000) ** 2))

    theta, ell = THETA[3:], np.arange(20_000)
    table = np.zeros((len(ell), 4))
    table[:, 1] = damped(ell) * ell * (ell + 1) / (2 * np.pi)
    expected = cl2corr(table, np.cos(theta * ARCMINUTE))[:, 1 if statistic == "xi_plus" else 2]
    w = windows(correlation(statistic, theta), "curved")
    np.testing.assert_allclose(w.weights @ damped(w.ell), expected, rtol=3e-5, atol=1e-5)


def test_a_bin_is_averaged_over_its_area():
    edges = np.geomspace(0.5, 300, 5)
    rows = correlation("xi_plus", np.sqrt(edges[1:] * edges[:-1]), (edges[:-1], edges[1:]))
    w, edges = windows(rows, angles="average"), edges * ARCMINUTE
    expected = -np.diff(np.exp(-TURN * edges)) / (np.pi * TURN * np.diff(edges**2))
    np.testing.assert_allclose(w.weights @ spectrum(w.ell), expected, rtol=1e-5, atol=3e-5)


@pytest.mark.parametrize("theta_min", [0.5, 2.0])
def test_cosebi_filters_match_the_roots_that_kids_published(theta_min, shared):
    folder, name = shared / "reference" / "cosebis", f"{theta_min:.2f}-300.00.table"
    norms = np.loadtxt(folder / f"Normalization_{name}")[:, 1]
    roots = [x.split()[1:] for x in (folder / f"Root_{name}").read_text().splitlines() if x.strip()]
    theta, weights = cosebis.filters(theta_min, 300, len(roots))
    y = np.log(theta / theta_min)
    measure = theta**2 * special.roots_legendre(len(y))[1] * np.log(300 / theta_min) / 2
    for ours, norm, zeros in zip(weights / measure, norms, roots):
        theirs = norm * np.prod(y[:, None] - np.array(zeros, float), axis=1)
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


def test_statistics_keep_their_places_in_a_mixed_vector():
    zeros = np.zeros(2, int)
    modes = Rows.of_cosebis(zeros, zeros, np.array([3, 1]), np.array([1.0, 5.0]), 100)
    bands = Rows.of_bands(zeros, zeros, *np.array([[100.0, 200.0]] * 2))
    rows = Rows.joined([modes, bands, correlation("xi_plus", THETA[4:6])])
    given = Windows.stacked(
        [Windows.empty(2), Windows.top_hats(bands.low, bands.high), Windows.empty(2)]
    )
    expected = []
    for theta_min, n in ((1, 3), (5, 1)):
        theta, weights = cosebis.filters(theta_min * ARCMINUTE, 100 * ARCMINUTE, n)
        expected.append(weights[-1] @ flat_xi_plus(theta))
    expected = np.r_[expected, spectrum(bands.centre), flat_xi_plus(THETA[4:6] * ARCMINUTE)]
    order = np.array([4, 0, 2, 5, 3, 1])
    w = windows_of(rows.take(order), given.take(order), "flat", "centre")
    np.testing.assert_allclose(w.weights @ spectrum(w.ell), expected[order], rtol=1e-4)
    assert (w.b_weights.sum(axis=1) != 0).tolist() == (order >= 4).tolist()
