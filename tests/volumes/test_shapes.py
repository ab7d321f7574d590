"""Comparing a part with its drawing or with sound parts, from the findings to the verdict."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from bracket import SIDE, VOXEL, added, as_scan, ball, box, bracket, cut, density, drawing, places, pose, scan
from distributed import LocalCluster
from phantoms import filled
from polars.testing import assert_frame_equal

from flawlight import Volume, VolumeDetector
from flawlight.errors import InputError
from flawlight.tiles.work import temporary_work
from flawlight.volumes.expected.mean_shape import mean_shape
from flawlight.volumes.nominal.references import References
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.rules import as_rules
from flawlight.volumes.verdicts.zones import place_rules

RULES = {"max_diameter": "1 mm", "ignore_below": "0.3 mm"}

chipped = cut(lambda p: ball(p, (-16, 20, 16), 8))
blocked = added(lambda p: box(p, -13, -5, -12, -4, 4, 10))


def many_faults(p):
    wall_hole = np.maximum(np.hypot(p[0] - 10, p[1] + 6) - 3, np.abs(p[2] - 8) - 5)
    post_break = box(p, 5, 8, 4, 16, -14, -2)
    return np.max([np.maximum(chipped(p), bracket(p)), -wall_hole, -post_break], 0)


@pytest.fixture(scope="module")
def cad(tmp_path_factory):
    path = tmp_path_factory.mktemp("drawing") / "bracket.stl"
    drawing().export(path)
    return path


@pytest.fixture(scope="module")
def plain(detector):
    """The stored network, without the traits that it would hold against these scans."""
    return with_model(replace(detector.model, references=References(spacing=(VOXEL,) * 3)))


def with_model(model):
    made = VolumeDetector()
    made.model = model
    return made


@pytest.fixture(scope="module")
def inspect(plain, cad):
    return lambda volume, **options: plain.inspect(volume, **{"cad": cad, "rules": RULES} | options)


@pytest.fixture(scope="module")
def sound(inspect):
    return inspect(scan(seed=1))


@pytest.fixture(scope="module")
def chip(inspect):
    return inspect(scan(chipped, 2))


def rejudged(result, **rules):
    placed = place_rules(result.scan.work, as_rules(rules), result.scan.volume)
    return judge(result.found, result.coverage, placed, result.comparison)


def near(result, place):
    """The defects within 4 voxels of a (z, y, x) of the drawing, in voxels."""
    apart = np.linalg.norm(
        result.defects.select("cad_z", "cad_y", "cad_x").to_numpy() / VOXEL - place, axis=1
    )
    return result.defects.filter(apart < 4).to_dicts()


def test_a_sound_part_is_accepted_with_its_thin_wall_and_its_closed_cavity(sound):
    assert (sound.verdict, len(sound.defects)) == ("accept", 0)
    assert not sound.summary["notes"]


def test_shrinkage_and_roughness_pass_unless_a_tolerance_says_otherwise(inspect):
    result = inspect(scan(lambda p: bracket(p / 0.975), 3, roughness=0.45))
    assert result.verdict == "accept"
    skin = result.comparison.skin
    at_the_ends = np.linalg.norm(skin.mesh.vertices - skin.mesh.vertices.mean(axis=0), axis=1) > 20 * VOXEL
    assert skin.deviation[at_the_ends].mean() / VOXEL == pytest.approx(-0.4, abs=0.15)  # 2.5 % of 16 voxels
    assert rejudged(result, max_deviation="0.1 mm").outcome == "reject"


def test_each_fault_of_shape_is_one_finding_at_its_place(inspect):
    powder = 0.55 * filled(box(places(4), -13, -5, -12, -4, -14, -4))
    solid = np.maximum(density(many_faults, 4), filled(box(places(4), -13, -5, -12, -4, 4, 10)))
    result = inspect(as_scan(np.maximum(solid, powder)))
    expected = {
        (-13, 17, 13): "missing material",
        (10, -6, 8.5): "missing material",
        (10, 10, -8): "missing material",  # the loose end of the post counts as missing too
        (-9, -8, 7): "extra material",
        (-9, -8, -9): "trapped powder",
    }
    assert [[row["kind"] for row in near(result, place)] for place in expected] == [
        [k] for k in expected.values()
    ]
    assert len(result.defects) == len(expected)
    assert set(np.unique(result.labels)) == set(range(len(expected) + 1))
    assert (result.probability[result.labels > 0] > 0.3).all()
    assert result.verdict != "accept"
    assert rejudged(result, forbidden="extra material").outcome == "reject"
    assert rejudged(result, min_wall="0.1 mm").outcome == "reject"  # the hole in the wall
    assert rejudged(result, max_deviation="5 mm").outcome == "review"  # no tolerance covers a break


def test_a_finding_has_its_true_size_and_depth(chip):
    (row,) = chip.defects.to_dicts()
    assert row["volume"] / VOXEL**3 == pytest.approx(np.pi * 8**3 / 6, rel=0.15)
    rounded_off = np.linalg.norm(drawing().vertices - [1.6, 2, -1.6], axis=1).min()
    assert row["deviation_low"] < rounded_off - 8 * VOXEL < row["deviation_high"]
    assert row["source"] == "drawing"


@pytest.mark.parametrize(
    ("rules", "outcome"),
    [
        (RULES, "review"),
        ({"max_deviation": "0.5 mm"}, "reject"),
        ({"max_deviation": "1 mm"}, "accept"),
        ({"max_deviation": "1 mm", "max_diameter": "0.5 mm", "max_count": 0}, "accept"),
        ({"max_deviation": "1 mm", "min_wall": "0.25 mm"}, "accept"),  # the cavity lies 0.38 mm deep
        ({"max_deviation": "1 mm", "min_wall": "0.6 mm"}, "reject"),
        ({"max_deviation": "0.75 mm"}, "review"),  # within the interval of the chip's depth
    ],
)
def test_the_rules_judge_the_shape(chip, rules, outcome):
    assert rejudged(chip, **rules).outcome == outcome


def test_smooth_walls_are_measured_without_bias(inspect):
    result = inspect(scan(added(lambda p: box(p, -4, 18, -18, 6, 6, 11.8)), 5, roughness=0))
    skin, matrix = result.comparison.skin, result.design.alignments[0].matrix
    z, y, x = trimesh.transform_points(skin.mesh.vertices, matrix).T / VOXEL
    face = (np.abs(z - 8) < 6) & (np.abs(y + 6) < 8) & (x > 10)
    for measured, true in ((skin.deviation, 0.8), (skin.thickness, 5.8)):
        assert measured[face].mean() / VOXEL == pytest.approx(true, abs=0.1)
        assert measured[face].std() / VOXEL < 0.2


def test_the_wall_under_a_notch_is_measured(inspect):
    notched = cut(lambda p: np.maximum(8 + np.abs(p[0] - 8) - p[2], p[2] - 14) / 2**0.5)
    result = inspect(scan(notched, 8), rules={"max_deviation": "1 mm", "min_wall": "0.3 mm"})
    deviation, wall, _ = result.judgement.checks
    assert (deviation.outcome, wall.outcome != "accept", wall.value < 0.3) == ("accept", True, True)


def test_a_zone_moves_with_the_part(inspect, chip, tmp_path):
    turned = inspect(scan(chipped, 6))
    assert near(turned, (-13, 17, 13))[0]["cad_x"] == pytest.approx(chip.defects["cad_x"][0], abs=0.3 * VOXEL)
    for sign, outcome in ((1, "reject"), (-1, "accept")):
        ends = np.sort(sign * np.array([[0.5, 0.8], [3, 3]]), axis=0)
        trimesh.creation.box(bounds=np.c_[ends, [-3, 3]]).export(tmp_path / "zone.stl")
        as_box = {axis: [f"{end} mm" for end in pair] for axis, pair in zip("xy", ends.T, strict=True)}
        for place in ({"frame": "part", "box": as_box}, {"mesh": tmp_path / "zone.stl"}):
            rules = {"max_deviation": "1 mm", "zones": {"seat": place | {"max_deviation": "0.3 mm"}}}
            assert [rejudged(one, **rules).outcome for one in (chip, turned)] == [outcome] * 2


def test_rules_of_shape_ask_for_review_without_a_nominal_shape(sound):
    blind, zone = replace(sound, comparison=None), {"frame": "part", "depth": "1 mm", "max_count": 5}
    for rules in ({"max_deviation": "1 mm"}, {"min_wall": "0.1 mm"}, {"zones": {"seat": zone}}):
        verdict = rejudged(blind, **rules)
        assert verdict.outcome == "review"
        assert "references" in verdict.reasons[0]


def test_a_pore_on_a_designed_cavity_and_a_crack_through_a_wall_are_not_design(inspect):
    result = inspect(
        scan(cut(lambda p: np.minimum(ball(p, (-9, 10, -1.5), 3.2), box(p, 8, 10, -20, -4, 4, 13))), 7)
    )
    assert near(result, (-9, 10, -2))
    assert near(result, (9, -11, 8.5))
    assert result.verdict != "accept"


@pytest.mark.parametrize(
    "design",
    [
        cut(lambda p: box(p, 6, 7, 4, 16, -14, -2)),  # a hairline cut through the post
        cut(lambda p: np.maximum(np.hypot(p[0] - 9, p[1] + 6) - 1.2, np.abs(p[2] - 8) - 5)),  # a pinhole
        added(lambda p: box(p, -13, -5, -12, -4, 4, 5)),  # a skin across the channel
        lambda p: bracket(p / 1.05),
    ],
)
def test_no_tolerance_covers_a_hairline_break_a_sealed_channel_or_another_size(inspect, design):
    assert inspect(scan(design, 9), rules={"max_deviation": "2 mm"}).verdict == "review"


def test_a_mask_does_not_hide_a_plug(inspect):
    result = inspect(scan(blocked, 9), mask=density(seed=9) > 0.5)
    assert (result.verdict, bool(near(result, (-9, -8, 7)))) == ("review", True)


def test_the_wrong_part_is_never_accepted(inspect):
    result = inspect(scan(lambda p: ball(p, (0, 0, 0), 20)), rules={"max_deviation": "50 mm"})
    assert result.verdict == "review"
    assert "not match its nominal shape" in result.summary["reasons"][0]


def test_a_box_of_the_scan_and_other_tiles_give_the_same_finding(inspect, chip):
    low = int(chip.defects["z"][0] / VOXEL) - 12
    boxed = inspect(scan(chipped, 2), roi=f"{max(low, 0)}:{min(low + 24, SIDE)},:,:", tile=32)
    for name in ("x", "z", "cad_x", "volume", "deviation"):
        assert boxed.defects[name].to_list() == pytest.approx(chip.defects[name].to_list(), rel=0.03)


def test_a_box_with_no_surface_has_no_shape_to_judge(inspect):
    z, y, x = (round(at) for at in pose(1)[0] @ [-9, 6, -8] + pose(1)[1])
    result = inspect(
        scan(seed=1), roi=f"{z - 2}:{z + 2},{y - 2}:{y + 2},{x - 2}:{x + 2}", rules={"min_wall": "1 um"}
    )
    assert (result.verdict, result.summary["surface"]) == ("review", None)


def test_a_cluster_gives_the_same_findings(inspect, chip, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        shared = inspect(scan(chipped, 2), work=tmp_path, scheduler=cluster.scheduler_address)
    assert_frame_equal(shared.defects, chip.defects)


def test_a_part_across_tiles_is_compared_in_one_piece(inspect, chip):
    volume = scan(chipped, 2)
    before = 128 - round(chip.defects["x"][0] / VOXEL)  # which puts the finding on the seam
    wide = inspect(replace(volume, data=np.pad(volume.data, [(0, 0), (0, 0), (before, 0)], "edge")))
    assert wide.defects["volume"].to_list() == pytest.approx(chip.defects["volume"].to_list(), rel=0.03)
    mesh = wide.comparison.skin.mesh
    assert np.abs(mesh.vector_areas.sum(axis=0)).max() < 1e-6  # which holds only for a closed surface


def test_the_folder_holds_the_alignment_and_the_coloured_surface(chip, tmp_path):
    chip.save(tmp_path / "out")
    summary, row = json.loads((tmp_path / "out/summary.json").read_text()), chip.defects.row(0, named=True)
    on_drawing = np.array(summary["alignment"]["matrix"]) @ [row["x"], row["y"], row["z"], 1]
    assert on_drawing[:3] == pytest.approx([row["cad_x"], row["cad_y"], row["cad_z"]], abs=1e-4)
    surface = trimesh.load_mesh(tmp_path / "out/deviation.ply", process=False)
    assert surface.volume == pytest.approx(drawing().volume - row["volume"], rel=0.03)
    red, _, blue, _ = surface.visual.vertex_colors[chip.comparison.skin.deviation.argmin()]
    assert blue > 2 * int(red)


def test_references_of_one_part_become_its_nominal_shape(tmp_path):
    references = [scan(seed=10), scan(chipped, 11), scan(seed=12)]
    VolumeDetector(detector="contrast").fit(references).save(tmp_path / "model")
    model = VolumeDetector.load(tmp_path / "model")
    assert model.model.nominal.mesh.volumes.sum() == pytest.approx(drawing().volume, rel=0.02)

    def shape_of(design):
        return model.inspect(scan(design, 13)).defects.filter(source="references")["kind"].to_list()

    assert shape_of(bracket) == []
    assert shape_of(chipped) == ["missing material"]  # one flawed reference does not make it design


def test_a_model_for_any_shape_keeps_none():
    assert (
        not VolumeDetector(detector="contrast")
        .fit([scan(seed=10), scan(seed=12)], any_shape=True)
        .model.nominal
    )


def shape_from(*volumes):
    return mean_shape([prepare(volume, temporary_work()) for volume in volumes], temporary_work())


def test_only_two_different_scans_of_one_part_give_a_shape():
    assert shape_from(scan(), scan()) is None
    assert shape_from(scan(), scan(lambda p: ball(p, (0, 0, 0), 16.5))) is None


def test_a_mean_shape_across_tiles_is_closed():
    def on_the_seam(seed):
        volume = scan(seed=seed)
        return replace(volume, data=np.pad(volume.data, [(0, 0), (0, 0), (95, 0)], "edge"))

    mesh = shape_from(*map(on_the_seam, (10, 11, 12))).mesh
    assert np.abs(mesh.vector_areas.sum(axis=0)).max() < 1e-6


def test_two_references_that_disagree_vouch_for_neither(plain):
    model = with_model(replace(plain.model, nominal=shape_from(scan(seed=10), scan(blocked, 11))))
    verdict = model.inspect(scan(blocked, 12), rules=RULES).summary
    assert verdict["verdict"] == "review"
    assert any("two reference scans differ" in reason for reason in verdict["reasons"])


def test_references_that_the_scan_cuts_are_compared_only_where_they_reach(plain):
    cropped = [replace(one := scan(seed=10), data=one.data[:end]) for end in (46, 48)]
    model = with_model(replace(plain.model, nominal=shape_from(*cropped)))
    result = model.inspect(scan(seed=13))
    assert not len(result.defects.filter(source="references"))
    assert result.coverage.of("beyond the references")


def test_a_model_keeps_its_drawing(run, tmp_path):
    drawing().copy().apply_scale(1 / 25.4).export(tmp_path / "inches.obj")
    np.save(tmp_path / "sound.npy", scan().data)
    np.save(tmp_path / "blocked.npy", scan(blocked, 1).data)
    (tmp_path / "rules.toml").write_text('max_deviation = "0.2 mm"')
    options = ("--voxel-size", "0.1mm", "--detector", "contrast")
    assert "inches.obj" in run("fit", "sound.npy", "--out", "model", "--cad", "inches.obj", *options)[1]
    (tmp_path / "inches.obj").unlink()
    assert (
        run("inspect", "blocked.npy", "--model", "model", "--rules", "rules.toml", "--out", "out", *options)[
            0
        ]
        == 3
    )
    assert json.loads((tmp_path / "out/summary.json").read_text())["nominal"]["unit"] == "inches"


def test_a_drawing_needs_a_voxel_size_and_the_right_references(inspect, cad):
    with pytest.raises(InputError, match="--voxel-size"):
        inspect(Volume(scan().data))
    with pytest.raises(InputError, match="is not the part in the drawing"):
        VolumeDetector().fit(scan(lambda p: ball(p, (0, 0, 0), 9)), cad=cad)


def test_no_tolerance_covers_a_hole_beside_the_edge_of_a_wall(inspect):
    holed = cut(lambda p: np.maximum(np.hypot(p[0] - 12, p[1] + 6) - 3.5, np.abs(p[2] - 8) - 5))
    assert inspect(scan(holed, 5), rules={"max_deviation": "1 mm"}).verdict == "review"


def test_a_faint_seam_that_every_reference_has_is_sound_but_a_pore_on_it_is_not(cad, tmp_path):
    def seamed(seed, design=bracket):
        return as_scan(density(design, seed) - 0.6 * filled(box(places(seed), -10, -8, 3, 15, -9, -8)), seed)

    fitted = VolumeDetector(detector="contrast").fit([seamed(seed) for seed in (1, 2, 3)], cad=cad)
    fitted.save(tmp_path / "model")
    knowing, rules = VolumeDetector.load(tmp_path / "model"), {"max_diameter": "0.5 mm"}
    unaware = with_model(replace(knowing.model, nominal=None, file_checksum=None))
    assert [one.inspect(seamed(4), rules=rules, cad=cad).verdict for one in (knowing, unaware)] == [
        "accept",
        "reject",
    ]
    porous = seamed(4, cut(lambda p: ball(p, (-9, 9, -8), 3.2)))
    assert knowing.inspect(porous, rules=rules).verdict == "reject"
