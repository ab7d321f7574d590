"""The separate bodies in a scan, and which of them are the parts."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.tiles.regions import Marked, find_regions
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.scan import Scan

_LARGE = 0.005  # of the largest body: anything smaller is debris


def number_parts(scan: Scan) -> Scan:
    """Take the largest bodies for the parts, and note a gap if there are more or fewer than expected.

    Parts are numbered by their centres: along x within a row, rows along y, and levels along z.
    """
    bodies = find_regions(scan.work, "parts", partial(_part, scan), scan.shape)
    large = bodies.sizes >= _LARGE * bodies.sizes.max()
    rows = np.argsort(-bodies.sizes, kind="stable")[: min(scan.parts, large.sum())]
    gaps = gaps_of("second body", bodies, large & ~np.isin(np.arange(len(bodies)), rows))
    if len(rows) < scan.parts:
        gaps += (Gap("missing part", 0, detail=f"{len(rows)}, against {scan.parts}"),)
    centres, reach = (bodies.low + bodies.high)[rows] / 2, (bodies.high - bodies.low)[rows].min(axis=0) / 2
    order = np.lexsort([_ranks(centres[:, axis], reach[axis]) for axis in (2, 1, 0)])
    numbers = np.zeros(len(bodies), np.int32)
    numbers[rows[order]] = np.arange(1, len(rows) + 1)
    return replace(scan, numbers=bodies.painted(numbers) if scan.parts > 1 else None, gaps=scan.gaps + gaps)


def _part(scan: Scan, box: Box) -> Marked:
    return scan.part[box] if scan.part.may_hold(box) else None


def _ranks(places: np.ndarray, reach: float) -> np.ndarray:
    """Return the row that each place is in. A new row starts where the places step by more than `reach`."""
    order = places.argsort()
    return np.cumsum(np.diff(places[order], prepend=places.min()) > reach)[order.argsort()]


def part_numbers(scan: Scan) -> list[Any]:
    """Return the numbers of the parts that were found, or only None in a scan of one part."""
    numbers = scan.uncropped.numbers
    return list(range(1, numbers.values.max() + 1)) if numbers else [None]
