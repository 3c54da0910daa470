"""From what the user names to a checked `Survey`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError, blaming, check_known
from ..shipped import shipped
from .checks import check_survey
from .formats.other_files import is_fits_or_hdf5, refuse_other_files
from .formats.row_columns import check_cosebis_range
from .formats.sacc_file import SUFFIXES, read_sacc, write_sacc
from .formats.survey_file import check_fiducial_is_mean, read_survey_file
from .formats.two_point_opening import is_two_point
from .formats.two_point_reading import read_two_point
from .formats.two_point_writing import write_two_point
from .formats.writing import write_survey_file
from .options import OPTIONS, with_options
from .published import des, hsc_y1, kids1000, kids_legacy
from .published.downloads import Download
from .published.fiducials import with_shipped_fiducial
from .record import Survey

SHIPPED = ("sato2010_25deg2", "sato2010_2000deg2", "lsst_y1")
DOWNLOADED: dict[str, Callable[[Download], Survey]] = {
    "hsc_y1": hsc_y1.read_hsc_y1,
    "kids1000": kids1000.read_kids1000,
    "kids1000_xipm": kids1000.read_kids1000_xipm,
    "kids1000_cosebis": kids1000.read_kids1000_cosebis,
    "kids_legacy": kids_legacy.read_kids_legacy,
    "des_y1_shear": des.read_des_y1_shear,
    "des_y3_joint": des.read_des_y3_joint,
    "kids1000_joint": kids1000.read_kids1000_joint,
}
_SUFFIXES = {
    "yaml": (".yaml", ".yml"),
    "sacc": (".sacc", ".fits", ".h5", ".hdf5"),
    "cosmosis": (".fits", ".fits.gz"),
}

_log = logging.getLogger(__name__)


def load_survey(
    survey: str | Path | Survey, packages_path: str | Path | None = None, **options: Any
) -> Survey:
    """Load a built-in survey, a survey file, a SACC file or a CosmoSIS two-point file.

    `options` are those of a likelihood block that describe the survey, such as `statistics`,
    `cuts` and `data`. Raises `InputError`, which names the file and the cause.
    """
    check_known(options, OPTIONS, "option")
    if isinstance(survey, str) and survey in DOWNLOADED:
        survey = with_shipped_fiducial(DOWNLOADED[survey](Download(survey, packages_path)))
    elif not isinstance(survey, Survey):
        survey = _read_file(survey, options)
        if options.get("statistics") is not None:
            options = options | {"statistics": "all"}  # of those that the reader has chosen
    with blaming(survey.name):
        check_cosebis_range(survey.rows, options.get("cosebis_range"))
        return check_survey(with_options(survey, options))


def survey_path(path: str | Path, format: str | None = None) -> Path:
    """The file that `save_survey` writes. A path without a suffix is a folder for `survey.yaml`."""
    path = Path(path)
    if format is not None:
        check_known([format], _SUFFIXES, "format")
    if format in (None, "yaml") and (path.is_dir() or not path.suffix):
        return path / "survey.yaml"
    suffixes = _SUFFIXES[format] if format else (*_SUFFIXES["yaml"], *_SUFFIXES["sacc"])
    if not path.name.lower().endswith(suffixes):
        how = f"the format {format} is written" if format else "a survey is written to a folder, or"
        raise InputError(f"{path}: {how} as {', '.join(suffixes)}")
    return path


def save_survey(
    survey: Survey, path: str | Path, force: bool = False, format: str | None = None
) -> Path:
    """Write a survey so that `load_survey` gives the same one, and return the file's path.

    `format` is "yaml" for a survey file with its tables beside it, "sacc", or "cosmosis" for a
    two-point file. By default the suffix chooses one of the first two: .fits is SACC.
    """
    path = survey_path(path, format)
    with blaming(survey.name):
        survey = check_survey(survey)
        _check_reads_back(survey)
    if survey.angle_units:
        _log.warning("%s has its angles in arcminutes, so an .ini file's cuts must too.", path)
    if format == "cosmosis":
        write_two_point(survey, path, force)
    elif path.suffix.lower() in SUFFIXES:
        write_sacc(survey, path, force)
    else:
        write_survey_file(survey, path, force)
    return path


def _check_reads_back(survey: Survey) -> None:
    """Python can build a survey whose file would be refused, or would mean another."""
    if survey.realisations is None:
        if survey.finite_sample:
            raise InputError(
                "a file holds `finite_sample` only beside the realisations. Give those, or set it "
                "to None."
            )
    elif survey.fiducial is not None:
        check_fiducial_is_mean(survey, survey.fiducial)


def _read_file(name: str | Path, options: dict[str, Any]) -> Survey:
    built_in = [*SHIPPED, *DOWNLOADED]
    if not isinstance(name, str | Path):
        raise InputError(
            "set `survey` to a survey file, a SACC file or a CosmoSIS two-point file, or to one of "
            + ", ".join(built_in)
        )
    choices = options.get("statistics"), options.get("cosebis_range")
    path = shipped(str(name)) if name in SHIPPED else Path(name).expanduser().absolute()
    if path.is_dir():
        path /= "survey.yaml"
    with blaming(path):
        if not path.exists():
            if Path(name).name == name and not path.suffix:
                check_known([name], built_in, "built-in survey")
            raise InputError("no such file")
        if path.suffix.lower() in SUFFIXES or is_fits_or_hdf5(path):
            if is_two_point(path):
                return read_two_point(path, *choices, options.get("angles"))
            return read_sacc(path, *choices)
        refuse_other_files(path)
        return read_survey_file(path, *choices)
