"""What we need of Cobaya and that it does not document, under names of our own."""

from cobaya.model import LogPosterior, Model
from cobaya.theory import Theory

from .arrays import Array


def forget_results(component: Theory) -> None:
    """Empty a component's cache, so that it computes again at points that it has seen."""
    component._states.clear()


def dependents(theory: Theory) -> list[Theory]:
    """The components that use the results of `theory`, directly or not."""
    dependencies = theory.provider.model._dependencies
    return [component for component, sources in dependencies.items() if theory in sources]


def ln_posterior_inside_bounds(model: Model, point: Array, derived: bool = False) -> LogPosterior:
    """`model.logposterior`, without its slow checks that `point` has the right form."""
    return model.logposterior(point, return_derived=derived, _no_check=True)
