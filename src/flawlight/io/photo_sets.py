"""Folders, files and arrays of photographs, listed without being read."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted
from PIL import Image, ImageOps

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.idx import find_idx, is_idx, read_idx, read_labels
from flawlight.io.masks import visible
from flawlight.io.photos import Photo, as_photo, read_photo

Photos = str | os.PathLike[str] | np.ndarray | Image.Image | Iterable[Any]

_READ = ".png .jpg .jpeg .jpe .jfif .tif .tiff .bmp .webp .gif .pgm .ppm .jp2 .avif"
_NOT_READ = ".heic .heif .jxl .dng .cr2 .cr3 .nef .arw .raw"  # listed too, so that none is passed over unsaid
_SUFFIXES = frozenset(f"{_READ} {_NOT_READ} .npy".split())


@dataclass(frozen=True)
class Item:
    name: str
    read: Callable[[], Photo]
    flawed: bool | None = None
    """What its folder or label says, if anything does."""
    mask: Path | None = None


def list_photos(source: Photos, *, training: bool, label: int | None = None) -> list[Item]:
    """The images in `source`. Of a data set that is split, `training` chooses the sound training images.

    `label` is the sound class of an IDX data set.
    """
    items = _listed(source, "images", training, label)
    if not items:
        raise InputError(
            f"{source if isinstance(source, str | os.PathLike) else 'images'}: no image was found"
        )
    return items


def _listed(source: Photos, name: str, training: bool, label: int | None) -> list[Item]:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        path = (path.is_dir() and find_idx(path, training)) or path
        if is_idx(path):
            return _idx(path, training, label)
    if label is not None:
        raise InputError("a label chooses a class of an IDX data set, and these images are not one")
    if isinstance(source, str | os.PathLike):
        return _folder(path, training) if path.is_dir() else _file(path)
    if isinstance(source, Image.Image):
        deep = source.mode.startswith(("I", "F"))
        source = np.asarray(ImageOps.exif_transpose(source if deep else source.convert("RGBA")))
    if hasattr(source, "ndim"):
        return _array(np.asarray(source), name)
    return [item for k, one in enumerate(source) for item in _listed(one, f"{name}[{k}]", training, None)]


def _array(array: np.ndarray, name: str) -> list[Item]:
    if array.ndim < 3 or (array.ndim == 3 and array.shape[2] <= 4):
        return [Item(name, partial(as_photo, array, name))]
    if array.ndim == 4 and array.shape[1] <= 4 < array.shape[3]:  # channels first, as torch has them
        array = np.moveaxis(array, 1, -1)
    return [Item(f"{name}[{k}]", partial(as_photo, one, f"{name}[{k}]")) for k, one in enumerate(array)]


def _idx(path: Path, training: bool, label: int | None) -> list[Item]:
    images = read_idx(path)
    if images.ndim != 3:
        raise InputError(f"{path}: has shape {images.shape}, so it does not hold images")
    items = _array(images, str(path))
    if label is None:
        return items
    flawed = read_labels(path, len(items)) != label
    if flawed.all():
        raise InputError(f"{path}: no image has the label {label}")
    pairs = zip(items, flawed.tolist(), strict=True)
    return [replace(item, flawed=bad) for item, bad in pairs if not (training and bad)]


def _file(path: Path) -> list[Item]:
    if path.suffix.lower() != ".npy":
        return [Item(str(path), partial(read_photo, path))]
    try:
        return _array(_npy(path), str(path))
    except InputError:  # reading it fails again, and so names it among the unreadable images
        return [Item(str(path), lambda: as_photo(_npy(path), str(path)))]


def _npy(path: Path) -> np.ndarray:
    with reading(path, "the array"):
        return np.load(path, mmap_mode="r" if path.stat().st_size > 1 << 26 else None, allow_pickle=False)


def _folder(folder: Path, training: bool) -> list[Item]:
    """In the MVTec AD layout: train/good, test/good, test/KIND and ground_truth/KIND/NAME_mask.png."""
    if (folder / "train" / "good").is_dir():
        folder = folder / "test" if not training and (folder / "test").is_dir() else folder / "train"
    elif category := next(folder.glob("*/train/good"), None):
        raise InputError(f"{folder}: holds data sets, not images; name one, such as {category.parents[1]}")
    if not (folder / "good").is_dir():
        return [item for path in _walk(folder) for item in _file(path)]
    items = []
    for path in _walk(folder / "good" if training else folder):
        kind = path.relative_to(folder).parts[0]
        mask = folder.resolve().parent / "ground_truth" / kind / f"{path.stem}_mask.png"
        flawed = None if path.parent == folder else kind != "good"
        items += [replace(item, flawed=flawed, mask=mask if mask.is_file() else None) for item in _file(path)]
    return items


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    if folder.resolve() in above:  # a link that leads back up
        return []
    with reading(folder, "the folder"):
        entries = natsorted(visible(folder), key=lambda path: path.name)
    files = [path for path in entries if path.suffix.lower() in _SUFFIXES and not path.is_dir()]
    folders = [path for path in entries if path.is_dir() and path.name != "__MACOSX"]
    return files + [file for path in folders for file in _walk(path, (*above, folder.resolve()))]
