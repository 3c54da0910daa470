"""The Gaussian and copula likelihoods of two-point statistics of lensing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.model import Model

from .. import settings
from ..arrays import Array
from ..errors import InputError, blaming
from ..internals import current_run, label_by_default, model_being_built, record_option
from ..models import Info
from ..physics.sources import OutOfRange
from ..physics.systematics.stages import Effect
from ..physics.windows import Windows
from ..runs import Run
from ..stats.densities import IMPOSSIBLE, Density
from ..stats.marginals import MARGINALS
from ..stats.power import PowerCopula
from ..survey.checks import check_fiducial
from ..survey.loading import DOWNLOADED
from ..survey.options import OPTIONS
from ..survey.record import MAX_ELL, Rows, Survey
from . import densities
from .base import BandPowerLikelihood, ending_the_run
from .copula_inputs import check_copula_inputs, copula_rows
from .fitted import best_fit_signal
from .nonlinear import check_feedback
from .nuisance import Nuisances, published_priors
from .own_systematics import as_recorded, own_systematics
from .parameters import chi2_name, input_ranges, renew_in_post, unclaimed_inputs
from .spectra import Spectra, check_merged_redshifts, rerun_theory, route_densities
from .stored import survey_of_block
from .stored_fiducial import discard_stale_fiducial, fiducial_of_chain, keep_fiducial
from .wishart_form import check_measured, swapped_density


class _NoModelYet(InputError):
    """The best fit was asked for before the model that it needs was whole."""


class LensingLikelihood(BandPowerLikelihood):
    """Everything but the density. After start-up, `survey` is the `Survey` record."""

    survey: Any
    prefix: str
    k_max: float | None
    systematics: Any

    bibtex_file = "lensing.bibtex"
    _data_sets = tuple(DOWNLOADED)

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        options = {**defaults, **(input_options or {})}
        prefix = str(options["prefix"] or "")
        params: dict[str, Any] = {}
        for survey in cls._needed_sets(options):
            params |= published_priors(survey, prefix)
        label = "".join(filter(str.isalnum, prefix)) or "WL"
        name = chi2_name(prefix, options.get("output_params") or ())
        params[name] = {"derived": True, "latex": rf"\chi^2_\mathrm{{fit,{label}}}"}
        return {**defaults, "params": params}

    @classmethod
    def _needed_sets(cls, block: Mapping[str, Any]) -> list[str]:
        survey = block.get("survey")
        return [survey] if isinstance(survey, str) and survey in DOWNLOADED else []

    def initialize(self) -> None:
        with ending_the_run(self.log):
            self.prefix = str(self.prefix or "")
            block = {name: getattr(self, name) for name in ("survey", *OPTIONS)}
            survey, self._version = survey_of_block(block, self.version, self.packages_path)
            self.survey = survey
            self._k_max = None if self.k_max is None else settings.positive(self.k_max, "k_max")
            own = own_systematics(self.systematics, getattr(self, "python_path", None))
            self._nuisances = Nuisances(survey, own, self.prefix)
            self._effects: list[Effect] = []
            self._theory_has_loops = False
            self._run: Run | None = None  # until the likelihood is in a model
            self._build_density()
        self._chi2_name = chi2_name(self.prefix, self.output_params)

    def _build_density(self) -> None:
        """One that needs the best fit only checks its options, until `_complete` calls again."""
        survey: Survey = self.survey
        with blaming(survey.name):
            try:
                density, self._rows = self._density()
            except _NoModelYet:
                density, self._rows = None, copula_rows(survey)
            self.spectra = self._spectra_of(self._rows, self._effects)
        self._waits_for_fit = density is None
        if density is not None:
            self._use(density, survey.value[survey.kept])

    def _complete(self) -> None:
        if self._run is None:
            self._run = current_run()
            discard_stale_fiducial(self._run, self.prefix)
        if self._waits_for_fit:
            self._build_density()

    def _density(self) -> tuple[Density, Array]:
        """The density, and the rows of the survey that it needs predicted."""
        raise NotImplementedError

    def _spectra_of(self, rows: Array, effects: Sequence[Effect] = ()) -> Spectra:
        survey: Survey = self.survey
        return Spectra(
            survey.rows.take(rows),
            survey.windows_of(rows),
            survey.tracer,
            effects,
            index=rows,
            k_max=self._k_max,
            theory_has_loops=self._theory_has_loops,
        )

    def with_fiducial(self) -> Survey:
        """The survey, with a fiducial cosmology or `best_fit` turned into a signal.

        Under MPI, all ranks must make the first call together.
        """
        survey: Survey = self.survey
        if survey.fiducial is None and survey.fiducial_cosmology:
            spectra = self._spectra_of(np.arange(len(survey.rows)))
            fiducial = spectra.at(survey.fiducial_cosmology)
            self.survey = check_fiducial(replace(survey, fiducial=fiducial))
        elif survey.fiducial is None and survey.fiducial_is_best_fit:
            if self._run is None:
                raise _NoModelYet("`fiducial: best_fit` needs the likelihood to be in a model")
            stored = fiducial_of_chain(self._run, self.prefix, survey)
            fiducial = self._best_fit_signal(self._run) if stored is None else stored
            self.survey = check_fiducial(replace(survey, fiducial=fiducial))
            keep_fiducial(self._run, self.prefix, self.survey)
        return self.survey

    def _best_fit_signal(self, run: Run) -> Array:
        info = self.provider.model.info()
        priors = (info.get("prior") or {}) if run.priors is None else run.priors
        try:
            return best_fit_signal(self, self._as_gaussian(info), priors)
        except InputError as error:
            raise InputError(
                f"`fiducial: best_fit` has failed: {str(error).rstrip('.')}. A fiducial cosmology "
                "or column needs no fit."
            ) from None

    def _as_gaussian(self, info: Info) -> dict[str, Any]:
        """The block of this likelihood, or of a user's subclass, with the Gaussian density."""
        given = info["likelihood"][self.get_name()]
        names = {*self.get_defaults(), *(given if isinstance(given, Mapping) else ())}
        names -= CopulaLikelihood.get_defaults().keys() - GaussianLikelihood.get_defaults().keys()
        names -= {"class", "params", "output_params", "version"}
        members = {"_density": GaussianLikelihood._density, "__module__": __name__}
        return (
            {name: getattr(self, name) for name in sorted(names) if hasattr(self, name)}
            | dict.fromkeys(OPTIONS)  # the record has them in it
            | {"survey": self.survey, "input_params": list(self.input_params)}
            | {"external": type("GaussianStandIn", (type(self),), members)}
        )

    def predict_rows(self, rows: Array) -> Array:
        """Any rows of the survey, cut ones too, at the parameters last evaluated."""
        return self._predict_with(self._spectra_of(rows, self._effects))

    def angular_spectra(self, ell: Array) -> Array:
        """C_ell, bins by bins by `ell`, at the parameters last evaluated.

        It is that of the E modes, without the PSF or other terms that are added to the data.
        Multipoles beyond the survey's need P(k) at higher k, for which the theory is run again.
        """
        survey: Survey = self.survey
        ell, n = settings.numbers(np.asarray(ell).tolist(), "ell"), survey.sources.n_bins
        if ell.min() < 1 or ell.max() > MAX_ELL:
            raise InputError(f"ell must lie between 1 and {MAX_ELL:g}")
        bands = Rows.every_pair(n, ell, ell)
        windows = Windows.top_hats(bands.low, bands.high)
        effects = [effect for effect in self._effects if effect.systematic.stage != "data"]
        loops = self._theory_has_loops
        spectra = Spectra(bands, windows, survey.tracer, effects, theory_has_loops=loops)
        pairs = self._predict_with(spectra).reshape(-1, len(ell))
        matrix, (a, b) = np.empty((n, n, len(ell))), np.triu_indices(n)
        matrix[a, b] = matrix[b, a] = pairs
        return matrix

    def _predict_with(self, spectra: Spectra) -> Array:
        params, provider = self._params_at(None), self.provider
        if spectra.default_k_max > max(self.spectra.default_k_max, self.spectra.k_max):
            self.log.info("Running the theory again, to k = %g/Mpc.", spectra.k_max)
            provider = rerun_theory(provider, spectra.requirements())
        return spectra.predict(provider, params)

    def get_version(self) -> str:
        """The release, and a digest of the survey. A chain records it, to notice edited data."""
        return self._version

    def get_can_support_params(self) -> list[str]:
        return list(self._nuisances.parameters)

    def get_can_provide_params(self) -> list[str]:
        return [self._chi2_name]

    def get_requirements(self) -> dict[str, Any]:
        return self.spectra.requirements()

    def initialize_with_params(self) -> None:
        """Only now is it known which systematics act, and so what the theory must provide."""
        fixed = {}
        with ending_the_run(self.log):
            if model := model_being_built():
                self._nuisances.check_names(unclaimed_inputs(model))
                record_option(model, self, "systematics", as_recorded(self.systematics))
                label_by_default(model, self._nuisances.labels(model.prior.params))
                fixed = model.parameterization.constant_params()
                theories = model.theory.values()
                self._theory_has_loops = any(hasattr(x, "get_one_loop") for x in theories)
            if effects := self._nuisances.in_use(self.input_params, fixed):
                self._effects, self.spectra = effects, self._spectra_of(self._rows, effects)

    def _check_model(self, model: Model) -> None:
        route_densities(self)
        check_merged_redshifts(self.provider)
        check_feedback(model)
        self._nuisances.check_ranges(input_ranges(model, self.input_params), self.spectra.model)
        if "one" in model.likelihood:
            ours = [x for x in model.components if isinstance(x, LensingLikelihood)]
            renew_in_post(model, [x._chi2_name for x in ours])

    def logp(self, _derived: dict[str, float] | None = None, **params: float) -> float:
        try:
            ln_l, chi2 = self._evaluate(self._predict(params))
        except OutOfRange:
            ln_l, chi2 = IMPOSSIBLE
        except InputError:  # from a user's systematic
            with ending_the_run(self.log):
                raise
        if not ln_l > -np.inf:  # Cobaya would let a NaN through
            ln_l, chi2 = IMPOSSIBLE
        if _derived is not None:
            _derived[self._chi2_name] = chi2
        return ln_l

    def _predict(self, params: Mapping[str, float]) -> Array:
        return self.spectra.predict(self.provider, params)


class GaussianLikelihood(LensingLikelihood):
    """A Gaussian likelihood, with a fixed covariance, of any two-point statistic of lensing."""

    def _density(self) -> tuple[Density, Array]:
        return densities.gaussian_density(self.survey), np.flatnonzero(self.survey.kept)


class CopulaLikelihood(LensingLikelihood):
    r"""The copula likelihood of any two-point statistic of lensing \cite{Sato2010}."""

    convention: str
    marginal: str
    common_mode: bool
    form: str

    def _density(self) -> tuple[Density, Array]:
        self.convention = settings.choice(self.convention, "convention", ("standard", "sato2010"))
        self.marginal = settings.choice(self.marginal, "marginal", MARGINALS)
        self.form = settings.choice(self.form, "form", densities.FORMS)
        self.common_mode = settings.flag(self.common_mode, "common_mode")
        if self.convention == "sato2010" and self.form == "power":
            raise InputError("`convention: sato2010` has gamma marginals, and no `form: power`")
        check_copula_inputs(self.survey)
        survey = self.with_fiducial()
        density: Density
        if self.convention == "sato2010":
            density = swapped_density(survey, self.marginal)
        else:
            options = self.marginal, self.common_mode, self.form
            density = densities.copula_density(survey, *options, announce=True)
        if not isinstance(density, PowerCopula):
            check_measured(survey)
        return density, copula_rows(survey)
