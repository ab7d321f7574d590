"""OME-Zarr images: read versions 0.4 and 0.5, write 0.4, which every viewer opens."""

from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from flawlight.errors import InputError
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Spacing, Volume


def is_zarr(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def read_ome_zarr(path: Path) -> Volume:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return Volume(da.from_zarr(root), name=str(path))
    attributes: dict[str, Any] = root.attrs.asdict()
    images = attributes.get("ome", attributes).get("multiscales")
    if not images:
        raise InputError(f"{path}: is a Zarr group with no OME image in it; name the array inside it")
    image, finest = images[0], images[0]["datasets"][0]
    data = da.from_zarr(root[finest["path"]])
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
    names = [axis["name"].lower() for axis in axes]
    if not {"z", "y", "x"} <= set(names):
        raise InputError(f"{path}: is a 2D image with axes {', '.join(names)}; a scan needs z, y and x")
    order = [names.index(name) for name in "zyx"]
    others = [axis for axis in range(data.ndim) if axis not in order]
    for axis in others:
        if data.shape[axis] > 1:
            raise InputError(
                f"{path}: has {data.shape[axis]} entries on axis {names[axis]}; save one by itself"
            )
    scales = [
        transform["scale"]
        for owner in (finest, image)
        for transform in owner.get("coordinateTransformations", [])
        if transform["type"] == "scale"
    ]
    steps = np.prod([[millimetres_in(axis.get("unit", "")) or 0 for axis in axes], *scales], axis=0)
    z, y, x = (float(f"{steps[axis]:.12g}") for axis in order)
    data = data.transpose(others + order)[(0,) * len(others)]
    return Volume(data, (z, y, x) if scales and z and y and x else None, name=str(path))


def write_ome_zarr(path: Path, data: np.ndarray, spacing: Spacing | None) -> None:
    unit = {"unit": "millimeter"} if spacing else {}
    scale = {"type": "scale", "scale": [float(step) for step in spacing or (1, 1, 1)]}
    image = {
        "version": "0.4",
        "name": path.name.split(".")[0],
        "axes": [{"name": name, "type": "space", **unit} for name in "zyx"],
        "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
    }
    root = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [image]})
    root.create_array(
        "0",
        data=data,
        chunks=tuple(min(side, 128) for side in data.shape),
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
