"""Many arrays and masks in one ZIP file, which outlives the work that made them.

A pack may come from anywhere. Whatever a compiled loop will use as an index is checked as it is read.
"""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from flawlight.arrays.boxes import Box
from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.meshes.mesh import Mesh
from flawlight.tiles.regions import Painter
from flawlight.tiles.store import Arrays, Store

_LARGEST_ENTRY = 1 << 31  # bytes: the outlines of a million defects take half of this


class Packer:
    """Gathers a pack in memory. The same entries always give the same bytes."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._zip = zipfile.ZipFile(self._buffer, "w")
        self._stores: dict[Store, int] = {}

    def add_bytes(self, name: str, content: bytes) -> None:
        """Add a member with this `name` and `content`."""
        self._zip.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)

    def add_json(self, name: str, value: Any) -> None:
        """Add a `value` as JSON, with any array in it as a list."""
        self.add_bytes(f"{name}.json", json.dumps(value, default=lambda array: array.tolist()).encode())

    def add_arrays(self, name: str, arrays: Arrays) -> None:
        """Add named `arrays` as one member in safetensors format."""
        self.add_bytes(
            name, safetensors.numpy.save({key: np.ascontiguousarray(one) for key, one in arrays.items()})
        )

    def add_mesh(self, name: str, mesh: Mesh) -> None:
        """Add a mesh's vertices and faces."""
        self.add_arrays(name, {"vertices": mesh.vertices, "faces": mesh.faces})

    def add_painter(self, name: str, painter: Painter) -> None:
        """Add a mask or a volume of labels. Those that differ only in their values share their runs."""
        store = painter.store
        if store not in self._stores:
            number, tables = self._stores.setdefault(store, len(self._stores)), []
            for index in range(len(store)):
                tile = store[index]
                tables.append(tile["table"])
                if len(runs := tile["runs"]):  # each run is much like the last, so their steps pack well
                    steps = np.diff(runs, axis=0, prepend=np.int32(0)).T
                    self.add_arrays(f"runs/{number}/{index}", {"steps": steps})
            grid = np.array([*store.shape, store.tile])
            layout = {"grid": grid, "starts": painter.starts, "table": np.concatenate(tables)}
            self.add_arrays(f"runs/{number}/layout", layout)
        self.add_arrays(name, {"runs": np.array([self._stores[store]]), "values": painter.values})

    def finished(self) -> bytes:
        """Close the pack, and return its bytes."""
        self._zip.close()
        return self._buffer.getvalue()


class Pack:
    """A pack that is held in memory, and unpacked an entry at a time."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self._content = path, content
        with expecting(path, "it"):
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        self.require(all(entry.file_size <= _LARGEST_ENTRY for entry in self._zip.infolist()), "its sizes")

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the whole pack."""
        return hashlib.sha256(self._content).hexdigest()

    def names(self, prefix: str) -> list[str]:
        """Return the names that start with a prefix, without it."""
        return [name.removeprefix(prefix) for name in self._zip.namelist() if name.startswith(prefix)]

    def require(self, holds: Any, what: str) -> None:
        """Check that something about the pack `holds`.

        Raises:
            InputError: If it does not. The message says that `what` cannot be right.
        """
        if not holds:
            raise InputError(f"{self.path}: is damaged ({what} cannot be right); copy the result again")

    def read(self, name: str) -> bytes:
        """Return the bytes of the member `name`."""
        with expecting(self.path, name):
            return self._zip.read(name)

    def json(self, name: str) -> Any:
        """Return the value that `Packer.add_json` added as `name`."""
        with expecting(self.path, name):
            return json.loads(self.read(f"{name}.json"))

    def arrays(self, name: str) -> Arrays:
        """Return the arrays that `Packer.add_arrays` added as `name`."""
        with expecting(self.path, name):
            return safetensors.numpy.load(self.read(name))

    def mesh(self, name: str) -> Mesh:
        """Return the mesh that was added as `name`, once it is seen to be whole."""
        mesh = Mesh.of(**self.arrays(name))
        self.require(mesh.vertices.shape[1:] == mesh.faces.shape[1:] == (3,), name)
        self.require(np.isfinite(mesh.vertices).all() and all_below(mesh.faces, len(mesh.vertices)), name)
        return mesh

    def painter(self, name: str) -> Painter:
        """Return the painter that was added as `name`, once it is seen to be whole."""
        own = self.arrays(name)
        runs = f"runs/{own['runs'].item()}"
        layout = self.arrays(f"{runs}/layout")
        (*shape, tile), starts, table = layout["grid"].tolist(), layout["starts"], layout["table"]
        self.require(len(shape) == 3 and min(*shape, tile) > 0 and table.shape[1:] == (11,), name)
        store = _PackedRuns(Path(self.checksum, runs), tuple(shape), tile, self, runs, starts, table)
        self.require(
            are_starts(starts, len(store), len(table)) and own["values"].shape == (len(table),), name
        )
        return Painter(store, starts, own["values"])


def all_below(indices: np.ndarray, ends: Any) -> bool:
    """Return whether an array holds only whole numbers from 0 to before `ends`."""
    return indices.dtype.kind in "iu" and bool(((indices >= 0) & (indices < ends)).all())


def are_starts(starts: np.ndarray, count: int, total: int) -> bool:
    """Return whether an array cuts `total` rows into `count` pieces, in order."""
    is_whole = starts.shape == (count + 1,) and starts[0] == 0 and starts[-1] == total
    return is_whole and all_below(starts, total + 1) and all_below(np.diff(starts), total + 1)


def as_spans(box: Box | None) -> list[list[int]] | None:
    """Return a box as JSON holds it."""
    return None if box is None else [[span.start, span.stop] for span in box]


@dataclass(frozen=True)
class _PackedRuns(Store):
    """Its `folder` only tells it from other stores."""

    pack: Pack = field(compare=False)
    name: str = field(compare=False)
    starts: np.ndarray = field(compare=False)
    tables: np.ndarray = field(compare=False)

    def __getitem__(self, index: int) -> Arrays:
        table, runs = self.table(index), np.zeros((0, 5), np.int32)
        if len(table):
            with expecting(self.pack.path, self.name):
                steps = self.pack.arrays(f"{self.name}/{index}")["steps"]
                runs = np.ascontiguousarray(steps.cumsum(axis=1, dtype=np.int32).T)
                ends = (*self.shape, self.shape[2] + 1, len(table))
                is_sound = runs.shape[1:] == (5,) and all_below(runs, ends) and steps[0].min() >= 0
            self.pack.require(is_sound, self.name)
        return {"runs": runs, "table": table}

    def table(self, index: int) -> np.ndarray:
        return self.tables[self.starts[index] : self.starts[index + 1]]
