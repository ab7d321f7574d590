"""Gridded layers, stacked into a volume."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from dask.local import get_sync

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.lazy import by_planes
from flawlight.io.scans.omezarr import MARK, create_ome_zarr
from flawlight.io.volume import check_shape, triple
from flawlight.meltpool.grid.cells import LONGEST_SIDE
from flawlight.meltpool.grid.keeping import Kept
from flawlight.meltpool.grid.levels import History
from flawlight.meltpool.read.naming import Key

_CHUNKS = (8, 256, 256)


def stacked(
    layers: Mapping[Key, Kept], size: np.ndarray, thickness: float | None, name: str
) -> tuple[Volume, dict[int, Kept]]:
    """A lazy volume in the machine's coordinates, and the layers by their numbers in it.

    Only earlier layers affect a layer's values.
    """
    keys = sorted(layers, key=lambda key: key.value)
    found = {key: layers[key] for key in keys if not layers[key].is_empty}
    if len(keys) < 2 or not found:
        raise InputError(
            f"{name}: holds {len(found)} layer with the laser on, and a volume needs at least 2; "
            "if it has more, check --unit and the z column"
        )
    places, step, base = _heights(keys, thickness, name)
    low = np.min([layer.corner for layer in found.values()], axis=0)
    sides = np.max([np.add(layer.corner, layer.shape) for layer in found.values()], axis=0) - low
    if sides.max() > LONGEST_SIDE + 1:
        raise InputError(
            f"{name}: its layers together span over {LONGEST_SIDE} "
            "cells; check --unit, or use a larger --voxel-size"
        )
    shape = (places[keys[-1]] + 1, *sides.tolist())
    check_shape(name, shape)
    histories: dict[str, History] = defaultdict(History)
    planes = {
        places[key]: (layer, [histories[laser].gain(level) for laser, level in layer.levels.items()])
        for key, layer in found.items()
    }

    def read(start: int, stop: int) -> np.ndarray:
        slab = np.full((stop - start, *shape[1:]), np.nan, np.float32)
        for place in filter(planes.__contains__, range(start, stop)):
            (layer, gains), (y, x) = planes[place], planes[place][0].corner - low
            slab[place - start, y : y + layer.shape[0], x : x + layer.shape[1]] = layer.ratio(gains)
        return slab

    data = by_planes(name, read, shape, np.float32, int(np.clip((1 << 26) // sides.prod(), 1, _CHUNKS[0])))
    first = round(base / step) if keys[0].is_height else int(keys[0].value)
    volume = Volume(
        data, triple([step, *size]), data == data, name, triple([base, *(low * size)], 10), first_layer=first
    )
    return volume, {first + places[key]: layers[key] for key in keys}


def write_build(path: Path, volume: Volume, warnings: list[str]) -> None:
    """Missing cells are NaN, and the mask of the others is the label image `valid`."""
    depth = volume.data.chunksize[0]
    layout = volume.spacing, volume.origin, (depth, *_CHUNKS[1:])
    mark = {MARK: {"format_version": 1, "first_layer": volume.first_layer, "warnings": warnings}}
    (values,) = create_ome_zarr(path, volume.shape, np.float32, *layout, attributes=mark, labels=["valid"])
    (valid,) = create_ome_zarr(
        path / "labels" / "valid",
        volume.shape,
        np.uint8,
        *layout,
        attributes={"image-label": {"version": "0.4"}},
    )

    def write(start: int) -> None:
        slab = volume.data[start : start + depth].compute(scheduler=get_sync)
        values[start : start + depth], valid[start : start + depth] = slab, (slab == slab).view(np.uint8)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(0, volume.shape[0], depth)))


def _heights(keys: list[Key], thickness: float | None, name: str) -> tuple[dict[Key, int], float, float]:
    """Each layer's slice, the step between slices, and the first one's height."""
    values = np.array([key.value for key in keys])
    if not keys[0].is_height:
        if thickness is None:
            raise InputError(
                f"{name}: gives layer numbers but no heights; give --layer-thickness, such as 40um"
            )
        if (values % 1).any():
            raise InputError(
                f"{name}: its layer numbers are not whole; if they are heights, give --column z=NAME"
            )
        return {key: int(key.value - values[0]) for key in keys}, thickness, values[0] * thickness
    places = np.r_[
        0, np.round(np.diff(values) / np.quantile(np.diff(values), 0.25, method="lower")).cumsum()
    ].astype(int)
    step = np.ptp(values) / places[-1]
    if len(set(places)) < len(places) or np.abs(values - values[0] - step * places).max() > 0.25 * step:
        raise InputError(
            f"{name}: its heights are not evenly spaced layers; use a layer column and --layer-thickness"
        )
    return dict(zip(keys, places.tolist(), strict=True)), step, values[0]
