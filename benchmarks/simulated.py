"""Fit on 8 sound simulated parts, then inspect 20 others with defects and 20 without.

Usage: simulated.py [NAME=VALUE...], such as `layers=plain method=point seed=1`.
"""

import sys
import time

import numpy as np

from flawlight import VolumeDetector
from flawlight.learn import pruned_share
from flawlight.simulate import simulate_scan
from flawlight.stats.matching import score_defects

FLAWED, SOUND = range(2000, 2020), range(3000, 3020)


def main(arguments: list[str]) -> None:
    detector = VolumeDetector(**dict(argument.split("=") for argument in arguments))
    references = [simulate_scan(defects=0, seed=seed).scan for seed in range(8)]
    start = time.perf_counter()
    detector.fit(references)
    seconds = time.perf_counter() - start
    parts = [simulate_scan(seed=seed) for seed in FLAWED]
    called = np.concatenate([detector.inspect(part.scan).labels > 0 for part in parts])
    score = score_defects(called, np.concatenate([part.mask for part in parts]), min_voxels=2)
    false = [len(detector.inspect(simulate_scan(defects=0, seed=seed).scan).defects) for seed in SOUND]
    print(
        f"{' '.join(arguments) or 'default'}: F1 {score.f1:.3f}, found {score.found} of {score.wanted}, "
        f"{score.false} false, volume ratio {score.volume_ratio:.2f}; calls on sound parts {false}; "
        f"fit in {seconds:.0f} s; {pruned_share(detector.model.posterior):.1%} pruned"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
