"""Band powers from a given P(k): this package against pyccl, side by side on one thread.

python benchmarks/limber.py
"""

import os
import sys
import timeit
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pyccl as ccl
from ccl_reference import Universe, random_cosmology, tomographic_sources

from cobaya_copula_wl.physics.model import Model
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.tracers import Tracer
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.survey.record import Rows


def seconds(function):
    timer = timeit.Timer(function)
    number, _ = timer.autorange()
    return min(timer.repeat(3, number)) / number


def compare(universe, name, sources, edges):
    bands = Rows.every_pair(sources.n_bins, edges[:-1], edges[1:])
    model = Model(
        Tracer("source", "shear", sources), bands, Windows.top_hats(bands.low, bands.high)
    )
    cosmology, centres = universe.ours(model), np.sqrt(edges[1:] * edges[:-1])

    def pyccl():
        """At its default precision, and at one multipole a band where we average over the band."""
        cosmo = universe.ccl
        if sources.n is None:
            tracers = [ccl.CMBLensingTracer(cosmo, z_source=z) for z in sources.z]
        else:
            tracers = [ccl.WeakLensingTracer(cosmo, dndz=(sources.z, n)) for n in sources.n]
        for a, b in zip(*np.triu_indices(len(tracers))):
            ccl.angular_cl(cosmo, tracers[a], tracers[b], centres, p_of_k_a=universe.pk2d)

    ours = seconds(lambda: model.predict(model.universe(cosmology), {}))
    theirs = seconds(pyccl)
    print(
        f"| {name} | {len(centres)} | {1e6 * ours:.0f} us | {1e3 * theirs:.1f} ms | "
        f"{theirs / ours:.0f} |"
    )


if __name__ == "__main__":
    universe = Universe(random_cosmology(np.random.default_rng(0), curved=0))
    paper = 72 * np.exp(0.3 * np.arange(-0.5, 10))
    print("| Sources | Bands | Ours | pyccl | Ratio |\n|---|---|---|---|---|")
    compare(universe, "A plane at z = 1", Sources(np.array([1.0])), paper)
    for bins in (1, 4, 10):
        compare(universe, f"n(z), {bins} bins", tomographic_sources(bins), paper)
    compare(universe, "n(z), 10 bins", tomographic_sources(10), np.geomspace(8, 5000, 41))
