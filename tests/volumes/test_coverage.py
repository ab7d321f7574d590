"""A part is not accepted for defects that the inspection could not have seen."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import trimesh
from phantoms import (
    BAR,
    PORE,
    RULES,
    VOXEL,
    X,
    Z,
    brick,
    gaps,
    lies_in,
    post,
    projected,
    scanned,
    sized,
    sphere,
)

from flawlight import InputError, Inspection, Volume, VolumeDetector
from flawlight.io.scans.tiff import write_tiff
from flawlight.simulate import Scanner

SOUND, FLAWED = projected(BAR), projected(BAR * (1 - PORE))
CUBES = [brick((10, 70), y, x) for y in ((8, 34), (45, 71)) for x in ((8, 34), (45, 71))]


def test_a_thick_sound_part_is_accepted_with_its_skin_as_the_only_gap(detector):
    result = detector.inspect(sized(SOUND), rules=RULES)
    summary, coverage = result.summary, result.summary["coverage"]
    assert (result.verdict, summary["reasons"], summary["warnings"]) == ("accept", [], [])
    assert "shape was not checked" in summary["notes"][0]
    # Two voxels of skin are 2 along an axis and 2.8 along a diagonal, and more where it is rough.
    assert (1 - 3.3 / 33) ** 3 < coverage["inspected_share"] < (1 - 2 / 33) ** 3
    volumes = {gap["reason"]: gap["volume"] for gap in coverage["gaps"]}
    assert volumes == pytest.approx(
        {"skin": summary["uninspected_volume"], "small pores": 0}, rel=1e-4, abs=1e-6
    )


@pytest.mark.parametrize("value", [0, 8000, 25000, 65535], ids=["zero", "air", "metal", "white"])
@pytest.mark.parametrize(
    ("lost", "place"),
    [
        (np.s_[55:], (60, 40, 40)),
        (np.s_[50], (50, 40, 40)),
        (np.s_[24:48, 16:40, 40:64], (30, 28, 52)),
        (np.s_[:, :40, 40:], (30, 28, 52)),
    ],
    ids=["last slices", "one slice", "inner chunk", "outer chunk"],
)
def test_constant_values_where_the_part_goes_on_are_missing_data(detector, lost, place, value):
    grey = SOUND.copy()
    grey[lost] = value
    result = detector.inspect(sized(grey), rules=RULES)
    assert (result.verdict, "no data" in result.summary["reasons"][0]) == ("review", True)
    assert lies_in(place, gaps(result, "no data")[0])


def test_a_lost_chunk_is_seen_even_where_the_air_is_clipped_to_the_same_value(detector):
    grey = ((SOUND - 11000) / 80).clip(0, 255).astype(np.uint8)
    assert detector.inspect(sized(grey), rules=RULES).verdict == "accept"
    grey[:, :40, 40:] = 0
    assert gaps(detector.inspect(sized(grey)), "no data")


@pytest.mark.parametrize(
    ("kept", "is_cut"), [(post(39.5, 39.5, 39), False), (SOUND > 17000, False), (post(39.5, 39.5, 28), True)]
)
def test_padding_is_a_gap_only_where_it_cuts_the_part(detector, kept, is_cut):
    assert bool(gaps(detector.inspect(sized(SOUND * (kept > 0.5))), "no data")) == is_cut


def test_a_certain_failure_rejects_whatever_else_is_in_doubt(detector):
    noisy = FLAWED + np.random.default_rng(0).normal(0, 1200, FLAWED.shape)
    result = detector.inspect(Volume(noisy, (VOXEL,) * 3, valid=Z != 60), rules=RULES)
    assert (result.summary["unlike_training"], bool(gaps(result, "no data"))) == (True, True)
    assert (result.verdict, "may be more than 0.2 mm across" in result.summary["reasons"][0]) == (
        "reject",
        True,
    )


def test_a_mask_must_hold_all_the_material_and_its_voids(detector):
    wall = brick((10, 70), (30, 50), (68, 78)) * brick((38, 42), (0, 80), (0, 80))
    cases = {
        "whole": (SOUND, BAR),
        "half": (FLAWED, BAR * (X < 40)),
        "no wall": (projected(np.maximum(BAR, wall)), BAR),
        "threshold": (FLAWED, FLAWED > 17000),
    }
    results = {
        name: detector.inspect(sized(grey), rules=RULES, mask=mask > 0.5)
        for name, (grey, mask) in cases.items()
    }
    assert [result.verdict for result in results.values()] == ["accept", "review", "review", "review"]
    assert gaps(results["half"], "masked out")[0]["volume"] == pytest.approx(
        BAR.sum() / 2 * VOXEL**3, rel=0.1
    )
    assert results["half"].summary["coverage"]["inspected_share"] < 0.4
    assert lies_in((40, 40, 77), gaps(results["no wall"], "masked out")[0])
    assert lies_in((30, 28, 52), gaps(results["threshold"], "hole in the mask")[0])


@pytest.mark.parametrize("has_model", [True, False])
def test_a_scan_of_air_is_not_accepted(detector, has_model):
    inspector = detector if has_model else VolumeDetector(steps=100)
    result = inspector.inspect(sized(projected(0 * BAR)), rules={"max_diameter": "1 mm"})
    assert (result.verdict, result.summary["coverage"]["inspected_share"]) == ("review", 0)
    assert "nothing shows that the scan holds material" in result.summary["reasons"][0]


@pytest.mark.parametrize("clipped", [0, 0.35])
def test_slices_that_were_each_rescaled_get_a_review_that_says_so(detector, clipped):
    low, high = np.percentile(FLAWED, [clipped, 100 - clipped], axis=(1, 2), keepdims=True)
    grey = (65535 * ((FLAWED - low) / (high - low)).clip(0, 1)).astype(np.uint16)
    result = detector.inspect(sized(grey), rules=RULES)
    assert (result.verdict, "own grey range" in result.summary["reasons"][0]) == ("review", True)


def test_a_thin_wall_needs_review_only_in_the_zones_that_hold_it(detector):
    grey = sized(projected(np.maximum(BAR * (Z < 40), brick((30, 72), (15, 65), (38.5, 40.5)))))
    result = detector.inspect(grey, rules=RULES)
    assert (result.verdict, "too thin" in result.summary["reasons"][0]) == ("review", True)
    assert lies_in((60, 40, 40), gaps(result, "thin wall")[0])
    base = {"box": {"z": ["0 mm", "0.6 mm"]}, "max_diameter": "0.2 mm"}
    assert detector.inspect(grey, rules={"zones": {"base": base}}).verdict == "accept"


def test_something_that_was_taken_for_air_is_noticed(detector):
    foil = brick((8, 72), (8, 72), (69.2, 70.8))  # too thin to be a body
    result = detector.inspect(
        sized(projected(np.maximum(brick((8, 72), (8, 72), (8, 50)), foil))), rules=RULES
    )
    assert result.verdict == "review"
    assert lies_in((40, 40, 70), gaps(result, "not in the part")[0])


@pytest.mark.parametrize("photons", [100_000, 20_000])
def test_porosity_in_pores_too_small_to_call_needs_review(photons):
    rng, scanner = np.random.default_rng(0), Scanner(photons=photons)
    results = [
        VolumeDetector(detector="contrast").inspect(
            sized(scanner.scan((BAR * (rng.random(BAR.shape) >= share)).astype(np.float32), rng)),
            rules={"max_porosity": "0.5 %"},
        )
        for share in (0, 0.02)
    ]
    assert [result.verdict for result in results] == ["accept", "review"]
    assert results[1].summary["porosity_percent"] < 0.4
    # The estimate supposes pores of one size and the blur of a Gaussian, so it is good to a factor of 2.
    assert 0.01 < gaps(results[1], "small pores")[0]["volume"] / results[1].summary["part_volume"] < 0.04


@pytest.mark.parametrize(
    ("void", "is_round"),
    [(brick((29.5, 30.5), (27.5, 31.5), (49.5, 53.5)), False), (sphere(30.3, 28.2, 52, 2), True)],
    ids=["crack", "pore"],
)
def test_a_small_void_may_be_a_crack_unless_it_is_round(detector, void, is_round):
    result = detector.inspect(sized(projected(BAR * (1 - void))), rules=RULES)
    (kind,) = result.defects["kind"]
    assert (kind == "pore", result.verdict == "accept") == (is_round, is_round)


def test_a_part_in_two_needs_review(detector):
    result = detector.inspect(sized(projected(BAR * (abs(Z - 45) > 5))), rules=RULES)
    assert (result.verdict, "--parts" in result.summary["reasons"][0]) == ("review", True)
    assert lies_in((60, 40, 40), gaps(result, "second body")[0])
    base = {"box": {"z": ["0 mm", "0.6 mm"]}, "max_diameter": "5 mm"}
    assert detector.inspect(result.scan.volume, rules={"zones": {"base": base}}).verdict == "review"


def test_small_pores_count_against_the_part_that_holds_them():
    rng = np.random.default_rng(0)
    density = sum(CUBES) - CUBES[2] * (rng.random(BAR.shape) < 0.02)
    result = VolumeDetector(detector="contrast").inspect(
        sized(scanned(density, 0.01, 0.9)), rules={"max_porosity": "0.8 %"}, parts=4
    )
    assert [part["verdict"] == "accept" for part in result.summary["parts"]] == [True, True, False, True]


def test_the_porosity_of_a_box_does_not_reject_the_whole_part(detector):
    result = detector.inspect(sized(FLAWED), rules={"max_porosity": "1 %"}, roi="18:42,16:40,40:64")
    assert (result.summary["porosity_percent"] > 5, result.verdict) == (True, "review")


def test_each_of_several_parts_gets_its_own_rows_porosity_and_verdict(run, detector):
    pores = sum(sphere(z, 58, x, 3) for z in (25, 40, 55) for x in (16, 27))
    write_tiff("cubes.tif", projected(sum(CUBES) - pores).astype(np.uint16), (VOXEL,) * 3)
    detector.save("model")
    Path("rules.toml").write_text('max_porosity = "0.8 %"')
    inspect = ("inspect", "cubes.tif", "--model", "model", "--rules", "rules.toml", "--force", "--out", "out")
    assert run(*inspect)[0] == 4  # together they are within the limit
    code, output, _ = run(*inspect, "--parts", 4)
    parts = json.loads(Path("out/summary.json").read_text())["parts"]
    assert (code, "Part 3: Voids may fill" in output) == (3, True)
    assert [part["verdict"] for part in parts] == ["accept", "accept", "reject", "accept"]
    assert parts[2]["porosity_percent"] == pytest.approx(100 * pores.sum() / CUBES[2].sum(), rel=0.1)
    assert pl.read_csv("out/defects.csv")["part"].to_list() == [3] * 6
    Path("rules.toml").write_text('max_porosity = "5 %"')
    assert [run(*inspect, "--parts", count)[0] for count in (3, 4, 5)] == [4, 0, 4]


def test_each_parts_porosity_is_a_share_of_what_was_inspected_of_it(run):
    """Three hollow blocks with a pore each. The box holds the first, half of the second and no more."""
    hollow, block = (
        trimesh.creation.box(bounds=VOXEL * (np.array(ends) - 0.5))
        for ends in (((24, 13, 13), (32, 25, 25)), ((6, 6, 6), (40, 32, 32)))
    )
    hollow.invert()
    (block + hollow).export("block.stl")
    density = np.zeros((38, 38, 46))
    density[6:32, 6:32, 6:40] = 1
    density[13:25, 13:25, 24:32] = density[16:21, 16:21, 12:17] = 0
    np.save("tray.npy", scanned(np.tile(density, 3), 0.01))
    options = "--detector", "contrast", "--voxel-size", "20um", "--cad", "block.stl", "--out", "out"
    Path("rules.toml").write_text('max_porosity = "50 %"')
    output = run("inspect", "tray.npy", "--parts", 3, "--roi", ":,:,:68", "--rules", "rules.toml", *options)[
        1
    ]
    result = Inspection.load("out")
    summary, pores = result.summary, result.defects.sort("part")["volume"].to_numpy() / VOXEL**3
    voxels = np.array([26 * 26 * 34 - 12 * 12 * 8, 26 * 26 * 16, 0])
    assert [part["volume"] for part in summary["parts"]] == pytest.approx(voxels * VOXEL**3, rel=0.025)
    *porosities, outside = (part["porosity_percent"] for part in summary["parts"])
    assert porosities == pytest.approx(100 * pores / voxels[:2], rel=0.025)
    assert porosities == pytest.approx([check["value"] for check in summary["rules"][:2]], rel=0.01)
    assert (outside, "not inspected, review" in output) == (None, True)


def test_a_box_takes_its_surface_and_its_axis_from_the_whole_scan(detector):
    whole, boxed = (detector.inspect(sized(FLAWED), roi=roi) for roi in (None, "18:42,16:40,40:64"))
    assert boxed.defects["surface_distance"].to_list() == pytest.approx(
        whole.defects["surface_distance"].to_list()
    )
    assert boxed.scan.axis == pytest.approx((39.5 - 16, 39.5 - 40), abs=1)
    assert gaps(boxed, "outside the box")[0]["volume"] == pytest.approx(
        (BAR.sum() - 24**3) * VOXEL**3, rel=0.03
    )
    inner = {
        "box": {"x": ["0.9 mm", "1.2 mm"], "y": ["0.4 mm", "0.7 mm"], "z": ["0.4 mm", "0.7 mm"]},
        "max_diameter": "0.2 mm",
    }
    verdicts = [
        detector.inspect(sized(SOUND), roi="18:42,16:40,40:64", rules=rules).verdict
        for rules in (RULES, {"zones": {"inner": inner}})
    ]
    assert verdicts == ["review", "accept"]
    with pytest.raises(InputError, match="none of the part"):
        detector.inspect(SOUND, roi="0:4,0:4,0:4")


def test_slices_that_repeat_the_last_good_one_are_missing_data(detector):
    grey = FLAWED.copy()
    grey[20:40] = grey[19]
    assert lies_in((30, 28, 52), gaps(detector.inspect(sized(grey)), "no data")[0])


def test_material_that_is_clipped_to_white_needs_review():
    grey = ((SOUND - 7000) / 50).clip(0, 255).astype(np.uint8)
    result = VolumeDetector(detector="contrast").inspect(sized(grey), rules={"max_diameter": "2 mm"})
    assert (result.verdict, "clipped" in result.summary["reasons"][0]) == ("review", True)


def test_a_mask_that_is_a_voxel_too_large_makes_no_void(detector):
    mask = post(39.5, 39.5, 34, (5.5, 73.5)) > 0.5
    assert detector.inspect(sized(SOUND), rules=RULES, mask=mask).verdict == "accept"


@pytest.mark.parametrize("parts", [0, 1.5, "2", None])
def test_parts_must_be_a_count(detector, parts):
    with pytest.raises(InputError, match="parts must be a count"):
        detector.inspect(SOUND, parts=parts)
