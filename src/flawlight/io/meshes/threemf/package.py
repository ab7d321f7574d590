"""Check a 3MF package, and unpack it into one that lib3mf reads whole."""

import posixpath
import re
import shutil
import zipfile
from collections import ChainMap
from collections.abc import Iterable
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from flawlight.errors import InputError
from flawlight.io.meshes.limits import MOST_FACES, check_bodies, check_faces, expanded
from flawlight.io.meshes.threemf.survey import Survey, part_key

_MOST_BYTES = 150 * MOST_FACES  # a triangle and its half of a vertex take up to this, with their indents
_MOST_RATIO = 100  # a mesh's XML packs 5 to 20 times, and only padding packs this well
_SMALL = 1 << 24  # bytes, which are quick to read however well they were packed

# Only these lists say that some of an object's triangles are a hole or a modifier, and not material.
_PROJECTS = {"metadata/slic3r_pe_model.config", "metadata/model_settings.config"}
_NO_PART = re.compile(rb'(?:"volume_type" value|\bsubtype)="(?!ModelPart"|normal_part")(\w{1,40})"')

_OPC = "http://schemas.openxmlformats.org/package/2006"
_MODEL = "http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"
_TYPES = (
    f'<Types xmlns="{_OPC}/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="model" ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/>'
    "</Types>"
)


def unpack(path: Path, copy: Path) -> tuple[str, dict[str, float]]:
    """Write an uncompressed `copy` of the package at `path`, with any lists of its parts that it lacks.

    Returns:
        The `part_key` of the root model, and the millimetres in the unit of each model part.

    Raises:
        InputError: If the package expands to too much, lacks a part, or holds something that is not read.
    """
    with zipfile.ZipFile(path) as package, zipfile.ZipFile(copy, "w") as out:
        entries = {part_key(entry.filename): entry for entry in package.infolist() if not entry.is_dir()}
        _check_size(path, entries.values())
        for key in entries.keys() & _PROJECTS:
            if found := _NO_PART.search(package.read(entries[key])):
                raise InputError(
                    f"{path}: is a slicer's project with a volume of type {found[1].decode()}, which is not "
                    "read; export the part alone, as a plain mesh"
                )
        root = "/3D/3dmodel.model"
        if "_rels/.rels" in entries:
            links = ElementTree.fromstring(package.read(entries["_rels/.rels"]))
            root = next((one.get("Target", root) for one in links if one.get("Type") == _MODEL), root)

        def survey(name: str) -> Survey:
            if part_key(name) not in entries:
                raise InputError(f"{path}: lacks its part {name}; it may be damaged")
            with package.open(entries[part_key(name)]) as file:
                return Survey(path, part_key(name), file)

        first = survey(root)
        linked = {part_key(name): name for name in sorted(first.links)}
        surveys = {part_key(root): first} | {key: survey(name) for key, name in linked.items()}
        _check_copies(path, list(surveys.values()))
        for key, entry in entries.items():
            with package.open(entry) as source, out.open(entry.filename, "w") as target:
                _copy(source, target, surveys[key].collapsed if key in surveys else [])
        folder, file_name = posixpath.split(root.lstrip("/"))
        for name, text in {
            "[Content_Types].xml": _TYPES,
            "_rels/.rels": _relationships([root]),
            posixpath.join(folder, "_rels", f"{file_name}.rels"): _relationships(linked.values()),
        }.items():
            if part_key(name) not in entries:
                out.writestr(name, text)
    return part_key(root), {key: one.unit for key, one in surveys.items()}


def _check_size(path: Path, entries: Iterable[zipfile.ZipInfo]) -> None:
    """Go by the sizes that the package states, since `zipfile` inflates no more than those."""
    size = 0
    for entry in entries:
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{path}: {entry.filename} is packed in a way that 3MF forbids; export it again")
        size += entry.file_size
    if size > (most := min(max(_MOST_RATIO * path.stat().st_size, _SMALL), _MOST_BYTES)):
        raise InputError(
            f"{path}: unpacks to {size / 1e6:,.0f} MB, and the limit for a file of its size is "
            f"{most / 1e6:,.0f} MB; export the part alone, with a coarser tolerance"
        )


def _check_copies(path: Path, surveys: list[Survey]) -> None:
    holds = ChainMap(*(dict(one.holds) for one in surveys))
    faces = ChainMap(*(dict(one.faces) for one in surveys))
    beams = ChainMap(*(dict(one.beams) for one in surveys))
    check_faces(path, expanded(path, holds, faces))
    check_bodies(path, expanded(path, holds, beams))


def _copy(source: IO[bytes], target: IO[bytes], left_out: list[int]) -> None:
    """Copy a part, without the empty elements that start at the offsets `left_out`."""
    for offset in left_out:
        target.write(source.read(offset - source.tell()))
        while source.read(1) not in (b">", b""):
            pass
    shutil.copyfileobj(source, target)


def _relationships(targets: Iterable[str]) -> str:
    links = "".join(
        f'<Relationship Id="r{number}" Target={quoteattr(target)} Type="{_MODEL}"/>'
        for number, target in enumerate(targets)
    )
    return f'<Relationships xmlns="{_OPC}/relationships">{links}</Relationships>'
