"""Other people's data: fetched by `cobaya-install`, and checked against known digests."""

import csv
import hashlib
import os
import shlex
from fnmatch import fnmatch
from pathlib import Path

from ...errors import InputError
from ...shipped import shipped, shipped_input

_BASE_URL = "https://raw.githubusercontent.com/"


class Download:
    """The files of one data set of `data/downloads.tsv`, under Cobaya's packages path."""

    def __init__(self, name: str, packages_path: str | Path | None) -> None:
        self._name, self._packages_path = name, packages_path
        self._folder = Path(packages_path or "", "data", "cobaya_copula_wl").absolute()
        with shipped("downloads.tsv").open(encoding="utf-8") as file:
            rows = csv.DictReader(file, delimiter="\t")
            self._digests = {row["path"]: row["sha256"] for row in rows if row["set"] == name}

    def _is_whole(self, path: str) -> bool:
        file = self._folder / path
        return (
            file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == self._digests[path]
        )

    def is_installed(self) -> bool:
        """Whether every file is there, with the right digest."""
        return bool(self._packages_path) and all(map(self._is_whole, self._digests))

    def install(self) -> None:
        """Fetch what is missing or damaged. A file gets its name only once its digest is right."""
        import pooch

        base = os.environ.get("COPULA_WL_MIRROR", _BASE_URL).rstrip("/")
        pooch.get_logger().setLevel("WARNING")
        for path, digest in self._digests.items():
            target = self._folder / path
            try:
                pooch.retrieve(f"{base}/{path}", f"sha256:{digest}", target.name, target.parent)
            except (OSError, ValueError) as error:
                raise InputError(f"could not download {base}/{path}: {error}") from None

    def files(self, pattern: str) -> list[Path]:
        """The installed files whose names match, in alphabetical order."""
        paths = sorted(path for path in self._digests if fnmatch(Path(path).name, pattern))
        for path in paths:
            if not self._packages_path or not self._is_whole(path):
                fault = "Cobaya has no packages path"
                if self._packages_path:
                    fault = f"{self._folder / path} is missing or damaged"
                raise InputError(
                    f"the {self._name} data are not installed: {fault}. Run: {self._command()}"
                )
        return [self._folder / path for path in paths]

    def file(self, pattern: str) -> Path:
        """The one installed file whose name matches."""
        (path,) = self.files(pattern)
        return path

    def _command(self) -> str:
        """What installs this data set. Naming a lensing likelihood would fetch every survey."""
        if self._name.startswith("wmap"):
            target = ["cobaya_copula_wl.WMAP"]
        else:
            example = shipped_input(f"{self._name}.yaml")
            if not example.exists():
                example = shipped_input(f"{self._name}_gaussian.yaml")
            target = [str(example), "--skip-global"]
        return shlex.join(["cobaya-install", *target, "-p", str(self._packages_path or "packages")])
