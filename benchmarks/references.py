"""Our predictions for the published surveys, against those of CosmoSIS, KiDS and Cobaya.

python benchmarks/references.py FOLDER [NAME ...]

FOLDER has the stored vectors, and the surveys must be installed in Cobaya's packages path.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cobaya.tools import resolve_packages_path
from stored_vectors import REFERENCES, chi2_of, likelihood_at


def row(name, folder, packages):
    reference = REFERENCES[name](folder, packages)
    differences, fits = [], []
    for own_camb in (False, True):
        if not own_camb and reference.tables is None:
            differences.append("")
            fits.append("")
            continue
        like = likelihood_at(reference, packages, own_camb)
        differences.append(f"{chi2_of(like.band_powers() - reference.vector, like):.4f}")
        fits.append(f"{like.goodness_of_fit():.2f}")
    theirs = reference.chi2 or chi2_of(like.data - reference.vector, like)
    return [name, str(len(like.data)), *differences, f"{theirs:.2f}", *fits]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(REFERENCES)}")
    args = parser.parse_args()
    print(
        "Reference | Points | Difference: their P(k) | our CAMB | "
        "Data: theirs | ours, their P(k) | ours, our CAMB"
    )
    for name in args.names or REFERENCES:
        print(" | ".join(row(name, args.folder, resolve_packages_path())), flush=True)
