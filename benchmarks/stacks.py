"""Per-defect F1 and time of `flawlight inspect` with no model, on labelled scans.

Usage: stacks.py OUT SCAN... [--beside OTHER_SRC] [-- inspect options]

Each SCAN is a folder that holds `slices/` and `labels.tif`, as ORNL's published test stacks do, or a number,
which is the seed of a simulated scan of 96 voxels a side. OTHER_SRC is the src folder of another version,
which then inspects each scan too.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import tifffile
from timing import measured

from flawlight.simulate import simulate_scan

FLAWLIGHT = [sys.executable, "-m", "flawlight"]


def labelled(given: str, out: Path) -> tuple[Path, Path, int]:
    """Return a scan, its labels, and the voxels from which a defect is counted."""
    if not given.isdigit():
        return Path(given) / "slices", Path(given) / "labels.tif", 27
    part, scan, labels = simulate_scan(seed=int(given)), out / f"{given}.tif", out / f"{given}-labels.tif"
    tifffile.imwrite(scan, part.scan.read())
    tifffile.imwrite(labels, part.mask.astype("u1"))
    return scan, labels, 2


def main(arguments: list[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("scans", nargs="+")
    parser.add_argument("--beside")
    given, options = parser.parse_args(arguments[:split]), arguments[split + 1 :]
    given.out.mkdir(parents=True, exist_ok=True)
    versions = {"this": FLAWLIGHT}
    if given.beside:
        versions["other"] = ["env", f"PYTHONPATH={given.beside}", *FLAWLIGHT]
    for name in given.scans:
        scan, labels, least = labelled(name, given.out)
        times = []
        for version, command in versions.items():
            result = given.out / f"{Path(name).name}-{version}"
            seconds, cpu, _ = measured(*command, "inspect", scan, "--out", result, "--force", *options)
            evaluate = ["evaluate", result, "--truth", labels, "--min-voxels", str(least), "--json"]
            score = json.loads(subprocess.check_output([*command, *evaluate]))["defects"]
            times.append((seconds, cpu))
            print(
                f"{Path(name).name}, {version} version: F1 {score['f1']:.3f}, found {score['found']} of "
                f"{score['wanted']}, {score['false']} of {score['calls']} calls false, volume ratio "
                f"{score['volume_ratio']:.2f}; {seconds:.0f} s, {cpu:.0f} s of CPU",
                flush=True,
            )
        if given.beside:
            clock, cpu = (ours / theirs for ours, theirs in zip(*times, strict=True))
            print(f"  this takes {clock:.2f}x the other's time, and {cpu:.2f}x its CPU time", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
