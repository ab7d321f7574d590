"""A result's porosity by height in the build."""

from typing import TYPE_CHECKING

import numpy as np

from flawlight.arrays.morphology import places_of

if TYPE_CHECKING:
    from flawlight.results.result import Result

_LEVELS = 24
_SAMPLES = 80  # along the longest side of a scan, which give the material in a level to a few percent


def porosity_by_height(result: "Result") -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of levels along the build direction, and each level's porosity in percent.

    A void is spread evenly over its own height. With a drawing, the direction and the heights are its own.
    """
    has_frame = result.design and result.design.has_frame
    edges, material, centres, heights = (_levels_of_drawing if has_frame else _levels_of_scan)(result)
    volumes = result.found.voids["volume"].to_numpy()
    below = [volumes @ ((edge - centres) / np.maximum(heights, 1e-9) + 0.5).clip(0, 1) for edge in edges]
    return edges, 100 * np.abs(np.diff(below)) / np.where(material > 0, material, np.inf)


def _levels_of_drawing(result: "Result") -> tuple[np.ndarray, ...]:
    """Return what `_levels_of_scan` does, in the drawing's frame. Several parts are added together."""
    design, scan, voids = result.design, result.scan, result.found.voids
    assert design
    where, (centres, heights) = scan.volume.placement, np.zeros((2, len(voids)))
    axis, outlines = "zyx".index(where.names[result.build_axis]), result.found.boundaries
    bottom, top = design.nominal.mesh.ends[:, axis]
    edges, counts = np.linspace(bottom, top, _LEVELS + 1), np.zeros(_LEVELS)
    step = -(-max(scan.shape) // _SAMPLES)
    parts = (scan.numbers or scan.part)[tuple(slice(0, side, step) for side in scan.shape)]
    # Each sample is moved within its cell, or whole layers of them would fall into one level.
    places = places_of(parts > 0)
    owners, indices = (
        parts[*places.T],
        step * (places + np.random.default_rng(0).uniform(-0.5, 0.5, places.shape)),
    )
    for number, frame in enumerate(design.frames(), 1):
        counts += np.histogram(where.seen_from(frame).position(indices[owners == number])[:, axis], edges)[0]
        rows, to_mesh = np.flatnonzero(voids["part"].fill_null(1) == number), where.seen_from(frame)
        centres[rows] = frame.index(voids.select("z", "y", "x").to_numpy()[rows])[:, axis]
        own = outlines.chosen(voids["id"].to_numpy()[rows] - 1)
        levels = to_mesh.position(own.points)[:, axis]
        low, high = (join.reduceat(levels, own.starts[:-1]) for join in (np.minimum, np.maximum))
        heights[rows] = high - low + np.linalg.norm(to_mesh.steps[:, axis])
    material = counts / max(counts.sum(), 1) * scan.extent.voxels * scan.spacing.prod()
    return design.size * edges, material, design.size * centres, design.size * heights


def _levels_of_scan(result: "Result") -> tuple[np.ndarray, ...]:
    """Return the edges of the levels, the material in each, and the centre and the height of each void."""
    axis, scan = result.build_axis, result.scan.volume
    where, voids = scan.placement, result.found.voids
    cuts = np.unique(np.linspace(0, scan.shape[axis], _LEVELS + 1).astype(int))
    edges = where.along_axes(where.position(np.outer(cuts - 0.5, np.eye(3)[axis])))[:, axis]
    centres = where.along_axes(voids.select("z", "y", "x").to_numpy())[:, axis]
    material = np.add.reduceat(result.scan.extent.profile(axis), cuts[:-1]) * where.spacing.prod()
    return edges, material, centres, voids[f"extent_{where.names[axis]}"].to_numpy()
