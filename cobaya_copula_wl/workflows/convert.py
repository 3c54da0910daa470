"""Writing a survey in another format."""

import logging
from pathlib import Path
from typing import Any

from ..atomic import refuse_overwrite
from ..shipped import shipped
from ..survey.loading import DOWNLOADED, load_survey, save_survey, survey_path
from ..survey.record import Survey

_log = logging.getLogger(__name__)


def convert(
    survey: str | Path | Survey,
    output: str | Path,
    packages_path: str | Path | None = None,
    force: bool = False,
    format: str | None = None,
    **options: Any,
) -> Path:
    """Write any survey that `load_survey` reads to `output`, and return the file's path.

    `output` is a SACC file (.sacc, .fits or .hdf5), a survey file (.yaml), or a folder to hold
    one. With `format` "cosmosis" it is a two-point file (.fits or .fits.gz). `options` are those
    of `load_survey`, such as `statistics` and `cosebis_range`.
    """
    refuse_overwrite(force, survey_path(output, format))
    downloaded = isinstance(survey, str) and survey in DOWNLOADED
    if downloaded and not packages_path:
        from cobaya.tools import resolve_packages_path  # nothing else here needs Cobaya

        packages_path = resolve_packages_path()
    loaded = load_survey(survey, packages_path, **options)
    if downloaded:
        _log.warning(
            "A file holds no parameters. For the published model of %s, with its calibrations, "
            "copy those of %s into the `params` of your input, each with the prefix wl_.",
            *(survey, shipped(f"{survey}/priors.yaml")),
        )
    return save_survey(loaded, output, force, format)
