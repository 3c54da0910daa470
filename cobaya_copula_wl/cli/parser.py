"""The subcommands and their options. Nothing heavy is imported here, so `--help` is instant."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from .. import __doc__ as summary
from .. import __version__
from .calibrate import add_calibrate

USE_ALL_RANKS = ("fit", "profile", "coverage", "neyman", "verify", "compare", "reproduce")
NEED_NO_COBAYA = ("examples", "convert", "calibrate")

_DRAWS = ["own", "gaussian", "copula", "gaussian-maps", "lognormal-maps"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")

    def option(self, flag: str, text: str, metavar: Any = None, **options: Any) -> None:
        if options.get("default") is not None:
            text += " (default: %(default)s)"
        self.add_argument(
            *flag.split(), help=text, **options, **({"metavar": metavar} if metavar else {})
        )

    def switch(self, flag: str, text: str) -> None:
        self.option(flag, text, action="store_true")

    def values(self, flag: str, text: str) -> None:
        self.option(
            flag, f"{text}; may be repeated", "NAME=VALUE", type=_assignment, action=_Assign
        )

    def shared(self, *names: str) -> None:
        for name in names:
            flag, text, options = _SHARED[name]
            self.option(flag, text, **options)


class _Assign(argparse.Action):
    """Collects NAME=VALUE pairs. A second value for a name would silently replace the first."""

    def __call__(self, parser: Any, namespace: Any, pair: Any, flag: str | None = None) -> None:
        pairs = getattr(namespace, self.dest) or []
        if pair[0] in dict(pairs):
            parser.error(f"{flag} gives {pair[0]} twice")
        setattr(namespace, self.dest, [*pairs, pair])


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, like w=-1") from None


_SHARED: dict[str, tuple[str, str, dict[str, Any]]] = {
    "input": ("input", "a Cobaya input, as for cobaya-run", {"type": Path}),
    "packages": ("-p --packages-path", "Cobaya's packages folder", {"metavar": "DIR"}),
    "force": ("-f --force", "overwrite existing files", {"action": "store_true"}),
    "json": ("--json", "save the result as JSON", {"type": Path, "metavar": "FILE"}),
    "plot": ("--plot", "save a plot (.png, .pdf, .svg)", {"type": Path, "metavar": "FILE"}),
    "seed": ("--seed", "of the random numbers", {"type": int, "default": 0}),
    "workers": (
        "--workers",
        "processes to use (default: every core)",
        {"type": int, "metavar": "N"},
    ),
    "starts": (
        "--starts",
        "starting points of the fit",
        {"type": int, "default": 4, "metavar": "N"},
    ),
    "area": (
        "--area",
        "of simulated maps in square degrees (default: the survey's)",
        {"type": float},
    ),
    "names": ("--params", "the parameters to show", {"nargs": "+", "metavar": "NAME"}),
    "survey": ("output", "a folder, or a .yaml or .sacc file, to write", {"type": Path}),
}


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="copula-wl", description=summary)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, *shared: str) -> _Parser:
        sub = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        sub.shared(*shared)
        return sub

    _survey_commands(command)
    _fit_commands(command)
    _chain_commands(command)
    return parser


def _survey_commands(command: Any) -> None:
    sub = command("examples", "copy the example inputs and recipes into a folder", "force")
    sub.option("folder", "where to put them", type=Path)

    sub = command(
        "check",
        "evaluate an input once, and print what was understood",
        "input",
        "packages",
        "json",
        "force",
    )
    sub.values("--at", "evaluate here rather than at the centre of `ref`")

    sub = command("forecast", "make a survey from its area, scales, sources, noise and a cosmology")
    sub.option("recipe", "a YAML file of those; `examples` has some", type=Path)
    sub.shared("survey", "force")

    add_calibrate(command)

    sub = command("convert", "write a survey as a survey file, SACC or CosmoSIS two-point file")
    sub.option("survey", "a built-in name, or a file in any of those formats")
    sub.option(
        "--format",
        "cosmosis writes a two-point .fits file (default: by the suffix, and .fits is SACC)",
        choices=["yaml", "sacc", "cosmosis"],
    )
    sub.option("--statistics", "those to read, or all (default: cosmic shear)", "NAME", nargs="+")
    sub.option(
        "--cosebis-range",
        "in arcminutes, if the file does not record it",
        ("MIN", "MAX"),
        nargs=2,
        type=float,
    )
    sub.shared("survey", "packages", "force")

    sub = command("mock", "write seeded mock data for an input's `data` option", "input")
    sub.option(
        "output", "a table of the data; with --size, of realisations (text or .npy)", type=Path
    )
    sub.option(
        "--from",
        "own is the input's density",
        choices=["noiseless", *_DRAWS],
        default="own",
        dest="draw_from",
    )
    sub.values("--at", "a true value (default: the centre of `ref`)")
    sub.option("--size", "write this many realisations, one a row", "N", type=int)
    sub.option("--likelihood", "which one, if the input has several surveys", "NAME")
    sub.shared("area", "seed", "packages", "force")


def _fit_commands(command: Any) -> None:
    def fitting(name: str, text: str, level: float) -> _Parser:
        sub = command(name, text, "input")
        sub.values("--fix", "hold a sampled or derived parameter")
        sub.option("--level", "the confidence level", type=float, default=level)
        sub.shared("seed", "json", "plot", "packages", "force")
        return sub

    one_sigma = 0.682689
    sub = fitting("fit", "find the best fit, with HESSE errors and MINOS intervals", one_sigma)
    sub.option(
        "--minos", "MINOS intervals: of all sampled parameters, or of these", "NAME", nargs="*"
    )
    sub.option("--covmat", "save the covariance as a Cobaya proposal matrix", "FILE", type=Path)
    sub.option("--plot-data", "save a plot of the data against the best fit", "FILE", type=Path)
    sub.shared("starts")

    sub = fitting("profile", "profile the likelihood over one or two parameters", one_sigma)
    sub.option("names", "one or two sampled or derived parameters", "PARAM", nargs="+")
    sub.option("--points", "values of each parameter (default: 30, or 15 for two)", "N", type=int)
    sub.option(
        "--range",
        "once for each parameter (default: to three sigma)",
        ("LOW", "HIGH"),
        nargs=2,
        type=float,
        action="append",
    )
    sub.switch("--conditional", "add the slice with all others held at the best fit")
    sub.option("--chain", "add this chain's marginal posterior and credible interval", "PREFIX")
    sub.shared("starts", "workers")

    sub = fitting(
        "coverage", "measure coverage, bias, pulls and the goodness of fit with toys", 0.95
    )
    sub.option("--toys", "how many", "N", type=int, default=1000)
    sub.option(
        "--from",
        "own is the input's density",
        choices=[*_DRAWS, "realisations"],
        default="own",
        dest="draw_from",
    )
    sub.option("--realisations", "take the toys from this table, one a row", "FILE", type=Path)
    sub.values(
        "--at", "a true value; the others are fitted to the data, or to the realisations' mean"
    )
    sub.option(
        "--params", "the parameters to test (default: those with flat priors)", "NAME", nargs="+"
    )
    sub.shared("area", "workers")

    sub = fitting("neyman", "build a Feldman-Cousins interval from toys", 0.95)
    sub.option("name", "a sampled or derived parameter", "PARAM")
    sub.option("--toys", "at each value", "N", type=int, default=1000)
    sub.option("--points", "values of the parameter", "N", type=int, default=11)
    sub.option(
        "--range",
        "of those values (default: one sigma past Wilks's ends)",
        ("LOW", "HIGH"),
        nargs=2,
        type=float,
    )
    sub.option(
        "--from", "own is the input's density", choices=_DRAWS, default="own", dest="draw_from"
    )
    sub.shared("area", "workers")


def _chain_commands(command: Any) -> None:
    def comparing(sub: _Parser, samples: int | None, mocks: int) -> None:
        sub.option(
            "--effective-samples",
            "the fewest that a chain may have",
            "N",
            type=int,
            default=samples,
        )
        sub.option("--mocks", "to fit when the data are noiseless", "N", type=int, default=mocks)
        sub.shared("workers", "packages", "force")

    sub = command(
        "verify", "reweight a chain with the real CAMB, and report how far each mean moves"
    )
    sub.option("chain", "its `output` prefix, like chains/sato2010_copula")
    sub.option("--samples", "how many to recompute", "N", type=int, default=100)
    sub.shared("workers", "json", "packages", "force")

    sub = command("plot", "draw the contours of chains")
    sub.option("chains", "their `output` prefixes", "CHAIN", nargs="+")
    sub.option("-o --output", "the figure", "FILE", type=Path, default=Path("contours.png"))
    sub.values("--mark", "a fiducial value")
    sub.shared("names", "force")

    sub = command(
        "compare", "sample an input under both likelihoods, and say if the choice matters", "input"
    )
    sub.option("-o --output", "a folder (default: chains/INPUT_compare)", "DIR", type=Path)
    sub.switch("--sato2010", "run the paper's convention too")
    sub.values("--mark", "a fiducial value")
    sub.shared("names")
    comparing(sub, None, 400)

    sub = command("reproduce", "make the three figures of Sato, Ichiki & Takeuchi (2010)")
    sub.option("-o --output", "a folder", "DIR", type=Path, default=Path("chains/reproduce"))
    comparing(sub, 10_000, 200)
