"""Training batches: crops of sound material with defects implanted in them."""

import numpy as np

from flawlight.arrays.filters import padded
from flawlight.volumes.training.crops import CROP, INSIDE, SKIN, STRIDE, Crop
from flawlight.volumes.training.implanting import implant
from flawlight.volumes.training.implants import draw_implant

_BANK = 1500  # implant shapes
_IMPLANTS = 10  # tried in a crop that is all material


def network_input(residual: np.ndarray) -> np.ndarray:
    """Linear near the noise, logarithmic far from it, so that faint pores and air both fit."""
    return 2 * np.arcsinh(np.clip(residual, -1000, 1000) / 4, dtype=np.float32)


class Batches:
    """Makes batches of (input, target, weight), each of shape (batch, 1, z, y, x)."""

    def __init__(self, blocks: list[Crop], batch: int, rng: np.random.Generator) -> None:
        self.blocks, self.batch = blocks, batch
        filled = np.array([block.part.mean() for block in blocks])
        # Nearly all false calls are made at the surface, so blocks that hold some come up more often.
        odds = np.where(filled == 1, 1, 3 * np.minimum(0.1 + 4 * filled, 1))
        self.odds = odds / odds.sum()
        smallest = np.min([block.zones.shape for block in blocks], axis=0)
        self.shape = np.minimum(CROP, -(-smallest // STRIDE) * STRIDE)
        self.bank = [draw_implant(rng) for _ in range(_BANK)]

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        chosen = rng.choice(len(self.blocks), self.batch, p=self.odds)
        crops = [self._example(self.blocks[index], rng) for index in chosen]
        return tuple(np.stack(arrays)[:, None] for arrays in zip(*crops, strict=True))

    def _example(self, block: Crop, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        # Now and then a crop ends short and is mirrored out, as the far faces of a scan are.
        size = np.minimum(
            self.shape - rng.integers(STRIDE, size=3) * (rng.random(3) < 0.15), block.zones.shape
        )
        start = rng.integers(block.zones.shape - size + 1)
        crop = block[tuple(map(slice, start, start + size))]
        inside = crop.zones == INSIDE
        attempts = rng.poisson(_IMPLANTS * np.sqrt(inside.sum() / CROP**3))
        implanted = implant(crop, self.bank, attempts, rng, skew=2.5)  # the faint ones teach the most
        target = implanted.labels > 0
        weight = (inside | (crop.zones == SKIN)).astype(np.float32)
        weight[implanted.fringe] /= 2
        owners = implanted.labels[target]  # a small defect matters nearly as much as a large one
        weight[target] = np.clip(np.sqrt(60 / np.bincount(owners)[owners]), 0.3, 4)
        arrays = (
            network_input(implanted.residual * rng.uniform(0.8, 1.25)),
            target.astype(np.float32),
            weight,
        )
        # Noise and artefacts differ along the axis of rotation, so z is only ever flipped.
        flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
        order = (0, 2, 1) if self.shape[1] == self.shape[2] and rng.random() < 0.5 else (0, 1, 2)
        return tuple(padded(np.flip(array, flips).transpose(order), STRIDE) for array in arrays)
