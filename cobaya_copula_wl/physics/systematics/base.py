"""What a systematic effect is. Ours and a user's are the same kind of thing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ...arrays import Array
from ..records import StageRecord
from ..rows import Rows

Stage = Literal["power", "redshifts", "kernels", "data"]
NEEDS = ("linear", "one_loop")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a `Systematic`.

    `neutral` is its value when an input does not give it, and `label` its LaTeX without dollars.
    With `per_bin` there is one for each source bin, NAME_1, NAME_2, ..., and with a `count`, that
    many. The effect gets those as one array, and `#` in their label stands for the number.
    A prior must keep it within `limits`.
    """

    neutral: float = 0.0
    label: str | None = None
    per_bin: bool = False
    count: int | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)

    def numbers(self, n_bins: int) -> range | None:
        """What follows its name in an input, or None for a single parameter."""
        count = n_bins if self.per_bin else self.count
        return None if count is None else range(1, count + 1)


class Systematic:
    """One effect, which changes one stage of the prediction.

    | `stage` | `apply` gets and returns |
    |---|---|
    | "power" | `Power`: P(k, z) |
    | "redshifts" | `Redshifts`: n(z) |
    | "kernels" | `Kernels`: the lensing kernels and the amplitudes of alignments |
    | "data" | `Data`: the predicted data vector |

    `parameters` maps each name, without the likelihood's prefix, to a `Parameter`. `needs` may list
    "linear", for `Power.linear`, and "one_loop", to set `Kernels.torque` or `density_bias`.
    """

    stage: Stage
    parameters: Mapping[str, Parameter] = {}
    needs: Sequence[str] = ()

    def apply(self, *record: Any, **values: Any) -> Any:
        """A changed copy of `record`, from its method `replace`. Parameters come by name.

        The result must depend on these alone, since it is reused while they stay the same.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Data(StageRecord):
    """What a systematic of the stage "data" sees: the prediction `value` for each of `rows`.

    `index` is the place of each among all of the survey's rows, cut ones too.
    """

    rows: Rows
    index: Array
    value: Array

    def replaceable(self) -> dict[str, tuple[int, ...]]:
        return {"value": self.value.shape}
