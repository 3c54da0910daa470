"""The option `systematics`: a user's own effects, found by name and checked."""

import inspect
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args

from cobaya.tools import PythonPath

from ..errors import InputError, blaming, check_known
from ..physics.systematics.base import NEEDS, Parameter, Stage, Systematic


def own_systematics(given: Any, python_path: str | None) -> list[Systematic]:
    """Each entry of `given` is a name like `my_module.MyEffect`, a class or an instance.

    Modules are looked for in the likelihood's `python_path`, the working folder, and then as usual.
    """
    if given is None:
        return []
    if isinstance(given, partial):  # from `as_recorded`
        given = given()
    systematics = []
    for entry in _entries(given):
        with blaming(f"systematics: {getattr(entry, '__name__', entry)}"):
            systematics.append(_checked(_built(entry, python_path)))
    return systematics


def as_recorded(given: Any) -> Any:
    """The option in a form that a chain's record can hold.

    YAML cannot hold classes or instances. Cobaya pickles an input that has one, but it looks only
    for functions, and not inside lists. So the entries become a function that returns them.
    """
    if given is None or isinstance(given, partial):
        return given
    entries = _entries(given)
    return given if all(isinstance(entry, str) for entry in entries) else partial(list, entries)


def _entries(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _built(entry: Any, python_path: str | None) -> Any:
    try:
        if isinstance(entry, str):
            with PythonPath(os.curdir), PythonPath(python_path):
                entry = resolve_name(entry)
        return entry() if isinstance(entry, type) and issubclass(entry, Systematic) else entry
    except Exception as error:  # whatever the user's module raises
        folder = Path(python_path or "").absolute()
        raise InputError(f"cannot load it from {folder}: {error!r}") from None


def _checked(systematic: Any) -> Systematic:
    if not isinstance(systematic, Systematic):
        raise InputError("it must be a subclass of cobaya_copula_wl.Systematic, as MODULE.CLASS")
    check_known([getattr(systematic, "stage", None)], get_args(Stage), "stage")
    if isinstance(systematic.needs, str):
        raise InputError(f'`needs` must be a list, like ["{systematic.needs}"]')
    check_known(systematic.needs, NEEDS, "entry of needs")
    parameters = systematic.parameters
    if not isinstance(parameters, Mapping) or not all(
        isinstance(name, str) and name.isidentifier() and isinstance(parameter, Parameter)
        for name, parameter in parameters.items()
    ):
        raise InputError('`parameters` must be like {"f": Parameter(neutral=0.0)}')
    if type(systematic).apply is Systematic.apply:
        raise InputError("it has no method `apply`")
    try:
        inspect.signature(systematic.apply).bind(None, **parameters)
    except TypeError as error:
        wanted = ", ".join(["self", systematic.stage, *parameters])
        raise InputError(f"its method must be like apply({wanted}): {error}") from None
    return systematic
