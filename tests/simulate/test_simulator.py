import numpy as np
import pytest
from phantoms import from_axis
from scipy import ndimage as ndi

from flawlight import InputError
from flawlight.simulate import Scanner, simulate_scan
from flawlight.simulate.designs import draw_design
from flawlight.simulate.occupancy import fill
from flawlight.simulate.printed import print_part, roughen
from flawlight.simulate.printed_flaws import draw_shape

IDEAL = {"photons": 1e11, "blur": 0, "hardening": 0, "scatter": 0, "rings": 0}
RADIUS = from_axis((8, 64, 64))
DISC = np.clip(26.5 - RADIUS, 0, 1)
METAL = np.full((40, 40, 40), -9.0)
NEIGHBOURS = np.ones((3, 3, 3))


def scan(density=DISC, **changes):
    return Scanner(**IDEAL | changes).scan(density, np.random.default_rng(0))


def test_an_ideal_scanner_gives_back_the_part_where_it_was():
    density = ndi.gaussian_filter(DISC * (from_axis(DISC.shape, y=20, x=38) > 5), 1.5)
    assert np.abs(scan(density) - density).max() < 0.04


def test_each_effect_leaves_its_mark():
    def cupping(volume):
        return volume[(RADIUS > 20) & (RADIUS < 23)].mean() / volume[RADIUS < 6].mean() - 1

    assert abs(cupping(scan())) < 0.01 < 0.04 < cupping(scan(hardening=1))
    assert cupping(scan(scatter=0.2)) > cupping(scan()) + 0.005
    weak, strong = ((scan(photons=photons) - scan())[RADIUS < 20].std() for photons in (40_000, 10_000))
    assert strong / weak == pytest.approx(2, rel=0.1)
    rings = scan(rings=0.01) - scan()
    assert np.corrcoef(rings[0].ravel(), rings[1].ravel())[0, 1] > 0.9
    assert np.abs(np.diff(scan(blur=1.5))).max() < 0.6 * np.abs(np.diff(scan())).max()


@pytest.mark.parametrize("part", ["block", "cylinder", "channels", "fins", "cavity"])
def test_the_truth_is_exact(part):
    simulation = simulate_scan(part, size=64, defects=10, seed=3)
    assert ndi.label(simulation.mask, np.ones((3, 3, 3)))[1] == len(simulation.defects) == 10
    assert simulation.part[ndi.maximum_filter(simulation.mask, 3)].all()
    metal = np.median(simulation.scan.data[simulation.part])
    for defect in simulation.defects.to_dicts():
        voxels = simulation.labels == defect["id"]
        assert voxels.sum() == defect["voxels"] >= 2
        np.testing.assert_allclose(np.argwhere(voxels).mean(axis=0) * 0.02, [defect[axis] for axis in "zyx"])
        assert (simulation.scan.data[voxels].mean() > metal) == (defect["kind"] == "inclusion")


def test_the_seed_decides_the_scan():
    first, again, other = (
        simulate_scan("block", size=32, defects=1, seed=seed).scan.data for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


def test_too_many_defects_are_refused():
    with pytest.raises(InputError, match="defects fit"):
        simulate_scan(size=32, defects=1000)


def test_a_cone_beam_about_another_axis_gives_back_the_part_where_it_was():
    z, y, x = np.indices((48, 48, 48))
    density = np.exp(-((z - 36) ** 2 + (y - 12) ** 2 + (x - 30) ** 2) / 32)
    volume = scan(density, cone=8, axis=(6, -4))
    assert np.abs(volume - density).max() < 0.07
    np.testing.assert_allclose(ndi.center_of_mass(volume * (density > 0.1)), (36, 12, 30), atol=0.1)


def test_a_cone_beam_smears_flat_plates_only_away_from_the_middle_slice():
    plates = np.zeros((64, 64, 64))
    plates[[30, 31, 32, 33, 54, 55, 56, 57]] = DISC
    parallel, cone = (scan(plates, cone=angle)[:, 32, 32] for angle in (0, 10))
    assert min(parallel[32], parallel[55], cone[32]) > 0.95
    assert cone[55] < 0.7
    assert parallel[52] < 0.01 < 0.1 < cone[52]


def test_rings_circle_the_rotation_axis():
    rings = (scan(axis=(7, -4), rings=0.02) - scan(axis=(7, -4)))[4]
    y, x = np.indices(rings.shape) - 31.5

    def explained(centre):
        circles = (2 * np.hypot(y - centre[0], x - centre[1])).astype(int).ravel()
        return (np.bincount(circles, rings.ravel()) ** 2 / np.maximum(np.bincount(circles), 1)).sum()

    assert max(((a, b) for a in range(-10, 11) for b in range(-10, 11)), key=explained) == (7, -4)


def test_dense_pins_throw_streaks():
    pins = 8.0 * sum(from_axis(DISC.shape, y=32, x=x) < 4 for x in (16, 48))
    hardened = scan(pins, hardening=1.5, blur=0.8)
    assert hardened[4, 32, 26:38].mean() < hardened[4, 20, 26:38].mean() - 0.2
    few, many = (scan(pins, blur=0.8, views=views)[:, :16].std() for views in (0.6, 1.6))
    assert few > 3 * many


@pytest.mark.parametrize("changes", [{"views": 0}, {"cone": -1}, {"cone": 60}, {"axis": (0, 40)}])
def test_an_impossible_scanner_is_refused(changes):
    with pytest.raises(InputError, match="a scanner needs"):
        scan(**changes)


@pytest.mark.parametrize("radius", [1.5, 2.7, 8])
def test_a_ball_off_the_grid_has_its_analytic_size(radius):
    rng, centre = np.random.default_rng(0), np.array([19.31, 20.77, 18.52])
    ball = draw_shape("trapped powder", radius, np.ones(3), rng)
    whole = fill(ball, centre, radius, METAL)
    assert whole.shares.sum() == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.02)
    assert whole.diameter() == pytest.approx(2 * radius, abs=0.1)
    assert not whole.reaches_air(METAL)
    below = np.indices(METAL.shape)[0] - 19.3
    half = fill(ball, centre, radius, below)
    assert half.shares.sum() == pytest.approx(2 / 3 * np.pi * radius**3, rel=0.03)
    assert half.points[:, 0].mean() == pytest.approx(19.3 - 3 * radius / 8, abs=0.03)


def test_a_faint_sheet_keeps_its_volume_and_has_a_mask_in_one_piece():
    def disc(points, margin):
        flat = np.abs(points @ np.array([6, 2, 3]) / 7) < 0.15 + margin
        return flat & (np.linalg.norm(points, axis=1) < 8 + margin)

    sheet = fill(disc, np.array([20.2, 19.6, 20.4]), 8, METAL)
    assert sheet.shares.max() < 0.5
    assert sheet.shares.sum() == pytest.approx(0.3 * np.pi * 8**2, rel=0.05)
    mask = np.zeros(METAL.shape, bool)
    mask[tuple(sheet.mask().T)] = True
    assert ndi.label(mask, NEIGHBOURS)[1] == 1
    assert mask.any(axis=0).sum() == pytest.approx(np.pi * 8**2 * 6 / 7, rel=0.15)


def test_a_crack_drawn_on_one_face_of_a_wall_comes_out_of_the_other():
    wall = np.abs(np.indices(METAL.shape)[2] - 20.0) - 3
    for seed in range(5):
        shape = draw_shape("crack", 8, np.array([0, 0, 1.0]), np.random.default_rng(seed))
        crack = fill(shape, np.array([20, 20, 17.0]), 8, wall)
        assert np.ptp(crack.points[:, 2]) > 5.5
        assert crack.reaches_air(wall)


@pytest.mark.parametrize("design", range(3))
def test_walls_are_two_and_a_half_to_six_voxels_thick(design):
    step = 0.2
    walls = draw_design(design, np.mgrid[8:9, -40:40:step, -40:40:step], 96).walls[0] < 0
    pieces, count = ndi.label(walls)
    thickness = 2 * step * ndi.maximum(ndi.distance_transform_edt(walls), pieces, range(1, count + 1))
    assert count == 3
    assert ((thickness > 2.5 - step) & (thickness < 6 + step)).all()


def test_down_skin_is_three_times_as_rough():
    slab = np.abs(np.indices((24, 80, 80), np.float32)[0] - 11.5) - 6
    slab[:, 0] = 5  # joins the air below to the air above
    metal = np.clip(0.5 - roughen(slab, np.random.default_rng(0)), 0, 1)[:, 1:]
    assert metal[12:].sum(axis=0).std() == pytest.approx(0.3, rel=0.2)
    assert metal[:12].sum(axis=0).std() == pytest.approx(0.9, rel=0.2)


def test_the_truth_of_a_printed_part_is_what_changed_in_it():
    sound, flawed = (print_part(4, 96, count, 1, np.random.default_rng(2)) for count in (0, 60))
    assert ndi.label(sound.part)[1] == ndi.label(~sound.part)[1] == 1
    assert sound.part.sum() == sound.part[1:-1, 1:-1, 1:-1].sum()
    assert sound.density.max() > 1.7
    change = flawed.density - sound.density
    assert not change[flawed.occupancy == 0].any()
    pieces, count = ndi.label(flawed.occupancy > 0, NEIGHBOURS)
    assert count == ndi.label(flawed.labels > 0, NEIGHBOURS)[1] == 60
    assert (flawed.defects["kind"].n_unique(), flawed.defects["site"].n_unique()) == (5, 7)
    for defect in flawed.defects.to_dicts():
        mask = flawed.labels == defect["id"]
        touched = pieces == pieces[mask][0]
        shares = flawed.occupancy[touched]
        assert mask.sum() == defect["voxels"]
        assert mask[touched][shares >= 0.5].all()
        assert shares.sum() == pytest.approx(defect["volume"], rel=1e-4)
        centre = shares @ np.argwhere(touched) / shares.sum()
        np.testing.assert_allclose(centre, [defect[axis] for axis in "zyx"], atol=0.25)
        if defect["kind"] in ("inclusion", "trapped powder"):
            assert change[touched].sum() > 0.45 * defect["volume"]
        else:
            assert -change[touched].sum() == pytest.approx(defect["volume"], rel=0.05)
        if defect["site"] in ("bulk", "surface", "through wall"):
            assert defect["open"] == (defect["site"] != "bulk")


def test_the_design_decides_the_shape_and_the_seed_decides_the_rest():
    first, again, repeat, other = (
        simulate_scan("printed", design=design, seed=seed, size=64, defects=3)
        for design, seed in ((0, 1), (0, 1), (0, 2), (1, 1))
    )
    assert (first.scan.data == again.scan.data).all()
    assert first.occupancy[first.mask].min() > 0
    assert not first.defects.equals(repeat.defects)

    def difference(one):
        """Compare the areas of slices, which a turn about z leaves alone."""
        return np.abs(one.part.sum(axis=(1, 2)) - first.part.sum(axis=(1, 2))).sum() / first.part.sum()

    assert difference(repeat) < 0.08 < difference(other)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"part": "printed", "size": 48}, "size must be 64"),
        ({"part": "printed", "design": -1}, "from 0 up"),
        ({"part": "block", "design": 1}, "only the part 'printed'"),
    ],
)
def test_an_impossible_printed_part_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate_scan(**arguments)


def test_a_printed_part_with_no_room_for_a_defect_says_so(monkeypatch):
    monkeypatch.setattr("flawlight.simulate.printed._LEAST_VOLUME", np.inf)
    with pytest.raises(InputError, match="only 0 defects fit"):
        simulate_scan("printed", size=64)
