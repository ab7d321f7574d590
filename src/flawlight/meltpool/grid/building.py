"""Grid a finished build."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.meltpool.grid.cells import melted
from flawlight.meltpool.grid.doubts import doubts, missing_layers
from flawlight.meltpool.grid.gridding import OFF, Layer, constant_value, grid_samples, level_cells
from flawlight.meltpool.grid.keeping import Kept
from flawlight.meltpool.grid.stacking import layer_places, stacked
from flawlight.meltpool.read.columns import Reading
from flawlight.meltpool.read.images import claimed_values, image_layers
from flawlight.meltpool.read.naming import Key, is_image, layer_files
from flawlight.meltpool.read.sources import Samples, sample_layers
from flawlight.progress import Progress

CELL = 0.1
"""Millimetres, which is about one hatch spacing."""

_AT_ONCE = 3  # layers
_LARGE_IMAGE = 4096**2  # values, above which layers are gridded one at a time to save memory


@dataclass(frozen=True)
class Gridding:
    """How a build's files are read, and the grid that their samples are put on."""

    reading: Reading
    cell: tuple[float, float] | None = None
    """(y, x) in millimetres."""
    thickness: float | None = None

    @property
    def size(self) -> np.ndarray:
        """A cell's (y, x) size in millimetres: the one that was given, or else `CELL`."""
        return np.array(self.cell or (CELL, CELL))

    def of_image(self, read: Callable[[], np.ndarray], name: str) -> Layer:
        """Return the layer that an image shows. Its pixels are the cells, from the machine's origin.

        A pixel of 0 has no sample, and nor has the dim glow that a camera sees around a part.

        Args:
            read: Returns the image's grey values.
            name: The image's name, for a message.

        Raises:
            InputError: If no pixel size was given.
        """
        if not self.cell:
            raise InputError(f"{name}: an image does not say how large its pixels are; give --voxel-size")
        pixels = read()
        if not (measured := (pixels > 0) & (pixels < np.inf)).any():
            return Layer()
        area, lit = melted(measured), pixels[measured]
        if lit.min() < (least := OFF * np.quantile(lit[:: len(lit) // 20_000 + 1], 0.9)):
            dim = ndi.label(np.pad(~melted(pixels > least), 1, constant_values=True))[0]
            area &= dim[1:-1, 1:-1] != dim[0, 0]
            measured &= area
            lit = pixels[measured]
        ratio = level_cells(np.where(measured, pixels, np.float32(np.nan)), self.size, area)
        return Layer(ratio, levels={"": float(np.median(lit))}, constant=constant_value(lit))

    def of_samples(self, read: Callable[[], Samples], name: str) -> Layer:
        """Return the layer whose samples `read` gives. `name` is for messages."""
        return grid_samples(read(), self.size, name)


def grid_build(
    source: Path, how: Gridding, folder: Path, progress: Progress, warn: Callable[[str], None]
) -> tuple[Volume, list[int]]:
    """Grid every layer of a finished build.

    Args:
        source: A table, a multi-page TIFF, or a folder of tables or layer images.
        how: The settings for gridding.
        folder: Where the gridded layers are kept. It must outlast the volume.
        progress: Told each stage's name, and how much of it is done.
        warn: Told of whatever was left out or could not be judged.

    Returns:
        A lazy volume, and the numbers of the layers that have no sample.

    Raises:
        InputError: If the files cannot be read, or do not make up a build.
    """
    if not (paths := layer_files(source, how.reading, warn)):
        raise InputError(f"{source}: holds no CSV, TSV, Parquet, .txt or .pcd file, and no layer image")
    makers: dict[Key, Callable[[], Layer]]
    if is_image(paths[0]):
        at_once = 1 if claimed_values(paths[0]) > _LARGE_IMAGE else _AT_ONCE
        makers = {key: partial(how.of_image, read, str(source)) for key, read in image_layers(paths).items()}
    else:
        at_once = _AT_ONCE
        readers = sample_layers(
            paths, how.reading, folder, lambda done: progress("Reading", done, len(paths)), warn
        )
        makers = {
            key: partial(how.of_samples, read, f"{source}, layer {key.value:g}")
            for key, read in readers.items()
        }
    if len(makers) > 1:  # a stray height is refused before the long work begins
        layer_places(list(makers), how.thickness, str(source))
    layers: dict[Key, Kept] = {}
    below = None
    pool = ThreadPoolExecutor(at_once)
    try:
        for key, kept in zip(
            makers,
            pool.map(lambda key: Kept.of(makers[key](), folder / f"layer-{key.value}"), makers),
            strict=True,
        ):
            layers[key] = kept.over(below)
            below = below if layers[key].is_empty else layers[key]
            progress("Gridding", len(layers), len(makers))
    finally:
        pool.shutdown(cancel_futures=True)
    volume, numbered = stacked(layers, how.size, how.thickness, str(source))
    for doubt in doubts(numbered).values():
        warn(doubt)
    return volume, missing_layers(numbered)
