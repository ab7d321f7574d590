"""What one model part of a 3MF package holds, found before lib3mf is given it.

lib3mf names nothing that it skips, gives every part the root's unit, and takes a step for each copy of an
object, however many billions there are.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import IO, NoReturn
from urllib.parse import unquote
from xml.parsers import expat

from flawlight.errors import InputError
from flawlight.io.meshes.limits import MOST_FACES, check_faces
from flawlight.io.units import millimetres_in

_SCHEMAS = "http://schemas.microsoft.com/3dmanufacturing"
_CORE, _PRODUCTION = f"{_SCHEMAS}/core/2015/02", f"{_SCHEMAS}/production/2015/06"
_BEAMS, _BALLS = f"{_SCHEMAS}/beamlattice/2017/02", f"{_SCHEMAS}/beamlattice/balls/2020/07"
_SHAPELESS = (f"{_SCHEMAS}/material/2015/02", f"{_SCHEMAS}/trianglesets/2021/07")
_VERTEX, _TRIANGLE = f"{_CORE} vertex", f"{_CORE} triangle"
_ELEMENTS = {
    *(
        "model",
        "metadata",
        "metadatagroup",
        "resources",
        "basematerials",
        "base",
        "object",
        "mesh",
        "vertices",
    ),
    *("triangles", "components", "component", "build", "item"),
    *("beamlattice", "beams", "beam", "balls", "ball", "beamsets", "beamset", "ref", "ballref"),
}
_SOLIDS = (" beamlattice", " booleanshape", " displacementmesh")  # which may not be skipped in any namespace
_CAPS = ("sphere", "hemisphere", "butt")
_CHOICES = {
    "cap": _CAPS,
    "cap1": _CAPS,
    "cap2": _CAPS,
    "clippingmode": ("none", "inside", "outside"),
    "ballmode": ("none", "mixed", "all"),
}


def part_key(name: str) -> str:
    """Return the `name` of a part in a form in which all of its spellings are equal."""
    return unquote(name).lower().lstrip("/")


class Survey:
    """The contents of one part. An object's key is its part and its id, and the build's id is empty.

    Attributes:
        unit: The millimetres in the part's unit.
        holds: The objects that are placed in each object and in the build, with one entry for each copy.
        faces: How many triangles each object has of its own.
        beams: How many beams each object has of its own.
        links: The names of the other parts that objects are taken from.
        collapsed: The offset of each triangle that has one vertex twice, which lib3mf refuses.
    """

    def __init__(self, path: Path, part: str, file: IO[bytes]) -> None:
        """Survey the `part` of the package at `path`, which is open as `file`.

        Raises:
            InputError: If it needs an extension that is not read, or holds anything else that is unknown.
        """
        self.unit = 1.0
        self.holds: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.faces: Counter[Hashable] = Counter()
        self.beams: Counter[Hashable] = Counter()
        self.links: set[str] = set()
        self.collapsed: list[int] = []
        self._path, self._part, self._object = path, part, (part, "")
        self._spaces: dict[str, str] = {}
        self._parser = expat.ParserCreate(namespace_separator=" ")
        self._parser.StartNamespaceDeclHandler = self._spaces.__setitem__
        self._parser.StartDoctypeDeclHandler = lambda *_: self._refuse("a document type declaration")
        self._parser.StartElementHandler = self._element
        while chunk := file.read(MOST_FACES):
            self._parser.Parse(chunk)
            check_faces(path, self.faces.total())
        self._parser.Parse(b"", True)

    def _element(self, name: str, given: dict[str, str]) -> None:
        if name == _TRIANGLE:
            self.faces[self._object] += 1
            if len({given.get("v1", 1), given.get("v2", 2), given.get("v3", 3)}) < 3:
                self.collapsed.append(self._parser.CurrentByteIndex)
        elif name != _VERTEX and name.startswith((_CORE, _BEAMS, _BALLS)):
            self._other(
                name.split()[-1], {key.split()[-1]: value for key, value in given.items() if _is_read(key)}
            )
        elif name.endswith(_SOLIDS):
            self._refuse(f"the element <{name.split()[-1]}> of {name.split()[0]}")

    def _other(self, element: str, given: dict[str, str]) -> None:
        if element not in _ELEMENTS:
            self._refuse(f"the element <{element}>")
        for key in given.keys() & _CHOICES:
            if given[key] not in _CHOICES[key]:
                self._refuse(f'{key}="{given[key]}"')
        if given.get("clippingmode", "none") != "none" and "clippingmesh" not in given:
            raise InputError(
                f"{self._path}: a lattice is clipped, but names no clippingmesh; export it again"
            )
        if element == "beamlattice" and "radius" not in given:
            raise InputError(f"{self._path}: a lattice gives no radius; export it again")
        if element == "model":
            self._model(given)
        elif element in ("object", "build"):
            self._object = self._part, given.get("id", "").lstrip("+0")
        elif element in ("component", "item"):
            part = part_key(given.get("path", self._part))
            self.links |= {given["path"]} if part != self._part else set()
            self.holds[self._object].append((part, given.get("objectid", "").lstrip("+0") or "0"))
        elif element == "beam":
            self.beams[self._object] += 1

    def _model(self, given: dict[str, str]) -> None:
        for prefix in given.get("requiredextensions", "").split():
            if (space := self._spaces.get(prefix, prefix)) not in (
                _CORE,
                _PRODUCTION,
                _BEAMS,
                _BALLS,
                *_SHAPELESS,
            ):
                self._refuse(f"the extension {space}")
        name = given.get("unit", "millimeter")
        self.unit = 304.8 if name == "foot" else millimetres_in(name) or self._refuse(f'unit="{name}"')

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(f"{self._path}: needs {what}, which is not read; export the part as a plain mesh")


def _is_read(attribute: str) -> bool:
    return " " not in attribute or attribute.startswith((_PRODUCTION, _BEAMS, _BALLS))
