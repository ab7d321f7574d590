"""One pass through a scan in order, which checks it, and copies it if its boxes cannot be read directly."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.failures import reading
from flawlight.io.outputs import writing
from flawlight.io.scans.lazy import RawFile, slab_depth
from flawlight.tiles.work import Work


@dataclass(frozen=True)
class Staged:
    voxels: RawFile | np.ndarray
    checksum: str
    """SHA-256 of the voxels as little-endian bytes in (z, y, x) order, whatever file held them."""


def stage_grey(work: Work, volume: Volume, valid: Staged | None) -> Staged:
    """Stage a scan. A voxel without data takes its nearest neighbour's value, so that no surface appears."""
    low, high, unusable = np.inf, -np.inf, 0

    def checked() -> Iterator[np.ndarray]:
        nonlocal low, high, unusable
        last = None
        for span, slab in _slabs(work, volume.data, volume.name):
            measured = slab[known := valid.voxels[span, :, :]] if valid else slab
            if measured.size:
                least, most = measured.min(), measured.max()
                if not np.isfinite([least, most]).all():
                    unusable += measured.size - np.isfinite(measured).sum()
                low, high = min(low, least), max(high, most)
            if valid and not known.all():
                slab = (
                    _filled(slab, known) if measured.size else np.full_like(slab, 0 if last is None else last)
                )
            last = slab[-1]
            yield slab

    staged = _stage(work, volume.data, checked(), changed=valid is not None)
    if unusable:
        raise InputError(f"{volume.name}: holds {unusable:,} NaN or infinite voxels; export it without them")
    if low > high:
        raise InputError(f"{volume.name}: its validity mask leaves no voxel")
    if low == high:
        raise InputError(f"{volume.name}: is constant (every voxel is {low}), so there is nothing to inspect")
    return staged


def stage_mask(work: Work, mask: Any, name: str) -> Staged:
    """Stage a mask, which is set wherever it is not zero."""
    slabs = (slab != 0 for _, slab in _slabs(work, mask, name))
    return _stage(work, mask, slabs, changed=mask.dtype != bool)


def _stage(work: Work, data: Any, slabs: Iterator[np.ndarray], changed: bool) -> Staged:
    """Run through the slabs. A copy is named by its checksum, so that it never replaces another scan's."""
    in_memory = type(data) is np.ndarray and data.dtype.isnative and not work.client
    direct = None if changed else data if in_memory else RawFile.behind(data)
    digest, path = hashlib.sha256(), work.folder / "partial.raw"
    with writing(work.folder), ExitStack() as stack:
        work.folder.mkdir(parents=True, exist_ok=True)
        copy = stack.enter_context(path.open("wb")) if direct is None else None
        for slab in slabs:
            content = np.ascontiguousarray(slab, slab.dtype.newbyteorder("<"))
            digest.update(content.data)
            if copy:
                copy.write(content.data)
    if direct is None:
        direct = RawFile(
            path.replace(path.with_stem(digest.hexdigest()[:16])), tuple(data.shape), content.dtype
        )
    return Staged(direct, digest.hexdigest())


def _filled(slab: np.ndarray, known: np.ndarray) -> np.ndarray:
    nearest = ndi.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.stack([slab[tuple(plane)] for plane in nearest.swapaxes(0, 1)])


def _slabs(work: Work, data: Any, name: str) -> Iterator[tuple[slice, np.ndarray]]:
    """A lazy array is read in whole chunks along z where they fit, so that none is decoded twice."""
    source, count, depth = RawFile.behind(data) or data, data.shape[0], slab_depth(data.shape)
    chunk = getattr(data, "chunksize", (1,))[0]
    depth = min(max(depth // chunk, 1) * chunk, 8 * depth)
    for start in range(0, count, depth):
        work.progress("Reading the scan", start, count)
        span = slice(start, min(start + depth, count))
        with reading(name, "its voxels"):
            slab = source[span, :, :]
            slab = slab.compute(scheduler="threads") if hasattr(slab, "compute") else slab
        yield span, np.ascontiguousarray(slab, data.dtype.newbyteorder("="))
    work.progress("Reading the scan", count, count)
