"""What a defect does to the part, and what is left out because it will not be on the finished part."""

from dataclasses import replace

import numpy as np
import pytest
from bracket import VOXEL, added, as_scan, ball, box, bracket, cut, density, drawing, places, scan
from phantoms import filled
from scipy import ndimage as ndi

from flawlight import Inspection, VolumeDetector
from flawlight.errors import InputError
from flawlight.volumes.expected.effects import is_severed, is_slit
from flawlight.volumes.nominal.references import References

EFFECTS = {"forbidden": ["leak", "blockage", "cut", "layer shift"]}
SUPPORTS = {"frame": "part", "box": {"z": ["-9 mm", "-1.6 mm"]}, "ignore": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("effects")
    drawing().export(folder / "bracket.stl")
    drawing(finished).export(folder / "finished.stl")
    return folder


@pytest.fixture(scope="module")
def inspect(detector, folder):
    plain = VolumeDetector()
    plain.model = replace(detector.model, references=References(spacing=(VOXEL,) * 3))
    return lambda volume, rules: plain.inspect(volume, cad=folder / "bracket.stl", rules=rules)


def finished(p):
    """The bracket once 5 voxels have been milled off its base."""
    return np.maximum(bracket(p), -11 - p[0])


def effects(result):
    return result.defects.drop_nulls("effect")


def with_hole(width, seed, depth=9.0):
    """A hole along x into the wall, which lies from x = 6 to 11."""
    z, y, x = places(seed)
    hole = filled(np.hypot(z - 9, y + 6) - width / 2) * filled(np.maximum(4 - x, x - 6 - depth))
    return as_scan(density(seed=seed) * (1 - hole * width**2 / (width**2 + 1 / 3)), seed)


@pytest.mark.parametrize(("width", "seed"), [(1.5, 3), (3.5, 4)])
def test_a_pinhole_is_a_leak_with_its_throat_and_its_path(inspect, width, seed):
    result = inspect(with_hole(width, seed), EFFECTS | {"ignore_below": "0.9 mm"})
    (leak,) = effects(result).to_dicts()
    assert (result.verdict, leak["effect"]) == ("reject", "leak")
    assert leak["throat"] / VOXEL == pytest.approx(width, abs=0.5)
    assert "namely a leak" in result.summary["reasons"][0]
    path = result.found.table["path"][leak["id"] - 1].to_numpy().reshape(-1, 3)
    z, y, x = (result.design.alignments[0].motion.position(path) / VOXEL).T
    assert x.min() < 6.5 and x.max() > 10.5
    assert np.hypot(z - 9, y + 6)[(x > 7) & (x < 10)].max() < 1.5


def test_a_reason_names_the_effects_of_all_the_defects_that_it_blames(inspect):
    z, y, x = places(4)
    plug = added(lambda p: box(p, -13, -5, -12, -4, 2, 10))
    hole = filled(np.hypot(z - 9, y + 6) - 1.75) * filled(np.maximum(4 - x, x - 15))
    result = inspect(as_scan(density(plug, seed=4) * (1 - hole), 4), EFFECTS)
    assert "namely a blockage and a leak" in result.summary["reasons"][0]


def test_a_blind_hole_is_no_leak(inspect):
    result = inspect(with_hole(3.5, 5, depth=3), EFFECTS)
    assert len(result.defects) and not len(effects(result))
    assert "less than about 0.200 mm wide may not show" in result.summary["notes"][-1]


@pytest.mark.parametrize("opening", [0, 3])
def test_a_plug_is_a_blockage_with_what_it_leaves_open(inspect, opening):
    plug = added(
        lambda p: np.maximum(
            box(p, -13, -5, -12, -4, 2, 10), opening / 2 - np.hypot(p[0] + 9, p[1] + 8) - 9 * (not opening)
        )
    )
    (row,) = effects(inspect(scan(plug, 6), EFFECTS)).to_dicts()
    assert row["effect"] == "blockage"
    assert row["throat"] / VOXEL == pytest.approx(opening, abs=0.5)


def test_a_broken_wall_is_a_cut_and_only_a_rule_that_names_cuts_rejects_it(inspect):
    result = inspect(scan(cut(lambda p: box(p, 3, 6, -20, 8, 3, 14)), 7), EFFECTS)
    assert (result.verdict, set(effects(result)["effect"])) == ("reject", {"cut"})
    assert result.judge({"forbidden": "leaks"}).outcome == "review"


@pytest.mark.parametrize("is_cut", [True, False])
def test_a_tight_cut_severs_a_strut_and_a_pore_inside_a_ring_of_metal_does_not(is_cut):
    z, y, x = np.indices((25, 25, 25)) - 12
    strut = filled(np.hypot(y, x) - 4)
    void = filled(np.abs(z) - 0.75) if is_cut else filled(np.sqrt(z**2 + y**2 + x**2) - 3)
    shares = ndi.gaussian_filter(strut * (1 - void), 0.9, mode="nearest").astype(np.float32)
    assert is_severed((np.abs(z) <= 2) & (strut > 0), strut > 0.5, shares) == is_cut


def test_a_slit_is_open_round_the_edge_of_its_wall_and_a_pore_between_the_faces_is_not():
    z, y, x = np.indices((40, 20, 24))
    air, sheet = (np.abs(x - 11.5) > 4) | (z > 34), np.abs(y - 10) < 3
    assert is_slit(sheet & (z > 14), air)
    assert not is_slit(sheet & (np.abs(z - 18) < 7), air)


def test_a_layer_shift_is_a_defect_with_its_height_and_length(inspect, tmp_path):
    result = inspect(scan(lambda p: bracket((p[0], p[1] - 2.5 * (p[0] > -5), p[2])), 8), EFFECTS)
    (row,) = effects(result).filter(effect="layer shift").to_dicts()
    assert result.verdict == "reject"
    assert (row["cad_z"] / VOXEL, row["deviation"] / VOXEL) == (
        pytest.approx(-5, abs=1.5),
        pytest.approx(2.5, abs=0.5),
    )
    result.save(tmp_path / "result")
    assert Inspection.load(tmp_path / "result").summary["effects"]["layer shift"] == 1


def on_supports(design):
    def whole(p):
        walls = np.maximum(np.abs(p[1] % 7 - 3.5) - 1, box(p, -22, -15, -18, 18, -14, 14))
        return np.min([design(p), walls, box(p, -26, -21, -15, 15, -12, 12)], axis=0)

    return whole


def test_supports_in_an_ignored_zone_are_left_out_and_a_pore_beside_them_is_not(inspect):
    rules = {"max_diameter": "0.4 mm", "max_deviation": "0.25 mm", "zones": {"supports": SUPPORTS}}
    result = inspect(scan(on_supports(bracket), 9), rules)
    assert result.verdict == "accept"
    assert result.summary["part_volume"] == pytest.approx(abs(drawing().volume), rel=0.03)
    assert "“supports” was left out" in " ".join(result.summary["notes"])
    other = result.judge({"max_diameter": "0.4 mm"})
    assert other.outcome == "review" and "inspect the scan again" in other.reasons[0]
    flawed = inspect(scan(on_supports(cut(lambda p: ball(p, (-11, 2, -8), 3))), 9), rules)
    assert (flawed.verdict, flawed.defects["kind"].to_list()) == ("reject", ["pore"])


def test_machining_excuses_the_stock_opens_a_pore_and_gives_the_depths(inspect, folder, tmp_path):
    pores = {(-14, 2, -8): 1.2, (-11, -16, 4): 2.0, (-7, 2, 10): 1.5}
    porous = cut(lambda p: np.min([ball(p, centre, radius) for centre, radius in pores.items()], axis=0))
    result = inspect(scan(porous, 10), {"max_diameter": "1 mm", "machined": str(folder / "finished.stl")})
    stock, opened, inner = result.indications.filter(kind="pore").sort("cad_z").to_dicts()
    assert (stock["status"], stock["reason"]) == (
        "designed",
        "It lies in stock that machining will take off.",
    )
    assert (opened["exposure"], opened["surface_distance"]) == ("opened by machining", 0)
    assert inner["surface_distance"] / VOXEL == pytest.approx(2.5, abs=0.8)
    assert result.summary["part_volume"] == pytest.approx(abs(drawing(finished).volume), rel=0.04)
    result.save(tmp_path / "result")
    assert Inspection.load(tmp_path / "result").verdict == result.verdict == "accept"


@pytest.mark.parametrize(
    "rules",
    [
        {"forbidden": "leak"},
        {"max_count": 0, "machined": "a.stl"},
        {"max_count": 0, "zones": {"a": SUPPORTS}},
    ],
)
def test_a_rule_that_needs_the_drawing_is_refused_before_the_scan_is_read(rules):
    with pytest.raises(InputError, match="needs the part's drawing"):
        VolumeDetector().inspect(as_scan(np.zeros((8, 8, 8))), rules=rules)


def test_a_finished_shape_with_another_origin_is_refused(inspect, tmp_path):
    drawing(finished).apply_translation((1, 0, 0)).export(tmp_path / "moved.stl")
    with pytest.raises(InputError, match="stands 1 mm out of the drawing along x"):
        inspect(scan(bracket, 10), {"max_diameter": "1 mm", "machined": str(tmp_path / "moved.stl")})
