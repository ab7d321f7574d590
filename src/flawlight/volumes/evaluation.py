"""Score a saved inspection against a labelled mask."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.failures import reading
from flawlight.stats.matching import score_defects
from flawlight.volumes.findings import FORMAT_VERSION


def truth_mask(truth: Volume, shape: tuple[int, ...], part_voxels: int) -> np.ndarray:
    """The defects in a mask: every value but 0 and the material's, which is one that fills most of the part.

    That reads 0/1 and 0/255 masks, one number for each defect, and "0 air, 1 material, 2 pore, 3 inclusion".
    """
    if truth.shape != shape:
        raise InputError(f"{truth.name}: has shape {truth.shape}, but the scan has {shape}")
    labels = truth.read()
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise InputError(f"{truth.name}: holds fractions or NaN, so it is not a mask of labels")
    marked = labels != 0
    if marked.sum() > part_voxels / 2:
        marked &= labels != np.median(labels[marked])
    if marked.sum() > part_voxels / 2:
        raise InputError(f"{truth.name}: marks most of the part as defect; is it the scan and not its mask?")
    return marked


def evaluate(folder: Path, truth: Volume, min_voxels: int) -> dict[str, Any]:
    path = folder / "summary.json"
    if not path.is_file():
        raise InputError(f"{folder}: holds no finished inspection (summary.json is missing)")
    with reading(path, "the summary"):
        summary = json.loads(path.read_bytes())
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: was written by a newer Flawlight; upgrade Flawlight")
        shape, part_voxels = tuple(summary["shape"]), summary["part_voxels"]
    mask = truth_mask(truth, shape, part_voxels)
    called = open_volume(folder / "labels.ome.zarr").read() > 0
    return {"defects": {**asdict(score_defects(called, mask, min_voxels)), "min_voxels": min_voxels}}
