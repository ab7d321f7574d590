"""One pass through a scan in order, which checks it, and copies it if its boxes cannot be read directly."""

import hashlib
import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.outputs import writing
from flawlight.io.scans.lazy import RawFile
from flawlight.io.volume import slabs
from flawlight.tiles.work import Work

_NO_DATA = 1e30  # no grey value is this large, and programs pad with the ends of float32, which are


@dataclass(frozen=True)
class Staged:
    """A scan's voxels in a form from which any box can be read quickly, with their checksum."""

    voxels: RawFile | np.ndarray
    checksum: str
    """SHA-256 of the voxels as little-endian bytes in (z, y, x) order, whatever file held them."""


def stage_scan(work: Work, volume: Volume) -> tuple[Staged, Staged | None]:
    """Stage a scan's grey values and, if some voxels hold no data, the mask of those that do."""
    stated = None if volume.valid is None else stage_mask(work, volume.valid, volume.name)
    try:
        return _stage_grey(work, volume, stated), stated
    except _Unmeasured:
        masks = (
            _is_measured(slab) & (stated.voxels[span, :, :] if stated else True)
            for span, slab in _slabs(work, volume.data, volume.name)
        )
        valid = _stage(work, np.broadcast_to(True, volume.shape), masks, changed=True)
        return _stage_grey(work, volume, valid), valid


class _Unmeasured(Exception):
    """A voxel that was taken to hold data does not."""


def _is_measured(values: np.ndarray) -> np.ndarray:
    return np.abs(values) < np.float64(_NO_DATA)


def _stage_grey(work: Work, volume: Volume, valid: Staged | None) -> Staged:
    """A voxel without data takes its nearest neighbour's value, so that no surface appears."""
    low, high = np.inf, -np.inf

    def checked() -> Iterator[np.ndarray]:
        nonlocal low, high
        last = None
        for span, slab in _slabs(work, volume.data, volume.name):
            measured = slab[known := valid.voxels[span, :, :]] if valid else slab
            if measured.size:
                least, most = measured.min(), measured.max()
                if not _is_measured(np.array([least, most], float)).all():
                    raise _Unmeasured
                low, high = min(low, least), max(high, most)
            if valid and not known.all():
                slab = (
                    _filled(slab, known) if measured.size else np.full_like(slab, 0 if last is None else last)
                )
            last = slab[-1]
            yield slab

    staged = _stage(work, volume.data, checked(), changed=valid is not None)
    if low > high:
        raise InputError(f"{volume.name}: holds no data; every voxel is NaN, padding or marked as not valid")
    if low == high:
        raise InputError(f"{volume.name}: is constant (every voxel is {low}), so there is nothing to inspect")
    return staged


def stage_mask(work: Work, mask: Any, name: str) -> Staged:
    """Stage a mask, which is set wherever it is neither zero nor NaN."""
    masks = ((slab > 0) | (slab < 0) for _, slab in _slabs(work, mask, name))
    return _stage(work, mask, masks, changed=mask.dtype != bool)


def _stage(work: Work, data: Any, pieces: Iterator[np.ndarray], changed: bool) -> Staged:
    """Run through the slabs. A copy is named by its checksum, so that it never replaces another scan's."""
    in_memory = type(data) is np.ndarray and data.dtype.isnative and not work.client
    direct = None if changed else data if in_memory else RawFile.behind(data)
    digest, path = hashlib.sha256(), work.folder / "partial.raw"
    with writing(work.folder), ExitStack() as stack:
        work.folder.mkdir(parents=True, exist_ok=True)
        copy = stack.enter_context(path.open("wb")) if direct is None else None
        for index, slab in enumerate(pieces):
            if copy and not index:
                _check_room(work, math.prod(data.shape) * slab.itemsize)
            content = np.ascontiguousarray(slab, slab.dtype.newbyteorder("<"))
            digest.update(content.data)
            if copy:
                copy.write(content.data)
    if direct is None:
        direct = RawFile(
            path.replace(path.with_stem(digest.hexdigest()[:16])), tuple(data.shape), content.dtype
        )
    return Staged(direct, digest.hexdigest())


def _check_room(work: Work, needed: int) -> None:
    if needed > (free := shutil.disk_usage(work.folder).free):
        raise InputError(
            f"{work.folder}: has {free / 1e9:.1f} GB free, but unpacking the scan there takes "
            f"{needed / 1e9:.1f} GB; check the scan's size, or make room"
        )


def _filled(slab: np.ndarray, known: np.ndarray) -> np.ndarray:
    nearest = ndi.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.stack([slab[tuple(plane)] for plane in nearest.swapaxes(0, 1)])


def _slabs(work: Work, data: Any, name: str) -> Iterator[tuple[slice, np.ndarray]]:
    for span, slab in slabs(RawFile.behind(data) or data, name):
        work.progress("Reading the scan", span.start, data.shape[0])
        yield span, slab
    work.progress("Reading the scan", data.shape[0], data.shape[0])
