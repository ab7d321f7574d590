"""How far each defect lies beneath the part's surface."""

from dataclasses import replace
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, corner, grown
from flawlight.arrays.kernels.nearest import box_trees, pair_gaps
from flawlight.arrays.morphology import near, places_of
from flawlight.tiles.store import Arrays, Store
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.scan.scan import Scan

_GROUPED = 128  # voxels
_Z_ORDER = np.array(
    [int(f"{place:b}", 8) for place in range(256)]
)  # each bit of a place, moved to every third


def surface_points(scan: Scan) -> Store:
    """Return the part's outermost voxels, those of its channels and designed cavities included."""
    return scan.work.by_tile("surface", partial(_points, scan), scan.shape)


def surface_distances(scan: Scan, boundaries: Boundaries) -> np.ndarray:
    """Return each defect's depth below the uncropped scan's surface, or NaN if none is in view."""
    work, surface, start = scan.work, surface_points(scan.uncropped), corner(scan.roi)
    boundaries = replace(boundaries, points=boundaries.points + start)
    boxes = {index: found["box"] for index in range(len(surface)) if (found := surface[index])}
    distances = np.full(len(boundaries), np.nan)
    if boxes and len(boundaries):
        owners = np.unique(
            boundaries.points[boundaries.starts[:-1]] // _GROUPED, axis=0, return_inverse=True
        )[1].ravel()
        groups = np.split(order := owners.argsort(kind="stable"), np.flatnonzero(np.diff(owners[order])) + 1)
        search = partial(_search, surface, np.array(list(boxes)), np.array(list(boxes.values())))
        distances[order] = np.concatenate(work.map(search, [boundaries.chosen(group) for group in groups]))
    return distances


def _points(scan: Scan, box: Box) -> Arrays:
    outer, inner = grown(box, 1, scan.shape)
    if not scan.part.may_hold(outer):
        return {}
    part = scan[outer].part
    rim = places_of((near(~part, 1) & part)[inner])
    points = (rim[(_Z_ORDER[rim % len(_Z_ORDER)] @ [4, 2, 1]).argsort()] + corner(box)).astype(np.int32, "C")
    return (
        {"points": points, "box": np.array([points.min(axis=0), points.max(axis=0)])} if len(points) else {}
    )


def _search(surface: Store, indices: np.ndarray, boxes: np.ndarray, boundaries: Boundaries) -> np.ndarray:
    """Return the depths. The surface's tiles are taken nearest first, until none can be nearer."""
    points, spacing, best = boundaries.points, boundaries.spacing, np.full(len(boundaries), np.inf)
    steps = np.maximum(boxes[:, 0] - points.max(axis=0), points.min(axis=0) - boxes[:, 1]).clip(0)
    least, pairs = np.linalg.norm(steps * spacing, axis=1), np.outer(np.arange(len(best)), [1, 0])
    for tile in least.argsort():
        if least[tile] >= best.max():
            break
        rim = surface[indices[tile]]["points"]
        best = pair_gaps(boundaries.trees, box_trees(rim, np.array([0, len(rim)])), pairs, spacing, 0, best)
    return best
