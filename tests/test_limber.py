"""The Limber integral against pyccl, CAMB and closed forms."""

import camb
import numpy as np
import pyccl as ccl
import pytest
from ccl_reference import Universe, random_cosmology, tomographic_sources
from scipy.integrate import quad

from cobaya_copula_wl import InputError
from cobaya_copula_wl.physics.model import Model
from cobaya_copula_wl.physics.power import PowerInterpolator
from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.physics.sight import Cosmology, curvature
from cobaya_copula_wl.physics.sources import Sources, smail_sources
from cobaya_copula_wl.physics.tracers import Tracer
from cobaya_copula_wl.physics.windows import Windows, lattice_modes, lattice_windows

pytestmark = pytest.mark.filterwarnings("ignore::pyccl.errors.CCLWarning")
ELL = np.geomspace(8, 5000, 50)


@pytest.fixture(scope="module", params=[0, 1, -1], ids=["flat", "open", "closed"])
def universe(request):
    ccl.gsl_params.INTEGRATION_LIMBER_EPSREL = 1e-6
    ccl.spline_params.K_MAX = 1e5
    yield Universe(random_cosmology(np.random.default_rng(request.param + 7), request.param))
    ccl.gsl_params.reload()
    ccl.spline_params.reload()


def our_spectra(universe, sources, ell=ELL, **params):
    rows = Rows.every_pair(sources.n_bins, ell, ell)
    windows = Windows.top_hats(rows.low, rows.high)
    return universe.predict(sources, rows, windows, params).reshape(-1, len(ell))


@pytest.mark.parametrize(
    ("sources", "a_ia"),
    [
        (Sources(np.array([1.0])), 0),
        (Sources(np.array([0.2, 0.7, 2.0])), 0),
        (tomographic_sources(1), -1.0),
        (tomographic_sources(4), 0),
        (tomographic_sources(4), 1.5),
        (tomographic_sources(10), 1.0),
    ],
    ids=["plane", "planes", "1 bin aligned", "4 bins", "4 bins aligned", "10 bins aligned"],
)
def test_spectra_match_pyccl(universe, sources, a_ia):
    ours = our_spectra(universe, sources, A_IA=a_ia, eta_IA=0.5)
    theirs = universe.spectra(sources, ELL, a_ia, 0.5)
    a, b = np.triu_indices(sources.n_bins)
    autos = theirs[a == b]
    assert np.abs((ours - theirs) / np.sqrt(autos[a] * autos[b])).max() < 1e-3


def test_band_means_match_integrals_of_pyccl(universe):
    sources, edges = Sources(np.array([1.0])), np.array([8.0, 30, 200, 260, 5000])
    rows = Rows.every_pair(1, edges[:-1], edges[1:])
    ours = universe.predict(sources, rows, Windows.top_hats(rows.low, rows.high))
    for band, low, high in zip(ours, edges, edges[1:]):
        ell = np.geomspace(low, high, 150)
        mean = np.trapezoid(ell * universe.spectra(sources, ell)[0], ell) / np.trapezoid(ell, ell)
        assert band == pytest.approx(mean, rel=1e-3)


def test_curvature_follows_cambs_exact_lensing_of_the_cmb():
    """pyccl needs help in curved space (see `Universe.spectra`), so here is a check without it."""
    ell = np.array([100.0, 200, 400])
    tracer = Tracer("cmb", "convergence", Sources(np.array([1089.0])))
    model = Model(tracer, Rows.every_pair(1, ell, ell), Windows.top_hats(ell, ell))
    z = model.grids.z_distance

    def ours_over_cambs(omk):
        params = {"H0": 70, "ombh2": 0.022, "omch2": 0.12, "mnu": 0, "omk": omk, "kmax": 2}
        params |= {"redshifts": model.grids.z_power[::-1], "lmax": 500, "max_eta_k": 1e4}
        results = camb.get_results(camb.set_params(**params, lens_potential_accuracy=0))
        k, _, power = results.get_linear_matter_power_spectrum(hubble_units=False, k_hunit=False)
        chi, f = results.comoving_radial_distance(z), results.angular_diameter_distance(z) * (1 + z)
        cosmology = Cosmology(70, results.Params.omegam, chi, f[-1], k, power, power[:, 0])
        potential = results.get_lens_potential_cls(500)[ell.astype(int), 0]
        return model.predict(model.universe(cosmology), {}) / (potential * np.pi / 2)

    flat = ours_over_cambs(0)
    np.testing.assert_allclose(flat, 1, atol=0.01)
    for omk in (0.1, -0.1):
        np.testing.assert_allclose(ours_over_cambs(omk), flat, atol=2e-3)


@pytest.mark.parametrize("shift", [0.07, -0.12])
def test_a_shift_equals_a_shifted_table(universe, shift):
    sources = tomographic_sources(2)
    moved = sources.z + shift
    table = Sources(moved[moved >= -1e-9].clip(0), sources.n[:, moved >= -1e-9])
    shifted = our_spectra(universe, sources, dz_1=shift, dz_2=shift)
    np.testing.assert_allclose(shifted, our_spectra(universe, table), rtol=5e-4)


@pytest.mark.parametrize("k", [3e-8, -3e-8, 1e-11, -1e-11])
def test_curvature_is_recovered_from_two_distances(k):
    root = np.sqrt(complex(k))
    assert curvature(8000, (np.sin(root * 8000) / root).real) == pytest.approx(k, rel=1e-6)


def test_power_runs_on_as_a_power_law():
    ln_k = np.log(np.geomspace(1e-3, 10, 30))
    far = np.log([[1e-6, 0.5, 1e4]])
    interpolator = PowerInterpolator(np.array([0.0, 1]), np.array([0.3]))
    power = interpolator(np.exp(ln_k), np.exp([-2 * ln_k, -2 * ln_k]), far)
    np.testing.assert_allclose(power, np.exp(-2 * far))


def test_top_hats_are_weighted_by_ell():
    windows = Windows.top_hats(np.array([10.0, 2.0]), np.array([3000.0, 2.1]))
    means = windows.weights @ np.sqrt(windows.ell)
    for mean, (low, high) in zip(means, [(10, 3000), (2, 2.1)]):
        assert mean == pytest.approx(quad(lambda x: x**1.5, low, high)[0] * 2 / (high**2 - low**2))


def test_the_papers_field_has_its_known_modes():
    edges = 72 * np.exp(0.3 * np.arange(-0.5, 10))
    _, modes = lattice_windows(*lattice_modes(5, edges[-1]), edges[:-1], edges[1:])
    assert modes.tolist() == [4, 4, 4, 12, 20, 44, 60, 144, 224, 432]


def test_smail_bins_are_equally_filled_and_sum_to_the_whole():
    sources = smail_sources(0.13, 2, 0.78, bins=5, sigma_z=0.05)
    np.testing.assert_allclose(np.trapezoid(sources.n, sources.z), 0.2, rtol=1e-3)
    np.testing.assert_allclose(sources.n.sum(axis=0), smail_sources(0.13, 2, 0.78).n[0])


@pytest.mark.parametrize("angle", [0.01, 3.1, 8j, 30j])
def test_curvature_is_recovered_however_curved(angle):
    assert curvature(1, (np.sin(angle) / angle).real) == pytest.approx((angle**2).real, rel=1e-8)


def test_there_is_no_curvature_past_the_antipode():
    assert np.isnan(curvature(8000, -100))


def thin_bin(width):
    z = np.linspace(1 - 6 * width, 1 + 6 * width, 61)
    return Sources(z, np.exp(-0.5 * ((z - 1) / width) ** 2)[None])


def test_the_alignments_of_a_thin_bin_grow_as_its_width_falls(universe):
    """Their power goes as the integral of n(z)^2, which for a Gaussian is as 1 / width."""

    def intrinsic(width):
        spectra = [
            our_spectra(universe, thin_bin(width), np.array([500.0]), A_IA=a_ia)
            for a_ia in (1, -1, 0)
        ]
        return ((spectra[0] + spectra[1]) / 2 - spectra[2]).item()

    assert intrinsic(0.0006) / intrinsic(0.012) == pytest.approx(20, rel=0.01)
    with pytest.raises(InputError, match="bin 1 is too thin for intrinsic alignments"):
        intrinsic(1e-5)
    plane = our_spectra(universe, Sources(np.array([1.0])))
    np.testing.assert_allclose(our_spectra(universe, thin_bin(1e-5))[0, -20:], plane[0, -20:], 1e-3)


def test_windows_on_very_many_multipoles_give_the_same_means(universe):
    ell, sources = np.linspace(100, 900, 200_001), Sources(np.array([1.0]))
    dense = Windows.from_rows([(ell, ell / ell.sum())])
    rows = Rows.every_pair(1, ell[:1], ell[-1:])
    means = [
        universe.predict(sources, rows, windows)
        for windows in (dense, Windows.top_hats(rows.low, rows.high))
    ]
    np.testing.assert_allclose(*means, rtol=2e-4)
