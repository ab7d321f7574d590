"""Turn the candidates into calibrated calls, and the maps into the volumes that users get."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from flawlight.io.volume import Box
from flawlight.stats.calls import CallMap
from flawlight.tiles.grid import sides
from flawlight.tiles.regions import Painter
from flawlight.volumes.candidates import OUTLINE, to_score
from flawlight.volumes.refining import Refined
from flawlight.volumes.scoring import Maps

CALL = 0.5
"""A candidate is called when it is more likely real than not."""


@dataclass(frozen=True)
class Probabilities:
    """A voxel's probability is that of its candidate, times the chance that the outline takes the voxel in."""

    maps: Maps
    factors: Painter
    elsewhere: float

    def __getitem__(self, box: Box) -> np.ndarray:
        """The probability and its uncertainty. Further digits are noise, and would swell the files."""
        both, (places, values) = np.zeros((2, *sides(box)), np.float32), self.maps.points(box)
        factors = self.factors[box][places] if len(values) else np.zeros(0)
        both[:, *places] = np.minimum(values.T * np.where(factors > 0, factors, self.elsewhere), 1).round(3)
        return both


@dataclass(frozen=True)
class Calls:
    candidates: pl.DataFrame
    """`row` among the regions, `probability` and `uncertainty`."""
    probabilities: Probabilities

    @property
    def called(self) -> np.ndarray:
        return self.candidates["probability"].to_numpy() >= CALL


def make_calls(found: Refined, calls: CallMap, voxels: int) -> Calls:
    calibrated, (peak, doubt) = calls.for_scan(found.scores.round(2), voxels), found.peaks[:, 3:].T
    low, probability, high = (calibrated(to_score(peak + k * doubt)) for k in (-1, 0, 1))
    factors = np.zeros(len(found.regions), np.float32)
    factors[found.rows] = probability / peak
    table = pl.DataFrame(
        {"row": found.rows, "probability": probability.round(3), "uncertainty": ((high - low) / 2).round(3)}
    )
    elsewhere = min(float(calibrated(np.zeros(1))[0]) / OUTLINE, 1)
    return Calls(table, Probabilities(found.maps, found.regions.painted(factors), elsewhere))
