"""Measure, name and number the defects that were called."""

from functools import partial

import numpy as np
import polars as pl

from flawlight.io import Volume
from flawlight.tiles.grid import corner, eroded
from flawlight.tiles.regions import Painter, Regions
from flawlight.tiles.visiting import Visit, visit
from flawlight.tiles.work import Work
from flawlight.volumes.survey import Scan

KINDS = ("pore", "lack of fusion", "crack", "inclusion")


def tabulate(
    work: Work, scan: Scan, regions: Regions, calls: pl.DataFrame, volume: Volume
) -> tuple[Painter, pl.DataFrame]:
    """The volume of ids and the table of defects, largest first.

    `calls` has the `row` of each region to keep. Its other columns join the table.
    """
    spacing, rows = np.array(volume.spacing or (1, 1, 1), float), calls["row"].to_numpy()
    found = visit(work, "measures", regions, rows, 2, scan, partial(_measure, spacing), 5)
    size = regions.sizes[rows] * spacing.prod()
    z, y, x = (found[:, 1:4] + volume.origin).T
    columns = {
        "kind": pl.Series(np.array(KINDS)[found[:, 0].astype(int)], dtype=pl.String),
        "x": x,
        "y": y,
        "z": z,
        "voxels": regions.sizes[rows],
    }
    columns |= {"volume": size, "equivalent_diameter": np.cbrt(6 * size / np.pi), "contrast": found[:, 4]}
    table = (
        pl.DataFrame(columns)
        .hstack(calls)
        .sort("voxels", "row", descending=[True, False])
        .with_columns(pl.col(pl.Float64).round_sig_figs(6))
        .select(pl.int_range(1, pl.len() + 1).alias("id"), pl.all())
    )
    ids = np.zeros(len(regions), np.uint32)
    ids[table["row"].to_numpy()] = table["id"].to_numpy()
    return regions.painted(ids), table.drop("row")


def _measure(spacing: np.ndarray, defect: Visit) -> list[float]:
    mask, scan = defect.mask, defect.surroundings
    points = (np.argwhere(mask) * defect.step + corner(defect.box)) * spacing
    grey = scan.grey / scan.noise
    around = grey[~mask & eroded(scan.part)]
    inside = grey[mask] - np.median(around) if around.size else scan.residual()[mask]
    bright = inside.mean() > 0
    kind = "inclusion" if bright else _kind_of_void(points, spacing * defect.step)
    return [
        KINDS.index(kind),
        *points.mean(axis=0),
        round(float(inside.max() if bright else inside.min()), 1),
    ]


def _kind_of_void(points: np.ndarray, spacing: np.ndarray) -> str:
    """Judge by the ellipsoid with the same second moments, and by how well the void fills it."""
    centred = points - points.mean(axis=0)
    moments = centred.T @ centred / len(points) + np.diag(spacing**2 / 12)
    short, middle, long = np.sqrt(5 * np.linalg.eigvalsh(moments))
    fill = len(points) * spacing.prod() / (4 / 3 * np.pi * short * middle * long)
    if len(points) < 30 or (long < 1.8 * short and fill > 0.8):
        return "pore"
    return "crack" if long > 4 * short and middle > 2 * short else "lack of fusion"
