"""Whether a scan is like those that a model learnt from."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import ndimage as ndi

from flawlight.io.volume import Spacing
from flawlight.volumes.grid import eroded, tiles
from flawlight.volumes.levels import robust_sd
from flawlight.volumes.survey import Survey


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
    def of(cls, scan: Survey, spacing: Spacing | None) -> "Traits":
        boxes = [box for box in tiles(scan.part.shape, 48) if scan.part[box].any()]
        fine, slopes = [], []
        for box in boxes[:: max(len(boxes) // 64, 1)]:
            residual, solid = scan.residual(box), scan.part[box] & ~scan.voids[box]
            core, skin = eroded(solid, 3), solid & ~eroded(solid)
            fine.append(ndi.laplace(residual)[core] / np.sqrt(42))
            slopes.append(ndi.gaussian_gradient_magnitude(residual, 0.8)[skin])
        grain, slope = np.concatenate(fine), np.concatenate(slopes)
        clarity = scan.contrast / scan.noise if scan.contrast and not scan.part.all() else None
        return cls(
            spacing=spacing,
            clarity=clarity,
            grain=max(robust_sd(grain) if grain.size else 1.0, 0.05),
            edge=clarity / float(np.median(slope)) if clarity and slope.any() else None,
        )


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
