"""pyccl as an independent Limber code, fed with the same P(k) as ours."""

import camb
import numpy as np
import pyccl as ccl
from scipy.special import erf

from cobaya_copula_wl.physics.model import Model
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
