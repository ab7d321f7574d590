"""What an inspection may not have seen, though it found nothing there."""

from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, grown, tiles
from flawlight.arrays.morphology import eroded
from flawlight.tiles.regions import Marked, find_regions
from flawlight.tiles.work import TILE, Work
from flawlight.volumes.scan.extent import Extent
from flawlight.volumes.scan.scan import Scan

_LEAST_HOLE = 4  # voxels


def blank_slices(scan: Scan, extent: Extent, blank: np.ndarray) -> list[str]:
    """Runs of constant slices that cut through the part, as an aborted copy leaves them.

    Those that only go on with air of one value are padding.
    """
    holds, cutting = np.r_[extent.profile(0) > 0, False] & ~np.r_[blank, False], []
    for start, stop in _runs(blank):
        beside = [z for z in (start - 2, stop + 1) if 0 <= z < len(blank) and holds[z]]
        if len(beside) == 2 or (beside and not _is_air(scan, start, beside[0])):
            cutting.append((start, stop))
    return [f"The scan is blank in {_slices(cutting)}, where the part goes on."] if cutting else []


def mask_holes(work: Work, scan: Scan, designed: int) -> list[str]:
    """A mask made by a threshold leaves out the very voids that were to be found."""
    rest = find_regions(work, "unmasked", partial(_not_part, scan), scan.shape, diagonal=False)
    enclosed = ((rest.low > 0) & (rest.high < scan.shape)).all(axis=1) & (rest.sizes >= _LEAST_HOLE)
    if (holes := int(enclosed.sum())) <= designed:
        return []
    return [
        f"The mask has {holes:,} enclosed hole{'s' * (holes > 1)}, and voids there were not inspected. "
        "Fill them, unless they are designed."
    ]


def unmasked_share(work: Work, scan: Scan, extent: Extent) -> float:
    """Of the material in the scan, how much lies clear of a user's mask."""
    beyond = sum(work.map(partial(_unmasked, scan), tiles(scan.shape, TILE)))
    return beyond / (beyond + extent.voxels)


def _unmasked(scan: Scan, box: Box) -> int:
    outer, inner = grown(box, 2, scan.shape)
    return int(np.count_nonzero(eroded(~scan.air[outer] & ~scan.part[outer], 2)[inner]))


def _not_part(scan: Scan, box: Box) -> Marked:
    return ~scan.part[box]


def _is_air(scan: Scan, blank: int, other: int) -> bool:
    _, rows, columns = scan.shape
    value = scan.voxels[blank : blank + 1, 0:1, 0:1].item()
    near = scan[slice(other, other + 1), slice(0, rows), slice(0, columns)]
    air = near.grey[eroded(~near.part, 3)]
    return bool(air.size and (air == value).mean() > 0.9)


def _runs(flags: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2).tolist()


def _slices(runs: list[tuple[int, int]]) -> str:
    names = [f"{a}" if b == a + 1 else f"{a} to {b - 1}" for a, b in runs]
    plural, more = "s" * (sum(b - a for a, b in runs) > 1), " and more" * (len(runs) > 5)
    return f"slice{plural} {', '.join(names[:5])}{more}"
