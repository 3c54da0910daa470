"""What works with `camb` works with FastCAMB and with CLASS."""

import numpy as np
import pytest
from cobaya import run
from helpers import (
    COPULA,
    COSMOLOGY,
    FAST,
    GAUSSIAN,
    amplitude_input,
    model_of,
    quick_paper,
    write_survey,
)
from surrogates import TWO_FREE, background, build, flat, near, with_plain_camb
from targets import SAMPLER


def test_a_derived_parameter_that_never_changes():
    params = {"As": flat(1e-9, 4e-9, 2e-9), "tau": 0.06, "zrei": None, "omk": None}
    info = amplitude_input("sato2010_25deg2", GAUSSIAN, params, k_max=1)
    model = build(info | {"theory": {FAST: info["theory"]["camb"]}})
    assert model.theory[FAST].doubt([1.5e-9]) < 1
    zrei, omk = model.logposterior([1.5e-9]).derived[:2]
    assert omk == 0
    # CAMB 2.0 leaves it at zero when no CMB spectra are wanted.
    assert zrei == pytest.approx(build(info).logposterior([3e-9]).derived[0], rel=1e-6, abs=0)


def test_a_derived_parameter_that_cannot_be_learnt_is_named():
    noise = {"omegam": None, "noise": {"derived": "lambda omegam: np.sin(1e9 * omegam)"}}
    with pytest.raises(Exception, match="the derived parameter noise errs"):
        build(background(near([1890, 5200]), TWO_FREE | noise, max_runs=60))


@pytest.mark.usefixtures("trained_paper")
def test_dragging_on_the_papers_input():
    info = quick_paper() | {"output": None}
    info["sampler"][SAMPLER] |= {"drag": True, "max_samples": 200, "seed": 1}
    _, sampler = run(info, debug=40)
    assert len(sampler.samples()) == 200
    assert 0.5 < sampler.samples()["S8"].mean() < 0.8


def test_the_ends_of_cambs_range_of_k():
    def reads(_self):
        power = _self.provider.get_Pk_interpolator(nonlinear=False).P(0, [5e-5, 7e-5, 1.05])
        return -0.5 * np.sum((np.log(power / [230, 320, 160]) / 0.2) ** 2)

    info = background(None, {"As": flat(1e-9, 4e-9, 2e-9)})
    requires = {"Pk_interpolator": {"z": [0, 0.5, 1, 2], "k_max": 1, "nonlinear": False}}
    info["likelihood"]["asks"] = {"external": reads, "requires": requires}
    fast, exact = (build(x, stop_at_error=True) for x in (info, with_plain_camb(info)))
    best = max(np.linspace(1e-9, 4e-9, 7), key=lambda x: exact.logpost([x]))
    assert fast.theory[FAST].doubt([best]) < 1
    assert fast.logpost([best]) == pytest.approx(exact.logpost([best]), abs=0.02)


HALOFIT = {"non_linear": "halofit", "nonlinear_min_k_max": 100}


@pytest.mark.parametrize(
    "densities",
    [{"omega_b": 0.022, "omega_cdm": 0.12}, {"Omega_b": 0.022 / 0.49, "Omega_cdm": 0.12 / 0.49}],
)
def test_class_agrees_with_camb(densities):
    likelihood = {COPULA: {"survey": write_survey("a")}}
    nuisances = {"wl_A_IA": 0.5, "wl_dz_1": 0.01}
    camb = model_of(likelihood, nuisances, {"halofit_version": "takahashi"})
    params = dict.fromkeys(("ombh2", "omch2", "mnu"), "absent") | densities | nuisances
    theory = {"classy": {"path": "global", "extra_args": HALOFIT}}
    classy = model_of(likelihood, params, theory=theory)
    ours, theirs = (model.likelihood[COPULA].band_powers([]) for model in (classy, camb))
    np.testing.assert_allclose(ours, theirs, rtol=3e-3)
    assert classy.loglike([])[0] == pytest.approx(camb.loglike([])[0], abs=0.1)


def test_a_users_own_omega_b_does_not_hide_the_baryons():
    own = {"Omega_b": 0.022 / 0.49, "ombh2": "lambda Omega_b: 0.49 * Omega_b"}
    models = (model_of({GAUSSIAN: {"survey": "sato2010_25deg2"}}, x) for x in (own, COSMOLOGY))
    first, second = (model.loglike([])[0] for model in models)
    assert first == pytest.approx(second, abs=1e-6)
