"""Score an inspection against a labelled mask."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.blocks import block_counts
from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.failures import reading
from flawlight.io.scans.masks import load_truth
from flawlight.stats.matching import real_calls, score_defects
from flawlight.stats.metrics import balanced_calibration_error, block_metrics, calibration_error
from flawlight.volumes.result import FORMAT_VERSION


def evaluate(folder: Path, truth: Volume, min_voxels: int) -> dict[str, Any]:
    """Return the figures for a saved inspection, under `defects` and `blocks`."""
    if not (folder / "summary.json").is_file():
        raise InputError(f"{folder}: holds no finished inspection (summary.json is missing)")
    with reading(folder, "the inspection"):
        summary = json.loads((folder / "summary.json").read_bytes())
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: was written by a newer Flawlight; upgrade Flawlight")
        shape, part_voxels = tuple(summary["shape"]), summary["part_voxels"]
        prevalence = summary["calibration"]["block_prevalence"]
        blocks = np.load(folder / "block_probability.npy")
        table = pl.read_csv(
            folder / "defects.csv", schema_overrides={"id": pl.Int64, "probability": pl.Float64}
        )
        ids, probability = table["id"].to_numpy(), table["probability"].to_numpy()
    mask = load_truth(truth, shape, part_voxels)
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
