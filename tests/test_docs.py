"""The commands and snippets of the manual, shortened."""

import re
import shlex
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from cobaya import run
from cobaya.yaml import yaml_dump_file, yaml_load
from helpers import FAST, ROOT, quick_paper
from targets import SAMPLER

from cobaya_copula_wl import examples
from cobaya_copula_wl.cli import main
from cobaya_copula_wl.cli.parser import build_parser

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORTER = {
    "coverage": "--toys 20 --workers 1",
    "neyman": "--toys 30 --points 3 --workers 1",
    "profile": "--points 5 --workers 1",
    "verify": "--samples 10 --workers 1",
}
# These take minutes or need downloads. Other tests run them in a smaller form.
ONLY_PARSED = ("compare", "reproduce")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M)


def short_run(path):
    run(
        path, force=True, debug=40, override={"sampler": {SAMPLER: {"max_samples": 400, "seed": 1}}}
    )


def save_masked_maps():
    np.random.seed(0)  # noqa: NPY002 (healpy draws from this)
    cl = 1e-7 / np.arange(1, 49)
    skies = [hp.synfast([cl, cl, 0 * cl, 0 * cl], 16, new=True)[1:] for _ in range(10)]
    np.save("skies.npy", skies[1:]), hp.write_map("sky.fits", skies[0], dtype=float)
    hp.write_map("footprint.fits", np.arange(3072) < 2000, dtype=np.uint8)
    np.save("mask.npy", np.indices((64, 64))[0] < 50)


def follow(line):
    words = shlex.split(line, comments=True)
    if words[0] == "copula-wl":
        build_parser().parse_args(words[1:])
        if words[1] not in ONLY_PARSED:
            assert main(words[1:] + SHORTER.get(words[1], "").split() + ["-f"]) == 0, line
    elif words[0] == "cobaya-run" and "hsc" not in line:
        short_run(words[1])
    else:
        assert all(Path(word).exists() for word in words if word.startswith("inputs/"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.usefixtures("trained_paper")
def test_a_page_can_be_followed(page):
    examples("inputs")
    Path("inputs/sato2010_copula.yaml").unlink()
    yaml_dump_file("inputs/sato2010_copula.yaml", quick_paper())
    if page.name in ("fits.md", "chains.md"):
        short_run("inputs/sato2010_copula.yaml")
    maps = 0.01 * np.random.default_rng(0).standard_normal((31, 64, 64))
    Path("maps").mkdir()
    np.save("maps/stack.npy", maps[1:]), np.save("observed.npy", maps[0])
    if page.name == "masks.md":
        save_masked_maps()
    for language, text in blocks(page):
        if language == "yaml":
            info = yaml_load(text)
            if name := re.match(r"# (\S+\.yaml)\n", text):
                if FAST in info.get("theory", {}):
                    info["theory"][FAST]["extra_args"]["lAccuracyBoost"] = 0.5
                    info["theory"][FAST]["tolerance"] = 0.5
                    next(iter(info["likelihood"].values()))["k_max"] = 1
                yaml_dump_file(name[1], info)
            if "post" in info:
                info["post"]["add"]["likelihood"]["cobaya_copula_wl.GaussianLikelihood"][
                    "k_max"
                ] = 1.5
                assert len(run(info, debug=40)[1].samples(combined=True)) > 100
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for line in text.splitlines():
                follow(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
