"""From a scan's file to its part, background and noise."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, grown
from flawlight.arrays.filters import interpolated, smoothed
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.inverted import Inverted
from flawlight.tiles.regions import Marked, Painter, Regions, find_regions, store_mask
from flawlight.tiles.staging import Staged, stage_mask, stage_scan
from flawlight.tiles.windows import Union
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.background import Fields, find_fields
from flawlight.volumes.scan.blanks import find_blanks, has_scaled_slices
from flawlight.volumes.scan.bodies import number_parts
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.inserts import find_inserts
from flawlight.volumes.scan.noise import CLEANEST
from flawlight.volumes.scan.overview import take_overview
from flawlight.volumes.scan.part import find_part, part_in_mask
from flawlight.volumes.scan.rings import with_rings
from flawlight.volumes.scan.scan import FIELD_STEP, Scan
from flawlight.volumes.scan.shading import with_shading

_STRONG = 0.3  # of the contrast: a ring drifts along z to twice this, which is past the threshold of air
_THINNEST = 4  # voxels along a side of a scan


def prepare(
    volume: Volume, work: Work, mask: Volume | None = None, parts: int = 1, airless: bool = False
) -> Scan:
    """Find a scan's part, background, noise and rings.

    Args:
        volume: The grey values.
        work: Where to keep finished tiles.
        mask: The user's own mask of the part, to be taken in place of the part that is found.
        parts: How many parts the scan holds.
        airless: Whether the data has no air in it, however dim a place is.

    Raises:
        InputError: If the scan is too thin, is constant, or holds no part.
    """
    if min(volume.shape) < _THINNEST:
        raise InputError(
            f"{volume.name}: has shape {volume.shape}, but each side needs {_THINNEST} voxels or more"
        )
    given = None if mask is None else stage_mask(work, mask.data, mask.name)
    grey, valid = stage_scan(work, volume)
    checksums = [one and one.checksum for one in (grey, valid, given)]
    work = work.about(checksums, volume.shape, volume.data.dtype, volume.placement.as_json(), parts)
    find = partial(_levelled, volume, work.titled("Finding the part"), grey, valid, given, airless)
    scan = _completed(*find(None), parts, valid, airless)
    if airless:
        return scan
    ringed = with_rings(scan)
    if ringed.rings and np.abs(ringed.rings.array).max() > _STRONG * (scan.contrast_to_noise or np.inf):
        # Rings this strong pass for voids, and for threads in the air, so the part is found again.
        scan = _completed(*find(ringed.rings), parts, valid, airless)
    return with_shading(replace(scan, axis=ringed.axis, rings=ringed.rings))


def _completed(scan: Scan, dense: Shared | None, parts: int, valid: Staged | None, airless: bool) -> Scan:
    """Return the scan with its separate parts, missing data, inserts and cavities."""
    if not scan.part.values.any():
        cause = "the mask is empty" if scan.masked else "material must be brighter than air"
        raise InputError(f"{scan.volume.name}: no part was found in it; {cause}")
    scan = number_parts(replace(scan, parts=parts))
    if valid:
        lacking = find_regions(scan.work, "lacking", partial(_without, scan.part, valid.voxels), scan.shape)
        scan = _without_data(scan, lacking, np.ones(len(lacking), bool))
    if not airless and scan.noise > 1.01 * (scan.contrast or 0) / CLEANEST:  # without noise, all is constant
        scan = _without_data(scan, *find_blanks(scan))
    inclusions = None
    if dense:
        inserts, inclusions, gaps = find_inserts(scan, dense)
        scan = replace(scan, inserts=inserts, gaps=scan.gaps + gaps)
    return replace(
        scan, cavities=store_mask(scan.work, "cavities", partial(_cavities, scan, inclusions), scan.shape)
    )


def _cavities(scan: Scan, inclusions: Painter | None, box: Box) -> Marked:
    voids = scan[box].voids
    return voids | inclusions[box] if inclusions else voids


def _levelled(
    volume: Volume,
    work: Work,
    grey: Staged,
    valid: Staged | None,
    mask: Staged | None,
    airless: bool,
    rings: Shared | None,
) -> tuple[Scan, Shared | None]:
    """Return the scan with its part and background, and the background of any denser material."""
    voxels: Any = grey.voxels
    given, limit = (one.voxels if one else None for one in (mask, mask or valid))
    overview = take_overview(work, voxels, given, airless)
    maybe_inverted = overview.inverted or (overview.bright_corners and not mask)
    if overview.inverted:
        voxels, work = Inverted(voxels), work.under("inverted")
        overview = take_overview(work, voxels, given)
    fields = find_fields(work, overview, limit)
    # Smooth no more than the noise demands: a thin skin over a pore must survive.
    contrast_to_noise = (overview.contrast or 1) / max(overview.noise * np.sqrt(8), 1e-30)
    sigma = float(np.clip(0.28 * (14 / contrast_to_noise) ** (2 / 3) + 0.25, 0.4, 2))
    work = work.under("without-rings") if rings else work
    air = store_mask(work, "air", partial(_air, voxels, sigma, fields, rings), volume.shape)
    if mask:
        part, gaps = part_in_mask(work, mask.voxels, air), tuple[Gap, ...]()
        air_in_view = store_mask(work, "outside", partial(_without, air, part), volume.shape).count() > 0
    else:
        part, gaps = find_part(work, air)
        air_in_view = part.count() < math.prod(volume.shape)
    doubts = {
        "unknown contrast": not air_in_view,
        "inverted grey values": air_in_view and maybe_inverted,
        "saturated": overview.saturated,
        "scaled slices": has_scaled_slices(grey.voxels),
    }
    scan = Scan(
        volume,
        work,
        voxels,
        part,
        air,
        hull=part,
        noise=fields.noise,
        contrast=fields.contrast,
        void=fields.contrast and fields.contrast / fields.noise,
        air_level=fields.air,
        grey_step=fields.grey_step,
        padding=overview.padding,
        background=fields.background,
        axis=(volume.shape[1] / 2 - 0.5, volume.shape[2] / 2 - 0.5),
        air_in_view=air_in_view,
        masked=bool(mask),
        gaps=(*gaps, *(Gap(reason, part.count()) for reason, holds in doubts.items() if holds)),
        checksum=grey.checksum,
    )
    return scan, fields.dense


def _without_data(scan: Scan, regions: Regions, chosen: np.ndarray) -> Scan:
    """Take the chosen regions out of the part, and note each as a gap."""
    if not chosen.any():
        return scan
    work, blanks = scan.work.under("with-data"), regions.painted(chosen)
    return replace(
        scan,
        work=work,
        part=store_mask(work, "part", partial(_without, scan.part, blanks), scan.shape),
        blanks=Union(scan.blanks, blanks) if scan.blanks else blanks,
        gaps=scan.gaps + gaps_of("no data", regions, chosen),
    )


def _air(voxels: Any, sigma: float, fields: Fields, rings: Shared | None, box: Box) -> Marked:
    if fields.threshold is None:
        return None
    outer, inner = grown(box, int(3 * sigma + 0.5), voxels.shape)
    grey = voxels[outer] - np.float32(fields.noise) * rings.array[outer[1:]] if rings else voxels[outer]
    return smoothed(grey, sigma, 3)[inner] <= interpolated(fields.threshold.array, FIELD_STEP, box)


def _without(mask: Any, other: Any, box: Box) -> np.ndarray:
    return mask[box] & ~other[box]
