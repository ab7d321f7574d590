"""The plane, the cylinder or the sphere at a point of a drawing."""

import numpy as np
import pytest
from bracket import drawing
from manifold3d import CrossSection, Manifold
from scipy.spatial.transform import Rotation

from flawlight import InputError
from flawlight.io.meshes.mesh import Mesh
from flawlight.volumes.nominal.faces import face_at

TURN = Rotation.from_rotvec([0.3, -0.8, 0.5]).as_matrix()


def block():
    return Manifold.cube((40, 30, 20), True)


def face(solid, *at):
    """The face at an (x, y, z) of a solid that was saved askew, in single precision."""
    mesh = solid.to_mesh()
    vertices = (mesh.vert_properties[:, ::-1] @ TURN).astype(np.float32)
    return face_at(Mesh.of(vertices, mesh.tri_verts[:, ::-1]), np.array(at[::-1]) @ TURN)


def rod(diameter, facets, length=60):
    return Manifold.cylinder(length, diameter / 2, diameter / 2, facets, True)


@pytest.mark.parametrize("facets", [16, 24, 64, 360])
def test_a_bore_is_whole_and_of_its_size_though_another_crosses_it(facets):
    solid = block() - rod(10, facets) - rod(4, facets).rotate((0, 90, 0)).translate((0, 0, 3))
    bore = face(solid, 0, 5, -4)
    assert (bore.kind, bore.diameter) == ("cylinder", pytest.approx(10, rel=0.004 if facets > 16 else 0.02))
    assert bore.form.radius < 0
    assert bore.mesh.areas.sum() == pytest.approx(np.pi * 10 * 20 - 2 * np.pi * 2**2, rel=0.02)
    top = face(solid, 15, 10, 10)
    assert top.kind == "plane"
    assert top.mesh.areas.sum() == pytest.approx(40 * 30 - np.pi * 5**2, rel=0.003)


def test_a_fillet_and_the_plane_that_it_runs_into_are_two_faces():
    solid = Manifold.batch_hull([rod(10, 32, 8).translate((x, y, 4)) for x in (-3, 3) for y in (-15, 15)])
    assert face(solid, 0, 20, 4).mesh.areas.sum() == pytest.approx(6 * 8)
    fillet = face(solid, 3 + 5 * np.cos(0.8), 15 + 5 * np.sin(0.8), 4)
    assert (fillet.kind, fillet.diameter) == ("cylinder", pytest.approx(10, rel=1e-3))


def test_a_ball_a_short_boss_and_a_hexagon_are_told_apart():
    ball = face(block() + Manifold.sphere(6, 32).translate((0, 0, 10)), 0, 0, 16)
    assert (ball.kind, ball.diameter) == ("sphere", pytest.approx(12, rel=0.005))
    assert face(rod(20, 32, length=1), 10, 0, 0).kind == "cylinder"
    assert face(rod(20, 6), 0, 10 * np.cos(np.pi / 6), 0).kind == "plane"


@pytest.mark.parametrize(
    ("solid", "at"),
    [
        (lambda: Manifold.cylinder(10, 10, 5, 32), (7.5, 0, 5)),
        (lambda: Manifold.cylinder(1, 10, 9, 32), (9.5, 0, 0.5)),
        (lambda: CrossSection.circle(3, 32).translate((10, 0)).revolve(64), (10, 0, 3)),
        (lambda: Manifold.sphere(10, 64).scale((1, 1.4, 2)), (10, 0, 0)),
        (lambda: rod(10, 64).scale((1, 1.5, 1)), (5, 0, 0)),
    ],
    ids=["cone", "chamfer", "torus", "ellipsoid", "oval rod"],
)
def test_any_other_form_is_refused(solid, at):
    with pytest.raises(InputError, match="no plane, cylinder or sphere"):
        face(solid(), *at)


def test_a_point_off_the_surface_is_refused():
    with pytest.raises(InputError, match="not on the drawing's surface"):
        face(block(), 0, 0, 9)


@pytest.mark.parametrize(
    ("at", "kind", "diameter"),
    [
        ((-1.6, 0, 0), "plane", None),
        ((1.8, -0.5, 0.85), "plane", None),
        ((-0.6, -0.8, 0.3), "cylinder", 0.6),
        ((0.8, 1.0, -0.45), "cylinder", 0.7),
        ((-0.9, 1.0, 0.72), "sphere", 0.64),
    ],
)
def test_the_faces_of_a_drawing_from_marching_cubes(at, kind, diameter):
    bracket = drawing()
    found = face_at(Mesh.of(bracket.vertices[:, ::-1], bracket.faces[:, ::-1]), np.array(at))
    assert (found.kind, found.diameter) == (kind, diameter and pytest.approx(diameter, rel=0.01))
