"""The built-in surveys against other pipelines. `benchmarks/references.py` gives every figure."""

from dataclasses import replace

import numpy as np
import pytest
from stored_vectors import REFERENCES, by_pair, chi2_of, likelihood_at

POINTS = {"des_y1": 227, "des_y3_joint": 273, "kids1000_joint": 75, "kids_legacy": 126}
POINTS |= {"des_y3_tatt": 227, "kids1000_xipm": 225, "kids1000_cosebis": 75}


@pytest.fixture
def reference_of(shared, packages):
    return lambda name: REFERENCES[name](shared / "reference", packages)


@pytest.mark.parametrize("name", [name for name in REFERENCES if not name.startswith("cobaya")])
def test_their_power_spectrum_gives_their_vector(name, reference_of, packages):
    reference = reference_of(name)
    like = likelihood_at(reference, packages, own_camb=False)
    assert len(like.data) == POINTS[name.partition("_")[2]]
    assert chi2_of(like.band_powers() - reference.vector, like) < 0.1
    if reference.chi2:  # this holds only if the data, the covariance and the cuts are theirs
        theirs = chi2_of(like.data - reference.vector, like)
        # KiDS inverts its covariance of xi+/- as it is, and we first make it symmetric.
        assert theirs == pytest.approx(reference.chi2, abs=0.15 if "xipm" in name else 0.01)


@pytest.mark.parametrize("name", ["cobaya_des_y1", "cosmosis_des_y3_tatt", "cosmosis_kids_legacy"])
def test_our_camb_gives_their_vector(name, reference_of, packages):
    reference = reference_of(name)
    like = likelihood_at(reference, packages, own_camb=True)
    assert chi2_of(like.band_powers() - reference.vector, like) < 0.2


def test_kids_legacy_can_scale_each_alignment_once(reference_of, packages):
    """The expected spectra are put together from CosmoSIS's terms, as it first projected them."""
    reference = replace(reference_of("cosmosis_kids_legacy"), nuisance={"IA_mass_twice": 0})
    tables, some = reference.tables, slice(20, 26)
    masses = tables["shear_cl_gi/m_mean"] / tables["shear_cl_gi/m_piv"]
    factor = (tables["shear_cl_gi/f_r"] * masses**0.44)[:, None]
    autos = np.equal(*np.triu_indices(6))
    gg, gi, ii = (by_pair(tables, f"raw/shear_cl{x}", 6)[autos, some] for x in ("", "_gi", "_ii"))
    like = likelihood_at(reference, packages, own_camb=False)
    ours = like.angular_spectra(tables["shear_cl/ell"][some]).diagonal().T
    np.testing.assert_allclose(ours, gg + 2 * factor * gi + factor**2 * ii, rtol=0.01)
