"""Find a layer shift: all that was printed above one height lies to one side of where it should."""

import numpy as np

from flawlight.arrays.robust import robust_sd
from flawlight.io.meshes.mesh import Mesh, unit
from flawlight.volumes.nominal.alignment import FACING, gaps_to
from flawlight.volumes.nominal.surface import Points

_POINTS = 10_000  # which leaves some tens on each side of even a few layers
_ROUNDS = 5  # a point of a thin wall may find its own face only once most of the shift is undone
_FEWEST = 30  # points, whose median is good to a quarter of their scatter


def find_layer_shift(mesh: Mesh, scanned: Points, voxel: float) -> tuple[float, np.ndarray] | None:
    """Return the height of a layer shift along z and its (z, y, x) move, or None if there is none.

    A step must stand out of the surface's scatter, and be a voxel at least. It must show on the faces that
    look either way, both above it and below, since a chip or a lump moves only one of them.

    Args:
        mesh: The drawing.
        scanned: Points of the part's surface in the drawing's frame, in random order.
        voxel: The scan's voxel size, in the drawing's unit.
    """
    points = scanned[:_POINTS][scanned.places[:_POINTS, 0].argsort()]
    heights, arms = points.places[:, 0], np.c_[points.places, np.ones(len(points))]
    first, move, undone = 0, np.zeros(3), np.zeros_like(points.places)
    for _ in range(_ROUNDS):
        _, normals, left = gaps_to(mesh, Points(points.places - undone, points.normals), np.eye(4))
        weights = 1 / (1 + (left / (3 * voxel)) ** 2)
        gaps = np.where(weights > 0, left + (normals * undone).sum(axis=1), 0)
        # An affine map takes up the error of the pose, and a part that leans or has shrunk unevenly.
        smooth = np.c_[(normals[:, :, None] * arms[:, None]).reshape(len(arms), -1), arms[:, 3]]
        first, move[1:] = _best_step(smooth, normals[:, 1:], gaps, np.sqrt(weights))
        is_above = np.arange(len(points)) >= first
        step = is_above * (normals @ move)
        fit = np.linalg.lstsq(smooth * weights[:, None] ** 0.5, (gaps - step) * weights**0.5)[0]
        before, undone = undone, np.outer(is_above, move) + arms @ fit[:-1].reshape(3, 4).T
        if np.abs(undone - before).max() < voxel / 2:
            break
    size, along, rest = np.linalg.norm(move), normals @ unit(move), gaps - step - smooth @ fit
    if size < max(voxel, 3 * robust_sd(rest[weights > 0])):
        return None
    for side in (is_above, ~is_above):
        for sign in (1, -1):
            facing = side & (sign * along > FACING) & (weights > 0)
            if facing.sum() < _FEWEST or abs(np.median(rest[facing] / along[facing])) > size / 3:
                return None
    return float(heights[first]), move


def _best_step(
    smooth: np.ndarray, sideways: np.ndarray, gaps: np.ndarray, scales: np.ndarray
) -> tuple[int, np.ndarray]:
    """Return the row from which a sideways move best explains the gaps that `smooth` leaves, and that move.

    This is weighted least squares for every such row at once, by sums from the last row back.
    """
    basis, sideways = np.linalg.qr(smooth * scales[:, None])[0], sideways * scales[:, None]
    rest = gaps * scales - basis @ (basis.T @ (gaps * scales))
    own, shared, pull = (
        (sideways[:, :, None] * other[:, None])[::-1].cumsum(axis=0)[::-1]
        for other in (sideways, basis, rest[:, None])
    )
    moves = np.linalg.solve(own - shared @ shared.swapaxes(1, 2) + np.eye(2), pull)
    first = int((moves * pull).sum(axis=(1, 2)).argmax())
    return first, moves[first, :, 0]
