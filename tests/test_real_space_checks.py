"""Slips in xi+/- and COSEBIs are refused, and honest surveys are not. The digest of both."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import write_survey
from real_space import mixed_survey, rows_of, survey_of
from scipy.linalg import block_diag

from cobaya_copula_wl import InputError, load_survey
from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.survey.checks import check_fiducial
from cobaya_copula_wl.survey.digest import survey_digest

XI, COSEBIS = ("kids1000_xipm", "des_y3_joint"), ("kids1000_cosebis", "kids_legacy")


@pytest.fixture(scope="module")
def real(packages):
    return {name: load_survey(name, packages) for name in (*XI, *COSEBIS)}


def scaled(survey, value=1.0, error=1.0):
    covariance = survey.covariance * np.outer(error, error)
    return replace(survey, value=survey.value * value, covariance=covariance)


def scale_first(survey):
    order = np.argsort(survey.rows.group, kind="stable")
    return replace(survey, covariance=survey.covariance[np.ix_(order, order)])


def exchanged(survey):
    names = np.where(survey.rows.is_xi_plus, "xi_minus", "xi_plus")
    return replace(survey, rows=replace(survey.rows, statistic=names))


def in_degrees(survey):
    survey = survey.take(survey.rows.low > 3.1)  # smaller angles would be out of range
    angles = {name: getattr(survey.rows, name) / 60 for name in ("low", "high", "centre")}
    return replace(survey, rows=replace(survey.rows, **angles))


@pytest.mark.parametrize(
    ("names", "slip", "message"),
    [
        (XI + COSEBIS, lambda s: scaled(s, 1e4), "values of .* far too large"),
        (COSEBIS, lambda s: scaled(s, 3438**2, 3438**2), "too large.* in square radians"),
        (XI + COSEBIS, lambda s: scaled(s, error=1e4), "errors of .* far too large"),
        (XI + COSEBIS, lambda s: scaled(s, error=1e-4), "smaller than the whole sky"),
        (XI + COSEBIS, lambda s: replace(s, covariance=np.linalg.inv(s.covariance)), "inverse"),
        (XI + COSEBIS, scale_first, "would if it ran by .*scale, then pair of bins"),
        (XI, exchanged, "seem to be exchanged"),
        (XI, lambda s: scaled(s, s.rows.centre), "theta times"),
        (XI, lambda s: scaled(s, s.rows.centre, s.rows.centre), "theta times"),
        (XI, in_degrees, "right for as many degrees"),
    ],
)
def test_slips_in_real_data_are_named(names, slip, message, real):
    for name in names:
        with pytest.raises(InputError, match=message):
            load_survey(slip(real[name]))


@pytest.mark.parametrize("name", XI + COSEBIS)
def test_other_amplitudes_depths_orders_and_null_tests_pass(name, real):
    survey, rng = real[name], np.random.default_rng(0)
    survey = survey.take(survey.kept)
    noise = np.linalg.cholesky(survey.covariance) @ rng.standard_normal(len(survey.rows))
    for value in (0 * noise, noise, 0.05 * survey.value + noise, 20 * survey.value + noise):
        load_survey(replace(survey, value=value))
    for error in (0.02, 30):
        load_survey(scaled(survey, error=error))
    for order in (np.argsort(survey.rows.group), rng.permutation(len(noise))):
        load_survey(survey.take(order))


def test_only_kept_rows_need_a_definite_covariance():
    survey = mixed_survey("cosebis")
    last = np.flatnonzero(survey.rows.centre == 3)
    sigma, covariance = np.sqrt(survey.covariance.diagonal()), survey.covariance.copy()
    covariance[np.ix_(last, last)] = np.outer(sigma[last], sigma[last]) * (1.9 * np.eye(3) - 0.9)
    survey = replace(survey, covariance=covariance)
    assert load_survey(survey, cuts=[{"n_max": 2}]).kept.sum() == 6
    with pytest.raises(InputError, match=r"not positive definite, from row 9 \(cosebis"):
        load_survey(survey)


def test_band_powers_among_other_rows_are_checked_under_their_own_numbers():
    bands, xi = load_survey(write_survey("a")), survey_of(rows_of("xi_plus"))

    def after_xi(bands):
        return replace(
            bands,
            rows=Rows.joined([xi.rows, bands.rows]),
            windows=Windows.stacked([xi.windows, bands.windows]),
            covariance=block_diag(xi.covariance, bands.covariance),
            kept=np.ones(36, dtype=bool),
            field="shear",
            **{x: np.r_[xi.value, getattr(bands, x)] for x in ("value", "fiducial")},
            noise=np.r_[np.zeros(12), bands.noise],
        )

    check_fiducial(load_survey(after_xi(bands)))
    check_fiducial(replace(xi, fiducial=xi.value))
    wrong = after_xi(replace(bands, windows=bands.windows.take(np.r_[3, 1, 2, 0, 4:24])))
    with pytest.raises(InputError, match=r"window of row 13 \(bins 1 x 1, ell = 141"):
        load_survey(wrong)
    assert load_survey(wrong, statistics="xi_plus").kept.sum() == 12
    with pytest.raises(InputError, match="seem to include the noise"):
        load_survey(after_xi(replace(bands, value=bands.value + 10 * bands.noise)))


def test_the_digest_ignores_order_and_what_is_not_used():
    survey = mixed_survey()
    same = [
        mixed_survey("cosebis", "xi_minus", "cl", "xi_plus"),
        survey.take(np.random.default_rng(0).permutation(len(survey.rows))),
        replace(survey, rows=replace(survey.rows, bin1=survey.rows.bin2, bin2=survey.rows.bin1)),
        replace(survey, rows=replace(survey.rows, low=survey.rows.low * (1 + 1e-13))),
    ]
    assert {survey_digest(x) for x in same} == {survey_digest(survey)}
    cut = load_survey(survey, statistics=["cl", "cosebis"])
    unused = replace(mixed_survey("cosebis", "cl"), angles="centre")
    assert survey_digest(cut) == survey_digest(unused)


def test_the_digest_sees_all_that_changes_the_prediction():
    xi, modes = mixed_survey("xi_plus"), mixed_survey("cosebis")
    at_centres, masses = replace(xi, angles="centre"), np.ones((4, 6))
    surveys = [
        *(xi, modes, at_centres, exchanged(xi), replace(xi, sky="flat")),
        replace(modes, sky="flat"),
        replace(xi, rows=replace(xi.rows, high=xi.rows.high * 1.001)),
        replace(at_centres, rows=replace(xi.rows, centre=xi.rows.centre * 1.001)),
        replace(modes, rows=replace(modes.rows, low=modes.rows.low / 4)),
        replace(modes, rows=replace(modes.rows, centre=modes.rows.centre + 1)),
        *(replace(modes, halo_masses=factor * masses) for factor in (1, 1.001)),
    ]
    assert len({survey_digest(x) for x in surveys}) == len(surveys)
