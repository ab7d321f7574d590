"""Training batches: crops of sound material with defects implanted in them."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flawlight.arrays.filters import padded, smoothed
from flawlight.arrays.morphology import dilated
from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.crops import CROP, DEFECT, HELD_AIR, IGNORED, INSIDE, STRIDE, SUSPECT, Crop
from flawlight.volumes.training.implanting import implant
from flawlight.volumes.training.implants import Bank

_IMPLANTS = 26  # tried in a crop that is all material
_THIN_ROOM = 2000  # voxels of wall or strut, from which a crop comes up twice as often
_REMEMBERED = 150  # batches, each of which leaves its hardest crop to be shown again
_SHIFT = 0.3  # of the room that a crop has in its source, by which it moves when it is shown again


def network_input(residual: np.ndarray, design: NetworkDesign) -> np.ndarray:
    """Compress the residual, linearly near the noise and logarithmically beyond, so that pores and air fit.

    Then take off most of the grey value that the 5x5x5 voxels around lead one to expect. Otherwise the step
    from air to material outweighs all else, and a crack in a thin wall is learnt far more slowly.
    """
    values = 2 * np.arcsinh(np.clip(residual, -1000, 1000) / 4, dtype=np.float32)
    if design.high_pass:
        values -= np.float32(design.high_pass) * smoothed(values, 2.0, truncate=1)
    return values


class Batch(NamedTuple):
    """Each array has the shape (batch, 1, z, y, x)."""

    inputs: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    untouched: np.ndarray
    """1 away from the implants, where any call is on the scan's own material."""


class Batches:
    """Makes batches. One crop in each is from a place where the network lately made false calls."""

    def __init__(self, crops: list[Crop], size: int, design: NetworkDesign, rng: np.random.Generator) -> None:
        self.crops, self.size, self.design = crops, size, design
        filled = np.array([crop.part.mean() for crop in crops])
        # Nearly all false calls are made at the surface, so crops that hold some come up more often.
        odds = np.where(filled == 1, 1, 3 * np.minimum(0.1 + 4 * filled, 1))
        odds *= [1 + min(crop.thin.sum() / _THIN_ROOM, 1) for crop in crops]
        self.odds = odds / odds.sum()
        smallest = np.min([crop.zones.shape for crop in crops], axis=0)
        self.shape = np.minimum(CROP, -(-smallest // STRIDE) * STRIDE)
        self.bank = Bank.drawn(rng, compact=1100, extended=300)
        self.places: list[tuple[int, np.ndarray]] = []
        """For each crop of the last batch: its source, and how far along each axis of that it was cut."""
        self.hard: deque[tuple[int, np.ndarray]] = deque(maxlen=_REMEMBERED)

    def __call__(self, rng: np.random.Generator, with_suspects: bool = False) -> Batch:
        """Return the next batch. The suspects at the surface are taught as sound only `with_suspects`."""
        chosen = rng.choice(len(self.crops), self.size, p=self.odds)
        self.places = [(index, rng.random(3)) for index in chosen]
        if len(self.hard) == _REMEMBERED:
            index, where = self.hard[rng.integers(_REMEMBERED)]
            self.places[0] = index, (where + rng.uniform(-_SHIFT, _SHIFT, 3)).clip(0, 0.999)
        examples = [
            self._example(self.crops[index], where, with_suspects, rng) for index, where in self.places
        ]
        return Batch(*(np.stack(arrays)[:, None] for arrays in zip(*examples, strict=True)))

    def remember(self, hardest: int) -> None:
        """Note which crop of the last batch had the worst false calls."""
        self.hard.append(self.places[hardest])

    def _example(
        self, source: Crop, where: np.ndarray, with_suspects: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """Cut a crop from `source`, implant defects, and return its arrays of a `Batch`."""
        # Now and then a crop ends short and is mirrored out, as the far faces of a scan are.
        shortfall = rng.integers(STRIDE, size=3) * (rng.random(3) < 0.15)
        size = np.minimum(self.shape - shortfall, source.zones.shape)
        start = (where * (source.zones.shape - size + 1)).astype(int)
        crop = source[tuple(map(slice, start, start + size))]
        # Noise and artefacts differ along the axis of rotation, so z is only ever flipped.
        flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
        order = (0, 2, 1) if self.shape[1] == self.shape[2] and rng.random() < 0.5 else (0, 1, 2)
        turned = {
            name: np.flip(getattr(crop, name), flips).transpose(order).copy()
            for name in ("residual", "zones", "thin")
        }
        crop = replace(crop, **turned)
        # A crop of lattice has little material, and as much to teach as a solid one.
        attempts = rng.poisson(
            _IMPLANTS * (np.count_nonzero((crop.zones == INSIDE) | crop.thin) / CROP**3) ** 0.25
        )
        implanted = implant(crop, self.bank, attempts, rng, not self.design.skin)
        target, untaught = implanted.labels > 0, (crop.zones == IGNORED) | (crop.zones == HELD_AIR)
        if not with_suspects:
            untaught |= crop.zones == SUSPECT
        open_mouths = ~crop.part & (dilated(untaught, 2) | implanted.fringe)
        weight = (~(untaught | open_mouths)).astype(np.float32)
        weight[implanted.fringe] /= 2
        owners = implanted.labels[target]  # a small defect matters nearly as much as a large one
        weight[target] = np.clip(np.sqrt(60 / np.bincount(owners)[owners]), 0.3, 4)
        target |= crop.zones == DEFECT
        residual = implanted.residual * np.float32(rng.uniform(0.8, 1.25))
        rest = (padded(array, STRIDE).astype(np.float32) for array in (target, weight, ~dilated(target, 2)))
        return network_input(padded(residual, STRIDE), self.design), *rest
