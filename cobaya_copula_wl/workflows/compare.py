"""Comparisons of the likelihoods, written as a folder of chains, tables and figures."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.log import NoLogging

from .. import plots, settings
from ..atomic import refuse_overwrite, replacing
from ..chains import chain_sampler, varies
from ..errors import InputError, blaming
from ..likelihoods.copula_inputs import check_copula_inputs
from ..likelihoods.lensing import LensingLikelihood
from ..minimise.objective import Objective
from ..models import Info, Input, build_model, read_input, with_plain_camb
from ..parallel import check_workers, failing_together
from ..plots.contours import check_marks, sample_contours
from ..results import save_json, save_text
from .comparison import Comparison, compare_likelihoods
from .variants import VARIANTS, with_density

LABELS = {"gaussian": "Gaussian", "copula": "Copula", "sato2010": "Copula, paper's convention"}
_CHAIN_FILES = (
    "[0-9]*.txt",
    "input.yaml",
    "checkpoint",
    "covmat",
    "progress",
    "logZ",
    "learnt.npz",
)
_log = logging.getLogger(__name__)


@failing_together()
def compare(
    source: Input,
    folder: str | Path,
    paper_convention: bool = False,
    names: Sequence[str] | None = None,
    marks: Mapping[str, float] | None = None,
    mocks: int = 400,
    effective_samples: int | None = None,
    force: bool = False,
    workers: int | None = None,
) -> Comparison:
    """Sample an input under the Gaussian and the copula, and write the comparison into `folder`.

    `names` and `marks` are the parameters to draw and their fiducial values. For noiseless data,
    `mocks` draws are fitted too. `effective_samples` is by default the sampler's own.

    An unfinished comparison resumes. `force` starts afresh, and replaces the folder's chains,
    tables and figures.
    """
    folder, info = Path(folder), read_input(source)
    return compare_into(
        folder, folder / "contours.png", info, paper_convention, names, marks, mocks,
        effective_samples, force, workers,
    )  # fmt: skip


def compare_into(
    folder: Path,
    contours: Path,
    info: Info,
    paper_convention: bool,
    names: Sequence[str] | None,
    marks: Mapping[str, float] | None,
    mocks: int,
    effective_samples: int | None,
    force: bool,
    workers: int | None,
) -> Comparison:
    """`compare`, with the figure of the contours written to `contours`."""
    if settings.count(mocks, "mocks", least=0) == 1:
        raise InputError("one mock has no scatter: ask for none, or for more")
    if effective_samples is not None:
        effective_samples = settings.count(effective_samples, "effective samples", least=0)
    check_workers(workers)
    check_marks(names, marks)
    check_folder(folder, contours, force)
    variants = list(VARIANTS) if paper_convention else ["gaussian", "copula"]
    inputs = {variant: with_density(info, variant) for variant in variants}
    _check_surveys(inputs["gaussian"], paper_convention)
    objectives = {}
    # One after another, so that each surrogate starts from CAMB's results for the one before.
    for variant in variants:
        objectives[variant] = Objective(build_model(inputs[variant]))
        objectives[variant].check_names([*(names or ()), *(marks or ())])
    mpi.sync_processes()
    if force and mpi.is_main_process():
        # They describe the old chains, and would stop this run from resuming if it is killed.
        for path in _reports(folder, contours):
            path.unlink(missing_ok=True)
    result, samples = compare_likelihoods(
        inputs, objectives, folder, int(mocks), effective_samples, force, workers
    )
    if mpi.is_main_process():
        _write(result, samples, folder, contours, names, marks)
    return result


def _check_surveys(info: Info, paper_convention: bool) -> None:
    """Refuse what the copula cannot take. Built with plain CAMB, a model computes nothing yet."""
    with NoLogging("WARNING"):  # the model that is sampled will say it all again
        model = build_model(with_plain_camb(info))
    for like in model.likelihood.values():
        if isinstance(like, LensingLikelihood):
            with blaming(like.survey.name):
                check_copula_inputs(like.survey)
                if paper_convention:
                    like.survey.rows.take(like.survey.kept).require_bands("the paper's convention")


def _reports(folder: Path, contours: Path) -> list[Path]:
    """The files that a comparison writes besides its chains, the mark of a finished one first."""
    numbered = [p for p in folder.glob("spectra_*.png") if p.stem.partition("_")[2].isdigit()]
    return [
        folder / "summary.txt",
        folder / "summary.json",
        contours,
        folder / "spectra.png",
        *numbered,
    ]


def check_folder(folder: Path, contours: Path, force: bool) -> None:
    """Refuse, unless `force`, to replace any file but an unfinished comparison's own chains."""
    reports = _reports(folder, contours)
    begun = [variant for variant in VARIANTS if (folder / f"{variant}.updated.yaml").exists()]
    if begun and not force:
        for path in filter(Path.exists, reports):
            state = "finished" if reports[0].exists() else "unfinished"
            raise InputError(
                f"{path} exists, beside the chains of a comparison that is {state}. To keep those "
                f"and go on, move away {', '.join(p.name for p in reports if p.exists())}. "
                "--force deletes the chains too."
            )
        for variant in begun:
            if chain_sampler(folder / variant) == "mcmc":
                raise InputError(
                    f"{folder} holds chains of `mcmc`, which FastMCMC cannot go on with. Name "
                    "another folder, or replace them with --force."
                )
    strays = [
        path
        for variant in VARIANTS.keys() - begun
        for pattern in _CHAIN_FILES
        for path in folder.glob(f"{variant}.{pattern}")
    ]
    refuse_overwrite(force, *reports, *strays)


def _write(
    result: Comparison,
    samples: Mapping[str, Any],
    folder: Path,
    contours: Path,
    names: Sequence[str] | None,
    marks: Mapping[str, float] | None,
) -> None:
    """No file takes its name until all are written, so a run that is killed here can resume."""
    asked = [*(names or ()), *(marks or ())]
    fixed = {n for n in asked for s in samples.values() if n not in s.index or not varies(s, n)}
    if fixed:
        _log.info("Not drawn, for not varying: %s.", ", ".join(sorted(fixed)))
    figures = {
        contours: sample_contours(
            {LABELS[variant]: one for variant, one in samples.items()},
            [name for name in names or () if name not in fixed],
            {name: x for name, x in (marks or {}).items() if name not in fixed},
        )
    }
    surveys = result.runs["gaussian"].spectra
    for i, (name, (survey, _)) in enumerate(surveys.items(), 1):
        fits = {LABELS[variant]: run.spectra[name][1] for variant, run in result.runs.items()}
        file = f"spectra_{i}.png" if len(surveys) > 1 else "spectra.png"
        figures[folder / file] = plots.spectra(survey, fits)
    with ExitStack() as stack:
        save_text(result, stack.enter_context(replacing(folder / "summary.txt")))
        save_json(result, stack.enter_context(replacing(folder / "summary.json")))
        for path, figure in figures.items():
            plots.save(figure, stack.enter_context(replacing(path)))
