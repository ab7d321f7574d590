"""HDF5 and NeXus files."""

from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from flawlight.errors import InputError
from flawlight.io.scans.lazy import slab_depth
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Volume, check_shape, triple

_BESIDE_PROJECTIONS = {"theta", "data_white", "data_dark", "image_key", "rotation_angle"}


def the_one(path: Path, candidates: list[str], asked: str | None) -> str:
    """The name of a container's one volume."""
    if asked and asked.strip("/") not in candidates:
        raise InputError(f"{path}: has no 3D data set {asked!r}; it has: {', '.join(candidates) or 'none'}")
    if not candidates:
        raise InputError(f"{path}: holds no data set with three axes, so there is no volume in it")
    if not asked and len(candidates) > 1:
        raise InputError(
            f"{path}: holds several volumes ({', '.join(candidates[:6])}); choose one with --dataset"
        )
    return asked.strip("/") if asked else candidates[0]


def read_hdf5(path: Path, dataset: str | None) -> Volume:
    import h5py

    file, found = h5py.File(path, "r"), {}

    def note(name: str, item: Any) -> None:
        if (
            isinstance(item, h5py.Dataset)
            and item.dtype.kind in "buif"
            and sum(side > 1 for side in item.shape or ()) == 3
        ):
            found[name] = item

    file.visititems(note)
    if dataset and dataset in file:  # perhaps by another of its links
        note(dataset.strip("/"), file[dataset])
    for name, item in found.items():
        if (
            not dataset
            and not _BESIDE_PROJECTIONS.isdisjoint(item.parent)
            and len({one.parent.name for one in found.values()}) == 1
        ):
            raise InputError(
                f"{path}: {name} holds projections, not a volume; open "
                "the file that was reconstructed from them"
            )
    signals = [
        name
        for name, item in found.items()
        if "signal" in item.attrs or _text(item.parent.attrs.get("signal")) == name.split("/")[-1]
    ]
    name = the_one(path, list(found) if dataset else signals or list(found), dataset)
    item = found[name]
    shape = [side for side in item.shape if side > 1]
    check_shape(path, shape)
    if not item.id.get_storage_size() and not item.is_virtual and not item.external:
        raise InputError(f"{path}: {name} was created but never written; export it again")
    names = [_text(axis) for axis in np.atleast_1d(item.parent.attrs.get("axes", item.attrs.get("axes", [])))]
    names = [part for axis in names for part in axis.replace(",", ":").split(":")]
    order = [names.index(axis) for axis in "zyx"] if sorted(names) == list("xyz") else [0, 1, 2]
    depth = max(slab_depth(shape), item.chunks[-3] if item.chunks else 1)
    chunks = [depth if axis == item.ndim - 3 + order[0] else -1 for axis in range(item.ndim)]
    data = da.from_array(item, chunks, lock=True, name=False).squeeze().transpose(order)
    sources = {"format": f"HDF5, data set {name}", "shape": "the data set", "type": "the data set"}
    if "element_size_um" in item.attrs:
        spacing = triple(np.asarray(item.attrs["element_size_um"])[order] / 1000)
        return Volume(data, spacing, name=str(path), sources=sources | {"voxel size": "element_size_um"})
    axes = [_axis(path, item.parent.get(names[k]), shape[k]) for k in order] if len(names) == 3 else [None]
    if not all(axes):
        return Volume(data, name=str(path), sources=sources)
    steps, starts = np.array(axes).T
    sources |= {"voxel size": "the NeXus axes", "origin": "the NeXus axes"}
    return Volume(data, triple(abs(steps)), None, str(path), triple(starts * (steps > 0).all()), sources)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _axis(path: Path, axis: Any, length: int) -> tuple[float, float] | None:
    """Its step and its first position, in millimetres."""
    factor = (
        axis is not None and axis.shape == (length,) and millimetres_in(_text(axis.attrs.get("units", "")))
    )
    if not factor:
        return None
    places = factor * axis[()].astype(float)
    step = (places[-1] - places[0]) / (length - 1)
    if not np.allclose(np.diff(places), step, rtol=0.05, atol=0):
        raise InputError(f"{path}: the positions in {axis.name} are uneven; resample it onto a regular grid")
    return step, places[0]
