"""Read a drawing as a solid, and write a coloured surface."""

import io
import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import trimesh

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.meshes.mending import as_solid
from flawlight.io.meshes.mesh import Mesh

MOST_FACES = 10_000_000

_STEP = (".step", ".stp")
_FORMATS = (".stl", ".obj", ".ply", ".3mf", *_STEP)
_MOST_BYTES = 300 * MOST_FACES  # a facet of an STL in text takes up to this
_DIGITS = 6  # of the mesh's size, to which corners must agree to be one: STL holds only 7
_STL_HEADER = 84  # bytes. A binary file's ends in its count of faces, whose highest byte is zero.


def read_mesh(path: Path) -> tuple[Mesh, float | None]:
    """Read all the bodies in an STL, OBJ, PLY, 3MF or STEP file as one solid.

    Returns:
        The mesh, and the millimetres in its unit if the file states one.

    Raises:
        InputError: If the file cannot be read, or does not describe a solid.
    """
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: no such drawing file")
    if suffix not in _FORMATS:
        raise InputError(f"{path}: is not a kind of drawing that is read; export STL, OBJ, PLY, 3MF or STEP")
    if suffix in _STEP and not find_spec("cascadio"):
        raise InputError(f'{path}: STEP needs an extra: in Flawlight\'s clone, run pip install ".[step]"')
    too_fine = InputError(f"{path}: has over {MOST_FACES:,} triangles; export it with a coarser tolerance")
    if path.stat().st_size > _MOST_BYTES:
        raise too_fine
    with reading(path, "the drawing"):
        # A STEP file's curves are cut into steps of 0.1 radians, which stray by a thousandth of their radius.
        options = {"tol_angular": 0.1} if suffix in _STEP else {"skip_materials": True}
        scene = trimesh.load_scene(_source(path), suffix[1:], process=False, **options)
        whole = scene.to_mesh()
        stated = scene.units if suffix in (".3mf", *_STEP) else None
        millimetres = trimesh.units.unit_conversion(stated, "mm") if stated else None
    if len(whole.faces) > MOST_FACES:
        raise too_fine
    if not (
        len(whole.faces) and np.isfinite(whole.vertices).all() and whole.faces.max() < len(whole.vertices)
    ):
        raise InputError(f"{path}: holds no surface; it may be damaged, or be only points or lines")
    whole = trimesh.Trimesh(whole.vertices, whole.faces, process=False)
    whole.merge_vertices(digits_vertex=_DIGITS - round(math.log10(np.ptp(whole.vertices) or 1)))
    faces = whole.faces[(whole.faces != whole.faces[:, [1, 2, 0]]).all(axis=1)]
    if not len(faces):
        raise InputError(f"{path}: holds no surface, because none of its triangles has an area")
    return as_solid(Mesh.of(whole.vertices[:, ::-1], faces[:, ::-1]), path), millimetres


def _source(path: Path) -> Path | io.BytesIO:
    """Return what trimesh is to read: the file, or the tidied text of an OBJ or of an STL in text.

    It overlooks a vertex that follows a byte-order mark or an indent, and then joins the wrong corners. Nor
    does it take tabs, comments after a number, lone carriage returns or decimal commas.
    """
    with path.open("rb") as file:
        suffix, is_binary = path.suffix.lower(), b"\0" in file.read(_STL_HEADER)
    if suffix != ".obj" and (suffix != ".stl" or is_binary):
        return path
    text = trimesh.util.decode_text(path.read_bytes()).removeprefix("\ufeff").replace(",", ".")
    lines = (" ".join(line.partition("#")[0].split()) for line in io.StringIO(text, newline=None))
    return io.BytesIO("\n".join(lines).encode())


def write_mesh(path: Path, mesh: Mesh, colours: np.ndarray | None = None, **values: np.ndarray) -> None:
    """Write a mesh in the format of the path's suffix. PLY keeps the vertices' colours and named values."""
    saved = trimesh.Trimesh(mesh.vertices[:, ::-1], mesh.faces[:, ::-1], vertex_colors=colours, process=False)
    saved.vertex_attributes.update({name: one.astype(np.float32) for name, one in values.items()})
    saved.export(path)
