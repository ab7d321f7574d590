"""The surface model and designed cavities. The contrast detector stands in, since it needs no training."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import ball, centres, from_axis, rough_cylinder, scanned
from scipy import ndimage as ndi
from scipy.signal import find_peaks

from flawlight import Volume, VolumeDetector
from flawlight.arrays.boxes import tiles, whole
from flawlight.arrays.filters import interpolated
from flawlight.arrays.morphology import dilated, steepness
from flawlight.simulate import simulate_scan
from flawlight.volumes.expected.expect import load
from flawlight.volumes.scan.levels import _clear_peaks

SHAPE = (64, 80, 80)
Z, Y, X = np.indices(SHAPE)
CYLINDER = from_axis(SHAPE) < 32


def view_of(grey):
    return load(Volume(grey))


def assert_part(found, part):
    """They may differ only in the layer of voxels on each side of the true surface."""
    assert found[ndi.minimum_filter(part, 3)].all()
    assert not found[~ndi.maximum_filter(part, 3)].any()


@pytest.mark.parametrize(
    "part",
    [
        rough_cylinder(),
        CYLINDER & (from_axis(SHAPE, x=30) > 2.2),
        CYLINDER & ~((from_axis(SHAPE) < 8) & (Z < 40)),
        np.hypot(np.hypot(Z, X) - 40, Y - 40) > 5,
        Z + Y + X > 40,
        CYLINDER & (from_axis(SHAPE) > 28),
        ball(SHAPE, (30, 40, 40), 12),
        (np.abs(X - 20) < 10) | (np.abs(X - 55) < 6),
    ],
    ids=[
        "rough",
        "narrow channel",
        "blind bore",
        "bent channel",
        "corner",
        "thin wall",
        "small part",
        "two parts",
    ],
)
def test_finds_the_surface(part):
    assert_part(view_of(scanned(part)).part, part)


def test_strong_cupping_noise_debris_and_padding_do_not_move_the_surface():
    density = CYLINDER * (0.55 + 0.45 * (from_axis(SHAPE) / 32) ** 4) + ball(SHAPE, (30, 40, 76), 1.5)
    grey = scanned(density, noise=0.06).astype(np.int32) + 30000
    grey[from_axis(SHAPE) > 40] = 0
    assert_part(view_of(grey).part, CYLINDER)


@pytest.mark.parametrize(
    "density",
    [
        np.ones(SHAPE),
        0.85 + 0.15 * (from_axis(SHAPE) / 40) ** 2,
        1 - 0.05 * (np.abs(from_axis(SHAPE) - 20) < 2),
        1 + 1.2 * ball(SHAPE, (30, 30, 30), 8),
        ~ball(SHAPE, (0, 40, 40), 20) & ~ball(SHAPE, (63, 79, 79), 12),
    ],
    ids=["plain", "cupped", "ring", "inclusion", "cut voids"],
)
@pytest.mark.parametrize("noise", [0.005, 0.05])
def test_with_no_air_in_view_everything_is_part(density, noise):
    assert view_of(scanned(density, noise)).part.all()


def test_noise_is_measured_in_grey_values():
    assert view_of(scanned(CYLINDER, noise=0.04)).scan.noise == pytest.approx(0.04 * 25000, rel=0.06)


@pytest.mark.parametrize("count", [1000, 3000, 8000], ids=["4 %", "10 %", "25 %"])
def test_crowded_pores_do_not_inflate_the_noise(count):
    centres = np.ones((80, 80, 80), bool)
    centres[tuple(np.random.default_rng(0).integers(80, size=(3, count)))] = False
    part = (from_axis(centres.shape) < 36) & (ndi.distance_transform_edt(centres) > 1.5)
    # At 25 %, hardly a cell is clear of every pore's blur.
    assert view_of(scanned(part, noise=0.02)).scan.noise == pytest.approx(
        500, rel=0.1 if count < 8000 else 0.5
    )


def ringed(density, axis):
    """Return a noisy scan of the density with rings about the axis, and those rings in units of the noise."""
    radius = from_axis(SHAPE, *axis)
    rings = 6 * np.cos(1.3 * radius) / np.sqrt(1 + radius / 4)
    return view_of(scanned(density, 0.01) + 250 * rings), rings


@pytest.mark.parametrize("axis", [(39.5, 39.5), (31.2, 47.8)])
def test_rings_are_removed_about_their_own_axis(axis):
    view, rings = ringed(CYLINDER, axis)
    assert view.scan.axis == pytest.approx(axis, abs=0.3)
    deep = from_axis(SHAPE) < 26
    left = (view.levelled() - view_of(scanned(CYLINDER, 0.01)).levelled()).mean(axis=0)
    assert left[deep[0]].std() < 0.3 * rings[deep].std()
    box = (slice(4, 20), slice(30, 60), slice(20, 50))
    np.testing.assert_allclose(view.scan.cropped(box)[whole((16, 30, 30))].levelled(), view.levelled()[box])


def test_one_strong_half_ring_does_not_pull_the_axis_towards_it():
    radius = from_axis(SHAPE)
    rings = np.cos(1.3 * radius) + 14 * (np.abs(radius - 27) < 0.8) * (X > 40)
    assert view_of(scanned(np.ones(SHAPE), 0.01) + 250 * rings).scan.axis == pytest.approx(
        (39.5, 39.5), abs=0.3
    )


@pytest.mark.parametrize(
    "line",
    [
        (from_axis(SHAPE) < 1.6) & (Z > 5) & (Z < 58),
        from_axis(SHAPE, x=52) < 1.6,
        (np.abs(from_axis(SHAPE) - 15) < 1) & (Z < 50),
    ],
    ids=["a pipe on the axis that ends", "a pipe through the whole scan", "a seam around the axis"],
)
def test_removing_rings_keeps_a_faint_line_along_z(line):
    flawed, sound = (ringed(CYLINDER * (1 - depth * line), (39.5, 39.5))[0] for depth in (0.25, 0))
    before, after = (flawed.residual() - sound.residual())[line], (flawed.levelled() - sound.levelled())[line]
    assert after.mean() < 0.75 * before.mean() < -8


def test_a_scan_with_no_rings_is_left_as_it_is():
    view = view_of(scanned(rough_cylinder()))
    assert not view.rings().any()


def test_the_air_in_a_fine_lattice_is_no_void_but_a_crack_as_wide_is():
    from_node = np.abs((np.array([Z, Y, X]) + 0.5) % 8 - 4)
    struts = (np.sort(from_node, axis=0)[1] < 2) | (Z < 20)
    lattice = struts & (Z < 46) & (np.abs(Y - 39.5) < 22) & (np.abs(X - 39.5) < 22)
    view = view_of(scanned(lattice))
    assert not view.cavities.any()
    assert "crack-like opening" in [gap.reason for gap in view.scan.gaps]
    crack = (np.abs(Z - 30.5) < 2) & (X > 45)
    assert view_of(scanned(CYLINDER & ~crack)).cavities[30, 40, 46:66].all()


def test_a_cavity_is_excused_only_if_every_reference_has_one_like_it():
    designed = [simulate_scan("cavity", defects=0, seed=seed).scan for seed in range(3)]
    solid = simulate_scan("block", defects=0).scan
    result = VolumeDetector(detector="contrast").fit(designed[:2], any_shape=True).inspect(designed[2])
    assert len(result.summary["designed_cavities"]) == 1
    assert result.defects["voxels"].sum() < 1500  # local contrast may call a bright rim, but not the cavity
    for detector in (
        VolumeDetector(detector="contrast").fit([designed[0], solid]),
        VolumeDetector(detector="contrast"),
    ):
        assert detector.inspect(designed[2]).defects["voxels"][0] > 3000


def test_a_designed_cavity_excuses_one_cavity_of_its_size_and_shape():
    def part(*cavities, seed=0):
        return scanned(CYLINDER & ~np.any(cavities, axis=0), seed=seed)

    def slot(z, y, x, half):
        return (np.abs(Z - z) < half[0]) & (np.abs(Y - y) < half[1]) & (np.abs(X - x) < half[2])

    detector = VolumeDetector(detector="contrast").fit(
        [part(slot(30, 40, 40, (4, 4, 12)), seed=s) for s in (1, 2)], any_shape=True
    )
    turned = slot(20, 30, 45, (12, 4, 4))
    assert detector.inspect(part(turned)).defects.is_empty()
    assert len(detector.inspect(part(turned, slot(45, 45, 35, (4, 12, 4)))).defects) == 1
    for other in (ball(SHAPE, (30, 40, 40), 6.45), slot(30, 40, 40, (5, 5, 15))):
        np.testing.assert_allclose(centres(detector.inspect(part(other))), [(30, 40, 40)], atol=0.5)


@given(st.tuples(*[st.integers(1, 30)] * 3), st.integers(1, 16))
def test_tiles_cover_each_voxel_once_and_interpolate_alike(shape, size):
    coarse = np.random.default_rng(0).random([-(-side // 8) for side in shape], np.float32)
    expected = ndi.map_coordinates(coarse, (np.indices(shape) + 0.5) / 8 - 0.5, order=1, mode="nearest")
    total = np.zeros(shape)
    for box in tiles(shape, max(size, max(shape) // 5)):
        total[box] += interpolated(coarse, 8, box)
    np.testing.assert_allclose(total, expected, atol=1e-5)


@given(st.integers(0, 99), st.integers(1, 3))
def test_dilation_equals_scipys(seed, times):
    mask = np.random.default_rng(seed).random((7, 12, 9)) < 0.01
    np.testing.assert_array_equal(dilated(mask, times), ndi.binary_dilation(mask, np.ones((3, 3, 3)), times))


@given(st.tuples(*[st.integers(1, 6)] * 3))
def test_steepness_equals_numpys(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    squares = [np.gradient(values, axis=axis) ** 2 for axis in range(3) if shape[axis] > 1]
    np.testing.assert_allclose(steepness(values), np.sqrt(sum(squares, 0 * values)), atol=1e-6)


def test_walls_too_thin_to_inspect_get_a_warning():
    detector = VolumeDetector(detector="contrast")
    finned = CYLINDER & ((Z < 30) | (np.abs(X - 39.5) < 1))
    (warning,) = detector.inspect(scanned(finned, blur=1.0)).warnings
    assert "too thin" in warning
    assert not detector.inspect(scanned(CYLINDER & (from_axis(SHAPE) > 27))).warnings


@pytest.mark.parametrize(("centre", "tile"), [((30, 40, 61), 128), ((30, 55, 55), 48)])
def test_a_pore_that_breaks_the_surface_is_called(lenient, centre, tile):
    pore = ball(SHAPE, centre, 12)
    assert (pore & ~CYLINDER).any()
    found = lenient.inspect(scanned(CYLINDER & ~pore), tile=tile).defects
    assert found["exposure"].to_list() == ["open"]
    assert found["volume"][0] == pytest.approx((pore & CYLINDER).sum(), rel=0.1)


def test_a_designed_cavity_may_have_a_drain():
    drained = CYLINDER & ~ball(SHAPE, (30, 40, 45), 12) & ~((np.hypot(Z - 30, Y - 40) < 4) & (X > 45))
    detector = VolumeDetector(detector="contrast")
    assert len(detector.inspect(scanned(drained)).defects) == 1
    assert (
        detector.fit([scanned(drained, seed=seed) for seed in (1, 2)], any_shape=True)
        .inspect(scanned(drained))
        .defects.is_empty()
    )


def test_a_large_inclusion_is_not_taken_for_the_background():
    grey = scanned(CYLINDER + 0.3 * ball(SHAPE, (30, 40, 40), 16), noise=0.01)
    largest = VolumeDetector(detector="contrast").inspect(grey).defects.row(0, named=True)
    assert (largest["kind"], largest["equivalent_diameter"]) == ("inclusion", pytest.approx(32, rel=0.1))


@given(st.integers(0, 10**6))
def test_the_clear_peaks_of_a_curve_are_those_that_scipy_finds(seed):
    curve = ndi.gaussian_filter1d(np.random.default_rng(seed).random(96) ** 6, 1.5)
    places, found = find_peaks(curve, prominence=curve / 2, width=0)
    expected = np.c_[places, found["left_ips"], found["right_ips"]]
    assert np.reshape(_clear_peaks(curve), (-1, 3)) == pytest.approx(expected)
