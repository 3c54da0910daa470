"""The options of `copula-wl calibrate`, and the arguments that they stand for."""

from argparse import Namespace
from pathlib import Path
from typing import Any


def add_calibrate(command: Any) -> None:
    """Add the subcommand through `command`, which makes its parser."""
    sub = command(
        "calibrate",
        "make a survey from simulated data vectors or maps, and say which density fits them best",
    )
    sub.option(
        "simulations",
        "tables with one realisation a row; or maps (FITS, .npy), or folders of them",
        nargs="+",
        type=Path,
    )
    sub.option("--data", "the table of measured data, or a map", "FILE", type=Path, required=True)
    sub.option(
        "--sources",
        "the redshift of each source plane, or a table of n(z)",
        "Z",
        nargs="+",
        required=True,
    )
    noise = sub.add_mutually_exclusive_group()
    noise.add_argument(
        "--noise",
        nargs="+",
        type=float,
        metavar="POWER",
        help="the white noise power, for all bins or each; 0 if there is none (default: the "
        "column `noise` of the data table)",
    )
    noise.add_argument(
        "--shape-noise",
        nargs=2,
        type=float,
        metavar=("SIGMA_E", "N_GAL"),
        help="or sigma_e per component, and galaxies per square arcminute in each bin",
    )
    sub.option(
        "--simulated-noise",
        "unless the noise is 0: its power is included in the simulations or already subtracted; or "
        "add noise to the maps",
        choices=["included", "subtracted", "add"],
    )
    sub.option(
        "--data-noise",
        "whether the noise power is included in the values of the data table, or already "
        "subtracted (default: subtracted, if the simulations bear that out)",
        choices=["included", "subtracted"],
    )
    sub.option(
        "--units",
        "cl, or dl if the tables hold ell(ell+1)C/2pi",
        choices=["cl", "dl"],
        default="cl",
    )
    sub.option("--side", "the side of flat maps, in degrees", "DEGREES", type=float)
    sub.option(
        "--healpix",
        "for HEALPix maps, what a pixel holds: the field averaged over it, as in real data; or "
        "that of healpy's synfast, smoothed with the pixel window or only sampled",
        choices=["averaged", "smoothed", "sampled"],
    )
    sub.option(
        "--field", "of HEALPix maps (default: convergence)", choices=["convergence", "shear"]
    )
    sub.switch("--nested", "HEALPix files that state no order, such as .npy, are NESTED")
    sub.option(
        "--mask",
        "the weight of each pixel, 0 where there are no data: one map, or one for each bin",
        "FILE",
        nargs="+",
        type=Path,
    )
    sub.option(
        "--bands",
        "logarithmic bands for maps (default: those of the data table)",
        ("ELL_MIN", "ELL_MAX", "NUMBER"),
        nargs=3,
        type=float,
    )
    sub.option(
        "-o --output",
        "a folder, or a .yaml or .sacc file, to write",
        "PATH",
        type=Path,
        required=True,
    )
    sub.option(
        "--plot", "of the marginals and scores (default: beside the survey)", "FILE", type=Path
    )
    sub.option("--seed", "of the noise that is added to maps (default: 0)", type=int)
    sub.shared("json", "force")


def calibrate_arguments(args: Namespace) -> dict[str, Any]:
    """The keywords of `cobaya_copula_wl.calibrate`."""
    noise = dict(zip(("sigma_e", "n_gal"), args.shape_noise)) if args.shape_noise else args.noise
    return {
        "simulations": args.simulations,
        "data": args.data,
        "sources": args.sources[0] if len(args.sources) == 1 else args.sources,
        "noise": noise[0] if isinstance(noise, list) and len(noise) == 1 else noise,
        "simulated_noise": args.simulated_noise,
        "side": args.side,
        "bands": args.bands and dict(zip(("ell_min", "ell_max", "number"), args.bands)),
        "seed": args.seed,
        "data_noise": args.data_noise,
        "units": args.units,
        "healpix": args.healpix,
        "mask": args.mask,
        "field": args.field,
        "nested": args.nested,
    }
