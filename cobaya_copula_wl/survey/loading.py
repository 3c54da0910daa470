"""From what the user names to a checked `Survey`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError, blaming, check_known
from .checks import check_survey
from .downloads import Download, shipped
from .hsc_y1 import read_hsc_y1
from .options import with_options
from .record import Survey
from .survey_file import read_survey_file

SHIPPED = ("sato2010_25deg2", "sato2010_2000deg2")
DOWNLOADED: dict[str, Callable[[Download], Survey]] = {"hsc_y1": read_hsc_y1}


def load_survey(
    survey: str | Path | Survey, packages_path: str | Path | None = None, **options: Any
) -> Survey:
    """Load a built-in survey or a survey file.

    `options` are `ell_min`, `ell_max`, `cuts`, `shape_noise` and `fiducial`, as in a likelihood
    block. Raises `InputError`, which names the file and the cause.
    """
    check_known(options, ("ell_min", "ell_max", "cuts", "shape_noise", "fiducial"), "option")
    if not isinstance(survey, Survey):
        survey = _read(survey, packages_path)
    with blaming(survey.name):
        return check_survey(with_options(survey, options))


def _read(name: str | Path, packages_path: str | Path | None) -> Survey:
    built_in = [*SHIPPED, *DOWNLOADED]
    if not isinstance(name, str | Path):
        raise InputError(f"set `survey` to a survey file, or to one of {', '.join(built_in)}")
    if isinstance(name, str) and name in DOWNLOADED:
        return DOWNLOADED[name](Download(name, packages_path))
    path = shipped(str(name)) if name in SHIPPED else Path(name).expanduser().absolute()
    if path.is_dir():
        path /= "survey.yaml"
    with blaming(path):
        if not path.exists():
            if Path(name).name == name and not path.suffix:
                check_known([name], built_in, "built-in survey")
            raise InputError("no such file")
        return read_survey_file(path)
