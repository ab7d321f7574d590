"""Simple scans drawn directly, with no help from the simulator or the implanting code."""

import numpy as np
from scipy import ndimage as ndi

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
