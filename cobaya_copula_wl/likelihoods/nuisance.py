"""The systematics of a lensing likelihood: which it offers, and which an input uses."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import yaml

from ..errors import InputError, check_known
from ..physics.model import Model
from ..physics.sources import MAX_SHIFT
from ..physics.systematics import alignments, baryons, photo_z, shear_bias
from ..physics.systematics.base import Parameter, Systematic
from ..physics.systematics.stages import Effect
from ..shipped import shipped
from ..survey.record import Survey

Ranges = Mapping[str, tuple[float, float]]

_log = logging.getLogger(__name__)


def published_priors(survey: str, prefix: str) -> dict[str, Any]:
    """The nuisance parameters that a real built-in survey brings as defaults."""
    params = yaml.safe_load(shipped(f"{survey}/priors.yaml").read_bytes())
    return {prefix + name: info for name, info in params.items()}


def built_in_systematics(survey: Survey) -> list[Systematic]:
    """All that can act on this survey, in the order in which they do."""
    offered: list[Systematic] = [alignments.BinAlignments()]
    if survey.halo_masses is not None:
        offered.append(alignments.MassAlignments(survey.halo_masses))
    offered += [
        alignments.NonlinearAlignments(survey.ia_pivot),
        alignments.TidalTorquing(survey.ia_pivot),
        shear_bias.Calibration(),
        shear_bias.BinCalibration(),
        baryons.NonlinearAmplitude(),
        photo_z.Shifts(),
        shear_bias.ConstantShear(),
    ]
    if survey.shift_modes is not None:
        offered.append(photo_z.ShiftModes(survey.shift_modes))
    if survey.sources.n is not None:
        offered.append(photo_z.Stretches())
    if survey.psf is not None:
        offered.append(shear_bias.PsfLeakage(survey.psf))
    return offered


class Nuisances:
    """Our systematics for a survey and then the user's `own`, under the names that `prefix` begins.

    `parameters` has every name that an input may give.
    """

    def __init__(self, survey: Survey, own: Sequence[Systematic], prefix: str) -> None:
        self._survey, self._prefix = survey, prefix
        n_bins = survey.sources.n_bins
        self._built_in = [Effect(x, prefix, n_bins) for x in built_in_systematics(survey)]
        self._own = [Effect(x, prefix, n_bins, is_users=True) for x in own]
        self.parameters: dict[str, Parameter] = {}
        for effect in self._built_in + self._own:
            for name, parameter in effect.parameters.items():
                if name in self.parameters or name == f"{prefix}chi2":
                    raise InputError(f"{effect} has a parameter {name}, but that name is taken")
                self.parameters[name] = parameter

    def in_use(self, given: Collection[str], fixed: Mapping[str, float]) -> list[Effect]:
        """All the user's own, and those of ours that have a parameter which may be not neutral."""
        moved = {name for name in given if fixed.get(name) != self.parameters[name].neutral}
        return [x for x in self._built_in if not moved.isdisjoint(x.parameters)] + self._own

    def labels(self, sampled: Iterable[str]) -> dict[str, str]:
        """The LaTeX of those that are ours. It names a prefix other than the usual one."""
        survey = "".join(filter(str.isalnum, self._prefix))
        mark = "" if survey in ("", "wl") else rf"\;(\mathrm{{{survey}}})"
        ours = {name: self.parameters[name].label for name in sampled if name in self.parameters}
        return {name: label + mark for name, label in ours.items() if label}

    def check_names(self, unclaimed: Iterable[str]) -> None:
        """Refuse a parameter that has our prefix, and that nothing in the model uses."""
        if self._prefix:
            ours = [name for name in unclaimed if name.startswith(self._prefix)]
            check_known(ours, self.parameters, "nuisance parameter")

    def check_ranges(self, ranges: Ranges, model: Model) -> None:
        """Refuse at start-up what would have no effect, or cut into the posterior unseen.

        `ranges` has the lowest and highest value of each of our parameters that the input gives.
        """
        for name, (low, high) in ranges.items():
            least, most = self.parameters[name].limits
            if low < least or high > most:
                raise InputError(f"{name} must stay between {least:g} and {most:g}")
        if any(ranges.get(c := f"{self._prefix}c", ())) and not self._survey.rows.is_xi_plus.any():
            raise InputError(f"{c} has no effect: it acts on xi_plus alone, which the survey lacks")
        self._check_alignments(ranges, model)
        self._check_shift_modes(ranges)

    def _numbered(self, name: str, count: int) -> list[str]:
        return [f"{self._prefix}{name}_{i + 1}" for i in range(count)]

    def _check_alignments(self, ranges: Ranges, model: Model) -> None:
        a1, a2, mass, eta1, eta2, bias = (
            self._prefix + name
            for name in ("A_IA", "A2_IA", "IA_mass", "eta_IA", "eta2_IA", "bias_TA")
        )
        tidal = [a1, mass, *self._numbered("A_IA", self._survey.sources.n_bins)]
        for name in (*tidal, a2, eta1, eta2):
            if any(ranges.get(name, ())):
                model.check_alignments(name)
        by_mass = [name for name in ranges if name.startswith(f"{mass}_") and any(ranges[name])]
        if by_mass and mass not in ranges:
            raise InputError(f"{by_mass[0]} has no effect without `{mass}: 1`")
        others = [name for name in tidal if name in ranges and name != mass]
        if others and any(ranges.get(mass, ())):
            _log.warning(
                "%s is added to the mass-dependent alignments. To replace them, set `%s: 0`.",
                *(others[0], mass),
            )
        if any(effect.systematic.stage == "kernels" for effect in self._own):
            return  # it may set an amplitude
        for name, amplitudes in ((eta1, tidal), (bias, tidal), (eta2, [a2])):
            if any(ranges.get(name, ())) and ranges.keys().isdisjoint(amplitudes):
                raise InputError(f"{name} has no effect without {amplitudes[0]}")

    def _check_shift_modes(self, ranges: Ranges) -> None:
        if (modes := self._survey.shift_modes) is None:
            return
        names = self._numbered("dz_mode", modes.shape[1])
        own, sizes = (
            [max(map(abs, ranges.get(name, (0,)))) for name in group]
            for group in (self._numbered("dz", len(modes)), names)
        )
        # The modes are independent, so they do not all reach their ends together.
        shifts = np.hypot(own, np.linalg.norm(modes * sizes, axis=1))
        if shifts.max() > MAX_SHIFT:
            raise InputError(
                f"{', '.join(names)} can shift bin {shifts.argmax() + 1} by "
                f"{shifts.max():.2g}, and the limit is {MAX_SHIFT}. Narrow their priors."
            )
