"""The scale cuts of a survey's publication."""

import yaml

from ...shipped import shipped
from ..cuts import with_cuts
from ..record import Survey


def with_published_cuts(survey: Survey) -> Survey:
    """Apply `data/NAME/cuts.yaml`, which is a list as in the option `cuts`."""
    cuts = yaml.safe_load(shipped(f"{survey.name}/cuts.yaml").read_bytes())
    return with_cuts(survey, {"cuts": cuts})
