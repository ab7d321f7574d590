"""Folders that hold one TIFF, PNG, BMP or JPEG file for each slice."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.orientation import oriented
from flawlight.io.scans.lazy import by_planes
from flawlight.io.scans.masks import visible
from flawlight.io.scans.tiff import INVERTED, TIFF_SUFFIXES, black_level, orientation_of
from flawlight.io.sizes import SizeLimit
from flawlight.io.volume import LARGEST_SLICE, Volume

JPEG_SUFFIXES = (".jpg", ".jpeg")
_PICTURES = {".png": PngImageFile, ".bmp": BmpImageFile} | dict.fromkeys(JPEG_SUFFIXES, JpegImageFile)
SLICE_SUFFIXES = (*TIFF_SUFFIXES, *_PICTURES)

_LIMIT = SizeLimit("the limit for a slice is 16384^2 grey ones; check the file, or crop it", LARGEST_SLICE)
_SMALL = re.compile("thumb|preview", re.IGNORECASE)
_NUMBER = re.compile(r"\d+")


def read_slices(folder: Path) -> Volume:
    """Open a folder's one numbered series of slices, in the order of their numbers.

    Raises:
        InputError: If it holds no series or several, or a slice is missing, doubled or in colour.
    """
    paths = _in_order(folder)
    first = _read_slice(paths[0])

    def read(start: int, stop: int) -> np.ndarray:
        with ThreadPoolExecutor(4) as pool:
            return np.stack(
                list(pool.map(lambda path: _read_like(path, first.shape, first.dtype), paths[start:stop]))
            )

    sources = {
        "format": f"slices, {paths[0].name} to {paths[-1].name}",
        "shape": "the slices",
        "type": "the slices",
    }
    black = None
    if paths[0].suffix.lower() in TIFF_SUFFIXES:
        with tifffile.TiffFile(paths[0]) as tiff:
            if (black := black_level(tiff.pages.first)) is not None:
                sources["type"] += INVERTED
    return Volume(
        by_planes(folder, read, (len(paths), *first.shape), first.dtype),
        name=str(folder),
        sources=sources,
        black=black,
    )


def _in_order(folder: Path) -> list[Path]:
    """The folder's one numbered series, by number. Lone pictures and thumbnails are left out."""
    series = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SLICE_SUFFIXES and not path.name.startswith("."):
            series[_NUMBER.sub("#", path.name.lower()).replace(".tiff", ".tif")].append(path)
    stacks = [paths for paths in series.values() if len(paths) > 1]
    stacks = [paths for paths in stacks if paths[0].suffix.lower() not in JPEG_SUFFIXES] or stacks
    stacks = [paths for paths in stacks if not _SMALL.search(paths[0].name)] or stacks
    longest = max(map(len, stacks), default=0)
    stacks = [
        paths for paths in stacks if len(paths) > 4 or 3 * len(paths) > longest
    ]  # a few views are no stack
    if not series:
        inner = next((path.name for path in visible(folder) if path.is_dir()), None)
        advice = f"; if they are in a folder within it, such as {inner}, name that one" if inner else ""
        raise InputError(f"{folder}: holds no TIFF or PNG slices, nor any in BMP, JPEG or DICOM{advice}")
    if not stacks:
        raise InputError(f"{folder}: holds no numbered series of slices, such as s1.tif, s2.tif, s3.tif")
    if len(stacks) > 1:
        names = " and ".join(paths[0].name for paths in stacks[:2])
        raise InputError(f"{folder}: holds more than one series ({names}); give each its own folder")
    paths = stacks[0]
    _check_strays(paths, [path for others in series.values() if others is not paths for path in others])
    fields = zip(*([int(number) for number in _NUMBER.findall(path.stem)] for path in paths), strict=True)
    counting = [field for field in fields if len(set(field)) > 1]
    if len(counting) != 1:
        raise InputError(
            f"{folder}: cannot tell which number in {paths[0].name} counts the slices; rename them "
            "so that only one number changes"
        )
    numbered = sorted(zip(counting[0], paths, strict=True))
    for (before, earlier), (after, later) in pairwise(numbered):
        if after == before:
            raise InputError(f"{folder}: {earlier.name} and {later.name} are both slice {after}")
        if after > before + 1:
            gap = (
                f"slice {before + 1} is" if after == before + 2 else f"slices {before + 1} to {after - 1} are"
            )
            raise InputError(f"{folder}: {gap} missing, between {earlier.name} and {later.name}")
    return [path for _, path in numbered]


def _check_strays(slices: list[Path], others: list[Path]) -> None:
    """A picture that is named and shaped like the slices is one of them, whose place is not known."""
    stem = re.split(r"\W*\d", slices[0].stem.lower())[0].rstrip("_")
    for path in others:
        if (
            path.stem.lower().startswith(stem)
            and path.suffix[:4].lower() == slices[0].suffix[:4].lower()
            and not _SMALL.search(path.name)
        ):
            first = _read_slice(slices[0])
            try:
                _read_like(path, first.shape, first.dtype)
            except InputError:
                continue
            raise InputError(
                f"{path}: looks like a slice, but is not named like {slices[0].name}; "
                "rename it or move it away"
            )


def _read_slice(path: Path) -> np.ndarray:
    with reading(path, "the slice"):
        if path.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(path) as tiff:
                if not tiff.series:
                    raise InputError(f"{path}: holds no image; copy or export it again")
                series = tiff.series[0]
                sides = [side for axis, side in zip(series.axes, series.shape, strict=True) if axis != "S"]
                _LIMIT.check(path, sides, series.keyframe.samplesperpixel)
                image, orientation = tiff.asarray().squeeze(), orientation_of(tiff.pages.first)
                if (black := black_level(tiff.pages.first)) is not None:
                    image = black - image
        else:
            image, orientation = _read_picture(path), 1
    if image.ndim == 3 and image.shape[-1] <= 4:  # grey saved as grey and alpha, RGB or RGBA
        if image.shape[-1] > 2 and (image[..., :3] != image[..., :1]).any():
            raise InputError(f"{path}: is a colour image; export the slices as grey values")
        image = image[..., 0]
    if image.ndim != 2:
        raise InputError(
            f"{path}: has shape {image.shape}, so it is not one slice; if it is the scan, give this "
            "file and not its folder"
        )
    return oriented(image, orientation)


def _read_picture(path: Path) -> np.ndarray:
    """Return a picture's values. With a palette of colours, they are its indices, as labels are."""
    with _PICTURES[path.suffix.lower()](path) as file:
        _LIMIT.check(path, (file.height, file.width), len(file.getbands()))
        if file.mode == "P":
            colours = np.reshape(file.getpalette() or [], (-1, 3))
            return np.asarray(file.convert("L") if (colours == colours[:, :1]).all() else file)
        if file.format == "PNG":  # Pillow would cut 16-bit grey saved as RGB down to 8 bits
            return imagecodecs.png_decode(path.read_bytes())
        return np.asarray(file if file.mode == "L" else file.convert("RGB"))


def _read_like(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    image = _read_slice(path)
    if (image.shape, image.dtype) != (shape, dtype):
        raise InputError(f"{path}: is {image.shape} {image.dtype}, but the first slice is {shape} {dtype}")
    return image
