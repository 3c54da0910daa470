"""Whether a model still has the posterior that a chain was run with, judged by its samples.

Settings cannot show this: a file or a Python function may have changed behind them, and they may
change, from one release or machine to the next, with no effect.
"""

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
    files = run.earlier.find_collections()
    rows = _last_samples(files)
    if rows.empty:
        return
    differences = []
    for i in np.unique(np.linspace(len(rows) - 1, len(rows) // 2, points).astype(int)):
        row = rows.iloc[i]
        # The file rounds values, which may take one at the edge of its prior just outside.
        point = np.clip([row[name] for name in model.prior.params], *model.prior.bounds().T)
        now = model.logposterior(point, return_derived=False)
        ln_l = now.loglikes if len(now.loglikes) else np.zeros(len(model.likelihood))
        then = [2 * row["minuslogprior"], *(row[f"chi2__{name}"] for name in model.likelihood)]
        differences.append(np.r_[-2 * now.logprior, -2 * np.array(ln_l)] - then)
    errors = mpi.share(np.sqrt(np.mean(np.square(differences), axis=0)))
    for name, error in zip(["the prior", *model.likelihood], errors):
        if not error < tolerance:
            raise InputError(
                f"{name} has changed since this run began: at the last samples in {files[0]}, its "
                f"chi-square now differs by {error:.2g}. {ADVICE}"
            )


@mpi.from_root
def _last_samples(files: list[str]) -> pd.DataFrame:
    return read_samples(Path(files[0])).tail(_LAST_ROWS) if files else pd.DataFrame()
