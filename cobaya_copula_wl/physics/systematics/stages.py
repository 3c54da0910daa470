"""Systematics under the names that an input gives their parameters, and applied in turn."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ...errors import InputError
from ..records import StageRecord
from .base import Parameter, Systematic

Record = TypeVar("Record", bound=StageRecord)


class Effect:
    """A systematic in one likelihood. `parameters` has the full name of each single value.

    What it returns is checked at each call if it `is_users`.
    """

    def __init__(
        self, systematic: Systematic, prefix: str, n_bins: int, is_users: bool = False
    ) -> None:
        self.systematic, self._is_users = systematic, is_users
        self.parameters: dict[str, Parameter] = {}
        self._places: list[tuple[str, int | slice]] = []
        for name, parameter in systematic.parameters.items():
            start, label = len(self.parameters), parameter.label
            if (numbers := parameter.numbers(n_bins)) is None:
                self.parameters[prefix + name] = parameter
                self._places.append((name, start))
                continue
            for i in numbers:
                own = label and label.replace("#", str(i))
                single = Parameter(parameter.neutral, own, limits=parameter.limits)
                self.parameters[f"{prefix}{name}_{i}"] = single
            self._places.append((name, slice(start, len(self.parameters))))
        self._neutral = [(name, x.neutral) for name, x in self.parameters.items()]

    def values(self, params: Mapping[str, float]) -> list[float]:
        """In the order of `parameters`, and neutral where `params` has none."""
        get = params.get
        return [get(name, neutral) for name, neutral in self._neutral]

    def apply(self, record: Record, values: list[float]) -> Record:
        """Cobaya would take most errors for a point of no probability, so they are renamed."""
        arguments: dict[str, Any] = {
            name: values[place] if isinstance(place, int) else np.array(values[place])
            for name, place in self._places
        }
        try:
            changed = self.systematic.apply(record, **arguments)
            return _checked(record, changed) if self._is_users else changed
        except Exception as error:
            cause = error if isinstance(error, InputError) else repr(error)
            raise InputError(f"{self} failed at {arguments}: {cause}") from error

    def __str__(self) -> str:
        return f"the systematic {type(self.systematic).__name__}"


def _checked(record: Record, changed: Any) -> Record:
    """`changed`, with each field that differs from `record` in the shape that its stage needs."""
    if type(changed) is not type(record):
        raise InputError(
            f"it must return a {type(record).__name__}, from the method `replace` of the "
            f"one that it is given, and not {type(changed).__name__}"
        )
    shapes, arrays = record.replaceable(), {}
    given = [getattr(record, name) for name in shapes]
    for name, value in vars(changed).items():
        if name in vars(record) and value is vars(record)[name]:
            continue
        if name not in shapes:
            raise InputError(f"it may replace only {', '.join(shapes)}, not {name}")
        try:
            arrays[name] = np.broadcast_to(np.asarray(value, dtype=float), shapes[name]).copy()
        except ValueError:
            by_bin = np.shape(value) == shapes[name][:1]
            hint = ". Make it a column with [:, None]." if by_bin else ""
            raise InputError(
                f"its {name} has the shape {np.shape(value)}, and must fit {shapes[name]}{hint}"
            ) from None
        # A wild cosmology's own NaN is no fault of the effect.
        if np.isnan(arrays[name]).any() and all(np.isfinite(x).all() for x in given):
            raise InputError(f"it gave NaN in {name}")
    return changed.replace(**arrays)


class Effects:
    """Those of one stage, in order."""

    def __init__(self, effects: Sequence[Effect], stage: str) -> None:
        self.members = [effect for effect in effects if effect.systematic.stage == stage]

    def values(self, params: Mapping[str, float]) -> list[list[float]]:
        """All that this stage depends on, beside the stages before it."""
        return [effect.values(params) for effect in self.members]

    def apply(self, record: Record, values: list[list[float]]) -> Record:
        for effect, own in zip(self.members, values):
            record = effect.apply(record, own)
        return record
