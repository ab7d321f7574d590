"""Verdicts on sound parts and around a diameter limit, and a90/95 from implants and from real defects.

Usage: verdicts.py MODEL
"""

import sys
from collections import Counter

import numpy as np

from flawlight import VolumeDetector
from flawlight.arrays.morphology import label
from flawlight.simulate import simulate_scan
from flawlight.volumes.explain.shape import shape_of
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.rules import as_rules
from flawlight.volumes.verdicts.zones import place_rules


def sound(detector: VolumeDetector) -> None:
    rules = {"max_diameter": "0.2 mm", "max_porosity": "0.5 %", "forbidden": "crack", "ignore_below": "50 um"}
    scans = (simulate_scan(seed=seed, defects=0).scan for seed in range(18000, 18100))
    outcomes = Counter(detector.inspect(scan, rules=rules).verdict for scan in scans)
    print(f"Sound parts: {dict(outcomes)}", flush=True)


def limits(detector: VolumeDetector) -> None:
    """Each part is held to two limits: its largest true diameter is 20 % over one, and 20 % under the
    other."""
    outcomes = {1.2: Counter(), 0.8: Counter()}
    for seed in range(17000, 17100):
        part = simulate_scan(seed=seed, defects=8)
        labels, boxes = label(part.mask)
        shapes = (
            shape_of((labels[box] == k).astype("f4"), np.array(part.scan.spacing))
            for k, box in enumerate(boxes, 1)
        )
        largest, result = max(shape.diameter for shape in shapes), detector.inspect(part.scan)
        for ratio, counts in outcomes.items():
            rules = as_rules({"max_diameter": f"{largest / ratio:.5f} mm"})
            placed = place_rules(result.scan.work, rules, part.scan)
            counts[judge(result.found, result.coverage, placed).outcome] += 1
    print(f"20 % over the limit: {dict(outcomes[1.2])}; 20 % under it: {dict(outcomes[0.8])}", flush=True)


def pod(detector: VolumeDetector) -> None:
    parts = [simulate_scan(seed=seed) for seed in range(6000, 6012)]
    own = detector.pod([part.scan for part in parts], [part.mask for part in parts]).summary
    for name, scans in (
        ("those", [part.scan for part in parts[:4]]),
        ("sound", [simulate_scan(seed=6100 + k, defects=0).scan for k in range(4)]),
    ):
        implanted = detector.pod(scans).summary
        print(
            f"a90/95 {own['a90_95']:.4f} mm on {own['trials']} own defects; {implanted['a90_95']:.4f} on "
            f"implants in {name} parts: {implanted['a90_95'] / own['a90_95'] - 1:+.0%}"
        )


if __name__ == "__main__":
    model = VolumeDetector.load(sys.argv[1])
    sound(model)
    limits(model)
    pod(model)
