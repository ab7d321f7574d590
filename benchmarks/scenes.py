"""Simulated photographs of several kinds, each with one faint flaw or none, for benchmarks/images.py."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage as ndi
from skimage import draw

SIDE = 320

Scene = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""Gives a colour image from 0 to 1, and the mask of where a flaw may lie."""

_Y, _X = np.mgrid[:SIDE, :SIDE] - SIDE / 2
_INSIDE = np.maximum(abs(_Y), abs(_X)) < 0.42 * SIDE


def _noise(rng: np.random.Generator, scale: float | tuple[float, float]) -> np.ndarray:
    field = ndi.gaussian_filter(rng.normal(size=(SIDE, SIDE)), scale)
    return field / field.std()


def weave(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A periodic texture, at any phase and slightly turned."""
    turn = rng.normal(0, 0.05)
    warp, weft = (
        np.sin(0.55 * (a + turn * b + _noise(rng, 20)) + rng.uniform(0, 7)) for a, b in ((_X, _Y), (_Y, -_X))
    )
    return (0.5 + 0.2 * warp * weft + 0.04 * _noise(rng, 1))[..., None] * (0.9, 0.85, 0.7), _INSIDE


def wood(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random texture with a grain."""
    grain = 0.05 * np.sin(0.2 * _X + 3 * _noise(rng, (70, 25))) + 0.04 * _noise(rng, (9, 0.8))
    return (0.6 + grain + 0.03 * _noise(rng, 25))[..., None] * (1, 0.72, 0.45), _INSIDE


def nut(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One object with a notch, at any angle."""
    y, x = _Y + rng.normal(0, 8), _X + rng.normal(0, 8)
    radius, angle = np.hypot(y, x), (np.arctan2(y, x) + rng.uniform(0, 7)) % (2 * np.pi)
    body = (radius * np.cos(angle % (np.pi / 3) - np.pi / 6) < 110) & (radius > 40)
    body &= (angle > 0.3) | (radius < 90)
    metal = 0.55 + 0.12 * np.cos(2 * np.arctan2(y, x)) + 0.03 * np.sin(radius) + 0.04 * _noise(rng, 1.5)
    image = ndi.gaussian_filter(np.where(body, metal, 0.08), 0.7)
    return image[..., None] * (0.9, 0.95, 1), ndi.binary_erosion(body, iterations=12)


def capsules(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Several objects, scattered."""
    image, bodies = (0.7 + 0.015 * _noise(rng, 1))[..., None] * np.ones(3), np.zeros((SIDE, SIDE), bool)
    for cell in rng.permutation(9)[:7]:
        centre, turn = 100 * (np.array(divmod(cell, 3)) - 1) + rng.uniform(-14, 14, 2), rng.uniform(0, 7)
        along = ((_Y - centre[0]) + 1j * (_X - centre[1])) * np.exp(1j * turn)
        depth = 1 - (along.real / 42) ** 2 - (along.imag / 24) ** 2
        image[depth > 0] = np.outer(0.5 + 0.5 * np.sqrt(depth[depth > 0]), (0.25, 0.7, 0.35))
        bodies |= depth > 0.6
    return image, bodies


SCENES: dict[str, Scene] = {scene.__name__: scene for scene in (weave, wood, nut, capsules)}


def photograph(scene: Scene, seed: int, flawed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return a uint8 image and the mask of its flaw: a speck, a scratch, a stain or a smeared patch."""
    rng = np.random.default_rng(seed)
    image, allowed = scene(rng)
    mask = np.zeros((SIDE, SIDE), bool)
    if flawed:
        centre, kind = rng.choice(np.argwhere(allowed)), seed % 4
        radii = ((3, 4), (1, 16), (10, 16), (12, 20))[kind]
        mask[draw.ellipse(*centre, *radii, mask.shape, rng.uniform(0, np.pi))] = True
        smeared = ndi.gaussian_filter(image, (1.2, 1.2, 0))
        changed = (0.75 * image, image + 0.08, image * (0.97, 0.9, 0.82), smeared)[kind]
        image = image + ndi.gaussian_filter(1.0 * mask, (0.7, 0.5, 3, 2)[kind])[..., None] * (changed - image)
    image = image * rng.uniform(0.88, 1.12) + rng.normal(0, 0.01, image.shape)
    return (255 * image.clip(0, 1)).astype(np.uint8), mask
