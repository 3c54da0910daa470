"""The user's Cobaya model as a training problem, with the work shared among MPI ranks."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from cobaya import mpi

from .. import cache
from ..arrays import Array
from ..exploring import ignoring_errors, shared, shared_ln_posteriors
from ..internals import ln_posterior_inside_bounds
from ..models import central_point
from ..surrogate.task import Exact, Surrogate, TrainingError
from .camb_internals import State
from .keys import results_key
from .products import Layout
from .surrogate import CambSurrogate, Coordinates, accepts

if TYPE_CHECKING:
    from .fast_camb import FastCAMB

_UNBOUNDED_TAIL = 1e-9  # six sigma
_EVERYWHERE = None
# Enough to see a new window of 0.2% in a prior, and of 3% in a likelihood, in under 0.2 s.
_FAR_PRIORS, _FAR_POSTERIORS = 2000, 128


@contextmanager
def exploring(camb: "FastCAMB") -> Iterator[None]:
    """For training, which goes to wild points, and runs CAMB on all ranks at once."""
    threads = camb.camb.config.ThreadNum
    if mpi.more_than_one_process() and "OMP_NUM_THREADS" not in os.environ:
        neighbours = mpi.allgather(mpi.get_mpi().Get_processor_name())
        ranks_here = neighbours.count(neighbours[mpi.rank()])
        camb.camb.config.ThreadNum = max((os.cpu_count() or 1) // ranks_here, 1)
    try:
        with ignoring_errors(camb.provider.model):
            yield
    finally:
        camb.camb.config.ThreadNum = threads


def result_names(folder: Path) -> list[str]:
    """The files of the results in a folder of the cache, but for any that are being written."""
    return sorted(path.name for path in folder.glob("[!.]*.npz"))


def inputs_of(record: Mapping[str, Array]) -> dict[str, float]:
    """CAMB's inputs for a stored result."""
    return dict(zip(record["names"].tolist(), record["values"].tolist()))


class CambProblem:
    """Points are vectors of the sampled parameters. Results of CAMB are kept in the cache."""

    def __init__(self, camb: "FastCAMB", layout: Layout) -> None:
        self.camb, self.layout = camb, layout
        self.model = camb.provider.model
        self._reuses_results = True
        self.segments = layout.segments
        self.progress: Callable[[], Any] = lambda: None
        self.input_names = [*camb.slow_inputs, *camb.input_params]

        feeds = self.model.parameterization.sampled_input_dependence()
        feeds = {name: {name, *inputs} for name, inputs in feeds.items()}
        self.slow = np.array([bool(f & set(camb.slow_inputs)) for f in feeds.values()], dtype=bool)
        moves = np.array([bool(f & set(self.input_names)) for f in feeds.values()], dtype=bool)
        self.fast = moves & ~self.slow
        varying = set().union(*feeds.values())
        self.to_coordinates = Coordinates(camb, sorted(varying & set(self.input_names)))
        self.derived_names: list[str] = self.model.derived_params
        # Amplitude and tilt reuse the transfer functions: almost free, unless the CMB is wanted.
        cheap = self.fast.any() and self.slow.any() and not camb.computes_cmb
        self.variants = 3 if cheap else 0

        pdfs = self.model.prior.pdf
        self.bounds = self.model.prior.bounds().copy()
        tails = np.reshape([pdf.interval(1 - 2 * _UNBOUNDED_TAIL) for pdf in pdfs], (-1, 2))
        self.bounds = np.where(np.isinf(self.bounds), tails, self.bounds)
        # Cosmology starts from a box, to reach the tails of its priors; nuisances from their
        # priors.
        self._own_priors = [
            (i, pdfs[i]) for i in np.flatnonzero(~moves) if pdfs[i].dist.name != "uniform"
        ]
        self.accepted: Array | None = _EVERYWHERE

        # A fixed input may be a Python function, which only its value identifies.
        somewhere = self.inputs(central_point(self.model))
        fixed = {name: x for name, x in somewhere.items() if name not in varying}
        self.folder = cache.cache_folder() / "camb" / results_key(camb, layout, fixed)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        points = rng.uniform(self.bounds[:, 0], self.bounds[:, 1], (size, len(self.bounds)))
        for i, pdf in self._own_priors:
            points[:, i] = pdf.rvs(size, random_state=rng).clip(*self.bounds[i])
        return points

    def ln_density(self, points: Array) -> Array:
        inside = ((points >= self.bounds[:, 0]) & (points <= self.bounds[:, 1])).all(axis=1)
        return np.where(
            inside, sum(pdf.logpdf(points[:, i]) for i, pdf in self._own_priors), -np.inf
        )

    def inputs(self, point: Array) -> dict[str, float]:
        values = self.model.parameterization.to_input(point)
        return {name: float(values[name]) for name in self.input_names}

    def coordinates(self, points: Array) -> Array:
        return np.array([self.to_coordinates(self.inputs(point)) for point in points])

    def start(self, rng: np.random.Generator) -> tuple[Array, Array]:
        prior = self.model.prior
        draws = np.array(
            [prior.reference(warn_if_no_ref=False, random_state=rng) for _ in range(40)]
        )
        proposals = self.model.parameterization.get_sampled_params_proposals().values()
        width = np.diff(self.bounds)[:, 0]
        step = np.maximum(draws.std(axis=0), [proposal or 0 for proposal in proposals])
        step = np.minimum(np.where(step > 1e-9 * width, 3 * step, width / 50), width / 10)
        for point in [np.median(draws, axis=0), *draws]:
            if np.isfinite(prior.logp(point)) and self.exact([point[None]])[0].vector is not None:
                return point, step
        raise TrainingError(f"CAMB fails wherever `ref` leads, as at {self.inputs(draws[0])}")

    def exact(self, groups: Sequence[Array]) -> list[Exact]:
        def run(group: Array) -> list[Exact]:
            results = [self._exact(point) for point in group]
            self.progress()
            return results

        return [result for results in shared(run, groups) for result in results]

    def _exact(self, point: Array) -> Exact:
        inputs = self.inputs(point)
        name = f"{cache.digest(inputs)}.npz"
        record = self._load(name)
        if (result := self._result(record)) is None:
            record = self.camb.run_camb(inputs, self.layout)
            record |= {"names": np.array(list(inputs)), "values": np.array(list(inputs.values()))}
            cache.save(self.folder / name, record)
            result = self._result(record)
        assert result
        if (vector := result.vector) is None:
            return result

        def answer(state: State, _: object) -> bool:
            self.layout.fill_exactly(state, record, vector)
            return True

        self.camb.answer_with(answer, self.layout)
        row = self.evaluate(point)
        return result._replace(ln_posterior=row[0], derived=row[1:])

    def _result(self, record: Mapping[str, Array]) -> Exact | None:
        """None for a record that is not whole."""
        try:
            vector = self.layout.vector(record) if "derived" in record else None
            return Exact(np.array(self.to_coordinates(inputs_of(record))), vector)
        except KeyError:
            return None

    def stored(self, names: Sequence[str]) -> dict[str, Exact]:
        """The earlier results, among these files, that are whole. Some may be failures."""
        results = {name: self._result(self._load(name)) for name in names}
        return {name: result for name, result in results.items() if result}

    def _load(self, name: str) -> dict[str, Array]:
        return (cache.load(self.folder / name) or {}) if self._reuses_results else {}

    def camb_gives(self, inputs: Mapping[str, float], vector: Array) -> bool:
        """Whether the real CAMB, run now, gives this vector."""
        now = None
        if mpi.is_main_process() and (record := self.camb.run_camb(inputs, self.layout)):
            now = self.layout.vector(record)
        return mpi.share(now is not None and self.layout.agree(vector, now))

    def discard_stale_results(self) -> None:
        """Repeat one earlier result, in case CAMB has changed in a way that no key can see."""
        sample = None
        for name in result_names(self.folder) if mpi.is_main_process() else ():
            record = self._load(name)
            # A borrowed result is only nearly what CAMB gives for these requests.
            result = None if "borrowed" in record else self._result(record)
            if result and result.vector is not None:
                sample = inputs_of(record), result.vector
                break
        if (sample := mpi.share(sample)) and not self.camb_gives(*sample):
            self.camb.mpi_info("CAMB now gives other results, so its earlier ones are discarded.")
            if mpi.is_main_process():
                shutil.rmtree(self.folder, ignore_errors=True)
            # A read-only cache keeps them.
            self._reuses_results = not mpi.share(bool(result_names(self.folder)))

    def evaluate(self, point: Array) -> Array:
        """ln posterior, then the derived parameters."""
        result = ln_posterior_inside_bounds(self.model, point, derived=True)
        row = np.full(1 + len(self.model.derived_params), -np.inf)
        if result.logpost > -np.inf:
            row[:] = [result.logpost, *result.derived]
        return row

    def approximate(self, surrogate: Surrogate, points: Array, derived: bool = False) -> Array:
        # With no `trust` it answers for CAMB everywhere.
        guessing = CambSurrogate(
            self.camb, self.layout, self.to_coordinates, surrogate, self.accepted
        )
        self.camb.answer_with(guessing.answer, self.layout)
        if derived:
            return np.array(shared(self.evaluate, points))
        return shared_ln_posteriors(self.model, points)

    @cached_property
    def far_priors(self) -> Array:
        """ln of the input's `prior:` block at fixed points, which fill the parameters' ranges."""
        if not self.model.prior.external:
            return np.empty(0)
        points = self.draw(np.random.default_rng(3), _FAR_PRIORS)
        to_input, ln_priors = self.model.parameterization.to_input, self.model.prior.logps_external
        return np.array([sum(ln_priors(to_input(point))) for point in points], dtype=float)

    def far_posteriors(self, surrogate: CambSurrogate) -> Array:
        """A surrogate's guess of ln posterior at a few such points.

        CAMB is not even asked if it accepts them, so training and loading get the same values.
        """
        points = self.draw(np.random.default_rng(3), _FAR_POSTERIORS)
        guessing = replace(surrogate, accepted=_EVERYWHERE, trust=None)
        self.camb.answer_with(guessing.answer, self.layout)
        return shared_ln_posteriors(self.model, points)

    def find_accepted(self, region: Array | None = None) -> None:
        """Find a box of coordinates in which CAMB refuses nothing but some dark energies.

        It is the prior's, or `region`'s. No box would hold a posterior beside w + wa = 0 without
        crossing that line, and to ask about the dark energy alone is quick.
        """
        rng = np.random.default_rng(2)

        def refused(low: Array, high: Array) -> list[dict[str, float]]:
            fractions = rng.random((96, len(low)))
            fractions[:48] = np.where(fractions[:48] < 0.5, 1e-9, 1 - 1e-9)  # corners
            points = np.unique(low + fractions * (high - low) * self.slow, axis=0)
            inputs = [self.inputs(point) for point in points]
            answers = shared(lambda x: accepts(self.camb, x), inputs)
            return [x for x, accepted in zip(inputs, answers) if not accepted]

        if region is None:
            everywhere = np.array([[-np.inf], [np.inf]])
            if not (found := refused(*self.bounds.T)):
                self.accepted = _EVERYWHERE
            elif any(map(self.camb.takes_dark_energy, found)):
                self.accepted = -everywhere  # an empty box
            else:
                self.accepted = everywhere
        elif self.accepted is not _EVERYWHERE and (self.accepted[0] > self.accepted[1]).any():
            found = refused(region.min(axis=0), region.max(axis=0))
            if not any(map(self.camb.takes_dark_energy, found)):
                coordinates = self.coordinates(region)
                self.accepted = np.array([coordinates.min(axis=0), coordinates.max(axis=0)])
