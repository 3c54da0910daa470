"""`fiducial: best_fit`: the signal at the best fit of one survey, under the Gaussian density.

The survey is fitted without the input's other likelihoods. Its covariance does not depend on what
it is combined with, and so neither may its ln L.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.log import LoggedError
from cobaya.model import Model
from cobaya.theory import Theory

from .. import __version__, cache
from ..arrays import Array
from ..errors import InputError
from ..exploring import on_first_rank
from ..minimise.best_fit import find_best
from ..minimise.gauss_newton import Prediction, levenberg_marquardt
from ..minimise.objective import Objective
from ..models import Info, build_model, central_point, fast_camb, with_plain_camb
from ..stats.normal import Normal
from .alone import input_without_others

_SAME_LN_POSTERIOR = 5e-3  # processors differ by less
_PRIOR_DRAWS = 500  # enough to see that a wall has moved over 1% of the prior
# Options that cannot move a best fit.
_BOOKKEEPING = ("external", "input_params", "output_params", "speed", "stop_at_error")

_log = logging.getLogger(__name__)


def best_fit_signal(like: Theory, block: Mapping[str, Any], priors: Mapping[str, Any]) -> Array:
    """Every row of a survey at its best fit, from the real theory. All MPI ranks must call this.

    `block` is the Gaussian that stands in for `like`, with the `Survey` itself as its `survey`.
    `priors` is the input's `prior:` block. The cache keeps the fitted parameters.
    """
    name = block["survey"].name
    with _quietly():
        info = input_without_others(like, block, priors)
        exact = build_model(with_plain_camb(info))
    path = cache.cache_folder() / "fiducials" / f"{_key(info, exact)}.npz"
    point = _cached_point(exact, path) if exact.prior.d() else np.empty(0)
    origin = ", found earlier" if point is not None else ""
    if point is None:
        if mpi.is_main_process():
            _log.info("%s: fitting with the Gaussian, for the fiducial signal.", name)
        point = _fitted_point(info if _suits_a_surrogate(like) else with_plain_camb(info))
    signal, chi2 = _signal_at(exact, point, path)
    if mpi.is_main_process():
        points = block["survey"].kept.sum()
        quality = f"chi-square {chi2:.2f} for {points} points"
        if len(point):
            values = ", ".join(f"{p} = {x:.4g}" for p, x in zip(exact.prior.params, point))
            fit = f"the Gaussian best fit to this survey alone{origin}"
            _log.info("%s: the fiducial is %s: %s, at %s.", name, fit, quality, values)
        else:
            fit = "the prediction for the fixed values, since no parameter is left to fit"
            _log.warning("%s: the fiducial is %s: %s.", name, fit, quality)
    return signal


def whitened_prediction(like: Theory) -> Prediction:
    """That of a lensing likelihood, in units in which its survey's covariance is the identity."""
    normal = Normal(like.survey.kept_covariance)
    return lambda: normal.whiten(like.band_powers())


@contextmanager
def _quietly() -> Iterator[None]:
    """The user's own model says it all. Unlike Cobaya's `NoLogging`, this may be nested."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)


def _key(info: Info, model: Model) -> str:
    """Digests what the fit depends on. The body of a Python function shows only in its values."""
    (like,) = model.likelihood.values()
    params = {
        name: [entry.get("prior"), entry.get("value")]
        for name, entry in info["params"].items()
        if "prior" in entry or "value" in entry
    }
    blocks = {
        name: {key: x for key, x in block.items() if key not in _BOOKKEEPING}
        for name, block in (info["likelihood"] | info["theory"]).items()
    }
    walls = []
    if model.prior.external and model.prior.d():
        rng = np.random.default_rng(0)
        draws = model.prior.sample(_PRIOR_DRAWS, ignore_external=True, random_state=rng)
        walls = [np.isfinite(model.prior.logp(point)) for point in draws]
    start = list(zip(model.prior.params, central_point(model)))
    return cache.digest([__version__, like.get_version(), params, blocks, walls, start])


@on_first_rank
def _cached_point(exact: Model, path: Path) -> Array | None:
    """An earlier best fit, if the posterior still has the same height there."""
    if not (found := cache.load(path)):
        return None
    now = exact.logposterior(found["point"], return_derived=False).logpost
    return found["point"] if abs(now - found["ln_posterior"]) < _SAME_LN_POSTERIOR else None


def _suits_a_surrogate(like: Theory) -> bool:
    """Whether the input is of lensing only.

    Beside Planck, say, its priors are far too wide to train for a survey alone, and CAMB's results
    would not serve the input's own training.
    """
    return all(hasattr(x, "with_fiducial") for x in like.provider.model.likelihood.values())


def _fitted_point(info: Info) -> Array:
    """All ranks train any surrogate. The first then searches, so that they cannot disagree."""
    with _quietly():
        try:
            model = build_model(info)
        except LoggedError as error:
            raise InputError(str(error)) from None
        return _search(model)


@on_first_rank
def _search(model: Model) -> Array:
    """Behind a surrogate, as `fit` does. That would take thousands of runs of a real theory."""
    if fast_camb(model):
        return find_best(Objective(model)).point
    (like,) = model.likelihood.values()
    return levenberg_marquardt(Objective(model), whitened_prediction(like))


@on_first_rank
def _signal_at(exact: Model, point: Array, path: Path) -> tuple[Array, float]:
    """All rows, and the goodness of fit. A point that gives them is noted in the cache."""
    (like,) = exact.likelihood.values()
    ln_posterior = exact.logposterior(point, return_derived=False).logpost
    if not np.isfinite(ln_posterior):
        named = dict(zip(exact.prior.params, point.tolist()))
        raise InputError(f"the real theory gives a posterior of zero at {named}")
    with _quietly():
        signal = like.predict_rows(np.arange(len(like.survey.rows)))
    cache.save(path, {"point": point, "ln_posterior": ln_posterior})
    return signal, like.goodness_of_fit()
