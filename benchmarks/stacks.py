"""Per-defect F1 and CPU time of `flawlight inspect` with no model, on labelled scans.

Usage: stacks.py OUT FOLDER... [-- inspect options]

Each folder holds `slices/` and `labels.tif`, as ORNL's published test stacks do.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

FLAWLIGHT = [sys.executable, "-m", "flawlight"]


def cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main(arguments: list[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    out, *folders = map(Path, arguments[:split])
    for folder in folders:
        result, start = out / folder.name, cpu_seconds()
        inspect = [
            *FLAWLIGHT,
            "inspect",
            folder / "slices",
            "--out",
            result,
            "--force",
            *arguments[split + 1 :],
        ]
        subprocess.run(inspect, check=True, stdout=subprocess.DEVNULL)
        seconds = cpu_seconds() - start
        evaluate = [
            *FLAWLIGHT,
            "evaluate",
            result,
            "--truth",
            folder / "labels.tif",
            "--min-voxels",
            "27",
            "--json",
        ]
        score = json.loads(subprocess.check_output(evaluate))["defects"]
        print(
            f"{folder.name}: F1 {score['f1']:.3f}, found {score['found']} of {score['wanted']}, "
            f"{score['false']} of {score['calls']} calls false, volume ratio {score['volume_ratio']:.2f}, "
            f"{seconds:.0f} s of CPU",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
