"""Laying a scan on its drawing."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from bracket import SIDE, VOXEL, added, as_scan, ball, box, bracket, cut, density, drawing, places, pose, scan
from phantoms import filled, scanned

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.meshes.mesh import Mesh
from flawlight.tiles.work import temporary_work
from flawlight.volumes.nominal.alignment import Alignment
from flawlight.volumes.nominal.design import Design, place, with_design
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.nominal.start import as_pose
from flawlight.volumes.scan.prepare import prepare

CORNERS = trimesh.creation.box([36, 40, 32]).vertices


def as_nominal(mesh, scale=1):
    return Nominal("part.stl", "drawing", Mesh.of(mesh.vertices[:, ::-1] / scale, mesh.faces[:, ::-1]), None)


@pytest.fixture(scope="module")
def nominal():
    return as_nominal(drawing())


def placed(nominal, volume, start=None, parts=1):
    return place(nominal, prepare(volume, temporary_work(), parts=parts), start)


def error(alignment, seed, shift=0):
    """The voxels by which the alignment misses, at the farthest corner of the box around the part."""
    turn, middle = pose(seed)
    found = trimesh.transform_points((CORNERS @ turn.T + middle + shift) * VOXEL, alignment.matrix)
    return np.linalg.norm(found / VOXEL - CORNERS, axis=1).max()


def supports(p):
    return np.maximum(box(p, -24, -15, -18, 18, -14, 14), np.abs(p[1] % 9 - 4.5) - 1.5)


@pytest.mark.parametrize(
    ("seed", "design"),
    [
        (0, bracket),
        (1, cut(lambda p: box(p, -1, 30, -30, 8, 0, 20))),  # no wall
        (2, added(supports)),
        (3, added(lambda p: box(p, -23, -15, -26, 26, -24, 24))),  # on a fixture of the same metal
    ],
)
def test_a_part_is_placed_from_any_pose_whatever_else_the_scan_shows(nominal, seed, design):
    found = placed(nominal, scan(design, seed))
    assert not found.problems
    assert error(found.alignments[0], seed) < 0.2


@pytest.mark.parametrize(
    ("spans", "is_broken"),
    [
        ([(6, 40), (30, 64)], True),  # overlapping
        ([(6, 35), (35, 64)], True),  # touching
        ([(6, 64), (68, 68.05)], True),  # with a speck beside it
        ([(6, 30), (42, 64)], False),
    ],
)
def test_a_second_body_is_excused_only_if_the_drawing_has_one_apart(spans, is_broken):
    bars = np.zeros((28, 28, 72))
    bars[6:22, 6:22, 6:30] = bars[6:22, 6:22, 42:64] = 1
    shells = [
        trimesh.creation.box(bounds=np.subtract([(low, 6 + k, 6), (high, 22 + k, 22)], 0.5))
        for k, (low, high) in enumerate(spans)
    ]
    in_place = Alignment(np.eye(4), np.zeros(3), 0.1, 0)
    design = Design(as_nominal(trimesh.util.concatenate(shells)), 1, (in_place,), 0)
    gaps = with_design(prepare(Volume(scanned(bars)), temporary_work()), design).gaps
    assert ("second body" in [gap.reason for gap in gaps]) == is_broken


def test_a_scan_of_half_of_the_part_is_placed(nominal):
    found = placed(nominal, as_scan(density(seed=4)[SIDE // 2 :]))
    assert [gap.reason for gap in found.problems] == ["out of view"]
    assert error(found.alignments[0], 4, [-SIDE // 2, 0, 0]) < 0.3  # the farthest corner is out of view


def test_each_of_several_parts_is_placed(nominal):
    found = placed(nominal, as_scan(np.concatenate([density(seed=5), density(seed=6)], axis=2)), parts=2)
    assert error(found.alignments[0], 5) < 0.2
    assert error(found.alignments[1], 6, [0, 0, SIDE]) < 0.2


@pytest.mark.parametrize("unit", [25.4, 1000])
def test_a_drawing_in_inches_or_metres_is_recognised(unit):
    found = placed(as_nominal(drawing(), unit), scan())
    assert found.size == unit
    assert error(found.alignments[0], 0) < 0.2


def test_even_shrinkage_is_measured_and_does_not_pull_the_pose(nominal):
    (alignment,) = placed(nominal, scan(lambda p: bracket(p / 0.98))).alignments
    assert alignment.scale == pytest.approx(0.98, abs=0.003)
    assert error(alignment, 0) < 0.2


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        (lambda p: bracket(p * np.reshape([1, 1, -1], (3, 1, 1, 1))), "mirror image"),
        (lambda p: ball(p, (0, 0, 0), 20), "of the surface of part.stl"),
        (lambda p: ball(p, (0, 0, 0), 9), "far from the part's size"),
    ],
)
def test_another_part_is_said_to_be_one(nominal, design, cause):
    found = placed(nominal, scan(design))
    assert not found.matches
    assert [(gap.reason, cause in gap.detail) for gap in found.problems] == [("another shape", True)]


def disc(p):
    return np.maximum(np.hypot(p[1], p[2]) - 20, np.abs(p[0]) - 9)


def keyed(p):
    return np.maximum(disc(p), -ball(p, (9, 13, 0), 3))


def test_one_small_feature_settles_a_round_part():
    (alignment,) = placed(as_nominal(drawing(keyed)), scan(keyed, 7)).alignments
    assert not (alignment.is_ambiguous or alignment.is_symmetric)
    assert error(alignment, 7) < 0.5  # only a dimple 6 voxels wide holds the turn about the axis


def test_without_that_feature_the_pose_is_ambiguous_until_it_is_given():
    nominal, plain = as_nominal(drawing(keyed)), prepare(scan(disc, 8), temporary_work())
    assert [gap.reason for gap in place(nominal, plain).problems] == ["ambiguous pose"]
    started = place(nominal, plain, pose(8)[0].T)
    assert not started.problems
    assert error(started.alignments[0], 8) < 3  # 7 degrees about the axis, which nothing in the scan holds


def test_a_true_symmetry_is_no_ambiguity():
    found = placed(as_nominal(drawing(disc)), scan(disc, 9))
    assert not found.problems
    assert found.alignments[0].is_symmetric


def test_voxels_that_are_no_cubes_on_mirrored_axes_are_placed(nominal):
    grey = scan().data[::-1].reshape(SIDE // 2, 2, SIDE, SIDE).mean(axis=1)
    volume = replace(
        as_scan(filled(places(0)[0])),
        data=grey,
        spacing=(2 * VOXEL, VOXEL, VOXEL),
        origin=((SIDE - 1.5) * VOXEL, 0, 0),
        direction=((-1, 0, 0), (0, 1, 0), (0, 0, 1)),
    )
    assert error(placed(nominal, volume).alignments[0], 0) < 0.4  # 0.2 of the longer side


def test_a_pose_is_angles_a_matrix_or_a_summary(tmp_path):
    matrix = [[0, -1, 0, 5], [1, 0, 0, 6], [0, 0, 1, 7], [0, 0, 0, 1]]
    (tmp_path / "summary.json").write_text(f'{{"alignment": {{"matrix": {matrix}}}}}')
    for given in (matrix, str(matrix), tmp_path / "summary.json"):
        assert as_pose(given) @ [0, 0, 1, 1] == pytest.approx([7, 7, 5, 1])
    assert as_pose("0 0 90°") @ [0, 0, 1] == pytest.approx([0, 1, 0])
    for wrong in ("90", "a,b,c", "nan,0,0", np.diag([1, 1, -1, 1]), 2 * np.eye(4), tmp_path / "none.json"):
        with pytest.raises(InputError):
            as_pose(wrong)
