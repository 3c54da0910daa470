"""A small seeded part of the test bed in `benchmarks/masks.py`, and the copula on its surveys."""

import logging
from dataclasses import replace

import masked_skies
import masks
import numpy as np
import pytest
from scipy import stats

from cobaya_copula_wl.errors import InputError
from cobaya_copula_wl.likelihoods.copula_inputs import band_matrices, copula_rows
from cobaya_copula_wl.likelihoods.densities import copula_density, gaussian_density
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.stats.power import PowerCopula

MAPS = 400
FOOTPRINT = masked_skies.SETTLED_ON["1% cap"]


@pytest.fixture(scope="module")
def bed():
    products, spectra = masked_skies.simulate({"cap": FOOTPRINT}, ["lognormal"], MAPS, 100)

    def of(statistic, bins=(1, 2, 3)):
        return masks.Bed(
            FOOTPRINT, products["cap", "lognormal"], spectra["lognormal"], statistic, bins, 2.0
        )

    return of


def test_on_masked_maps(bed, caplog):
    """One test, so that the maps are made once however the tests are shared out."""
    for statistic, bins in (("cl", (1, 2, 3)), ("xi", (0, 1, 2, 3)), ("cosebis", (1, 2, 3))):
        own = bed(statistic, bins)
        check_the_windows(own)
        check_the_figures(own)
        check_any_spelling(own.survey(np.arange(MAPS)), own.toys(1)[0])
    check_the_choice_of_form(bed("cl"), caplog)
    check_odd_cuts(bed("xi", (0, 1, 2, 3)))


def check_the_windows(bed):
    toys = bed.toys(1)
    pulls = (toys.mean(axis=0) - bed.by_ell.sum(axis=1)) / stats.sem(toys)
    assert np.abs(pulls).max() < 4


def check_the_figures(bed):
    """400 toys fix a share of 5% to 1.1 points, and a bias to 0.05 sigma."""
    figures = masks.trial(bed, MAPS, 4)
    assert not figures["refused"].any()
    assert figures["coverage"].min() > 91 and figures["coverage"].max() < 98
    assert np.abs(figures["bias"]).max() < 0.25
    assert figures["gain"].min() > 0.1
    assert figures["alarms"].max() < 9
    fixed = masks.trial(bed, MAPS, 4, density_of=gaussian_density, amplitudes=[1.4])
    assert fixed["coverage"][0] < 91


def check_any_spelling(survey, data):
    """Neither the order of the rows nor the numbers of the bins matter."""

    def ln_l(survey, data):
        evaluate = copula_density(survey).given(data[survey.kept])
        return evaluate(1.2 * survey.fiducial[copula_rows(survey)])

    order, rows = np.random.default_rng(0).permutation(len(data)), survey.rows
    last = survey.sources.n_bins - 1
    reversed_bins = replace(
        survey,
        rows=replace(rows, bin1=last - rows.bin1, bin2=last - rows.bin2),
        sources=Sources(survey.sources.z, survey.sources.n[::-1]),
    )
    assert ln_l(reversed_bins.take(order), data[order]) == pytest.approx(
        ln_l(survey, data), abs=0.01
    )


def check_the_choice_of_form(bed, caplog):
    survey, toys = bed.survey(np.arange(MAPS)), bed.toys(1)
    matrices = band_matrices(survey)
    indefinite = [matrices.indefinite_row(x + survey.noise) is not None for x in toys]
    assert np.mean(indefinite) > 0.1
    top_hats = replace(survey, windows=Windows.top_hats(survey.rows.low, survey.rows.high))
    uncoupled = survey.covariance * (survey.rows.group[:, None] == survey.rows.group)
    reasons = {
        "its windows have negative weights": survey,
        "neighbouring bands anticorrelate": top_hats,
        "not all its realisations": replace(top_hats, covariance=uncoupled, realisations=toys),
    }
    first_band = replace(top_hats, kept=survey.rows.group == 0)
    assert isinstance(copula_density(first_band), PowerCopula)
    for reason, own in reasons.items():
        caplog.clear()
        with caplog.at_level(logging.INFO):
            assert isinstance(copula_density(own, announce=True), PowerCopula)
        assert f"in the power form, since {reason}" in caplog.text
    with pytest.raises(InputError, match=r"realisation \d+ plus noise is not pos.*`form: power`"):
        copula_density(own, form="wishart")


def check_odd_cuts(bed):
    """Whatever is kept, the chi-square of the maps has roughly the right mean."""
    survey = bed.survey(np.arange(MAPS))
    rows, anywhere = survey.rows, np.random.default_rng(0).random(len(survey.rows)) < 0.5
    one_row = np.arange(len(rows)) == len(rows) - 1
    for kept in (
        rows.is_auto,
        ~rows.is_auto,
        rows.bin1 == 3,
        rows.bin2 - rows.bin1 < 2,
        anywhere,
        one_row,
    ):
        own = replace(survey, kept=kept, finite_sample=None)
        for amplitude in (0.7, 1.4):
            evaluate = copula_density(own).given(bed.toys(amplitude)[:, kept])
            chi2 = evaluate(amplitude * survey.fiducial[kept])[1]
            assert np.mean(chi2) == pytest.approx(kept.sum(), rel=0.25, abs=0.4)
    for options in ({"form": "wishart"}, {"marginal": "lognormal"}):
        with pytest.raises(InputError, match="takes band powers only, not xi_plus or xi_minus"):
            copula_density(survey, **options)
