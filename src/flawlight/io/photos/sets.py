"""Folders, files and arrays of photographs, listed without being read."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.photos.folders import find_photos
from flawlight.io.photos.idx import find_idx, is_idx, read_idx, read_labels
from flawlight.io.photos.reading import Photo, as_photo, read_photo

Photos = str | os.PathLike[str] | np.ndarray | Image.Image | Iterable[Any]
"""Whatever `Listing.of` takes."""

_MOST_IMAGES = 1_000_000  # in one array or file; listing each takes about a kilobyte


@dataclass(frozen=True)
class Item:
    """One image, which has not been read yet.

    Attributes:
        name: Its path, or its place in an array.
        read: Reads it, or raises an `InputError` that names it.
        flawed: What its folder or label says, if anything does.
        mask: The file, or folder of files, that marks its flaws.
    """

    name: str
    read: Callable[[], Photo]
    flawed: bool | None = None
    mask: Path | None = None


@dataclass
class Listing:
    """Lists the images in whatever a user gives.

    Attributes:
        training: Of a data set that is split, whether to take the sound training images or those to score.
        colour: Whether the images are known to be in colour.
        notes: What was used and what was left out, for each folder that was not taken whole.
    """

    training: bool
    colour: bool = False
    notes: list[str] = field(default_factory=list)

    def of(self, source: Photos, label: int | None = None) -> list[Item]:
        """Return the images in order.

        Args:
            source: A folder, a file, an array of one image or many, a Pillow image, or a list of those.
            label: The sound class of an IDX data set.

        Raises:
            InputError: If there is no image, or it is unclear which are meant.
        """
        if items := self._listed(source, "images", label):
            return items
        name = source if isinstance(source, str | os.PathLike) else "images"
        raise InputError("; ".join([f"{name}: no image was found", *self.notes]))

    def _listed(self, source: Any, name: str, label: int | None = None) -> list[Item]:
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            if not path.exists():
                raise InputError(f"{path}: no such file or folder")
            path = (path.is_dir() and find_idx(path, self.training)) or path
            if is_idx(path):
                return _idx(path, self.training, label)
        if label is not None:
            raise InputError(
                "a label chooses a class of an IDX data set, but these images are not IDX; leave it out"
            )
        if isinstance(source, str | os.PathLike):
            return self._folder(path) if path.is_dir() else self._file(path, alone=name == "images")
        if isinstance(source, Image.Image):
            deep = source.mode.startswith(("I", "F"))
            source = np.asarray(ImageOps.exif_transpose(source if deep else source.convert("RGBA")))
        if hasattr(source, "detach"):
            source = source.detach().cpu()
            source = source.float() if source.is_floating_point() else source
        if hasattr(source, "ndim"):
            return self._array(np.asarray(source), name, alone=name == "images")
        if not isinstance(source, Iterable) or isinstance(source, bytes | Mapping):
            raise InputError(
                f"{name}: is of type {type(source).__name__}; give a path, an array, or a list of those"
            )
        return [item for k, one in enumerate(source) for item in self._listed(one, f"{name}[{k}]")]

    def _array(self, array: np.ndarray, name: str, alone: bool) -> list[Item]:
        """(3, rows, columns) is a colour image to a colour model, and else three grey ones, if safe."""
        if array.ndim == 3 and len(array) == 3 and array.shape[2] > 4:
            if self.colour:
                array = np.moveaxis(array, 0, -1)
            elif (self.training and not alone) or (array == array[0]).all():
                raise InputError(
                    f"{name}: shape {array.shape} may be one colour image or three grey ones; give it as "
                    "(rows, columns, 3), or as (3, rows, columns, 1)"
                )
        if array.ndim < 3 or (array.ndim == 3 and array.shape[2] <= 4):
            return [Item(name, partial(as_photo, array, name))]
        if array.ndim == 4 and array.shape[1] <= 4 < array.shape[3]:  # channels first, as torch has them
            array = np.moveaxis(array, 1, -1)
        return _stack(array, name)

    def _file(self, path: Path, alone: bool = False) -> list[Item]:
        if path.suffix.lower() != ".npy":
            return [Item(str(path), partial(read_photo, path))]
        try:
            array = _npy(path)
        except InputError:  # reading it fails again, and so names it among the unreadable images
            return [Item(str(path), lambda: as_photo(_npy(path), str(path)))]
        return self._array(array, str(path), alone)

    def _folder(self, folder: Path) -> list[Item]:
        found, notes = find_photos(folder, self.training)
        self.notes += notes
        return [
            replace(item, flawed=one.flawed, mask=one.mask) for one in found for item in self._file(one.path)
        ]


def _stack(array: np.ndarray, name: str) -> list[Item]:
    if len(array) > _MOST_IMAGES:
        raise InputError(f"{name}: holds {len(array):,} images, and the limit is {_MOST_IMAGES:,}; split it")
    return [Item(f"{name}[{k}]", partial(as_photo, one, f"{name}[{k}]")) for k, one in enumerate(array)]


def _idx(path: Path, training: bool, label: int | None) -> list[Item]:
    images = read_idx(path)
    if images.ndim != 3:
        raise InputError(f"{path}: has shape {images.shape}, so it does not hold images")
    items = _stack(images, str(path))
    if label is None:
        return items
    flawed = read_labels(path, len(items)) != label
    if flawed.all():
        raise InputError(f"{path}: no image has the label {label}")
    pairs = zip(items, flawed.tolist(), strict=True)
    return [replace(item, flawed=bad) for item, bad in pairs if not (training and bad)]


def _npy(path: Path) -> np.ndarray:
    """Mapping the file checks its header against its size. A small one is copied, so that it is closed."""
    with reading(path, "the array"):
        array = np.lib.format.open_memmap(path, mode="r")
    return array if array.nbytes > 1 << 26 else np.array(array)
