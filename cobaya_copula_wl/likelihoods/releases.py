"""Whether a chain that another release began still has the copula density that it began with.

A record names the release but not the density, so the chain's own samples must tell.
"""

import logging

from cobaya import mpi
from cobaya.model import Model

from .. import __version__
from ..errors import InputError
from ..resuming import chi2_errors
from ..runs import Run, is_copula

# In chi-square. The same density comes back to this, through the rounding of a chain's file.
SAME_DENSITY = 2e-3

_CHANGED = (
    "Unless you have edited the data or the model, the copula's density has changed between the "
    "releases: see CHANGELOG.md, which may give an option for the earlier one."
)
_REWEIGHT = "Or reweight it with `post`, by removing this likelihood and adding it again."

_log = logging.getLogger(__name__)


def copulas_of_other_releases(model: Model, run: Run) -> dict[str, tuple[str, str]]:
    """For each copula of the model that continues one, the name and release in the chain."""
    return recorded_by_other_releases(model, run) if run.earlier and run.output else {}


@mpi.from_root
def recorded_by_other_releases(model: Model, run: Run) -> dict[str, tuple[str, str]]:
    """The same, for a chain that may only be read."""
    # `post` may rename a likelihood, but its prefix stays.
    names = {x.prefix: name for name, x in model.likelihood.items() if is_copula(x.get_defaults())}
    found = {}
    for then, block in run.recorded_copulas().items():
        # A class that is given as `external` records no version.
        release = str(block.get("version") or "").partition("+")[0]
        if release != __version__ and (now := names.get(block.get("prefix") or "")):
            found[now] = then, f"release {release}" if release else "an unrecorded release"
    return found


def changed_density_advice(name: str, release: str) -> str:
    """For a finished chain of that `release` whose copula `name` now gives other values."""
    return f"{_began(name, release)} {_CHANGED} {_REWEIGHT}"


def _began(name: str, release: str) -> str:
    return f"{name}: {release} began this chain, and this is {__version__}."


def check_copula_density(model: Model, run: Run, points: int, tolerance: float) -> None:
    """Recompute `points` of such a chain's samples, and stop or warn if the copula disagrees.

    `tolerance` is the rms difference in chi-square that the theory alone could cause. Under
    `--allow-changes` and in `post` a difference may be meant, so there it only warns.
    """
    if not (copulas := copulas_of_other_releases(model, run)):
        return
    errors = chi2_errors(model, run, points, {now: then for now, (then, _) in copulas.items()})
    for name, (_, release) in copulas.items():
        if (error := errors.get(name, 0)) < SAME_DENSITY:
            continue
        facts = (
            f"{_began(name, release)} At its last samples the chi-square now differs by "
            f"{error:.2g}."
        )
        if run.must_match and not error < tolerance:
            raise InputError(
                f"{facts} {_CHANGED} The chain is untouched. Finish it with the release that began "
                f"it, or give another `output` to begin a new chain. {_REWEIGHT}"
            )
        if mpi.is_main_process():
            cause = "The theory's own errors" if run.must_match else "Your own changes"
            outcome = (
                "the new weights are those of the present density"
                if run.is_post
                else "the chain now mixes two densities, and you should begin a new one"
            )
            _log.warning(
                "%s %s could cause that, or else the copula's density has changed between the "
                "releases. If CHANGELOG.md says so for a survey like yours, %s.",
                *(facts, cause, outcome),
            )
