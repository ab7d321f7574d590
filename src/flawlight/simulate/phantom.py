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
from flawlight.simulate.printed import PRINTED_SIZES, print_part
from flawlight.simulate.scanner import Scanner

SIZES = range(32, 385)

_AIR = 8000  # the grey value of air, high enough that noise and dark streaks are not clipped
_CONTRAST = 20000  # grey values from air to metal
_PRINTED_CONTRAST = 10000  # lower, to leave room in 16 bits for the denser material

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
    """A simulated scan, with the exact truth about its part and its defects."""

    scan: Volume
    labels: np.ndarray
    """0, or the `id` of the defect whose mask holds the voxel."""
    part: np.ndarray
    """The part as designed, its defects included."""
    defects: pl.DataFrame
    """id, kind, centre (x, y, z) in millimetres, and voxels. A printed part has more columns."""
    occupancy: np.ndarray | None = None
    """The share of each voxel that a defect fills, or None if every defect fills whole voxels."""

    @property
    def mask(self) -> np.ndarray:
        """Which voxels are in a defect."""
        return self.labels > 0


def simulate_scan(
    part: PartKind | None = None,
    *,
    design: int | None = None,
    size: int = 96,
    defects: int = 30,
    chipped: bool = False,
    blocked: bool = False,
    seed: int = 0,
    voxel_size: float = 0.02,
    scanner: Scanner | None = None,
) -> Simulation:
    """Simulate a 16-bit CT scan of a part with defects.

    The part "printed" is the hard one. It has thin walls, a lattice, and defects that break the surface and
    fill voxels only in part.

    Args:
        part: The shape. By default the seed picks one of block, cylinder, channels and fins.
        design: For the part "printed", the number that picks its shape. By default the seed does.
        size: The voxels along each side.
        defects: How many defects to put in.
        chipped: Whether to break a piece off the edge, which its `part_drawing` still has. The part "printed"
            cannot be chipped.
        blocked: Whether to plug the straight channel of the part "channels".
        seed: Decides the pose, the roughness, the defects and the noise.
        voxel_size: In millimetres.
        scanner: The scanner's settings. The default for the part "printed" is `Scanner.laboratory(seed)`.

    Returns:
        The scan and its truth.

    Raises:
        InputError: If an argument is out of range, or that many defects do not fit.

    Examples:
        >>> simulation = simulate_scan("cylinder", size=48, defects=3)
        >>> simulation.scan.data.shape, len(simulation.defects)
        ((48, 48, 48), 3)
    """
    sizes = PRINTED_SIZES if part == "printed" else SIZES
    if size not in sizes:
        raise InputError(f"size must be {sizes[0]} to {sizes[-1]} voxels, not {size}")
    if part not in (None, *get_args(PartKind)):
        raise InputError(f"unknown part {part!r}: choose from {', '.join(get_args(PartKind))}")
    if design is not None and (part != "printed" or design < 0):
        raise InputError("a design is a number from 0 up, and only the part 'printed' takes one")
    if chipped and part == "printed":
        raise InputError("the part 'printed' cannot be chipped")
    if blocked and part != "channels":
        raise InputError("only the part 'channels' can be blocked")
    rng = np.random.default_rng(seed)
    if part == "printed":
        made = print_part(seed if design is None else design, size, defects, voxel_size, rng.spawn(1)[0])
        grey = _AIR + _PRINTED_CONTRAST * (scanner or Scanner.laboratory(seed)).scan(made.density, rng)
        scan = _as_scan(grey, voxel_size, seed)
        return Simulation(scan, made.labels, made.part, made.defects, made.occupancy)
    whole, chip, plug = draw_part(part or get_args(PartKind)[seed % 4], size, rng)
    distance = np.maximum(whole, -chip) if chipped else whole
    density = np.clip(0.5 - (np.minimum(distance, plug) if blocked else distance), 0, 1)
    labels = np.zeros(density.shape, np.int32)
    depth = ndi.distance_transform_edt(distance < 0)
    sites = {False: np.argwhere(depth >= 3), True: np.argwhere((depth >= 3) & (depth <= 5))}
    rows = []
    for index in range(1, defects + 1):
        kind, voxels = _place(labels, depth, sites, rng)
        labels[tuple(voxels.T)] = index
        density[tuple(voxels.T)] = rng.uniform(2.5, 4) if kind == "inclusion" else 0
        rows.append((index, kind, *(voxels.mean(axis=0) * voxel_size)[::-1], len(voxels)))
    faults = {
        "missing material": (whole < 0) & (chip < 0) & chipped,
        "extra material": (whole > 0) & (plug < 0) & blocked,
    }
    for kind, mask in faults.items():
        if len(voxels := np.argwhere(mask)):
            labels[mask] = len(rows) + 1
            rows.append((len(rows) + 1, kind, *(voxels.mean(axis=0) * voxel_size)[::-1], len(voxels)))
    scan = _as_scan(_AIR + _CONTRAST * (scanner or Scanner()).scan(density, rng), voxel_size, seed)
    return Simulation(scan, labels, whole < 0, pl.DataFrame(rows, _SCHEMA, orient="row"))


def _as_scan(grey: np.ndarray, voxel_size: float, seed: int) -> Volume:
    data = np.ascontiguousarray(np.clip(grey, 0, 65535).round(), np.uint16)
    return Volume(data, (voxel_size,) * 3, name=f"simulated-{seed}")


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
