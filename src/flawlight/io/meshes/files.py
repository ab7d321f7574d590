"""Read a drawing as a solid, or write one."""

from collections.abc import Callable
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.confinement import allowed
from flawlight.io.failures import reading
from flawlight.io.meshes.limits import check_faces
from flawlight.io.meshes.mending import as_solid
from flawlight.io.meshes.mesh import Mesh
from flawlight.io.meshes.obj import read_obj
from flawlight.io.meshes.ply import read_ply
from flawlight.io.meshes.step import read_step
from flawlight.io.meshes.stl import read_stl
from flawlight.io.meshes.threemf.objects import read_3mf

_READERS: dict[str, Callable[[Path], tuple[Mesh, float | None]]] = {
    ".stl": read_stl,
    ".obj": read_obj,
    ".ply": read_ply,
    ".3mf": read_3mf,
    ".step": read_step,
    ".stp": read_step,
}
"""Each gives the triangles as they were saved, with x first, and the millimetres in the file's unit."""

_FACET_BYTES = 300  # a facet of an STL in text takes up to this, which is more than in any other format


def read_mesh(path: Path) -> tuple[Mesh, float | None]:
    """Read all the bodies in an STL, OBJ, PLY, 3MF or STEP file as one solid.

    Args:
        path: The file.

    Returns:
        The mesh, and the millimetres in its unit if the file states one.

    Raises:
        InputError: If the file cannot be read whole, is too large, or does not describe a solid.
    """
    if not allowed(path).is_file():
        raise InputError(f"{path}: no such drawing file")
    if not (reader := _READERS.get(path.suffix.lower())):
        raise InputError(f"{path}: is not a kind of drawing that is read; export STL, OBJ, PLY, 3MF or STEP")
    check_faces(path, path.stat().st_size // _FACET_BYTES)
    with reading(path, "the drawing"):
        saved, millimetres = reader(path)
    return as_solid(Mesh.of(saved.vertices[:, ::-1], saved.faces[:, ::-1]), path), millimetres


def write_mesh(path: Path, mesh: Mesh) -> None:
    """Write a mesh in the format of the path's suffix."""
    import trimesh

    trimesh.Trimesh(mesh.vertices[:, ::-1], mesh.faces[:, ::-1], process=False).export(path)
