"""Sound parts as signed distance fields: negative in the metal, in voxels."""

from typing import Literal

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

PartKind = Literal["block", "cylinder", "channels", "fins", "cavity", "printed"]

_ROUGHNESS = 0.7  # voxels, root mean square


def draw_part(kind: PartKind, size: int, rng: np.random.Generator) -> np.ndarray:
    """A rough-skinned part in a cube of side `size`, turned about z and slightly tilted."""
    pose = Rotation.from_euler("xyz", [rng.uniform(0, 360), *rng.normal(0, 2.5, 2)], degrees=True)
    grid = np.indices((size,) * 3, np.float32) - np.float32((size - 1) / 2)
    z, y, x = np.einsum("ab,bzyx->azyx", pose.as_matrix().astype(np.float32), grid) / np.float32(size)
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
    skin = ndi.gaussian_filter(rng.standard_normal(body.shape, np.float32), 1.5)
    return body * size + skin * (_ROUGHNESS / skin.std())


def box(position: tuple[np.ndarray, ...], half_sides: tuple[float, ...]) -> np.ndarray:
    """Return the signed distance to a box about the origin, with mitred corners."""
    return np.max([np.abs(axis) - half for axis, half in zip(position, half_sides, strict=True)], axis=0)
