"""Training batches: crops of sound material with defects implanted in them."""

from collections import deque
from functools import cache
from typing import NamedTuple

import numpy as np

from flawlight.arrays.filters import padded, smoothed
from flawlight.arrays.morphology import dilated
from flawlight.kernels.cells import compress
from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.crops import CROP, DEFECT, HELD_AIR, IGNORED, INSIDE, STRIDE, SUSPECT, Crop
from flawlight.volumes.training.implanting import implant
from flawlight.volumes.training.implants import Bank

_IMPLANTS = 26  # tried in a crop that is all material
_REMEMBERED = 150  # batches, each of which leaves its hardest crop to be shown again
_ECHO = 2  # crops in a batch are recent ones, mirrored anew: making a crop costs as much as learning from it
_RECENT = 60  # crops, among which those are chosen
_SHIFT = 0.3  # of the room that a crop has in its source, by which it moves when it is shown again

_Place = tuple[int, np.ndarray]
"""A crop's source, and how far along each axis of that it was cut."""


def network_input(residual: np.ndarray, floor: np.ndarray, design: NetworkDesign) -> np.ndarray:
    """Return the network's three channels, with each side mirrored out to a multiple of its stride.

    The first is the residual, less most of what the 5x5x5 voxels around lead one to expect. Otherwise the
    step from air to material outweighs all else, and a crack in a thin wall is learnt far more slowly. The
    second is how far the residual lies outside the expected band, and the third is that band's `floor`. Each
    is compressed, linearly near the noise and logarithmically beyond, so that pores and air fit.
    """
    residual, floor = (np.ascontiguousarray(padded(one, STRIDE), np.float32) for one in (residual, floor))
    values = np.empty((3, *residual.shape), np.float32)
    compress(residual.reshape(-1), floor.reshape(residual.size), values.reshape(3, -1))
    if design.high_pass:
        values[0] -= smoothed(values[0], 2.0, truncate=1) * np.float32(design.high_pass)
    return values


@cache
def _bank() -> Bank:
    """Return the shapes that every training chooses from. Drawing them takes as long as 30 steps."""
    return Bank.drawn(np.random.default_rng(0), compact=1100, extended=300)


class Batch(NamedTuple):
    """Each array has the shape (batch, channel, z, y, x). Only the inputs have more than one channel."""

    inputs: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    untouched: np.ndarray
    """1 away from the implants, where any call is on the scan's own material."""


class Batches:
    """Makes batches. One crop in each is from a place where the network lately made false calls."""

    def __init__(self, crops: list[Crop], size: int, design: NetworkDesign) -> None:
        self.crops, self.size, self.design, self.made = crops, size, design, 0
        filled = np.array([crop.part.mean() for crop in crops])
        # Nearly all false calls are made at the surface, so crops that hold some come up more often.
        odds = np.where(filled == 1, 1, 3 * np.minimum(0.1 + 4 * filled, 1))
        odds *= [1 + crop.thinness for crop in crops]
        self.odds = odds / odds.sum()
        smallest = np.min([crop.zones.shape for crop in crops], axis=0)
        self.shape = np.minimum(CROP, -(-smallest // STRIDE) * STRIDE)
        self.places: list[_Place] = []
        """Those of the last batch."""
        self.hard: deque[_Place] = deque(maxlen=_REMEMBERED)
        self.recent: deque[tuple[_Place, np.ndarray]] = deque(maxlen=_RECENT)

    def __call__(self, rng: np.random.Generator, with_suspects: bool = False) -> Batch:
        """Return the next batch. The suspects at the surface are taught as sound only `with_suspects`."""
        repeats = _ECHO if len(self.recent) == _RECENT else 0
        again = [self.recent[index] for index in rng.integers(_RECENT, size=repeats)]
        chosen = rng.choice(len(self.crops), self.size - repeats, p=self.odds)
        places = [(index, rng.random(3)) for index in chosen]
        if len(self.hard) == _REMEMBERED:
            index, where = self.hard[rng.integers(_REMEMBERED)]
            places[0] = index, (where + rng.uniform(-_SHIFT, _SHIFT, 3)).clip(0, 0.999)
        fresh = [(place, self._example(place, with_suspects, rng)) for place in places]
        self.recent.extend(fresh)
        self.made += 1
        self.places = [place for place, _ in fresh + again]
        turned = [self._turned(example, rng) for _, example in fresh + again]
        return Batch(*np.split(np.array(turned), [-3, -2, -1], axis=1))

    def _turned(self, example: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Mirror an example at random. Noise and artefacts differ along z, so only y and x are swapped."""
        flipped = np.flip(example, tuple(1 + np.flatnonzero(rng.random(3) < 0.5)))
        return flipped.swapaxes(2, 3) if self.shape[1] == self.shape[2] and rng.random() < 0.5 else flipped

    def remember(self, hardest: int) -> None:
        """Note which crop of the last batch had the worst false calls."""
        self.hard.append(self.places[hardest])

    def _example(self, place: _Place, with_suspects: bool, rng: np.random.Generator) -> np.ndarray:
        """Cut a crop, implant defects, and return its arrays of a `Batch`."""
        source, where = self.crops[place[0]], place[1]
        # Now and then a crop ends short and is mirrored out, as the far faces of a scan are.
        shortfall = rng.integers(STRIDE, size=3) * (rng.random(3) < 0.15)
        size = np.minimum(self.shape - shortfall, source.zones.shape)
        start = (where * (source.zones.shape - size + 1)).astype(int)
        crop = source[tuple(map(slice, start, start + size))]
        # A crop of lattice has little material, and as much to teach as a solid one.
        attempts = rng.poisson(
            _IMPLANTS * (np.count_nonzero((crop.zones == INSIDE) | crop.thin) / CROP**3) ** 0.25
        )
        implanted = implant(crop, _bank(), attempts, rng, not self.design.skin)
        target, untaught = implanted.labels > 0, (crop.zones == IGNORED) | (crop.zones == HELD_AIR)
        if not with_suspects:
            untaught |= crop.zones == SUSPECT
        open_mouths = ~crop.part & (dilated(untaught, 2) | implanted.fringe)
        weight = (~(untaught | open_mouths)).astype(np.float32)
        weight[implanted.fringe] /= 2
        owners = implanted.labels[target]  # a small defect matters nearly as much as a large one
        weight[target] = np.clip(np.sqrt(60 / np.bincount(owners)[owners]), 0.3, 4)
        target |= crop.zones == DEFECT
        gain = np.float32(rng.uniform(0.8, 1.25))
        rest = (padded(array, STRIDE).astype(np.float32) for array in (target, weight, ~dilated(target, 2)))
        return np.stack([*network_input(gain * implanted.residual, gain * crop.floor, self.design), *rest])
