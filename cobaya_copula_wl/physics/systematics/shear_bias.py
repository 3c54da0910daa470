"""Errors in the measured shapes: multiplicative, additive, and from the PSF."""

import numpy as np

from ...arrays import Array
from ..kernels import Kernels
from .base import Data, Parameter, Systematic


class BinCalibration(Systematic):
    """The shear of each bin is 1 + m times the true one."""

    stage = "kernels"
    parameters = {"m": Parameter(label="m_{#}", per_bin=True)}

    def apply(self, kernels: Kernels, m: Array) -> Kernels:
        return kernels.replace(calibration=kernels.calibration * (1 + m[:, None]))


class Calibration(Systematic):
    """The same factor 1 + m for all bins."""

    stage = "kernels"
    parameters = {"m": Parameter(label="m")}

    def apply(self, kernels: Kernels, m: float) -> Kernels:
        return kernels.replace(calibration=kernels.calibration * (1 + m))


class ConstantShear(Systematic):
    """A shear c that is the same everywhere adds its square to xi+, and nothing to the rest."""

    stage = "data"
    parameters = {"c": Parameter(label=r"\delta_c")}

    def apply(self, data: Data, c: float) -> Data:
        return data.replace(value=data.value + c * c * data.rows.is_xi_plus)


class PsfLeakage(Systematic):
    """Shapes gain alpha times the PSF's ellipticity p, and beta times the error q of its model.

    `templates` has the statistics pp, pq and qq: 3 by all the survey's rows.
    """

    stage = "data"
    parameters = {
        "psf_alpha": Parameter(label=r"\alpha_\mathrm{PSF}"),
        "psf_beta": Parameter(label=r"\beta_\mathrm{PSF}"),
    }

    def __init__(self, templates: Array) -> None:
        self._templates = templates

    def apply(self, data: Data, psf_alpha: float, psf_beta: float) -> Data:
        weights = (psf_alpha**2, 2 * psf_alpha * psf_beta, psf_beta**2)
        return data.replace(value=data.value + np.dot(weights, self._templates)[data.index])
