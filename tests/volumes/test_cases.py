"""One input of each kind that once gave a wrong verdict or a wrong figure."""

import numpy as np
import pytest
from phantoms import BAR, RULES, VOXEL, X, Y, Z, brick, filled, gaps, post, projected, scanned, sized, sphere
from scipy import ndimage as ndi
from skimage.transform import iradon, radon

from flawlight import Volume
from flawlight.simulate import Scanner

BLOCK = brick((14, 66), (16, 64), (18, 62))


def dosed(density, photons):
    return sized(8000 + 20000 * Scanner(photons=photons).scan(density.astype("f4"), np.random.default_rng(4)))


def test_a_pore_just_over_the_limit_is_measured_and_rejected(lenient):
    result = lenient.inspect(sized(projected(BAR - sphere(33.3, 29.6, 47.2, 5.35))), rules=RULES)
    assert result.verdict == "reject"
    assert result.defects["diameter"][0] / VOXEL == pytest.approx(10.7, abs=0.25)


def test_small_round_pores_have_their_size_and_are_not_cracks(lenient):
    widths = {(24, 26, 30): 2.0, (40, 52, 28): 2.3, (56, 30, 52): 2.6}
    fine = np.ones((240,) * 3, np.float32)
    for centre, width in widths.items():
        box = tuple(slice(3 * at - 6, 3 * at + 7) for at in centre)
        fine[box] = np.linalg.norm(np.indices((13,) * 3) - 6.3, axis=0) > 1.5 * width
    density = BLOCK * fine.reshape(80, 3, 80, 3, 80, 3).mean(axis=(1, 3, 5))
    result = lenient.inspect(sized(scanned(density, 0.01)), rules={"forbidden": "crack"})
    assert (result.verdict, result.summary["kinds"]) == ("accept", {"pore": 3})
    assert result.defects.sort("z")["diameter"].to_numpy() / VOXEL == pytest.approx(
        [*widths.values()], abs=0.3
    )


@pytest.mark.parametrize("width", [5, 7])
def test_a_small_flat_crack_is_no_pore(lenient, width):
    crack = filled(np.abs(Y - 30.2 + 0.3 * (X - 45)) - 0.5) * sphere(40, 30.2, 45, width / 2)
    assert lenient.inspect(sized(scanned(BLOCK - crack, 0.015))).defects["kind"][0] in (
        "crack",
        "lack of fusion",
    )


@pytest.mark.parametrize("x", [44, 53], ids=["deep", "at the surface"])
def test_a_faint_cloud_is_called_with_its_void(lenient, x):
    void = 0.05 * sphere(40, 36, x, 12.5) * BLOCK
    result = lenient.inspect(sized(scanned(BLOCK - void, 0.02)), rules={"max_porosity": "0.1 %"})
    assert (result.verdict, result.summary["kinds"]) == ("reject", {"cloud": 1})
    assert result.defects["volume"][0] / VOXEL**3 == pytest.approx(void.sum(), rel=0.25)
    assert "is possible, namely a cloud" in result.judge({"max_diameter": "0.2 mm"}).reasons[0]


def test_a_lens_of_fine_pores_breaks_a_rule_for_local_porosity(lenient):
    lens = 0.08 * filled(np.sqrt(((Z - 40) * 4) ** 2 + (Y - 40) ** 2 + (X - 40) ** 2) - 18)
    rules = {"max_local_porosity": "2 %", "window": "16 voxels"}
    assert lenient.inspect(sized(scanned(BLOCK - lens, 0.02)), rules=rules).verdict != "accept"


def test_a_dense_speck_is_not_measured_by_its_glare(lenient):
    defects = lenient.inspect(sized(scanned((BLOCK + 6 * sphere(40.3, 31, 47.6, 1.6)) / 4, 0.005))).defects
    assert (defects["kind"][0], defects["diameter"][0] / VOXEL) == ("inclusion", pytest.approx(3.2, abs=0.9))


def test_a_pore_in_thick_slices_keeps_its_size(lenient):
    slices = ndi.uniform_filter1d(BLOCK - sphere(40, 33, 45, 4), 3, 0)[1::3]
    result = lenient.inspect(Volume(scanned(slices, 0.03, (0, 0.7, 0.7)), (3 * VOXEL, VOXEL, VOXEL)))
    assert result.defects["diameter"][0] / VOXEL == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("rules", [{"forbidden": "crack"}, {"max_count": 0}])
def test_a_scan_that_is_too_noisy_for_a_rule_asks_for_a_better_one(lenient, rules):
    result = lenient.inspect(dosed(BLOCK, 150), rules=rules)
    assert (result.verdict, "less noise" in " ".join(result.summary["reasons"])) == ("review", True)


def test_a_part_that_slipped_asks_for_review_and_names_the_motion(lenient):
    part, angles = (post(39.5, 39.5, 20, (10, 70)) - sphere(40, 34, 44, 4))[20:60], np.arange(90) * 2.0
    views = (np.c_[radon(one, angles[:45]), radon(np.roll(one, 3, 0), angles[45:])] for one in part)
    result = lenient.inspect(sized(scanned([iradon(one, angles) for one in views], blur=0.5)), rules=RULES)
    assert (result.verdict, len(gaps(result, "motion"))) == ("review", 1)


def test_a_bubble_in_the_mount_does_not_reject_the_part(lenient):
    part = post(39.5, 39.5, 20, (30, 72))
    glue = 0.2 * (post(39.5, 39.5, 25, (-9, 34)) - sphere(16, 34, 40, 6.5))
    assert lenient.inspect(sized(scanned(np.maximum(part, glue))), rules=RULES).verdict != "reject"


@pytest.mark.parametrize("noise", [0.03, 0.1])
def test_a_pore_as_large_as_the_sensitivity_says_is_called(detector, noise):
    smallest = detector.inspect(sized(scanned(BLOCK, noise))).summary["sensitivity"]["thick"]["smallest_pore"]
    width, places = smallest / VOXEL, [(z, y, x) for z in (26, 40, 54) for y in (28, 52) for x in (28, 52)]
    balls = [sphere(z + 0.3, y + 0.2, x + 0.4, width / 2) for z, y, x in places]
    void = sum(ball * (np.pi / 6 * width**3 / ball.sum()) for ball in balls)
    labels = detector.inspect(sized(scanned(BLOCK - void, noise, seed=1))).labels
    assert sum(labels[ball > 0].any() for ball in balls) >= 10
    assert width < 4.5


def test_a_chain_of_keyhole_pores_is_no_lack_of_fusion(lenient):
    chain = np.max([sphere(40, 28 + 2.9 * step, 30 + 2.2 * step, 2) for step in range(5)], axis=0)
    defects = lenient.inspect(sized(scanned(BLOCK - chain, 0.02))).defects
    assert defects["kind"].to_list() == ["pore"]
    assert defects["volume"][0] / VOXEL**3 == pytest.approx(chain.sum(), rel=0.15)


@pytest.mark.parametrize(("thickness", "could_hide"), [(8, False), (5, True)])
def test_a_rib_is_accepted_and_a_note_says_what_a_thin_one_could_hide(lenient, thickness, could_hide):
    bracket = np.maximum(brick((10, 26), (10, 70), (10, 70)), brick((10, 70), (36, 36 + thickness), (10, 70)))
    result = lenient.inspect(sized(projected(bracket)), rules=RULES)
    assert (result.verdict, "a crack that is open by" in result.summary["notes"][-1]) == (
        "accept",
        could_hide,
    )
    assert result.judge(RULES | {"crack_opening": "10 um"}).outcome == ("review" if could_hide else "accept")


def test_pores_that_may_not_touch_do_not_reject_as_one(lenient):
    pair = np.maximum(sphere(40, 35, 40, 2.6), sphere(40, 38.7, 45, 2.6))
    result = lenient.inspect(sized(scanned(BLOCK - pair, 0.02, 1.0)), rules=RULES)
    assert (result.verdict != "reject", list(result.summary["kinds"])) == (True, ["pore"])


def test_a_tight_surface_crack_is_one_open_crack(lenient):
    result = lenient.inspect(sized(projected(BAR * (1 - brick((39.5, 40.5), (28, 52), (63.5, 99))))))
    assert result.defects.select("kind", "exposure").rows() == [("crack", "open")]
