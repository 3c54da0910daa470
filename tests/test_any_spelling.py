"""A survey gives the same ln L in any accepted spelling, order of rows and numbering of bins."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from cobaya_copula_wl import load_survey
from cobaya_copula_wl.likelihoods.copula_inputs import copula_rows
from cobaya_copula_wl.likelihoods.densities import copula_density, gaussian_density
from cobaya_copula_wl.survey.formats.writing import save_table

EDGES = np.array([100, 200, 400, 800])
ELL = np.arange(100, 800)
WEIGHTS = (np.digitize(ELL, EDGES)[:, None] == [1, 2, 3]) / np.diff(EDGES)
Z = 0.025 + 0.05 * np.arange(50)
N_OF_Z = np.exp(-0.5 * ((Z[:, None] - [0.6, 0.9, 1.3]) / 0.12) ** 2)
MODES = np.array([[0.01, 0.0], [0.005, 0.02], [0.002, -0.01]])
BIN1, BIN2 = np.repeat(np.triu_indices(3), 3, axis=1)
BAND = np.tile([0, 1, 2], 6)
NOISE = 1e-9 * (BIN1 == BIN2)
KEPT = np.arange(18) != 5


def toy_power(depth, bin1, bin2):
    """Times 1 / ell, a spectrum that tells every pair of bins apart."""
    return 1e-6 * np.minimum(depth[bin1], depth[bin2]) * np.sqrt(depth[bin1] * depth[bin2])


SIGNAL = toy_power(np.array([0.6, 0.9, 1.3]), BIN1, BIN2) * (1 / ELL @ WEIGHTS)[BAND]


def wishart_draws(count):
    rng, draws = np.random.default_rng(0), np.empty((count, 18))
    for band in range(3):
        power, rows = np.empty((3, 3)), band == BAND
        power[BIN1[rows], BIN2[rows]] = power[BIN2[rows], BIN1[rows]] = (SIGNAL + NOISE)[rows]
        modes = rng.standard_normal((count, 100 * 2**band, 3)) @ np.linalg.cholesky(power).T
        draws[:, rows] = (modes[..., BIN1[rows]] * modes[..., BIN2[rows]]).mean(axis=1)
    return draws - NOISE


VALUE, *DRAWS = wishart_draws(101)


def ln_l(path, **options):
    """Under both densities, of a prediction that uses every table."""
    survey = load_survey(path, **options)
    depth = survey.sources.mean_z + survey.shift_modes @ [1.0, -0.5]
    theory = toy_power(depth, survey.rows.bin1, survey.rows.bin2)
    theory *= survey.windows.weights @ (1 / survey.windows.ell)
    data = survey.value[survey.kept]
    return [
        gaussian_density(survey).given(data)(theory[survey.kept])[0],
        copula_density(survey).given(data)(theory[copula_rows(survey)])[0],
    ]


def write_plainly(simulated):
    columns = [BIN1 + 1, BIN2 + 1, EDGES[BAND], EDGES[BAND + 1], VALUE, NOISE, KEPT]
    names = "bin1 bin2 ell_min ell_max value noise kept fiducial".split()
    save_table(Path("band_powers"), np.column_stack([*columns, np.mean(DRAWS, axis=0)]), names)
    tables = {"sources": np.c_[Z, N_OF_Z], "windows": np.c_[ELL, WEIGHTS], "shift_modes": MODES}
    tables |= {"realisations": DRAWS} if simulated else {"covariance": np.cov(DRAWS, rowvar=False)}
    for name, values in tables.items():
        np.savetxt(name, values)
    Path("plain.yaml").write_text(yaml.safe_dump({name: name for name in ["band_powers", *tables]}))
    return "plain.yaml"


def write_at_random(rng, simulated):
    def either(*options):
        return options[rng.integers(len(options))]

    def write(name, columns, shuffle_rows=False):
        frame = pd.DataFrame(columns)
        frame = frame.iloc[:, rng.permutation(frame.shape[1])]
        frame = frame.sample(frac=1, random_state=rng) if shuffle_rows else frame
        separator, decimal = either(",.", "\t.", " .", ";.", ";,")
        text = frame.to_csv(sep=separator, decimal=decimal, index=either(True, False))
        text = either("", "My survey, release 2\n\n", "# Made in 2024\n") + either(
            text, text.upper()
        )
        Path(name).write_text(text, either("utf-8", "utf-8-sig"), newline=either("\n", "\r\n"))
        return {name.removesuffix(".csv"): name}

    def numbered(stem, matrix):
        first = either(0, 1)
        return {f"{stem}{i + first}": column for i, column in enumerate(np.transpose(matrix))}

    rows, bins = rng.permutation(18), rng.permutation(3)
    pairs = np.argsort(bins)[rng.permuted([BIN1, BIN2], axis=0)] + either(0, 1)
    columns = {"bin1": pairs[0], "bin2": pairs[1], "ell_min": EDGES[BAND]}
    columns |= {"ell_max": EDGES[BAND + 1], "value": VALUE, "noise": NOISE, "note": ["a"] * 18}
    columns |= {"kept": either(KEPT, 1 * KEPT), "fiducial": np.mean(DRAWS, axis=0)}
    write("data.csv", columns, shuffle_rows=True)
    keys = write("band_powers.csv", {name: np.array(x)[rows] for name, x in columns.items()})
    redshifts = {"z_low": Z - 0.025, "z_mid": Z, "z_high": Z + 0.025}
    redshifts = {name: redshifts[name] for name in rng.choice([*redshifts], either(1, 2, 3), False)}
    keys |= write("sources.csv", redshifts | numbered(either("n_", "bin"), N_OF_Z[:, bins]), True)
    weights = either(WEIGHTS, WEIGHTS[:, BAND[rows]])
    keys |= write("windows.csv", {either("ell", "l"): ELL} | numbered("w_", weights), True)
    keys |= write("shift_modes.csv", numbered("mode_", MODES[bins]))
    draws = np.array(DRAWS)[:, rows]
    covariance, (i, j) = np.cov(draws.T), either(np.tril_indices(18), np.triu_indices(18))
    if simulated:
        keys |= write("realisations.csv", numbered(either("x", ""), draws), True)
    elif first := either(0, 1, 2):
        entries = {"i": i + first - 1, "j": j + first - 1, "value": covariance[i, j]}
        keys |= write("covariance.csv", entries, True)
    else:
        keys |= write("covariance.csv", numbered(either("c", ""), covariance))
    Path("random.yaml").write_text(yaml.safe_dump(keys))
    return "random.yaml"


@pytest.mark.parametrize("seed", range(30))
def test_ln_l_is_the_same_however_the_survey_is_written(seed):
    expected = ln_l(write_plainly(simulated=seed % 3 == 0))
    path = write_at_random(np.random.default_rng(seed), simulated=seed % 3 == 0)
    assert np.isfinite(expected).all()
    assert ln_l(path) == pytest.approx(expected, abs=1e-7)
    assert ln_l(path, data="data.csv") == pytest.approx(expected, abs=1e-7)
