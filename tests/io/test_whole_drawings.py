"""A drawing is read whole, or is refused with the cause."""

import re
import zipfile

import numpy as np
import pytest
from drawing_files import (
    SCHEMAS,
    assembly,
    binary_stl,
    cuboid,
    fans,
    mesh_object,
    model,
    nested,
    obj,
    ply,
    prism,
    step,
    text_stl,
    write_3mf,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from test_meshes import step_of_a_tetrahedron

from flawlight.errors import InputError
from flawlight.io.meshes.files import read_mesh

BLOCK, CUBE = cuboid(), cuboid((20, 0, 0), (22, 2, 2))
ELL = prism([(10, 0), (10, 3), (3, 3), (3, 8), (0, 8), (0, 0)], 0, 4)
PLY_FORMS = ["ascii", "binary_little_endian", "binary_big_endian"]
ONE, TWO, ELSEWHERE = 'objectid="1"', 'objectid="2"', 'objectid="1" p:path="/3D/other.model"'
few = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def measures(path):
    """The volume and the area, in millimetres if the file has a unit."""
    mesh, unit = read_mesh(path)
    return mesh.volumes.sum() * (unit or 1) ** 3, mesh.areas.sum() * (unit or 1) ** 2


def inverted(solid):
    return solid[0], [face[::-1] for face in solid[1]]


def unended(text):
    return text[: text.rindex("endsolid")]


WHOLE = {
    "unended.stl": (unended(text_stl(BLOCK)), 240, 248),
    "second-unended.stl": (text_stl(BLOCK) + unended(text_stl(CUBE)), 248, 272),
    "first-unended.stl": (unended(text_stl(BLOCK)) + text_stl(CUBE), 248, 272),
    "padded.stl": (binary_stl(BLOCK) + bytes(92), 240, 248),
    "signed.stl": (
        binary_stl(BLOCK) + b"Written by a program that signs its files at some length\r\n",
        240,
        248,
    ),
    "solid-in-header.stl": (b"solid" + binary_stl(BLOCK)[5:], 240, 248),
    "relative.obj": (obj(BLOCK, -8) + obj(CUBE, -8), 248, 272),
    "mixed-indices.obj": (obj(BLOCK, -8) + "o cube\n" + obj(CUBE, 9), 248, 272),
    "continued.obj": (obj(BLOCK).replace("//1 ", " \\\n"), 240, 248),
    "concave.obj": (obj(ELL), 180, 234),
    **{f"concave-{form}.ply": (ply(ELL, form), 180, 234) for form in PLY_FORMS},
    **{
        f"mixed-{form}.ply": (ply((BLOCK[0], fans(BLOCK[1][:2]) + BLOCK[1][2:]), form), 240, 248)
        for form in PLY_FORMS
    },
}


@pytest.mark.parametrize("name", WHOLE)
def test_every_body_and_face_is_read(tmp_path, name):
    content, *right = WHOLE[name]
    assert measures(saved(tmp_path / name, content)) == pytest.approx(right)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r", " \n\n"])
def test_text_is_read_in_any_encoding_and_with_any_line_ends(tmp_path, encoding, end):
    texts = {"a.stl": text_stl(BLOCK).upper(), "a.obj": f"o Gehäuse\n{obj(BLOCK)}"}
    for name, text in (texts | {"a.ply": ply(BLOCK).decode("latin-1")}).items():
        path = saved(tmp_path / name, text.replace("\n", end).encode(encoding))
        assert measures(path) == pytest.approx((240, 248))


@few
@given(st.lists(st.floats(1, 9), min_size=4, max_size=12), st.sampled_from([None, *PLY_FORMS]))
def test_a_star_has_the_area_of_its_outline(tmp_path_factory, radii, form):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    outline = np.c_[np.cos(angles), np.sin(angles)] * np.c_[radii]
    star, folder = prism(outline.tolist(), 0, 2), tmp_path_factory.getbasetemp()
    path = saved(folder / "star.ply", ply(star, form)) if form else saved(folder / "star.obj", obj(star))
    area = np.dot(radii, np.roll(radii, 1)) * np.sin(angles[1]) / 2
    perimeter = np.linalg.norm(outline - np.roll(outline, 1, axis=0), axis=1).sum()
    assert measures(path) == pytest.approx((2 * area, 2 * area + 2 * perimeter), rel=1e-5)


SPANS = st.lists(st.integers(0, 4), min_size=2, max_size=2, unique=True).map(sorted)


@few
@given(st.lists(st.tuples(SPANS, SPANS, SPANS), min_size=2, max_size=5))
def test_bodies_are_united_with_no_face_left_inside(tmp_path_factory, boxes):
    cells = np.zeros((6, 6, 6), int)
    for box in boxes:
        cells[tuple(slice(low + 1, high + 1) for low, high in box)] = 1
    bodies = [cuboid(*np.transpose(box)) for box in boxes]
    area = sum(np.abs(np.diff(cells, axis=axis)).sum() for axis in range(3))
    path = saved(tmp_path_factory.getbasetemp() / "boxes.stl", binary_stl(*bodies))
    assert measures(path) == pytest.approx((cells.sum(), area))


@few
@given(st.integers(0, 1000), st.sampled_from([(0, 6, 280), (0, 2, 272), (1, 2, 270)]), st.booleans())
def test_slanting_bodies_that_touch_leave_no_slit(tmp_path_factory, seed, pad, is_inverted):
    turn, (front, back, area) = Rotation.random(rng=seed), pad
    other = cuboid((4, front, 0), (5, back, 10))
    bodies = [(turn.apply(one[0]), one[1]) for one in (BLOCK, inverted(other) if is_inverted else other)]
    path = saved(tmp_path_factory.getbasetemp() / "pad.stl", binary_stl(*bodies))
    assert measures(path) == pytest.approx((240 + 10 * (back - front), area), rel=1e-3)


@pytest.mark.parametrize(
    ("others", "volume"),
    [
        ([inverted(cuboid((4, 0, 0), (5, 6, 10)))], 300),  # on a whole face
        ([inverted(cuboid((4, 0, 0), (5, 2, 10)))], 260),  # with an edge in common
        ([inverted(cuboid((3, 1, 1), (5, 2, 2)))], 241),  # half buried
        ([inverted(CUBE), cuboid((20.5, 0.5, 0.5), (21.5, 1.5, 1.5))], 247),  # hollow, and inside out
        (
            [inverted(cuboid((1, 1, 1), (3, 5, 9))), cuboid((1.5, 2, 0.5), (2.5, 3, 11))],
            185,
        ),  # through a cavity
        ([inverted(cuboid((1, 1, 1), (3, 5, 9))), cuboid((1.5, 2, 2), (2.5, 3, 3))], 177),  # loose in one
    ],
)
def test_an_inverted_shell_is_a_body_unless_it_lies_in_another(tmp_path, others, volume):
    assert measures(saved(tmp_path / "a.stl", binary_stl(BLOCK, *others)))[0] == pytest.approx(volume)


REFUSED = {
    "cut-at-a-facet.stl": (text_stl(BLOCK).rsplit("facet normal", 1)[0], "ends in the middle of a solid"),
    "cut-in-a-facet.stl": (text_stl(BLOCK) + text_stl(CUBE)[:63], "line 90|ends in the middle"),
    "two-files.stl": (binary_stl(BLOCK) + binary_stl(CUBE), "more than the 12 triangles"),
    "text-after.stl": (binary_stl(BLOCK) + text_stl(CUBE).encode(), "more than the 12 triangles"),
    "one-line.stl": (text_stl(BLOCK) + text_stl(CUBE).replace("\n", " "), "line 87 "),
    "word.stl": (text_stl(BLOCK).replace("vertex 4", "vertex four", 1), "line 5 .*four"),
    "free-form.obj": (obj(BLOCK) + "cstype bspline\n", "line 15 .*cstype"),
    "no-vertex.obj": (obj(BLOCK, 0), "names a vertex that the file lacks"),
    "strips.ply": (ply(BLOCK).replace(b"face", b"tristrips"), "tristrips"),
    "cut.ply": (ply(BLOCK, PLY_FORMS[1])[:-9], "damaged"),
    "undercounted.ply": (ply(BLOCK).replace(b"face 6", b"face 5"), "more than its header counts"),
    "overcounted.ply": (ply(BLOCK).replace(b"face 6", b"face 12000000000"), "over 10,000,000 triangles"),
    "heap.stl": (binary_stl(*[BLOCK] * 700), "700 bodies or beams cross"),
    "cut.step": (step_of_a_tetrahedron()[:-200], "truncated"),
    "empty.step": (step(""), "damaged"),
    "linked.step": (
        step_of_a_tetrahedron().replace("#50=", "#90=DOCUMENT_FILE('lid.stp','','',#91,'',$);#50="),
        "parts are in other files, such as lid.stp",
    ),
    "own-part.step": (step("#9=NEXT_ASSEMBLY_USAGE_OCCURRENCE('','','',#1,#1,$);"), "holds itself"),
    "nested.step": (
        step(
            "".join(
                f"#{k}=NEXT_ASSEMBLY_USAGE_OCCURRENCE('','','',#{k // 10},#{k // 10 + 1},$);"
                for k in range(90)
            )
        ),
        "over 100,000 bodies",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_whole_is_named(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}: .*({cause})"):
        read_mesh(saved(tmp_path / name, content))


FIRST, SECOND = mesh_object(1, BLOCK), mesh_object(2, CUBE)
COLLAPSED = FIRST.replace("<triangle ", '<triangle v1="0" v2="0" v3="1"/><triangle ', 2)
MIRROR = 'transform="-1 0 0 0 1 0 0 0 1 2 0 0"'


@pytest.mark.parametrize(
    ("root", "volume"),
    [
        (model(FIRST + mesh_object(2, CUBE, "solidsupport"), ONE, TWO), 240),
        (model(FIRST + mesh_object(2, CUBE, "support") + assembly(3, ONE, TWO), 'objectid="3"'), 240),
        (model(FIRST + SECOND, TWO), 8),
        (model("", ELSEWHERE), 240_000),
        (model(mesh_object(1, CUBE), ONE, ELSEWHERE.replace("1", "2", 1)), 8008),
        (model(assembly(2, ELSEWHERE), TWO, attributes='unit="inch" requiredextensions="p"'), 240_000),
        (model(FIRST, ONE, attributes='unit="foot"'), 240 * 304.8**3),
        (model(FIRST, ONE, f"{ONE} {MIRROR}"), 360),
        (
            model(FIRST + assembly(2, f"{ONE} {MIRROR}"), ONE, f'{TWO} transform="2 0 0 0 1 0 0 0 1 -1 0 0"'),
            540,
        ),
        (model(COLLAPSED, f'{ONE} printable="1"'), 240),
    ],
    ids=[
        "support",
        "inner support",
        "unused",
        "linked",
        "both",
        "units",
        "feet",
        "mirror",
        "nested",
        "slicer",
    ],
)
def test_a_3mf_gives_what_it_builds(tmp_path, root, volume):
    other = model(FIRST + SECOND, attributes='unit="centimeter"')
    assert measures(write_3mf(tmp_path / "a.3mf", root, other=other))[0] == pytest.approx(volume, rel=1e-6)


def lattice(attributes="", beam="", balls="", body=False):
    """A beam of radius 1 from the middle of the block to 7 above its top, with or without the block."""
    beams = f'<b:beams><b:beam v1="8" v2="9" {beam}/></b:beams>{balls}'
    inner = f'<b:beamlattice radius="1" minlength="0.01" {attributes}>{beams}</b:beamlattice>'
    solid = [*BLOCK[0], (2, 3, 5), (2, 3, 17)], BLOCK[1] if body else []
    return model(FIRST + mesh_object(2, solid, lattice=inner), TWO, attributes='requiredextensions="b b2"')


# A ball of radius 2 holds the end of such a beam, as far as the rim at a height of root 3 and the dome above.
BALL = 32 / 3 - 2 / 3 * (8 - 3**1.5)
ONE_BALL = '<b2:balls><b2:ball vindex="9" r="2"/></b2:balls>'


@pytest.mark.parametrize(
    ("root", "pis"),
    [
        (lattice('cap="butt"'), 12),
        (lattice(), 12 + 4 / 3),
        (lattice('cap="butt"', 'r1="2" r2="1" cap1="hemisphere"'), 12 * 7 / 3 + 16 / 3),
        (lattice('cap="butt" b2:ballmode="all" b2:ballradius="2"'), 12 + 2 * BALL),
        (lattice('cap="butt" b2:ballmode="mixed" b2:ballradius="3"', balls=ONE_BALL), 12 + BALL),
        (lattice('cap="butt" clippingmode="inside" clippingmesh="1"'), 5),
        (lattice('cap="butt" clippingmode="outside" clippingmesh="1"'), 7),
    ],
    ids=["butt", "spheres", "cone", "all balls", "one ball", "inside", "outside"],
)
def test_a_lattice_has_its_caps_balls_and_clipping(tmp_path, root, pis):
    assert measures(write_3mf(tmp_path / "a.3mf", root))[0] == pytest.approx(pis * np.pi, rel=0.003)


def test_a_beam_is_united_with_its_body(tmp_path):
    path = write_3mf(tmp_path / "a.3mf", lattice('cap="butt"', body=True))
    assert measures(path) == pytest.approx((240 + 7 * np.pi, 248 + 14 * np.pi), rel=2e-4)
    nearest = read_mesh(path)[0].nearest(np.array([[5.0, 3, 2.9]]))[0]  # beside the beam's buried end
    assert nearest[0] == pytest.approx([5, 3, 4])


def test_beams_that_cross_are_united(tmp_path):
    beams = '<b:beams><b:beam v1="0" v2="1"/><b:beam v1="2" v2="3"/></b:beams>'
    inner = f'<b:beamlattice radius="1" minlength="0.01" cap="butt">{beams}</b:beamlattice>'
    cross = mesh_object(1, ([(-3, -4, 0), (3, 4, 0), (4, -3, 0), (-4, 3, 0)], []), lattice=inner)
    right = 20 * np.pi - 16 / 3, 44 * np.pi - 16  # less Steinmetz's solid
    assert measures(write_3mf(tmp_path / "a.3mf", model(cross, ONE))) == pytest.approx(right, rel=0.002)


SLICES = f'xmlns:s="{SCHEMAS}/slice/2015/07" requiredextensions="p s"'


@pytest.mark.parametrize(
    ("root", "cause"),
    [
        (model(FIRST, ONE, attributes=SLICES), f"the extension {SCHEMAS}/slice"),
        (model("", ELSEWHERE), "the extension"),
        (model("", ELSEWHERE.replace("other", "absent")), "lacks its part /3D/absent.model"),
        (model(FIRST, ONE, attributes='unit="furlong"'), 'unit="furlong"'),
        (model(FIRST.replace("<triangles>", "<triangles><quad/>"), ONE), "<quad>"),
        (model(FIRST + mesh_object(2, CUBE, "surface"), ONE, TWO), 'object 2 is of type "surface"'),
        (model(mesh_object(1, CUBE, "support"), ONE), "supports"),
        (lattice('cap="pointed"'), 'cap="pointed"'),
        (lattice('clippingmode="inside" clippingmesh="9"'), "clippingmesh"),
        (lattice('clippingmode="inside"'), "clippingmesh"),
        ("<!DOCTYPE model []>" + model(FIRST, ONE), "document type"),
        (model(FIRST, ONE)[:-20], "damaged"),
        (nested(9, 10), "over 10,000,000 triangles"),
        (nested(100, 1), "over 64 levels"),
        (model(FIRST + " " * 17_000_000, ONE), "unpacks to 17 MB"),
    ],
    ids=lambda value: value if len(value) < 80 else "",
)
def test_what_a_3mf_holds_that_is_not_read_is_named(tmp_path, root, cause):
    with pytest.raises(InputError, match=rf"a\.3mf: .*{re.escape(cause)}"):
        read_mesh(write_3mf(tmp_path / "a.3mf", root, other=model(FIRST, attributes=SLICES)))


def test_a_stray_vertex_does_not_coarsen_the_mesh(tmp_path):
    thin = cuboid((20, 0, 0), (30, 10, 0.04))
    content = obj(BLOCK) + obj(thin, 9) + "v 99999 0 0\n"
    assert measures(saved(tmp_path / "a.obj", content))[0] == pytest.approx(244)


@pytest.mark.parametrize(
    ("lattice", "cause"),
    [
        ('<beamlattice xmlns="urn:draft" radius="1"/>', "<beamlattice> of urn:draft"),
        (
            '<b:beamlattice minlength="1"><b:beams><b:beam v1="0" v2="6"/></b:beams></b:beamlattice>',
            "no radius",
        ),
    ],
)
def test_no_lattice_is_dropped_in_silence(tmp_path, lattice, cause):
    with pytest.raises(InputError, match=cause):
        read_mesh(write_3mf(tmp_path / "a.3mf", model(mesh_object(1, BLOCK, lattice=lattice), ONE)))


def test_a_slicers_negative_volume_is_not_taken_for_material(tmp_path):
    def project(kind):
        with zipfile.ZipFile(path := write_3mf(tmp_path / "a.3mf", model(FIRST, ONE)), "a") as package:
            entry = f'<metadata type="volume" key="volume_type" value="{kind}"/>'
            package.writestr("Metadata/Slic3r_PE_model.config", entry)
        return path

    assert measures(project("ModelPart"))[0] == pytest.approx(240)
    with pytest.raises(InputError, match="type NegativeVolume"):
        read_mesh(project("NegativeVolume"))


@pytest.mark.parametrize("start", [1, 3])  # the first touches the other solid
def test_a_step_solid_that_cannot_be_built_is_not_left_out(tmp_path, start):
    whole = step_of_a_tetrahedron()
    rows = whole[whole.index("#1=") : whole.index("#60=")].replace("#", "#10")
    rows = re.sub(r"(POINT\('',\()(\d)", lambda found: f"{found[1]}{int(found[2]) + start}", rows)
    both = whole.replace("(#51)", "(#51,#1051)").replace("#60=", "{}#60=").format
    assert read_mesh(saved(tmp_path / "a.step", both(rows)))[0].volumes.sum() == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="only 1 of its 2 solids"):
        read_mesh(saved(tmp_path / "a.step", both(rows.replace("=PLANE", "=UNKNOWN_SURFACE"))))
