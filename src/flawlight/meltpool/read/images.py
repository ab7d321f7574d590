"""Layer images: a file for each layer, or one TIFF with a page for each."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from flawlight.errors import InputError
from flawlight.io import open_volume
from flawlight.io.failures import reading
from flawlight.io.photos.reading import read_photo
from flawlight.io.scans.tiff import TIFF_SUFFIXES
from flawlight.io.sizes import SizeLimit
from flawlight.io.volume import slab_depth
from flawlight.meltpool.read.naming import Key, named_layers

LONGEST_SIDE = 8192
"""The most cells or pixels that a layer may span."""

_LIMIT = SizeLimit(
    f"a layer may have {LONGEST_SIDE} x {LONGEST_SIDE} grey ones; check the file, or crop the layers",
    LONGEST_SIDE**2,
    side=LONGEST_SIDE,
)


def image_layers(paths: list[Path]) -> dict[Key, Callable[[], np.ndarray]]:
    """Return a reader for each layer, from the bottom up. A stack's pages are layers 1, 2, 3 and so on.

    Args:
        paths: An image for each layer, or one multi-page TIFF.

    Raises:
        InputError: If the names do not give the layers, or a stack's pages are too large.
    """
    if len(paths) > 1 or not _is_stack(paths[0]):
        return {key: partial(read_image, files) for key, files in named_layers(paths).items()}
    stack, lock = open_volume(paths[0]), threading.Lock()
    _LIMIT.check(paths[0], stack.shape[1:])
    depth = slab_depth(stack.shape)

    @lru_cache(maxsize=2)
    def slab(number: int) -> np.ndarray:
        return np.array(stack.data[number * depth : (number + 1) * depth], np.float32)

    def page(index: int) -> np.ndarray:
        with lock:
            return slab(index // depth)[index % depth]

    return {Key(index + 1, False): partial(page, index) for index in range(stack.shape[0])}


def read_image(paths: list[Path]) -> np.ndarray:
    """Return the grey values of one layer's only image.

    Raises:
        InputError: If `paths` holds several, or the image is in colour, too large or damaged.
    """
    if len(paths) > 1:
        raise InputError(
            f"{paths[0]} and {paths[1].name} are images of one layer; give each series its own folder"
        )
    claimed_values(paths[0])
    pixels = read_photo(paths[0]).pixels
    if pixels.shape[2] > 1:
        raise InputError(f"{paths[0]}: is a colour image; export the layers as grey values")
    return pixels[..., 0]


def claimed_values(path: Path) -> int:
    """Return how many values an image's header claims, and refuse too many before any is decoded.

    Raises:
        InputError: If the image is too large, or its header is damaged.
    """
    with reading(path, "the image"):
        if path.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                shape = (page.imagelength, page.imagewidth, page.samplesperpixel)
                _LIMIT.check(path, (page.tilelength, page.tilewidth))
                _LIMIT.check(path, shape[:2], shape[2])
        else:
            with _LIMIT.opened(path) as image:
                shape = (image.height, image.width, Image.getmodebands(image.mode))
    return math.prod(shape)


def _is_stack(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    with reading(path, "the image"), tifffile.TiffFile(path) as file:
        pages = (page for page in file.pages if not page.aspage().is_reduced)
        return bool(next(pages, None) and next(pages, None)) or file.series[0].size > file.pages.first.size
