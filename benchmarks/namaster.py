"""Band powers and windows of masked HEALPix maps: ours against NaMaster's.

NaMaster does not build from pip everywhere, so it runs in an environment of its own:

    micromamba create -y -p nmt -c conda-forge namaster
    python benchmarks/namaster.py nmt/bin/python

Each line gives the largest difference: of band powers in units of their errors, and of windows as a
fraction of their peak. "Same settings" has NaMaster sum over pixels without iterating, as we do.
"Defaults" is another estimator for masks with sharp edges, with windows of its own. The last column
reads NaMaster's saved windows through a survey file, and compares with its own prediction.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import healpy as hp
import numpy as np

NSIDE, REALISATIONS = 64, 20
EDGES = np.array([8, 20, 36, 56, 80, 104, 129])
ELL = np.arange(3 * NSIDE)
SPECTRUM = 1.5e-8 / (1 + (ELL / 60) ** 1.35) * (ELL > 1)
SETTINGS = {"same": {"n_iter": 0, "n_iter_mask": 0, "lmax_mask": 5 * NSIDE}, "defaults": {}}


def masks():
    """Two for each case, so that the cross spectrum has a window of its own."""
    rng = np.random.default_rng(0)
    x, y, z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
    holes = rng.random(len(x)) > 0.1
    cap, small = (x + z) / 2**0.5 > 0.4, x > 0.98
    strips = (np.abs(z) < 0.08) & (np.cos(3 * np.arctan2(y, x)) > 0)
    return {
        "30% cap, holes, weights": [cap * holes, cap * (1.2 + y) / 2.2],
        "1% cap": [small, small * holes],
        "narrow fields": [strips, strips * holes],
    }


def with_namaster(folder):
    """This part runs in NaMaster's environment."""
    import pymaster as nmt

    given = np.load(folder / "given.npz")
    spin = 2 * (given["maps"].shape[2] - 1)
    # Convergence has a band for the monopole, which is then dropped.
    band = np.where(EDGES[-1] > ELL, np.searchsorted(EDGES, ELL, "right") - 1, -1)
    band = band if spin else np.where(ELL == 0, 0, np.where(band < 0, -1, band + 1))
    bins = nmt.NmtBin(bpws=band, ells=ELL, weights=2.0 * ELL + 1, lmax=ELL[-1])
    pairs = [(0, 0), (0, 1), (1, 1)]
    for name, options in SETTINGS.items():
        fields = [
            [nmt.NmtField(mask, own, **options) for mask, own in zip(given["masks"], maps)]
            for maps in given["maps"]
        ]
        spaces = [nmt.NmtWorkspace.from_fields(fields[0][a], fields[0][b], bins) for a, b in pairs]
        powers = [
            [
                w.decouple_cell(nmt.compute_coupled_cell(f[a], f[b]))
                for w, (a, b) in zip(spaces, pairs)
            ]
            for f in fields
        ]
        theory = np.array([SPECTRUM, 0 * ELL, 0 * ELL, SPECTRUM[::-1]])[: 4 if spin else 1]
        predicted = [w.decouple_cell(w.couple_cell(theory))[0] for w in spaces]
        np.savez(folder / f"{name}.npz", powers=powers, predicted=predicted)
        windows = {f"w_{a}_{b}": w.get_bandpower_windows() for w, (a, b) in zip(spaces, pairs)}
        np.savez(folder / f"{name}_windows.npz", **windows)


def saved_windows(folder, name, powers):
    """NaMaster's windows as a survey file gives them, once it has passed the checks."""
    from cobaya_copula_wl import load_survey

    bins = np.repeat(np.triu_indices(2), len(EDGES) - 1, axis=1)
    table = np.c_[bins.T, np.tile(EDGES[:-1], 3), np.tile(EDGES[1:], 3), powers[0]]
    np.savetxt(folder / "bands.txt", table, header="bin1 bin2 ell_min ell_max value")
    np.save(folder / "cov.npy", np.diag(powers.var(axis=0)))
    keys = "band_powers: bands.txt\ncovariance: cov.npy\nsources: [1, 1.1]\n"
    (folder / "survey.yaml").write_text(f"{keys}windows: {name}_windows.npz")
    return load_survey(folder / "survey.yaml").windows


def dense(windows):
    """(E, B) by rows by ell from 0."""
    table = np.zeros((2, windows.weights.shape[0], len(ELL)))
    for own, weights in zip(table, (windows.weights, windows.b_weights)):
        own[:, windows.ell.astype(int)] = 0 if weights is None else weights.toarray()
    return table


def compare(python, folder, field, weights):
    from cobaya_copula_wl.maps.decoupling import MaskedSky
    from cobaya_copula_wl.maps.healpix import HealpixGeometry

    np.random.seed(1)  # noqa: NPY002 (healpy draws from this)
    spectra = [SPECTRUM, SPECTRUM, 0 * SPECTRUM, 0 * SPECTRUM]
    skies = np.array([hp.synfast(spectra, NSIDE, new=True) for _ in range(2 * REALISATIONS)])
    skies = skies[:, 1:] if field == "shear" else skies[:, :1]
    maps = np.stack((skies[::2], 0.8 * skies[::2] + 0.6 * skies[1::2]), axis=1)
    np.savez(folder / "given.npz", maps=maps, masks=weights)
    subprocess.run([python, __file__, "--namaster", folder], check=True)

    geometry = HealpixGeometry(NSIDE, (EDGES[:-1], EDGES[1:]), field, "sampled", dl=False)
    sky = MaskedSky(geometry, weights, 2)
    ours, figures = np.array([sky.band_powers(own)[0] for own in maps]), []
    for name in SETTINGS:
        theirs = np.load(folder / f"{name}.npz")
        powers = theirs["powers"][:, :, 0, 1 - len(EDGES) :].reshape(REALISATIONS, -1)
        windows = dense(saved_windows(folder, name, powers))
        figures.append(np.max(np.abs(ours - powers) / powers.std(axis=0)))
        figures.append(np.max(np.abs(dense(sky.windows) - windows) / windows[0].max(1)[:, None]))
    predicted = windows[0] @ SPECTRUM + windows[1] @ SPECTRUM[::-1]
    figures.append(np.abs(predicted / theirs["predicted"][:, 1 - len(EDGES) :].ravel() - 1).max())
    return figures


def main(python):
    print("| Mask | Field | Same settings: powers | Windows | Defaults: powers | Windows | Saved |")
    print("|---" * 7 + "|")
    for name, weights in masks().items():
        for field in ("convergence", "shear"):
            with tempfile.TemporaryDirectory() as folder:
                figures = compare(python, Path(folder), field, np.array(weights, dtype=float))
            print(f"| {name} | {field} |", *(f"{x:.1e} |" for x in figures), flush=True)


if __name__ == "__main__":
    with_namaster(Path(sys.argv[2])) if sys.argv[1] == "--namaster" else main(sys.argv[1])
