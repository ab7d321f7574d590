"""Verdicts on parts with one known flaw or none, by a model of sound references.

Usage: parts.py FOLDER [SEED | MODEL [DRAWING]]

Each part is compared with the drawing if one is given, and else with the references' mean shape.
FOLDER holds `references/*.tif`, `parts/*.tif` and `rules.toml`. Beside each part, a JSON file gives its
flaw's `centre` as (z, y, x) in voxels and its `voxels`, or is empty. Parts are grouped by name, up to the
last dash.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from flawlight import VolumeDetector

SLACK = 3  # voxels from a flaw's centre to its call, besides the radius of a ball of its volume


def main(folder: Path, given: str = "0", drawing: str | None = None) -> None:
    if given.isdigit():
        detector = VolumeDetector(seed=int(given)).fit(sorted(folder.glob("references/*.tif")))
        detector.save(folder / f"model-{given}.safetensors", force=True)
    else:
        detector = VolumeDetector.load(given)
    outcomes: dict[str, Counter] = defaultdict(Counter)
    for path in sorted(folder.glob("parts/*.tif")):
        flaw, counts = (
            json.loads(path.with_suffix(".json").read_bytes()),
            outcomes[path.stem.rsplit("-", 1)[0]],
        )
        result = detector.inspect(path, cad=drawing, rules=folder / "rules.toml")
        counts[result.verdict] += 1
        if flaw:
            apart = np.linalg.norm(np.argwhere(result.labels) - flaw["centre"], axis=1).min(initial=np.inf)
            counts["called at the flaw"] += bool(apart <= SLACK + np.cbrt(flaw["voxels"] * 3 / 4 / np.pi))
        if (result.verdict == "accept") == bool(flaw):
            print(f"{path.stem}: {result.verdict}. {' '.join(result.summary['reasons'])[:250]}", flush=True)
    for name, counts in outcomes.items():
        print(f"{name}: {dict(counts)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
