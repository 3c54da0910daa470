"""A model covariance: the Gaussian term of band powers, and the one-halo and super-sample terms.

Pairs of source bins run in the order of `np.triu_indices`, and a covariance is pairs by bands by
pairs by bands. It can fill the memory, so no function here makes a second array of its size.
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import import_extra
from .sight import SPEED_OF_LIGHT
from .sources import Sources
from .splines import spline_matrix
from .windows import Windows

FULL_SKY_DEG2 = 4 * np.pi * (180 / np.pi) ** 2

# The halo model's table: scale factors, and wavenumbers from 1e-4 to 1e3 / Mpc. With the steps
# along the line of sight, they match pyccl's own projection to 3%.
_SCALE_FACTORS, _LN_K = 24, np.linspace(np.log(1e-4), np.log(1e3), 160)
_DISTANCE_STEPS = 200
# A table of n(z) is summed as this many source planes.
_REDSHIFTS = 1000
# The terms are smooth in ell. For more bands than this they are interpolated between as many.
_MOST_MULTIPOLES = 128
# Bands at a time, which bounds the temporary arrays when there are very many.
_STRIP = 256


def gaussian_covariance(total: Array, modes: Array) -> Array:
    """(T_ac T_bd + T_ad T_bc) / modes, for `total` (pairs by bands; signal plus noise)."""
    covariance = np.zeros((*total.shape, *total.shape))
    add_gaussian_covariance(covariance, total, modes)
    return covariance


def add_gaussian_covariance(covariance: Array, total: Array, modes: Array) -> None:
    """Add `gaussian_covariance(total, modes)` to `covariance`, in place."""
    n_bins = int(np.sqrt(2 * len(total)))
    a, b = np.triu_indices(n_bins)
    t = np.empty((n_bins, n_bins))
    for band, count in enumerate(modes):
        t[a, b] = t[b, a] = total[:, band]
        covariance[:, band, :, band] += (t[a][:, a] * t[b][:, b] + t[a][:, b] * t[b][:, a]) / count


def halo_model_covariance(cosmo: Any, sources: Sources, ell: Array, area_deg2: float) -> Array:
    """The one-halo trispectrum and super-sample terms, at the rising multipoles `ell`.

    `cosmo` is a `pyccl.Cosmology`. Haloes follow Sheth & Tormen, with NFW profiles and Duffy's
    concentrations. The footprint is a disc of `area_deg2`, and the sky is taken as flat.
    """
    nodes, to_bands = _nodes(ell)
    pairs, four_point = _integrand(cosmo, sources, nodes, area_deg2)
    covariance = np.empty((len(pairs), len(ell), len(pairs), len(ell)))
    for pair, rows in zip(pairs, covariance):
        at_nodes = np.tensordot(pair * pairs, four_point, 1)
        for start in range(0, len(ell), _STRIP):
            strip = slice(start, start + _STRIP)
            rows[strip] = (to_bands[strip] @ at_nodes @ to_bands.T).transpose(1, 0, 2)
    return covariance


def windowed_halo_covariance(
    cosmo: Any, sources: Sources, windows: Windows, area_deg2: float
) -> Array:
    """As `halo_model_covariance`, for any statistic: `windows` has a row for each scale.

    Both terms are smooth in each multipole, so the windows of the signal serve for them too.
    """
    nodes, to_ell = _nodes(windows.ell)
    pairs, four_point = _integrand(cosmo, sources, nodes, area_deg2)
    to_scales = windows.weights @ to_ell
    four_point = to_scales @ four_point @ to_scales.T
    covariance = np.empty((len(pairs), len(to_scales), len(pairs), len(to_scales)))
    for pair, rows in zip(pairs, covariance):
        rows[:] = np.tensordot(pair * pairs, four_point, 1).transpose(1, 0, 2)
    return covariance


def _nodes(ell: Array) -> tuple[Array, Array]:
    """The multipoles at which to compute the terms, and the matrix from those to `ell`."""
    if len(ell) <= _MOST_MULTIPOLES:
        return ell, np.eye(len(ell))
    nodes = np.geomspace(ell[0], ell[-1], _MOST_MULTIPOLES)
    return nodes, spline_matrix(np.log(nodes), np.log(ell))


def _integrand(cosmo: Any, sources: Sources, ell: Array, area_deg2: float) -> tuple[Array, Array]:
    """The factors of each pair (pairs by steps in distance), and of matter (steps by ell by ell).

    An entry of the covariance is the sum over steps of two of the first times one of the second.
    """
    ccl = import_extra("pyccl", "covariance")
    a_min = 1 / (1 + sources.z_max)
    # Steps crowd towards the observer, where both terms are steep.
    edges = cosmo.comoving_radial_distance(a_min) * np.linspace(0, 1, _DISTANCE_STEPS + 1) ** 2
    chi = (edges[1:] + edges[:-1]) / 2
    a = cosmo.scale_factor_of_chi(chi)
    transverse = cosmo.comoving_angular_distance(a)

    one_halo, response = _trispectra(ccl, cosmo, a_min)
    sky_fraction = min(area_deg2 / FULL_SKY_DEG2, 1)  # 41,253 is a little more than all of it
    background = ccl.sigma2_B_disc(cosmo, a_arr=a, fsky=sky_fraction)
    four_point = np.empty((len(a), len(ell), len(ell)))
    for step, (a_i, f, variance) in enumerate(zip(a, transverse, background)):
        k = (ell + 0.5) / f
        four_point[step] = one_halo(k, a_i) / (4 * np.pi * sky_fraction * f**2)
        four_point[step] += response(k, a_i) * variance

    kernels = _kernels(cosmo, sources, chi, a)
    first, second = np.triu_indices(len(kernels))
    return kernels[first] * kernels[second] * np.sqrt(np.diff(edges)), four_point


def _trispectra(ccl: Any, cosmo: Any, a_min: float) -> tuple[Any, Any]:
    """The one-halo term, and the product of two responses to a mode larger than the survey."""
    mass = ccl.halos.MassDef200m
    haloes = ccl.halos.HMCalculator(
        mass_function=ccl.halos.MassFuncSheth99(mass_def=mass, mass_def_strict=False),
        halo_bias=ccl.halos.HaloBiasSheth99(mass_def=mass, mass_def_strict=False),
        mass_def=mass,
    )
    concentration = ccl.halos.ConcentrationDuffy08(mass_def=mass)
    profile = ccl.halos.HaloProfileNFW(mass_def=mass, concentration=concentration)
    grid = {"a_arr": np.linspace(a_min, 1, _SCALE_FACTORS), "lk_arr": _LN_K}
    return (
        ccl.halos.halomod_Tk3D_1h(cosmo, haloes, profile, use_log=True, **grid),
        ccl.halos.halomod_Tk3D_SSC(cosmo, haloes, profile, **grid),
    )


def _kernels(cosmo: Any, sources: Sources, chi: Array, a: Array) -> Array:
    """The lensing kernels over the transverse distance, in Mpc^-2: bins by `chi` (at `a`).

    pyccl's own mix radial and transverse distances in curved space.
    """
    z, weights = sources.z, np.eye(sources.n_bins)
    if sources.n is not None:
        edges = np.linspace(sources.z[0], sources.z_max, _REDSHIFTS + 1)
        z = (edges[1:] + edges[:-1]) / 2
        weights = sources.density(z)
        weights /= weights.sum(axis=1, keepdims=True)
    hubble = 100 * cosmo["h"] / SPEED_OF_LIGHT
    root_k = hubble * np.sqrt(complex(-cosmo["Omega_k"]))

    def transverse(radial: Array) -> Array:
        return radial * np.sinc(root_k * radial / np.pi).real

    behind = cosmo.comoving_radial_distance(1 / (1 + z))[:, None]
    efficiency = transverse(np.maximum(behind - chi, 0)) / transverse(behind)
    return 1.5 * cosmo["Omega_m"] * hubble**2 / a * (weights @ efficiency)
