"""Have the grids and k_max converged? The chi-square of the change when each is made finer.

python benchmarks/convergence.py PACKAGES_PATH

The model has HMcode 2020 with feedback, whose P(k) is least like a power law, and TATT.
"""

import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

from cobaya_copula_wl import load_survey
from cobaya_copula_wl.likelihoods.nuisance import Nuisances
from cobaya_copula_wl.likelihoods.spectra import Spectra, camb_model
from cobaya_copula_wl.physics import correlations, cosebis, folding, kernels, sight

SURVEYS = ("kids1000_xipm", "kids1000_cosebis", "kids_legacy", "des_y1_shear", "des_y3_joint")
COSMOLOGY = {"H0": 68, "ombh2": 0.022, "omch2": 0.12, "As": 2e-9, "ns": 0.96}
COSMOLOGY |= {"halofit_version": "mead2020_feedback"}
TATT = {"A_IA": 1.0, "eta_IA": 1.0, "A2_IA": -1.0, "bias_TA": 1.0}
# Factors for the constants that set each grid.
FINER = {
    "Redshifts": {sight: {"_POWER_STEP": 0.5, "_RAY_STEP": 0.5}, kernels: {"_STEP": 0.25}},
    "Multipoles": {folding: {"_STEP": 0.5}},
    "Windows": {
        correlations: {"_FADE": 2, "_FADE_WIDTH": 2, "_END": 2, "_STEP": 0.25, "_HANDOVER": 2},
        cosebis: {"_SPARE_NODES": 2},
    },
}


def prediction(survey, k_max=None):
    """The kept rows, and the k_max that was used."""
    effects = Nuisances(survey, [], "").in_use(TATT, {})
    rows, windows = survey.rows.take(survey.kept), survey.windows_of(survey.kept)
    spectra = Spectra(rows, windows, survey.tracer, effects, k_max=k_max)
    provider = camb_model(COSMOLOGY, spectra.requirements()).provider
    return spectra.predict(provider, TATT), spectra.k_max


def with_finer(factors, survey):
    with ExitStack() as stack:
        for module, constants in factors.items():
            for name, factor in constants.items():
                stack.enter_context(patch.object(module, name, getattr(module, name) * factor))
        return prediction(survey)[0]


if __name__ == "__main__":
    print(f"| Survey | k_max | Five times k_max | {' | '.join(FINER)} |\n" + "|---" * 6 + "|")
    for name in SURVEYS:
        survey = load_survey(name, sys.argv[1])
        usual, k_max = prediction(survey)
        others = [
            prediction(survey, 5 * k_max)[0],
            *(with_finer(x, survey) for x in FINER.values()),
        ]
        changes = np.array(others) - usual
        chi2 = np.vecdot(changes, np.linalg.solve(survey.kept_covariance, changes.T).T)
        print(f"| `{name}` | {k_max:g} | {' | '.join(f'{x:.0e}' for x in chi2)} |", flush=True)
