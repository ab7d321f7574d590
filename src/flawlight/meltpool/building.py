"""Grid a finished build."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.photos import read_photo
from flawlight.io.slices import SLICE_SUFFIXES
from flawlight.meltpool.columns import Reading
from flawlight.meltpool.gridding import Layer, grid_samples, level_cells, melted
from flawlight.meltpool.sources import Key, Samples, layer_files, named_layers, sample_layers
from flawlight.meltpool.stacking import Kept, stacked
from flawlight.progress import Progress

CELL = 0.1
"""Millimetres, which is about one hatch spacing."""

_AT_ONCE = 3  # layers


@dataclass(frozen=True)
class Gridding:
    reading: Reading
    cell: tuple[float, float] | None = None
    """(y, x) in millimetres."""
    thickness: float | None = None

    @property
    def size(self) -> np.ndarray:
        return np.array(self.cell or (CELL, CELL))

    def of_image(self, paths: list[Path]) -> Layer | None:
        """Its pixels are the cells, from the machine's origin on. A pixel of 0 has no sample."""
        if not self.cell:
            raise InputError(f"{paths[0]}: an image does not say how large its pixels are; give --voxel-size")
        if len(paths) > 1:
            raise InputError(
                f"{paths[0]} and {paths[1].name} are images of one layer; give each series its own folder"
            )
        pixels = read_photo(paths[0]).pixels
        if pixels.shape[2] > 1:
            raise InputError(f"{paths[0]}: is a colour image; export the layers as grey values")
        if not (measured := pixels[..., 0] > 0).any():
            return None
        means = np.where(measured, pixels[..., 0], np.float32(np.nan))
        return level_cells(
            means, np.zeros(2, int), self.size, float(np.median(means[measured])), melted(measured)
        )

    def of_samples(self, read: Callable[[], Samples], name: str) -> Layer | None:
        return grid_samples(read(), self.size, name)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SLICE_SUFFIXES


def grid_build(source: Path, how: Gridding, folder: Path, progress: Progress) -> tuple[Volume, list[float]]:
    """A lazy volume over files in `folder`, and the numbers of the layers that had no file or row."""
    if not (paths := layer_files(source)):
        raise InputError(f"{source}: holds no CSV, TSV, Parquet, .txt or .pcd file, and no layer image")
    makers: dict[Key, Callable[[], Layer | None]]
    if is_image(paths[0]):
        makers = {key: partial(how.of_image, files) for key, files in named_layers(paths).items()}
    else:
        readers = sample_layers(
            paths, how.reading, folder, lambda done: progress("Reading", done, len(paths))
        )
        makers = {
            key: partial(how.of_samples, read, f"{source}, layer {key.value:g}")
            for key, read in readers.items()
        }
    layers: dict[Key, Kept | None] = {}
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        for key, kept in zip(
            makers,
            pool.map(lambda key: Kept.of(makers[key](), folder / f"layer-{key.value}"), makers),
            strict=True,
        ):
            layers[key] = kept
            progress("Gridding", len(layers), len(makers))
    finally:
        pool.shutdown(cancel_futures=True)
    volume = stacked(layers, how.size, how.thickness, str(source))
    assert volume.spacing and volume.first_layer is not None
    present = {
        round((key.value - volume.origin[0]) / volume.spacing[0]) + volume.first_layer
        if key.is_height
        else key.value
        for key in layers
    }
    return volume, [
        number
        for number in range(volume.first_layer, volume.first_layer + volume.shape[0])
        if number not in present
    ]
