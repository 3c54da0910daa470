"""What release 0.1.0 computed and wrote. Every later release must pass these unchanged."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import frozen
import numpy as np
import pytest
from frozen import RELEASED
from helpers import command

from cobaya_copula_wl import load_survey

EXPECTED = json.loads((RELEASED / "expected.json").read_text())
_OWN_CAMB = RELEASED / f"camb-{version('camb')}.json"
THEN = json.loads((RELEASED / "built_in.json").read_text()) | EXPECTED
if _OWN_CAMB.exists():
    THEN = json.loads(_OWN_CAMB.read_text())
# Against another CAMB's values, only as well as CAMB's releases agree. See frozen.py.
LOOSER = 1 if version("camb") == "2.0.5" or _OWN_CAMB.exists() else 50


@pytest.mark.parametrize("survey", frozen.SURVEYS)
def test_built_in_surveys_keep_their_values(survey, request):
    real = survey in ("hsc_y1", "kids1000")
    # The real surveys are masked, so the copula of 0.1.0 is no longer their default.
    packages, options = (
        (request.getfixturevalue("packages"), {"form": "wishart"}) if real else (None, {})
    )
    now = frozen.values_of(survey, packages, **options)
    then = THEN[survey]
    # CAMB's own results move by about 1e-6 from one processor to another.
    np.testing.assert_allclose(now["prediction"], then["prediction"], rtol=2e-5 * LOOSER)
    slack = (2e-3 + 1e-4 * then["chi2"]["gaussian"]) * LOOSER
    assert now["ln_l"] == pytest.approx(then["ln_l"], abs=slack)
    assert now["chi2"] == pytest.approx(then["chi2"], abs=2 * slack)


@pytest.mark.parametrize("name", EXPECTED)
def test_stored_surveys_open_whole(name):
    survey = load_survey(RELEASED / name)
    for field, total in EXPECTED[name]["sums"].items():
        assert getattr(survey, field).sum() == pytest.approx(total, rel=1e-12, abs=0)
    assert (survey.realisations is not None) == name.startswith("calibrated")
    assert survey.area == (300 if name.startswith("my_survey") else None)
    assert frozen.ln_l_of_stored(name) == pytest.approx(THEN[name]["ln_l"], abs=1e-3 * LOOSER)


def test_a_stored_mock_opens():
    survey = load_survey(RELEASED / "my_survey", data=RELEASED / "mock.txt")
    np.testing.assert_array_equal(survey.value, np.loadtxt(RELEASED / "mock.txt")[:, -1])


def test_the_stored_chain_resumes_with_no_cache(tmp_path):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    before = np.loadtxt("chains/mine.1.txt")
    run = Path("run.yaml")
    run.write_text(run.read_text().replace("max_samples: 50", "max_samples: 200"))
    command("cobaya-run", run, "--resume", env={"COPULA_WL_CACHE": str(tmp_path / "empty")})
    after = np.loadtxt("chains/mine.1.txt")
    assert len(after) == 200
    np.testing.assert_array_equal(after[: len(before)], before)
