"""Masks of labelled defects, and which scan each belongs to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.scans.placing import on_grid_of
from flawlight.io.volume import Volume


def load_truth(truth: Volume, scan: Volume, part_voxels: int) -> np.ndarray:
    """Return where a labelled mask marks defects.

    Every value is a defect except 0 and the material's, which is one that fills most of the part. That reads
    0/1 and 0/255 masks, one number for each defect, and "0 air, 1 material, 2 pore, 3 inclusion".

    Args:
        truth: The mask.
        scan: The scan that it labels.
        part_voxels: How many voxels the part has.

    Returns:
        A boolean array of the scan's shape.

    Raises:
        InputError: If the mask does not lie on the scan, holds fractions, or marks most of the part.
    """
    labels = as_mask(truth, scan).read()
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise InputError(f"{truth.name}: holds fractions or NaN, so it is not a mask of labels")
    marked = labels != 0
    if marked.sum() > part_voxels / 2:
        marked &= labels != np.median(labels[marked])
    if marked.sum() > part_voxels / 2:
        raise InputError(f"{truth.name}: marks most of the part as defect; is it the scan and not its mask?")
    return marked


def match_masks(scans: Sequence[Path], truths: Sequence[Path]) -> list[Path | None]:
    """Pair each scan with its mask.

    Args:
        scans: The scans' paths.
        truths: One mask for each scan in order, or one folder of masks that are named like the scans.

    Returns:
        Each scan's mask, or None for a scan that has none in the folder.

    Raises:
        InputError: If they cannot be paired in either way.
    """
    if len(truths) == 1 and truths[0].is_dir():
        named = {_stem(path): path for path in visible(truths[0])}
        matched = [named.get(_stem(scan)) for scan in scans]
        if any(matched):
            if len({_stem(scan) for scan in scans}) < len(scans):
                raise InputError(f"{truths[0]}: two scans share a name; give one --truth for each, in order")
            return matched
    if len(truths) != len(scans):
        raise InputError(
            f"{truths[0]}: cannot match {len(truths)} --truth to {len(scans)} scans; give one for each "
            "scan in order, or one folder of masks named like their scans"
        )
    return list(truths)


def visible(folder: Path) -> list[Path]:
    """Return a folder's entries in order, without hidden ones and those that Windows leaves there."""
    clutter = ("thumbs.db", "desktop.ini")
    return sorted(
        path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in clutter
    )


def _stem(path: Path) -> str:
    return (
        path.stem.lower().removesuffix(".ome")
        if path.is_file() or path.suffix == ".zarr"
        else path.name.lower()
    )


def as_mask(mask: Volume, scan: Volume) -> Volume:
    """Return a mask on the scan's grid, with its values as stored: ImageJ tags masks to show inverted."""
    if mask.black is not None:
        mask = replace(mask, data=mask.black - mask.data, black=None)
    return on_grid_of(scan, mask)
