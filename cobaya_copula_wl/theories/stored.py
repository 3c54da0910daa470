"""A trained surrogate as the plain arrays that the cache, and a chain's folder, hold."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from cobaya.model import Model

from .. import cache
from ..arrays import Array
from ..surrogate.emulator import Emulator
from ..surrogate.failures import Failures
from ..surrogate.task import Surrogate
from ..surrogate.trust import Trust
from .products import Layout
from .surrogate import CambSurrogate, Coordinates

if TYPE_CHECKING:
    from .fast_camb import FastCAMB

FORMAT = 3  # raise it when stored results or surrogates would mean something else
_WITHOUT_SHARES = 2  # that of a chain of 0.2.0 or 0.3.0. Only its `Coordinates` differ.
_SAME_LN_POSTERIOR = 1e-3  # far above the rounding in which processors differ


@dataclass(frozen=True, eq=False)
class Posterior:
    """What training found of the posterior. Heights are in ln posterior."""

    best: float
    reach: float  # how far below the best the surrogate was checked
    depth: float  # how far below the best a converged chain may ever fall
    draws: Array  # points by sampled parameters
    probes: Array  # a few of those, and a few points from the edge of the checked region
    at_probes: Array

    def is_that_of(self, model: Model) -> bool:
        """Whether the model, with the same surrogate in front, still has this posterior."""
        now = ln_posteriors(model, self.probes)
        return bool(np.allclose(now, self.at_probes, rtol=0, atol=_SAME_LN_POSTERIOR))


def ln_posteriors(model: Model, points: Array) -> Array:
    """At each row of `points`, and past any `Guard`."""
    return np.array([Model.logposterior(model, x, return_derived=False).logpost for x in points])


@dataclass(frozen=True, eq=False)
class Stored:
    """A surrogate, and all that is needed to tell whether it still applies."""

    surrogate: CambSurrogate
    posterior: Posterior
    sampled: list[str]
    tolerance: float  # FastCAMB's options, as they were
    reach: float
    witness: Array  # a posterior draw,
    at_witness: Array  # and the real CAMB's vector there
    summary: str
    # At points of the whole prior, which show a change that only opens new ground:
    far_priors: Array  # ln of the `prior:` block,
    far_posteriors: Array  # and the surrogate's guess of ln posterior

    @cached_property
    def name(self) -> str:
        """A digest of the emulator, which a chain records."""
        return cache.digest(self.surrogate.surrogate.emulator.to_arrays())[:12]

    def to_arrays(self) -> dict[str, Any]:
        own = self.surrogate
        assert own.trust
        arrays: dict[str, Any] = own.surrogate.emulator.to_arrays()
        for part in (own.surrogate.failures, own.trust, self.posterior):
            kind = type(part).__name__
            arrays |= {f"{kind}.{x.name}": getattr(part, x.name) for x in fields(part)}
        arrays |= {x.name: getattr(self, x.name) for x in fields(self)[2:]}
        return arrays | {
            "format": FORMAT if own.coordinates.shares else _WITHOUT_SHARES,
            "accepted": np.empty(0) if own.accepted is None else own.accepted,
            "layout": own.layout.to_json(),
            "inputs": own.coordinates.names,
        }

    @classmethod
    def from_arrays(cls, camb: "FastCAMB", arrays: Mapping[str, Array] | None) -> "Stored | None":
        """None for a file that is missing, damaged or of another format."""
        if not arrays or arrays.get("format") not in (FORMAT, _WITHOUT_SHARES):
            return None
        plain: dict[str, Any] = {name: x if x.ndim else x.item() for name, x in arrays.items()}

        def part(kind: Any) -> Any:
            return kind(*(plain[f"{kind.__name__}.{x.name}"] for x in fields(kind)))

        surrogate = CambSurrogate(
            camb,
            Layout.from_json(plain["layout"]),
            Coordinates(camb, plain["inputs"].tolist(), plain["format"] == FORMAT),
            Surrogate(Emulator.from_arrays(arrays), part(Failures)),
            plain["accepted"] if plain["accepted"].size else None,
            part(Trust),
        )
        plain["sampled"] = plain["sampled"].tolist()
        return cls(surrogate, part(Posterior), *(plain[x.name] for x in fields(cls)[2:]))
