"""Put a volume where its header says, and bring a mask onto its scan's grid."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import bounds, corner, sides
from flawlight.errors import InputError
from flawlight.io.placement import Placement
from flawlight.io.scans.lazy import Handle, by_planes, spooled
from flawlight.io.units import millimetres_in
from flawlight.io.volume import UPRIGHT, Volume, slabs, triple

_BARE = Placement(np.eye(3), np.zeros(3))  # where ITK puts a scan that has no placement, such as a TIFF
_ADVICE = "save it with the scan's own header, or as TIFF or .npy to match it to the scan voxel for voxel"
_FARTHEST = 1e12  # a header's numbers are nonsense beyond this
_ROUNDING = 0.25  # of a voxel: rounded headers differ by less, and any real shift is at least a half


def placed(volume: Volume, header: Placement, source: str, digits: int = 7) -> Volume:
    """Return the volume with the voxel size, origin and direction of its header.

    A header that names no unit is in millimetres, as ITK takes it, but a bare voxel size of 1 is only a
    placeholder. With no voxel size, positions count voxels from the first.

    Args:
        volume: The voxels, as yet with no placement.
        header: The placement in the header's own numbers and units.
        source: Where it was read, for `flawlight info`.
        digits: How many significant digits of it to believe.

    Raises:
        InputError: If the axes are not at right angles, or the units do not fit them.
    """
    if not ((np.abs([*header.steps, header.origin]) < _FARTHEST).all() and header.spacing.all()):
        return volume
    if header.units and len(header.units) != 3:
        raise InputError(f"{volume.name}: its header gives {len(header.units)} units for three axes")
    factors = np.array([millimetres_in(unit) or 0 for unit in header.units or ["mm"] * 3])
    is_sized = factors.all() and (header.units or not np.allclose(header.spacing, 1, rtol=1e-6))
    metric = Placement(header.steps * factors, header.origin * factors) if is_sized else header
    z, y, x = (triple(row, 12) for row in metric.direction.round(6))  # single precision leaves more noise
    turned = replace(volume, direction=(z, y, x), header=header)  # this checks the axes in either case
    if not is_sized:
        return replace(turned, direction=UPRIGHT)
    sources = {**volume.sources, "voxel size": source, "origin": source}
    spacing, origin = triple(metric.spacing, digits), triple(metric.origin, digits)
    return replace(turned, spacing=spacing, origin=origin, sources=sources)


def on_grid_of(scan: Volume, mask: Volume) -> Volume:
    """Return a mask with a voxel for each of the scan's, placed by the two headers if they say how.

    Raises:
        InputError: If the mask does not lie on the scan, or it is unclear how it does.
    """
    mapping, data = _mapping(scan, mask), mask.data
    is_as_stored = mapping is None or (
        _covers(mapping, scan, mask) and (mapping.steps.diagonal() > 0.5).all()
    )
    if mapping and not (is_as_stored and mask.shape == scan.shape):
        data = _resampled(mask, mapping, scan.shape)
    elif mask.shape != scan.shape:
        raise InputError(f"{mask.name}: the mask has shape {mask.shape}, but the scan has {scan.shape}")
    where: Any = {name: getattr(scan, name) for name in ("spacing", "origin", "direction", "header")}
    return replace(mask, data=data, valid=None, **where)


def marked_ends(scan: Volume, mask: Volume) -> np.ndarray:
    """Return the least and greatest position that a mask marks, which may be beyond the scan."""
    ends = np.array([mask.shape, (0, 0, 0)]) - 0.5
    for span, slab in slabs(mask.data, mask.name):
        if (marked := slab != (mask.black or 0)).any():
            first = corner(box := bounds(marked)) + np.array([span.start, 0, 0]) - 0.5
            ends = np.array([np.minimum(ends[0], first), np.maximum(ends[1], first + sides(box))])
    mapping = _mapping(scan, mask)
    return scan.placement.around(mapping.inverse.around(ends) if mapping else ends)


def _mapping(scan: Volume, mask: Volume) -> Placement | None:
    """Return the map from the scan's indices to the mask's, or None to take the mask voxel for voxel."""
    if not _has_place(mask):
        return None
    # A mask that was drawn in a program that ignores units agrees with the header's bare numbers.
    stated = mask.header or mask.placement
    bare = (scan.header or (_BARE if scan.spacing else scan.placement)).seen_from(stated)
    metric = scan.placement.seen_from(mask.placement)
    mappings = [metric, bare] if scan.spacing and mask.spacing else [bare]
    for mapping in mappings:
        if _covers(mapping, scan, mask):
            return mapping
    mapping = min(mappings, key=lambda one: np.abs(np.log(one.spacing)).sum())
    is_upright, never_set = np.allclose(stated.direction, UPRIGHT, atol=1e-3), not stated.origin.any()
    is_sized = (scan.spacing and mask.spacing) or np.allclose(mapping.spacing, 1, rtol=1e-3)
    if not (_has_place(scan) and is_sized):
        if is_upright or never_set:
            return None
        raise InputError(
            f"{mask.name}: its header turns or mirrors it, and nothing says where it lies on {scan.name}; "
            + _ADVICE
        )
    low, high = mapping.around(_edges(scan))
    overlaps = ((high > -0.5 + _ROUNDING) & (low < _edges(mask)[1] - _ROUNDING)).all()
    if never_set and mask.shape == scan.shape:
        if not overlaps and is_upright:
            return None
        raise InputError(
            f"{mask.name}: has the scan's shape, but its header has no origin and puts it partly beside the "
            f"scan; {_ADVICE}"
        )
    if not overlaps:
        raise InputError(f"{mask.name}: its header puts it outside {scan.name}; is it another scan's mask?")
    return mapping


def _has_place(volume: Volume) -> bool:
    return volume.header is not None or any(volume.origin) or not np.array_equal(volume.direction, UPRIGHT)


def _edges(volume: Volume) -> np.ndarray:
    return np.array([(0, 0, 0), volume.shape]) - 0.5


def _covers(mapping: Placement, scan: Volume, mask: Volume) -> bool:
    """Return whether the mask fills the same box as the scan."""
    return bool(np.allclose(mapping.around(_edges(scan)), _edges(mask), rtol=0, atol=_ROUNDING))


def _resampled(mask: Volume, mapping: Placement, shape: tuple[int, ...]) -> Any:
    """Return the nearest voxel of the mask for each of the scan's, and 0 where the mask does not reach."""
    source = Handle(lambda: spooled(mask.name, (slab for _, slab in slabs(mask.data, mask.name)), mask.shape))

    def read(start: int, stop: int) -> np.ndarray:
        first, sides = mapping.position([start, 0, 0]), (stop - start, *shape[1:])
        with source.using() as voxels:
            return ndi.affine_transform(voxels, mapping.steps.T, first, sides, order=0, mode="grid-constant")

    return by_planes(mask.name, read, shape, mask.data.dtype.newbyteorder("="))
