"""What follows from where a part lies on its drawing: its size, what was in view, its layers and axes."""

import bracket
import numpy as np
import pytest
import trimesh
from phantoms import filled, gaps, scanned
from scipy.spatial.transform import Rotation

from flawlight import Inspection, Volume, VolumeDetector
from flawlight.report.charts import porosity_by_height

RULES = {"max_diameter": "0.9 mm"}
PLACES = np.indices((60,) * 3) - 29.5


def block(z=24.0, y=21.0, x=18.0):
    return Volume(scanned(filled(bracket.box(PLACES, -z, z, -y, y, -x, x)), 0.02), (bracket.VOXEL,) * 3)


def inspected(scan, cad, rules=RULES):
    return VolumeDetector(detector="contrast").inspect(scan, cad=cad, rules=rules)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawings")
    bracket.drawing().export(folder / "bracket.stl")
    trimesh.creation.box((3.6, 4.2, 4.8)).export(folder / "block.stl")
    return folder


def test_a_block_is_given_its_size_although_its_faces_are_a_little_off(folder):
    assert inspected(block(z=23.7), folder / "block.stl").verdict == "accept"
    result = inspected(block(24 * 1.045 - 0.3, 21 * 1.045, 18 * 1.045), folder / "block.stl")
    assert result.verdict == "review"
    assert result.design.alignments[0].scale == pytest.approx(1.045, abs=0.006)


def test_a_part_is_accepted_only_for_what_was_in_view(folder, tmp_path):
    densities = bracket.density(seed=4)
    inspected(bracket.as_scan(densities[:40]), folder / "bracket.stl").save(tmp_path / "result")
    result = Inspection.load(tmp_path / "result")
    (gap,) = gaps(result, "out of view")
    assert result.verdict == "review"
    assert gap["volume"] == pytest.approx(densities[40:].sum() * bracket.VOXEL**3, rel=0.05)
    assert f"about {100 * densities[40:].sum() / densities.sum():.0f} %" in gap["description"]
    for top, verdict in (("3.5 mm", "accept"), ("5 mm", "review")):
        zone = {"box": {"z": ["0 mm", top]}, "max_deviation": "0.3 mm"}
        assert result.judge({"zones": {"low": zone}}).outcome == verdict
    assert result.judge({"max_deviation": "0.3 mm"}).outcome == "review"


def test_a_zone_on_the_drawing_is_in_doubt_only_if_it_reaches_what_was_not_seen(folder):
    upright = filled(bracket.bracket(np.indices((50, 56, 56)) - np.reshape([24.2, 27.5, 27.5], (3, 1, 1, 1))))
    result = inspected(bracket.as_scan(upright[:34]), folder / "bracket.stl")
    for top, verdict in (("0.2 mm", "accept"), ("1.5 mm", "review")):
        zone = {"frame": "part", "box": {"z": ["-2 mm", top]}, "max_deviation": "0.3 mm"}
        assert result.judge({"zones": {"low": zone}}).outcome == verdict


def test_references_ask_for_all_that_they_showed():
    detector = VolumeDetector(detector="contrast").fit([bracket.scan(seed=seed) for seed in (1, 2)])
    assert not gaps(detector.inspect(bracket.scan(seed=4)), "out of view")
    assert gaps(detector.inspect(bracket.as_scan(bracket.density(seed=4)[:40])), "out of view")


@pytest.mark.parametrize(("height", "move"), [(-8, (0, 3)), (8, (-2.1, 2.1))])
def test_a_layer_shift_is_given_with_its_height_and_size(folder, height, move):
    def shifted(p):
        return bracket.bracket(p - (p[0] > height) * np.reshape([0, *move], (3, 1, 1, 1)))

    result = inspected(bracket.scan(shifted, 3), folder / "bracket.stl")
    (gap,) = gaps(result, "layer shift")
    words = gap["description"].split()
    assert result.verdict == "review"
    assert float(words[words.index("above") + 2]) == pytest.approx(height * bracket.VOXEL, abs=0.1)
    assert float(words[words.index("by") + 1]) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    "design",
    [
        bracket.cut(lambda p: bracket.box(p, -20, -9, -30, 30, 13, 30)),  # a step in one face
        lambda p: bracket.bracket(p - 0.06 * p[0] * np.reshape([0, 0, 1], (3, 1, 1, 1))),  # it leans
    ],
)
def test_other_faults_of_a_rough_part_are_no_layer_shift(folder, design):
    assert not gaps(inspected(bracket.scan(design, 3, 0.5), folder / "bracket.stl"), "layer shift")


def test_heights_and_the_load_are_the_drawings_in_any_pose(folder, tmp_path):
    porous, curves = bracket.cut(lambda p: bracket.ball(p, (-8, 5, -8), 3)), []
    for angle in (0, 90):
        turn = Rotation.from_euler("y", angle, degrees=True).as_matrix()
        places = np.einsum("ba,bzyx->azyx", turn, PLACES)
        inspected(bracket.as_scan(filled(porous(places))), folder / "bracket.stl").save(tmp_path / str(angle))
        result = Inspection.load(tmp_path / str(angle))
        assert result.design.direction("z", result.scan.volume.placement) == pytest.approx(
            turn[:, 0], abs=0.01
        )
        curves.append(porosity_by_height(result))
        place = (turn @ [-9, 0, 9] + 29.5)[::-1] * bracket.VOXEL
        for flat, expected in (([0.2, 0.6, 0.6], 0.6 * 0.6), ([0.6, 0.6, 0.2], 0.6 * 0.2)):
            size = tuple(np.abs(turn @ flat)[::-1])
            result = result.decide("add", "Ann", "Seen", kind="crack", place=tuple(place), size=size)
            assert result.defects["sqrt_area"][-1] == pytest.approx(np.sqrt(np.pi / 4 * expected), rel=0.01)
    (edges, upright), (other_edges, on_its_side) = curves
    assert edges == pytest.approx(other_edges)
    assert upright == pytest.approx(on_its_side, abs=0.1 * upright.max())
    assert edges[:-1] @ upright / upright.sum() == pytest.approx(-0.8, abs=0.15)
