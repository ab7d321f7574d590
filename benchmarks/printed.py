"""Accuracy and calibration on simulated printed parts: fit on 3 sound ones, and inspect others.

Usage: printed.py MODEL [SEED]. The model is fitted and saved there, unless it exists.
"""

import sys
from pathlib import Path

import numpy as np

from flawlight import VolumeDetector
from flawlight.arrays.blocks import block_counts
from flawlight.simulate import simulate_scan
from flawlight.stats.matching import real_calls, score_defects
from flawlight.stats.metrics import block_metrics, calibration_error

DESIGN, FLAWED, SOUND = 2, range(4000, 4012), range(4100, 4106)


def fitted(path: Path, seed: int) -> VolumeDetector:
    if not path.exists():
        references = [simulate_scan("printed", design=DESIGN, seed=k, defects=0).scan for k in range(3)]
        VolumeDetector(seed=seed).fit(references).save(path)
    return VolumeDetector.load(path)


def main(detector: VolumeDetector) -> None:
    parts = [simulate_scan("printed", design=DESIGN, seed=seed) for seed in FLAWED]
    results = [detector.inspect(part.scan) for part in parts]
    probabilities, real = [], []
    for part, result in zip(parts, results, strict=True):
        probabilities.append(result.defects["probability"].to_numpy())
        real.append(real_calls(result.defects["id"].to_numpy(), result.labels, part.mask))
    called = np.concatenate([result.labels > 0 for result in results])
    score = score_defects(called, np.concatenate([part.mask for part in parts]), min_voxels=8)
    blocks = block_metrics(
        np.array([one.block_probability for one in results]),
        np.array([block_counts(part.mask) for part in parts]),
    )
    sound = (simulate_scan("printed", design=DESIGN, seed=seed, defects=0).scan for seed in SOUND)
    print(
        f"F1 {score.f1:.3f}, found {score.found} of {score.wanted}, {score.false} false; ECE of blocks "
        f"{blocks['ece']:.3f}, of calls {calibration_error(np.hstack(probabilities), np.hstack(real)):.3f}; "
        f"calls on sound parts {[len(detector.inspect(scan).defects) for scan in sound]}"
    )


if __name__ == "__main__":
    main(fitted(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0))
