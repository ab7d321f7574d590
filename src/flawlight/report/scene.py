"""What the page's 3D views show, packed small."""

import base64
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from flawlight.report.charts import DRAWN
from flawlight.report.pictures import KINDS
from flawlight.report.shape import COLOURS, Shape, vertex_normals
from flawlight.report.views import views_of

if TYPE_CHECKING:
    from flawlight.results.inspection import Inspection
    from flawlight.volumes.expected.skin import Skin

_STEPS = 2000  # whole numbers along the scan's diagonal, which is finer than any screen shows it
_DOTS = 9000
_VERTICES = 12_000  # about 100 kB, and few enough to turn smoothly with no graphics card
_SHADES = 33  # of the colour scale


def scene(result: "Inspection", numbered: list[int], shape: Shape | None) -> dict[str, Any]:
    """Return the data of `scene.js`. Places are (x, y, z) in whole `_STEPS` from the scan's middle."""
    volume, defects = result.scan.volume, result.defects
    where, top = volume.placement, views_of(volume)[0]
    order = [top.right, top.up, top.along]
    sides = (where.spacing * volume.shape)[order]
    middle, scale = where.position(np.subtract(volume.shape, 1) / 2), _STEPS / np.linalg.norm(sides)

    def placed(positions: Any) -> np.ndarray:
        return (where.along_axes(np.reshape(positions, (-1, 3)) - middle)[:, order] * scale).round()

    kinds = defects["kind"].replace_strict(list(KINDS), range(len(KINDS)), return_dtype=pl.Int32)
    rows = np.c_[
        placed(defects.select("z", "y", "x").to_numpy()),
        defects["equivalent_diameter"] * scale,
        kinds,
        defects["id"],
    ]
    data = {
        "sides": (sides * scale).round().clip(1).tolist(),
        "axes": [top.name(axis) for axis in order],
        "kinds": list(KINDS.values()),
        "numbered": numbered,
        "drawn": DRAWN,
        "whole": not result.scan.extent.cut_faces.any(),
        "dots": _packed(placed(where.position(_surface_dots(result)))),
        "defects": _packed(rows),
    }
    if shape:
        vertices, shades, faces = _thinned(shape.skin, shape.end)
        data["surface"] = {
            "vertices": _packed(np.c_[placed(vertices), shades]),
            "faces": _packed(faces),
            "colours": COLOURS(np.linspace(0, 1, _SHADES), bytes=True)[:, :3].tolist(),
            "labels": [[*placed(place)[0].tolist(), text] for place, text in shape.labels],
        }
    return data


def _surface_dots(result: "Inspection") -> np.ndarray:
    store, rng = result.surface, np.random.default_rng(0)
    counts = [len(store[index].get("points", ())) for index in range(len(store))]
    share = _DOTS / max(sum(counts), 1)
    points = [
        store[index]["points"][rng.random(count) < share] for index, count in enumerate(counts) if count
    ]
    return np.concatenate([np.zeros((0, 3)), *points])


def _thinned(skin: "Skin", end: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a coarser surface: its vertices, each one's place on the colour scale, and its faces.

    The points in a cube are merged if they face the same way, which keeps both faces of a thin wall. A
    deviation beyond the scale's end gives its colour to the whole vertex, so that no fault is averaged away.
    """
    mesh, normals = skin.mesh, vertex_normals(skin.mesh)
    axes = np.abs(normals).argmax(axis=1)
    facings = 2 * axes + (normals[np.arange(len(axes)), axes] > 0)
    # A cube holds about two vertices, since the surface seldom runs straight through it.
    cubes = ((mesh.vertices - mesh.ends[0]) / np.sqrt(2 * mesh.areas.sum() / _VERTICES)).astype(np.int64)
    keys = np.ravel_multi_index((*cubes.T, facings), (*cubes.max(axis=0) + 1, 6))
    _, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.transpose([np.bincount(owners, one) / counts for one in (*mesh.vertices.T, skin.deviation)])
    is_beyond = np.abs(skin.deviation) > end
    means[owners[is_beyond], 3] = skin.deviation[is_beyond]
    faces = owners[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    shades = ((means[:, 3] / end).clip(-1, 1) + 1) / 2 * (_SHADES - 1)
    # The page takes (x, y, z), in which the corners run the other way round.
    return means[:, :3], shades.round(), faces[faces.min(axis=1).argsort(kind="stable"), ::-1]


def _packed(table: np.ndarray) -> dict[str, Any]:
    """Return a table of whole numbers as text: the steps down each column, byte by byte, and deflated."""
    steps = np.diff(table.round(), axis=0, prepend=0).T.ravel().astype(np.int64)
    folded = ((steps << 1) ^ (steps >> 63)).astype("<u4")  # small steps of either sign have empty high bytes
    packed = zlib.compress(folded.view(np.uint8).reshape(-1, 4).T.tobytes())
    return {"columns": table.shape[1], "packed": base64.b64encode(packed).decode()}
