"""The meshes of the 3D view, in the indices of the uncropped scan's voxels."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.arrays.boxes import corner
from flawlight.arrays.surfaces import surface_net
from flawlight.report.pictures import KINDS
from flawlight.report.shape import deviation_colours
from flawlight.results.inspection import Inspection
from flawlight.tiles.store import Arrays

_SAMPLES = 128  # along the longest side of a part or a defect
_MOST_SHAPES = 1000  # a smaller defect is a pixel or two, and is drawn as a ball until it is selected
_MOST_VERTICES = 150_000  # of all the defects together
_SMOOTHING = 1.0  # samples, which takes out the voxels' steps
_MARGIN = 2  # samples of air around a mask
_THINNEST = 0.1  # of the field in a voxel that smoothing would lose, so that a thin crack stays whole


def part_surface(result: Inspection) -> Arrays:
    """Return the part's `vertices` and `faces`.

    With a nominal shape, there are the `colours` of their deviation and the `end` of that scale too.
    """
    scan = result.scan.uncropped
    if result.comparison and len((skin := result.comparison.skin).mesh.faces):
        colours, end = deviation_colours(skin)
        mesh = _as_arrays(scan.volume.placement.index(skin.mesh.vertices), skin.mesh.faces)
        return mesh | {"colours": colours, "end": np.array([end], np.float32)}
    step = -(-max(scan.shape) // _SAMPLES)
    vertices, faces = _mesh_of(scan.part[tuple(slice(0, side, step) for side in scan.shape)])
    return _as_arrays(step * vertices, faces)


def largest_shapes(result: Inspection) -> Arrays:
    """Return `defect_shapes` for the first rows of the table, which are the largest defects."""
    return defect_shapes(
        result, result.found.rows.filter(pl.col("excuse").is_null())["number"][:_MOST_SHAPES]
    )


def defect_shapes(result: Inspection, numbers: Iterable[int]) -> Arrays:
    """Return some rows of the table as one mesh, with the `numbers` of its vertices."""
    found, start, count = result.found, corner(result.scan.roi), 0
    boxes, labels = found.boxes, found.numbers
    vertices, faces, owners = [np.zeros((0, 3))], [np.zeros((0, 3), int)], [np.zeros(0, np.uint32)]
    for number in numbers:
        low, high = boxes[number - 1].reshape(2, 3)
        step = -(-int((high - low).max()) // _SAMPLES)
        points, corners = _mesh_of(labels[tuple(map(slice, low, high, [step] * 3))] == number)
        vertices.append(step * points + low + start)
        faces.append(corners + count)
        owners.append(np.full(len(points), number, np.uint32))
        if (count := count + len(points)) > _MOST_VERTICES:
            break
    return _as_arrays(np.concatenate(vertices), np.concatenate(faces)) | {"numbers": np.concatenate(owners)}


def marks(result: Inspection) -> Arrays:
    """Return each row's place, its equivalent diameter, and the index of its kind or -1 if it is uncalled."""
    table = result.found.table
    kind = pl.col("kind").replace_strict(list(KINDS), range(len(KINDS)), return_dtype=pl.Int32)
    others = table.select("equivalent_diameter", pl.when("called").then(kind).otherwise(-1))
    places = result.scan.uncropped.volume.placement.index(table.select("z", "y", "x").to_numpy())
    return {"marks": np.c_[places, others.to_numpy()].astype(np.float32)}


def _mesh_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a smooth, closed surface that has just the mask's voxels inside it."""
    mask = np.pad(mask, _MARGIN)
    field = ndi.gaussian_filter(mask.astype(np.float32), _SMOOTHING, radius=_MARGIN) - 0.5
    net = surface_net(np.where(mask, np.maximum(field, _THINNEST), np.minimum(field, -_THINNEST)))
    return net.points - _MARGIN, net.triangles(np.ones(len(net), bool))


def _as_arrays(vertices: np.ndarray, faces: np.ndarray) -> Arrays:
    return {"vertices": vertices.astype(np.float32), "faces": faces.astype(np.uint32)}
