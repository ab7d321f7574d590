"""What the 3D viewer shows, in the workbench and in the report alike.

Its places are distances from the middle of the uncropped scan, along the axes that are named x, y and z.
"""

import base64
import zlib
from collections.abc import Iterable
from typing import Any

import igl
import numpy as np
import polars as pl
import safetensors.numpy
from PIL.ImageColor import getrgb
from scipy import ndimage as ndi

from flawlight.arrays.boxes import corner
from flawlight.arrays.surfaces import surface_net
from flawlight.io.meshes.mesh import Mesh
from flawlight.report.blocks import as_data
from flawlight.report.pictures import KINDS
from flawlight.report.shape import deviation_bar
from flawlight.report.views import views_of
from flawlight.results.result import Result
from flawlight.results.shape import deviation_colours, scale_end
from flawlight.tiles.store import Arrays
from flawlight.wording import Numbers

_SAMPLES = 128  # along the longest side of a part or a defect
_MOST_SHAPES = 1000  # a smaller defect is a pixel or two, and is drawn as a ball until it is selected
_MOST_VERTICES = 150_000  # of all the defects together
_IN_A_REPORT = 12_000  # vertices of the part, and as many of the defects: each comes to about 100 kB
_SMOOTHING = 1.0  # samples, which takes out the voxels' steps
_MARGIN = 2  # samples of air around a mask
_THINNEST = 0.1  # of the field in a voxel that smoothing would lose, so that a thin crack stays whole


def viewer_settings(result: Result) -> dict[str, Any]:
    """Return the names of the viewer's `axes`, and the colour `bar` of the deviation if there is one."""
    top, numbers = views_of(result.scan.volume)[0], Numbers.for_voxels(result.scan.volume.spacing)
    is_compared = result.comparison and len(result.comparison.skin.deviation)
    bar = result.comparison and is_compared and as_data(deviation_bar(result.comparison.skin, numbers))
    return {"axes": [top.name(axis) for axis in (top.right, top.up, top.along)], "bar": bar or None}


def packed_scene(result: Result, numbers: list[int]) -> dict[str, Any]:
    """Return all that a report's viewer needs, with the shapes of the rows that have these `numbers`."""
    volume = result.scan.volume
    ends = _placed(result, volume.placement.position(np.array([(0, 0, 0), volume.shape]) - 0.5))
    parts = {
        "part": part_surface(result, _IN_A_REPORT),
        "shapes": defect_shapes(result, numbers, _IN_A_REPORT),
        "marks": marks(result),
    }
    packed = {name: _packed(arrays) for name, arrays in parts.items()}
    return viewer_settings(result) | packed | {"ends": np.sort(ends, axis=0).tolist()}


def _packed(arrays: Arrays) -> str:
    """Deflate every fourth byte together, since those of like numbers are alike."""
    content = safetensors.numpy.save({name: np.ascontiguousarray(one) for name, one in arrays.items()})
    return base64.b64encode(
        zlib.compress(np.frombuffer(content, np.uint8).reshape(-1, 4).T.tobytes())
    ).decode()


def part_surface(result: Result, most: int | None = None) -> Arrays:
    """Return the part's `vertices`, of which there are about the `most`, its `faces`, and any `colours`."""
    scan, skin = result.scan.uncropped, result.comparison and result.comparison.skin
    if skin and len(skin.deviation):
        mesh, deviation, end = skin.mesh, skin.deviation, scale_end(skin)
    else:
        step = -(-max(scan.shape) // (_SAMPLES // 2 if most else _SAMPLES))
        vertices, faces = _mesh_of(scan.part[tuple(slice(0, side, step) for side in scan.shape)])
        mesh, deviation, end = _in_table(result, step * vertices, faces), np.zeros(len(vertices)), 0
    if most and len(mesh.vertices) > most:
        mesh, deviation = _thinned(mesh, deviation, end, most)
    return _as_arrays(result, mesh) | ({"colours": deviation_colours(deviation, end)} if end else {})


def largest_shapes(result: Result) -> Arrays:
    """Return `defect_shapes` for the first rows of the table, which are the largest defects."""
    return defect_shapes(
        result, result.found.rows.filter(pl.col("excuse").is_null())["number"][:_MOST_SHAPES]
    )


def defect_shapes(result: Result, numbers: Iterable[int], most: int = _MOST_VERTICES) -> Arrays:
    """Return some rows of the table as one mesh of about the `most` vertices, each with its row's number."""
    found, start, count = result.found, corner(result.scan.roi), 0
    boxes, labels, samples = found.boxes, found.numbers, min(_SAMPLES, int(most**0.5) // 3)
    vertices, faces, owners = [np.zeros((0, 3))], [np.zeros((0, 3), int)], [np.zeros(0, np.uint32)]
    for number in numbers:
        low, high = boxes[number - 1].reshape(2, 3)
        step = -(-int((high - low).max()) // samples)
        points, corners = _mesh_of(labels[tuple(map(slice, low, high, [step] * 3))] == number)
        vertices.append(step * points + low + start)
        faces.append(corners + count)
        owners.append(np.full(len(points), number, np.uint32))
        if (count := count + len(points)) > most:
            break
    mesh = _in_table(result, np.concatenate(vertices), np.concatenate(faces))
    return _as_arrays(result, mesh) | {"numbers": np.concatenate(owners)}


def marks(result: Result) -> Arrays:
    """Return each row's place, equivalent diameter, deviation and colour. An uncalled one's is clear."""
    table = result.found.table
    palette = np.array([(*getrgb(colour), 255) for colour, _ in KINDS.values()], np.uint8)
    kinds = table["kind"].replace_strict(list(KINDS), range(len(KINDS)), return_dtype=pl.Int32).to_numpy()
    return {
        "places": _placed(result, table.select("z", "y", "x").to_numpy()),
        "diameters": table["equivalent_diameter"].to_numpy().astype(np.float32),
        "deviations": table["deviation"].fill_null(0).to_numpy().astype(np.float32),
        "colours": palette[kinds] * table["called"].to_numpy()[:, None],
    }


def _mesh_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a smooth, closed surface that has just the mask's voxels inside it."""
    mask = np.pad(mask, _MARGIN)
    field = ndi.gaussian_filter(mask.astype(np.float32), _SMOOTHING, radius=_MARGIN) - 0.5
    net = surface_net(np.where(mask, np.maximum(field, _THINNEST), np.minimum(field, -_THINNEST)))
    return net.points - _MARGIN, net.triangles(np.ones(len(net), bool))


def _thinned(mesh: Mesh, deviation: np.ndarray, end: float, most: int) -> tuple[Mesh, np.ndarray]:
    """Return a coarser surface, and its deviation.

    The points in a cube are merged if they face the same way, which keeps both faces of a thin wall. A
    deviation beyond the scale's `end` is given to the whole vertex, so that no fault is averaged away.
    """
    normals = igl.per_vertex_normals(mesh.vertices, mesh.faces)
    axes = np.nan_to_num(np.abs(normals)).argmax(axis=1)
    facings = 2 * axes + (normals[np.arange(len(axes)), axes] > 0)
    # A cube holds about two vertices, since the surface seldom runs straight through it.
    cubes = ((mesh.vertices - mesh.ends[0]) / np.sqrt(2 * mesh.areas.sum() / most)).astype(np.int64)
    keys = np.ravel_multi_index((*cubes.T, facings), (*cubes.max(axis=0) + 1, 6))
    _, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.transpose([np.bincount(owners, one) / counts for one in (*mesh.vertices.T, deviation)])
    means[owners[np.abs(deviation) > end], 3] = deviation[np.abs(deviation) > end]
    faces = owners[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    return Mesh.of(means[:, :3], faces[faces.min(axis=1).argsort(kind="stable")]), means[:, 3]


def _in_table(result: Result, indices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Return a mesh of the uncropped scan's voxels in the table's coordinates, still facing outwards."""
    where = result.scan.uncropped.volume.placement
    return Mesh.of(where.position(indices), faces[:, :: int(np.sign(np.linalg.det(where.steps)))])


def _placed(result: Result, positions: np.ndarray) -> np.ndarray:
    """Return the table's positions as the viewer's places. They are rounded, which makes them pack well."""
    volume = result.scan.uncropped.volume
    where, top = volume.placement, views_of(volume)[0]
    places = where.along_axes(positions - where.position(np.subtract(volume.shape, 1) / 2))
    step = 2 ** np.floor(np.log2(where.spacing.min() / 8))
    return (np.rint(places[:, [top.right, top.up, top.along]] / step) * step).astype(np.float32)


def _as_arrays(result: Result, mesh: Mesh) -> Arrays:
    top = views_of(result.scan.volume)[0]
    turn = result.scan.volume.placement.along_axes(np.eye(3))[:, [top.right, top.up, top.along]]
    faces = mesh.faces[:, :: int(np.sign(np.linalg.det(turn)))]
    return {"vertices": _placed(result, mesh.vertices), "faces": faces.astype(np.uint32)}
