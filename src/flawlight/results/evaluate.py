"""Score an inspection against a labelled mask."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.blocks import block_counts
from flawlight.arrays.boxes import Box, corner, whole
from flawlight.io import Volume, open_volume
from flawlight.io.failures import expecting
from flawlight.io.placement import Placement
from flawlight.io.scans.cropping import cropped
from flawlight.io.scans.masks import as_mask, load_truth
from flawlight.io.volume import UPRIGHT, triple
from flawlight.results.folder import TABLE, in_revision, read_summary
from flawlight.stats.matching import real_calls, score_defects
from flawlight.stats.metrics import balanced_calibration_error, block_metrics, calibration_error


def evaluate(folder: Path, truth: Volume, min_voxels: int) -> dict[str, Any]:
    """Score the detector's calls in a saved inspection against labels.

    Args:
        folder: The result's folder.
        truth: A mask of the scan's real defects.
        min_voxels: The size from which a labelled defect must be found.

    Returns:
        The figures for single defects under `defects`, and those for blocks under `blocks`.

    Raises:
        InputError: If the folder holds no inspection, or the mask does not lie on its scan.
    """
    summary = read_summary(folder)
    first = in_revision(1, TABLE) if summary.get("revision", 1) > 1 else TABLE  # the detector's own calls
    with expecting(folder, "the inspection"):
        (entire, box), part_voxels = _grid(summary), summary["part_voxels"]
        prevalence = summary["calibration"]["block_prevalence"]
        blocks = np.load(folder / "block_probability.npy")
        table = pl.read_csv(folder / first, schema_overrides={"id": pl.Int64, "probability": pl.Float64})
        ids, probability = table["id"].to_numpy(), table["probability"].to_numpy()
    scan = cropped(entire, box)
    if truth.shape != scan.shape:
        truth = cropped(as_mask(truth, entire), box)
    mask = load_truth(truth, scan, part_voxels)
    labels, sizes = open_volume(folder / "labels.ome.zarr").read(), block_counts(mask)
    return {
        "defects": {
            **asdict(score_defects(labels > 0, mask, min_voxels)),
            "min_voxels": min_voxels,
            "ece": calibration_error(probability, real_calls(ids, labels, mask)),
        },
        "blocks": {
            **block_metrics(blocks, sizes),
            "ece_balanced": balanced_calibration_error(blocks[blocks > 0], sizes[blocks > 0] > 0, prevalence),
        },
    }


def _grid(summary: dict[str, Any]) -> tuple[Volume, Box]:
    """Return an empty volume that lies where the whole scan does, and the box of it that was inspected."""
    shape, header = summary.get("scan_shape", summary["shape"]), summary.get("scan_header")
    roi = summary["roi"] if "scan_shape" in summary else None
    box = tuple(slice(*span) for span in roi) if roi else whole(shape)
    volume = Volume(
        np.broadcast_to(False, shape),
        summary["spacing"] and tuple(summary["spacing"]),
        name=summary["scan"],
        origin=summary.get("origin", (0, 0, 0)),
        direction=tuple(map(tuple, summary.get("direction", UPRIGHT))),  # type: ignore[arg-type]
        header=header and Placement.from_json(header),
    )
    return replace(volume, origin=triple(volume.placement.position(-corner(box)).round(9), 12)), box
