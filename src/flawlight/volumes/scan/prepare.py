"""From a scan's file to its part, background and noise."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from flawlight.arrays.boxes import Box, grown, whole
from flawlight.arrays.filters import interpolated, smoothed
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.volume import check_fits
from flawlight.meltpool.indications import for_detector
from flawlight.tiles.regions import Marked, store_mask
from flawlight.tiles.staging import Staged, stage_grey, stage_mask
from flawlight.tiles.work import Scratch, Shared, Work
from flawlight.volumes.scan.background import find_fields
from flawlight.volumes.scan.cavities import with_cavities
from flawlight.volumes.scan.overview import take_overview
from flawlight.volumes.scan.part import find_part
from flawlight.volumes.scan.scan import FIELD_STEP, Scan, ScanView

_THINNEST = 4


@dataclass(frozen=True)
class Inputs:
    name: str
    grey: Staged
    valid: Staged | None
    mask: Staged | None
    """The user's own part."""
    is_build: bool
    """Melt-pool data has no air in it, however dim a place is."""

    @property
    def checksums(self) -> list[str | None]:
        return [one.checksum if one else None for one in (self.grey, self.valid, self.mask)]


def temporary_work(**settings: Any) -> Work:
    scratch = Scratch()
    return Work(scratch.path, threads=torch.get_num_threads(), scratch=scratch, **settings)


def read_inputs(work: Work, volume: Volume, mask: Volume | None = None) -> Inputs:
    if min(volume.shape) < _THINNEST:
        raise InputError(
            f"{volume.name}: has shape {volume.shape}, but each side needs {_THINNEST} voxels or more"
        )
    if volume.first_layer is not None:
        volume, melted = for_detector(volume)
        mask = mask or melted
    valid = None if volume.valid is None else stage_mask(work, "valid", volume.valid, volume.name)
    part = stage_mask(work, "mask", mask.data, mask.name) if mask else None
    return Inputs(volume.name, stage_grey(work, volume, valid), valid, part, volume.first_layer is not None)


def survey_scan(work: Work, inputs: Inputs) -> Scan:
    work, voxels = work.titled("Finding the part"), inputs.grey.voxels
    limits = [one.voxels for one in (inputs.valid, inputs.mask) if one]
    overview = take_overview(work, voxels, inputs.is_build)
    fields = find_fields(work, overview, limits[-1] if limits else None)
    # Smooth no more than the noise demands: a thin skin over a pore must survive.
    clarity = (overview.contrast or 1) / max(overview.noise * np.sqrt(8), 1e-30)
    sigma = float(np.clip(0.28 * (14 / clarity) ** (2 / 3) + 0.25, 0.4, 2))
    air = store_mask(work, "air", partial(_air, voxels, sigma, fields.threshold), voxels.shape)
    found: Any = inputs.mask.voxels if inputs.mask else find_part(work, air)
    part, missing = found, None
    if limits:
        valid = inputs.valid and inputs.valid.voxels
        part = store_mask(work, "part", partial(_with_data, found, valid, True), voxels.shape)
        missing = store_mask(work, "missing", partial(_with_data, found, valid, False), voxels.shape)
    if not part.values.any():
        cause = "the mask is empty" if inputs.mask else "material must be brighter than air"
        raise InputError(f"{inputs.name}: no part was found in it; {cause}")
    return with_cavities(
        work,
        Scan(
            voxels,
            fields.background,
            fields.noise,
            fields.contrast,
            fields.grey_step,
            fields.air,
            part,
            air,
            missing=missing,
            is_build=inputs.is_build,
        ),
    )


def load(volume: Volume) -> ScanView:
    """The whole of a scan that fits in memory."""
    check_fits(volume.name, volume.shape)
    work = temporary_work()
    survey = survey_scan(work, read_inputs(work, volume))[whole(volume.shape)]
    for name in ("grey", "part", "voids", "cavities"):  # read now, because the folder is about to go
        getattr(survey, name)
    return survey


def _air(voxels: Any, sigma: float, threshold: Shared | None, box: Box) -> Marked:
    if threshold is None:
        return None
    outer, inner = grown(box, int(3 * sigma + 0.5), voxels.shape)
    return smoothed(voxels[outer], sigma, 3)[inner] <= interpolated(threshold.array, FIELD_STEP, box)


def _with_data(part: Any, valid: Any, wanted: bool, box: Box) -> Marked:
    return part[box] & ((True if valid is None else valid[box]) == wanted)
