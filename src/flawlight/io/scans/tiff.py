"""TIFF stacks, with the voxel size that ImageJ or OME recorded."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from flawlight.errors import InputError
from flawlight.io.scans.lazy import by_planes
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Spacing, Volume, check_shape

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
INVERTED = "; values inverted, as they are tagged MINISWHITE"


def read_tiff(path: Path) -> Volume:
    with tifffile.TiffFile(path) as file:
        _check_whole(file, path)
        series = file.series[0]
        black = black_level(series.keyframe)
        # A stack written one page at a time reads as many series of one slice each.
        paged = len(file.series) > 1 and all(
            one.shape == series.shape and one.ndim == 2 and black_level(one.keyframe) == black
            for one in file.series
        )
        if (
            len(file.series) > 1
            and not paged
            and (series.ndim < 3 or any(s.ndim > 2 for s in file.series[1:]))
        ):
            raise InputError(f"{path}: holds {len(file.series)} separate images; save the scan alone")
        shape = (len(file.series), *series.shape) if paged else tuple(n for n in series.shape if n > 1)
        if series.axes.endswith("S"):
            raise InputError(f"{path}: holds colour images; export the scan as grey values")
        dtype, offset = series.dtype.newbyteorder(file.byteorder), None if paged else series.dataoffset
        spacing, by_page = _spacing(file), paged or len(series) == shape[0]
        sources = {"format": "TIFF", "shape": "its pages", "type": "its pages"}
        sources["voxel size"] = "OME metadata" if file.ome_metadata else "ImageJ metadata"
    check_shape(path, shape)

    def read(start: int, stop: int) -> np.ndarray:
        if offset:
            return np.memmap(path, dtype, "r", offset, shape)[start:stop]
        if not by_page:  # one page holds the whole volume
            return tifffile.imread(path)
        return tifffile.imread(path, key=range(start, stop), series=None if paged else 0)

    if offset and black is None:
        return Volume(np.memmap(path, dtype, "r", offset, shape), spacing, name=str(path), sources=sources)
    data = by_planes(path, read, shape, series.dtype, None if by_page or offset else shape[0])
    if black is not None:
        data = black - data
        sources["type"] += INVERTED
    return Volume(data, spacing, name=str(path), sources=sources, black=black)


def black_level(page: Any) -> int | None:
    """Return the level to subtract a MINISWHITE page's values from, or None if they stay as stored.

    tifffile tags every boolean mask MINISWHITE without inverting it, so 1-bit pages stay. It also reports a
    missing tag as MINISWHITE, so the tag itself is read.
    """
    if page.tags.valueof("PhotometricInterpretation") != tifffile.PHOTOMETRIC.MINISWHITE:
        return None
    return {"u": 2**page.bitspersample - 1, "i": -1, "f": 0}.get(page.dtype.kind)


def write_tiff(path: Path, data: np.ndarray, spacing: Spacing) -> None:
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
