"""The default detector on the cases that inspection tools are known to get wrong."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import tifffile
from phantoms import ball, centres, from_axis, rough_cylinder, scanned
from polars.testing import assert_frame_equal

from flawlight import Volume, VolumeDetector
from flawlight.arrays.blocks import block_counts
from flawlight.simulate import simulate_scan
from flawlight.stats.matching import score_defects
from flawlight.stats.metrics import block_metrics

STEPS = 400
SLICES = 16  # training cuts no crop deeper than its scan, so a step takes half the time


def test_finds_simulated_defects_with_probabilities_that_hold_and_passes_sound_parts(detector):
    parts = [simulate_scan(seed=seed) for seed in (100, 101, 102, 103)]
    results = [detector.inspect(part.scan) for part in parts]
    called = np.concatenate([result.labels > 0 for result in results])
    score = score_defects(called, np.concatenate([part.mask for part in parts]), min_voxels=2)
    assert score.f1 > 0.9
    assert score.volume_ratio < 2
    blocks = block_metrics(
        np.concatenate([result.block_probability for result in results]),
        np.concatenate([block_counts(part.mask) for part in parts]),
    )
    assert blocks["f1"] > 0.85
    assert blocks["ece"] < 0.06
    sound = [simulate_scan(defects=0, seed=seed).scan for seed in range(200, 205)]
    assert sum(len(detector.inspect(scan).defects) for scan in sound) <= 1


def test_rough_skin_and_a_channel_are_sound_but_a_pore_under_the_skin_is_not():
    part, reference = (rough_cylinder((SLICES, 80, 80), seed=seed) for seed in (0, 1))
    detector = VolumeDetector(steps=STEPS).fit(scanned(reference, seed=1))
    assert detector.inspect(scanned(part)).defects.is_empty()
    pore = (8, 39, np.flatnonzero(part[8, 39])[-1] - 3 - 2)
    np.testing.assert_allclose(
        centres(detector.inspect(scanned(part & ~ball(part.shape, pore, 2)))), [pore], atol=1
    )


def test_noisy_metal_with_no_air_has_no_defect_and_no_figure_for_porosity():
    metal = np.ones((SLICES, SLICES, 1024))
    summary = VolumeDetector(steps=STEPS).inspect(scanned(metal, noise=0.08)).summary
    assert (summary["defects"], summary["porosity_percent"], summary["part_voxels"]) == (0, None, metal.size)


def test_a_ring_and_cupping_leave_exactly_the_pore_on_the_ring():
    shape, pore = (SLICES, 96, 96), (8, 47.5, 67.5)
    radius = from_axis(shape)
    density = (radius < 42) * (0.85 + 0.15 * (radius / 42) ** 2) * (1 - 0.05 * (np.abs(radius - 20) < 1))
    result = VolumeDetector(steps=STEPS).inspect(scanned(density * ~ball(shape, pore, 2.5), noise=0.015))
    np.testing.assert_allclose(centres(result), [pore], atol=0.7)


def test_tile_size_changes_nothing_even_for_a_pore_on_a_tile_corner(lenient):
    scan = scanned(~ball((37, 65, 50), (16, 32, 32), 2.2))
    small, odd, whole = (lenient.inspect(scan, tile=tile) for tile in (16, 27, 128))
    np.testing.assert_allclose(centres(whole), [(16, 32, 32)], atol=0.5)
    assert whole.part.all()
    for other in (small, odd):
        assert_frame_equal(other.defects, whole.defects, check_exact=True)
        np.testing.assert_array_equal(other.labels, whole.labels)
        np.testing.assert_allclose(other.probability, whole.probability, atol=0.0011)


@pytest.mark.parametrize("centre", [(0, 20, 20), (36, 30, 20), (18, 64, 49)])
def test_a_pore_cut_by_the_scans_face_is_found(lenient, centre):
    result = lenient.inspect(scanned(~ball((37, 65, 50), centre, 4)))
    np.testing.assert_allclose(centres(result), [centre], atol=2)


@pytest.mark.parametrize("filling", [0, 0.6, 0.8], ids=["empty", "powder", "faint"])
def test_a_void_far_wider_than_the_network_sees_is_one_defect_of_its_size(lenient, filling):
    shape = (72, 88, 88)
    void = ball(shape, (36, 44, 44), 22)
    defects = lenient.inspect(scanned(np.where(void, filling, from_axis(shape) < 39))).defects
    assert defects["voxels"].to_list() == [pytest.approx(void.sum(), rel=0.12)]
    assert defects["kind"].to_list() == [{0: "pore", 0.6: "trapped powder", 0.8: "cloud"}[filling]]


def test_a_long_crack_open_to_the_surface_is_one_crack(detector):
    part = from_axis((64, 112, 112)) < 50
    crack = np.zeros_like(part)
    crack[30:32, 30:80, 40:] = True
    result = detector.inspect(scanned(part & ~crack))
    assert result.defects["kind"].to_list() == ["crack"]
    assert (result.labels[crack & part] == 1).mean() > 0.85


def test_scores_rise_with_contrast_and_stay_finite(detector):
    scan = np.random.default_rng(0).normal(100, 1, (40, 40, 104)).astype(np.float32)
    for x, height in zip((14, 39, 64, 89), (10, 20, 40, 1e6), strict=True):
        scan[ball(scan.shape, (20, 20, x), 2)] += height
    defects = detector.inspect(scan).defects.sort("x")
    assert defects["kind"].to_list() == ["inclusion"] * 4
    assert (np.diff(defects["contrast"]) > 0).all()
    # A NaN is stored as null, and becomes a NaN again here.
    sizes = ["^(volume|diameter|equivalent_diameter|sqrt_area)(_low|_high)?$", "^extent_.$"]
    assert np.isfinite(
        defects.select(*"xyz", "contrast", "probability", "uncertainty", *sizes).to_numpy()
    ).all()


def test_lengths_follow_the_voxel_size(lenient):
    grey = scanned(~ball((40, 48, 56), (12, 20, 30), 6))
    (defect,) = lenient.inspect(Volume(grey, (0.05, 0.02, 0.01))).defects.to_dicts()
    assert (defect["z"], defect["y"], defect["x"]) == pytest.approx((0.6, 0.4, 0.3), abs=0.01)
    assert defect["volume"] == pytest.approx(ball((40, 48, 56), (12, 20, 30), 6).sum() * 1e-5, rel=0.05)
    assert defect["volume"] == pytest.approx(np.pi / 6 * defect["equivalent_diameter"] ** 3, rel=1e-4)
    assert defect["voxels"] == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.2)


def test_voxels_without_data_are_neither_part_nor_defect(lenient):
    valid = ~ball((40, 48, 56), (20, 24, 40), 7)
    grey = np.where(valid, scanned(~ball(valid.shape, (20, 24, 12), 3)), np.nan)
    result = lenient.inspect(Volume(grey, valid=valid))
    np.testing.assert_allclose(centres(result), [(20, 24, 12)], atol=0.5)
    np.testing.assert_array_equal(result.part, valid)


@pytest.fixture(scope="module")
def flawed(lenient):
    """A scan's grey values, and its table."""
    grey = simulate_scan(size=64, defects=12, seed=7).scan.data
    return grey, lenient.inspect(grey).defects


def test_byte_order_and_grey_scale_change_nothing(lenient, flawed, tmp_path):
    grey, expected = flawed
    assert len(expected) >= 6
    tifffile.imwrite(tmp_path / "big.tif", grey, byteorder=">")
    np.save(tmp_path / "big.npy", grey.astype(">u2"))
    for name in ("big.tif", "big.npy"):
        assert_frame_equal(lenient.inspect(tmp_path / name).defects, expected, check_exact=True)
    for rescaled in (grey * 1e-7, grey.astype(np.int32) - 40000):
        assert_frame_equal(
            lenient.inspect(rescaled).defects[:, :11], expected[:, :11], rel_tol=0.02, abs_tol=0.02
        )


def test_a_saved_model_gives_the_same_table_in_a_new_process(lenient, flawed, tmp_path):
    grey, expected = flawed
    np.save(tmp_path / "scan.npy", grey)
    lenient.save(tmp_path / "model")
    script = (
        "import flawlight, numpy, torch; torch.manual_seed(99); numpy.random.seed(99); "
        "flawlight.VolumeDetector.load('model').inspect('scan.npy').defects.write_parquet('table')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "table"), expected, check_exact=True)


def test_the_seed_alone_decides_the_model():
    scan = scanned(~ball((24, 24, 24), (12, 12, 12), 2))
    first, again, other = (
        VolumeDetector(seed=seed, steps=3).fit(scan).model.posterior.mean for seed in (0, 0, 1)
    )
    name = "network.first.angles"
    assert first[name].tolist() == again[name].tolist() != other[name].tolist()


def test_the_contrast_detector_finds_plain_defects():
    part = simulate_scan("cylinder", seed=5)
    assert (
        score_defects(VolumeDetector(detector="contrast").inspect(part.scan).labels > 0, part.mask).f1 > 0.85
    )


def test_default_training_learns_to_call_what_only_the_network_can_see():
    """Faint inclusions and pores, which no rule on the grey values calls."""
    shape, places = (SLICES, SLICES, 448), [(6 + k % 4, 10 - k % 5, 40 + 73 * k) for k in range(6)]
    spots = sum(sign * ball(shape, place, 2) for sign, place in zip([1, -1] * 3, places, strict=True))
    result = VolumeDetector().inspect(scanned(1 + 0.22 * spots))
    assert result.defects["source"].to_list() == ["network"] * 6
    assert all(result.labels[place] for place in places)


def test_a_pore_beside_a_large_crack_has_its_true_ligament(lenient):
    density = np.ones((32, 116, 116))
    density[14, 8:108, 8:108] = density[18:22, 41:45, 70:74] = 0
    defects = lenient.inspect(scanned(density, 0.01, 0)).defects
    assert defects["ligament"].to_list() == [3, 3]
