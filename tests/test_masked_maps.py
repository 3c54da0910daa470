"""Band powers of HEALPix maps, and of flat maps with a mask."""

import functools
import logging
from dataclasses import replace
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits

from cobaya_copula_wl import InputError, calibrate, load_survey
from cobaya_copula_wl.cli import main
from cobaya_copula_wl.maps.decoupling import MaskedSky
from cobaya_copula_wl.maps.flat import FlatSky
from cobaya_copula_wl.maps.flat_masked import FlatGeometry
from cobaya_copula_wl.maps.healpix import HealpixGeometry
from cobaya_copula_wl.maps.ordering import map_is_misordered, mask_is_misordered
from cobaya_copula_wl.physics.sources import Sources
from cobaya_copula_wl.survey.checks import check_survey
from cobaya_copula_wl.survey.evidence import rough_spectrum, rough_strength
from cobaya_copula_wl.survey.record import Rows, Survey

NSIDE = 16
EDGES = np.array([4.0, 14, 24, 33])
X, Y, Z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
CAP = (X + Z > 0) * (np.random.default_rng(0).random(len(X)) > 0.15) * 1.0
COMPONENTS = {"convergence": np.s_[..., :1, :], "shear": np.s_[..., 1:, :]}


def spectrum(ell, last=3 * NSIDE - 1):
    return 2e-7 * (ell > 1) * (ell <= last) / (ell + 1.0) ** 1.2


@functools.cache
def skies(count, nside=NSIDE, last=3 * NSIDE - 1, b=0.0):
    """Convergence, Q and U. The B modes have `b` times the power of the E modes."""
    np.random.seed(1)  # noqa: NPY002 (healpy draws from this)
    ell = np.arange(last + 1)
    cl = spectrum(ell, last)
    if nside > NSIDE:  # its pixels are to be averaged, so each stands for the mean over a square
        cl *= np.exp(-ell * (ell + 1) * hp.nside2pixarea(nside) / 12)
    return np.array([hp.synfast([cl, cl, b * cl, 0 * cl], nside, new=True) for _ in range(count)])


def assert_mean(measured, expected):
    error = measured.std(axis=0) / np.sqrt(len(measured))
    np.testing.assert_array_less(np.abs(measured.mean(axis=0) - expected), 3.5 * error)


def masked_sky(field, pixels, masks, dl=False, edges=EDGES):
    geometry = HealpixGeometry(NSIDE, (edges[:-1], edges[1:]), field, pixels, dl)
    return MaskedSky(geometry, np.array(masks), len(masks))


def measured(sky, maps):
    return np.array([sky.band_powers(own)[0] for own in maps])


@pytest.mark.parametrize("field", COMPONENTS)
def test_windows_give_the_mean_of_maps_that_were_averaged_over_pixels(field):
    fine = skies(250, 4 * NSIDE, 7 * NSIDE, 0.3)[COMPONENTS[field]]
    maps = np.array([hp.ud_grade(own, NSIDE) for own in fine]).reshape(250, 1, -1, len(X))
    weights = [CAP * (1.2 + Y)]
    sky = masked_sky(field, "averaged", weights)
    w, power = sky.windows, spectrum(sky.windows.ell, 7 * NSIDE)
    leaked = 0.3 * w.b_weights @ power if field == "shear" else 0
    assert_mean(measured(sky, maps), w.weights @ power + leaked)
    # Without its aliases the pixel window does not do.
    w = masked_sky(field, "smoothed", weights).windows
    assert measured(sky, maps).mean(axis=0)[-1] > 1.04 * (w.weights @ spectrum(w.ell))[-1]
    # A white field stays white in the pixels.
    for own in (sky, masked_sky(field, "averaged", [(Z > 0.7) * 1.0])):
        np.testing.assert_allclose(own.windows.response, own.white, rtol=0.005)
    noise = np.random.default_rng(0).standard_normal(maps.shape) / hp.nside2resol(NSIDE)
    assert_mean(measured(sky, noise), sky.white)


def test_b_modes_leak_into_narrow_fields_as_the_windows_say():
    masks = [(np.abs(Z) < 0.15) * 1.0, (np.abs(Z) < 0.25) * (X > -0.5) * 1.0]
    sky = masked_sky("shear", "sampled", masks, dl=True, edges=EDGES[1:])
    turned = skies(200)[:, None, [2, 1]] * [[1], [-1]]  # by 45 degrees, so that E becomes B
    powers = measured(sky, np.tile(turned, (1, 2, 1, 1)))
    assert_mean(powers, sky.windows.b_weights @ spectrum(sky.windows.ell))
    assert np.abs(powers.mean(axis=0) / powers.std(axis=0)).max() > 7 / np.sqrt(200)


@pytest.mark.parametrize("field", COMPONENTS)
def test_a_window_is_the_sum_over_the_modes_of_one_multipole(field):
    sky, ell, last = masked_sky(field, "sampled", [CAP * (1.2 + Y)]), 44, 3 * NSIDE - 1
    total = 0
    for m in range(ell + 1):
        for phase in [1] if m == 0 else [0.5**0.5, 0.5**0.5 * 1j]:
            alm = np.zeros(hp.Alm.getsize(last), dtype=complex)
            alm[hp.Alm.getidx(last, ell, m)] = phase
            total += sky.band_powers(
                hp.alm2map([alm, alm, 0 * alm], NSIDE)[None][COMPONENTS[field]]
            )
    # What E gives to B, B gives to E.
    for power, weights in zip(total, (sky.windows.weights, sky.windows.b_weights)):
        column = weights.toarray()[:, sky.windows.ell.searchsorted(ell)]
        np.testing.assert_allclose(power, column, rtol=1e-8)


def test_the_whole_sky_gives_the_spectrum_of_the_map():
    sky, kappa = masked_sky("convergence", "sampled", [np.ones(len(X))]), skies(200)[0, 0]
    ell = np.arange(14, 24)
    expected = np.average(hp.anafast(kappa)[ell], weights=2 * ell + 1)
    assert sky.band_powers(kappa[None, None])[0, 1] == pytest.approx(expected, rel=0.005)
    assert sky.area == pytest.approx(41253, abs=1)


@pytest.mark.parametrize("dl", [False, True])
def test_windows_give_the_mean_of_flat_masked_maps_whatever_their_offset(dl):
    rng, edges = np.random.default_rng(0), np.array([150.0, 400, 900, 1500])
    rows, columns = np.indices((36, 36))
    masks = np.array([(rows < 20) * (rng.random((36, 36)) > 0.2), (columns < 27) * (1 + rows / 20)])
    square = FlatSky(36, 4, edges[:-1], edges[1:], dl)
    sky = MaskedSky(FlatGeometry(square), masks.reshape(2, -1), 2)
    strength = np.array([[1, 0.8], [0.8, 2]])
    draw = square.simulator(strength[..., None, None] * rough_spectrum(square.ell))
    powers = measured(sky, [draw(rng).reshape(2, 1, -1) + 0.01 for _ in range(1500)])
    w = sky.windows
    assert_mean(powers, w.weights @ rough_spectrum(w.ell) * np.repeat([1, 0.8, 2], 3))
    np.testing.assert_allclose(sky.white, w.response * np.repeat([1, 0, 1], 3))


pixel_row = np.indices((48, 48))[0].ravel()


def three_flat_bins(masks, level=5e-10):
    """A survey from maps under these masks, with noise of this level, and their band powers."""
    rng, edges = np.random.default_rng(0), np.linspace(200, 1700, 7)
    square, z = FlatSky(48, 5, edges[:-1], edges[1:]), np.array([0.5, 0.9, 1.3])
    sky = MaskedSky(FlatGeometry(square), np.array(masks, dtype=float), 3)
    rows, noise = Rows.every_pair(3, edges[:-1], edges[1:]), level * sky.white
    signal = rough_strength(*np.meshgrid(z, z))[..., None, None] * rough_spectrum(square.ell)
    draw = square.simulator(signal + level * np.eye(3)[..., None, None])
    powers = measured(sky, [draw(rng).reshape(3, 1, -1) for _ in range(300)]) - noise
    survey = Survey(
        "", rows, sky.windows, Sources(z), powers[0], np.cov(powers.T), np.ones(36, dtype=bool)
    )
    return replace(survey, noise=noise, fiducial=powers.mean(axis=0)), powers


@pytest.mark.parametrize("by_galaxies", [False, True])
def test_mistakes_are_still_refused_if_the_masks_differ(by_galaxies):
    counts = np.random.default_rng(0).poisson(5, (3, len(pixel_row)))
    survey, _ = three_flat_bins(
        counts * (pixel_row < 30) if by_galaxies else [pixel_row < x for x in (30, 27, 24)]
    )
    check_survey(survey)
    reverse = np.arange(36).reshape(6, 6)[[5, 4, 2, 3, 1, 0]].ravel()
    with pytest.raises(InputError, match="covariance does not match the rows"):
        check_survey(replace(survey, covariance=survey.covariance[np.ix_(reverse, reverse)]))
    with pytest.raises(InputError, match="times the noise that is given"):
        check_survey(replace(survey, noise=survey.noise / 10))


def test_the_log_says_what_very_different_masks_leave_unchecked(caplog):
    caplog.set_level(logging.INFO)
    check_survey(three_flat_bins([pixel_row < x for x in (46, 20, 6)], 0)[0])
    assert "cannot show whether the covariance has the bins in the right order" in caplog.text
    counts = np.random.default_rng(0).poisson(1, (3, len(pixel_row)))
    survey, _ = three_flat_bins(counts, 1e-10)
    check_survey(replace(survey, noise=0.7 * survey.noise))
    assert "cannot be told whether the noise is too small" in caplog.text


@pytest.mark.parametrize("widths", [[1], [6, 20, 46], [46, 6, 20]])
def test_the_checks_pass_narrow_fields_and_bins_with_other_footprints(widths):
    survey, powers = three_flat_bins([pixel_row < width for width in widths])
    rng, noise = np.random.default_rng(0), survey.noise
    assert (powers[:, survey.rows.is_auto] < 0).any()
    for value in powers[:10]:
        few = rng.permutation(powers)[:80]
        check_survey(replace(survey, value=value, fiducial=powers.mean(axis=0)))
        check_survey(
            replace(survey, fiducial=few.mean(axis=0), realisations=few, covariance=np.cov(few.T))
        )
    with pytest.raises(InputError, match="seem to include the noise"):
        value = survey.fiducial + 20 * noise
        check_survey(replace(survey, value=value, noise=20 * noise, fiducial=None))


def from_healpix(data="data.npy", simulations="sims.npy", noise=0, **options):
    for name, array in (("data", skies(200)[0, 1:]), ("sims", skies(200)[1:13, 1:]), ("mask", CAP)):
        if not Path(f"{name}.npy").exists():
            np.save(name, array)
    given = {"healpix": "sampled", "field": "shear", "mask": "mask.npy", "bands": EDGES.tolist()}
    return calibrate(simulations, data, 1.0, noise, **given | options).survey


def test_every_way_to_save_a_map_gives_the_same_band_powers():
    kappa, q, u = skies(200)[0]
    expected = masked_sky("shear", "sampled", [CAP]).band_powers(np.array([[q, u]]))[0]
    unseen = np.where(CAP, [q, u], hp.UNSEEN)
    hp.write_map("iqu.fits", [kappa, q, u], dtype=float)
    hp.write_map("nested.fits.gz", hp.reorder([q, u], r2n=True), nest=True, dtype=float)
    hp.write_map("iau.fits", [q, -u], dtype=float, extra_header=[("POLCCONV", "IAU")])
    hp.write_map("unseen.fits", unseen, dtype=np.float32)
    hp.write_map("partial.fits", unseen, partial=True, dtype=float)
    hp.write_map("mask.fits", hp.reorder(7 * CAP, r2n=True), nest=True, dtype=np.int16)
    np.save("complex.npy", q + 1j * u), np.save("bool.npy", CAP > 0)
    for data, mask in (
        ("iqu.fits", "mask.fits"),
        ("nested.fits.gz", "bool.npy"),
        ("iau.fits", "mask.npy"),
        ("unseen.fits", None),
        ("partial.fits", None),
        ("complex.npy", "mask.npy"),
    ):
        survey = from_healpix(data, mask=mask)
        np.testing.assert_allclose(survey.value, expected, rtol=1e-5, err_msg=data)
    assert survey.area == pytest.approx(CAP.mean() * 41253, abs=1)
    np.save("nested.npy", np.load("sims.npy")[..., hp.nest2ring(NSIDE, np.arange(len(X)))])
    nested = from_healpix("iqu.fits", "nested.npy", mask="mask.fits", nested=True)
    np.testing.assert_allclose(nested.realisations, survey.realisations)


def in_nested_order(maps):
    return maps[..., hp.nest2ring(hp.npix2nside(maps.shape[-1]), np.arange(maps.shape[-1]))]


@pytest.mark.parametrize("name", ["data", "sims", "mask"])
def test_a_file_in_the_other_order_is_refused(name, caplog):
    caplog.set_level(logging.INFO)
    from_healpix()
    assert caplog.text.count("taken to be RING, as --nested is not given") == 1
    ring = {x: np.load(f"{x}.npy") for x in ("data", "sims", "mask")}
    np.save(name, in_nested_order(ring[name]))
    with pytest.raises(InputError, match=f"{name}.npy: .*smoother in NESTED order. Give --nested"):
        from_healpix()
    for x, array in ring.items():
        np.save(x, array if x == name else in_nested_order(array))
    with pytest.raises(InputError, match=f"{name}.npy: .*in RING order. Leave out --nested"):
        from_healpix(nested=True)


def test_only_the_wrong_order_is_rough():
    rng, (x, y, z) = np.random.default_rng(0), hp.pix2vec(64, np.arange(12 * 64**2))
    noise, stripe = rng.standard_normal(len(x)), np.abs(z) < 0.02
    patch = (x + z > 1.2) * (rng.random(len(x)) > 0.05)
    counts, apodised = patch * rng.poisson(3, len(x)), np.maximum(0.04 - np.abs(z), 0)
    for judge, values, is_clear in (
        (mask_is_misordered, patch, True),
        (mask_is_misordered, counts, True),
        (map_is_misordered, np.where(patch, noise, np.nan), True),
        (map_is_misordered, skies(1, 64, 191)[0, 0] / 1e-3 + noise, True),
        (map_is_misordered, noise, False),
        (mask_is_misordered, (np.abs(z) < 0.05) * (rng.random(len(x)) > 0.1), False),
        (map_is_misordered, stripe * noise, False),
        *((mask_is_misordered, w, False) for w in (stripe, stripe * (y > 0), apodised, z > 0.7)),
    ):
        for nested, own in ((False, values * 1.0), (True, in_nested_order(values * 1.0))):
            assert not judge(own, nested)
            assert judge(own, not nested) or not is_clear


def test_headers_that_are_wrong_or_disagree_are_refused():
    shear = skies(200)[0, 1:]
    hp.write_map("mislabelled.fits", in_nested_order(shear), dtype=float)
    with pytest.raises(InputError, match="Correct its header's ORDERING"):
        from_healpix("mislabelled.fits")
    hp.write_map("mask.fits", CAP, coord="G", dtype=float)
    for system in ("C", "GALACTIC"):
        hp.write_map(f"{system}.fits", shear, dtype=float, extra_header=[("COORDSYS", system)])
    from_healpix("GALACTIC.fits", mask="mask.fits")
    with pytest.raises(InputError, match=r"C.fits: its COORDSYS is equatorial, .*fits is Galactic"):
        from_healpix("C.fits", mask="mask.fits")


def test_the_ringing_of_a_smoothed_mask_is_clipped(caplog):
    caplog.set_level(logging.INFO)
    smooth = hp.smoothing((X + Z > 0) * 1.0, fwhm=0.12)
    assert smooth.min() < 0
    # The data end where the mask does, although its ripples go on.
    np.save("mask", smooth), np.save("data", skies(200)[0, 1:] * (X + Z > -0.4))
    expected = masked_sky("shear", "sampled", [smooth]).band_powers(skies(200)[:1, 1:])[0]
    np.testing.assert_allclose(from_healpix().value, expected, rtol=0.003)
    assert "its weights ring down to -" in caplog.text


def test_the_first_of_three_columns_is_the_convergence():
    maps = skies(200)
    hp.write_map("three.fits", maps[0], dtype=float), np.save("sims", maps[1:13, 0])
    expected = masked_sky("convergence", "sampled", [CAP]).band_powers(maps[:1, :1])[0]
    np.testing.assert_allclose(from_healpix("three.fits", field=None).value, expected)


def test_the_command_takes_shear_maps_of_two_bins_and_adds_their_noise():
    maps = skies(200)[:, 1:]
    maps = np.stack((maps[:100], maps[:100] + maps[100:]), axis=1)
    noise = (
        np.sqrt(1e-9) / hp.nside2resol(NSIDE) * np.random.default_rng(1).normal(size=(4, len(X)))
    )
    hp.write_map("data.fits", maps[0].reshape(4, -1) + noise, dtype=float)
    np.save("sims.npy", maps[1:]), np.save("mask.npy", CAP)
    words = "calibrate sims.npy --data data.fits --healpix sampled --field shear --mask mask.npy"
    words += " --bands 10 32 2 --sources 0.8 1.2 --noise 1e-9 --simulated-noise add -o out"
    assert main(words.split()) == 0
    survey = load_survey("out")
    w = survey.windows
    assert_mean(survey.realisations, w.weights @ spectrum(w.ell) * np.repeat([1, 1, 2], 2))
    assert survey.field == "shear" and w.b is not None


def test_flat_maps_take_a_mask():
    maps = 0.01 * np.random.default_rng(0).standard_normal((60, 48, 48))
    mask = np.indices((48, 48))[0] < 30
    np.save("sims.npy", np.where(mask, maps[1:], np.nan)), np.save("data.npy", maps[0] * mask)
    fits.writeto("mask.fits", mask.astype(np.uint8))
    options = {"side": 4, "bands": [300, 700, 1500]}
    survey = calibrate("sims.npy", "data.npy", 1.0, 0, mask="mask.fits", **options).survey
    assert_mean(survey.realisations, 1e-4 * np.radians(4 / 48) ** 2 * survey.windows.response)
    assert survey.area == pytest.approx(10)
    np.save("coarse.npy", mask[::2, ::2])
    with pytest.raises(InputError, match=r"it has 24 pixels a side, .* mixed resolution"):
        calibrate("sims.npy", "data.npy", 1.0, 0, mask="coarse.npy", **options)


def test_components_before_bins_are_not_taken_for_bins_before_components():
    np.save("data.npy", skies(200)[:3, 1:].swapaxes(0, 1))
    with pytest.raises(InputError, match="the maps of 3 source bins are 3 x 2 x 3072"):
        calibrate(
            "s.npy", "data.npy", [1, 2, 3], 0, bands=[9, 30], healpix="sampled", field="shear"
        )


@pytest.mark.parametrize(
    ("name", "change", "options", "message"),
    [
        ("mask", lambda: hp.ud_grade(CAP, 8), {}, "mask.npy: it has nside 8, .* mixed resolution"),
        ("sims", lambda: skies(2, 32)[:, 1:], {}, "sims.npy: it has nside 32, .* mixed resolution"),
        ("mask", lambda: 0 * CAP, {}, "mask.npy: the mask is empty"),
        ("mask", lambda: hp.UNSEEN + 0 * CAP, {}, "the mask is empty"),
        ("mask", lambda: CAP - 0.5, {}, "not negative, but one is -0.5"),
        ("mask", lambda: [CAP, CAP], {}, "2 masks for 1 source bins"),
        ("mask", lambda: np.ones(1000), {}, "a HEALPix map has 12 nside"),
        ("mask", lambda: X > 0.995, {"bands": [2, 3, 4, 5, 6]}, "too small to tell these bands"),
        ("mask", lambda: CAP, {"bands": [10, 20, 40]}, "ell = 40, beyond the pixel scale"),
        ("mask", lambda: CAP, {"bands": [10.2, 10.8, 30]}, "no multipole in the band"),
        ("mask", lambda: CAP, {"side": 4}, "not both"),
        ("mask", lambda: CAP, {"healpix": None}, "for HEALPix maps --healpix"),
        ("mask", lambda: CAP, {"field": None}, "give `--field shear`"),
        ("data", lambda: skies(200)[0, 1:] * (Y > 0), {}, "exactly 0, as in a gap"),
        ("data", lambda: skies(200)[0, 1:] * [[1], [-1]], {}, "data.npy: .* is in B modes"),
        ("sims", lambda: skies(200)[1:13, 1:] * [[1], [-1]], {}, "sims.npy: .* is in B modes"),
        ("sims", lambda: np.where(Y > 0, skies(200)[:9, 1:], hp.UNSEEN), {}, "pixels are UNSEEN"),
    ],
)
def test_bad_healpix_input_is_refused(name, change, options, message):
    np.save(name, change())
    with pytest.raises(InputError, match=message):
        from_healpix(**options)
