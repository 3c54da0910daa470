"""Names for the array types in signatures."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
