"""Reading the chains that Cobaya wrote."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from cobaya.output import OutputReadOnly
from getdist import MCSamples, chains
from getdist.cobaya_interface import get_info_params, get_range

from .chain_files import file_of, is_chain, prefix_of, read_samples
from .errors import InputError
from .models import Info, of_chain

BURN_IN = 0.3  # the share of a Markov chain that is dropped, as Cobaya's manual advises
STILL = 1e-7  # a column that scatters by less than this share of its mean does so by rounding
_FEWEST_SAMPLES = 10  # fewer give no density estimate
# Cobaya records `sampler_type` for these too, but its older versions did not.
_SAMPLER_TYPES = {"mcmc": "mcmc", "polychord": "nested", "evaluate": "uncorrelated"}
_log = logging.getLogger(__name__)
chains.print_load_details = False  # as Cobaya sets it


def chain_prefix(chain: str | Path) -> str:
    """The `output` prefix of a chain that is named by it, or by any of its files."""
    prefix = prefix_of(chain)
    if not is_chain(prefix):
        if file_of(prefix, "minimize.updated.yaml").is_file():
            raise InputError(f"{prefix} is the one point that `minimize` found, and not a chain")
        raise InputError(f"no chain at {prefix}: there is no {file_of(prefix, 'updated.yaml')}")
    return prefix


def chain_input(chain: str | Path) -> Info:
    """The input that a chain was run with, with every default filled in."""
    prefix = chain_prefix(chain)
    return of_chain(OutputReadOnly(prefix).get_updated_info(), prefix)


def chain_sampler(chain: str | Path) -> str:
    """The name of the sampler that made a chain."""
    return _history(chain_prefix(chain))[0]


def chain_samples(chain: str | Path, to_getdist: bool = False) -> Any:
    """All ranks' samples of the posterior, as one `DataFrame` or GetDist `MCSamples`.

    A burn-in is dropped if the chain's own files show that it has one. The log says which was
    the case.
    """
    prefix = chain_prefix(chain)
    info = _read_settings(file_of(prefix, "updated.yaml"))
    sampler, options, skipped = _history(prefix)
    kind = options.get("sampler_type") or _SAMPLER_TYPES.get(sampler)
    if sampler in ("evaluate", "minimize"):
        raise InputError(f"{prefix} holds the output of `{sampler}`, which is no posterior sample")
    parts = [read_samples(Path(file)) for file in OutputReadOnly(prefix).find_collections()]
    if kind is None and any(_repeats_points(part) for part in parts):
        kind = "mcmc"

    if kind == "mcmc" and not skipped:
        parts = [part.iloc[round(BURN_IN * len(part)) :] for part in parts]
        choice = f"the first {BURN_IN:.0%} is dropped as burn-in"
    else:
        reason = "`post` dropped the burn-in" if skipped else "they are not from a Markov chain"
        choice = f"all samples are used, since {reason}"
    parts = [kept for part in parts if len(kept := part[part["weight"] > 0])]
    if sum(map(len, parts)) < _FEWEST_SAMPLES:
        raise InputError(f"the chain at {prefix} has too few samples")
    _log.info("%s: %s.", prefix, choice)
    if "sampler" in info:  # `post` cools a chain, and leaves this block out
        parts = _cooled(parts, options.get("temperature") or 1)
    if to_getdist:
        return _getdist_samples(parts, info, "mcmc" if kind == "mcmc" else "nested")
    return pd.concat(parts, ignore_index=True)


class _Loader(yaml.SafeLoader):
    """Reads Python objects as null: a chain's samples do not need its likelihood's classes."""


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)


def _read_settings(path: Path) -> Info:
    try:
        settings = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError:
        settings = None
    if not isinstance(settings, dict):
        raise InputError(f"{path} is damaged: it is not the YAML that Cobaya writes")
    return settings


def _history(prefix: str) -> tuple[str, dict[str, Any], bool]:
    """The sampler's name and options, and whether `post` has skipped any of its samples."""
    samplers = _read_settings(file_of(prefix, "updated.yaml")).get("sampler")
    skipped = False
    # What `post` did, and to whose samples, is only in the copy of its input.
    if not samplers and file_of(prefix, "input.yaml").is_file():
        given = _read_settings(file_of(prefix, "input.yaml"))
        samplers, skipped = given.get("sampler"), bool((given.get("post") or {}).get("skip"))
    name, options = next(iter((samplers or {"": None}).items()))
    parent = prefix.rpartition(".post.")[0]
    if parent and is_chain(parent) and (not name or ".post." in parent):
        name, options, skipped_before = _history(parent)
        skipped = skipped or skipped_before
    return name, options or {}, skipped


def _repeats_points(part: pd.DataFrame) -> bool:
    """Whether the weights count how long a Markov chain stayed at each point."""
    weights = part["weight"].to_numpy()
    return bool((weights == weights.round()).all() and (weights > 1).any())


def _cooled(parts: list[pd.DataFrame], temperature: float) -> list[pd.DataFrame]:
    """Samples of the posterior to the power 1 / `temperature`, reweighted to the posterior."""
    if temperature == 1:
        return parts
    lowest = min(part["minuslogpost"].min() for part in parts)
    return [
        part.assign(
            weight=part["weight"] * np.exp((1 - temperature) * (part["minuslogpost"] - lowest)),
            minuslogpost=temperature * part["minuslogpost"],
        )
        for part in parts
    ]


def _getdist_samples(parts: list[pd.DataFrame], info: Info, kind: str) -> MCSamples:
    params = {name: block or {} for name, block in get_info_params(info).items()}
    # GetDist can estimate nothing if any column has a gap.
    names = [n for n in parts[0].columns[2:] if all(np.isfinite(p[n]).all() for p in parts)]
    blocks = [params.get(name, {}) for name in names]
    return MCSamples(
        samples=[part[names].to_numpy(copy=True) for part in parts],
        weights=[part["weight"].to_numpy(copy=True) for part in parts],
        loglikes=[part["minuslogpost"].to_numpy(copy=True) for part in parts],
        sampler=kind,
        names=[name if "prior" in block else f"{name}*" for name, block in zip(names, blocks)],
        labels=[block.get("latex") or n.replace("_", r"\ ") for n, block in zip(names, blocks)],
        ranges={name: get_range(block) for name, block in zip(names, blocks)},
        renames={
            name: block["renames"] for name, block in zip(names, blocks) if "renames" in block
        },
    )


def credible_interval(samples: Any, name: str, level: float) -> tuple[float, float]:
    """GetDist's marginal limits. Where it finds one side open, that end is the prior's."""
    if list(samples.contours) != [level]:
        samples.updateSettings({"contours": [level]})
    limit = samples.getMargeStats().parWithName(name).limits[0]
    return float(limit.lower), float(limit.upper)


def varies(samples: Any, name: str) -> bool:
    """Whether a parameter of these GetDist samples moves by more than rounding."""
    return bool(samples.std(name) > STILL * abs(samples.mean(name)))
