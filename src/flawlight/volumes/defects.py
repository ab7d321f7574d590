"""Measure, name and number the defects that were called."""

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.volumes.grid import Box, corner, eroded, grown
from flawlight.volumes.survey import Survey

_MEASURES = {
    "kind": pl.String,
    **dict.fromkeys("xyz", pl.Float64),
    "voxels": pl.Int64,
    **dict.fromkeys(("volume", "equivalent_diameter", "contrast"), pl.Float64),
}


def tabulate(
    scan: Survey, labels: np.ndarray, calls: pl.DataFrame, spacing: np.ndarray
) -> tuple[np.ndarray, pl.DataFrame]:
    """The volume of ids and the table of defects, largest first.

    `calls` has a `label` for each region of `labels` to keep. Its other columns join the table.
    """
    boxes = ndi.find_objects(labels)
    rows = []
    for label in calls["label"]:
        box, _ = grown(boxes[label - 1], 2, labels.shape)
        rows.append(_measure(scan, box, labels[box] == label, spacing))
    table = (
        pl.DataFrame(rows, _MEASURES, orient="row")
        .hstack(calls)
        .sort("voxels", "label", descending=[True, False])
        .with_columns(pl.col(pl.Float64).round_sig_figs(6))
        .select(pl.int_range(1, pl.len() + 1).alias("id"), pl.all())
    )
    ids = np.zeros(len(boxes) + 1, np.uint32)
    ids[table["label"].to_numpy()] = table["id"].to_numpy()
    return ids[labels], table.drop("label")


def _measure(scan: Survey, box: Box, mask: np.ndarray, spacing: np.ndarray) -> tuple:
    points = (np.argwhere(mask) + corner(box)) * spacing
    grey = scan.grey[box] / scan.noise
    around = grey[~mask & eroded(scan.part[box])]
    inside = grey[mask] - np.median(around) if around.size else scan.residual(box)[mask]
    bright = inside.mean() > 0
    volume = len(points) * spacing.prod()
    return (
        "inclusion" if bright else _kind_of_void(points, spacing),
        *points.mean(axis=0)[::-1],
        len(points),
        volume,
        np.cbrt(6 * volume / np.pi),
        round(float(inside.max() if bright else inside.min()), 1),
    )


def _kind_of_void(points: np.ndarray, spacing: np.ndarray) -> str:
    """Judge by the ellipsoid with the same second moments, and by how well the void fills it."""
    centred = points - points.mean(axis=0)
    moments = centred.T @ centred / len(points) + np.diag(spacing**2 / 12)
    short, middle, long = np.sqrt(5 * np.linalg.eigvalsh(moments))
    fill = len(points) * spacing.prod() / (4 / 3 * np.pi * short * middle * long)
    if len(points) < 30 or (long < 1.8 * short and fill > 0.8):
        return "pore"
    return "crack" if long > 4 * short and middle > 2 * short else "lack of fusion"
