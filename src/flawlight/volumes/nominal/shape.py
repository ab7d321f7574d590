"""The nominal shape: what a part should look like, from its drawing or from sound parts."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from flawlight.io.meshes.files import read_mesh
from flawlight.io.meshes.mesh import Mesh
from flawlight.tiles.store import Arrays
from flawlight.volumes.nominal.search import Target

UNITS = {"mm": 1.0, "inches": 25.4, "metres": 1000.0, "centimetres": 10.0}
"""Those that a drawing which states no unit is tried in."""

_TABLES = ("limits", "disputed", "seams")


def _no_rows() -> np.ndarray:
    return np.zeros((0, 4))


@dataclass(frozen=True, eq=False)
class Nominal:
    """A closed mesh in its own frame. The mean shape of references has the first one's frame."""

    name: str
    source: Literal["drawing", "references"]
    mesh: Mesh
    unit: float | None
    """The millimetres in its unit, or None if only a scan can tell."""
    limits: np.ndarray = field(default_factory=_no_rows)
    """Planes beyond which a reference scan showed nothing: (z, y, x, 1) times each is negative there."""
    disputed: np.ndarray = field(default_factory=_no_rows)
    """The centre and radius of each place where two references differ, with no third to settle it."""
    seams: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    """The places of the faint seams that the mesh lacks, and that every reference scan has."""

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "Nominal":
        """Return the drawing in an STL, OBJ, PLY, 3MF or STEP file."""
        return Nominal(Path(path).name, "drawing", *read_mesh(Path(path)))

    @cached_property
    def target(self) -> Target:
        """The shape in the form in which a scan is aligned with it."""
        return Target(self.mesh)

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the mesh, which is the same in a drawing's file and in a model that keeps it."""
        return hashlib.sha256(b"".join(array.tobytes() for array in self._mesh_arrays().values())).hexdigest()

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """Return the description and the arrays that a model file holds."""
        arrays = self._mesh_arrays() | {name: getattr(self, name).astype("<f4") for name in _TABLES}
        return {"name": self.name, "source": self.source, "unit": self.unit}, arrays

    @staticmethod
    def from_stored(description: dict[str, Any], arrays: Arrays) -> "Nominal":
        """Return the shape from the description and the arrays that `stored` gave."""
        fields: dict[str, Any] = description | {n: arrays[n].astype(float) for n in _TABLES if n in arrays}
        return Nominal(mesh=Mesh.of(arrays["vertices"], arrays["faces"]), **fields)

    def _mesh_arrays(self) -> Arrays:
        return {"vertices": self.mesh.vertices.astype("<f4"), "faces": self.mesh.faces.astype("<i4")}
