"""A surrogate of a long vector: logarithms, compression by SVD, and a Gaussian process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Array
from .process import Kernel, Process

_TINY = 1e-100  # stands in for zeros, such as C_ell at ell = 0, under a logarithm
_MAX_RANK = 320  # bounds the time of a step


class Segment(NamedTuple):
    """A run of the vector that holds one quantity. `scales` if factors suit it better than sums."""

    size: int
    scales: bool


@dataclass(frozen=True, eq=False)
class Emulator:
    process: Process
    basis: Array  # the mean, then the principal components
    logarithmic: Array  # the start, stop and sign of each run that holds logarithms
    left_out: Array  # the rms error, in relative units, of keeping 0, 1, 2, ... components

    @cached_property
    def _runs(self) -> list[list[int]]:
        return self.logarithmic.tolist()

    def __call__(self, x: Array | list[float]) -> Array:
        vector = self.process(x) @ self.basis
        for start, stop, sign in self._runs:
            run = vector[start:stop]
            np.exp(run, out=run)
            if sign < 0:
                run *= -1
        return vector

    def miss(self, x: Array, vector: Array) -> float:
        """The rms fractional error at `x`, whose true result is `vector`, over the logarithms."""
        scaling = np.zeros(len(vector), dtype=bool)
        for start, stop, _ in self._runs:
            scaling[start:stop] = vector[start:stop] != 0
        errors = self(x)[scaling] / vector[scaling] - 1
        return float(np.linalg.norm(errors) / np.sqrt(max(len(errors), 1)))

    @property
    def rank(self) -> int:
        return len(self.basis) - 1

    def truncated(self, rank: int) -> "Emulator":
        process = replace(self.process, weights=self.process.weights[: rank + 1].copy())
        return replace(self, process=process, basis=self.basis[: rank + 1].copy())

    def shifted(self, steps: Array) -> "Emulator":
        """The same, with `steps` added everywhere to the coefficients of its components."""
        weights = self.process.weights
        weights = weights + np.outer(np.r_[0, steps], weights[0])  # that row gives the constant 1
        return replace(self, process=replace(self.process, weights=weights))

    def to_arrays(self) -> dict[str, Array]:
        parts = [(self.process, fields(Process)), (self, fields(self)[1:])]
        return {field.name: getattr(part, field.name) for part, names in parts for field in names}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Emulator":
        process = Process(*(arrays[field.name] for field in fields(Process)))
        return cls(process, *(arrays[field.name] for field in fields(cls)[1:]))


@dataclass(frozen=True, eq=False)
class Compressed:
    """Vectors as coefficients of their principal components, ready to be fitted."""

    x: Array  # points by coordinates
    coefficients: Array  # points by components
    near: Array  # which points lie in or about the region that matters
    basis: Array  # these three are as in `Emulator`
    logarithmic: Array
    left_out: Array

    @classmethod
    def of(
        cls, x: Array, vectors: Array, segments: Sequence[Segment], remoteness: Array
    ) -> "Compressed":
        """`vectors` are points by entries. Those with `remoteness` up to 1 are near."""
        near = remoteness <= 1
        y, unit, logarithmic = _transform(vectors, segments)
        mean = y[near].mean(axis=0)
        y = (y - mean) / unit

        # Remote points may add components, but must not push out those of the near ones.
        rows = y / np.maximum(remoteness, 1)[:, None] ** 3
        power, mixing = linalg.eigh(rows @ rows.T)
        power, mixing = np.maximum(power[::-1], 0), mixing[:, ::-1]
        rank = int(np.clip(np.sum(power > 1e-14 * power[0]), 1, _MAX_RANK))
        components = np.linalg.qr(rows.T @ mixing[:, :rank])[0]
        # What never changes, such as a parameter that is always zero, stays exactly as it is.
        basis = np.vstack([mean, components.T * unit * y.any(axis=0)])
        left_out = np.sqrt(np.cumsum(np.r_[power, 0][::-1])[::-1] / rows.size)
        return cls(x, y @ components, near, basis, logarithmic, left_out)

    def fitted(self, kernel: Kernel, used: Array) -> Emulator:
        """The emulator, at full rank, of the points in the mask `used`."""
        process = Process.fit(kernel, self.x[used], self.coefficients[used], self.near[used])
        one = np.eye(1, process.weights.shape[1], used.sum())  # passes the mean through
        process = replace(process, weights=np.r_[one, process.weights])
        return Emulator(process, self.basis, self.logarithmic, self.left_out)


def _transform(vectors: Array, segments: Sequence[Segment]) -> tuple[Array, Array, Array]:
    """The values to fit, the size of a change that matters in each, and the logarithmic runs."""
    y, unit = vectors.astype(float), np.ones(vectors.shape[1])
    runs: list[list[int]] = []
    stops = np.cumsum([segment.size for segment in segments])
    for (size, scales), stop in zip(segments, stops.tolist()):
        start = stop - size
        part = y[:, start:stop]
        sign = -1 if part.max() <= 0 and part.any() else 1
        if scales and part.any() and (np.sign(sign * part) == (part[0] != 0)).all():
            part[:] = np.log(np.abs(part) + _TINY)
            if runs and runs[-1][1:] == [start, sign]:
                start = runs.pop()[0]
            runs.append([start, stop, sign])
        else:
            unit[start:stop] = np.median(np.abs(part).max(axis=1)) or np.abs(part).max() or 1
        # A short segment would otherwise drown among the thousands of entries of a spectrum.
        unit[stop - size : stop] *= min(np.sqrt(size / 300), 1)
    return y, unit, np.array(runs, dtype=int).reshape(-1, 3)
