"""Results that CAMB gave for other requests, put to use for these.

Other scale cuts change how far in k the spectra are asked for, and a variant of an analysis may
ask for other products or derived parameters. Results that hold more than is asked are cut down.
One of them is first computed afresh, as it is now asked for, and must come out the same.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import cache
from ..arrays import Array
from ..physics.one_loop import one_loop_terms
from .problem import CambProblem, inputs_of, result_names
from .products import LINEAR, ONE_LOOP, Layout, Product, resampled

Record = Mapping[str, Array]

# An rms fraction, as large as the steps in CAMB's own results. HMcode's P(k) moves by 1e-4 as
# k_max goes from 25 to 5/Mpc, and by 1e-5 as it goes to 10/Mpc.
_ALIKE = 3e-4
# The one-loop terms feel the slope at k_max more, but are at most a tenth of a lensing signal.
_LOOPS_ALIKE = 3e-3
_FEWEST = 8  # results that are worth the run that tests them
_ROOM = 0.9  # nodes that are kept stay this far below the two new ones, or a spline would ring
_LINEAR, _LOOPS = Product(LINEAR, ()).name, Product.of_one_loop().name


def borrow_results(problem: CambProblem) -> None:
    """Fill the problem's folder from the folder that has most to add. Call it on one rank."""
    own = problem.folder
    cache.save(own.with_suffix(".npz"), {"layout": problem.layout.to_json()})  # for later ones
    known, offers = set(result_names(own)), []
    for path in sorted(own.parent.glob(f"{own.name.partition('-')[0]}-*.npz")):
        held = Layout.from_json(str(noted["layout"])) if (noted := cache.load(path)) else None
        names = [name for name in result_names(path.with_suffix("")) if name not in known]
        if held and len(names) >= _FEWEST and _serves(held, problem.layout):
            offers.append((path.with_suffix(""), held, names))
    if offers:
        _borrow(problem, *max(offers, key=lambda offer: len(offer[2])))


def _serves(held: Layout, asked: Layout) -> bool:
    """Whether the records of one layout can be cut down to those of another."""
    products = {product.name: product for product in held.recorded}

    def is_held(product: Product) -> bool:
        if (other := products.get(product.name)) is None:
            # The one-loop terms follow from the linear spectrum today.
            return product.kind == ONE_LOOP and any(x.key == LINEAR for x in asked.recorded)
        return other.holds(product) and other.z == product.z

    return all(map(is_held, asked.recorded)) and set(asked.derived) <= set(held.derived)


def _borrow(problem: CambProblem, folder: Path, held: Layout, names: list[str]) -> None:
    camb, asked = problem.camb, problem.layout
    records = {name: record for name in names if (record := cache.load(folder / name))}
    usable = [x for x in records.values() if "derived" in x and held.vector(x) is not None]
    if not usable:
        return
    # Training also goes to wild cosmologies, which would be no fair test.
    values = np.array([record["values"] for record in usable])
    distance = np.abs(values - np.median(values, axis=0)) / (values.std(axis=0) + 1e-300)
    typical = usable[distance.sum(axis=1).argmin()]
    fresh = camb.run_camb(inputs_of(typical), asked)
    if not fresh or not _alike(asked, fresh, _cut_down(typical, held, asked, fresh)):
        camb.mpi_info("CAMB's results for other requests are not used, since they differ.")
        return
    for name, record in records.items():
        works = any(record is x for x in usable)
        new = _cut_down(record, held, asked, fresh) if works else {}
        new |= {key: record[key] for key in ("names", "values")}
        cache.save(problem.folder / name, new | {"borrowed": True})
    camb.mpi_info("Taking over %d results that CAMB gave for other requests.", len(usable))


def _alike(layout: Layout, fresh: Record, borrowed: Record) -> bool:
    loopless = tuple(product for product in layout.products if product.kind != ONE_LOOP)
    for part, within in ((replace(layout, products=loopless), _ALIKE), (layout, _LOOPS_ALIKE)):
        now, then = part.vector(fresh), part.vector(borrowed)
        if now is None or then is None or not part.agree(now, then, within):
            return False
    return True


def _cut_down(record: Record, held: Layout, asked: Layout, like: Record) -> dict[str, Array]:
    """A record of the layout `held` as one of `asked`. `like` is any true record of that."""
    new = {"derived": record["derived"][[held.derived.index(name) for name in asked.derived]]}
    for product in asked.recorded:
        name, grid = product.name, f"{product.name} grid"
        if product.kind == "Pk_grid":
            # P(k) runs on as a power law, whose slope is set by CAMB's last two nodes.
            k, last = record[grid].astype(float), like[grid][-2:]
            new[grid] = np.r_[k[k < _ROOM * last[0]], last]
            new[name] = resampled(k, record[name].astype(float), new[grid])
        elif name in record:
            new[name] = record[name][tuple(map(slice, product.shape))]
    if _LOOPS in like and _LINEAR in new:
        new[_LOOPS] = one_loop_terms(new[f"{_LINEAR} grid"], new[_LINEAR][0])
    return {name: x.astype(np.float32) for name, x in new.items()}
