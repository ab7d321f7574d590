"""One stage's results on disk: a file of named arrays for each tile."""

import itertools
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy

from flawlight.arrays.boxes import Box, between
from flawlight.io.failures import reading
from flawlight.io.outputs import writing

Arrays = dict[str, np.ndarray]


def save_arrays(path: Path, arrays: Arrays) -> None:
    """Write arrays to a file that appears whole or not at all. If it exists, its work is done."""
    temporary = path.with_name(f"partial-{uuid.uuid4().hex}")
    with writing(path.parent):
        temporary.write_bytes(
            safetensors.numpy.save({name: np.ascontiguousarray(one) for name, one in arrays.items()})
        )
        temporary.replace(path)


def load_arrays(path: Path) -> Arrays:
    """Return the arrays that `save_arrays` wrote to `path`."""
    with reading(path, "a finished tile (delete its folder to start afresh)"):
        return safetensors.numpy.load(path.read_bytes())


@dataclass(frozen=True)
class Store:
    """The results of one stage: a file of arrays in `folder` for each tile of a volume."""

    folder: Path
    shape: tuple[int, ...]
    tile: int

    def __getitem__(self, index: int) -> Arrays:
        return load_arrays(self.folder / str(index))

    def table(self, index: int) -> np.ndarray:
        """Return the figures of a tile's regions, in a store of runs."""
        return self[index]["table"]

    def __len__(self) -> int:
        return int(np.prod(self.grid))

    @property
    def grid(self) -> list[int]:
        """The number of tiles along each axis."""
        return [-(-side // self.tile) for side in self.shape]

    def box(self, index: int) -> Box:
        """Return where a tile lies."""
        start = self.tile * np.array(np.unravel_index(index, self.grid))
        return between(start, np.minimum(start + self.tile, self.shape))

    def overlapping(self, box: Box) -> list[int]:
        """Return the indices of the tiles that hold some of the box."""
        _, rows, columns = self.grid
        spans = (range(span.start // self.tile, -(-span.stop // self.tile)) for span in box)
        return [(z * rows + y) * columns + x for z, y, x in itertools.product(*spans)]


@dataclass(frozen=True)
class HeldStore(Store):
    """A small store in memory. Its `folder` only tells it from other stores."""

    tiles: list[Arrays] = field(compare=False, repr=False)

    @staticmethod
    def of(shape: tuple[int, ...], tile: int, tiles: list[Arrays]) -> "HeldStore":
        """Return a store of these `tiles`, each `tile` voxels a side, for a volume of this `shape`."""
        return HeldStore(Path(uuid.uuid4().hex), shape, tile, tiles)

    def __getitem__(self, index: int) -> Arrays:
        return self.tiles[index]
