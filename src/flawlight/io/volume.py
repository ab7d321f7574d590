"""A scan and what is known about it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.placement import Placement

Spacing = tuple[float, float, float]
Direction = tuple[Spacing, Spacing, Spacing]

UPRIGHT: Direction = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))

MAX_VOXELS = 1024**3
"""The largest volume that is read into memory whole."""

LARGEST_SCAN, LARGEST_SLICE, _LONGEST_SIDE = 4096**3, 16384**2, 100_000
_MOST_UNEVEN = 900  # sides that differ by more have been given in two units, which differ by 1,000
_SLAB = 1 << 24  # voxels


def check_shape(name: object, shape: Sequence[int]) -> None:
    """Check that a shape is that of a scan. Readers call this before they allocate anything.

    Args:
        name: The scan's name, for a message.
        shape: The (z, y, x) sides that its header claims.

    Raises:
        InputError: If the shape is empty, is not three-dimensional, or is past the limits.
    """
    shape = tuple(map(int, shape))
    if min(shape, default=1) < 1:
        raise InputError(f"{name}: is empty (shape {shape})")
    if len(shape) == 2 or (len(shape) == 3 and shape[0] == 1):
        raise InputError(f"{name}: is a single 2D image; give the whole stack or its folder of slices")
    if len(shape) != 3:
        raise InputError(f"{name}: has shape {shape}, but a scan has three axes (z, y, x)")
    if math.prod(shape) > LARGEST_SCAN or shape[1] * shape[2] > LARGEST_SLICE or max(shape) > _LONGEST_SIDE:
        raise InputError(
            f"{name}: claims {' x '.join(map(str, shape))} voxels, "
            "and the limits are 4096^3 in all, 16384^2 in "
            f"a slice and {_LONGEST_SIDE:,} along a side; check its header, or split it"
        )


@dataclass(frozen=True)
class Volume:
    """A scan's grey values in (z, y, x) order, with where they lie in space.

    `open_volume` makes one from a file. Make one yourself to give an array its voxel size.

    Raises:
        InputError: If the data are not three-dimensional grey values, or the other fields do not fit them.

    Examples:
        >>> Volume(np.zeros((4, 5, 6)), spacing=(0.05, 0.02, 0.02)).shape
        (4, 5, 6)
    """

    data: Any
    spacing: Spacing | None = None
    """Millimetres between voxel centres in (z, y, x), or None if unknown."""
    valid: Any = None
    """True where a voxel holds data. None means everywhere. A NaN is no data in either case."""
    name: str = "scan"
    origin: Spacing = (0.0, 0.0, 0.0)
    """Where the first voxel's centre is, in (z, y, x): millimetres, or voxels if there is no `spacing`."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """Where the `format`, `shape`, `type`, `voxel size` and `origin` were read."""
    first_layer: int | None = None
    """The number of the first slice's layer, if this is a build's melt-pool signal and not a scan."""
    warnings: tuple[str, ...] = ()
    """What gridding a build left out or could not judge."""
    black: float | None = None
    """The level that the stored values were subtracted from, if the file says to show them inverted."""
    direction: Direction = UPRIGHT
    """For each axis of the array, the unit vector along it in (z, y, x)."""
    header: Placement | None = field(default=None, compare=False)
    """Where the file's header puts the voxels, in its own numbers as ITK reads them, if it says."""

    def __post_init__(self) -> None:
        check_shape(self.name, self.shape)
        if self.data.dtype.kind not in "buif":
            raise InputError(f"{self.name}: holds {self.data.dtype} values, not grey values")
        if self.valid is not None and tuple(self.valid.shape) != self.shape:
            raise InputError(f"{self.name}: its validity mask has shape {self.valid.shape}, not {self.shape}")
        if self.spacing is not None and (
            np.shape(self.spacing) != (3,) or not all(0 < step < math.inf for step in self.spacing)
        ):
            raise InputError(f"{self.name}: voxel size must be three positive lengths, not {self.spacing}")
        if self.spacing is not None and max(self.spacing) > _MOST_UNEVEN * min(self.spacing):
            raise InputError(
                f"{self.name}: its voxel size, {' x '.join(f'{step:g}' for step in self.spacing)} mm, is "
                f"over {_MOST_UNEVEN:,} times as long as it is wide; check the units"
            )
        if np.shape(self.origin) != (3,) or not np.isfinite(self.origin).all():
            raise InputError(f"{self.name}: the origin must be three numbers, not {self.origin}")
        turn = np.asarray(self.direction)
        if turn.shape != (3, 3) or not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3):
            raise InputError(
                f"{self.name}: its axes are not at right angles; resample it onto a regular grid"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of voxels along z, y and x."""
        return tuple(self.data.shape)

    @cached_property
    def placement(self) -> Placement:
        """Where each voxel lies in the tables' coordinates: millimetres, or voxels with no `spacing`."""
        steps = np.reshape(self.spacing or (1, 1, 1), (3, 1)) * self.direction
        return Placement(steps, np.array(self.origin, float), self.spacing and ("mm",) * 3)

    @property
    def units(self) -> str:
        """The unit of lengths, as a sentence gives it."""
        return "mm" if self.spacing else "voxels"

    def read(self) -> np.ndarray:
        """Return all the voxels as one NumPy array, in this machine's byte order.

        Raises:
            InputError: If there are more than 2^30 voxels, or the file cannot be read.
        """
        check_fits(self.name, self.shape)
        native = self.data.dtype.newbyteorder("=")
        if isinstance(self.data, np.ndarray):
            return np.ascontiguousarray(self.data, native)
        voxels = np.empty(self.shape, native)
        for span, slab in slabs(self.data, self.name):
            voxels[span] = slab
        return voxels


def slab_depth(shape: Sequence[int]) -> int:
    """Return how many slices of a scan of this `shape` to read at a time."""
    return max(_SLAB // (shape[1] * shape[2]), 1)


def slabs(data: Any, name: str) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the voxels in order, some slices at a time, in this process and in its byte order.

    A lazy array is read in whole chunks along z where they fit, so that none is decoded twice.

    Args:
        data: A NumPy or Dask array in (z, y, x) order.
        name: The scan's name, for a message.

    Yields:
        The range of slices, and their voxels.

    Raises:
        InputError: If the voxels cannot be read.
    """
    count, depth, chunk = data.shape[0], slab_depth(data.shape), getattr(data, "chunksize", (1,))[0]
    depth = min(max(depth // chunk, 1) * chunk, 8 * depth)
    for start in range(0, count, depth):
        span = slice(start, min(start + depth, count))
        with reading(name, "its voxels"):
            slab = data[span, :, :]
            slab = slab.compute(scheduler="threads") if hasattr(slab, "compute") else slab
        yield span, np.ascontiguousarray(slab, data.dtype.newbyteorder("="))


def check_fits(name: str, shape: Sequence[int]) -> None:
    """Check that the volume `name` is small enough to be held in memory whole.

    Raises:
        InputError: If `shape` has more than `MAX_VOXELS`.
    """
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{name}: has {math.prod(shape):,} voxels, but this step holds it in memory, where the limit is "
            f"{MAX_VOXELS:,}; crop it or split it"
        )


def triple(values: Any, digits: int = 7) -> Spacing:
    """Return three floats rounded to `digits`, which drops the noise of single precision or of a unit."""
    z, y, x = (float(f"{value:.{digits}g}") + 0.0 for value in values)
    return z, y, x
