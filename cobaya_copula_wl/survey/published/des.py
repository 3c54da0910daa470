"""The Dark Energy Survey's correlation functions: four bins, from 2.5 to 250 arcminutes."""

from dataclasses import replace

from ...physics.rows import CORRELATIONS
from ..formats.sacc_file import read_sacc
from ..formats.two_point_reading import read_two_point
from ..record import Survey
from .cuts import with_published_cuts
from .downloads import Download


def read_des_y1_shear(download: Download) -> Survey:
    """DES Y1 (Troxel et al. 2018), from a copy that has only the rows within its scale cuts."""
    survey = read_sacc(download.file("*.fits"), CORRELATIONS)
    return replace(survey, name="des_y1_shear", sky="flat", angles="centre")


def read_des_y3_joint(download: Download) -> Survey:
    """The DES half of DES and KiDS (2023). It is not the data vector of DES Y3's own release."""
    survey = read_two_point(download.file("*.fits"), CORRELATIONS)
    return with_published_cuts(replace(survey, name="des_y3_joint", sky="curved", angles="average"))
