"""CosmoSIS two-point files: the published ones, and others built here with astropy alone."""

import logging

import numpy as np
import pytest
from astropy.io import fits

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
    des, kids = read_two_point(path, XI), read_two_point(path, "cosebis", [2, 300])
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
