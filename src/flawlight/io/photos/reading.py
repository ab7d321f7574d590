"""One photograph, from a file or an array, as floats."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from flawlight.errors import InputError
from flawlight.io.failures import expecting, reading
from flawlight.io.orientation import oriented
from flawlight.io.sizes import SizeLimit

_MOST_PIXELS = 8192**2  # enough for a 65-megapixel camera; in colour, their floats take 0.8 GB
_LONGEST_SIDE = 65_535  # as in JPEG
_LIMIT = SizeLimit(
    f"the limits are {_MOST_PIXELS:,} pixels (8192 x 8192) of up to 4 channels, and {_LONGEST_SIDE:,} "
    "along a side; crop it or scale it down",
    _MOST_PIXELS,
    channels=4,
    side=_LONGEST_SIDE,
)
_FULL_SCALE = {"b1": 1, "u1": 255, "u2": 65535}
_PNG_EXIF = (b"eXIf", b"Raw profile type", b"XML:com.adobe.xmp")  # the chunks that may hold an orientation
_SEVERAL = "holds several images; save each in its own file"


@dataclass(frozen=True)
class Photo:
    """One upright image.

    Attributes:
        pixels: float32 of shape (rows, columns, 1 or 3). Grey has one channel, however it was saved.
        scaled: Whether it came as 8 or 16 bits, so that 1 is white. Other numbers are kept as they were.
    """

    pixels: np.ndarray
    scaled: bool

    @property
    def checksum(self) -> int:
        """The CRC-32 of its pixels, which is quick, and tells it from another image of the same name."""
        return zlib.crc32(np.ascontiguousarray(self.pixels).data)


def as_photo(array: np.ndarray, name: str) -> Photo:
    """Return an array as a photograph. What is transparent becomes black.

    Args:
        array: Of shape (rows, columns) or (rows, columns, channels).
        name: What to call it in an error.

    Raises:
        InputError: If it is not an image, is too large, or holds values that are not finite.
    """
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[2] > 4 or not array.size or array.dtype.kind not in "buif":
        raise InputError(f"{name}: {array.dtype} of shape {array.shape} is not a grey or colour image")
    _LIMIT.check(name, array.shape[:2])
    full = _FULL_SCALE.get(array.dtype.str[1:])
    if array.shape[2] == 3 and _is_grey(array):  # so that grey never takes colour's memory
        array = array[..., :1]
    pixels = np.divide(array, full or 1, dtype=np.float32)
    if not full and not np.isfinite(pixels).all():
        raise InputError(f"{name}: holds NaN or infinite values")
    if pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1] * (pixels[..., -1:] / max(pixels[..., -1].max(), 1))
    return Photo(pixels[..., :1] if _is_grey(pixels) else pixels, full is not None)


def read_photo(path: Path) -> Photo:
    """Read an image file, and turn it upright.

    Raises:
        InputError: If the file is damaged, is too large, or holds several images.
    """
    with reading(path, "the image"):
        with path.open("rb") as file:
            is_tiff = file.read(2) in (b"II", b"MM")
        array, orientation = _read_tiff(path) if is_tiff else _read_other(path)
    return as_photo(oriented(array, orientation, 0), str(path))


def _is_grey(array: np.ndarray) -> bool:
    """The middle row is tried first, which settles it for nearly every colour image."""
    return all((part == part[..., :1]).all() for part in (array[len(array) // 2], array))


def _read_other(path: Path) -> tuple[np.ndarray, int]:
    with _LIMIT.opened(path) as image:
        orientation = _orientation(image, path)
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # whose others are previews
            raise InputError(f"{path}: {_SEVERAL}")
        if image.format == "PNG":  # Pillow would cut 16-bit colour down to 8 bits
            return imagecodecs.png_decode(path.read_bytes()), orientation
        if image.mode.startswith("I"):  # as it opens 16-bit grey PGM and JPEG 2000
            return np.asarray(image).astype(np.uint16), orientation
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode)), orientation


def _orientation(image: Image.Image, path: Path) -> int:
    """Pillow decodes a whole PNG to look for EXIF data, so it is asked only if the file has some."""
    if image.format == "PNG" and not any(map(path.read_bytes().__contains__, _PNG_EXIF)):
        return 1
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _read_tiff(path: Path) -> tuple[np.ndarray, int]:
    with tifffile.TiffFile(path) as file, expecting(path, "the image"):  # a damaged tag may be of any type
        series, page = file.series[0], file.pages.first
        pages = sum(not other.aspage().is_reduced for other in file.pages)
        if pages > 1 or series.size > page.size:
            raise InputError(f"{path}: {_SEVERAL}")
        for sides in ((page.imagelength, page.imagewidth), (page.tilelength, page.tilewidth)):
            _LIMIT.check(path, sides, page.samplesperpixel * page.imagedepth)
        if page.bitspersample > 8 or (page.bitspersample == 8 and page.photometric.name == "MINISBLACK"):
            return _samples(page, path), int(page.tags.valueof("Orientation", 1))
    with _LIMIT.opened(path) as image:  # palettes, CMYK and the like; Pillow turns a TIFF upright itself
        return np.asarray(image.convert("RGBA")), 1


def _samples(page: tifffile.TiffPage, path: Path) -> np.ndarray:
    """Grey or RGB, with alpha if there is any, on the full scale of the array's type."""
    kind = page.photometric.name
    if kind not in ("MINISBLACK", "MINISWHITE", "RGB"):
        raise InputError(f"{path}: is a {page.bitspersample}-bit {kind} TIFF; save it as grey or RGB")
    array = np.atleast_3d(np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray())
    if array.shape[2] in (2, 4) and page.extrasamples[-1:] == (tifffile.EXTRASAMPLE.UNSPECIFIED,):
        array = array[..., :-1]
    if array.dtype.kind == "u" and page.bitspersample < 8 * array.itemsize:
        array = (
            (array * (np.iinfo(array.dtype).max / (2**page.bitspersample - 1))).round().astype(array.dtype)
        )
    if kind == "MINISWHITE" and array.dtype.kind == "u":
        array[..., 0] = ~array[..., 0]
    return array
