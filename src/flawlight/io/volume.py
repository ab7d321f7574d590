"""A scan and what is known about it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import reading

Spacing = tuple[float, float, float]

MAX_VOXELS = 1024**3
"""The largest scan that is read into memory."""


@dataclass(frozen=True)
class Volume:
    """Grey values in (z, y, x) order, as a NumPy array or a lazy one.

    >>> Volume(np.zeros((4, 5, 6)), spacing=(0.05, 0.02, 0.02)).shape
    (4, 5, 6)
    """

    data: Any
    spacing: Spacing | None = None
    """Millimetres between voxel centres in (z, y, x), or None if unknown."""
    valid: Any = None
    """True where a voxel holds data. None means everywhere."""
    name: str = "scan"

    def __post_init__(self) -> None:
        shape = self.shape
        if 0 in shape:
            raise InputError(f"{self.name}: is empty (shape {shape})")
        if len(shape) == 2 or (len(shape) == 3 and shape[0] == 1):
            raise InputError(
                f"{self.name}: is a single 2D image; give the whole stack or its folder of slices"
            )
        if len(shape) != 3:
            raise InputError(f"{self.name}: has shape {shape}, but a scan has three axes (z, y, x)")
        if self.data.dtype.kind not in "buif":
            raise InputError(f"{self.name}: holds {self.data.dtype} values, not grey values")
        if self.valid is not None and tuple(self.valid.shape) != shape:
            raise InputError(f"{self.name}: its validity mask has shape {self.valid.shape}, not {shape}")
        if self.spacing is not None and (
            np.shape(self.spacing) != (3,) or not all(0 < step < math.inf for step in self.spacing)
        ):
            raise InputError(f"{self.name}: voxel size must be three positive lengths, not {self.spacing}")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    def read(self) -> np.ndarray:
        """All the voxels, in this machine's byte order."""
        if math.prod(self.shape) > MAX_VOXELS:
            raise InputError(
                f"{self.name}: has {math.prod(self.shape):,} voxels, and the limit is {MAX_VOXELS:,}; "
                "crop it or split it"
            )
        with reading(self.name, "its voxels"):
            return np.ascontiguousarray(self.data, dtype=self.data.dtype.newbyteorder("="))
