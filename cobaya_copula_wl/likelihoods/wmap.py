"""WMAP's temperature spectrum as a likelihood."""

from collections.abc import Mapping
from typing import Any

from cobaya.theory import Provider

from .. import __version__, settings
from ..arrays import Array
from ..errors import InputError
from ..shipped import shipped
from ..stats.cmb import TemperatureSpectrum
from ..survey.formats.tables import read_table
from ..survey.published.downloads import Download
from .base import BandPowerLikelihood, ending_the_run


class WMAP(BandPowerLikelihood):
    r"""The WMAP 3-year \cite{Hinshaw2007} or 9-year \cite{Bennett2013} temperature spectrum.

    It has the form of \cite{Verde2003}, without polarisation, correlations between multipoles,
    beam and point-source errors or an SZ term. The separate package `wmaplike` has all of those
    for the nine-year data, but for the polarisation at low ell.
    """

    release: int

    _data_sets = ("wmap3", "wmap9")

    def initialize(self) -> None:
        with ending_the_run(self.log):
            if self.release not in (3, 9):
                raise InputError(f"release must be 3 or 9, not {self.release!r}")
            name = f"wmap{self.release:.0f}"
            table = read_table(Download(name, self.packages_path).file("*.txt")).values
            ell, measured, total_error, _, cosmic_error = table.T
            if self.data is not None:
                measured = settings.data_vector(self.data, len(ell))
        self._ell = slice(2, len(ell) + 2)
        # The table's errors hold for the best-fit spectrum. With it they give the noise and f_sky.
        best_fit = read_table(shipped(f"{name}/fiducial.txt")).values[:, 0]
        noise = best_fit * (total_error / cosmic_error - 1)
        self._use(TemperatureSpectrum(ell, 2 * (best_fit / cosmic_error) ** 2, noise), measured)

    def get_version(self) -> str:
        return __version__

    def get_requirements(self) -> dict[str, Any]:
        return {"Cl": {"tt": self._ell.stop - 1}}

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        prior = provider.model.prior
        flat = [name for name, pdf in zip(prior.params, prior.pdf) if pdf.dist.name == "uniform"]
        if "tau" in flat and not prior.external and len(provider.model.likelihood) == 1:
            self.mpi_warning("tau has a flat prior, but temperature alone hardly constrains it.")

    def _predict(self, params: Mapping[str, float]) -> Array:
        return self.provider.get_Cl(ell_factor=True)["tt"][self._ell]
