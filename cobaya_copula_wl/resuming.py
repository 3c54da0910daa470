"""Whether a model still has the posterior that a chain was run with, judged by its samples.

Settings cannot show this: a file or a Python function may have changed behind them, and they may
change, from one release or machine to the next, with no effect.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from cobaya import mpi
from cobaya.model import Model

from .chain_files import read_samples
from .errors import InputError
from .runs import Run

ADVICE = (
    "The chain is untouched. Restore what it was run with, or give another `output` to begin a "
    "new chain."
)
_LAST_ROWS = 1000  # they were written with the latest surrogate, and lie past any burn-in


def check_resumed_chain(model: Model, run: Run, points: int, tolerance: float) -> None:
    """Recompute `points` of the chain's last samples, and refuse a model that disagrees.

    `tolerance` is the rms difference in chi-square that is allowed for each likelihood.
    """
    if not (run.must_match and run.earlier):
        return
    for name, error in chi2_errors(model, run, points, {x: x for x in model.likelihood}).items():
        if not error < tolerance:
            raise InputError(
                f"{name} has changed since this run began: at the last samples in "
                f"{run.earlier.find_collections()[0]}, its chi-square now differs by {error:.2g}. "
                f"{ADVICE}"
            )


def chi2_errors(model: Model, run: Run, points: int, names: Mapping[str, str]) -> dict[str, float]:
    """By how much, as an rms over `points` of the last samples, the model and the chain differ.

    `names` maps likelihoods of the model to their names in the chain. The result has those, and
    first "the prior". It is empty for a chain with no samples.
    """
    assert run.earlier
    rows = _last_samples(run.earlier.find_collections())
    if rows.empty:
        return {}
    if not {*model.prior.params, *(f"chi2__{name}" for name in names.values())} <= {*rows}:
        return dict.fromkeys(["the prior", *names], np.inf)
    differences = []
    for i in np.unique(np.linspace(len(rows) - 1, len(rows) // 2, points).astype(int)):
        row = rows.iloc[i]
        # The file rounds values, which may take one at the edge of its prior just outside.
        point = np.clip([row[name] for name in model.prior.params], *model.prior.bounds().T)
        now = model.logposterior(point, return_derived=False)
        ln_l = dict(zip(model.likelihood, now.loglikes))  # empty where the prior is zero
        then = [2 * row["minuslogprior"], *(row[f"chi2__{name}"] for name in names.values())]
        differences.append(-2 * np.array([now.logprior, *(ln_l.get(x, 0) for x in names)]) - then)
    errors = mpi.share(np.sqrt(np.mean(np.square(differences), axis=0)))
    return dict(zip(["the prior", *names], errors.tolist()))


@mpi.from_root
def _last_samples(files: list[str]) -> pd.DataFrame:
    return read_samples(Path(files[0])).tail(_LAST_ROWS) if files else pd.DataFrame()
