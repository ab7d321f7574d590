"""Artificial defects for teaching the network. The simulator draws its own, in other ways."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy.spatial.transform import Rotation

from flawlight.arrays.boxes import between, bounds, corner
from flawlight.arrays.filters import smoothed
from flawlight.arrays.kernels.solids import plate

OUTLINE = 0.45
"""An implant's outline is where its profile passes this."""

_BLURS = (0.4, 1.5)  # voxels
_SPECKS = 0.42  # of the compact implants: the smallest defects are the hardest to learn
_NEAR = 6  # voxels, within which a strut or a wall runs straight
_SHARPENED = 0.3  # of the implants have the halo that a sharpening filter in the reconstruction leaves
_TURNS = list(product(permutations(range(3)), product([slice(None), slice(None, None, -1)], repeat=3)))


@dataclass(frozen=True)
class Implant:
    """One artificial defect, ready to be added to a crop."""

    profile: np.ndarray
    """The blurred defect, 1 at its peak."""
    peak: float
    """The share of the defect's true contrast that survives the blur."""
    core: float
    """The profile is at least this in as many voxels as the defect filled before the blur."""
    extended: bool
    """A sheet, a line or a large void, which may run out of the crop or through the surface."""
    bright: bool
    """Whether it is an inclusion."""
    cuts_across: bool = False
    """Whether it was drawn to cut across the wall or strut that it is put in."""

    def turned(self, rng: np.random.Generator) -> "Implant":
        """Return the implant with its axes swapped and mirrored at random."""
        axes, flips = _TURNS[int(rng.random() * len(_TURNS))]
        return Implant(self.profile.transpose(axes)[flips], self.peak, self.core, self.extended, self.bright)


@dataclass(frozen=True)
class Bank:
    """Implants that are drawn once and then used many times, turned and mirrored."""

    compact: list[Implant]
    extended: list[Implant]

    @staticmethod
    def drawn(rng: np.random.Generator, compact: int, extended: int = 0) -> "Bank":
        """Return a bank of so many `compact` and `extended` implants, drawn at random."""
        return Bank([_draw(rng, False) for _ in range(compact)], [_draw(rng, True) for _ in range(extended)])


def _draw(rng: np.random.Generator, extended: bool) -> Implant:
    """Draw a random speck or lump, or if `extended` a sheet, line or void, and blur it."""
    shares: dict[Callable[[np.random.Generator], np.ndarray], float]
    shares = {_sheet: 0.82, _line: 0.1, _void: 0.08} if extended else {_speck: _SPECKS, _lump: 1 - _SPECKS}
    draw = list(shares)[rng.choice(len(shares), p=list(shares.values()))]
    shape = draw(rng).astype(np.float32)
    while not shape.any():
        shape = draw(rng).astype(np.float32)
    blur = _log_uniform(rng, *_BLURS) * rng.uniform(0.85, 1.15, 3)
    profile = smoothed(np.pad(shape[bounds(shape > 0)], 6), blur.tolist(), truncate=3)
    if rng.random() < _SHARPENED:
        profile -= np.float32(rng.uniform(0.3, 1)) * smoothed(profile, rng.uniform(1, 2), truncate=2.5)
    peak = float(profile.max())
    profile = profile[bounds(np.abs(profile) > 0.01 * peak)] / peak
    core = float(np.sort(profile, axis=None)[-min(max(round(shape.sum()), 1), profile.size)])
    return Implant(profile, peak, core, extended, bright=rng.random() < (0.15 if extended else 0.35))


def along_wall(part: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the direction in which the wall or strut at the voxel `centre` of a `part` runs."""
    box = between((centre - _NEAR).clip(0), centre + _NEAR + 1)
    nearby = np.argwhere(part[box]) + corner(box) - centre
    nearby = nearby[(nearby**2).sum(axis=1) <= _NEAR**2]
    return np.linalg.eigh(nearby.T @ nearby)[1][:, -1].copy()


def random_crack_across(part: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> Implant:
    """Return a flat, round crack of random width, length and tilt across the wall or strut at `centre`."""
    width, blur, radius = _log_uniform(rng, 0.8, 4.5), _log_uniform(rng, *_BLURS), int(rng.integers(5, 13))
    normal, middle = along_wall(part, centre) + rng.normal(0, 0.25, 3), np.full(3, radius + 2.0)
    sheet = plate((2 * radius + 5,) * 3, middle, np.ones(3), normal / np.linalg.norm(normal), radius, width)
    peak = float((profile := smoothed(sheet, blur, 3)).max())
    return Implant(profile / peak, peak, core=0.5, extended=True, bright=False, cuts_across=True)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _frame(rng: np.random.Generator, reach: float, level: float = 0.3) -> np.ndarray:
    """Return coordinates (3, z, y, x) about a random point, rotated at random except in a share `level`."""
    span = np.arange(-np.ceil(reach), np.ceil(reach) + 1, dtype=np.float32)
    axes = [span + np.float32(rng.uniform(-0.5, 0.5)) for _ in range(3)]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"))
    if rng.random() < level:  # printed layers, and so their defects, often line up with the scan
        return grid[rng.permutation(3)]
    turn = Rotation.from_quat(rng.standard_normal(4)).as_matrix()
    return np.einsum("ab,bzyx->azyx", turn.astype(np.float32), grid)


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


def _line(rng: np.random.Generator) -> np.ndarray:
    """Draw a thin, slightly winding pipe."""
    length, radius = _log_uniform(rng, 6, 22), _log_uniform(rng, 0.6, 2)
    frame, bend = _frame(rng, length + 1, level=0.4), rng.uniform(0, 0.8)
    across = [side + bend * np.cos(frame[0] / 5 + rng.uniform(0, 2 * np.pi)) for side in frame[1:]]
    return np.clip(radius + 0.5 - np.hypot(*across), 0, 1) * (np.abs(frame[0]) < length)
