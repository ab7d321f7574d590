"""A result's files, and how they are read. A folder may come from anywhere, so nothing may lead out of it."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.errors import InputError
from flawlight.io.clutter import is_clutter
from flawlight.io.failures import expecting, reading
from flawlight.io.outputs import Inputs, OutputFolder, files_in, own_path
from flawlight.io.scans.exports import EXPORTS
from flawlight.results.seal import SEAL, Seal, file_checksum
from flawlight.results.shape import SURFACE
from flawlight.results.tables import FURTHER_TABLES
from flawlight.results.whereabouts import FOUND
from flawlight.results.writing import VOLUMES
from flawlight.tiles.packs import Pack
from flawlight.volumes.verdicts.basis import FORMAT_VERSION

Value = TypeVar("Value")

SUMMARY, TABLE, REPORT = "summary.json", "defects.csv", "report.html"
EVIDENCE, RECORD, REVISIONS = "evidence.zip", "decisions.jsonl", "revisions"
INDICATIONS = "indications.csv"
RULES, CLOSE_UPS = "rules.zip", "closeups.zip"
MANIFEST, ISSUED, SUPERSEDED = ".flawlight-inspection", "issued.jsonl", "superseded"

_EXPORTS = {kind: tuple(name + suffix for name in VOLUMES) for kind, (suffix, _) in EXPORTS.items()}
EXPORTED = sum(_EXPORTS.values(), ())
"""The names of the volumes in other formats."""

PATIENCE = 30.0
"""The seconds for which one writer of a result waits for another."""

_FILES = (
    *(f"{name}.ome.zarr" for name in VOLUMES),
    *("block_probability.npy", EVIDENCE, RECORD, REVISIONS, ISSUED, SEAL),
    *(TABLE, INDICATIONS, REPORT, SUMMARY),
)
_LARGEST_CHUNK = 256  # voxels along a side


class ResultFolder(OutputFolder):
    """A result is never replaced while it holds an inspector's decisions, and each swap renews its seal."""

    def check(self, inputs: Inputs = ()) -> None:
        """Check the folder as any output folder is checked, and that it holds no inspector's decision.

        Raises:
            InputError: If it may not be replaced.
        """
        super().check(inputs)
        if holds_decisions(self.path):
            raise InputError(
                f"{self.path}: holds an inspector's decisions, which a new inspection would lose; choose "
                f"another folder, or delete {RECORD} if they are no longer wanted"
            )

    def _listed(self) -> set[str]:
        """A copy may lack the manifest, which is hidden. The seal lists the same files."""
        if (listed := super()._listed()) or not (seal := Seal.read(self.path)):
            return listed
        return {SEAL, *seal.sums} - {self._manifest.name} if self._manifest.name in seal.sums else set()

    def _list(self, staging: Path, listed: set[Path]) -> None:
        """Stage the seal too. A file that stays keeps its checksum, so that a change to it still shows."""
        if is_result(self.path) and not self._listed():  # such a copy of an earlier release's result
            own = (file for file in files_in(self.path) if file.parts[0] in self.names + self.optional)
            listed = listed | {file for file in own if not is_clutter(file)}
        super()._list(staging, listed | {Path(SEAL)})
        new = {file.as_posix(): file_checksum(staging / file) for file in files_in(staging)}
        kept = {file.as_posix() for file in listed} - {SEAL, *new}
        if not (seal := Seal.read(self.path) if kept else Seal({})):
            there = (name for name in kept if own_path(self.path, name).is_file())
            sums = {name: file_checksum(self.path / name) for name in there}
            seal = Seal(sums, _summary(self.path).get("revision", 1) + 1)
        sums = {name: value for name, value in seal.sums.items() if name in kept} | new
        (staging / SEAL).write_bytes(Seal(sums, seal.since).content())


def holds_decisions(folder: Path) -> bool:
    """Return whether the record in `folder` holds more than changes of the rules."""
    return (folder / RECORD).is_file() and any(map(_is_a_decision, read_file(folder, RECORD).splitlines()))


def _is_a_decision(line: bytes) -> bool:
    try:
        return json.loads(line)["action"] != "judge"
    except (ValueError, LookupError, TypeError):
        return bool(line.strip())


def inspection_folder(path: str | os.PathLike[str], force: bool, exports: Sequence[str] = ()) -> OutputFolder:
    """Return the folder for an inspection with these exports.

    Raises:
        InputError: If an export is neither tiff nor nrrd.
    """
    for kind in set(exports).difference(EXPORTS):
        raise InputError(f"cannot export as {kind!r}: choose {' or '.join(EXPORTS)}")
    asked = tuple(name for kind in exports for name in _EXPORTS[kind])
    return ResultFolder(
        Path(path), "inspection", asked + _FILES, force, (SURFACE, FOUND, *FURTHER_TABLES, *EXPORTED)
    )


def holds_result(path: Path) -> bool:
    """Return whether the folder at `path` holds any of an inspection, even a damaged or half-swapped one."""
    return any(os.path.lexists(path / name) for name in (MANIFEST, SEAL, "labels.ome.zarr"))


def is_result(path: Path) -> bool:
    """Return whether a path is the folder of an inspection."""
    return (path / SUMMARY).is_file() and (path / "labels.ome.zarr").is_dir()


def in_revision(revision: int, name: str) -> str:
    """Return the path, within a result, of the file `name` of a `revision`."""
    return f"{REVISIONS}/{revision}/{name}"


def read_file(folder: Path, name: str) -> bytes:
    """Return one of a result's own files.

    Raises:
        InputError: If it is missing, cannot be read, or leads out of the folder.
    """
    with reading(folder / name, "it"):
        if not (path := own_path(folder, name)).is_file():
            raise InputError(f"{folder}: is not a whole result ({name} is missing); copy it again")
        return path.read_bytes()


def read_pack(folder: Path, name: str) -> Pack:
    """Return the pack that is the file `name` of the result in `folder`."""
    return Pack(folder / name, read_file(folder, name))


def steadily(folder: Path, read: Callable[[], Value]) -> Value:
    """Return what `read` gives of the result in `folder`.

    If that fails, a swap may be under way or may have been killed. So it is read again once that is settled.
    """
    try:
        return read()
    except InputError:
        if not (holds_result(folder) and os.access(folder, os.W_OK)):
            raise
    with inspection_folder(folder, False).settled(PATIENCE):
        return read()


def read_summary(folder: Path) -> dict[str, Any]:
    """Return a result's summary, once any write of it has finished or been undone.

    Raises:
        InputError: If the folder holds no inspection, or one that is newer than this Flawlight.
    """
    return steadily(folder, lambda: _summary(folder))


def _summary(folder: Path) -> dict[str, Any]:
    if not os.path.lexists(folder / SUMMARY):
        raise InputError(f"{folder}: holds no finished inspection ({SUMMARY} is missing)")
    with expecting(folder, "the inspection"):
        summary = json.loads(read_file(folder, SUMMARY))
        if "part_voxels" not in summary:
            raise InputError(f"{folder}: holds another kind of result than the inspection of a scan")
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: was written by a newer Flawlight; upgrade Flawlight")
    return summary


class StoredVolume:
    """Gives any box of one of a result's OME-Zarr volumes. It is opened when it is first read."""

    def __init__(self, folder: Path, name: str, shape: tuple[int, ...]) -> None:
        self.folder, self.name, self.shape = folder, f"{name}.ome.zarr/0", shape
        self._array: Any = None

    def __getitem__(self, box: Box) -> np.ndarray:
        with expecting(self.folder / self.name, "the volume"):
            if self._array is None:
                self._array = self._opened()
            return self._array[box]

    def _opened(self) -> Any:
        """Open it only if it is as Flawlight writes it: Zarr's codecs include one that unpickles."""
        import zarr

        layout, path = json.loads(read_file(self.folder, f"{self.name}/.zarray")), self.folder / self.name
        is_plain = not layout["filters"] and layout["compressor"]["id"] == "blosc"
        is_small = tuple(layout["shape"]) == self.shape and max(layout["chunks"]) <= _LARGEST_CHUNK
        is_own = all(not one.is_symlink() and (one.is_file() or one.is_dir()) for one in path.rglob("*"))
        if not (is_plain and is_small and is_own and layout["dtype"] in ("<u4", "<f4")):
            raise InputError(f"{path}: is not the volume that Flawlight wrote; copy the result again")
        return zarr.open_array(path, mode="r", zarr_format=2)
