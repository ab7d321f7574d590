"""Drawings as people save them, and their voxels."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from flawlight.arrays.kernels.voxelise import voxelise
from flawlight.arrays.surfaces import surface_net
from flawlight.errors import InputError
from flawlight.io.meshes.files import read_mesh
from flawlight.io.meshes.mesh import Mesh


def block(low=(0, 0, 0), high=(4, 6, 10)):
    return trimesh.creation.box(bounds=[low, high])


def reread(mesh, folder, name="part.stl", **options):
    mesh.export(folder / name, **options)
    return read_mesh(folder / name)


def with_faces(mesh, faces):
    return trimesh.Trimesh(mesh.vertices, faces, process=False)


def voxels_of(mesh, side=14):
    return voxelise((mesh.vertices + 1.5).astype(np.float32)[mesh.faces], np.zeros(3, int), np.full(3, side))


@pytest.mark.parametrize(
    ("name", "options", "unit"),
    [
        ("part.stl", {}, None),
        ("text.stl", {"file_type": "stl_ascii"}, None),
        ("Teil µ 1.STL", {"file_type": "stl"}, None),
        ("part.obj", {}, None),
        ("part.ply", {}, None),
        ("part.3mf", {}, 1),
    ],
)
def test_each_format_gives_the_same_solid(tmp_path, name, options, unit):
    mesh, stated = reread(block(), tmp_path, name, **options)
    assert mesh.ends.tolist() == [[0, 0, 0], [10, 6, 4]]
    assert mesh.volumes == pytest.approx([240])
    assert stated == unit


@pytest.mark.parametrize(("name", "form"), [("part.obj", "obj"), ("part.stl", "stl_ascii")])
@pytest.mark.parametrize(
    ("old", "new"), [("\n", "\r"), ("\n", "\n  "), (" ", "\t"), (".", ","), ("\n", " # Träger\n")]
)
def test_text_gives_the_same_solid_however_it_is_typed(tmp_path, name, form, old, new):
    lines = block(high=(4, 6, 10.5)).export(file_type=form).splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith("#"))
    (tmp_path / name).write_bytes(text.replace(old, new).encode("utf-8-sig"))
    assert read_mesh(tmp_path / name)[0].volumes == pytest.approx([252])


def step_of_a_tetrahedron():
    """A faceted STEP solid in inches, with three edges of 1 inch that meet square."""
    corners, faces = (
        [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)],
        [(1, 3, 2), (1, 2, 4), (2, 3, 4), (3, 1, 4)],
    )
    lines = [f"#{k}=CARTESIAN_POINT('',({x}.,{y}.,{z}.));" for k, (x, y, z) in enumerate(corners, 1)]
    for k, (a, b, c) in enumerate(faces, 1):
        lines += [f"#{k}0=POLY_LOOP('',(#{a},#{b},#{c}));", f"#{k}1=FACE_OUTER_BOUND('',#{k}0,.T.);"]
        normal = np.cross(*(np.subtract(corners[one - 1], corners[a - 1]) for one in (b, c)))
        lines += ["#{}2=DIRECTION('',({}.,{}.,{}.));".format(k, *normal)]
        lines += [f"#{k}3=AXIS2_PLACEMENT_3D('',#{a},#{k}2,$);", f"#{k}4=PLANE('',#{k}3);"]
        lines += [f"#{k}5=FACE_SURFACE('',(#{k}1),#{k}4,.T.);"]
    return f"""ISO-10303-21;
HEADER;FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');
FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));ENDSEC;
DATA;{"".join(lines)}
#50=CLOSED_SHELL('',(#15,#25,#35,#45));#51=FACETED_BREP('',#50);
#60=(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.));
#61=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#60);
#62=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);
#63=(CONVERSION_BASED_UNIT('INCH',#61) LENGTH_UNIT() NAMED_UNIT(#62));
#64=(GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT((#63)) REPRESENTATION_CONTEXT('',''));
#65=FACETED_BREP_SHAPE_REPRESENTATION('',(#51),#64);
#70=APPLICATION_CONTEXT('');#71=PRODUCT_CONTEXT('',#70,'');#72=PRODUCT('a','a','',(#71));
#73=PRODUCT_DEFINITION_FORMATION('','',#72);#74=PRODUCT_DEFINITION_CONTEXT('',#70,'');
#75=PRODUCT_DEFINITION('','',#73,#74);#76=PRODUCT_DEFINITION_SHAPE('','',#75);
#77=SHAPE_DEFINITION_REPRESENTATION(#76,#65);
ENDSEC;END-ISO-10303-21;
"""


def test_step_is_read_in_its_own_unit(tmp_path):
    (tmp_path / "part.stp").write_text(step_of_a_tetrahedron())
    mesh, unit = read_mesh(tmp_path / "part.stp")
    assert mesh.volumes * unit**3 == pytest.approx([25.4**3 / 6], rel=1e-5)


@given(st.integers(0, 1000), st.floats(0, 1), st.integers(0, 5))
def test_flipped_and_lost_faces_are_mended(tmp_path_factory, seed, flipped, lost):
    cavity = block((1, 1, 1), (3, 3, 3))
    cavity.invert()
    hollow, rng = (block() + cavity).subdivide().subdivide(), np.random.default_rng(seed)
    faces = np.where(rng.random((len(hollow.faces), 1)) < flipped, hollow.faces[:, ::-1], hollow.faces)
    on_top = np.flatnonzero(hollow.triangles_center[:, 2] == 10)
    damaged = with_faces(hollow, np.delete(faces, rng.choice(on_top, lost), axis=0))
    mesh, _ = reread(damaged, tmp_path_factory.getbasetemp())
    assert sorted(mesh.volumes) == pytest.approx([-8, 240])


@pytest.mark.parametrize(
    ("other", "volume"),
    [
        (((2, 0, 0), (7, 6, 10)), 420),  # overlapping, with faces in the same planes
        (((4, 0, 0), (7, 6, 10)), 420),  # touching
        (((1, 1, 1), (2, 2, 2)), 240),  # inside
        (((6, 0, 0), (7, 6, 10)), 300),  # apart
    ],
)
def test_several_bodies_are_one_solid(tmp_path, other, volume):
    mesh, _ = reread(block() + block(*other), tmp_path)
    assert voxels_of(mesh).sum() == pytest.approx(volume)
    places, normals = mesh.samples(500)
    assert voxels_of(mesh)[tuple((places + 0.6 * normals + 1.5).round().astype(int).T)].max() < 1e-6


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("open.stl", with_faces(block(), block().faces[3:]), "has a hole around"),
        ("sheet.stl", with_faces(block(), block().faces[:1]), "hole|sheet"),
        ("points.ply", trimesh.PointCloud(block().vertices), "holds no surface"),
        ("empty.stl", b"", "holds no surface"),
        ("cut.stl", block().export(file_type="stl")[:300], "damaged"),
        ("noise.3mf", b"not a zip file", "damaged"),
        ("noise.step", b"not a model", "damaged"),
        ("part.iges", b"", "export STL, OBJ, PLY, 3MF or STEP"),
        ("absent.stl", None, "no such drawing"),
    ],
)
def test_a_file_that_is_no_solid_is_refused_with_its_cause(tmp_path, name, content, cause):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        content.export(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.*({cause})"):
        read_mesh(tmp_path / name)


@given(st.integers(0, 1000))
def test_voxels_hold_the_share_that_fine_sampling_finds(seed):
    rng = np.random.default_rng(seed)
    turn, halves = Rotation.random(rng=rng).as_matrix(), rng.uniform(1, 3, 3)
    cuboid = trimesh.creation.box(2 * halves)
    shares = voxels_of(Mesh.of(cuboid.vertices @ turn.T + 4.5, cuboid.faces), 12)
    fine = (np.moveaxis(np.indices((60,) * 3), 0, -1) - 2) / 5 - 6
    exact = (np.abs(fine @ turn) < halves).all(axis=-1).reshape((12, 5) * 3).mean(axis=(1, 3, 5))
    assert np.abs(shares - exact).max() < 0.4  # a ray is a quarter of a voxel
    assert shares.sum() == pytest.approx(8 * halves.prod(), rel=0.04)


def test_any_box_of_voxels_is_that_box_of_the_whole():
    ball = trimesh.creation.icosphere(2, 5)
    triangles = (ball.triangles + 6).astype(np.float32)
    whole = voxelise(triangles, np.zeros(3, int), np.full(3, 13))
    assert np.allclose(voxelise(triangles, np.array([2, 5, 7]), np.array([9, 8, 13])), whole[2:9, 5:8, 7:])


def test_a_net_is_closed_and_lies_on_its_surface():
    net = surface_net(8.3 - np.linalg.norm(np.indices((24,) * 3) - 11.4, axis=0))
    ball = trimesh.Trimesh(net.points, net.triangles(np.ones(len(net), bool)), process=False)
    assert ball.is_watertight
    assert ball.volume == pytest.approx(4 / 3 * np.pi * 8.3**3, rel=0.02)
    assert np.abs(np.linalg.norm(net.points - 11.4, axis=1) - 8.3).max() < 0.05
