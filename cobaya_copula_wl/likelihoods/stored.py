"""The survey of a chain: a copy is kept beside it, so that it goes on from any folder."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya import mpi

from .. import __version__
from ..chain_files import file_of
from ..errors import InputError
from ..internals import current_run
from ..resuming import ADVICE
from ..runs import Run
from ..survey.digest import survey_digest
from ..survey.formats.writing import write_survey_file
from ..survey.loading import DOWNLOADED, SHIPPED, load_survey
from ..survey.record import Survey

_log = logging.getLogger(__name__)

# The copy lacks the rows that these removed, so another value on top of it would mean both.
_REMOVING_ROWS = ("statistics", "drop_bins", "cuts")


def survey_of_block(
    block: Mapping[str, Any], recorded_version: object, packages_path: str | None
) -> tuple[Survey, str]:
    """The survey of a likelihood's options, and the version that names it in a chain's record.

    `block` has `survey` and the options of `load_survey`. `recorded_version` is what an earlier
    run of this chain left in its record, if there was one.
    """
    run, files = current_run(), _file_options(block)
    missing = [key for key in files if not Path(block[key]).expanduser().exists()]
    copy = _with_copy(run, block) if files else None
    if missing and copy:
        _log.info("%s is not here, so the chain's copy is used.", block[missing[0]])
        survey = _load(copy, packages_path)
    else:
        above = {key: _above_chain(run, Path(block[key])) for key in missing}
        survey = _load({**block, **above}, packages_path)

    digest = survey_digest(survey)
    release, _, recorded = str(recorded_version or "").partition("+")
    binding = run.must_match or not run.output  # not under `--allow-changes`
    # Another release may digest the same survey differently. Then the chain's samples decide.
    if binding and release == __version__ and recorded != digest:
        if copy and _is_elsewhere(run) and not any(Path(block[key]).is_absolute() for key in files):
            _log.warning("%s is not the chain's survey, so its own copy is used.", survey.name)
            survey = _load(copy, packages_path)
            digest = survey_digest(survey)
        if recorded != digest:
            kept = _copy_beside(run, recorded)
            where = f" Its own copy of the survey is {kept}." if kept else ""
            raise InputError(
                f"{survey.name} has changed since this run began, or an option such as `sky` or "
                f"`statistics` has. {ADVICE}{where}"
            )
    if files and run.output and mpi.is_main_process():
        path = file_of(run.output, f"survey.{digest}") / "survey.yaml"
        if not path.exists():
            write_survey_file(survey, path, force=True)  # a killed run may have left some tables
    return survey, f"{__version__}+{digest}"


def _load(block: Mapping[str, Any], packages_path: str | None) -> Survey:
    options = {key: x for key, x in block.items() if key != "survey"}
    return load_survey(block["survey"], packages_path, **options)


def _with_copy(run: Run, block: Mapping[str, Any]) -> dict[str, Any] | None:
    """The same block on the chain's copy of its survey, which has the recorded options in it."""
    blocks = []
    for then in run.recorded_likelihoods().values():
        if str(then.get("survey")) != str(block["survey"]):
            continue
        copy = _copy_beside(run, str(then.get("version")).partition("+")[2])
        changed = {key: x for key, x in block.items() if str(x) != str(then.get(key))}
        # An option can be added to the copy, but none can be taken out of it.
        undone = any(
            x is None or (key in _REMOVING_ROWS and then.get(key)) for key, x in changed.items()
        )
        if copy and not undone:
            blocks.append(changed | {"survey": copy})
    return min(blocks, key=len, default=None)  # several likelihoods may share one file


def _is_elsewhere(run: Run) -> bool:
    """Whether the working folder is not one that the chain lies in, as it would for its own run."""
    return bool(run.earlier and not Path(run.earlier.folder).resolve().is_relative_to(Path.cwd()))


def _file_options(block: Mapping[str, Any]) -> list[str]:
    """Which of `survey`, `data` and `cuts` name a file of the user's."""
    paths = [key for key in ("survey", "data", "cuts") if isinstance(block[key], str | Path)]
    return [key for key in paths if key != "survey" or block[key] not in (*SHIPPED, *DOWNLOADED)]


def _copy_beside(run: Run, digest: str) -> Path | None:
    """Any chain's copy will do: a post-processed chain finds that of its original so."""
    if not (run.earlier and digest.isalnum()):
        return None
    copies = Path(run.earlier.folder).absolute().glob(f"*survey.{digest}/survey.yaml")
    return min(copies, default=None)


def _above_chain(run: Run, path: Path) -> Path | str:
    """Chains of release 0.1.0 have no copy. Their paths start in a folder above them."""
    if run.earlier:
        chain = Path(run.earlier.folder).resolve()
        for folder in (chain, *chain.parents):
            if (folder / path).exists():
                _log.info("%s is not here, so %s is used.", path, folder / path)
                return folder / path
    return str(path)
