"""Write drawings by hand, in the forms that other programs save them in."""

import struct
import zipfile

import numpy as np

SCHEMAS = "http://schemas.microsoft.com/3dmanufacturing"
SPACES = (
    f'xmlns="{SCHEMAS}/core/2015/02" xmlns:p="{SCHEMAS}/production/2015/06" '
    f'xmlns:b="{SCHEMAS}/beamlattice/2017/02" xmlns:b2="{SCHEMAS}/beamlattice/balls/2020/07"'
)


def prism(outline, bottom, top):
    """The corners and the outward polygons of a solid with an anticlockwise outline."""
    count = len(outline)
    walls = [[k, (k + 1) % count, (k + 1) % count + count, k + count] for k in range(count)]
    ends = [list(range(count))[::-1], list(range(count, 2 * count))]
    return [(x, y, z) for z in (bottom, top) for x, y in outline], ends + walls


def cuboid(low=(0, 0, 0), high=(4, 6, 10)):
    (left, front, bottom), (right, back, top) = low, high
    return prism([(left, front), (right, front), (right, back), (left, back)], bottom, top)


def fans(polygons):
    return [(one[0], *one[k : k + 2]) for one in polygons for k in range(1, len(one) - 1)]


def binary_stl(*solids):
    facets = [np.array(corners)[list(face)].ravel() for corners, faces in solids for face in fans(faces)]
    return struct.pack("<80xI", len(facets)) + b"".join(struct.pack("<12x9f2x", *one) for one in facets)


def text_stl(solid):
    corners, faces = solid
    loops = ["".join("  vertex {} {} {}\n".format(*corners[k]) for k in face) for face in fans(faces)]
    facets = "".join(f"facet normal 0 0 0\n outer loop\n{one} endloop\nendfacet\n" for one in loops)
    return f"solid Gehäuse\n{facets}endsolid Gehäuse\n"


def obj(solid, first=1):
    corners, faces = solid
    lines = ["v {} {} {}".format(*one) for one in corners]
    return "\n".join([*lines, *("f " + " ".join(f"{k + first}//1" for k in face) for face in faces), ""])


def ply(solid, form="ascii"):
    """A file with a comment in Latin-1, and with a further property after each face's corners."""
    corners, faces = solid
    header = [
        *("ply", f"format {form} 1.0", "comment Gehäuse", f"element vertex {len(corners)}"),
        *("property double x", "property float32 y", "property float z", f"element face {len(faces)}"),
        *("property list uchar int vertex_indices", "property uchar red", "end_header", ""),
    ]
    rows = [("dff", one) for one in corners] + [(f"B{len(one)}iB", (len(one), *one, 9)) for one in faces]
    if form == "ascii":
        body = "".join(" ".join(map(str, values)) + "\n" for _, values in rows).encode()
    else:
        body = b"".join(struct.pack("<>"["big" in form] + code, *values) for code, values in rows)
    return "\n".join(header).encode("latin-1") + body


def mesh_object(number, solid, kind="model", lattice=""):
    corners, faces = solid
    vertices = "".join('<vertex x="{}" y="{}" z="{}"/>'.format(*one) for one in corners)
    triangles = "".join('<triangle v1="{}" v2="{}" v3="{}"/>'.format(*one) for one in fans(faces))
    mesh = f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles>{lattice}</mesh>"
    return f'<object id="{number}" type="{kind}">{mesh}</object>'


def assembly(number, *components):
    inner = "".join(f"<component {one}/>" for one in components)
    return f'<object id="{number}"><components>{inner}</components></object>'


def nested(levels, copies):
    """A model in which each level holds so many copies of the last."""
    outer = "".join(assembly(k + 1, *[f'objectid="{k}"'] * copies) for k in range(1, levels + 1))
    return model(mesh_object(1, cuboid()) + outer, f'objectid="{levels + 1}"')


def model(objects, *items, attributes=""):
    build = "".join(f"<item {one}/>" for one in items)
    return f"<model {SPACES} {attributes}><resources>{objects}</resources><build>{build}</build></model>"


def write_3mf(path, root, **others):
    """Write a package with only its model parts, and return its path."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        for name, text in {"3dmodel": root, **others}.items():
            package.writestr(f"3D/{name}.model", text)
    return path


def step(data):
    header = "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');"
    schema = "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    return f"ISO-10303-21;\nHEADER;{header}\n{schema}ENDSEC;\nDATA;\n{data}\nENDSEC;END-ISO-10303-21;\n"
