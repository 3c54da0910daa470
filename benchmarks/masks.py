"""The copula and the Gaussian on masked maps: coverage, bias, held-out ln L and false alarms.

python benchmarks/masks.py FOLDER [--masks settled-on] [--sims 150] [--tilt]

The maps are measured once, in 10 to 15 minutes, and kept in FOLDER. Each toy is fitted with the
covariance of other maps.

Cells are for 0.7, 1 and 1.4 times the amplitude of that covariance. "Alarms" are p < 0.05: at the
truth, as `check` prints it, and at the best fit, as `fit` does. The bias is that of the worse
parameter, in units of its scatter.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import masked_skies as skies
import numpy as np
from scipy import sparse, stats

from cobaya_copula_wl.atomic import replacing
from cobaya_copula_wl.likelihoods.densities import copula_density, gaussian_density
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.windows import Windows
from cobaya_copula_wl.stats.normal import FiniteSample, Normal, p_value
from cobaya_copula_wl.survey.record import Survey

AMPLITUDES = (0.7, 1.0, 1.4)
CHUNKS, CHUNK = 8, 500
STATISTICS = {"cl": ["cl"], "xi": ["xi_plus", "xi_minus"], "cosebis": ["cosebis"]}
# The source bins, and the galaxies per square arcminute in each.
SAMPLES = {"gaussian": ((1, 2, 3), 2.0), "lognormal": ((0, 1, 2, 3), 1.0)}
LN_ELL = np.log((skies.ELL + 0.5) / 50)


@dataclass
class Bed:
    """One statistic of one kind of sky, through one footprint. See `masked_skies.simulate`."""

    footprint: skies.Footprint
    products: np.ndarray
    spectra: np.ndarray
    statistic: str
    bins: tuple[int, ...]
    n_gal: float

    def __post_init__(self):
        scales = self.footprint.scales
        own = np.flatnonzero(np.isin(scales.statistic, STATISTICS[self.statistic]))
        a, b = np.repeat(np.triu_indices(len(self.bins)), len(own), axis=1)
        self.scale = k = np.resize(own, len(a))
        self.rows = replace(scales.take(k), bin1=a, bin2=b)
        self.kept = np.ones(len(a), dtype=bool)
        if self.statistic == "xi" and len(self.bins) == 4:  # cuts that differ between pairs
            first = np.select([a + b < 2, a + b < 4], [2, 1], 0) + ~self.rows.is_xi_plus
            self.kept = np.arange(len(a)) % (len(own) // 2) >= first
        level = 0.26**2 / self.n_gal * np.radians(1 / 60) ** 2
        self.noise = level * self.footprint.noise_bias[k] * (a == b)
        a, b, terms = np.take(self.bins, a), np.take(self.bins, b), self.products.astype(float)
        self.signal, self.of_noise = terms[:, 0, k, a, b], level * terms[:, 2, k, a, b] - self.noise
        self.mixed = np.sqrt(level) * (terms[:, 1, k, a, b] + terms[:, 1, k, b, a])
        self.by_ell = self.footprint.windows[0, k] * self.spectra[a, b]
        # HEALPix's sums move the maps' power by up to 0.3%, which the largest footprints resolve.
        self.fiducial = self.signal.mean(axis=0)

    def toys(self, amplitude):
        return amplitude * self.signal + np.sqrt(amplitude) * self.mixed + self.of_noise

    def theory(self, points):
        """The kept rows for each amplitude, or each amplitude and tilt."""
        shape = self.fiducial[self.kept]
        if points.shape[1] == 2:
            shape = shape + np.expm1(points[:, 1:] * LN_ELL) @ self.by_ell[self.kept].T
        return points[:, :1] * shape

    @cached_property
    def windows(self):
        if self.statistic != "cl":
            return Windows.empty(len(self.rows))
        e, b = self.footprint.windows[:, self.scale, 2:]
        return Windows(skies.ELL[2:] * 1.0, sparse.csr_array(e), sparse.csr_array(b))

    def survey(self, training, parameters=1):
        """What a user holds: windows, noise, a fiducial, and the covariance of these maps."""
        fiducial = self.fiducial
        return Survey(
            "test bed", self.rows, self.windows, Sources(skies.Z, skies.N_OF_Z[list(self.bins)]),
            fiducial, np.cov(self.toys(1)[training].T), self.kept, "shear",
            self.noise if self.statistic == "cl" else None, fiducial,
            finite_sample=FiniteSample(len(training), parameters),
        )  # fmt: skip


class Predictive(FiniteSample):
    """Student's t as it is, which is a density of new data. The likelihood tempers it."""

    def exponent(self, points):
        return self.realisations


def ln_l_of_each(bed, density, data, evaluate, points):
    """For each toy at its own point. A search may try a prediction that is impossible."""
    if np.ndim(ln_l := evaluate(bed.theory(points))[0]):
        return ln_l
    if len(data) == 1:
        return np.array([-1e30])
    halves = zip(np.array_split(data, 2), np.array_split(points, 2))
    return np.concatenate([ln_l_of_each(bed, density, x, density.given(x), at) for x, at in halves])


def best_fits(ln_l, start, sigma):
    """Newton's method, for all toys at once. Returns the best points, and ln L there."""
    x, step, n = start.copy(), 0.05 * np.diag(sigma), len(sigma)
    best = ln_l(x)
    for _ in range(20):
        up, down = (np.transpose([ln_l(x + sign * e) for e in step]) for sign in (1, -1))
        curvature = (2 * best[:, None] - up - down)[:, None] * np.eye(n)
        if n == 2:
            mixed = up.sum(axis=1) - best - ln_l(x + step.sum(axis=0))
            curvature[:, 0, 1] = curvature[:, 1, 0] = mixed
        values, vectors = np.linalg.eigh(curvature)
        along = np.einsum("tij,ti->tj", vectors, (up - down) / 2) / np.abs(values).clip(2e-4)
        move, before = np.einsum("tij,tj->ti", vectors, along).clip(-20, 20) @ step, best
        move[:, 0] = np.maximum(move[:, 0], (2 * step[0, 0] - x[:, 0]) * 0.8)  # no negative power
        for shorter in (1, 0.25):
            better = (tried := ln_l(x + shorter * move)) > best + 1e-12
            x[better] += shorter * move[better]
            best, move[better] = np.maximum(tried, best), 0
            if np.abs(move / sigma).max() < 0.03:
                break
        if (best - before).max() < 0.005:
            break
    return x, best


def trial(
    bed, toys, folds, sims=None, tilt=False, density_of=copula_density, amplitudes=AMPLITUDES
):
    """Fit `toys` maps, in `folds` that each have the covariance of `sims` others, or of all.

    Returns a dictionary of figures, each with one entry for each of the `amplitudes`.
    """
    results, everything = [], np.arange(len(bed.signal))
    for fold, test in enumerate(np.array_split(everything[:toys], folds)):
        training = np.random.default_rng(fold).permutation(np.delete(everything, test))[:sims]
        survey = bed.survey(training, 1 + tilt)
        density, plain = (
            density_of(survey),
            replace(survey, finite_sample=Predictive(len(training), 1)),
        )
        predictive, normal = density_of(plain), Normal(survey.kept_covariance, plain.finite_sample)
        slopes = np.array([bed.fiducial, bed.by_ell @ LN_ELL])[: 1 + tilt, bed.kept]
        sigma, cells = normal.evaluate(slopes)[1] ** -0.5, []
        for amplitude in amplitudes:
            data = bed.toys(amplitude)[test][:, bed.kept]
            truth, evaluate = (
                np.tile([amplitude, 0.0][: 1 + tilt], (len(test), 1)),
                density.given(data),
            )
            at_truth, chi2 = evaluate(bed.theory(truth))
            found, best = best_fits(
                partial(ln_l_of_each, bed, density, data, evaluate), truth, sigma
            )
            sizes = data.shape[1], len(training)
            p = [p_value(x, *sizes) for x in chi2]
            p_of_fit = [p_value(x, *sizes, 1 + tilt) for x in evaluate(bed.theory(found))[1]]
            gain = predictive.given(data)(bed.theory(truth))[0]
            gain -= normal.evaluate(data - bed.theory(truth))[0]
            cells.append([best - at_truth, gain, p, p_of_fit, *(found - truth).T])
        results.append(cells)
    rise, gain, p, p_of_fit, *errors = np.concatenate(results, axis=-1).swapaxes(0, 1)
    biases = np.mean(errors, axis=-1) / np.std(errors, axis=-1)
    return {
        "refused": np.sum(~np.isfinite(gain), axis=1),
        "coverage": 100 * np.mean(2 * rise < stats.chi2.ppf(0.95, 1 + tilt), axis=1),
        "bias": np.take_along_axis(biases, np.abs(biases).argmax(axis=0)[None], 0)[0],
        "gain": gain.mean(axis=1),
        "alarms": 100 * np.mean(p < 0.05, axis=1),
        "alarms of fit": 100 * np.mean(p_of_fit < 0.05, axis=1),
    }


def measurements(folder, group):
    """The products and mean spectra of a group's maps. Any that are not there are simulated."""
    parts, first = [], CHUNKS * list(skies.GROUPS).index(group)
    for seed in range(first, first + CHUNKS):
        if not (path := Path(folder, f"maps_{seed}.npz")).exists():
            products, spectra = skies.simulate(skies.GROUPS[group], skies.SKIES, CHUNK, seed)
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(file, **{" ".join(key): x for key, x in products.items()}, **spectra)
        parts.append(np.load(path))
    return parts


def beds(folder, group, statistics=STATISTICS):
    """Each set of the test bed, with its label."""
    parts, footprints = measurements(folder, group), skies.GROUPS[group]
    for statistic, name, sky in product(statistics, footprints, skies.SKIES):
        products = np.concatenate([part[f"{name} {sky}"] for part in parts])
        spectra = np.mean([part[sky] for part in parts], axis=0)
        bed = Bed(footprints[name], products, spectra, statistic, *SAMPLES[sky])
        yield f"{statistic} | {name} | {sky}", bed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--masks", choices=skies.GROUPS, default="held-back")
    parser.add_argument("--statistics", nargs="+", choices=STATISTICS, default=STATISTICS)
    parser.add_argument("--sims", type=int, help="behind each covariance; by default 3,000")
    parser.add_argument("--tilt", action="store_true", help="fit a tilt beside the amplitude")
    parser.add_argument("--toys", type=int, default=CHUNKS * CHUNK)
    args = parser.parse_args()
    # A covariance from few maps is itself a matter of luck, so many are tried.
    folds = 20 if args.sims else -(-args.toys // 1000)
    formats = {
        "refused": "{}",
        "coverage": "{:.1f}",
        "bias": "{:+.2f}",
        "gain": "{:+.2f}",
        "alarms": "{:.1f}",
        "alarms of fit": "{:.1f}",
    }
    print("| Statistic | Mask | Sky |", " | ".join(formats), "| Gaussian's coverage | and bias |")
    for label, bed in beds(args.folder, args.masks, args.statistics):
        figures = trial(bed, args.toys, folds, args.sims, args.tilt)
        fixed = trial(bed, args.toys, folds, args.sims, args.tilt, gaussian_density)
        cells = [" ".join(map(style.format, figures[name])) for name, style in formats.items()]
        cells.append(" ".join(f"{x:.0f}" for x in fixed["coverage"]))
        cells.append(" ".join(f"{x:+.2f}" for x in fixed["bias"]))
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
