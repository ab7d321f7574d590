"""Training batches: crops of sound material with defects implanted in them."""

import numpy as np

from flawlight.arrays.filters import padded
from flawlight.volumes.training.crops import CROP, INSIDE, SKIN, STRIDE, Crop
from flawlight.volumes.training.implanting import implant
from flawlight.volumes.training.implants import draw_implant

_BANK = 1500  # implant shapes
_IMPLANTS = 10  # tried in a crop that is all material


def network_input(residual: np.ndarray) -> np.ndarray:
    """Compress the residual, linearly near the noise and logarithmically beyond, so pores and air fit."""
    return 2 * np.arcsinh(np.clip(residual, -1000, 1000) / 4, dtype=np.float32)


class Batches:
    """Makes batches of (input, target, weight), each of shape (batch, 1, z, y, x)."""

    def __init__(self, crops: list[Crop], batch: int, rng: np.random.Generator) -> None:
        self.blocks = crops
        self.batch = batch
        filled = np.array([crop.part.mean() for crop in crops])
        # Nearly all false calls are made at the surface, so crops that hold some come up more often.
        odds = np.where(filled == 1, 1, 3 * np.minimum(0.1 + 4 * filled, 1))
        self.odds = odds / odds.sum()
        smallest = np.min([crop.zones.shape for crop in crops], axis=0)
        self.shape = np.minimum(CROP, -(-smallest // STRIDE) * STRIDE)
        self.bank = [draw_implant(rng) for _ in range(_BANK)]

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        chosen = rng.choice(len(self.blocks), self.batch, p=self.odds)
        examples = [self._example(self.blocks[index], rng) for index in chosen]
        return tuple(np.stack(arrays)[:, None] for arrays in zip(*examples, strict=True))

    def _example(self, source: Crop, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Cut a random crop from `source`, implant defects, and return its input, target and weight."""
        # Now and then a crop ends short and is mirrored out, as the far faces of a scan are.
        shortfall = rng.integers(STRIDE, size=3) * (rng.random(3) < 0.15)
        size = np.minimum(self.shape - shortfall, source.zones.shape)
        start = rng.integers(source.zones.shape - size + 1)
        crop = source[tuple(map(slice, start, start + size))]
        inside = crop.zones == INSIDE
        attempts = rng.poisson(_IMPLANTS * np.sqrt(inside.sum() / CROP**3))
        implanted = implant(crop, self.bank, attempts, rng, skew=2.5)  # the faint ones teach the most
        target = implanted.labels > 0
        weight = (inside | (crop.zones == SKIN)).astype(np.float32)
        weight[implanted.fringe] /= 2
        owners = implanted.labels[target]  # a small defect matters nearly as much as a large one
        weight[target] = np.clip(np.sqrt(60 / np.bincount(owners)[owners]), 0.3, 4)
        gain = rng.uniform(0.8, 1.25)
        arrays = (network_input(implanted.residual * gain), target.astype(np.float32), weight)
        # Noise and artefacts differ along the axis of rotation, so z is only ever flipped.
        flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
        order = (0, 2, 1) if self.shape[1] == self.shape[2] and rng.random() < 0.5 else (0, 1, 2)
        return tuple(padded(np.flip(array, flips).transpose(order), STRIDE) for array in arrays)
