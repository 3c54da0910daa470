"""Systematics under the names that an input gives their parameters, and applied in turn."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ...errors import InputError
from .base import Parameter, Systematic

Record = TypeVar("Record")


class Effect:
    """A systematic in one likelihood. `parameters` has the full name of each single value."""

    def __init__(self, systematic: Systematic, prefix: str, n_bins: int) -> None:
        self.systematic = systematic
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
        except Exception as error:
            raise InputError(f"{self} failed at {arguments}: {error!r}") from error
        if type(changed) is not type(record):
            raise InputError(
                f"{self} must return a {type(record).__name__}, as `dataclasses.replace` makes "
                f"from the one that it is given, and not {type(changed).__name__}"
            )
        return changed

    def __str__(self) -> str:
        return f"the systematic {type(self.systematic).__name__}"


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
