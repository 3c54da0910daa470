"""pyccl as an independent Limber code, fed with the same P(k) as ours."""

import functools

import camb
import camb.correlations
import numpy as np
import pyccl as ccl
from scipy.fft import fht
from scipy.interpolate import CubicSpline
from scipy.special import erf, jv

from cobaya_copula_wl.physics.model import Model
from cobaya_copula_wl.physics.one_loop import one_loop_terms
from cobaya_copula_wl.physics.sight import Cosmology
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.physics.systematics import alignments, photo_z
from cobaya_copula_wl.physics.systematics.stages import Effect
from cobaya_copula_wl.physics.tracers import Tracer


def random_cosmology(rng, curved):
    return {
        "H0": rng.uniform(60, 80),
        "ombh2": rng.uniform(0.02, 0.025),
        "omch2": rng.uniform(0.08, 0.2),
        "As": rng.uniform(1.2e-9, 3e-9),
        "ns": rng.uniform(0.9, 1.05),
        "w": rng.uniform(-1.4, -0.7),
        "wa": rng.uniform(-0.5, 0.3),
        "mnu": rng.uniform(0.06, 0.3),
        "omk": curved * rng.uniform(0.03, 0.1),
    }


def tomographic_sources(n_bins):
    """Equally filled photo-z bins of a Smail distribution, with a scatter of 0.04 (1 + z)."""
    z = np.linspace(0, 3, 601)
    n = z**2 * np.exp(-((z / 0.6) ** 1.5))
    edges = np.interp(np.linspace(0, 1, n_bins + 1), n.cumsum() / n.sum(), z)
    below = erf((edges[:, None] - z) / (np.sqrt(2) * 0.04 * (1 + z)))
    return Sources(z, n * np.diff(below, axis=0))


class Universe:
    """One CAMB run, offered to our code and to pyccl."""

    def __init__(self, params, z_max=4.0, k_max=20):
        a = np.linspace(1 / (1 + z_max), 1, 60)
        self.results = camb.get_results(
            camb.set_params(
                **params,
                dark_energy_model="ppf",
                halofit_version="takahashi",
                redshifts=1 / a - 1,
                kmax=k_max,
                WantCls=False,
                NonLinear="NonLinear_pk",
            )
        )
        self.k, _, power = self.results.get_nonlinear_matter_power_spectrum(
            hubble_units=False, k_hunit=False
        )
        *_, linear = self.results.get_linear_matter_power_spectrum(
            hubble_units=False, k_hunit=False
        )
        self.linear = linear[0]
        h = params["H0"] / 100
        # pyccl computes its own distances and growth from the parameters.
        self.ccl = ccl.Cosmology(
            Omega_c=params["omch2"] / h**2,
            Omega_b=params["ombh2"] / h**2,
            Omega_k=params["omk"],
            h=h,
            A_s=params["As"],
            n_s=params["ns"],
            w0=params["w"],
            wa=params["wa"],
            m_nu=params["mnu"],
            mass_split="single",
            extra_parameters={"camb": {"AccuracyTarget": camb.config.AccuracyTarget}},
        )
        self.a = a
        self.pk2d = self._table(power[::-1])

    def _table(self, power):
        return ccl.Pk2D(
            a_arr=self.a, lk_arr=np.log(self.k), pk_arr=np.log(power), extrap_order_hik=1
        )

    def _chi_over_f(self, a):
        a = np.minimum(a, 1 - 1e-6)
        return self.ccl.comoving_radial_distance(a) / self.ccl.comoving_angular_distance(a)

    def ours(self, model):
        results, z, a = self.results, model.grids.z_distance, 1 / (1 + model.grids.z_power)
        return Cosmology(
            hubble=results.Params.H0,
            omega_m=results.Params.omegam,
            chi=results.comoving_radial_distance(z),
            f_last=results.angular_diameter_distance(z[-1]) * (1 + z[-1]),
            k=self.k,
            power=self.pk2d(self.k, a, self.ccl),
            amplitude=self.ccl.growth_factor(a),
            one_loop=one_loop_terms(self.k, self.linear) if model.needs else None,
        )

    def predict(self, sources, rows, windows, params=None, systematics=()):
        """Our prediction, under those of our systematics that `params` names."""
        field = "convergence" if sources.n is None else "shear"
        ours = [alignments.NonlinearAlignments(0.62), photo_z.Shifts(), *systematics]
        effects = [Effect(systematic, "", sources.n_bins) for systematic in ours]
        model = Model(Tracer("source", field, sources), rows, windows, effects)
        return model.predict(model.universe(self.ours(model)), params or {})

    def spectra(self, sources, ell, a_ia=0.0, eta_ia=0.0):
        """pyccl's C_ell, in the order of `np.triu_indices`.

        In curved space pyccl takes k = (ell + 1/2) / chi where Limber's integral has f_K, and its
        source-plane and alignment kernels differ from its shear kernel by one power of chi / f_K.
        So it gets a P(k) and an alignment amplitude that undo these. Flat space is untouched.
        """
        stretch = self._chi_over_f(self.a)
        power = np.array([self.pk2d(self.k * s, a, self.ccl) for s, a in zip(stretch, self.a)])
        z = sources.z
        if sources.n is None:
            power /= stretch[:, None] ** 2
            tracers = [ccl.CMBLensingTracer(self.ccl, z_source=z_s, n_samples=1000) for z_s in z]
        else:
            amplitude = a_ia * ((1 + z) / 1.62) ** eta_ia * self._chi_over_f(1 / (1 + z))
            bias = (z, amplitude) if a_ia else None
            tracers = [
                ccl.WeakLensingTracer(self.ccl, dndz=(z, n), ia_bias=bias) for n in sources.n
            ]
        table = self._table(power)
        return np.array(
            [
                ccl.angular_cl(self.ccl, tracers[a], tracers[b], ell, p_of_k_a=table)
                for a, b in zip(*np.triu_indices(len(tracers)))
            ]
        )

    def correlations(self, sources, theta, sky, A_IA=0, eta_IA=0, A2_IA=0, eta2_IA=0, bias_TA=0):
        """xi+ and xi- of pyccl's spectra with TATT: 2 by pairs by `theta` (arcminutes)."""
        cosmo, z, pt = self.ccl, np.linspace(0, 4, 200), ccl.nl_pt
        a1, a2 = (a * ((1 + z) / 1.62) ** eta for a, eta in ((A_IA, eta_IA), (A2_IA, eta2_IA)))
        c1, c_delta, c2 = pt.translate_IA_norm(
            cosmo, z=z, a1=a1, a1delta=bias_TA * a1, a2=a2, Om_m2_for_c2=False
        )
        shapes = pt.PTIntrinsicAlignmentTracer(c1=(z, c1), c2=(z, c2), cdelta=(z, c_delta))
        mixed = self._loops.get_biased_pk2d(shapes, tracer2=pt.PTMatterTracer())
        e, b = (self._loops.get_biased_pk2d(shapes, return_ia_bb=x) for x in (False, True))
        unit = {"has_shear": False, "ia_bias": (z, np.ones(len(z))), "use_A_ia": False}
        lensed, aligned = (
            [ccl.WeakLensingTracer(cosmo, dndz=(sources.z, n), **options) for n in sources.n]
            for options in ({}, unit)
        )
        ell = np.geomspace(1, 2e6, 130)

        def spectrum(first, second, power):
            return ccl.angular_cl(cosmo, first, second, ell, p_of_k_a=power)

        xi = []
        for i, j in zip(*np.triu_indices(sources.n_bins)):
            ee, bb = spectrum(lensed[i], lensed[j], self.pk2d), 0
            if A_IA or A2_IA:
                ee += spectrum(lensed[i], aligned[j], mixed) + spectrum(
                    aligned[i], lensed[j], mixed
                )
                ee += spectrum(aligned[i], aligned[j], e)
                bb = spectrum(aligned[i], aligned[j], b)
            xi.append([_transform(ell, ee + s * bb, theta, s, sky) for s in (1, -1)])
        return np.swapaxes(xi, 0, 1)

    @functools.cached_property
    def _loops(self):
        """pyccl's own use of FAST-PT, on our linear and nonlinear spectra."""
        growth = self.ccl.growth_factor(self.a)
        tables = {"linear": growth[:, None] ** 2 * self.linear, "nonlin": self.pk2d(self.k, self.a)}
        parameters = ("Omega_c", "Omega_b", "h", "n_s", "A_s", "w0", "wa", "m_nu")
        cosmo = ccl.CosmologyCalculator(
            **{name: self.ccl[name] for name in parameters},
            **{
                f"pk_{name}": {"a": self.a, "k": self.k, "delta_matter:delta_matter": table}
                for name, table in tables.items()
            },
        )
        return ccl.nl_pt.EulerianPTCalculator(
            with_IA=True, cosmo=cosmo, log10k_min=-4, log10k_max=2, a_arr=self.a
        )


def _transform(ell, spectrum, theta, sign, sky):
    """xi+ or xi-, by SciPy's FFTLog. On the curved sky CAMB's sum takes over at low multipoles.

    pyccl's own `correlation` rings by 3% in xi-, and has no curved sky for shear.
    """
    spline, angle, order = (
        CubicSpline(np.log(ell), ell * spectrum),
        np.radians(theta / 60),
        2 - 2 * sign,
    )
    ln_ell, step = np.linspace(-12, 24, 4096, retstep=True)
    inside = ln_ell.clip(*np.log(ell[[0, -1]]))
    weighted = spline(inside) * np.exp(-((np.exp(ln_ell) / (0.3 * ell[-1])) ** 2))
    ln_theta = -ln_ell[::-1]
    flat = fht(weighted, step, order) / (2 * np.pi * np.exp(ln_theta))
    xi = CubicSpline(ln_theta, flat)(np.log(angle))
    if sky == "flat":
        return xi

    def low(x):
        return spline(np.log(x)) / x * np.exp(-((x / 1000) ** 2))

    whole, x = np.arange(4000), np.arange(1, 4000, 0.25)
    table = np.zeros((len(whole), 4))
    table[2:, 1] = low(whole[2:]) * whole[2:] * (whole[2:] + 1) / (2 * np.pi)
    curved = camb.correlations.cl2corr(table, np.cos(angle))[:, 1 if sign > 0 else 2]
    return xi + curved - np.trapezoid(x * low(x) * jv(order, np.outer(angle, x)), x) / (2 * np.pi)
