"""Artificial defects for teaching the network. The simulator draws its own, in other ways."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

OUTLINE = 0.45
"""An implant's outline is where its profile passes this."""


@dataclass(frozen=True)
class Implant:
    profile: np.ndarray
    """The blurred defect, 1 at its peak."""
    peak: float
    """The share of the defect's true contrast that survives the blur."""
    core: float
    """The profile is at least this in as many voxels as the defect filled before the blur."""
    extended: bool
    """A sheet or a large void, which may run out of the crop or up to the surface."""


def draw_implant(rng: np.random.Generator, compact: bool = False) -> Implant:
    """Draw a random speck, lump, sheet or void, and blur it. Only the first two are `compact`."""
    shares = [0.24, 0.76, 0, 0] if compact else [0.22, 0.71, 0.05, 0.02]
    draw = (_speck, _lump, _sheet, _void)[rng.choice(4, p=shares)]
    shape = draw(rng).astype(np.float32)
    while not shape.any():
        shape = draw(rng).astype(np.float32)
    blur = _log_uniform(rng, 0.4, 2.0) * rng.uniform(0.85, 1.15, 3)
    profile = ndi.gaussian_filter(np.pad(shape, 6), blur, truncate=3)
    peak = float(profile.max())
    profile = profile[ndi.find_objects((profile > 0.01 * peak).view(np.uint8))[0]] / peak
    core = float(np.sort(profile, axis=None)[-min(max(round(shape.sum()), 1), profile.size)])
    return Implant(profile, peak, core, extended=draw in (_sheet, _void))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _frame(rng: np.random.Generator, reach: float, level: float = 0.3) -> np.ndarray:
    """Return coordinates (3, z, y, x) about a random point, rotated at random except in a share `level`."""
    span = np.arange(-np.ceil(reach), np.ceil(reach) + 1, dtype=np.float32)
    axes = [span + np.float32(rng.uniform(-0.5, 0.5)) for _ in range(3)]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"))
    if rng.random() < level:  # printed layers, and so their defects, often line up with the scan
        return grid[rng.permutation(3)]
    return np.einsum("ab,bzyx->azyx", Rotation.random(rng=rng).as_matrix().astype(np.float32), grid)


def _waves(rng: np.random.Generator, frame: np.ndarray, length: float) -> np.ndarray:
    """Return a smooth random field of unit variance: a sum of five plane waves."""
    wave_vectors = (rng.standard_normal((5, 3)) / length).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, (5, 1, 1, 1)).astype(np.float32)
    waves = np.cos(np.einsum("ka,azyx->kzyx", wave_vectors, frame) + phases)
    return waves.sum(axis=0) * np.float32(np.sqrt(2 / 5))


def _speck(rng: np.random.Generator) -> np.ndarray:
    """Draw a few voxels of a 2x2x2 or 3x3x3 box."""
    return rng.random((rng.integers(2, 4),) * 3) < rng.uniform(0.15, 0.7)


def _lump(rng: np.random.Generator, low: float = 1.0, high: float = 6.0) -> np.ndarray:
    """Draw a stretched and dented ball, with a radius from `low` to `high` voxels."""
    radius = low * (high / low) ** (rng.random() ** 1.4)
    axes = np.minimum(radius * np.exp(rng.normal(0, rng.uniform(0, 0.5), 3)), 1.3 * high).clip(0.6)
    dents = rng.uniform(0, 0.3)
    frame = _frame(rng, axes.max() * (1 + dents) + 1)
    distance = np.linalg.norm(frame / axes.astype(np.float32)[:, None, None, None], axis=0)
    return distance < 1 + dents * np.tanh(_waves(rng, frame, radius / 2))


def _void(rng: np.random.Generator) -> np.ndarray:
    return _lump(rng, 6.0, 14.0)


def _sheet(rng: np.random.Generator) -> np.ndarray:
    """Draw a rippled plate with a ragged edge."""
    radius = _log_uniform(rng, 4, 22)
    width = _log_uniform(rng, 0.7, 3)
    frame = _frame(rng, radius + 1, level=0.4)
    height = frame[0] + rng.uniform(0, 1) * _waves(rng, frame, 6)
    edge = np.hypot(frame[1], frame[2] * rng.uniform(1, 2.5)) < radius * (0.85 + 0.1 * _waves(rng, frame, 4))
    return np.clip(width / 2 + 0.5 - np.abs(height), 0, min(width, 1)) * edge
