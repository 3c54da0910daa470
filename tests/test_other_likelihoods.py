"""FastCAMB with Cobaya's own likelihoods."""

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from helpers import FAST, shipped_input
from surrogates import build

from cobaya_copula_wl import models
from cobaya_copula_wl.theories.interpolator import QuickInterpolator
from cobaya_copula_wl.theories.problem import CambProblem


@pytest.mark.parametrize("name", ["cobaya_des_y1", "planck_desi_w0wa"])
def test_the_vector_that_is_learned_gives_cambs_posterior(name, packages):
    info = shipped_input(name, plain=False) | {"packages_path": packages}
    model = models.build_model(models.with_plain_camb(info))
    camb, point = model.theory[FAST], models.central_point(model)
    problem = CambProblem(camb, camb.layout())
    (vector,) = (result.vector for result in problem.exact([point[None]]))
    camb.answer_with(lambda state, _: problem.layout.fill(state, vector) or True, problem.layout)
    ours = model.logposterior(point)
    theirs = build(shipped_input(name), packages_path=packages).logposterior(point)
    np.testing.assert_allclose(ours.loglikes, theirs.loglikes, atol=0.005, rtol=0)
    np.testing.assert_allclose(ours.derived, theirs.derived, rtol=1e-4)


def test_the_quick_interpolator_is_cobayas():
    rng = np.random.default_rng(0)
    z, k = np.linspace(0, 3, 20), np.geomspace(1e-4, 10, 50)
    plain = PowerSpectrumInterpolator(z, k, rng.normal(size=(20, 50)), None, 100, logP=True)
    quick = QuickInterpolator.of(plain)
    for _ in range(2):
        redshifts = np.r_[0, rng.uniform(0, 3, 298), 3]
        wavenumbers = np.exp(rng.uniform(np.log(1e-4), np.log(100), (6, 300)))
        wavenumbers[-1, :2] = k[0], 100
        for asked in (*wavenumbers, wavenumbers, 0.1):
            np.testing.assert_allclose(
                quick.P(redshifts, asked, grid=False), plain.P(redshifts, asked, grid=False), 1e-10
            )
    np.testing.assert_array_equal(quick.logP(z, k), plain.logP(z, k))
    for outside in [(z + 1, 0.1), (z - 1, 0.1), (1, k / 2)]:
        with pytest.raises(LoggedError, match="Not possible to extrapolate"):
            quick.P(*outside)


def test_a_power_law_that_was_asked_for_has_no_end():
    z, k = np.linspace(0, 3, 5), np.geomspace(1e-4, 10, 50)
    ln_power = -np.outer(2 + z / 3, np.log(k))
    plain = PowerSpectrumInterpolator(z, k, ln_power, None, 100, logP=True)
    far = np.array([1, 50, 200, 1e3, 1e4])
    quick, expected = QuickInterpolator.of(plain), far ** -(2 + z[:, None] / 3)
    np.testing.assert_allclose(quick.P(z, far), expected, 1e-9)
    np.testing.assert_allclose(quick.P(z, np.tile(far[:, None], (99, 5)), False)[:5], expected.T)
    assert quick.P(3, 1e3) == pytest.approx(1e-9, rel=1e-9, abs=0)
    with pytest.raises(LoggedError, match="Not possible to extrapolate"):
        QuickInterpolator.of(PowerSpectrumInterpolator(z, k, ln_power, logP=True)).P(1, 11)
