"""Simulated shear maps on the curved sky, masked and measured as a survey would.

pyccl gives the spectra, glass the Gaussian and log-normal skies, and ducc the harmonic transforms
and the mask's mixing matrices. Only the angular bins and the filters of COSEBIs are the package's.
`masks.py` uses the results.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import ducc0
import glass
import healpy
import numpy as np
import pyccl
from scipy import special

from cobaya_copula_wl.physics.rows import Rows
from cobaya_copula_wl.physics.scale_kernels import cell_filters

NSIDE, LMAX = 64, 191
ELL = np.arange(LMAX + 1)
PIXEL = healpy.nside2pixarea(NSIDE)
RINGS = ducc0.healpix.Healpix_Base(NSIDE, "RING").sht_info()
LON, LAT = healpy.pix2ang(NSIDE, np.arange(12 * NSIDE**2), lonlat=True)
ALM_ELL, ALM_M = healpy.Alm.getlm(LMAX)
ALM_WEIGHT = np.sqrt((2 - (ALM_M == 0)) / (2 * ALM_ELL + 1)) * PIXEL
ALM_PLACE = np.where(ELL[:, None] >= ELL, healpy.Alm.getidx(LMAX, ELL[:, None], ELL), -1)
SKIES = ("gaussian", "lognormal")
REDSHIFTS = (0.45, 0.65, 0.9, 1.25)
Z = np.linspace(0, 2.5, 251)
N_OF_Z = np.array([np.exp(-0.5 * ((Z - z) / (0.08 * (1 + z))) ** 2) for z in REDSHIFTS])
# In arcminutes. The narrowest bin is as wide as a pixel.
THETA_EDGES, COSEBIS = np.geomspace(120, 960, 6), 4


@cache
def spectra():
    """Bins by bins by `ELL`, faded out before the pixel scale."""
    cosmology = pyccl.CosmologyVanillaLCDM(transfer_function="eisenstein_hu")
    tracers = [pyccl.WeakLensingTracer(cosmology, dndz=(Z, n)) for n in N_OF_Z]
    ell = ELL + 1e-3
    power = np.array([[pyccl.angular_cl(cosmology, a, b, ell) for a in tracers] for b in tracers])
    return power * np.exp(-((ELL / 165) ** 8)) * (ELL >= 2)


def cap(fraction, seed):
    """A round cap, a tenth of which is lost to holes. HEALPix's sums are poor at the poles."""
    rng = np.random.default_rng(seed)
    mask = -np.cos(np.radians(LAT)) * np.cos(np.radians(LON)) > 1 - 2 * fraction / 0.9
    while mask.mean() > fraction:
        centre = healpy.pix2vec(NSIDE, rng.choice(np.flatnonzero(mask)))
        mask[healpy.query_disc(NSIDE, centre, np.radians(rng.uniform(0.5, 2)))] = False
    return mask


def fields(number, width, length):
    """Separate rectangles near the equator, with these sides in degrees."""
    place = LON * number // 360
    centre = np.where(place % 2, 0.75, -0.75) * width
    return (LON - place * 360 / number < length) & (np.abs(LAT - centre) < width / 2)


@dataclass(frozen=True, eq=False)
class Footprint:
    """A mask, and the edges of its bands. The first and last band only take up the leakage."""

    mask: np.ndarray
    edges: tuple[int, ...]

    @cached_property
    def scales(self):
        """What is measured of each pair of bins: band powers, xi+, xi- and COSEBIs."""
        low, high = THETA_EDGES[:-1], THETA_EDGES[1:]
        first, edges = np.zeros(len(low), dtype=int), np.array(self.edges[1:-1], dtype=float)
        parts = [Rows.every_pair(1, edges[:-1], edges[1:])]
        for name in ("xi_plus", "xi_minus"):
            parts.append(Rows.of_correlation(name, first, first, np.sqrt(low * high), (low, high)))
        first = np.zeros(COSEBIS, dtype=int)
        modes = np.arange(COSEBIS) + 1
        return Rows.joined([*parts, Rows.of_cosebis(first, first, modes, low[0], high[-1])])

    @cached_property
    def _mask_power(self):
        """The pixels are points, so this is exact as far as any two of `ELL` can couple."""
        alm = ducc0.sht.adjoint_synthesis(
            map=self.mask[None] * PIXEL, spin=0, lmax=2 * LMAX, **RINGS
        )
        return healpy.alm2cl(alm[0])

    @cached_property
    def _mixing(self):
        """From the sky's EE and BB spectra, one after the other, to those of the masked map."""
        both = np.empty((2, LMAX + 1, LMAX + 1))
        ducc0.misc.experimental.coupling_matrix_rect(self._mask_power[None], [4], both)
        both[:, :2] = both[:, :, :2] = 0
        same, other = both * (2 * ELL + 1)
        return np.block([[same, other], [other, same]])

    @cached_property
    def estimator(self):
        """From the masked map's EE and BB spectra to `scales`."""
        return np.vstack((self._decoupling(), self._pair_counts()))

    def _decoupling(self):
        """Hivon et al. (2002), as NaMaster does it."""
        edges = np.array(self.edges)
        inside = np.kron(np.eye(2), (edges[:-1, None] <= ELL) & (edges[1:, None] > ELL))
        mean = inside / inside.sum(axis=1, keepdims=True)
        return np.linalg.solve(mean @ self._mixing @ inside.T, mean)[1 : len(edges) - 2]

    def _pair_counts(self):
        """The masked map's correlation functions, over that of the mask."""
        edges = np.geomspace(THETA_EDGES[0], THETA_EDGES[-1], 401)
        theta = np.radians(np.sqrt(edges[:-1] * edges[1:]) / 60)[:, None]
        x, wide = np.cos(theta), np.arange(2 * LMAX + 1)
        pairs = special.eval_legendre(wide, x) @ ((2 * wide + 1) * self._mask_power)
        weight, order = (2 * ELL + 1) * (ELL >= 2) / pairs[:, None], (ELL - 2).clip(0)
        plus = weight * np.cos(theta / 2) ** 4 * special.eval_jacobi(order, 0, 4, x)
        minus = weight * np.sin(theta / 2) ** 4 * special.eval_jacobi(order, 4, 0, x)
        filters = cell_filters(self.scales.take(~self.scales.is_band), edges)
        return filters[0] @ np.c_[plus, plus] + filters[1] @ np.c_[minus, -minus]

    @cached_property
    def windows(self):
        """The mean of `scales` for the sky's EE and BB spectra: 2 by scales by `ELL`."""
        return np.array(np.split(self.estimator @ self._mixing, 2, axis=1))

    @cached_property
    def noise_bias(self):
        """The mean of `scales` for white noise of unit power."""
        return self.estimator @ np.tile(ELL >= 2, 2) * self.mask.mean()

    @cached_property
    def _rings(self):
        """Those that the mask touches."""
        seen = np.add.reduceat(self.mask, RINGS["ringstart"].astype(int)) > 0
        return {name: column[seen] for name, column in RINGS.items()}

    def harmonics(self, maps):
        """The E and B modes of masked shear maps, as real numbers: 2 by `ELL` by maps by modes."""
        alm = np.zeros((len(maps), 2, len(ALM_ELL) + 1), dtype=np.complex64)
        for own, shear in zip(alm, maps):
            own[:, :-1] = ALM_WEIGHT * ducc0.sht.adjoint_synthesis(
                map=shear * self.mask, spin=2, lmax=LMAX, **self._rings
            )
        return alm.take(ALM_PLACE, axis=2).view(np.float32).transpose(1, 2, 0, 3)

    def measured(self, first, second):
        """`scales` between two sets of `harmonics`: scales by maps by maps."""
        return np.tensordot(self.estimator, np.concatenate(first @ second.mT), 1)


_WIDE, _NARROW = (2, 12, 24, 40, 60, 85, 115, 150, 192), (2, 6, 12, 20, 35, 60, 100, 150, 192)
SETTLED_ON = {
    "2% cap": Footprint(cap(0.02, 1), _WIDE),
    "10% cap": Footprint(cap(0.1, 2), _NARROW),
    "3% in six fields": Footprint(fields(6, 5, 40), _WIDE),
    "1% cap": Footprint(cap(0.01, 3), _WIDE),
    "30% cap": Footprint(cap(0.3, 4), (2, 4, 8, 16, 32, 64, 100, 150, 192)),
    "1% in six fields": Footprint(fields(6, 3.5, 20), _WIDE),
    "5% in two strips": Footprint(fields(2, 10, 100), _NARROW),
}
"""The footprints on which the method was chosen."""
HELD_BACK = {
    "1.5% cap": Footprint(cap(0.015, 5), (2, 10, 22, 38, 58, 85, 115, 150, 192)),
    "20% cap": Footprint(cap(0.2, 6), (2, 5, 9, 18, 36, 64, 100, 150, 192)),
    "2% in four fields": Footprint(fields(4, 6, 35), _WIDE),
    "8% in three strips": Footprint(fields(3, 12, 90), _NARROW),
}
GROUPS = {"settled-on": SETTLED_ON, "held-back": HELD_BACK}
"""Each has skies of its own."""


@cache
def _fields_and_spectra(sky):
    """glass's description of a sky. The log-normal shifts are those of Hilbert et al. (2011)."""
    power = [spectra()[i, j] for i, j in glass.spectra_indices(len(REDSHIFTS))]
    if sky == "gaussian":
        return [glass.grf.Normal()] * len(REDSHIFTS), power
    kinds = [glass.grf.Lognormal(glass.lognormal_shift_hilbert2011(z)) for z in REDSHIFTS]
    with np.errstate(all="ignore"):  # where the spectra have faded, no Gaussian field gives them
        solved = glass.solve_gaussian_spectra(kinds, power)
        return kinds, list(np.nan_to_num(glass.regularized_spectra(solved, method="clip")))


def shear_maps(sky, rng):
    """One sky's shear (bins by 2 by pixels), and its own E spectra (bins by bins by `ELL`)."""
    maps, modes = [], []
    for kappa in glass.generate(*_fields_and_spectra(sky), NSIDE, rng=rng):
        e = ducc0.sht.adjoint_synthesis(map=kappa[None] * PIXEL, spin=0, lmax=LMAX, **RINGS)[0]
        e *= ALM_ELL >= 2
        maps.append(ducc0.sht.synthesis(alm=np.array([e, 0 * e]), spin=2, lmax=LMAX, **RINGS))
        modes.append(e)
    power = np.empty(spectra().shape)
    for a, b in zip(*np.triu_indices(len(modes))):
        power[a, b] = power[b, a] = healpy.alm2cl(modes[a], modes[b])
    return np.array(maps), power


def simulate(footprints, skies, size, seed):
    """Measure `size` skies of each kind through each footprint.

    Returns, by (footprint's name, sky), the products of signal with signal, signal with noise and
    noise with noise: size by 3 by scales by bins by bins. The noise has unit power, so any signal
    amplitude and noise level can be made of them. Also returns each kind's mean spectra.
    """
    products, mean = {(name, sky): [] for name in footprints for sky in skies}, {}
    for i in range(size):
        rng = np.random.default_rng([seed, i])
        noise = rng.standard_normal((len(REDSHIFTS), 2, len(LON))) / np.sqrt(PIXEL)
        signals = {}
        for sky in skies:
            signals[sky], power = shear_maps(sky, rng)
            mean[sky] = mean.get(sky, 0) + power / size
        for name, footprint in footprints.items():
            n = footprint.harmonics(noise)
            of_noise = footprint.measured(n, n)
            for sky in skies:
                s = footprint.harmonics(signals[sky])
                terms = footprint.measured(s, s), footprint.measured(s, n), of_noise
                products[name, sky].append(np.array(terms, dtype=np.float32))
    return {key: np.array(x) for key, x in products.items()}, mean
