"""What each rule beside the network adds: per-defect F1 with it switched off, and with all of them off.

Usage: ablation.py MODEL [PART], where PART is `printed` for the model of printed.py. The model keeps its
training and calibration, which had every rule on.
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from flawlight import VolumeDetector
from flawlight.arrays.boxes import whole
from flawlight.simulate import simulate_scan
from flawlight.stats.matching import score_defects
from flawlight.tiles.work import temporary_work
from flawlight.volumes.propose import candidates, scores
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.scan.scan import Scan, ScanView

NOWHERE = tuple(np.zeros((3, 0), int))


def unpooled(*given: Any) -> np.ndarray:
    *measured, design, height = given
    return scores.score_of(*measured, design.model_copy(update={"pooling": 0}), height)


RULES = {
    "dark specks": (candidates, "dark_specks", lambda *_: NOWHERE),
    "bright spots": (candidates, "bright_spots", lambda *_: NOWHERE),
    "ring removal": (Scan, "rings", property(lambda scan: None, lambda scan, rings: None)),
    "tight outlines": (candidates, "tighten", lambda *_: None),
    "voids and densities": (ScanView, "cavities", property(lambda view: np.zeros(view.shape, bool))),
    "coarser copy": (candidates, "score_cells", lambda *_: None),
    "summed evidence": (candidates, "score_of", unpooled),
    "discount for faintness": (candidates, "heights", lambda *given: np.full(len(given[-1]), np.inf)),
}


def main(detector: VolumeDetector, settings: dict) -> None:
    parts = [simulate_scan(**settings, seed=5000 + k, defects=30 if k < 8 else 0) for k in range(12)]
    scans, model = [prepare(part.scan, temporary_work()) for part in parts], detector.model
    truth = np.concatenate([part.mask for part in parts])
    for name, off in {
        "every rule on": [],
        **{f"no {one}": [one] for one in RULES},
        "no rules": RULES,
    }.items():
        with ExitStack() as stack:
            for rule in off:
                stack.enter_context(patch.object(*RULES[rule]))
            called = []
            for scan in scans:
                afresh = replace(scan, work=scan.work.about(name))
                found = model.call(candidates.find_candidates(afresh, model.scorer()))
                called.append(found.painted(found.table["called"].to_numpy())[whole(scan.shape)])
        score = score_defects(np.concatenate(called), truth, min_voxels=2)
        print(
            f"{name}: F1 {score.f1:.3f}, found {score.found} of {score.wanted}, {score.false} false, "
            f"volume ratio {score.volume_ratio:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main(VolumeDetector.load(sys.argv[1]), {"part": "printed", "design": 2} if len(sys.argv) > 2 else {})
