"""The type of arrays in signatures, and a guard for those that are shared."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def read_only(array: Array) -> Array:
    """A view that raises on any change in place, for handing to a user's code."""
    view = array.view()
    view.flags.writeable = False
    return view
