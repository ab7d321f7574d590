"""Turn the candidates into calibrated calls, and the maps into the volumes that users get."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box, sides
from flawlight.tiles.regions import Painter
from flawlight.volumes.calls.call_map import CallMap
from flawlight.volumes.calls.candidates import OUTLINE, to_score
from flawlight.volumes.calls.maps import Maps
from flawlight.volumes.calls.refining import Refined

CALL = 0.5
"""A candidate is called when it is more likely real than not."""

DOUBTFUL = 0.4
"""One that is this likely is measured, and can keep a part from being accepted. Below it most are rings."""


@dataclass(frozen=True)
class Probabilities:
    """A voxel's probability is that of its candidate, times the chance that the outline takes the voxel
    in."""

    maps: Maps
    factors: Painter
    elsewhere: float

    def points(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Where the probability may not be zero, and it and its uncertainty there.

        Further digits are noise.
        """
        places, values = self.maps.points(box)
        factors = self.factors[box][places] if len(values) else np.zeros(0)
        return places, np.minimum(values.T * np.where(factors > 0, factors, self.elsewhere), 1).round(
            3
        ).astype(np.float32)

    def __getitem__(self, box: Box) -> np.ndarray:
        both, (places, values) = np.zeros((2, *sides(box)), np.float32), self.points(box)
        both[0][places], both[1][places] = values
        return both


@dataclass(frozen=True)
class Calls:
    candidates: pl.DataFrame
    """`row` among the regions, `score`, `probability`, `uncertainty`, `draw_spread` and `called`."""
    probabilities: Probabilities
    least_score: float
    """That is called in this scan."""

    @property
    def called(self) -> np.ndarray:
        return self.candidates["called"].to_numpy()

    @property
    def worth_measuring(self) -> pl.DataFrame:
        return self.candidates.filter(pl.col("probability") >= DOUBTFUL)


def make_calls(found: Refined, calls: CallMap, voxels: int, least_score: float) -> Calls:
    """A model that was fitted for a rate of false calls has a `least_score` too."""
    calibrated, (peak, doubt) = calls.for_scan(found.scores.round(2), voxels), found.peaks[:, 3:].T
    low, probability, high = (calibrated(to_score(peak + k * doubt)) for k in (-1, 0, 1))
    factors = np.zeros(len(found.regions), np.float32)
    factors[found.rows] = probability / peak
    columns = {
        "row": found.rows,
        "score": found.scores,
        "probability": probability.round(3),
        "uncertainty": ((high - low) / 2).round(3),
    }
    columns |= {
        "draw_spread": found.draw_spread,
        "called": (probability.round(3) >= CALL) & (found.scores >= least_score),
    }
    elsewhere, grid = min(float(calibrated(np.zeros(1))[0]) / OUTLINE, 1), np.linspace(0, 15, 1501)
    least = max(float(grid[(calibrated(grid) >= CALL).argmax()]), least_score)
    return Calls(
        pl.DataFrame(columns), Probabilities(found.maps, found.regions.painted(factors), elsewhere), least
    )
