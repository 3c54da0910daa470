"""Other pipelines' predictions for the published surveys, and ours at the same points.

The stored files are one step each of CosmoSIS, of KiDS's pipeline KCAP, and of Cobaya's own DES
likelihood. All but the last also hold the P(k) that the prediction was made from.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from cobaya.model import get_model
from cobaya.theory import Theory
from helpers import GAUSSIAN, shipped_input
from scipy.integrate import cumulative_simpson
from scipy.interpolate import CubicSpline

from cobaya_copula_wl import load_survey
from cobaya_copula_wl.physics.sources import Sources

STAND_IN = "des_y3_maglim_fake_covariance.fits.gz"
IA = "intrinsic_alignment_parameters/"
COSMOLOGY = "cosmological_parameters/"
# The means of KiDS-1000's priors on its uncorrelated shifts. Our modes are measured from them.
KIDS_MEANS = (0, -0.181, -1.110, -1.395, 1.265)


@dataclass(frozen=True)
class Reference:
    """One stored prediction, and the likelihood and parameters that should give it again."""

    block: dict  # the options of our likelihood
    nuisance: dict  # without the prefix; any other that is sampled is zero
    cosmology: dict  # CAMB's parameters
    extra_args: dict
    vector: np.ndarray  # their prediction
    chi2: float | None  # of the data, if they state it for just these rows
    tables: Mapping | None  # their P(k) and distances


class StoredTheory(Theory):
    """Serves another pipeline's tables, in place of a Boltzmann code."""

    tables: object = None
    input_params = ("H0",)  # unused, but Cobaya refuses a theory that has no parameter

    def initialize(self):
        self._h = float(self.tables[COSMOLOGY + "h0"])

    def must_provide(self, **requests):
        if "Pk_grid" in requests:
            self._z = np.array(requests["Pk_grid"]["z"])

    def get_Pk_grid(self, nonlinear=True):
        name = "matter_power_nl/" if nonlinear else "matter_power_lin/"
        power = self._at(self._z, self.tables[name + "z"], self.tables[name + "p_k"])
        return self.tables[name + "k_h"] * self._h, self._z, power / self._h**3

    def get_sigma8_z(self, z):
        if "growth_parameters/sigma_8" in self.tables:
            return self._at(z, *(self.tables[f"growth_parameters/{x}"] for x in ("z", "sigma_8")))
        # KCAP stored no linear theory. Its own alignments take the growth from the lowest k.
        lowest_k = self.tables["matter_power_nl/p_k"][:, 0]
        return np.sqrt(self._at(z, self.tables["matter_power_nl/z"], lowest_k))

    @staticmethod
    def _at(z, z_table, table):
        """Past the table's end, where there are next to no sources, as a power of 1 + z."""
        x, spline = np.log1p(z), CubicSpline(np.log1p(z_table), np.log(table))
        inside = np.minimum(x, spline.x[-1])
        return np.exp(spline(inside) + (spline(inside, 1).T * (x - inside)).T)

    def get_comoving_radial_distance(self, z):
        if "distances/d_m" in self.tables:
            z_table, chi = self.tables["distances/z"], self.tables["distances/d_m"]
        else:  # KCAP stored none. Radiation would change them by 1e-4.
            z_table, omega_m = np.linspace(0, 8, 801), self.tables[COSMOLOGY + "omega_m"]
            hubble = 100 * self._h * np.sqrt(omega_m * (1 + z_table) ** 3 + 1 - omega_m)
            chi = cumulative_simpson(299792.458 / hubble, x=z_table, initial=0)
        return CubicSpline(np.log1p(z_table), chi)(np.log1p(z))

    def get_angular_diameter_distance(self, z):
        return self.get_comoving_radial_distance(z) / np.add(1, z)

    def get_Hubble(self, z):
        return [100 * self._h]

    def get_Omega_b(self, z):
        return [float(self.tables[COSMOLOGY + "omega_b"])]

    def get_Omega_cdm(self, z):
        return [float(self.tables[COSMOLOGY + "omega_c"])]

    def get_Omega_nu_massive(self, z):
        return [float(self.tables[COSMOLOGY + "omega_nu"])]


def _cosmology(tables, **others):
    names = {"H0": "hubble", "ombh2": "ombh2", "omch2": "omch2", "ns": "n_s", "mnu": "mnu"}
    names |= {"As": "a_s", "nnu": "n_eff"}
    return {ours: float(tables[COSMOLOGY + theirs]) for ours, theirs in names.items()} | others


def _extra_args(name):
    """As the shipped input has them, so that those are tested too."""
    return shipped_input(name)["theory"]["camb"]["extra_args"]


def _per_bin(tables, ours, theirs, bins=4):
    return {f"{ours}_{i}": float(tables[f"{theirs}{i}"]) for i in range(1, bins + 1)}


def _des_nuisance(tables, shifts="wl_photoz_errors"):
    calibration = _per_bin(tables, "m", "shear_calibration_parameters/m")
    return calibration | _per_bin(tables, "dz", f"{shifts}/bias_")


def by_pair(tables, section, bins):
    """The pairs 11, 12, ..., 22, ... by scales."""
    return np.array(
        [tables[f"{section}/bin_{b + 1}_{a + 1}"] for a, b in zip(*np.triu_indices(bins))]
    )


def _kcap_cosmology(tables):
    baryons = {"HMCode_A_baryon": "a", "HMCode_eta_baryon": "eta0"}
    return _cosmology(
        tables, **{name: float(tables[f"halo_model_parameters/{x}"]) for name, x in baryons.items()}
    )


def cosmosis_des_y1(folder, packages):
    tables = dict(np.load(folder / "cosmosis_des_y1.npz"))
    # CosmoSIS has xi+ and then xi-. The SACC file has xi- first.
    plus, minus = np.split(tables["data_vector/2pt_theory"][:227], [167])
    return Reference(
        {"survey": "des_y1_shear"},
        _des_nuisance(tables),
        _cosmology(tables),
        _extra_args("des_y1_shear") | {"num_massive_neutrinos": 1},
        np.r_[minus, plus],
        None,
        tables,
    )


def cobaya_des_y1(folder, packages):
    stored = np.load(folder / "cobaya_des_y1.npz")
    values = dict(zip(stored["names"].tolist(), stored["values"].tolist()))
    nuisance = _per_bin(values, "m", "DES_m") | _per_bin(values, "dz", "DES_DzS")
    return Reference(
        {"survey": "des_y1_shear"},
        nuisance | {"A_IA": values["DES_AIA"], "eta_IA": values["DES_alphaIA"]},
        {name: x for name, x in values.items() if not name.startswith("DES_")},
        {"halofit_version": "mead2016"},
        stored["theory"][-227:],
        None,
        None,
    )


def cosmosis_des_y3_joint(folder, packages):
    tables = dict(np.load(folder / "cosmosis_des_y3_kids1000.npz"))
    return Reference(
        {"survey": "des_y3_joint"},
        _des_nuisance(tables, "wl_photoz_errors_des"),
        _cosmology(tables, HMCode_logT_AGN=float(tables["halo_model_parameters/logt_agn"])),
        _extra_args("des_y3_joint"),
        tables["data_vector/2pt_theory"],
        float(tables["data_vector/2pt_chi2"]),
        tables,
    )


def cosmosis_kids1000_joint(folder, packages):
    des = cosmosis_des_y3_joint(folder, packages)
    return replace(
        des,
        block={"survey": "kids1000_joint"},
        nuisance={},
        extra_args=_extra_args("kids1000_joint"),
        vector=by_pair(des.tables, "cosebis", 5).ravel(),
        chi2=float(des.tables["data_vector/cosebis_chi2"]),
    )


def cosmosis_kids_legacy(folder, packages):
    """At the means of the nuisance priors, which the built-in survey brings itself."""
    tables = dict(np.load(folder / "cosmosis_kids_legacy.npz"))
    return Reference(
        {"survey": "kids_legacy"},
        {},
        _cosmology(tables, HMCode_logT_AGN=float(tables["halo_model_parameters/logt_agn"])),
        _extra_args("kids_legacy"),
        by_pair(tables, "cosebis", 6).ravel(),
        float(tables["data_vector/cosebis_chi2"]),
        tables,
    )


def cosmosis_des_y3_tatt(folder, packages):
    """The shipped input's block, on a file with DES Y3's values and a stand-in covariance."""
    tables = dict(np.load(folder / "cosmosis_des_y3_maglim.npz"))
    names = {"A_IA": "a1", "eta_IA": "alpha1", "A2_IA": "a2", "eta2_IA": "alpha2"}
    names["bias_TA"] = "bias_ta"
    return Reference(
        shipped_input("des_y3_shear")["likelihood"][GAUSSIAN] | {"survey": str(folder / STAND_IN)},
        _des_nuisance(tables) | {name: float(tables[IA + x]) for name, x in names.items()},
        _cosmology(tables),
        _extra_args("des_y3_shear"),
        tables["data_vector/2pt_theory"][:227],
        None,
        tables,
    )


def kcap_kids1000_xipm(folder, packages):
    tables = dict(np.load(folder / "kcap_kids1000_xipm.npz"))
    modes = _per_bin(tables, "dz_mode", "nofz_shifts/uncorr_bias_", 5)
    modes = {name: x - mean for (name, x), mean in zip(modes.items(), KIDS_MEANS)}
    plus, minus = (by_pair(tables, f"shear_xi_{x}_binned", 5) for x in ("plus", "minus"))
    return Reference(
        {"survey": "kids1000_xipm"},
        modes | {"A_IA": float(tables[IA + "a"])},
        _kcap_cosmology(tables),
        _extra_args("kids1000_xipm"),
        np.r_[plus.ravel(), minus[:, 3:].ravel()],  # three bins lie below 4 arcminutes
        264.81,
        tables,
    )


def kcap_kids1000_cosebis(folder, packages):
    """This run had an n(z) of its own, which is stored with its shifts made."""
    tables = dict(np.load(folder / "kcap_kids1000_cosebis.npz"))
    n = np.array([tables[f"nz_source/bin_{i}"] for i in range(1, 6)])
    survey = load_survey("kids1000_cosebis", packages)
    return Reference(
        {"survey": replace(survey, sources=Sources(tables["nz_source/z"], n))},
        {"A_IA": float(tables[IA + "a"])},
        _kcap_cosmology(tables),
        _extra_args("kids1000_cosebis") | {"num_massive_neutrinos": 0},
        by_pair(tables, "cosebis", 5).ravel(),
        94.79,
        tables,
    )


REFERENCES = {
    load.__name__: load
    for load in (
        *(cosmosis_des_y1, cobaya_des_y1, cosmosis_des_y3_joint, cosmosis_kids1000_joint),
        *(cosmosis_kids_legacy, cosmosis_des_y3_tatt, kcap_kids1000_xipm, kcap_kids1000_cosebis),
    )
}


def likelihood_at(reference, packages, own_camb):
    """Our likelihood, evaluated at the reference's point with our CAMB or with their tables."""
    params = {f"wl_{name}": x for name, x in reference.nuisance.items()}
    if own_camb:
        theory = {"camb": {"extra_args": reference.extra_args}}
        params |= reference.cosmology
    else:
        theory = {"stored": {"external": StoredTheory, "tables": reference.tables}}
        params["H0"] = reference.cosmology["H0"]
    info = {"theory": theory, "likelihood": {GAUSSIAN: reference.block}, "params": params}
    model = get_model(info, debug=40, stop_at_error=True, packages_path=packages)
    model.loglikes(np.zeros(model.prior.d()))
    return model.likelihood[GAUSSIAN]


def chi2_of(difference, like):
    """Of a difference between two data vectors, with the covariance of `like`'s survey."""
    return difference @ np.linalg.solve(like.survey.kept_covariance, difference)
