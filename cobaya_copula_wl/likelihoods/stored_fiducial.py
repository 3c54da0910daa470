"""The fitted fiducial of a chain: kept beside it, since a second fit would differ a little."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cobaya import mpi

from ..arrays import Array
from ..atomic import replacing
from ..chain_files import file_of
from ..errors import InputError, blaming
from ..exploring import on_first_rank
from ..resuming import ADVICE
from ..runs import Run
from ..survey.formats.data_table import read_data
from ..survey.formats.writing import band_columns, save_table
from ..survey.options import BEST_FIT
from ..survey.record import Survey

_SAME_DATA = 1e-4  # in standard deviations: above the rounding of any file format

_log = logging.getLogger(__name__)


@on_first_rank
def fiducial_of_chain(run: Run, prefix: str, survey: Survey) -> Array | None:
    """That of the earlier chain's likelihood with this `prefix`, if it had the same data."""
    for path in filter(Path.is_file, _candidates(run, prefix)):
        with blaming(path):
            found, table = read_data(path, survey.rows, survey.sources.n_bins)
            if "fiducial" not in table:
                raise InputError("it has no column `fiducial`")
        change = np.abs(table["value"] - survey.value) / np.sqrt(survey.covariance.diagonal())
        if found.all() and change[survey.kept].max() < _SAME_DATA:
            _log.info("%s: the fiducial is the best fit in %s.", survey.name, path)
            return table["fiducial"]
        if run.must_match:
            raise InputError(
                f"its data are not those in {path}, with which this run began. {ADVICE}"
            )
        _log.warning("%s is the best fit to other data, so it is not used.", path)
        return None
    if run.must_match or _was_fitted(run, prefix):
        _log.warning(
            "%s is missing, so the fiducial is fitted again, and may differ from the chain's.",
            next(_candidates(run, prefix)),
        )
    return None


def keep_fiducial(run: Run, prefix: str, survey: Survey) -> None:
    """Write the survey's fiducial beside the chain of this run, with the data that it fits.

    A resumed chain is left as it is, since it may yet be refused.
    """
    assert survey.fiducial is not None
    if run.output and not run.must_match and mpi.is_main_process():
        columns = band_columns(survey.rows, survey.value) | {"fiducial": survey.fiducial}
        with replacing(file_of(run.output, _ending(prefix))) as path:
            save_table(path, np.column_stack(list(columns.values())), list(columns))


def discard_stale_fiducial(run: Run, prefix: str) -> None:
    """A new chain must not inherit the file of one that it has replaced."""
    if run.output and not run.earlier and mpi.is_main_process():
        file_of(run.output, _ending(prefix)).unlink(missing_ok=True)


def _ending(prefix: str) -> str:
    """Each likelihood of a run has its own `prefix`."""
    return f"{prefix or 'wl_'}fiducial.txt"


def _candidates(run: Run, prefix: str) -> Iterator[Path]:
    """The earlier chain's own file. If `post` made that chain, then also its original's."""
    if run.earlier:
        path = file_of(run.earlier, _ending(prefix))
        yield path
        chain = path.name.removesuffix(_ending(prefix))
        while ".post." in chain:
            chain = chain.rpartition(".post.")[0]
            yield path.with_name(f"{chain}.{_ending(prefix)}")


def _was_fitted(run: Run, prefix: str) -> bool:
    """Whether the record shows that the earlier chain had such a file."""
    return any(
        (block.get("prefix") or "") == prefix and str(block.get("fiducial")).lower() == BEST_FIT
        for block in run.recorded_copulas().values()
    )
