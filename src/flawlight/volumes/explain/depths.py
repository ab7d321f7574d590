"""How far each defect lies beneath the part's surface."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from flawlight.arrays.boxes import Box, corner, grown
from flawlight.arrays.morphology import near, places_of
from flawlight.tiles.store import Arrays, Store
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.explain.shape import DIRECTIONS
from flawlight.volumes.scan.scan import Scan

_GROUPED = 128  # voxels
_DEEP = 48  # voxels
_SMALL = 4  # voxels of radius, within which the tips miss the nearest point by under half a voxel


def surface_points(scan: Scan) -> Store:
    """Return the part's outermost voxels, those of its channels and designed cavities included."""
    return scan.work.by_tile("surface", partial(_points, scan), scan.shape)


def surface_distances(scan: Scan, boundaries: Boundaries) -> np.ndarray:
    """Return each defect's depth below the uncropped scan's surface, or NaN if none is in view."""
    work, surface, start = scan.work, surface_points(scan.uncropped), corner(scan.roi)
    boundaries = replace(
        boundaries, points=boundaries.points + start, centres=boundaries.centres + start * scan.spacing
    )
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
    rim = (near(~part, 1) & part)[inner]
    points = (places_of(rim) + corner(box)).astype(np.int32)
    return (
        {"points": points, "box": np.array([points.min(axis=0), points.max(axis=0)])} if len(points) else {}
    )


def _search(surface: Store, indices: np.ndarray, boxes: np.ndarray, boundaries: Boundaries) -> np.ndarray:
    """Return the depths. A small defect is tried at its tips only, and a deep one by its enclosing sphere."""
    step, nearest = (
        boundaries.spacing.min(),
        partial(_nearest, surface, indices, boxes * boundaries.spacing, boundaries.spacing),
    )
    from_centres, small = nearest(boundaries.centres), boundaries.radii < _SMALL * step
    distances, closer = (
        from_centres - boundaries.radii + step / 2,
        np.flatnonzero(~small | (from_centres < _DEEP * step)),
    )
    if tried := [boundaries[k][: len(DIRECTIONS) if small[k] else None] for k in closer.tolist()]:
        found = nearest(np.concatenate(tried) * boundaries.spacing)
        distances[closer] = np.minimum.reduceat(found, np.cumsum([0, *map(len, tried[:-1])]))
    return distances


def _nearest(
    surface: Store, indices: np.ndarray, boxes: np.ndarray, spacing: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Return each place's distance to the surface. Tiles are taken nearest first, until none is nearer."""

    def apart(box: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.maximum(box[..., 0, :] - high, low - box[..., 1, :]).clip(0), axis=-1)

    best, least = np.full(len(places), np.inf), apart(boxes, places.min(axis=0), places.max(axis=0))
    for tile in least.argsort():
        if least[tile] >= best.max():
            break
        if (unsure := apart(boxes[tile], places, places) < best).any():
            tree = KDTree(surface[indices[tile]]["points"] * spacing, leafsize=64, balanced_tree=False)
            best[unsure] = np.minimum(
                best[unsure], tree.query(places[unsure], distance_upper_bound=best[unsure].max())[0]
            )
    return best
