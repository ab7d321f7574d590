"""An inspection's volumes as files, written a tile or a slab at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, coarser, sides, tiles, whole
from flawlight.io.scans.exports import EXPORTS
from flawlight.io.scans.omezarr import create_ome_zarr
from flawlight.io.volume import slab_depth
from flawlight.tiles.regions import Painter
from flawlight.volumes.explain.defects import Indications
from flawlight.volumes.propose.maps import Probabilities
from flawlight.volumes.scan.scan import Scan

VOLUMES = ("labels", "probability", "uncertainty")

_CHUNK = 128
_COARSEST = 256  # voxels along the longest side, once a level is small enough to be the last
_MOST_LEVELS = 5


def write_volumes(folder: Path, scan: Scan, found: Indications, exports: Sequence[str]) -> None:
    """Write the labels, the probability and the uncertainty as OME-Zarr volumes.

    Args:
        folder: Where to write them.
        scan: The scan that they lie on.
        found: The measured candidates.
        exports: The other formats to write them in: tiff, nrrd or both.
    """
    volume, types = scan.volume, (np.uint32, np.float32, np.float32)
    levels = int(np.clip(np.ceil(np.log2(max(scan.shape) / _COARSEST)) + 1, 2, _MOST_LEVELS))
    pyramids = [
        create_ome_zarr(
            folder.absolute() / f"{name}.ome.zarr",
            scan.shape,
            dtype,
            volume.spacing,
            volume.origin,
            [_CHUNK] * 3,
            levels,
            direction=volume.direction,
        )
        for name, dtype in zip(VOLUMES, types, strict=True)
    ]
    write = partial(_write_tile, found.ids, found.probabilities, pyramids)
    here = replace(scan.work, client=None)  # a cluster's workers may not share this folder
    here.titled("Writing the volumes").map(write, tiles(scan.shape, _CHUNK))
    for suffix, export in (EXPORTS[kind] for kind in exports):
        for index, name in enumerate(VOLUMES):
            dtype = np.dtype(np.uint16 if not index and len(found.defects) < 1 << 16 else types[index])
            export(
                folder / f"{name}{suffix}",
                _slices(scan, found, index),
                dtype,
                scan.uncropped.volume,
                scan.roi,
            )


def _write_tile(ids: Painter, probabilities: Probabilities, pyramids: list[list[Any]], box: Box) -> None:
    """Write a tile at each level. A coarser one keeps each cell's largest value, so small defects show."""
    where, both = probabilities.points(box)
    for values, pyramid in zip((ids[box][where], *both), pyramids, strict=True):
        places = np.transpose(where)[values > 0]
        for level, array in enumerate(pyramid if len(places) else ()):
            coarse = np.zeros([-(-side // 2**level) for side in sides(box)], array.dtype)
            np.maximum.at(coarse, tuple((places >> level).T), values[values > 0])
            array[coarser(box, 2**level)] = coarse


def _slices(scan: Scan, found: Indications, index: int) -> Iterator[np.ndarray]:
    shape = scan.shape
    for start in range(0, shape[0], depth := slab_depth(shape)):
        scan.work.progress(f"Exporting the {VOLUMES[index]}", start, shape[0])
        box = (slice(start, min(start + depth, shape[0])), *whole(shape[1:]))
        yield from found.probabilities[box][index - 1] if index else found.ids[box]
