"""TATT's one-loop terms, against CCL's benchmark and CosmoSIS, and against finer grids."""

import numpy as np
import pyccl
import pyccl.nl_pt
import pytest
from scipy.interpolate import CubicSpline

from cobaya_copula_wl.physics import one_loop
from cobaya_copula_wl.physics.one_loop import K, one_loop_terms


def tatt(terms, k, nonlinear, growth, c1, cdelta, c2):
    """The spectra EE, BB and matter times E of the alignments, at `k`."""
    envelope = np.exp(CubicSpline(np.log(K), np.log(terms[0]))(np.log(k)))
    p = growth**4 * envelope * CubicSpline(np.log(K), terms, axis=1)(np.log(k))
    mixed = cdelta * p[1] + c2 * p[2]
    squares = np.array([cdelta**2, c2**2, 2 * cdelta * c2])
    return (
        c1**2 * nonlinear + 2 * c1 * mixed + squares @ p[3:6],
        squares @ p[6:9],
        c1 * nonlinear + mixed,
    )


@pytest.fixture(scope="module")
def cosmosis(shared):
    return dict(np.load(shared / "reference" / "cosmosis_des_y3_maglim.npz"))


@pytest.fixture(scope="module")
def linear(cosmosis):
    """A spectrum with baryon wiggles, from CAMB. Any unit of length will do: this is Mpc/h."""
    return cosmosis["matter_power_lin/k_h"], cosmosis["matter_power_lin/p_k"][0]


@pytest.mark.parametrize("z", [0, 1])
def test_ccl_benchmark(shared, z):
    cosmology = pyccl.Cosmology(
        Omega_c=0.25,
        Omega_b=0.05,
        h=0.7,
        sigma8=0.8,
        n_s=0.96,
        T_CMB=2.725,
        transfer_function="bbks",
    )
    table = np.loadtxt(shared / "reference" / "ccl" / f"pt_bm_z{z}.txt")
    k, *_, ee, bb, cross = table[(table[:, 0] > 1e-3) & (table[:, 0] < 1)].T
    q, a = np.geomspace(1e-4, 100, 200), 1 / (1 + z)
    terms = one_loop_terms(q, cosmology.linear_matter_power(q, 1))
    # The benchmark's matter spectrum is that of perturbation theory, not Halofit's.
    calculator = pyccl.nl_pt.EulerianPTCalculator(
        with_matter_1loop=True, b1_pk_kind="pt", cosmo=cosmology, a_arr=np.linspace(0.25, 1, 7)
    )
    nonlinear = calculator.get_pk2d_template("m:m")(k, a)
    ours = tatt(terms, k, nonlinear, cosmology.growth_factor(a), c1=1.9, cdelta=2.3, c2=2.1)
    np.testing.assert_allclose(ours, [ee, bb, cross], rtol=3e-5)


def test_cosmosis_tables(cosmosis, linear):
    terms = one_loop_terms(*linear)
    k, z_table = linear[0], cosmosis["matter_power_lin/z"]
    kept = (k > 1e-3) & (k < 10)
    at_growth_scale = cosmosis["matter_power_lin/p_k"][:, k.searchsorted(0.03)]
    for i, z in enumerate(cosmosis["intrinsic_power_ee/z"]):
        row = np.abs(z_table - z).argmin()
        growth = np.sqrt(at_growth_scale[row] / at_growth_scale[0])
        unit, x = 0.013873 * 0.3 / growth, (1 + z) / 1.62
        c1, c2 = -0.7 * unit * x**-1.7, 5 * -1.36 * unit / growth * x**-2.5
        nonlinear = cosmosis["matter_power_nl/p_k"][row, kept]
        ee, bb, cross = tatt(terms, k[kept], nonlinear, growth, c1, c1, c2)
        np.testing.assert_allclose(ee, cosmosis["intrinsic_power_ee/p_k"][i, kept], rtol=1e-3)
        np.testing.assert_allclose(bb, cosmosis["intrinsic_power_bb/p_k"][i, kept], rtol=1e-3)
        # This spectrum crosses zero. The difference is largest in the baryon wiggles.
        error = cross - cosmosis["matter_intrinsic_power/p_k"][i, kept]
        assert np.abs(error / (c1 * nonlinear)).max() < 5e-3


@pytest.mark.parametrize(
    "finer",
    [
        {"NODES_PER_DECADE": 120},
        {"INTEGRATED_DECADES": (-8, 8)},
        {"PADDED_DECADES": 6},
    ],
)
def test_converged(linear, monkeypatch, finer):
    terms = one_loop_terms(*linear)
    for name, value in finer.items():
        monkeypatch.setattr(one_loop, name, value)
    nodes = one_loop._nodes(one_loop.GIVEN_DECADES)
    monkeypatch.setattr(one_loop, "K", nodes)
    monkeypatch.setattr(one_loop, "_integrator", one_loop._integrator.__wrapped__)
    better = one_loop_terms(*linear)[:, :: len(nodes) // (len(K) - 1)]
    np.testing.assert_allclose(terms[0], better[0], rtol=1e-4)
    np.testing.assert_allclose(terms[1:], better[1:], atol=3e-4)


@pytest.mark.parametrize("k_max", [5, 10, 30, 100])
def test_end_of_the_linear_table(k_max):
    """The terms are right well inside the table, wherever it ends."""
    cosmology = pyccl.CosmologyVanillaLCDM(transfer_function="eisenstein_hu")
    k = np.geomspace(1e-5, 1e3, 801)
    power = cosmology.linear_matter_power(k, 1)
    whole, cut = one_loop_terms(k, power), one_loop_terms(k[k <= k_max], power[k <= k_max])
    inside = k_max / 5 > K
    np.testing.assert_allclose(cut[0, inside], whole[0, inside], rtol=5e-4)
    np.testing.assert_allclose(cut[1:, inside], whole[1:, inside], rtol=5e-4, atol=2e-3)


def test_no_ringing_at_the_ends(linear):
    terms = one_loop_terms(*linear)
    # As k -> 0 the terms are white noise, in ratios that the angular integrals give exactly.
    np.testing.assert_allclose(terms[1:, 0], [0, 0, 9, 1, 3, 9, 1, 3], atol=1e-4)
    smooth = np.vstack([np.log(terms[0]), terms[1:]])
    for end in (smooth[:, K < 1e-3], smooth[:, K > 100]):
        assert np.abs(np.diff(end, 4)).max() < 2e-3


def test_quiet(linear, capfd, recwarn):
    one_loop._integrator.cache_clear()
    one_loop_terms(*linear)
    assert tuple(capfd.readouterr()) == ("", "")
    assert not recwarn.list
