"""Turn a detector's raw maps into calibrated calls."""

import numpy as np
import polars as pl

from flawlight.stats.calls import CallMap
from flawlight.volumes.candidates import OUTLINE, Candidates, to_score

CALL = 0.5
"""A candidate is called when it is more likely real than not."""


def make_calls(
    found: Candidates, mean: np.ndarray, spread: np.ndarray, calls: CallMap, voxels: int
) -> tuple[pl.DataFrame, float]:
    """The calls, and the number of real defects that their probabilities assume.

    `mean` and `spread` are calibrated in place: a voxel's probability becomes that of its candidate,
    times the chance that the outline takes the voxel in.
    """
    calibrated = calls.for_scan(found.scores.round(2), voxels)
    peak, doubt = mean[found.peaks], spread[found.peaks]
    low, probability, high = (calibrated(to_score(peak + k * doubt)) for k in (-1, 0, 1))
    factor = np.full(found.labels.max() + 1, calibrated(np.zeros(1))[0] / OUTLINE)
    factor = np.minimum(factor, 1, dtype=np.float32)
    factor[found.ids] = probability / peak
    for plane, labels in enumerate(found.labels):
        for volume in (mean, spread):  # further digits are noise, and would make the files many times larger
            volume[plane] = np.minimum(volume[plane] * factor[labels], 1).round(3)
    table = pl.DataFrame(
        {"label": found.ids, "probability": probability.round(3), "uncertainty": ((high - low) / 2).round(3)}
    )
    return table.filter(pl.col("probability") >= CALL), float(probability.sum())
