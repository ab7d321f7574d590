"""Put defects into a part and scan it."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.simulate.flaws import draw_flaw
from flawlight.simulate.parts import PartKind, draw_part
from flawlight.simulate.scanner import Scanner

SIZES = range(32, 385)

# For each kind: its share of the defects, and its least and greatest number of voxels.
_MIX = {
    "pore": (0.45, 2, 150),
    "lack of fusion": (0.2, 8, 250),
    "inclusion": (0.28, 2, 60),
    "crack": (0.07, 40, 250),
}
_NEAR_SKIN = 0.25  # the share of defects placed just under the surface, where contour scans leave them
_SCHEMA = {
    "id": pl.Int64,
    "kind": pl.String,
    "x": pl.Float64,
    "y": pl.Float64,
    "z": pl.Float64,
    "voxels": pl.Int64,
}


@dataclass(frozen=True)
class Simulation:
    scan: Volume
    labels: np.ndarray
    """0, or the `id` of the defect that fills the voxel."""
    part: np.ndarray
    """The part as designed, its defects included."""
    defects: pl.DataFrame
    """id, kind, centre (x, y, z) in millimetres, and voxels."""

    @property
    def mask(self) -> np.ndarray:
        return self.labels > 0


def simulate_scan(
    part: PartKind | None = None,
    *,
    size: int = 96,
    defects: int = 30,
    seed: int = 0,
    voxel_size: float = 0.02,
    scanner: Scanner | None = None,
) -> Simulation:
    """Simulate a 16-bit scan of `size` voxels a side. With no `part`, the seed picks an open shape.

    >>> simulation = simulate_scan("cylinder", size=48, defects=3)
    >>> simulation.scan.data.shape, len(simulation.defects)
    ((48, 48, 48), 3)
    """
    if size not in SIZES:
        raise InputError(f"size must be {SIZES[0]} to {SIZES[-1]} voxels, not {size}")
    if part not in (None, *get_args(PartKind)):
        raise InputError(f"unknown part {part!r}: choose from {', '.join(get_args(PartKind))}")
    rng = np.random.default_rng(seed)
    distance = draw_part(part or get_args(PartKind)[seed % 4], size, rng)
    density = np.clip(0.5 - distance, 0, 1)
    labels = np.zeros(density.shape, np.int32)
    depth = ndi.distance_transform_edt(distance < 0)
    sites = {False: np.argwhere(depth >= 3), True: np.argwhere((depth >= 3) & (depth <= 5))}
    rows = []
    for index in range(1, defects + 1):
        kind, voxels = _place(labels, depth, sites, rng)
        labels[tuple(voxels.T)] = index
        density[tuple(voxels.T)] = rng.uniform(2.5, 4) if kind == "inclusion" else 0
        rows.append((index, kind, *(voxels.mean(axis=0) * voxel_size)[::-1], len(voxels)))
    grey = np.clip(8000 + 20000 * (scanner or Scanner()).scan(density, rng), 0, 65535)
    scan = Volume(np.ascontiguousarray(grey.round(), np.uint16), (voxel_size,) * 3, name=f"simulated-{seed}")
    return Simulation(scan, labels, distance < 0, pl.DataFrame(rows, _SCHEMA, orient="row"))


def _place(
    labels: np.ndarray, depth: np.ndarray, sites: dict[bool, np.ndarray], rng: np.random.Generator
) -> tuple[str, np.ndarray]:
    """A defect's kind and voxels: under at least 2 voxels of skin, and 3 voxels clear of the others."""
    for _ in range(30):
        kind = str(rng.choice(list(_MIX), p=[share for share, _, _ in _MIX.values()]))
        _, least, most = _MIX[kind]
        shape = np.argwhere(draw_flaw(kind, int(least * (most / least) ** (rng.random() ** 1.6)), rng))
        choices = sites[rng.random() < _NEAR_SKIN]
        for site in rng.choice(choices, 40) if len(shape) >= 2 else ():
            voxels = shape - shape.max(axis=0) // 2 + site
            low, high = voxels.min(axis=0), voxels.max(axis=0)
            if low.min() < 0 or high.max() >= len(labels) or depth[tuple(voxels.T)].min() < 2.5:
                continue
            if not labels[tuple(slice(max(a - 3, 0), b + 4) for a, b in zip(low, high, strict=True))].any():
                return kind, voxels
    raise InputError(f"only {labels.max()} defects fit in this part: ask for fewer, or for a larger size")
