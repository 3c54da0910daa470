"""Wilks's theorem: twice the log of a likelihood ratio follows a chi-square."""

from scipy import stats

from .. import settings
from ..errors import InputError


def wilks_threshold(level: float, dimensions: int = 1) -> float:
    """The rise in chi-square that holds `level` of the probability."""
    if not 0 < settings.number(level, "level") < 1:
        raise InputError(f"a confidence level lies between 0 and 1, like 0.95, not {level!r}")
    return float(stats.chi2.ppf(level, dimensions))
