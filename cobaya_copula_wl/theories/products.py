"""CAMB's products as one vector, and back as the state that Cobaya's getters read."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array
from ..physics.one_loop import N_TERMS, K
from ..surrogate.emulator import Segment

SPECTRA = ("Cl", "lensed_scal_Cl", "unlensed_Cl")
GROWTH = ("sigma8_z", "fsigma8")
ONE_LOOP = "one_loop"
LINEAR, _NONLINEAR = (("Pk_grid", flag, "delta_tot", "delta_tot") for flag in (False, True))
# These can vanish or change sign, so they are not fitted in logarithms.
_ADDITIVE = ("Omega_nu_massive", "omega_de", "omk", "omnuh2", "omeganu")
_SAME_RESULT = 1e-4  # rms fractional difference: 0.02 sigma at a signal to noise of 200
_LOWEST_K = 4.999e-5  # in 1/Mpc: CAMB's tables begin at 5e-5, or above


@dataclass(frozen=True)
class Product:
    """One array of CAMB's state, under `key` and then `part`, and the grids that it lies on."""

    key: str | tuple[Any, ...]
    shape: tuple[int, ...]
    part: str | None = None
    z: list[Any] | None = None
    other: list[float] | None = None  # k, or R

    @classmethod
    def of_cmb(cls, key: str, part: str, lmax: int, cross: bool) -> "Product":
        """CMB spectra by multipoles: TT, EE, BB and TE; or PP, and with `cross` also PT and PE."""
        of_lensing = 3 if cross else 1
        return cls(key, (of_lensing if part == "lens_potential" else 4, lmax + 1), part)

    @classmethod
    def of_power(cls, key: str | tuple[Any, ...], z: list[float], k_max: float) -> "Product":
        """P(k) at the redshifts `z`, to `k_max` in 1/Mpc."""
        k = _k_grid(k_max)
        return cls(key, (len(z), len(k)), z=z, other=k)

    @classmethod
    def of_one_loop(cls) -> "Product":
        """The one-loop terms of TATT. Restoring them from fewer nodes would save no time."""
        return cls(ONE_LOOP, (1 + N_TERMS, len(K)))

    @property
    def kind(self) -> str:
        return self.key if isinstance(self.key, str) else self.key[0]

    @property
    def name(self) -> str:
        return f"{self.key} {self.part}"

    def holds(self, asked: "Product") -> bool:
        """Whether this product has all that a request for `asked` needs."""
        if self.name != asked.name or not all(z in (self.z or ()) for z in asked.z or ()):
            return False
        if self.kind == "Pk_grid":
            return (self.other or [0])[-1] >= (asked.other or [0])[-1]
        if self.kind in SPECTRA:
            return self.shape[0] >= asked.shape[0] and self.shape[1] >= asked.shape[1]
        return self.kind not in ("sigma_R", ONE_LOOP) or self == asked


def _k_grid(k_max: float) -> list[float]:
    """CAMB's own grid changes from point to point. This one is fine across the baryon wiggles."""
    bends = np.log([_LOWEST_K, 0.008, 0.02, 0.5, 1e5])
    steps = np.cumsum([0, *(np.diff(bends) / [0.3, 0.1, 0.04, 0.15])])
    last = np.interp(np.log(1.05 * k_max), bends, steps)
    k = np.exp(np.interp(np.linspace(0, last, int(last) + 2), steps, bends))
    return [*k.tolist(), 1.15 * k[-1]]  # one node past CAMB's last keeps the slope at its end


def resampled(k: Array, power: Array, new_k: Array) -> Array:
    """A spline in ln k, of ln |P| if P has one sign, that runs on straight from CAMB's ends."""
    sign = np.sign(power.flat[0])
    logarithmic = (sign * power > 0).all()
    x, y, new_x = np.log(k), np.log(sign * power) if logarithmic else power, np.log(new_k)
    inside = new_x.clip(x[0], x[-1])
    slopes = np.diff(y) / np.diff(x)
    new_y = CubicSpline(x, y, axis=1)(inside) + (new_x - inside) * slopes[:, -1 * (new_x > inside)]
    return sign * np.exp(new_y) if logarithmic else new_y


@dataclass(frozen=True)
class Layout:
    """Where each product and derived parameter sits in the vector."""

    products: tuple[Product, ...]
    derived: tuple[str, ...]

    @classmethod
    def of(cls, products: Iterable[Product], derived: Collection[str]) -> "Layout":
        """Neighbours that are fitted in logarithms share one call of exp, so they are sorted."""
        ordered = sorted(
            products, key=lambda p: (p.kind not in SPECTRA, p.kind not in _ADDITIVE, p.name)
        )
        return cls(tuple(ordered), tuple(sorted(derived, key=lambda p: (p in _ADDITIVE, p))))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Layout":
        plain = json.loads(text)
        products = []
        for entry in plain["products"]:
            key = entry["key"] if isinstance(entry["key"], str) else tuple(entry["key"])
            products.append(Product(**entry | {"key": key, "shape": tuple(entry["shape"])}))
        return cls(tuple(products), tuple(plain["derived"]))

    def holds(self, asked: "Layout") -> bool:
        """Whether this layout has all that `asked` has."""
        found = all(any(own.holds(product) for own in self.products) for product in asked.products)
        return found and set(asked.derived) <= set(self.derived)

    @property
    def recorded(self) -> tuple[Product, ...]:
        """The products, and beside the nonlinear P(k) the linear one, for variants to borrow."""
        keys = [product.key for product in self.products]
        if _NONLINEAR not in keys or LINEAR in keys:
            return self.products
        return (*self.products, replace(self.products[keys.index(_NONLINEAR)], key=LINEAR))

    @property
    def segments(self) -> list[Segment]:
        """The runs of the vector that hold one quantity each."""
        segments = []
        for product in self.products:
            if product.kind in SPECTRA:  # auto spectra come first, then those that change sign
                autos = 1 if product.part == "lens_potential" else 3
                segments += [Segment(product.shape[1], i < autos) for i in range(product.shape[0])]
            elif product.kind == ONE_LOOP:  # the envelope, then ratios to it
                segments += [Segment(product.shape[1], i == 0) for i in range(product.shape[0])]
            else:
                segments.append(Segment(prod(product.shape), product.kind not in _ADDITIVE))
        return segments + [Segment(1, name not in _ADDITIVE) for name in self.derived]

    def record(self, state: Mapping[Any, Any], derived: Mapping[str, float]) -> dict[str, Array]:
        """What is kept of an exact run. Single precision hides the rounding that threads change."""
        arrays = {"derived": [derived[name] for name in self.derived]}
        for product in self.recorded:
            value = state[product.key]
            if product.part:
                value = value[product.part][: product.shape[1], : product.shape[0]].T
            elif product.other:
                arrays[f"{product.name} grid"], value = value[0], value[2]
            arrays[product.name] = value
        return {name: np.asarray(value, dtype=np.float32) for name, value in arrays.items()}

    def vector(self, record: Mapping[str, Array]) -> Array | None:
        """None if CAMB gave no usable numbers."""
        parts = []
        for product in self.products:
            value = record[product.name].astype(float)
            if not np.isfinite(value).all():
                return None
            if product.kind == "Pk_grid":
                k = record[f"{product.name} grid"].astype(float)
                value = resampled(k, value, np.array(product.other))
            parts.append(value.ravel())
        vector = np.concatenate([*parts, record["derived"]])
        return vector if np.isfinite(vector).all() else None

    def agree(self, first: Array, second: Array, within: float = _SAME_RESULT) -> bool:
        """Whether each quantity is the same in two vectors, to the rms fraction `within`.

        By default they are one result of CAMB, as any two processors would give it.
        """
        start = 0
        for size, scales in self.segments:
            a, b = first[start : start + size], second[start : start + size]
            start += size
            unit = np.abs(a) if scales else np.abs(a).max()
            if np.mean(((a - b) / (unit + 1e-300)).clip(-1, 1) ** 2) > within**2:
                return False
        return True

    @cached_property
    def _places(self) -> list[tuple[Product, slice, tuple[Array, ...]]]:
        """Each product, its slice of the vector, and the grids that precede it in CAMB's state."""
        stops = np.cumsum([prod(product.shape) for product in self.products]).tolist()
        places: list[tuple[Product, slice, tuple[Array, ...]]] = []
        for product, stop in zip(self.products, stops):
            grids = (np.array(product.z), np.array(product.other)) if product.other else ()
            grids = grids[::-1] if product.kind == "Pk_grid" else grids
            places.append((product, slice(stop - prod(product.shape), stop), grids))
        return places

    def fill(self, state: dict[Any, Any], vector: Array) -> None:
        """Put the products in `vector` where Cobaya's getters look for them."""
        for product, place, grids in self._places:
            if grids:
                state[product.key] = (*grids, vector[place].reshape(product.shape))
            elif product.part:
                state.setdefault(product.key, {})[product.part] = (
                    vector[place].reshape(product.shape).T
                )
            else:
                state[product.key] = vector[place].reshape(product.shape)
        values = vector[len(vector) - len(self.derived) :].tolist()
        state["derived_extra"] = dict(zip(self.derived, values))

    def fill_exactly(
        self, state: dict[Any, Any], record: Mapping[str, Array], vector: Array
    ) -> None:
        """As `fill`, but with P(k) on CAMB's own grid, so that a check sees the resampling too."""
        self.fill(state, vector)
        for product in self.products:
            if product.kind == "Pk_grid":
                k, power = (record[product.name + end].astype(float) for end in (" grid", ""))
                state[product.key] = (k, np.array(product.z), power)
