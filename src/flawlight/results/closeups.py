"""The grey values that a result keeps: three slices through each defect, over a coarse copy of the scan."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from flawlight.arrays.boxes import Box, between, corner, sides, whole
from flawlight.io.failures import expecting
from flawlight.results.folder import CLOSE_UPS, REVISIONS, read_pack
from flawlight.tiles.packs import Pack, Packer, all_below
from flawlight.tiles.regions import Regions
from flawlight.tiles.windows import absolute
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.reviewed import Reviewed

MOST_BYTES = 64 << 20
"""Of slices for one revision. That is about 18,000 small defects at 16 bits."""

_COARSE = 64  # samples along the scan's longest side
_REACH, _LEAST_REACH = 0.7, 12  # from a defect's middle: in its own longest sides, and in voxels
_TOGETHER = 300  # slices that are packed as one


def cuts_through(found: Reviewed, number: int, scan: Scan, *, as_in_format_3: bool = False) -> list[Box]:
    """Return three boxes through a row of the table, one voxel thick along z, y and x.

    They meet in its middle, unless it is bent or lies along the surface, and so has its middle outside it.
    """
    points, spacing = found.boundaries[number - 1], scan.spacing
    low, high = points.min(axis=0), points.max(axis=0) + 1
    middle = (low + high - 1) // 2
    row = found.table["row"][number - 1]
    is_detected = number <= found.detected_count  # what is added later must not move a stored slice
    if is_detected and found.regions.labels[between(middle, middle + 1)].item() != row + 1:
        if as_in_format_3:
            middle = points[np.linalg.norm((points - middle) * spacing, axis=1).argmin()]
        else:
            middle = _best_shown(found.regions, row)
            low, high = np.minimum(low, found.regions.low[row]), np.maximum(high, found.regions.high[row])
    reach = max(_REACH * ((high - low) * spacing).max(), _LEAST_REACH * spacing.min())
    margin = np.maximum(reach / spacing, 2)
    box = between(((low + high) / 2 - margin).clip(0), np.minimum((low + high) / 2 + margin, scan.shape))
    return [(*box[:axis], slice(at, at + 1), *box[axis + 1 :]) for axis, at in enumerate(middle.tolist())]


def _best_shown(regions: Regions, row: int) -> np.ndarray:
    """Return the voxel of a region whose three slices together hold most of it."""
    low, high = regions.low[row], regions.high[row]
    step = _coarse_step(tuple(high - low))
    # A coarse look at a large region finds none of it only if it is very thin.
    while not len(own := np.argwhere(regions.labels[tuple(map(slice, low, high, [step] * 3))] == row + 1)):
        step -= 1
    areas = [np.bincount(along)[along] for along in own.T]
    return low + step * own[np.log(areas).sum(axis=0).argmax()]


def coarse_copy(scan: Scan) -> np.ndarray:
    """Return every few voxels of a scan."""
    step = _coarse_step(scan.shape)
    return scan.voxels[tuple(slice(0, side, step) for side in scan.shape)]


def _coarse_step(shape: tuple[int, ...]) -> int:
    return -(-max(shape) // _COARSE)


def pack_close_ups(scan: Scan, found: Reviewed, numbers: Iterable[int]) -> bytes:
    """Return a file of the slices through these rows, in their order, for as many as there is room."""
    packer, boxes, room = Packer(), [], MOST_BYTES // scan.voxels[whole((1, 1, 1))].itemsize
    for number in dict.fromkeys(numbers):
        cuts = cuts_through(found, number, scan)
        if (room := room - sum(sides(cut).prod() for cut in cuts)) < 0:
            break
        boxes += cuts
    for first in range(0, len(boxes), _TOGETHER):
        scan.work.progress("Keeping close-ups", first, len(boxes))
        values = [scan.voxels[box].ravel() for box in boxes[first : first + _TOGETHER]]
        packer.add_arrays(f"slices/{first // _TOGETHER}", {"values": np.concatenate(values)})
    scan.work.progress("Keeping close-ups", len(boxes), len(boxes))
    ends = [(corner(box), corner(box) + sides(box)) for box in boxes]
    packer.add_arrays("boxes", {"ends": np.reshape(ends, (-1, 2, 3)).astype(int) + corner(scan.roi)})
    packer.add_json("scan", scan.checksum)
    return packer.finished()


@dataclass(frozen=True, eq=False)
class CloseUps:
    """Gives any box of the uncropped scan, as well as what was kept allows."""

    shape: tuple[int, ...]
    coarse: np.ndarray
    checksum: str = ""
    folder: Path | None = None
    """The result's. Its files of slices are read when a grey value is first wanted."""
    _read: "dict[Path, _Slices]" = field(default_factory=dict, repr=False)

    def __getitem__(self, box: Box) -> np.ndarray:
        places = (np.arange(span.start, span.stop, span.step) for span in box)
        step, last = _coarse_step(self.shape), np.subtract(self.coarse.shape, 1)
        values = self.coarse[np.ix_(*map(np.minimum, ((at + step // 2) // step for at in places), last))]
        for slices in self._slices:
            for index, here, there in slices.meeting(box):
                values[here] = slices.values(index)[there]
        return values

    def shows(self, box: Box) -> bool:
        """Return whether every voxel of a box was kept as it is."""
        is_kept = np.full(sides(box), _coarse_step(self.shape) == 1)
        for slices in self._slices:
            for _, here, _ in slices.meeting(box):
                is_kept[here] = True
        return bool(is_kept.all())

    @property
    def _slices(self) -> "list[_Slices]":
        if folder := self.folder:
            for file in set(folder.glob(f"{REVISIONS}/*/{CLOSE_UPS}")).difference(self._read):
                pack = read_pack(folder, file.relative_to(folder).as_posix())
                self._read[file] = _Slices(pack, self.shape, self.checksum)
        return list(self._read.values())


class _Slices:
    """One file of close-ups."""

    def __init__(self, pack: Pack, shape: tuple[int, ...], checksum: str) -> None:
        with expecting(pack.path, "the close-ups"):
            self.low, self.high = pack.arrays("boxes")["ends"].reshape(-1, 2, 3).transpose(1, 0, 2)
        is_inside = all_below(self.low, self.high) and all_below(self.high - 1, shape)
        pack.require(is_inside and pack.json("scan") == checksum, "the scan that it is of")
        self.pack, self._unpacked = pack, lru_cache(8)(pack.arrays)
        self.starts = np.r_[0, (self.high - self.low).prod(axis=1).cumsum()]

    def meeting(self, box: Box) -> Iterable[tuple[int, Box, Box]]:
        """Yield each slice that has some of a box, with where that lies in the box and in the slice."""
        start, steps = corner(box), np.array([span.step or 1 for span in box])
        near = np.flatnonzero((self.low[:, 0] < box[0].stop) & (self.high[:, 0] > box[0].start))
        first = (-((start - self.low[near]) // steps)).clip(0)
        stop = np.minimum(-((start - self.high[near]) // steps), sides(box))
        for at in np.flatnonzero((first < stop).all(axis=1)).tolist():
            here, low = between(first[at], stop[at]), self.low[near[at]]
            spans = zip(absolute(here, box), low, strict=True)
            yield (
                near[at],
                here,
                tuple(slice(one.start - end, one.stop - end, one.step) for one, end in spans),
            )

    def values(self, index: int) -> np.ndarray:
        entry = index // _TOGETHER
        first, stop = self.starts[index : index + 2] - self.starts[entry * _TOGETHER]
        with expecting(self.pack.path, "the close-ups"):
            values = self._unpacked(f"slices/{entry}")["values"]
            return values[first:stop].reshape(self.high[index] - self.low[index])
