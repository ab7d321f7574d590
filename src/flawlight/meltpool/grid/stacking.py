"""Gridded layers, stacked into a volume."""

import uuid
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import dask.array as da
import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.omezarr import MARK, create_ome_zarr
from flawlight.io.volume import check_shape, triple
from flawlight.meltpool.grid.keeping import Kept
from flawlight.meltpool.grid.levels import History
from flawlight.meltpool.read.images import LONGEST_SIDE
from flawlight.meltpool.read.naming import Key

_CHUNKS = (8, 256, 256)
_LONGEST_GAP = 100  # missing layers in a row that are believed, however few the build has
_THICKEST = 50.0  # millimetres between layers, which is several times what welding lays down


def stacked(
    layers: Mapping[Key, Kept], size: np.ndarray, thickness: float | None, name: str
) -> tuple[Volume, dict[int, Kept]]:
    """Stack gridded layers into a volume. Only earlier layers affect a layer's values.

    Args:
        layers: The layers by their heights or numbers.
        size: A cell's (y, x) size in millimetres.
        thickness: The step between layers that have only numbers.
        name: The build's name.

    Returns:
        A lazy volume in the machine's coordinates, and the layers by their numbers in it.

    Raises:
        InputError: If there are fewer than 2 layers, no signal, too many cells, or no even step.
    """
    keys = sorted(layers, key=lambda key: key.value)
    found = {key: layers[key] for key in keys if not layers[key].is_empty}
    if len(keys) < 2:
        raise InputError(
            f"{name}: holds {len(keys)} layer{'s' * (not keys)}, and a volume needs at least 2; "
            "give the whole folder, or check --unit and the z column"
        )
    if all(layer.constant == 0 for layer in found.values()):
        raise InputError(
            f"{name}: its signal is zero throughout, or its laser is never on; "
            "check the sensor, or choose another column with --column signal=NAME or --column on=NAME"
        )
    places, step, base = layer_places(keys, thickness, name)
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

    depth = int(np.clip((1 << 26) // sides.prod(), 1, _CHUNKS[0]))

    def read(block_id: tuple[int, ...]) -> np.ndarray:
        start = block_id[0] * depth
        stop = min(start + depth, shape[0])
        slab = np.full((stop - start, *shape[1:]), np.nan, np.float32)
        for place in filter(planes.__contains__, range(start, stop)):
            (layer, gains), (y, x) = planes[place], planes[place][0].corner - low
            slab[place - start, y : y + layer.shape[0], x : x + layer.shape[1]] = layer.ratio(gains)
        return slab

    chunks = da.core.normalize_chunks((depth, -1, -1), shape)
    data = da.map_blocks(read, chunks=chunks, meta=np.empty((0, 0, 0), np.float32), name=uuid.uuid4().hex)
    first = keys[0].number
    if first is None:
        first = round(base / step) if keys[0].is_height else int(keys[0].value)
    volume = Volume(
        data, triple([step, *size]), data == data, name, triple([base, *(low * size)], 10), first_layer=first
    )
    return volume, {first + places[key]: layers[key] for key in keys}


def write_build(path: Path, volume: Volume, warnings: list[str]) -> None:
    """Write a build as OME-Zarr. A cell with no sample is NaN, and 0 in the label image `valid`.

    Args:
        path: The folder to write.
        volume: From `stacked`.
        warnings: What gridding left out or could not judge, to be kept for the report.
    """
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

    def write(slab: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
        span = slice(block_id[0] * depth, block_id[0] * depth + len(slab))
        values[span], valid[span] = slab, (slab == slab).view(np.uint8)
        return np.zeros((1, 1, 1), bool)

    # One pass over the graph: asking for each slab by itself would walk the whole graph each time.
    written = volume.data.map_blocks(
        write, chunks=(1, 1, 1), meta=np.empty((0, 0, 0), bool), name=uuid.uuid4().hex
    )
    written.compute(scheduler="threads", num_workers=2)


def layer_places(keys: list[Key], thickness: float | None, name: str) -> tuple[dict[Key, int], float, float]:
    """Find which slice of the volume each layer is.

    Args:
        keys: The layers' heights or numbers, in order.
        thickness: The step between layers that have only numbers.
        name: The build's name, for a message.

    Returns:
        Each layer's slice, the step between slices, and the first one's height.

    Raises:
        InputError: If a layer is a stray, the heights are uneven, or a thickness is needed and not given.
    """
    values = np.array([key.value for key in keys], float)
    gaps = np.diff(values)
    if keys[0].is_height:
        gaps = np.round(gaps / np.quantile(gaps, 0.25, method="lower"))
    _check_gaps(keys, gaps, name)
    places = np.r_[0, gaps.cumsum()].astype(int)
    slices = dict(zip(keys, places.tolist(), strict=True))
    if not keys[0].is_height:
        if thickness is None:
            raise InputError(
                f"{name}: gives layer numbers but no heights; give --layer-thickness, such as 40um"
            )
        if (values % 1).any():
            raise InputError(
                f"{name}: its layer numbers are not whole; if they are heights, give --column z=NAME"
            )
        return slices, thickness, values[0] * thickness
    step = np.ptp(values) / places[-1]
    if not gaps.all() or np.abs(values - values[0] - step * places).max() > 0.25 * step:
        raise InputError(
            f"{name}: its heights are not evenly spaced layers; use a layer column and --layer-thickness"
        )
    if step > _THICKEST:
        raise InputError(
            f"{keys[1].place or name}: its height is {step:g} mm above the layer below; "
            "check that height and --unit"
        )
    return slices, step, values[0]


def _check_gaps(keys: list[Key], gaps: np.ndarray, name: str) -> None:
    """Refuse a layer that lies further from the others than there are layers. `gaps` is in layers."""
    widest = int(gaps.argmax())
    if gaps[widest] > max(_LONGEST_GAP, len(keys)):
        below, above = keys[widest : widest + 2]
        stray, nearest = (above, below) if 2 * (widest + 1) >= len(keys) else (below, above)
        word = "height {:g} mm" if stray.is_height else "layer {:.12g}"
        raise InputError(
            f"{stray.place or name}: {word.format(stray.value)} is {gaps[widest]:,.12g} layers away from "
            f"{word.format(nearest.value)}, with none between; correct it or remove it"
        )
