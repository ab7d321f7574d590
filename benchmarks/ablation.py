"""What each step of the search adds: per-defect F1 with it switched off.

Usage: ablation.py MODEL [PART], where PART is `printed` for the model of printed.py. The model keeps its
training and calibration, which had every step on.
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from flawlight import VolumeDetector
from flawlight.arrays.boxes import Box, sides, whole
from flawlight.simulate import simulate_scan
from flawlight.stats.matching import score_defects
from flawlight.tiles.work import temporary_work
from flawlight.volumes.detectors.network_scorer import NetworkScorer
from flawlight.volumes.expected.expect import expect
from flawlight.volumes.propose import maps
from flawlight.volumes.propose.candidates import find_candidates
from flawlight.volumes.propose.clouds import Clouds
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.scan.scan import ScanView


def silent(*given: np.ndarray | Box) -> np.ndarray:
    """Stand in for a network that finds nothing in the box that it is given last."""
    return np.zeros((2, *sides(given[-1])), np.float32)


STEPS = {
    "network": (NetworkScorer, "maps", silent),
    "safety net": (maps, "by_excess", np.zeros_like),
    "search for clouds": (Clouds, "__getitem__", lambda *_: None),
    "ring removal": (ScanView, "rings", lambda view: np.zeros(view.shape[1:], np.float32)),
}


def main(detector: VolumeDetector, settings: dict, flawed: int = 8, sound: int = 4) -> None:
    counts = [30] * flawed + [0] * sound
    parts = [simulate_scan(**settings, seed=5000 + k, defects=count) for k, count in enumerate(counts)]
    scans, model = [expect(prepare(part.scan, temporary_work()))[0] for part in parts], detector.model
    truth = np.concatenate([part.mask for part in parts])
    for name, off in {"every step on": [], **{f"no {one}": [one] for one in STEPS}}.items():
        with ExitStack() as stack:
            for step in off:
                stack.enter_context(patch.object(*STEPS[step]))
            called = []
            for scan in scans:
                afresh = replace(scan, work=scan.work.about(name))
                found = model.call(find_candidates(afresh, model.scorer()))
                called.append(found.painted(found.table["called"].to_numpy())[whole(scan.shape)])
        score = score_defects(np.concatenate(called), truth, min_voxels=2)
        print(
            f"{name}: F1 {score.f1:.3f}, found {score.found} of {score.wanted}, {score.false} false, "
            f"volume ratio {score.volume_ratio:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main(VolumeDetector.load(sys.argv[1]), {"part": "printed", "design": 2} if len(sys.argv) > 2 else {})
