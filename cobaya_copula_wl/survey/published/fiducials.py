"""The fiducial signals that the published data sets leave out."""

from dataclasses import replace

from ...shipped import shipped
from ..formats.tables import read_table
from ..record import Survey


def with_shipped_fiducial(survey: Survey) -> Survey:
    """Add `data/NAME/fiducial.txt`: every row at the Gaussian best fit of the example input."""
    table = read_table(shipped(f"{survey.name}/fiducial.txt"))
    return replace(survey, fiducial=table.values[:, 0])
