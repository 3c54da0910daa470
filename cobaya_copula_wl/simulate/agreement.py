"""Whether measured band powers and simulated ones are the same kind of thing."""

import numpy as np

from ..arrays import Array
from ..errors import InputError

# ell (ell + 1) / 2 pi passes this at ell = 14, and no change of cosmology comes near it.
_OTHER_UNITS = 30.0
# The simulations' signal may differ from the sky's by about this part, which is 12% in sigma8.
_AMPLITUDE_PRIOR = 0.3
# A noise of this chi-square moves no parameter by more than 0.3 sigma, subtracted or not.
_NEGLIGIBLE_NOISE = 0.1
# Differences in chi-square. Beside simulations that include the noise, a table that does not say
# whether it does too must show that it does not. Otherwise it is believed unless 4 sigma against.
_EVIDENCE_IF_IN_DOUBT = 2.0
_EVIDENCE_OTHERWISE = -16.0
# A wrong sign of one component of the shear turns about half of its power into B modes. Maps are
# refused if B exceeds this share of E and B together, by this many standard errors.
_MOST_B, _B_ERRORS = 0.2, 4.0


def check_same_units(value: Array, realisations: Array, noise: Array) -> None:
    """Refuse data in D_ell beside simulations in C_ell, or the reverse.

    `value` and `noise` have an entry for each band power, and `realisations` a column.
    """
    size = np.abs(realisations).mean(axis=0)
    too_large = np.median(np.abs(value) / (size + np.abs(noise))) > _OTHER_UNITS
    # Rows may be near zero by chance or design, but not all of them.
    too_small = 0 < np.max(np.abs(value) / size) < 1 / _OTHER_UNITS
    if too_large or too_small:
        raise InputError(
            f"the data are far {'larger' if too_large else 'smaller'} than the simulations. They "
            "need the same units. For band powers both must be C_ell, or both ell(ell+1)C/2pi with "
            "`--units dl`."
        )


def check_no_b_modes(e: Array, b: Array, simulated_e: Array, simulated_b: Array) -> None:
    """Refuse shear maps with B modes nearly as strong as their E modes, which lensing cannot make.

    `e` and `b` are the band powers of one map, or the simulations' mean, with the noise subtracted.
    The simulations (realisations by rows) give their errors.
    """
    total = simulated_e + simulated_b  # which no sign or rotation changes
    weights = total.mean(axis=0) / total.var(axis=0)
    excess = (b - _MOST_B * (e + b)) @ weights
    if excess > _B_ERRORS * np.std((simulated_b - _MOST_B * total) @ weights):
        raise InputError(
            f"{b @ weights / ((e + b) @ weights):.0%} of the shear's power is in B modes. The "
            "components must be HEALPix's Q and U: try the other sign of the second. Otherwise "
            "the noise that is given is too low, or the pixels are in the other order: see "
            "--nested."
        )


def check_noise_is_subtracted(
    value: Array, signal: Array, noise: Array, covariance: Array, in_doubt: bool
) -> None:
    """Refuse data that fit the simulations' mean `signal` better with the `noise` left in.

    All arrays are over the same band powers. The signal may differ from the sky's in amplitude.
    If the matter is `in_doubt`, data that fit about as well either way are refused too.
    """
    sigma = np.sqrt(covariance.diagonal())
    value, signal, noise = value / sigma, signal / sigma, noise / sigma
    if noise @ noise < _NEGLIGIBLE_NOISE:
        return
    scatter = covariance / np.outer(sigma, sigma)
    scatter += _AMPLITUDE_PRIOR**2 * np.outer(signal, signal)
    try:
        weights = np.linalg.solve(scatter, noise)
    except np.linalg.LinAlgError:
        return  # the checks of the survey name the row at fault
    # The chi-square if the data include the noise, less that if they do not.
    evidence = weights @ noise - 2 * weights @ (value - signal)
    if evidence < (_EVIDENCE_IF_IN_DOUBT if in_doubt else _EVIDENCE_OTHERWISE):
        finding = "seem to" if evidence < _EVIDENCE_OTHERWISE else "may or may not"
        raise InputError(
            f"beside the simulations, its values {finding} include the noise power. Give "
            "`--data-noise included` to have it subtracted, or `--data-noise subtracted` if it "
            "has been."
        )
