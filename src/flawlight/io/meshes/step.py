"""STEP, which OpenCASCADE cuts into triangles."""

import io
import re
from collections import defaultdict
from collections.abc import Hashable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from flawlight.errors import InputError
from flawlight.io.headers import decoded
from flawlight.io.meshes.limits import check_bodies, check_faces, expanded
from flawlight.io.meshes.mesh import Mesh

_TEXT = rb"'(?:[^']|'')*+'"
_COPY = re.compile(rb"NEXT_ASSEMBLY_USAGE_OCCURRENCE\s*\((?:%s|[^'#;])*+#(\d+)\s*,\s*#(\d+)" % _TEXT)
_LINK = re.compile(
    rb"(?:DOCUMENT_FILE|APPLIED_EXTERNAL_IDENTIFICATION_ASSIGNMENT)\s*\(\s*'([^']*\.(?:ste?p[zx]?|jt))'",
    re.IGNORECASE,
)
_SOLID = re.compile(rb"=\s*(?:MANIFOLD_SOLID_BREP|FACETED_BREP|BREP_WITH_VOIDS)\s*\(")
_FACE = re.compile(rb"=\s*(?:ADVANCED_FACE|FACE_SURFACE)\s*\(")
_INCHES = re.compile(rb"CONVERSION_BASED_UNIT\s*\(\s*'INCH", re.IGNORECASE)
_ANGLE = 0.1  # radians. Curves that are cut into such steps stray by a thousandth of their radius.


def read_step(path: Path) -> tuple[Mesh, float]:
    """Return the solids in the file at `path`, and the millimetres in its unit, which is inches or mm."""
    import trimesh

    if not find_spec("cascadio"):
        raise InputError(f'{path}: STEP needs an extra: in Flawlight\'s clone, run pip install ".[step]"')
    content = decoded(path.read_bytes()).encode()
    _check_whole(path, content)
    scene = trimesh.load_scene(io.BytesIO(content), "step", process=False, tol_angular=_ANGLE)
    _check_read(path, content, scene)
    used = [scene.geometry[scene.graph[node][1]] for node in scene.graph.nodes_geometry]
    check_faces(path, sum(len(getattr(one, "faces", ())) for one in used))
    whole, millimetres = scene.to_mesh(), 25.4 if _INCHES.search(content) else 1.0
    return Mesh.of(whole.vertices * (1000 / millimetres), whole.faces), millimetres  # glTF is in metres


def _check_read(path: Path, content: bytes, scene: Any) -> None:
    """Check that no solid was left out, as OpenCASCADE does with one that it cannot build.

    Solids that touch count as one body, and it drops faces with no area. So both counts must fall short.
    """
    import trimesh

    if (solids := len(_SOLID.findall(content))) < 2:
        return
    meshes = (one for one in scene.geometry.values() if isinstance(one, trimesh.Trimesh))
    if (bodies := sum(trimesh.Trimesh(one.vertices, one.faces).body_count for one in meshes)) < solids:
        faces = trimesh.load_scene(io.BytesIO(content), "step", process=False, merge_primitives=False)
        if len(faces.geometry) < len(_FACE.findall(content)):
            raise InputError(
                f"{path}: only {bodies} of its {solids} solids can be read; export it again, or as a mesh"
            )


def _check_whole(path: Path, content: bytes) -> None:
    """Check that the file holds all its parts, and that an assembly's copies of them are not too many.

    OpenCASCADE can leave out a part that is in another file, and report no error.
    """
    if b"END-ISO-10303-21" not in content:
        raise InputError(f"{path}: lacks the last line of a STEP file; it may be truncated or damaged")
    if linked := {name.decode() for name in _LINK.findall(content)} - {path.name}:
        raise InputError(
            f"{path}: is an assembly whose parts are in other files, such as {min(linked)}; "
            "export it as one file, or give the part's own file"
        )
    holds: dict[Hashable, list[Hashable]] = defaultdict(list)
    for outer, inner in _COPY.findall(content):
        holds[outer].append(inner)
    check_bodies(path, expanded(path, holds, {}))
