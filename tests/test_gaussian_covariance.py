"""The Gaussian covariance of xi+/- and COSEBIs, against pair counts, plain sums and maps."""

import numpy as np
from scipy import fft, linalg, special

from cobaya_copula_wl.physics import cosebis, covariance_gaussian
from cobaya_copula_wl.physics.correlations import ARCMINUTE
from cobaya_copula_wl.physics.covariance_gaussian import GaussianCovariance
from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.stats.correlation import to_correlation

NOISE = np.array([2e-9, 3e-9])


def spectra(ell):
    """Of the pairs 11, 12 and 22. They fall below the noise near ell = 300, as a survey's do."""
    return np.array([1, 1.2, 2])[:, None] * 6e-7 / np.hypot(ell, 30) / np.hypot(1, ell / 3000)


def correlations(edges):
    first, bins = np.zeros(len(edges) - 1, int), (edges[:-1], edges[1:])
    theta = np.sqrt(bins[0] * bins[1])
    return [Rows.of_correlation(x, first, first, theta, bins) for x in ("xi_plus", "xi_minus")]


def modes(number, theta_min, theta_max):
    first = np.zeros(number, int)
    return Rows.of_cosebis(first, first, np.arange(number) + 1, theta_min, theta_max)


def covariance_of(parts, signal=1.0, noise=NOISE, area=1.0):
    scales = Rows.joined(parts)
    gaussian, covariance = GaussianCovariance(scales), np.zeros((3, len(scales)) * 2)
    gaussian.add_to(covariance, signal * spectra(gaussian.ell), noise, area)
    return covariance.reshape(3 * len(scales), -1)


def largest_gap(ours, theirs):
    """Between two covariances, in units of the second's errors."""
    sigma = np.sqrt(theirs.diagonal())
    return np.abs((ours - theirs) / np.outer(sigma, sigma)).max()


def test_noise_alone_counts_pairs_of_galaxies():
    """Schneider, van Waerbeke, Kilbinger & Mellier 2002, Eq. 27."""
    sigma_e, density, area = np.array([0.25, 0.3]), np.array([2.0, 5.0]), 3.6e6  # in arcminutes
    edges = np.geomspace(0.5, 300, 10)
    noise = sigma_e**2 / density * ARCMINUTE**2
    ours = covariance_of(correlations(edges), 0, noise, area * ARCMINUTE**2)
    variances = []
    for a, b in ((0, 0), (0, 1), (1, 1)):
        pairs = area * density[a] * density[b] * np.pi * np.diff(edges**2) / (1 + (a == b))
        variances += [2 * (sigma_e[a] * sigma_e[b]) ** 2 / pairs] * 2
    assert largest_gap(ours, np.diag(np.ravel(variances))) < 1e-9


def test_the_noise_of_cosebis_is_the_integral_of_their_filters():
    limits = 0.5 * ARCMINUTE, 300 * ARCMINUTE
    theta, weights = cosebis.filters(*limits, 20)
    ring_areas = np.pi * theta**2 * special.roots_legendre(len(theta))[1] * np.log(600)
    expected = 2 * NOISE[0] ** 2 * weights / ring_areas @ weights.T
    assert largest_gap(covariance_of([modes(20, 0.5, 300)], 0)[:20, :20], expected) < 1e-3


def test_the_terms_with_signal_match_a_sum_over_every_multipole_on_the_sphere():
    """With Wigner's d from its own recurrence, and bins averaged by quadrature."""
    edges, ell = np.geomspace(20, 250, 5), np.arange(2, 12_000)
    x, dx = special.roots_legendre(150)
    theta = (edges[:-1, None] + np.diff(edges)[:, None] * (x + 1) / 2) * ARCMINUTE
    mean, cosine = dx * np.sin(theta), np.cos(theta)
    mean /= mean.sum(axis=1, keepdims=True)
    kernels, sign = np.empty((len(ell), 2, 4)), np.array([1, -1])[:, None, None]
    before, d = 0, (1 + sign * cosine) ** 2 / 4
    for i, n in enumerate(ell.tolist()):
        kernels[i] = np.vecdot(d, mean)
        after = (2 * n + 1) * (n * (n + 1) * cosine - 4 * sign) * d - (n + 1) * (n * n - 4) * before
        before, d = d, after / (n * ((n + 1) ** 2 - 4))
    kernels = kernels.reshape(len(ell), 8)

    c11, c12, c22 = spectra(ell + 0.5)
    t11, t22 = c11 + NOISE[0], c22 + NOISE[1]
    ours = covariance_of(correlations(edges)) - covariance_of(correlations(edges), 0)
    products = [
        [2 * (t11**2 - NOISE[0] ** 2), 2 * t11 * c12, 2 * c12**2],
        [2 * t11 * c12, t11 * t22 + c12**2 - NOISE.prod(), 2 * t22 * c12],
        [2 * c12**2, 2 * t22 * c12, 2 * (t22**2 - NOISE[1] ** 2)],
    ]
    weights = np.array(products) * (2 * ell + 1) / (4 * np.pi)
    theirs = np.einsum("pql,lr,ls->prqs", weights, kernels, kernels, optimize=True)
    assert largest_gap(ours, theirs.reshape(24, 24)) < 0.01


def test_the_grid_has_converged(monkeypatch):
    parts = [*correlations(np.geomspace(1, 300, 21)), modes(10, 1, 300)]
    ours = covariance_of(parts)
    monkeypatch.setattr(covariance_gaussian, "_LEAST_REACH", 4000)
    monkeypatch.setattr(covariance_gaussian, "_NODE_STEP", 0.01)
    finer = covariance_of(parts)
    assert largest_gap(ours, finer) < 1e-3
    # COSEBIs are nearly sums of these bins, so some directions have very little variance.
    sigma = np.sqrt(finer.diagonal())
    ratios = linalg.eigvalsh(ours / np.outer(sigma, sigma), to_correlation(finer))
    np.testing.assert_allclose(ratios, 1, atol=2e-3)


def test_every_statistic_and_cross_term_matches_simulated_maps_of_noisy_shear():
    """Two bins on a periodic square. Each statistic is a sum over the lags of the shear."""
    pixels, draws, pixel = 128, 2000, 2 * ARCMINUTE
    area = (pixels * pixel) ** 2
    steps = fft.fftfreq(pixels) * pixels
    lag = steps[:, None] + 1j * steps
    spin = np.exp(2j * np.angle(lag))
    theta, ell = np.abs(lag) * pixel, np.abs(lag) * 2 * np.pi / (pixels * pixel)

    edges = np.array([13.0, 25, 45, 75])
    rings = np.array([np.digitize(theta / ARCMINUTE, edges) == i for i in (1, 2, 3)])
    rings = rings / rings.sum(axis=(1, 2), keepdims=True)
    limits = edges[0] * ARCMINUTE, edges[-1] * ARCMINUTE
    nodes, weights = cosebis.filters(*limits, 2)
    fine = np.linspace(0.5, 4000.5, 4001)
    hankel = weights @ special.j0(np.outer(nodes, fine))
    band = (ell >= 400) & (ell < 1200)
    # Weights on each Fourier mode's power: of E and B together, of E less B, and of E alone.
    plus = fft.fft2(rings).real / area
    minus = (fft.fft2(rings * spin**2) / spin**2).real / area
    only_e = [*(np.interp(ell, fine, w, right=0) / area for w in hankel), band / band.sum()]
    on_e = np.array([*plus, *minus, *only_e]).reshape(9, -1)
    on_b = np.array([*plus, *-minus]).reshape(6, -1)

    def signal(ell):  # none that is larger than the square, where its modes are too few
        return 30 * spectra(ell) * special.expit((ell - 300) / 50)

    power = signal(ell.ravel())[[[0, 1], [1, 2]]].transpose(2, 0, 1)
    root = np.linalg.cholesky(power).transpose(1, 2, 0).astype(np.float32)
    noise = 30 * NOISE
    rng, values = np.random.default_rng(0), np.zeros((draws, 3, 9))
    for row in values:
        white = fft.fft2(rng.standard_normal((2, 2, pixels, pixels), np.float32), norm="ortho")
        field, shapes = white.reshape(2, 2, -1)
        e = (root * field).sum(axis=1) + np.sqrt(noise)[:, None] * shapes
        b = fft.fft2(rng.standard_normal((2, pixels, pixels), np.float32), norm="ortho")
        b = np.sqrt(noise)[:, None] * b.reshape(2, -1)
        row += (e[[0, 0, 1]] * e[[0, 1, 1]].conj()).real @ on_e.T
        row[:, :6] += (b[[0, 0, 1]] * b[[0, 1, 1]].conj()).real @ on_b.T

    bands = Rows.every_pair(1, np.array([400.0]), np.array([1200.0]))
    gaussian = GaussianCovariance(Rows.joined([*correlations(edges), modes(2, 13, 75), bands]))
    ours = np.zeros((3, 9, 3, 9))
    gaussian.add_to(ours, signal(gaussian.ell), noise, area)
    ours, simulated = ours.reshape(27, 27), np.cov(values.reshape(draws, -1).T)
    np.testing.assert_allclose(np.sqrt(simulated.diagonal() / ours.diagonal()), 1, atol=0.06)
    assert largest_gap(simulated, ours) < 0.12
    assert np.abs(to_correlation(ours)[:6, 6:9]).max() > 0.5, "the cross terms are put to the test"
