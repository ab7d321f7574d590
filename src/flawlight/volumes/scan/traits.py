"""Whether a scan is like those that a model learnt from."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import eroded, steepness
from flawlight.arrays.robust import robust_sd
from flawlight.io.volume import Spacing
from flawlight.volumes.scan.scan import Scan

_BOXES = 128
_SLOPE_BLUR = 0.64  # voxels, which with a central difference measure a slope as a Gaussian of 0.8 does


class Traits(BaseModel):
    """What a detector can notice of how a scan was made. The grey scale and offset are not among them."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    spacing: Spacing | None
    contrast_to_noise: float | None = Field(alias="clarity")
    """Contrast between air and material over the noise. None with no air in view."""
    grain: float
    """The spread from one voxel to the next over the noise: 1 for white noise, less if blurred."""
    edge: float | None
    """The width of the surface's blur, in voxels."""

    @classmethod
    def of(cls, scan: Scan) -> "Traits":
        """Measure the traits in a sample of the scan."""
        work, extent = scan.work, scan.extent
        every = extent.occupied(48)
        boxes = [_some(every), _some(extent.on_surface(48)) + _some(every)[:8]]
        grain, slope = (
            np.concatenate(work.map(partial(look, scan), every if len(every) <= _BOXES else some))
            for look, some in zip((_steps, _slopes), boxes, strict=True)
        )
        ratio = scan.contrast / scan.noise if scan.contrast and scan.air_in_view else None
        return cls(
            spacing=scan.volume.spacing,
            clarity=ratio,
            grain=max(robust_sd(grain) if grain.size else 1.0, 0.05),
            edge=ratio / float(np.median(slope)) if ratio and slope.any() else None,
        )


def _some(boxes: list[Box]) -> list[Box]:
    return [boxes[index] for index in np.random.RandomState(0).permutation(len(boxes))[:_BOXES]]


def _steps(scan: Scan, box: Box) -> np.ndarray:
    """Return the steps between neighbours, deep in the material."""
    piece = scan[box]
    return ndi.laplace(piece.residual())[eroded(piece.part & ~piece.voids, 3)][::3] / np.float32(np.sqrt(42))


def _slopes(scan: Scan, box: Box) -> np.ndarray:
    """Return the gradients at the material's surface."""
    piece = scan[box]
    skin = piece.part & ~piece.voids & ~eroded(piece.part & ~piece.voids)
    return steepness(smoothed(piece.residual(), _SLOPE_BLUR))[skin]


# For each trait: its name for users, and the factor by which it may pass the references' range.
_ALLOWED = {
    "contrast_to_noise": ("contrast-to-noise ratio", 1.4),
    "grain": ("noise grain", 1.3),
    "edge": ("blur", 1.2),
}


def differences(scan: Traits, references: Sequence[Traits]) -> list[str]:
    """Return a phrase for each way in which the scan falls outside what the references span."""
    found = []
    sizes = [one.spacing for one in references if one.spacing]
    if (
        scan.spacing
        and sizes
        and not any(np.allclose(scan.spacing, size, rtol=0.1, atol=0) for size in sizes)
    ):
        found.append(f"its voxel size is {_lengths(scan.spacing)} mm, against {_lengths(sizes[0])} mm")
    if scan.contrast_to_noise and not any(one.contrast_to_noise for one in references):
        found.append("it has a surface in view, and they had none")
    for trait, (name, factor) in _ALLOWED.items():
        value, known = getattr(scan, trait), [seen for one in references if (seen := getattr(one, trait))]
        if value and known and not min(known) / factor <= value <= max(known) * factor:
            found.append(f"its {name} is {value:.3g}, against {np.median(known):.3g}")
    return found


def _lengths(spacing: Spacing) -> str:
    return " x ".join(f"{step:g}" for step in (spacing if len(set(spacing)) > 1 else spacing[:1]))
