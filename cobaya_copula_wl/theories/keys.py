"""The names under which the cache holds CAMB's results, and surrogates.

A name only finds a candidate. What it cannot see, `finding.py` checks by running CAMB.
"""

import hashlib
import inspect
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from .. import cache
from ..surrogate.task import Target
from .products import ONE_LOOP, Layout
from .stored import FORMAT

if TYPE_CHECKING:
    from .fast_camb import FastCAMB

# Options that cannot change ln L.
_BOOKKEEPING = ("input_params", "output_params", "params", "speed", "stop_at_error", "version")


def results_key(camb: "FastCAMB", layout: Layout, fixed_inputs: Mapping[str, float]) -> str:
    """Digests all that a result of CAMB depends on, but for the values of the inputs that vary.

    Only the part after the dash depends on what is requested, and on how far in k.
    """
    extra_args, wanted, *others = camb.settings
    names = sorted([*camb.slow_inputs, *camb.input_params])
    settings = [extra_args | {"kmax": None}, others, names, fixed_inputs]
    requests = [extra_args.get("kmax"), wanted, layout.to_json()]
    if any(product.kind == ONE_LOOP for product in layout.products):
        requests.append(version("fast-pt"))
    physics = cache.digest([FORMAT, type(camb), _code_digest(camb.camb), settings])
    return f"{physics}-{cache.digest(requests)}"


def _code_digest(module: ModuleType) -> str:
    """A modified CAMB keeps its version number, so its files are read."""
    folder = Path(inspect.getfile(module)).parent
    hasher = hashlib.sha256()
    for path in (module.baseconfig.CAMBL, *sorted(folder.glob("*.py"))):
        hasher.update(Path(path).read_bytes())
    return hasher.hexdigest()


def surrogate_key(camb: "FastCAMB", results: str, target: Target) -> str:
    """Adds all that the posterior depends on. Starting points and labels are no part of that."""
    model = camb.provider.model
    info = model.info()
    params = {
        name: {key: entry.get(key) for key in ("prior", "value", "derived")}
        if isinstance(entry, Mapping)
        else entry
        for name, entry in info["params"].items()
    }
    blocks = info["likelihood"] | info["theory"]
    components = {
        component.get_name(): [
            {key: x for key, x in blocks[component.get_name()].items() if key not in _BOOKKEEPING},
            # Our likelihoods put the digest of their data after the release.
            str(component.get_version()).partition("+")[2],
        ]
        for component in model.components
        if component is not camb and isinstance(blocks.get(component.get_name()), Mapping)
    }
    posterior = [params, model.prior.params, info.get("prior"), components]
    return cache.digest([results, posterior, target._replace(budget=0)])
