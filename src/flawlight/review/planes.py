"""The part of a slice that a view asks for, with its grey values and its overlays."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from flawlight.arrays.boxes import Box, sides
from flawlight.errors import InputError
from flawlight.io.scans.inverted import Inverted
from flawlight.review.session import Session
from flawlight.tiles.store import Arrays

_MOST_PIXELS = 1 << 26  # more than a view that fills the largest screen asks for
_SAMPLES = 256  # along a side of the slice that sets the first window and level
_CLIPPED = 0.002  # of that slice, at each end
_HEADROOM = 0.15  # of the window, above the material, so that an inclusion stands out
_PADDING = 1e30  # no grey value is this large


class Plane(BaseModel):
    """Every `step`th voxel of a rectangle in one slice of the uncropped scan."""

    axis: Annotated[int, Field(ge=0, le=2)]
    index: NonNegativeInt
    row: NonNegativeInt
    row_end: PositiveInt
    column: NonNegativeInt
    column_end: PositiveInt
    step: Annotated[int, Field(ge=1, le=1 << 20)] = 1
    layers: str = ""
    """The overlays that are wanted, with commas between them."""
    chosen: NonNegativeInt = 0
    """The one excused indication that is to have an outline."""
    earlier: str = ""
    """The revision whose overlays are wanted, if it is not the latest."""

    def box(self, shape: tuple[int, ...]) -> Box:
        """Return the plane as a box of a scan, or raise an `InputError` if it is not in it."""
        spans = [(self.row, self.row_end), (self.column, self.column_end)]
        spans.insert(self.axis, (self.index, self.index + 1))
        box = tuple(slice(start, stop, self.step) for start, stop in spans)
        if not all(start < stop <= side for (start, stop), side in zip(spans, shape, strict=True)):
            raise InputError("that slice is not in the scan")
        if sides(box).prod() > _MOST_PIXELS:
            raise InputError(f"a slice is sent with at most {_MOST_PIXELS:,} pixels; raise its step")
        return box


def plane_arrays(session: Session, plane: Plane) -> Arrays:
    """Return a plane's `grey` values, the `contrast` to show them with, and any overlays that are ready."""
    box, voxels = plane.box(session.glance.layout.shape), _voxels(session)
    grey = voxels[box].squeeze(plane.axis)
    is_native = grey.dtype in (np.uint8, np.uint16, np.int16)
    arrays = {"grey": grey if is_native else grey.astype(np.float32), "contrast": _contrast(session)}
    if not session.copies and not session.result.scan.uncropped.voxels.shows(box):
        arrays["coarse"] = np.ones(1, np.uint8)
    if plane.layers:
        result = session.shown(vars(plane))
        arrays |= session.overlays.of(result, box, plane.axis, plane.layers.split(","), plane.chosen, grey)
    return arrays


def _voxels(session: Session) -> Any:
    """Return the grey values, with material brighter than air as in the report."""
    if not (copies := session.copies):
        return session.result.scan.uncropped.voxels
    if not session.glance.whereabouts.is_inverted:
        return copies

    return Inverted(copies)


def _contrast(session: Session) -> np.ndarray:
    """Return a level and a window that take in the middle slice, and air and material once they are known."""
    greys = [*session.remembered(("range", session.copies is None), lambda: _middle_range(session))]
    if session.is_loaded and (scan := session.result.scan).contrast:
        greys += [scan.air_level, scan.air_level + scan.contrast]
    low, high = min(greys, default=0), max(greys, default=1)
    width = (1 + _HEADROOM) * (high - low) or 1
    return np.array([low + width / 2, width], np.float32)


def _middle_range(session: Session) -> list[float]:
    depth, *others = session.glance.layout.shape
    step = max(others) // _SAMPLES + 1
    box = (slice(depth // 2, depth // 2 + 1, step), *(slice(0, side, step) for side in others))
    greys = _voxels(session)[box].astype(float)
    greys = greys[np.abs(greys) < _PADDING]
    return np.quantile(greys, [_CLIPPED, 1 - _CLIPPED]).tolist() if greys.size else []
