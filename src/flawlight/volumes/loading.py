"""Read a scan's voxels, and refuse those that cannot be inspected."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.volumes.survey import Survey, survey

_THINNEST = 4


def load(volume: Volume) -> tuple[Volume, Survey]:
    """The scan in memory, and its survey."""
    if min(volume.shape) < _THINNEST:
        raise InputError(
            f"{volume.name}: has shape {volume.shape}, but each side needs {_THINNEST} voxels or more"
        )
    grey = volume.read()
    valid = None if volume.valid is None else np.asarray(volume.valid, bool)
    measured = grey if valid is None else grey[valid]
    if not measured.size:
        raise InputError(f"{volume.name}: its validity mask leaves no voxel")
    low, high = measured.min(), measured.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        count = measured.size - np.isfinite(measured).sum()
        raise InputError(f"{volume.name}: holds {count:,} NaN or infinite voxels; export it without them")
    if low == high:
        raise InputError(f"{volume.name}: is constant (every voxel is {low}), so there is nothing to inspect")
    if valid is not None:  # the edge of the data must not look like a surface
        grey = grey[tuple(ndi.distance_transform_edt(~valid, return_distances=False, return_indices=True))]
    scan = survey(grey, valid)
    if not scan.part.any():
        raise InputError(f"{volume.name}: no part was found in it; material must be brighter than air")
    return replace(volume, data=grey, valid=valid), scan
