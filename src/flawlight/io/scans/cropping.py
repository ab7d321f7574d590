"""A box of a scan, with its positions still those of the whole."""

import re
from dataclasses import replace
from typing import Any

from flawlight.arrays.boxes import Box, corner
from flawlight.errors import InputError
from flawlight.io.scans.lazy import RawFile, by_planes
from flawlight.io.volume import Volume, triple


def parse_roi(roi: str | Box, shape: tuple[int, ...]) -> Box:
    """Return a region of interest as a box with all its ends filled in.

    Args:
        roi: Three ranges of voxels in z, y, x order, as text or as slices. The end of a range is not
            included, and an end that is left out is the scan's own.
        shape: The scan's shape.

    Raises:
        InputError: If the text cannot be read, or a range is under 4 voxels long or leaves the scan.

    Examples:
        >>> parse_roi("10:20, :, 5:", (30, 40, 50))
        (slice(10, 20, None), slice(0, 40, None), slice(5, 50, None))
    """
    spans = roi
    if isinstance(roi, str):
        matches = [re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", part) for part in roi.split(",")]
        spans = tuple(
            slice(*(int(end) if end else None for end in one.groups()))
            for one in matches
            if one and all(matches)
        )
    if isinstance(spans, str) or len(spans) != 3:
        raise InputError(
            f"cannot read the roi {roi!r}: give voxels as z0:z1,y0:y1,x0:x1, such as 0:200,50:450,:"
        )
    box = tuple(
        slice(span.start or 0, side if span.stop is None else span.stop)
        for span, side in zip(spans, shape, strict=True)
    )
    for axis, span, side in zip("zyx", box, shape, strict=True):
        if not 0 <= span.start < span.stop - 3 <= side - 3:
            raise InputError(
                f"the roi's {axis} range {span.start}:{span.stop} must be at least 4 voxels long, "
                f"and lie within 0:{side}"
            )
    return box


def cropped(volume: Volume, box: Box) -> Volume:
    """Return one `box` of a volume, whose voxels keep their positions. No voxel is read."""
    origin = triple(volume.placement.position(corner(box)), 12)
    header = volume.header and volume.header.shifted(corner(box))
    valid = None if volume.valid is None else _cut(volume.valid, box)
    first = None if volume.first_layer is None else volume.first_layer + box[0].start
    return replace(
        volume, data=_cut(volume.data, box), valid=valid, origin=origin, header=header, first_layer=first
    )


def _cut(data: Any, box: Box) -> Any:
    if not (file := RawFile.behind(data)):
        return data[box]
    first, shape = box[0].start, [span.stop - span.start for span in box]
    return by_planes(file.path, lambda a, b: file[slice(first + a, first + b), *box[1:]], shape, data.dtype)
