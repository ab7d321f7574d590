"""HDF5 and NeXus files."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.confinement import allowed
from flawlight.io.failures import expecting
from flawlight.io.placement import Placement
from flawlight.io.scans.lazy import Handle, by_planes
from flawlight.io.scans.placing import placed
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Volume, slab_depth, triple

_BESIDE_PROJECTIONS = {"theta", "data_white", "data_dark", "image_key", "rotation_angle"}
_DEEPEST = 32  # groups within groups


def the_one(path: Path, candidates: list[str], asked: str | None) -> str:
    """Return the name of the data set to read from an HDF5 or Zarr container.

    Args:
        path: The container, for a message.
        candidates: The names of its three-dimensional data sets.
        asked: The name that the user gave, if any.

    Raises:
        InputError: If that name is not among them, or none was given and there is not exactly one.
    """
    if asked and asked.strip("/") not in candidates:
        raise InputError(f"{path}: has no 3D data set {asked!r}; it has: {', '.join(candidates) or 'none'}")
    if not candidates:
        raise InputError(f"{path}: holds no data set with three axes, so there is no volume in it")
    if not asked and len(candidates) > 1:
        raise InputError(
            f"{path}: holds several volumes ({', '.join(candidates[:6])}); choose one with --dataset"
        )
    return asked.strip("/") if asked else candidates[0]


@dataclass(frozen=True)
class _Link:
    """One way to a data set. The group that holds the link describes it, wherever its voxels are."""

    name: str
    group: Any
    item: Any
    """None if the link leads nowhere."""

    @property
    def is_volume(self) -> bool:
        shape = getattr(self.item, "shape", None) or ()
        return sum(side > 1 for side in shape) == 3 and self.item.dtype.kind in "buif"

    @property
    def is_signal(self) -> bool:
        is_named = _text(self.group.attrs.get("signal")) == self.name.split("/")[-1]
        return is_named or (self.item is not None and "signal" in self.item.attrs)


def read_hdf5(path: Path, dataset: str | None) -> Volume:
    """Open a volume in an HDF5 or NeXus file.

    Args:
        path: The file.
        dataset: The data set to read, or None to take the file's only volume.

    Raises:
        InputError: If the file holds no volume, several, or only projections.
    """
    import h5py

    with h5py.File(path, "r") as file:
        link = _chosen(path, file, dataset)
        name, item = link.name, link.item
        holder = allowed(Path(item.file.filename))
        for piece in item.virtual_sources() if item.is_virtual else ():
            allowed(holder.parent / piece.file_name)
        for outside, *_ in item.external or ():
            allowed(Path(outside))
        if not item.id.get_storage_size() and not item.is_virtual and not item.external:
            raise InputError(f"{path}: {name} was created but never written; export it again")
        kept = [axis for axis, side in enumerate(item.shape) if side > 1]
        with expecting(path, "the names and sizes of its axes"):
            names = _axis_names(link, kept)
            letters = [one.lower() for one in names]
            order = [letters.index(axis) for axis in "zyx"] if sorted(letters) == list("xyz") else [0, 1, 2]
            shape, along = [item.shape[kept[k]] for k in order], kept[order[0]]
            padding = np.ravel(item.attrs["_FillValue"])[0] if "_FillValue" in item.attrs else None
            pixel = item.attrs.get("element_size_um")
            spacing = None if pixel is None else triple(np.asarray(pixel)[order] / 1000)
            axes = [_axis(path, link.group, names[k], side) for k, side in zip(order, shape, strict=True)]
        dtype, chunk = item.dtype, item.chunks[along] if item.chunks else 1
        index = [slice(None) if side > 1 else 0 for side in item.shape]
    handle = Handle(lambda: h5py.File(path, "r"))

    def read(start: int, stop: int) -> np.ndarray:
        with handle.using() as file:
            return file[name][*index[:along], start:stop, *index[along + 1 :]].transpose(order)

    data = by_planes(path, read, shape, dtype, max(slab_depth(shape), chunk))
    sources = {"format": f"HDF5, data set {name}", "shape": "the data set", "type": "the data set"}
    volume = Volume(data, valid=None if padding is None else data != padding, name=str(path), sources=sources)
    if spacing:
        return replace(volume, spacing=spacing, sources=sources | {"voxel size": "element_size_um"})
    steps, starts = np.transpose(axes)
    return placed(volume, Placement(np.diag(steps), starts, ("mm",) * 3), "the NeXus axes")


def _chosen(path: Path, file: Any, dataset: str | None) -> _Link:
    """Return the link to the file's one volume. Of several links to it, the NeXus signal describes it."""
    links = sorted(_links(file, "", {file}), key=lambda link: not link.is_signal)
    volumes = [link for link in links if link.is_volume]
    if dataset:
        folder, _, _ = (name := dataset.strip("/")).rpartition("/")
        if name in file and (asked := _Link(name, file[folder or "/"], file.get(name))).is_volume:
            return asked
    for link in links:
        if link.item is None and (link.is_signal or not volumes) and not dataset:
            target = getattr(link.group.get(link.name.split("/")[-1], getlink=True), "filename", "a data set")
            raise InputError(
                f"{path}: {link.name} links to {target}, which is missing; copy all the scan's files again"
            )
    distinct = {link.item: link for link in reversed(volumes)}.values()
    if not dataset and len({link.group for link in distinct}) == 1:
        for link in (one for one in volumes if not _BESIDE_PROJECTIONS.isdisjoint(one.group)):
            raise InputError(
                f"{path}: {link.name} holds projections, not a volume; open "
                "the file that was reconstructed from them"
            )
    signals = [] if dataset else [link for link in distinct if link.is_signal]
    named = {link.name: link for link in signals or distinct}
    return named[the_one(path, sorted(named), dataset)]


def _links(group: Any, prefix: str, seen: set[Any]) -> Iterator[_Link]:
    """Yield every link to a data set, following soft and external links to groups once each."""
    for key in group:
        item, name = group.get(key), prefix + _text(key)
        if not hasattr(item, "keys"):
            yield _Link(name, group, item)
        elif item not in seen and prefix.count("/") < _DEEPEST:
            seen.add(item)
            yield from _links(item, f"{name}/", seen)


def _axis_names(link: _Link, kept: list[int]) -> list[str]:
    """Return the three long axes' names, from VIGRA's axistags, NeXus or HDF5's own labels."""
    item = link.item
    tags = json.loads(item.attrs.get("axistags", '{"axes": []}'))["axes"]
    stated = np.atleast_1d(link.group.attrs.get("axes", item.attrs.get("axes", [])))
    listed = [part.strip() for axis in stated for part in re.split("[,:]", _text(axis))]
    spelt = list(listed[0]) if len(listed) == 1 else listed
    for names in ([tag["key"] for tag in tags], spelt, [axis.label for axis in item.dims]):
        if len(names) in (3, item.ndim) and any(names):
            return names if len(names) == 3 else [names[axis] for axis in kept]
    return [""] * 3


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _axis(path: Path, group: Any, name: str, length: int) -> tuple[float, float]:
    """Return a NeXus axis's step and first position in millimetres, or a step of 0 if it has none."""
    axis: Any = group.get(name) if name else None
    has_places = getattr(axis, "shape", None) == (length,)
    if not (factor := has_places and millimetres_in(_text(axis.attrs.get("units", "")))):
        return 0, 0
    places = factor * axis[()].astype(float)
    step = (places[-1] - places[0]) / (length - 1)
    if not np.allclose(np.diff(places), step, rtol=0.05, atol=0):
        raise InputError(f"{path}: the positions in {axis.name} are uneven; resample it onto a regular grid")
    return step, places[0]
