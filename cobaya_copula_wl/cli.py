"""The `copula-wl` command. Each subcommand wraps a public function, imported only when it runs."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import cobaya_copula_wl as api

from .atomic import refuse_overwrite
from .errors import InputError

Arguments = argparse.Namespace


def forecast(args: Arguments) -> None:
    """Make a survey from its area, bands, sources, shape noise and a cosmology."""
    from .survey.writing import survey_path, write_survey_file

    path = survey_path(args.output)
    refuse_overwrite(args.force, path)
    survey = api.forecast(args.recipe)
    write_survey_file(survey, path, args.force)
    print(f"Wrote {path}: {len(survey.bands)} band powers.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="copula-wl", description=api.__doc__)
    parser.add_argument("--version", action="version", version=api.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Arguments], None]) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        return sub

    sub = command(forecast)
    sub.add_argument("recipe", type=Path, help="a YAML file of the survey's numbers")
    sub.add_argument("output", type=Path, help="the survey file to write, or its folder")
    sub.add_argument("-f", "--force", action="store_true", help="overwrite existing files")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except (InputError, OSError) as error:
        print(f"copula-wl: {error}", file=sys.stderr)
        return 1
    return 0
