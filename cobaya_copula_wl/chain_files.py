"""The files that Cobaya writes for a chain: their names, and the rows of samples."""

import io
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
from cobaya.output import OutputReadOnly

from .errors import InputError


def file_of(chain: OutputReadOnly | str, ending: str) -> Path:
    """PREFIX.`ending`, or in a bare folder just `ending`. `chain` may be that prefix."""
    output = OutputReadOnly(chain) if isinstance(chain, str) else chain
    return Path(output.add_suffix(ending, separator=".")).absolute()


def prefix_of(name: str | Path) -> str:
    """The `output` prefix of a chain that is named by it, or by any of its files.

    If that prefix is a bare folder, it is returned with a last slash, as Cobaya needs it.
    """
    prefix = re.sub(r"(\.|(?<=[/\\])|^)(\d+\.txt|(updated|input)\.yaml)$", "", str(name)) or "."
    if not is_chain(prefix) and Path(prefix).is_dir():
        return os.path.join(prefix, "")  # noqa: PTH118 (a `Path` drops the slash)
    return prefix


def is_chain(prefix: str) -> bool:
    """Whether Cobaya has recorded a run with this `output`."""
    return file_of(prefix, "updated.yaml").is_file()


def drop_unfinished_line(path: Path) -> None:
    """Mend the samples of a run that was killed while it wrote, which Cobaya cannot resume."""
    if not path.is_file():
        return
    content = path.read_bytes()
    if content.count(b"\n") < 2:  # the header at most
        path.unlink()
    elif not content.endswith(b"\n"):
        os.truncate(path, content.rfind(b"\n") + 1)


def read_samples(path: Path) -> pd.DataFrame:
    """One rank's file, by column name. A last line that is still being written is left out."""
    header, _, body = path.read_text(encoding="utf-8-sig").partition("\n")
    names = header.lstrip("#").split()
    if not header:
        return pd.DataFrame({"weight": []})
    if not header.startswith("#") or names[:2] != ["weight", "minuslogpost"]:
        raise InputError(f"{path} does not begin with the column names of a Cobaya chain")
    body = body[: body.rfind("\n") + 1]
    try:
        rows = np.loadtxt(io.StringIO(body), ndmin=2) if body else np.empty((0, len(names)))
        frame = pd.DataFrame(rows, columns=names)
    except ValueError:
        raise InputError(f"{path} is damaged: not every row has {len(names)} numbers") from None
    # A derived parameter called `chi2` gives two such columns. Cobaya leaves the first empty,
    # and writes the parameter into the second, in place of the total.
    return frame.loc[:, ~frame.columns.duplicated(keep="last")]
