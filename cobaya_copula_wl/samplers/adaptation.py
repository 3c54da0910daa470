"""All that fixes a chain's steps, and the file in which a chain keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..arrays import Array
from ..proposals.blend import Samples

_SOURCES = ("first", "chain")
_PARTS = ("points", "weights", "ln_p", "effective")  # of `Samples`


@dataclass(frozen=True, eq=False)
class Adaptation:
    """It holds samples and not the fit to them, so a later release can fit them in its own way."""

    first: Samples | None  # from training, or from a search of the prior
    chain: Samples | None  # from all ranks' chains,
    rows: int  # which had this many rows together
    shares: Array  # of each kind of step

    @property
    def samples(self) -> Samples:
        """The first draws stay, since the chain may not have come across each of their modes."""
        if self.first and self.chain:
            return self.first.joined(self.chain)
        only = self.first or self.chain
        assert only
        return only

    def to_arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {"rows": self.rows, "shares": self.shares}
        for source in _SOURCES:
            if samples := getattr(self, source):
                arrays |= {f"{source}.{name}": x for name, x in zip(_PARTS, samples)}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Adaptation":
        def samples(source: str) -> Samples | None:
            if f"{source}.points" not in arrays:
                return None
            points, weights, ln_p, effective = (arrays[f"{source}.{x}"] for x in _PARTS)
            return Samples(points, weights, ln_p, float(effective))

        return cls(samples("first"), samples("chain"), int(arrays["rows"]), arrays["shares"])
