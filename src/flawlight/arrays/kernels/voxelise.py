"""The share of each voxel that lies inside a closed mesh."""

import numpy as np
from numba import njit

_Place = tuple[float, float, float]

_RAYS = 4  # along x through each voxel
_ROOKS = (1, 3, 0, 2)  # ray k lies in quarter k of the voxel along z, and in this quarter along y
# Within its quarter, a ray moves on by an irrational step from each voxel to the next. Neighbours then err
# differently on a face that runs along x, so a slight blur leaves only about 0.03 voxels of error.
_STEP_Z, _STEP_Y = 0.7548776662466927, 0.5698402909980532


@njit(nogil=True, cache=True)
def voxelise(triangles: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the box of voxels from `low` to before `high`. The triangles are (n, 3, 3), in voxel indices.

    A place is inside if any body winds around it, so bodies may overlap.
    """
    depth, rows, width = high - low
    heads, starts = np.full((depth, rows, _RAYS), -1, np.int64), np.zeros((depth, rows, _RAYS), np.int64)
    places, signs, links = [0.0][:0], [0][:0], [0][:0]  # each ray's crossings, as a linked list
    shifts_z = (np.arange(low[1], high[1]) + 0.5) * _STEP_Z % 1
    shifts_y = (np.arange(low[0], high[0]) + 0.5) * _STEP_Y % 1
    bottom, top, end = low[0] - 0.5, high[0] - 0.5, high[2] - 0.5
    for index in range(len(triangles)):
        a, b, c = _corner(triangles, index, 0), _corner(triangles, index, 1), _corner(triangles, index, 2)
        if max(a[0], b[0], c[0]) < bottom or min(a[0], b[0], c[0]) > top or min(a[2], b[2], c[2]) > end:
            continue
        first_z, last_z = _span(a[0], b[0], c[0], low[0], high[0])
        first_y, last_y = _span(a[1], b[1], c[1], low[1], high[1])
        for z in range(first_z, last_z):
            for y in range(first_y, last_y):
                for ray in range(_RAYS):
                    ray_z = z - 0.5 + (ray + shifts_z[y - low[1]]) / _RAYS
                    ray_y = y - 0.5 + (_ROOKS[ray] + shifts_y[z - low[0]]) / _RAYS
                    u, v, w = _side(b, c, ray_z, ray_y), _side(c, a, ray_z, ray_y), _side(a, b, ray_z, ray_y)
                    if (u > 0 and v > 0 and w > 0) or (u < 0 and v < 0 and w < 0):
                        x = (u * a[2] + v * b[2] + w * c[2]) / (u + v + w) + 0.5 - low[2]
                        here = z - low[0], y - low[1], ray
                        if x <= 0:
                            starts[here] += 1 if u > 0 else -1
                        elif x < width:
                            places.append(x)
                            signs.append(1 if u > 0 else -1)
                            links.append(heads[here])
                            heads[here] = len(links) - 1
    shares = np.zeros((depth, rows, width), np.float32)
    for z, y, ray in np.ndindex(heads.shape):
        winding, start, line = starts[z, y, ray], 0.0, shares[z, y]
        nearest = _nearest(heads[z, y, ray], links, places, float(width))
        while nearest >= 0:
            if winding:
                _fill(line, start, places[nearest])
            winding, start = winding + signs[nearest], places[nearest]
            places[nearest] = width
            nearest = _nearest(heads[z, y, ray], links, places, float(width))
        if winding:
            _fill(line, start, float(width))
    return shares


@njit(nogil=True, cache=True, inline="always")
def _corner(triangles: np.ndarray, index: int, corner: int) -> _Place:
    return triangles[index, corner, 0], triangles[index, corner, 1], triangles[index, corner, 2]


@njit(nogil=True, cache=True)
def _span(a: float, b: float, c: float, low: int, high: int) -> tuple[int, int]:
    """Return the voxels along one axis that a triangle reaches, within those from `low` to before `high`."""
    return max(int(np.floor(min(a, b, c) + 0.5)), low), min(int(np.floor(max(a, b, c) + 0.5)) + 1, high)


@njit(nogil=True, cache=True)
def _side(a: _Place, b: _Place, z: float, y: float) -> float:
    """Return twice the area between an edge and a ray. The two faces on an edge get exact opposites."""
    return (a[0] - z) * (b[1] - y) - (a[1] - y) * (b[0] - z)


@njit(nogil=True, cache=True)
def _nearest(link: int, links: list[int], places: list[float], limit: float) -> int:
    nearest = -1
    while link >= 0:
        if places[link] < limit:
            nearest, limit = link, places[link]
        link = links[link]
    return nearest


@njit(nogil=True, cache=True)
def _fill(line: np.ndarray, start: float, stop: float) -> None:
    """Add one ray's stretch of material to the voxels that it runs through."""
    first, last = int(start), int(np.ceil(stop))
    if first < last:
        stretch = line[first:last]
        for x in range(len(stretch)):
            stretch[x] += np.float32(1 / _RAYS)
        line[first] -= (start - first) / _RAYS
        line[last - 1] -= (last - stop) / _RAYS
