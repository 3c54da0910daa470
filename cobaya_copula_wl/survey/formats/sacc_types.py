"""SACC's data types: which statistic each is, and which of a file's points are read."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...physics.tracers import Field
from .data_sets import DESCRIPTIONS, DataSet, choose
from .labels import listed

DATA_TYPES = {
    "cl": "galaxy_shear_cl_ee",
    "xi_plus": "galaxy_shear_xi_plus",
    "xi_minus": "galaxy_shear_xi_minus",
    "cosebis": "galaxy_shear_cosebi_ee",
}
CONVERGENCE = "galaxy_convergence_cl"

_NOT_MODELLED = {
    "galaxy_shearDensity_xi_t": "gamma_t",
    "galaxy_density_xi": "w",
    "galaxy_shearDensity_cl_e": "cl_galaxy_shear",
    "galaxy_density_cl": "cl_galaxies",
    "cmbGalaxy_convergenceShear_cl_e": "cl_cmb_shear",
    "cmbGalaxy_convergenceDensity_cl": "cl_cmb_galaxies",
}
_STATISTICS = {name: statistic for statistic, name in DATA_TYPES.items()} | _NOT_MODELLED
# Types that name only the spins. Galaxies with an n(z) have no E mode but their shear, so sacc's
# default quantity will do there. With spin 0 it could as well mean their clustering.
_SHEAR = ("galaxy_shear", "cosmic_shear", "generic")
_GENERIC_TYPES = {
    "cl_ee": (DATA_TYPES["cl"], _SHEAR),
    "xi_plus_re": (DATA_TYPES["xi_plus"], _SHEAR),
    "xi_minus_re": (DATA_TYPES["xi_minus"], _SHEAR),
    "cl_00": (CONVERGENCE, ("galaxy_convergence",)),
}


def chosen_points(file: Any, statistics: Any, path: Path) -> tuple[Array, Array, Field, set[str]]:
    """The indices of the points to read, the statistic of each, their field, and their tracers.

    Without `statistics`, a file that has spectra gives those alone. The tracers are the same for
    xi+ as for xi-, so that the bins are numbered alike.
    """
    types = [_standard_type(point, file.tracers) for point in file.data]
    has_shear_spectra = DATA_TYPES["cl"] in types
    known = _STATISTICS if has_shear_spectra else _STATISTICS | {CONVERGENCE: "cl"}
    statistic = np.array([known.get(name, "") for name in types])
    if not np.isin(statistic, list(DATA_TYPES)).any():
        raise InputError(_no_lensing(file))
    if file.covariance is None:
        raise InputError("it has no covariance")
    if statistics is None and "cl" in statistic:
        statistics = "cl"

    samples = _samples(file, statistic)
    uncertainties = [f"the tracer uncertainty {name}" for name in file.tracer_uncertainties]
    data_sets = _data_sets(file, statistic, samples)
    chosen = choose(data_sets, statistics, file.covariance.dense, path, uncertainties)
    _check_have_redshifts(file, statistic, {x.statistic for x in chosen})
    places = np.sort(np.concatenate([x.places for x in chosen]))
    is_shear = has_shear_spectra or "cl" not in statistic[places]
    tracers = set().union(*(samples[str(x.statistic)] for x in chosen))
    return places, statistic[places], "shear" if is_shear else "convergence", tracers


def _standard_type(point: Any, tracers: dict[str, Any]) -> str:
    """The standard name of a point's type. Nothing for lensing of tracers with no n(z)."""
    used: list[Any] = [tracers.get(name) for name in point.tracers]
    if point.data_type in _NOT_MODELLED:
        return point.data_type
    if len(used) != 2 or any(getattr(tracer, "nz", None) is None for tracer in used):
        return ""
    standard, quantities = _GENERIC_TYPES.get(point.data_type, ("", ()))
    is_generic = all((tracer.quantity or "generic") in quantities for tracer in used)
    return standard if is_generic else point.data_type


def _check_have_redshifts(file: Any, statistic: Array, chosen: set[str | None]) -> None:
    """Refuse xi+/- or COSEBIs of which only a part could be read."""
    wanted = {name for names in DESCRIPTIONS[1:] if chosen & set(names) for name in names}
    for i in np.flatnonzero(statistic == ""):
        if _STATISTICS.get((point := file.data[i]).data_type) in wanted:
            raise InputError(
                f"its {point.data_type} of {' and '.join(point.tracers)} needs an n(z) for each "
                "of those tracers"
            )


def _no_lensing(file: Any) -> str:
    others = dict.fromkeys(point.data_type for point in file.data)
    hint = ". If cl_00 is lensing, give its tracers the quantity galaxy_convergence."
    return (
        f"it has no {', '.join(DATA_TYPES.values())} or {CONVERGENCE} of tracers with an n(z), "
        f"only: {', '.join(others) or 'tracers'}{hint if 'cl_00' in others else ''}"
    )


def _samples(file: Any, statistic: Array) -> dict[str, set[str]]:
    """The names of the tracers of each statistic of shear."""
    samples = {}
    for names in DESCRIPTIONS:
        points = [file.data[i] for i in np.flatnonzero(np.isin(statistic, names))]
        for name in names:
            samples[name] = {tracer for point in points for tracer in point.tracers}
    return samples


def _data_sets(file: Any, statistic: Array, samples: dict[str, set[str]]) -> list[DataSet]:
    """One for each statistic, and one for each other data type."""
    places = defaultdict(list)
    for i, (point, own) in enumerate(zip(file.data, statistic.tolist())):
        places[own, "" if own else point.data_type].append(i)
    data_sets = []
    for (own, _), indices in places.items():
        name = " and ".join(dict.fromkeys(file.data[i].data_type for i in indices))
        # Statistics that share a tracer are of one sample.
        shared = [x for x in samples.values() if x & samples.get(own, set())]
        sample = listed(sorted(set().union(*shared)))
        data_sets.append(DataSet(name, own or None, np.array(indices), sample))
    return data_sets
