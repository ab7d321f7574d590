"""Training, calibration and test scans. No scan is in two of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.scans.masks import load_truth, match_masks, visible
from flawlight.io.volume import MAX_VOXELS
from flawlight.simulate import simulate_scan
from flawlight.volumes.expected.expect import load
from flawlight.volumes.scan.scan import ScanView


@dataclass(frozen=True)
class Example:
    """A scan with the mask of its defects."""

    volume: Volume
    mask: Volume

    @cached_property
    def view(self) -> ScanView:
        """The whole scan, prepared and in memory."""
        return load(self.volume)

    @cached_property
    def truth(self) -> np.ndarray:
        """Which voxels are in a defect."""
        return load_truth(self.mask, self.volume, int(self.view.part.sum()))


@dataclass(frozen=True)
class Split:
    """The scans for training, for calibration and for testing."""

    training: list[Example]
    calibration: list[Example]
    test: list[Example]


def simulated_split(seed: int, quick: bool) -> Split:
    """Sound parts for training, and parts with defects for the rest. Each seed has parts of its own."""
    size, defects, counts = (64, 9, (3, 3, 3)) if quick else (96, 30, (8, 8, 16))
    groups = []
    for group, count in enumerate(counts):
        first = 10_000 + 1000 * seed + 100 * group
        parts = (
            simulate_scan(size=size, defects=defects if group else 0, seed=first + k) for k in range(count)
        )
        groups.append([Example(part.scan, Volume(part.mask)) for part in parts])
    return Split(*groups)


def labelled_files(folder: Path) -> list[tuple[Path, Path]]:
    """Return each scan in `folder`/scans with its mask in `folder`/masks.

    Raises:
        InputError: If there are fewer than three scans, or one has no mask.
    """
    if not (folder / "scans").is_dir() or not (folder / "masks").is_dir():
        raise InputError(f"{folder}: needs a folder scans/, and a folder masks/ with files of the same names")
    scans = visible(folder / "scans")
    if len(scans) < 3:
        raise InputError(f"{folder}: holds {len(scans)} scans; training, calibration and test need one each")
    pairs = []
    for scan, mask in zip(scans, match_masks(scans, [folder / "masks"]), strict=True):
        if mask is None:
            raise InputError(f"{scan}: has no mask of the same name in {folder / 'masks'}")
        pairs.append((scan, mask))
    return pairs


def folder_split(pairs: list[tuple[Path, Path]], seed: int) -> Split:
    """Split `pairs` of scans and masks into thirds, shuffled by the `seed`.

    Raises:
        InputError: If they are too large, or the calibration or the test scans have no defect.
    """
    order = np.random.default_rng(seed).permutation(len(pairs))
    examples = [Example(*map(open_volume, pairs[index])) for index in order]
    if (voxels := sum(math.prod(example.volume.shape) for example in examples)) > MAX_VOXELS:
        raise InputError(
            f"{pairs[0][0].parent}: holds {voxels:,} voxels, and a study's limit is {MAX_VOXELS:,}"
        )
    split = Split(examples[1::3], examples[2::3], examples[::3])
    for name, group in (("calibration", split.calibration), ("test", split.test)):
        if not sum(example.truth.any() for example in group):
            raise InputError(
                f"{pairs[0][1].parent}: seed {seed} leaves no defect in the {name} scans; add scans"
            )
    return split
