"""Parts and scans drawn directly, with no help from the simulator's shapes or the implanting code."""

import numpy as np
from scipy import ndimage as ndi

from flawlight import Volume
from flawlight.simulate import Scanner

AIR, METAL = 5000, 30000


def ball(shape, centre, radius):
    return sum((axis - at) ** 2 for axis, at in zip(np.indices(shape), centre, strict=True)) <= radius**2


def from_axis(shape, y=None, x=None):
    """Each voxel's distance from a line along z, by default the central one."""
    _, rows, columns = np.indices(shape)
    return np.hypot(
        rows - ((shape[1] - 1) / 2 if y is None else y), columns - ((shape[2] - 1) / 2 if x is None else x)
    )


def rough_cylinder(shape=(64, 80, 80), radius=32, channel=6, seed=0):
    skin = ndi.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 1.5)
    skin *= 0.6 / skin.std()
    return (from_axis(shape) < radius + skin) & (from_axis(shape, x=shape[2] / 2 - 10) > channel + skin)


def scanned(density, noise=0.03, blur=0.7, seed=0):
    grey = ndi.gaussian_filter(np.asarray(density, float), blur)
    grey += np.random.default_rng(seed).normal(0, noise, grey.shape)
    return np.clip(AIR + (METAL - AIR) * grey, 0, 65535).round().astype(np.uint16)


def centres(result):
    return result.defects.select("z", "y", "x").to_numpy()


SIDE, VOXEL = 80, 0.02
Z, Y, X = np.indices((SIDE,) * 3, np.float32)
RULES = {"max_diameter": "0.2 mm", "max_porosity": "0.5 %", "forbidden": "crack", "ignore_below": "50 um"}


def filled(distance):
    """The share of each voxel that lies inside a surface, from distances that are negative inside."""
    return np.clip(0.5 - distance, 0, 1)


def sphere(z, y, x, radius):
    return filled(np.sqrt((Z - z) ** 2 + (Y - y) ** 2 + (X - x) ** 2) - radius)


def brick(z, y, x):
    """A box between two places on each axis."""
    return filled(
        np.max([np.maximum(a - at, at - b) for at, (a, b) in zip((Z, Y, X), (z, y, x), strict=True)], 0)
    )


def post(y, x, radius, z=(-9, 99)):
    """A cylinder along z."""
    return filled(np.hypot(Y - y, X - x) - radius) * brick(z, (-9, 99), (-9, 99))


_SKIN = ndi.gaussian_filter(np.random.default_rng(3).standard_normal(Z.shape), 1.5)
BAR = filled(np.maximum(np.hypot(Y - 39.5, X - 39.5) - 33, np.abs(Z - 39.5) - 33) + 0.5 * _SKIN / _SKIN.std())
"""A rough round bar with air all around it. Its surface is at x = 72.5 and z = 72.5."""
PORE = sphere(30, 28, 52, 7)


def projected(density, seed=0):
    """The grey values from the simulator's scanner, with its cupping, rings and noise."""
    return 8000 + 20000 * Scanner().scan(np.asarray(density, np.float32), np.random.default_rng(seed))


def sized(grey):
    return Volume(grey, (VOXEL,) * 3)


def gaps(result, reason):
    return [gap for gap in result.summary["coverage"]["gaps"] if gap["reason"] == reason]


def lies_in(place, gap):
    """Whether a (z, y, x) in voxels is in a gap's box."""
    return all(
        gap["box"][axis][0] <= at * VOXEL <= gap["box"][axis][1]
        for axis, at in zip("zyx", place, strict=True)
    )
