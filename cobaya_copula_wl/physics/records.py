"""What the records that pass through a stage of systematics have in common."""

from typing import Any, Self


class StageRecord:
    """The base of a frozen dataclass that a systematic is given, and returns a copy of."""

    def replace(self, **changes: Any) -> Self:
        """A copy with other values in these fields.

        `dataclasses.replace` does the same, but would add 4% to the time of a step.
        """
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    def replaceable(self) -> dict[str, tuple[int, ...]]:
        """The fields that a systematic may replace, and the shapes that they must fit."""
        raise NotImplementedError
