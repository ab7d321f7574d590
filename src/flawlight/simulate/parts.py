"""Sound parts as signed distance fields: negative in the metal, in voxels."""

from typing import Literal

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

from flawlight.arrays.surfaces import surface_net
from flawlight.io.meshes.mesh import Mesh

PartKind = Literal["block", "cylinder", "channels", "fins", "cavity", "printed"]

_ROUGHNESS = 0.7  # voxels, root mean square
_DRAWN = 150  # samples along a side, for a drawing whose edges are sharper than a scan shows


def draw_part(kind: PartKind, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return a rough-skinned part in a cube of side `size`, a chip to break off it, and a plug for a bore.

    The part is turned about z and slightly tilted.
    """
    pose = Rotation.from_euler("xyz", [rng.uniform(0, 360), *rng.normal(0, 2.5, 2)], degrees=True)
    grid = np.indices((size,) * 3, np.float32) - np.float32((size - 1) / 2)
    places = np.einsum("ab,bzyx->azyx", pose.as_matrix().astype(np.float32), grid) / np.float32(size)
    skin = ndi.gaussian_filter(rng.standard_normal(grid.shape[1:], np.float32), 1.5)
    roughness = skin * (_ROUGHNESS / skin.std())
    return [one * size + roughness for one in (_body(kind, *places), _chip(*places), _plug(*places))]


def part_drawing(kind: PartKind, size: int, voxel_size: float) -> Mesh:
    """Return the drawing, in millimetres, of the part that a scan of `size` voxels a side shows."""
    net = surface_net(-_body(kind, *(np.indices((_DRAWN,) * 3, np.float32) / (_DRAWN - 1) - 0.5)))
    places = (net.points / (_DRAWN - 1) - 0.5) * size * voxel_size
    return Mesh.of(places, net.triangles(np.ones(len(net), bool)))


def _chip(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the distance to a ball that takes a piece out of every part's upper edge."""
    return np.sqrt((z - 0.42) ** 2 + (y + 0.31) ** 2 + (x - 0.3) ** 2) - 0.17


def _plug(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the distance to a short rod that fills the straight channel."""
    return np.maximum(np.hypot(y - 0.2, x) - 0.09, np.abs(z + 0.15) - 0.04)


def _body(kind: PartKind, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the distance to the design, in sides of the scan."""
    body = box((z, y, x), (0.42, 0.33, 0.3))
    if kind in ("cylinder", "channels"):
        body = np.maximum(np.hypot(y, x) - 0.43, np.abs(z) - 0.42)
    if kind == "channels":
        straight = np.hypot(y - 0.2, x) - 0.07
        winding = np.hypot(y + 0.16 + 0.05 * np.sin(7 * z), x - 0.08 * np.cos(7 * z)) - 0.055
        body = np.maximum(body, -np.minimum(straight, winding))
    if kind == "fins":
        slots = box((z, y - 0.2, np.abs(x) - 0.11), (1, 0.3, 0.045))
        body = np.maximum(body, -slots)
    if kind == "cavity":
        body = np.maximum(body, -box((z - 0.1, y - 0.06, x), (0.13, 0.08, 0.06)))
    return body


def box(position: tuple[np.ndarray, ...], half_sides: tuple[float, ...]) -> np.ndarray:
    """Return the signed distance to a box about the origin, with mitred corners."""
    return np.max([np.abs(axis) - half for axis, half in zip(position, half_sides, strict=True)], axis=0)
