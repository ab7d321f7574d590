"""OME-Zarr images: read versions 0.4 and 0.5, write 0.4, which every viewer opens."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.placement import Placement
from flawlight.io.scans.hdf5 import the_one
from flawlight.io.scans.placing import placed
from flawlight.io.volume import UPRIGHT, Direction, Spacing, Volume, check_shape, triple

VALID = "labels/valid/0"
"""Where an image keeps the mask of its voxels that hold data."""

_AXES = {"depth": "z", "height": "y", "width": "x"}
_BLOSC: Any = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1}

MARK = "flawlight-meltpool"
"""The attribute that marks a gridded build."""

_TURNED = "flawlight-direction"
"""The attribute with the direction of an image whose axes are turned, which OME-Zarr 0.4 cannot state."""


def is_zarr(folder: Path) -> bool:
    """Return whether a folder is a Zarr array or group."""
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def read_ome_zarr(path: Path, dataset: str | None = None) -> Volume:
    """Open a Zarr array, the finest level of an OME-Zarr image, or a gridded build.

    Args:
        path: Its folder.
        dataset: Which image or array to read from a group that holds several.

    Raises:
        InputError: If it does not hold one three-dimensional volume, or is from a newer Flawlight.
    """
    import zarr

    root = zarr.open(path, mode="r")
    sources = {"format": "Zarr", "shape": "the array", "type": "the array"}
    if isinstance(root, zarr.Array):
        return Volume(_lazy(path, root), name=str(path), sources=sources)
    attributes: dict[str, Any] = root.attrs.asdict()
    images = attributes.get("ome", attributes).get("multiscales")
    if not images:
        members = dict(root.members(max_depth=3))
        inner = [name for name, one in members.items() if "multiscales" in one.attrs.get("ome", one.attrs)]  # type: ignore[operator]
        arrays = [name for name, one in members.items() if getattr(one, "ndim", 0) == 3]
        return read_ome_zarr(path / the_one(path, sorted(inner or arrays), dataset))
    with expecting(path, "its OME-Zarr metadata"):
        array, order, header = _finest_level(path, root, images[0])
        header = replace(header, steps=header.steps @ np.reshape(attributes.get(_TURNED, UPRIGHT), (3, 3)))
    others = [axis for axis in range(array.ndim) if axis not in order]
    data = _lazy(path, array).transpose(others + order)[(0,) * len(others)]
    valid = _lazy(path, root[VALID]) != 0 if VALID in root else None
    build = attributes.get(MARK, {})
    if build.get("format_version", 1) > 1:
        raise InputError(f"{path}: was written by a newer Flawlight; upgrade Flawlight")
    volume = Volume(
        data,
        valid=valid,
        name=str(path),
        sources=sources | {"format": "OME-Zarr"},
        first_layer=build.get("first_layer"),
        warnings=tuple(build.get("warnings", ())),
    )
    volume = placed(volume, header, "the finest level's scale and translation", digits=12)
    if volume.spacing or not volume.header:
        return volume
    return replace(volume, origin=triple(header.origin / header.spacing, 12))


def _finest_level(path: Path, root: Any, image: dict[str, Any]) -> tuple[Any, list[int], Placement]:
    """Return an image's largest array, which of its axes are z, y and x, and where it lies."""
    finest = image["datasets"][0]
    array = root[finest["path"]]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
    given = [axis["name"].lower() for axis in axes]
    names = [_AXES.get(name, name) for name in given]
    if not {"z", "y", "x"} <= set(names):
        spatial = [one for one in axes if one.get("type", one["name"]) not in ("time", "channel", "t", "c")]
        cause = "is a 2D image with axes" if len(spatial) < 3 else "does not say which way its axes run:"
        raise InputError(
            f"{path}: {cause} {', '.join(given)}; a scan needs z, y and x, or depth, height and width"
        )
    for name, side in zip(names, array.shape, strict=True):
        if name not in ("z", "y", "x") and side > 1:
            raise InputError(f"{path}: has {side} entries on axis {name}; save just one of them as the scan")
    scale, shift, scaled = np.ones(len(axes)), np.zeros(len(axes)), False
    for transform in (one for owner in (finest, image) for one in owner.get("coordinateTransformations", [])):
        scale, scaled = scale * transform.get("scale", 1), scaled or "scale" in transform
        shift = shift * transform.get("scale", 1) + transform.get("translation", 0)
    order = [names.index(name) for name in "zyx"]
    units = tuple(str(axes[axis].get("unit", "")) if scaled else "" for axis in order)
    return array, order, Placement(np.diag(scale[order]), shift[order], units)


def _lazy(path: Path, array: Any) -> Any:
    import dask.array as da

    if array.ndim > 2:
        check_shape(path, [max(side, 2) for side in array.shape[-3:]])
    return da.from_zarr(array)


def create_ome_zarr(
    path: Path,
    shape: Sequence[int],
    dtype: Any,
    spacing: Spacing | None,
    origin: Spacing,
    chunks: Sequence[int],
    levels: int = 1,
    attributes: dict[str, Any] | None = None,
    labels: Sequence[str] = (),
    direction: Direction = UPRIGHT,
) -> list[Any]:
    """Create an empty OME-Zarr image.

    Args:
        path: The folder to create.
        shape: The (z, y, x) shape of the finest level.
        dtype: The type of its values.
        spacing: The voxel size in millimetres, or None if it is unknown.
        origin: The position of the first voxel's centre.
        chunks: The shape of the finest level's chunks. They halve with each level, so that one writer owns a
            box at every level.
        levels: How many levels to make, each half the size of the last.
        attributes: Further attributes for the image's group.
        labels: The names of the label images that will be put inside it.
        direction: The unit vector along each axis of the array.

    Returns:
        An array for each level, finest first.
    """
    import zarr

    steps, unit = np.array(spacing or (1, 1, 1), float), {"unit": "millimeter"} if spacing else {}
    turn = np.array(direction)
    if np.array_equal(np.abs(turn), UPRIGHT):  # a mirrored axis is a negative scale
        steps, turn = steps * turn.diagonal(), np.eye(3)
    else:
        attributes = {_TURNED: direction} | (attributes or {})
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": (steps * 2**level).tolist()},
                {"type": "translation", "translation": (origin + steps @ turn * (2**level - 1) / 2).tolist()},
            ],
        }
        for level in range(levels)
    ]
    axes = [{"name": name, "type": "space", **unit} for name in "zyx"]
    image = {"version": "0.4", "name": path.name.split(".")[0] or "build", "axes": axes, "datasets": datasets}
    root = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [image]} | (attributes or {}))
    if labels:
        root.create_group("labels", attributes={"labels": list(labels)})
    return [
        root.create_array(
            str(level),
            shape=tuple(-(-side // 2**level) for side in shape),
            dtype=dtype,
            fill_value=0,
            config={"write_empty_chunks": True},  # writers skip them, far more cheaply
            chunks=tuple(-(-min(size, side) // 2**level) for size, side in zip(chunks, shape, strict=True)),
            chunk_key_encoding={"name": "v2", "separator": "/"},
            compressors=_BLOSC,
        )
        for level in range(levels)
    ]
