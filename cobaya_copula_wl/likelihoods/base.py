"""What the lensing and WMAP likelihoods share: errors, installation, and replaceable data."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError, get_logger
from cobaya.model import Model
from cobaya.theory import Provider

from .. import settings
from ..arrays import Array
from ..errors import InputError
from ..internals import (
    blocks_being_installed,
    current_run,
    forget_results,
    records_version,
    resumed_unless_changed,
    theories_are_current,
)
from ..models import fast_camb, has_fast_camb, start_components
from ..resuming import check_resumed_chain
from ..stats.densities import Density
from ..survey.published.downloads import Download
from .releases import check_copula_density, copulas_of_other_releases

Point = Mapping[str, float] | Sequence[float] | Array

# A chain of the real CAMB is recomputed at two samples, since each takes seconds. Processors
# differ by under 0.01 in chi-square.
_RESUME_POINTS, _RESUME_TOLERANCE = 2, 0.05


@contextmanager
def ending_the_run(log: logging.Logger) -> Iterator[None]:
    """Cobaya turns other errors into -inf, or a traceback. A `LoggedError` stops it cleanly."""
    try:
        yield
    except InputError as error:
        current_run().restore_record()
        raise LoggedError(log, "%s", error) from None


# The options of release 0.1.0 that are no paths. Later options must not be added here.
@resumed_unless_changed(
    *("ell_min", "ell_max", "cuts", "shape_noise", "fiducial", "prefix", "k_max"),
    *("convention", "marginal", "common_mode", "release", "type"),
)
class BandPowerLikelihood(Likelihood):
    """A density of band powers, which can also predict them and draw mock ones."""

    data: Any

    _data_sets: Sequence[str] = ()
    has_version = records_version

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        with ending_the_run(self.log):
            self._check_model(provider.model)
            self._complete()
            self._check_resumed(provider)

    def _check_model(self, model: Model) -> None:
        """Refuse what cannot work with the model's other parts, before anything is computed."""

    def _complete(self) -> None:
        """Build whatever had to wait for the rest of the model."""

    def _check_resumed(self, provider: Provider) -> None:
        """The last of our likelihoods does this for all, unless `FastCAMB` will."""
        model, run = provider.model, current_run()
        ours = [x for x in model.components if isinstance(x, BandPowerLikelihood)]
        if self is not ours[-1] or has_fast_camb(model):
            return
        if run.must_match or copulas_of_other_releases(model, run):
            start_components(provider)
            check_copula_density(model, run, _RESUME_POINTS, _RESUME_TOLERANCE)
            check_resumed_chain(model, run, _RESUME_POINTS, _RESUME_TOLERANCE)

    def _use(self, density: Density, data: Array) -> None:
        self._evaluate = density.given(data)
        self.density, self.data = density, data

    def _predict(self, params: Mapping[str, float]) -> Array:
        """What the density takes as the prediction. It begins with one entry for each datum."""
        raise NotImplementedError

    def logp(self, _derived: dict[str, float] | None = None, **params: float) -> float:
        ln_l, _ = self._evaluate(self._predict(params))
        return ln_l if ln_l > -np.inf else -np.inf  # Cobaya would let a NaN through

    def _params_at(self, point: Point | None) -> dict[str, float]:
        """Bring the theory to `point`, or leave it at the last one. Returns our own inputs."""
        model = self.provider.model
        if point is not None:
            point, camb = model.parameterization.check_sampled(point), fast_camb(model)
            with camb.precisely(point) if camb else nullcontext():
                model.loglikes(point, return_derived=False)
        inputs = self.provider.params
        if not (inputs and theories_are_current(model)):
            raise InputError(
                "the theory has no result for the last point evaluated: give a point"
                if point is None
                else f"the theory cannot be computed at {point}"
            )
        return {name: inputs[name] for name in self.input_params}

    def _prediction_at(self, point: Point | None) -> Array:
        return self._predict(self._params_at(point))

    def band_powers(self, point: Point | None = None) -> Array:
        """The prediction for `data`, at these sampled parameters or at the last ones evaluated."""
        return self._prediction_at(point)[: len(self.data)]

    def draw(
        self,
        point: Point | None = None,
        size: int = 1,
        seed: int | np.random.Generator | None = None,
    ) -> Array:
        """`size` mock data vectors, one a row, from this likelihood's density at `point`."""
        return self.density.draw(self._prediction_at(point), np.random.default_rng(seed), size)

    def goodness_of_fit(self) -> float:
        """At the parameters last evaluated. It follows a chi-square of len(`data`) at the truth."""
        return float(self._evaluate(self._prediction_at(None))[1])

    def set_data(self, data: Array) -> None:
        """Replace the data. Raises `LinAlgError` for data that the density rules out."""
        self._use(self.density, self._data_vector(data))
        forget_results(self)

    def _data_vector(self, data: Array) -> Array:
        """A copy of `data`, which must be one finite number for each datum."""
        if not isinstance(data, np.ndarray) or data.shape != self.data.shape:
            return settings.data_vector(np.asarray(data).tolist(), len(self.data))
        if not np.isfinite(data).all():
            raise InputError("data must hold finite numbers")
        return data.astype(float)

    @classmethod
    def _needed_sets(cls, block: Mapping[str, Any]) -> Sequence[str]:
        """The downloads that a likelihood with these options reads."""
        return cls._data_sets

    @classmethod
    def _downloads(cls, path: str | None) -> list[Download]:
        """Those that the inputs given to `cobaya-install` need; without an input, all."""
        blocks = blocks_being_installed()
        if blocks is None:
            return [Download(name, path) for name in cls._data_sets]
        names = {name for block in blocks for name in cls._needed_sets(block)}
        return [Download(name, path) for name in sorted(names)]

    @classmethod
    def is_installed(cls, path: str | None = None, data: bool = True, **_: Any) -> bool:
        return not data or all(download.is_installed() for download in cls._downloads(path))

    @classmethod
    def install(cls, path: str | None = None, data: bool = True, **_: Any) -> bool:
        try:
            for download in cls._downloads(path) if data else ():
                download.install()
        except InputError as error:
            get_logger(cls.__name__).error("%s", error)
            return False
        return True
