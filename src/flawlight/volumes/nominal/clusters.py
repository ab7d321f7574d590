"""Join the nets of many tiles into one mesh of bounded size, by merging neighbouring points."""

import math
from collections.abc import Iterable

import numpy as np

from flawlight.arrays.surfaces import Net
from flawlight.io.meshes.mesh import Mesh
from flawlight.tiles.store import Arrays

_SIDE = 1 << 19  # cells along an axis that a key has room for


def step_for(cells: int, most: int) -> int:
    """Return how many cells a side to merge, for a surface of so many `cells` to keep about `most` points."""
    return max(math.ceil(math.sqrt(cells / most)), 1)


def cluster_keys(cells: np.ndarray, slopes: np.ndarray, step: int) -> np.ndarray:
    """Return a number for each cell's cluster. Points that face different ways are kept apart.

    That keeps both faces of a thin wall, and keeps edges sharp.

    Args:
        cells: The (z, y, x) cell of each point of the surface.
        slopes: The direction that the surface faces at each.
        step: The cells along a cluster's side.
    """
    axes = np.abs(slopes).argmax(axis=1)
    facings = 2 * axes + (slopes[np.arange(len(slopes)), axes] > 0)
    return 6 * ((cells // step + _SIDE // 2) @ [_SIDE**2, _SIDE, 1]) + facings


def clustered(net: Net, start: np.ndarray, step: int, chosen: np.ndarray, values: np.ndarray) -> Arrays:
    """Return what a tile adds to the mesh.

    Args:
        net: The tile's net, with a margin.
        start: The index of the net's first voxel in the whole volume.
        step: From `step_for`.
        chosen: Which of the net's cells belong to the tile.
        values: A row for each chosen cell, to be averaged. The first three columns are its place.
    """
    keys = cluster_keys(net.cells + start, net.slopes, step)
    faces = keys[net.triangles(chosen)]
    own, rows = np.unique(keys[chosen], return_inverse=True)
    return {
        "keys": own,
        "sums": np.transpose([np.bincount(rows), *(np.bincount(rows, column) for column in values.T)]),
        "faces": faces[(faces != faces[:, [1, 2, 0]]).all(axis=1)],
    }


def joined_mesh(tiles: Iterable[Arrays]) -> tuple[Mesh, np.ndarray]:
    """Return the mesh of what `clustered` gave for some tiles, and each vertex's other mean values."""
    names = ("keys", "sums", "faces")
    pieces = [[one[name] for name in names] for one in tiles]
    if not any(len(keys) for keys, _, _ in pieces):
        return Mesh.of(np.zeros((0, 3)), np.zeros((0, 3))), np.zeros((0, 4))
    keys, sums, faces = map(np.concatenate, zip(*pieces, strict=True))
    order = keys.argsort(kind="stable")
    keys, firsts = np.unique(keys[order], return_index=True)
    sums, corners = np.add.reduceat(sums[order], firsts), keys.searchsorted(faces).clip(0, len(keys) - 1)
    means = sums[:, 1:] / sums[:, :1]
    return Mesh.of(means[:, :3], corners[(keys[corners] == faces).all(axis=1)]), means[:, 3:]
