"""What a result lays over a slice: outlines, probability, sensitivity, gaps and the expected scan."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zarr

from flawlight.arrays.boxes import Box, sides
from flawlight.report.cards import IS_EXCUSED
from flawlight.report.coverage import gap_voxels, shared
from flawlight.report.inspection import Inspection
from flawlight.report.sensitivity import FLAWS, PALETTE, bands_of
from flawlight.report.slices import DIFFERENCES, MOST_UNCERTAIN, difference_steps
from flawlight.results.expected import expected_grey
from flawlight.results.folder import StoredVolume
from flawlight.tiles.store import Arrays

_FULL_SCALE = {"probability": 1.0, "uncertainty": MOST_UNCERTAIN}
_SLAB = 1 << 22  # voxels of probability that are kept around each view's slice


class Overlays:
    """Cuts a result's layers along any axis.

    Probability is stored in compressed cubes, so a slice of it costs as much as a slab. The last slab along
    each axis is therefore kept, at one byte for each voxel.
    """

    def __init__(self, folder: Path, result: Inspection) -> None:
        self._volumes = {name: StoredVolume(folder, name, result.scan.shape) for name in _FULL_SCALE}
        self._slabs: dict[int, tuple[object, np.ndarray]] = {}
        self._bands: dict[str, np.ndarray] = {}
        self._unpacking = threading.Lock()  # three views at once would take three times the memory

    def of(
        self, result: Inspection, box: Box, axis: int, layers: Sequence[str], chosen: int, grey: np.ndarray
    ) -> Arrays:
        """Return the arrays of some layers, in a box of the uncropped scan that is one voxel thick.

        Of the excused indications, only the one whose number is `chosen` is outlined. The
        difference is that of the plane's `grey` values.
        """
        arrays: Arrays = {}
        here, there = shared(box, result.scan.roi)
        is_inspected = sides(here).all()
        if "outlines" in layers and is_inspected:
            numbers = _laid(result.found.numbers[there], here, box).ravel()
            is_hidden = result.found.table.select(IS_EXCUSED).to_series().to_numpy()
            indices = np.flatnonzero(numbers)
            indices = indices[~is_hidden[numbers[indices] - 1] | (numbers[indices] == chosen)]
            arrays |= {"indices": indices.astype(np.uint32), "numbers": numbers[indices]}
        for name in _FULL_SCALE:
            if name in layers and is_inspected:
                arrays[name] = _laid(self._heat(name, there, axis), here, box).squeeze(axis)
        for flaw in FLAWS:
            if flaw in layers and is_inspected and (seen := result.sensitivity):
                if flaw not in self._bands:
                    self._bands[flaw] = bands_of(getattr(seen, flaw))
                cells = np.ix_(*(np.arange(span.start, span.stop, span.step) // seen.step for span in there))
                bands = _laid(self._bands[flaw][cells], here, box).squeeze(axis)
                arrays |= {"bands": bands, "palette": PALETTE}
        if "gaps" in layers and (gaps := gap_voxels(result.scan, result.coverage.standing, box)).any():
            arrays["gaps"] = gaps.squeeze(axis).view(np.uint8)
        if {"expected", "difference"} & set(layers) and (both := expected_grey(result, box)):
            expected, contrast = (one.squeeze(axis)[: len(grey)] for one in both)
            steps = difference_steps(grey, expected, contrast)
            arrays |= {"grey": expected} if "expected" in layers else {"steps": steps, "ramp": DIFFERENCES}
        if "nominal" in layers and result.comparison:
            arrays["nominal"] = _section(result.comparison.shape.triangles.array, axis, box[axis].start)
        return arrays

    def _heat(self, name: str, box: Box, axis: int) -> np.ndarray:
        thickness, index = max(_SLAB // int(sides(box).prod()), 1), box[axis].start
        thickness = min(1 << thickness.bit_length() - 1, 32)  # which never straddles two of the cubes
        first = index - index % thickness
        slab = (*box[:axis], slice(first, first + thickness), *box[axis + 1 :])
        key, values = self._slabs.get(axis, (None, np.zeros(0)))
        if key != (name, slab):
            with self._unpacking, zarr.config.set({"async.concurrency": 2}):  # each cube takes 16 MB
                values = self._volumes[name][slab]
            values *= 255 / _FULL_SCALE[name]
            values = np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8)
            self._slabs[axis] = (name, slab), values
        return values.take([index - first], axis)


def _laid(values: np.ndarray, here: Box, box: Box) -> np.ndarray:
    """Return a box that has these values in one part of it, and 0 elsewhere."""
    return np.pad(
        values, [(span.start, side - span.stop) for span, side in zip(here, sides(box), strict=True)]
    )


def _section(triangles: np.ndarray, axis: int, index: int) -> np.ndarray:
    """Return the row and column of both ends of each line in which a slice cuts some triangles."""
    is_above = triangles[..., axis] > index
    starts = triangles[is_above.any(axis=1) & ~is_above.all(axis=1)]
    ends = np.roll(starts, 1, axis=1)
    is_cut = (starts[..., axis] > index) != (ends[..., axis] > index)
    starts, ends = starts[is_cut], ends[is_cut]
    along = (index - starts[:, axis]) / (ends[:, axis] - starts[:, axis])
    return np.delete(starts + along[:, None] * (ends - starts), axis, axis=1).astype(np.float32)
