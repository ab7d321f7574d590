"""TIFF stacks, with the voxel size that ImageJ or OME recorded."""

import math
import struct
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.orientation import oriented
from flawlight.io.scans.lazy import Handle, by_planes
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Spacing, Volume, check_shape

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
INVERTED = "; values inverted, as they are tagged MINISWHITE"


def read_tiff(path: Path) -> Volume:
    """Open the TIFF stack at `path`, and obey its tags for orientation, inversion and missing data.

    Raises:
        InputError: If the file is truncated, is in colour, or does not hold exactly one stack.
    """
    with tifffile.TiffFile(path) as file, expecting(path, "its tags"):
        _check_whole(file, path)
        series, pages = file.series[0], _appended_pages(file, path)
        if series.axes.endswith("S"):
            raise InputError(f"{path}: holds colour images; export the scan as grey values")
        black, padding = black_level(series.keyframe), series.keyframe.tags.valueof("GDAL_NODATA")
        shape = tuple(side for side in series.shape if side > 1)
        letters = "".join(name for name, side in zip(series.axes, series.shape, strict=True) if side > 1)
        order = [letters.index(name) for name in "ZYX"] if sorted(letters) == list("XYZ") else [0, 1, 2]
        shape = (sum(pages.values()), *shape[-2:]) if pages else shape
        check_shape(path, shape)
        dtype, offset = series.dtype.newbyteorder(file.byteorder), None if pages else series.dataoffset
        spacing, by_page = _spacing(file), len(series) == shape[0] and not order[0]
        orientation = orientation_of(series.keyframe)
        spacing = spacing and ((spacing[0], spacing[2], spacing[1]) if orientation > 4 else spacing)
        padding = None if padding is None else float(padding)
        sources = {"format": "TIFF", "shape": "its pages", "type": "its pages"}
        sources["voxel size"] = "OME metadata" if file.ome_metadata else "ImageJ metadata"
    if offset and offset + math.prod(shape) * dtype.itemsize > path.stat().st_size:
        raise InputError(f"{path}: the file is truncated; copy or export it again")
    handle = Handle(lambda: tifffile.TiffFile(path))
    planes = [(index, plane) for index, count in pages.items() for plane in range(count)]

    def read(start: int, stop: int) -> np.ndarray:
        if offset:
            return np.memmap(path, dtype, "r", offset, shape).transpose(order)[start:stop]
        with handle.using() as file:
            if pages:
                page = lru_cache(1)(lambda index: file.pages[index].asarray().reshape(-1, *shape[1:]))
                return np.stack([page(index)[plane] for index, plane in planes[start:stop]])
            stored = file.asarray(key=range(start, stop) if by_page else None, series=0)
        if stored.size != (stop - start) * math.prod(sides[1:]):
            raise InputError(f"{path}: its pages are not all of one size; export it again")
        return stored.reshape(-1, *shape[1:]).transpose(order)

    sides = [shape[axis] for axis in order]
    if offset and black is None and padding is None and order == [0, 1, 2] and orientation == 1:
        return Volume(np.memmap(path, dtype, "r", offset, shape), spacing, name=str(path), sources=sources)
    data = by_planes(path, read, sides, series.dtype, None if by_page or offset or pages else sides[0])
    data = oriented(data, orientation)
    valid = None if padding is None else data != padding
    if black is not None:
        data = black - data
        sources["type"] += INVERTED
    return Volume(data, spacing, valid, str(path), sources=sources, black=black)


def _appended_pages(file: tifffile.TiffFile, path: Path) -> dict[int, int]:
    """Return how many slices each page holds, if the stack was written in several goes.

    Pages of another size are thumbnails, and are left out.
    """
    series, first = file.series[0], file.pages.first
    if len(file.series) == 1 and len(file.pages) <= len(series):
        return {}

    def kind(page: Any) -> tuple:
        return page.shape[-2:], page.dtype, black_level(page)

    pages = [page.aspage() for page in file.pages]
    counts = {
        index: math.prod(page.shape[:-2])
        for index, page in enumerate(pages)
        if kind(page) == kind(first) and not page.is_reduced
    }
    others = [one for one in file.series if kind(one.keyframe) != kind(first)]
    voxels, stated = sum(counts.values()) * math.prod(first.shape[-2:]), sum(one.size for one in file.series)
    if (
        (file.is_ome and len(file.series) > 1)
        or any(one.ndim > 2 and not one.axes.endswith("S") for one in others)
        or any(one.keyframe.shape == first.shape for one in others)
        or any(one.ndim > 3 and sum(side > 1 for side in one.shape) > 3 for one in file.series)
        or (len(file.series) - len(others) > 1 and voxels < stated - sum(one.size for one in others))
    ):
        raise InputError(f"{path}: holds {len(file.series)} separate images; save the scan alone")
    return counts if voxels > series.size else {}


def orientation_of(page: Any) -> int:
    """Return a page's Orientation tag, which is 1 if its first pixel is at the top left."""
    stated = page.tags.valueof("Orientation")
    return int(stated) if stated in range(1, 9) else 1


def black_level(page: Any) -> int | None:
    """Return the level to subtract a MINISWHITE page's values from, or None if they stay as stored.

    tifffile tags every boolean mask MINISWHITE without inverting it, so 1-bit pages stay. It also reports a
    missing tag as MINISWHITE, so the tag itself is read.
    """
    if page.tags.valueof("PhotometricInterpretation") != tifffile.PHOTOMETRIC.MINISWHITE:
        return None
    return {"u": 2**page.bitspersample - 1, "i": -1, "f": 0}.get(page.dtype.kind)


def write_tiff(path: Path, data: np.ndarray, spacing: Spacing) -> None:
    """Write (z, y, x) `data` as an ImageJ stack, with its `spacing` in millimetres."""
    z, y, x = spacing
    metadata = {"axes": "ZYX", "spacing": z, "unit": "mm"}
    tifffile.imwrite(path, data, imagej=True, resolution=(1 / x, 1 / y), metadata=metadata)


def _check_whole(file: tifffile.TiffFile, path: Path) -> None:
    """tifffile only logs a cut-off stack, and then returns the slices that it could find."""
    size, last = file.filehandle.size, file.pages[-1]
    file.filehandle.seek(file.pages.next_page_offset)
    following = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))[0]
    end = max(np.add(last.dataoffsets, last.databytecounts))
    promised = (file.imagej_metadata or {}).get("images", 1) * last.size
    if following or end > size or promised > sum(series.size for series in file.series):
        raise InputError(f"{path}: the file is truncated; copy or export it again")


def _spacing(file: tifffile.TiffFile) -> Spacing | None:
    """A bare TIFF's resolution is dots per inch for printing, so only ImageJ and OME are believed."""
    if file.ome_metadata:
        image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
        steps = [pixels.get(f"PhysicalSize{axis}") for axis in "ZYX"]
        units = [pixels.get(f"PhysicalSize{axis}Unit", "um") for axis in "ZYX"]
    elif imagej := file.imagej_metadata:
        x, y = file.pages.first.resolution
        steps = [imagej.get("spacing", 1.0), y and 1 / y, x and 1 / x]  # ImageJ leaves out a spacing of 1
        if "spacing" not in imagej and not 0.1 < x < 10:  # or it was never set
            return None
        unit = imagej.get("unit", "")
        units = [str(imagej.get(key, unit)).replace("\\u00B5", "u") for key in ("zunit", "yunit", "unit")]
    else:
        return None
    z, y, x = (
        float(f"{(step or 0) * (millimetres_in(unit) or 0):.7g}")
        for step, unit in zip(steps, units, strict=True)
    )
    return (z, y, x) if z and y and x else None
