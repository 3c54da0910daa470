"""What each subcommand does: refuse to overwrite, call its function, print, and save."""

from argparse import Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import cobaya_copula_wl as api

from ..atomic import refuse_overwrite, replacing
from ..errors import InputError, import_extra
from ..progress import is_speaker
from ..results import save_json
from ..survey.formats.survey_file import TABLES
from ..survey.formats.writing import band_columns, save_table
from ..survey.loading import survey_path
from .calibrate import calibrate_arguments
from .parser import USE_ALL_RANKS

_SURVEY_TABLES = (*TABLES, "sources")


def _plots() -> Any:
    return import_module("cobaya_copula_wl.plots")


def _prepare(args: Namespace, *others: Path | None) -> None:
    """Find any fault in the outputs before the work is done."""
    plots = [getattr(args, option, None) for option in ("plot", "plot_data")]
    refuse_overwrite(args.force, getattr(args, "json", None), *plots, *others)
    for plot in filter(None, plots):
        _plots().check_format(plot)
    if args.command in USE_ALL_RANKS:
        from cobaya import mpi

        mpi.sync_processes()  # or a slow rank would find the files that the first has just written


def _survey_files(output: Path) -> list[Path]:
    """The file that a survey is written to, and any tables of an earlier one beside it."""
    path = survey_path(output)
    if path.suffix.lower() not in (".yaml", ".yml"):
        import_extra("sacc", "sacc")
        return [path]
    names = (f"{path.stem}_{table}{end}" for table in _SURVEY_TABLES for end in (".txt", ".npy"))
    return [path, *filter(Path.exists, map(path.with_name, names))]


def _input(args: Namespace) -> dict[str, Any]:
    from ..models import read_input

    info = read_input(args.input)
    return info | {"packages_path": args.packages_path} if args.packages_path else info


def _report(args: Namespace, result: object, plot: str | None = None) -> None:
    """Save and print. A failure of one, such as a closed pipe, does not lose the others."""
    if not is_speaker():
        return
    try:
        if args.json:
            save_json(result, args.json)
        if plot and args.plot:
            _plots().save(getattr(_plots(), plot)(result), args.plot)
    finally:
        print(result)


def examples(args: Namespace) -> None:
    print(f"Copied {len(api.examples(args.folder, args.force))} files into {args.folder}.")


def check(args: Namespace) -> None:
    _prepare(args)
    _report(args, api.check(_input(args), dict(args.at or ())))


def _save_survey(survey: Any, args: Namespace) -> None:
    path = api.save_survey(survey, args.output, args.force)
    rows = "band powers" if survey.rows.is_band.all() else "data points"
    print(f"Wrote {len(survey.rows)} {rows}. Use them with `survey: {path}`.")


def forecast(args: Namespace) -> None:
    _prepare(args, *_survey_files(args.output))
    _save_survey(api.forecast(args.recipe), args)


def convert(args: Namespace) -> None:
    options = {name: getattr(args, name) for name in ("format", "statistics", "cosebis_range")}
    path = api.convert(args.survey, args.output, args.packages_path, args.force, **options)
    print(f"Wrote the survey. Use it with `survey: {path}`.")


def calibrate(args: Namespace) -> None:
    path = survey_path(args.output)
    args.plot = args.plot or path.with_name(f"{path.stem}_marginals.png")
    _prepare(args, *_survey_files(args.output))
    result = api.calibrate(**calibrate_arguments(args))
    _save_survey(result.survey, args)
    _report(args, result, "calibration")


def mock(args: Namespace) -> None:
    _prepare(args, args.output)
    if args.size is None and args.output.suffix == ".npy":
        raise InputError("a table of data is text. For realisations in .npy, give --size.")
    size, at = 1 if args.size is None else args.size, dict(args.at or ())
    mocks = api.mock(_input(args), args.draw_from, at, size, args.seed, args.area, args.likelihood)
    with replacing(args.output) as path:
        if args.size is None:
            columns = band_columns(mocks.rows, mocks.values[0])
            save_table(path, np.column_stack(list(columns.values())), list(columns))
        else:
            save_table(path, mocks.values)
    truth = ", ".join(f"{name} = {value:.5g}" for name, value in mocks.point.items())
    use = f"Use them with `data: {args.output}`."
    if args.size is not None:
        use = (
            f"They hold the {len(mocks.rows)} rows that are kept. A survey file with just those "
            f"rows can take `realisations: {args.output}`."
        )
    print(f"Wrote mocks at {truth or 'the fixed parameters'}. {use}")


def _fitting(args: Namespace) -> dict[str, Any]:
    _prepare(args, getattr(args, "covmat", None))
    return {"fix": dict(args.fix or ()), "level": args.level, "seed": args.seed}


def fit(args: Namespace) -> None:
    minos = False if args.minos is None else args.minos or True
    result = api.fit(_input(args), minos, starts=args.starts, **_fitting(args))
    if not result.valid:
        if args.json and is_speaker():
            save_json(result, args.json)
        raise InputError(f"no result: {result.message}")
    if args.covmat and is_speaker():
        result.save_proposal(args.covmat)
    _report(args, result, "fit")
    if args.plot_data and is_speaker():
        _plots().save(_plots().best_fit(result), args.plot_data)


def profile(args: Namespace) -> None:
    options = {key: getattr(args, key) for key in ("conditional", "chain", "starts", "workers")}
    result = api.profile(
        _input(args), args.names, args.points, args.range, **options, **_fitting(args)
    )
    _report(args, result, "profile")


def coverage(args: Namespace) -> None:
    options = {
        key: getattr(args, key) for key in ("toys", "draw_from", "area", "realisations", "workers")
    }
    result = api.coverage(
        _input(args), at=dict(args.at or ()), names=args.params, **options, **_fitting(args)
    )
    _report(args, result, "coverage")


def neyman(args: Namespace) -> None:
    options = {
        key: getattr(args, key) for key in ("toys", "points", "draw_from", "area", "workers")
    }
    result = api.neyman(_input(args), args.name, span=args.range, **options, **_fitting(args))
    _report(args, result, "belt")


def verify(args: Namespace) -> int:
    _prepare(args)
    result = api.verify(args.chain, args.samples, args.workers, args.packages_path)
    _report(args, result)
    return int(not result.passed)


def plot(args: Namespace) -> None:
    api.plot(args.chains, args.output, args.params, dict(args.mark or ()), args.force)
    print(f"Wrote {args.output}.")


def _comparing(args: Namespace) -> dict[str, Any]:
    return {key: getattr(args, key) for key in ("mocks", "effective_samples", "force", "workers")}


def _report_folder(result: object, folder: Path) -> None:
    if is_speaker():
        print(f"{result}\nChains, tables and figures are in {folder}.")


def compare(args: Namespace) -> None:
    folder = args.output or Path("chains", f"{args.input.stem}_compare")
    marks = dict(args.mark or ())
    result = api.compare(
        _input(args), folder, args.sato2010, args.params, marks, **_comparing(args)
    )
    _report_folder(result, folder)


def reproduce(args: Namespace) -> None:
    _report_folder(api.reproduce(args.output, args.packages_path, **_comparing(args)), args.output)
