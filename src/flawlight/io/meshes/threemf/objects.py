"""The objects that a 3MF file builds, read with lib3mf."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lib3mf
import numpy as np
from lib3mf import Lib3MF

from flawlight.errors import InputError
from flawlight.io.meshes.limits import check_faces
from flawlight.io.meshes.mending import as_solid
from flawlight.io.meshes.mesh import Mesh
from flawlight.io.meshes.threemf.lattice import lattice_solid
from flawlight.io.meshes.threemf.package import unpack
from flawlight.io.meshes.threemf.survey import part_key
from flawlight.io.meshes.union import as_manifold, as_mesh

_HARMLESS = re.compile(
    "uuid|metadat|thumbnail|colou?r|material|texture|propert|attribute in namespace|minimal length",
    re.IGNORECASE,
)
"""The warnings of lib3mf that have no bearing on the shape. Slicers' files give many of them."""


def read_3mf(path: Path) -> tuple[Mesh, float]:
    """Return what the file at `path` builds, without its supports, and the millimetres in its unit."""
    model = Lib3MF.Wrapper(str(Path(lib3mf.__file__).with_name("lib3mf"))).CreateModel()
    reader = model.QueryReader("3mf")
    with tempfile.TemporaryDirectory() as folder:
        root, units = unpack(path, copy := Path(folder, "drawing.3mf"))
        reader.ReadFromFile(str(copy))
    for _, warning in map(reader.GetWarning, range(reader.GetWarningCount())):
        if not _HARMLESS.search(warning):
            raise InputError(f"{path}: cannot be read whole ({warning.rstrip('.')}); export it again")
    placements: dict[int, list[np.ndarray]] = defaultdict(list)

    def place(thing: Any, transform: Any, outer: np.ndarray, outer_unit: float) -> None:
        """Note where a build item or a component puts each mesh. A matrix acts on rows, as in the file."""
        kind, unit = thing.GetType(), units[part_key(thing.PackagePart().GetPath())]
        if kind in (Lib3MF.ObjectType.Support, Lib3MF.ObjectType.SolidSupport):
            return
        if kind != Lib3MF.ObjectType.Model or thing.IsLevelSetObject():
            what = "a level set" if thing.IsLevelSetObject() else f'of type "{kind.name.lower()}"'
            raise InputError(
                f"{path}: object {thing.GetModelResourceID()} is {what}, which is not read as a solid; "
                "export the part alone, as a plain mesh"
            )
        matrix = np.c_[np.array(transform.Fields), [0, 0, 0, 1]] @ outer
        matrix[:3] *= unit / outer_unit
        if thing.IsMeshObject():
            placements[thing.GetUniqueResourceID()].append(matrix)
            return
        assembly = model.GetComponentsObjectByID(thing.GetUniqueResourceID())
        for component in map(assembly.GetComponent, range(assembly.GetComponentCount())):
            place(component.GetObjectResource(), component.GetTransform(), matrix, unit)

    items = model.GetBuildItems()
    while items.MoveNext():
        item = items.GetCurrent()
        place(item.GetObjectResource(), item.GetObjectTransform(), np.eye(4), units[root])
    meshes = [(mesh, placements[key]) for key in placements for mesh in _surfaces(path, model, key)]
    check_faces(path, sum(len(mesh.faces) * len(matrices) for mesh, matrices in meshes))
    return Mesh.together([_moved(mesh, one) for mesh, matrices in meshes for one in matrices]), units[root]


def _surfaces(path: Path, model: Any, key: int) -> Iterator[Mesh]:
    """Yield an object's own triangles, and the surface of its lattice if it has one."""
    thing = model.GetMeshObjectByID(key)
    mesh, lattice = _triangles(thing), thing.BeamLattice()
    yield mesh.of_faces(slice(None))
    if lattice.GetBeamCount():
        solid, (mode, other) = lattice_solid(path, mesh.vertices, lattice), lattice.GetClipping()
        if mode != Lib3MF.BeamLatticeClipMode.NoClipMode:
            clip = as_manifold(as_solid(_triangles(model.GetMeshObjectByID(other)), path))
            solid = solid ^ clip if mode == Lib3MF.BeamLatticeClipMode.Inside else solid - clip
        yield as_mesh(solid)


def _triangles(thing: Any) -> Mesh:
    vertices = np.frombuffer(b"".join(thing.GetVertices()), np.float32)
    faces = np.frombuffer(b"".join(thing.GetTriangleIndices()), np.uint32)
    return Mesh.of(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def _moved(mesh: Mesh, matrix: np.ndarray) -> Mesh:
    is_mirrored = np.linalg.det(matrix) < 0
    return Mesh.of(mesh.vertices @ matrix[:3, :3] + matrix[3, :3], mesh.faces[:, :: -1 if is_mirrored else 1])
