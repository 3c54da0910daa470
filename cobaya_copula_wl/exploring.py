"""Evaluating a model at many points, some of them wild, with the work shared among MPI ranks."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from cobaya import mpi
from cobaya.model import Model

from .arrays import Array
from .errors import InputError
from .internals import ln_posterior_inside_bounds

T = TypeVar("T")
P = ParamSpec("P")


def shared(function: Callable[[Any], T], items: Sequence[Any] | Array) -> list[T]:
    """Map `function` over `items`, each rank taking its turn. All ranks get all results."""
    mine = [function(item) for item in items[mpi.rank() :: mpi.size()]]
    mpi.check_errors()
    parts = mpi.allgather(mine)
    return [parts[i % len(parts)][i // len(parts)] for i in range(len(items))]


def on_first_rank(function: Callable[P, T]) -> Callable[P, T]:
    """A decorator: one rank runs the function, and all get its result or its `InputError`."""

    @mpi.from_root
    def outcome(*args: P.args, **options: P.kwargs) -> T | InputError:
        try:
            return function(*args, **options)
        except InputError as error:
            return error

    @wraps(function)
    def wrapper(*args: P.args, **options: P.kwargs) -> T:
        if isinstance(result := outcome(*args, **options), InputError):
            raise result
        return result

    return wrapper


def ln_posterior_at(model: Model, point: Array) -> float:
    """It is -inf wherever it is not a finite number."""
    value = ln_posterior_inside_bounds(model, point).logpost
    return value if value < np.inf else -np.inf


def shared_ln_posteriors(model: Model, points: Array) -> Array:
    """At each row of `points`."""
    return np.array(shared(partial(ln_posterior_at, model), points))


@contextmanager
def ignoring_errors(model: Model) -> Iterator[None]:
    """For going to wild points on purpose. Errors and warnings there are not the user's."""
    before = [component.stop_at_error for component in model.components]

    def is_no_warning(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING

    try:
        for component in model.components:
            component.stop_at_error = False
        for likelihood in model.likelihood.values():  # Planck's remark on thousands of such points
            likelihood.log.addFilter(is_no_warning)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for component, value in zip(model.components, before):
            component.stop_at_error = value
            component.log.removeFilter(is_no_warning)
