"""A small bracket with a wall, a post, a channel and a closed cavity, as a drawing and as scans."""

from functools import cache

import numpy as np
import trimesh
from phantoms import filled, scanned
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from flawlight import Volume

SIDE, VOXEL = 68, 0.1


def box(p, *ends):
    return np.max([np.maximum(a - at, at - b) for at, a, b in zip(p, ends[::2], ends[1::2], strict=True)], 0)


def ball(p, centre, radius):
    return np.sqrt(sum((at - middle) ** 2 for at, middle in zip(p, centre, strict=True))) - radius


def bracket(p):
    """The signed distance at places (z, y, x) in voxels. The wall is 5 thick, and the base 14."""
    z, y, x = p
    post = np.maximum(np.hypot(y - 10, x + 8) - 3.5, np.abs(z - 6) - 10)
    solid = np.min([box(p, -16, -2, -20, 20, -16, 16), box(p, -4, 18, -18, 6, 6, 11), post], 0)
    return np.max([solid, 3 - np.hypot(z + 9, y + 8), -ball(p, (-9, 10, 4), 3.2)], 0)


def cut(tool):
    return lambda p: np.maximum(bracket(p), -tool(p))


def added(tool):
    return lambda p: np.minimum(bracket(p), tool(p))


@cache
def drawing(design=bracket):
    """The mesh in millimetres, with x first as files have it."""
    x, y, z = np.mgrid[-22:22:64j, -22:22:64j, -22:22:64j]
    vertices, faces, *_ = marching_cubes(design((z, y, x)), 0, spacing=(44 / 63,) * 3)
    return trimesh.Trimesh((vertices - 22) * VOXEL, faces)


def pose(seed):
    """The turn and the place, both for (z, y, x), with which a seed puts the part into its scan."""
    rng = np.random.default_rng(seed)
    return Rotation.random(rng=rng).as_matrix(), SIDE / 2 + rng.uniform(-1, 1, 3)


def places(seed, shape=(SIDE,) * 3):
    turn, middle = pose(seed)
    return np.einsum("ba,bzyx->azyx", turn, np.indices(shape) - middle[:, None, None, None])


def density(design=bracket, seed=0, roughness=0.15):
    grain = ndi.gaussian_filter(np.random.default_rng(seed).standard_normal((SIDE,) * 3), 1.5)
    return filled(design(places(seed)) + roughness * grain / grain.std())


def as_scan(densities, seed=0):
    return Volume(scanned(densities, noise=0.02, seed=seed), (VOXEL,) * 3)


def scan(design=bracket, seed=0, roughness=0.15):
    return as_scan(density(design, seed, roughness), seed)
