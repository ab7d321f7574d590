"""A gap: one thing that an inspection cannot vouch for, with its place and its reason."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawlight.arrays.boxes import Box, between
from flawlight.tiles.regions import Painter, Regions
from flawlight.tiles.windows import overlap

REASONS = {
    "no data": "The scan has no data where the part goes on",
    "unknown contrast": "No surface is in view, so nothing shows that the scan holds material",
    "inverted grey values": "The scan is bright in its corners, where air should be, so its grey values may "
    "be inverted. Export it with material brighter than air, and with air around the part",
    "scaled slices": "Each slice has been scaled to its own grey range, so no call can be trusted. Export "
    "the scan again with one range for all slices",
    "saturated": "The material is clipped to the brightest grey value, which hides all but open voids. "
    "Export the scan again with its whole grey range",
    "motion": "The air beside the part has dark streaks, so the part may have moved during the scan, and no "
    "call can be trusted. Mount it firmly and scan it again",
    "another shape": "The part does not match its nominal shape. Check that this is the right part, with "
    "the right drawing or model and the right voxel size. A model for parts of several shapes needs "
    "--any-shape",
    "ambiguous pose": "The part fits its nominal shape equally well in poses that put its features in "
    "different places. Give --pose, or scan the features that tell them apart",
    "layer shift": "The part has a layer shift",
    "out of view": "The nominal shape goes on beyond the scan. Scan all of the part, or give rules only for "
    "zones that are in view",
    "unlike the references": "The scan is unlike the reference scans. Defects may be missed or called "
    "falsely, so fit on scans like this one, or inspect it with no model",
    "outside the box": "The part goes on beyond the inspected box",
    "masked out": "The mask leaves out material",
    "hole in the mask": "The mask has an enclosed hole, which was not inspected. Fill it in",
    "not in the part": "There are edges in what was taken for air, so something there was not inspected. If "
    "it is a fixture, give --mask",
    "second body": "There is a further body, so the part may be broken. If it is another part, give --parts",
    "missing part": "The scan holds fewer separate bodies than --parts says",
    "second material": "A denser material reaches the surface, and may be an insert or an inclusion. If the "
    "lighter one is a fixture, give --mask",
    "missing cavity": "A cavity that every reference scan has is absent or differs",
    "references disagree": "The two reference scans differ in shape, so neither can be trusted there. Fit "
    "again on sound parts only, or on three or more",
    "beyond the references": "The scan shows material that the reference scans did not reach, so its shape "
    "was not judged",
    "fine feature": "The nominal shape has a feature too fine for this scan to show. Scan it with smaller "
    "voxels",
    "crack-like opening": "A narrow, deep opening may be a crack",
    "void-like opening": "An opening that is round, or wider inside than its mouths, may be a void",
    "dark region": "A region as dark as air has no clear walls, so it may be a void or a shadow",
    "thin wall": "A wall or strut is too thin for this model to see a crack through it. Fit on sound parts "
    "that have such walls, or scan it with smaller voxels",
    "small pores": "Pores that are too small to call are not listed",
    "skin": "Small defects in the outermost 2 voxels cannot be told from rough skin",
}
"""Each reason for a gap, with what it tells the user and any advice. The likeliest causes come first."""


@dataclass(frozen=True)
class Gap:
    """One thing that an inspection cannot vouch for, with its reason and its size in voxels."""

    reason: str
    """One of `REASONS`."""
    voxels: float
    box: Box | None = None
    """The box around it, in voxels of the uncropped scan. None is the whole part."""
    detail: str = ""
    part: int | None = None
    """The one part that it concerns, if it has no box that would tell."""
    mask: Painter | None = None
    """Its voxels and those of others like it, for a map. It may be on a coarser grid than the scan."""

    @property
    def is_local(self) -> bool:
        """Whether it puts only its own box in doubt. A second body does not: the part may be broken."""
        return self.box is not None and self.reason != "second body"


def gaps_of(reason: str, regions: Regions, chosen: np.ndarray, step: int = 1) -> tuple[Gap, ...]:
    """Return a gap for each chosen region. The regions lie on a grid of `step` voxels."""
    mask = regions.painted(chosen)
    return tuple(
        Gap(
            reason,
            int(regions.sizes[row]) * step**3,
            between(step * regions.low[row], step * regions.high[row]),
            mask=mask,
        )
        for row in np.flatnonzero(chosen)
    )


def distinct(gaps: Sequence[Gap]) -> tuple[Gap, ...]:
    """Return the gaps, less those that overlap one which an earlier search found for the same reason."""
    kept: list[Gap] = []
    for gap in gaps:
        earlier = (one.box for one in kept if one.reason == gap.reason and one.mask is not gap.mask)
        if not any(box and gap.box and overlap(box, gap.box) for box in earlier):
            kept.append(gap)
    return tuple(kept)
