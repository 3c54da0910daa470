"""Only three files use the private or undocumented names of Cobaya and CAMB."""

import ast
import inspect
import re

import camb
import pytest
from cobaya.likelihood import Likelihood
from cobaya.model import Model
from cobaya.output import OutputReadOnly
from cobaya.parameterization import Parameterization
from cobaya.prior import Prior
from cobaya.samplers.mcmc import MCMC
from cobaya.theories.camb.camb import CAMB
from helpers import ROOT

PACKAGE = ROOT / "cobaya_copula_wl"
ALLOWED = {"internals.py", "theories/camb_internals.py", "samplers/mcmc_internals.py"}
CLASSES = (CAMB, Likelihood, Model, MCMC, OutputReadOnly, Parameterization, Prior, camb.CAMBdata)
# These have no underscore, but are no part of Cobaya's documented interface either.
UNDOCUMENTED = {
    *("collectors", "derived_extra", "extra_attrs", "initial_power_args", "nonlin_args"),
    *("z_pool_for_perturbations", "input_params_extra", "requirement_providers", "f_locals"),
}


@pytest.fixture(scope="module")
def theirs():
    files = {inspect.getmodule(base) for kind in CLASSES for base in kind.__mro__}
    sources = [inspect.getsource(x) for x in files if x.__name__.startswith(("cobaya.", "camb."))]
    return UNDOCUMENTED | set(re.findall(r"\b_[a-z]\w+", "".join(sources)))


def names_used(node, own_self=False):
    """Attributes, keywords, members and imports. Those of a class with no base are its own."""
    match node:
        case ast.ClassDef(bases=bases, body=body):
            own_self = not bases
            for member in body if bases else ():
                targets = getattr(member, "targets", [getattr(member, "target", member)])
                yield from (getattr(x, "name", getattr(x, "id", None)) for x in targets)
        case ast.Attribute(value=ast.Name(id="self")) if own_self:
            pass
        case ast.Attribute(attr=name) | ast.keyword(arg=name) | ast.alias(name=name):
            yield name
        case ast.Call(func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, name, *_]):
            yield getattr(name, "value", None)
    for child in ast.iter_child_nodes(node):
        yield from names_used(child, own_self)


def test_private_names_stay_in_their_files(theirs):
    found = {
        path.relative_to(PACKAGE).as_posix(): theirs & {*names_used(ast.parse(path.read_bytes()))}
        for path in PACKAGE.rglob("*.py")
    }
    assert all(found[name] for name in ALLOWED)
    assert {name: used for name, used in found.items() if used and name not in ALLOWED} == {}


@pytest.mark.parametrize(
    "code",
    [
        "class A(Likelihood):\n def f(self): self._states.clear()",
        "class A(Likelihood):\n _at_resume_prefer_new = []",
        "class A(CAMB):\n def _get_z_dependent(self): pass",
        "model.logposterior(x, _no_check=True)",
        "getattr(theory, '_current_state', None)",
        "theory.collectors",
    ],
)
def test_each_kind_of_use_is_seen(theirs, code):
    assert theirs.intersection(names_used(ast.parse(code)))
