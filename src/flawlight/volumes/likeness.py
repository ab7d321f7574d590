"""Whether a scan is like those that a model learnt from."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import ndimage as ndi

from flawlight.io.volume import Box, Spacing
from flawlight.tiles.grid import eroded
from flawlight.tiles.work import Work
from flawlight.volumes.extent import Extent
from flawlight.volumes.levels import robust_sd
from flawlight.volumes.survey import Scan


class Traits(BaseModel):
    """What a detector can notice of how a scan was made. The grey scale and offset are not among them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    spacing: Spacing | None
    clarity: float | None
    """Contrast between air and material over the noise. None with no air in view."""
    grain: float
    """The spread from one voxel to the next over the noise: 1 for white noise, less if blurred."""
    edge: float | None
    """The width of the surface's blur, in voxels."""

    @classmethod
    def of(cls, work: Work, scan: Scan, extent: Extent, spacing: Spacing | None) -> "Traits":
        boxes = extent.occupied(48)
        found = work.map(partial(_texture, scan), boxes[:: max(len(boxes) // 64, 1)])
        grain, slope = map(np.concatenate, zip(*found, strict=True))
        clarity = (
            scan.contrast / scan.noise if scan.contrast and extent.voxels < math.prod(scan.shape) else None
        )
        return cls(
            spacing=spacing,
            clarity=clarity,
            grain=max(robust_sd(grain) if grain.size else 1.0, 0.05),
            edge=clarity / float(np.median(slope)) if clarity and slope.any() else None,
        )


def _texture(scan: Scan, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The steps between neighbours deep in the material, and the slopes at its surface."""
    piece = scan[box]
    residual, solid = piece.residual(), piece.part & ~piece.voids
    skin = solid & ~eroded(solid)
    slopes = ndi.gaussian_gradient_magnitude(residual, 0.8)[skin] if skin.any() else residual[skin]
    return ndi.laplace(residual)[eroded(solid, 3)] / np.float32(np.sqrt(42)), slopes


# For each trait: its name for users, and the factor by which it may pass the references' range.
_ALLOWED = {"clarity": ("contrast-to-noise ratio", 1.4), "grain": ("noise grain", 1.3), "edge": ("blur", 1.2)}


def differences(scan: Traits, references: Sequence[Traits]) -> list[str]:
    """How the scan falls outside what the references span. Empty if it does not."""
    found = []
    sizes = [one.spacing for one in references if one.spacing]
    if (
        scan.spacing
        and sizes
        and not any(np.allclose(scan.spacing, size, rtol=0.1, atol=0) for size in sizes)
    ):
        found.append(f"its voxel size is {_lengths(scan.spacing)} mm, against {_lengths(sizes[0])} mm")
    if scan.clarity and not any(one.clarity for one in references):
        found.append("it has a surface in view, and they had none")
    for trait, (name, factor) in _ALLOWED.items():
        value, known = getattr(scan, trait), [seen for one in references if (seen := getattr(one, trait))]
        if value and known and not min(known) / factor <= value <= max(known) * factor:
            found.append(f"its {name} is {value:.3g}, against {np.median(known):.3g}")
    return found


def _lengths(spacing: Spacing) -> str:
    return " x ".join(f"{step:g}" for step in (spacing if len(set(spacing)) > 1 else spacing[:1]))
