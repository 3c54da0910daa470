"""Figures of results. Each function returns a Matplotlib figure, and `save` writes one."""

from .calibration import calibration
from .contours import contours
from .coverage import coverage
from .files import check_format, save
from .fit import fit
from .neyman import belt
from .profile import profile
from .spectra import best_fit, spectra

__all__ = [
    "belt",
    "best_fit",
    "calibration",
    "check_format",
    "contours",
    "coverage",
    "fit",
    "profile",
    "save",
    "spectra",
]
