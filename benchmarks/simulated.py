"""Fit on 8 sound simulated parts, then inspect 20 others with defects and 20 without.

Usage: simulated.py [NAME=VALUE...], such as `layers=plain method=point seed=1`. `model=FILE` skips the fit.
"""

import sys
import time

import numpy as np

from flawlight import VolumeDetector
from flawlight.arrays.blocks import block_counts
from flawlight.learn import pruned_share
from flawlight.simulate import simulate_scan
from flawlight.stats.matching import score_defects
from flawlight.stats.metrics import block_metrics

FLAWED, SOUND = range(2000, 2020), range(3000, 3020)


def main(arguments: list[str]) -> None:
    settings = dict(argument.split("=") for argument in arguments)
    references = [simulate_scan(defects=0, seed=seed).scan for seed in range(0 if "model" in settings else 8)]
    start = time.perf_counter()
    detector = (
        VolumeDetector(**settings).fit(references) if references else VolumeDetector.load(settings["model"])
    )
    seconds = time.perf_counter() - start
    parts = [simulate_scan(seed=seed) for seed in FLAWED]
    results = [detector.inspect(part.scan) for part in parts]
    called = np.concatenate([result.labels > 0 for result in results])
    blocks = block_metrics(
        np.array([one.block_probability for one in results]),
        np.array([block_counts(part.mask) for part in parts]),
    )
    score = score_defects(called, np.concatenate([part.mask for part in parts]), min_voxels=2)
    false = [len(detector.inspect(simulate_scan(defects=0, seed=seed).scan).defects) for seed in SOUND]
    print(
        f"{' '.join(arguments) or 'default'}: F1 {score.f1:.3f}, found {score.found} of {score.wanted}, "
        f"{score.false} false, volume ratio {score.volume_ratio:.2f}; calls on sound parts {false}; "
        f"block F1 {blocks['f1']:.3f}, ECE {blocks['ece']:.3f}; "
        f"fit in {seconds:.0f} s; {pruned_share(detector.model.posterior):.1%} pruned"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
