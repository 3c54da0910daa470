"""One end of a scale cut, whether it comes from a setting or from a CosmoSIS file."""

from dataclasses import dataclass

from ..arrays import Array
from ..physics.rows import Rows

ROUNDING = 1e-12
"""The slack of an exact limit: what a change of units does to a scale that lies on it."""


@dataclass(frozen=True, eq=False)
class Limit:
    """A lower or an upper limit on the centres of some rows. Arrays have an entry for each row."""

    text: str  # as the user wrote it
    is_of_pair: bool
    applies: Array  # to this row
    outwards: Array  # the centre for an upper limit, and minus the centre for a lower one
    passes: Array  # true too where the limit does not apply

    @classmethod
    def on(
        cls,
        rows: Rows,
        applies: Array,
        is_upper: bool,
        value: float,
        slack: float,
        text: str,
        is_of_pair: bool,
    ) -> "Limit":
        """The limit at `value`, moved outwards by the fraction `slack` (inwards, if negative)."""
        sign = 1 if is_upper else -1
        outwards = sign * rows.centre
        inside = outwards <= sign * value * (1 + sign * slack)
        return cls(text, is_of_pair, applies, outwards, inside | ~applies)
