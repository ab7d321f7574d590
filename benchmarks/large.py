"""Time and peak memory of `inspect --model`, from file to report, on a scan mirrored to a larger size.

Usage: large.py SCAN MODEL FOLDER Z,Y,X... [-- PEER COMMAND]

The first size is also given to the peer, as a TIFF file after its command. FOLDER takes the scans, one at a
time.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tifffile

from flawlight import open_volume


def write_mirrored(path: Path, grey: np.ndarray, shape: list[int]) -> None:
    z, y, x = (
        np.pad(np.arange(side), (0, max(size - side, 0)), "symmetric")[:size]
        for side, size in zip(grey.shape, shape, strict=True)
    )
    planes = (grey[plane].take(y, axis=0).take(x, axis=1) for plane in z)
    tifffile.imwrite(path, planes, shape=shape, dtype=grey.dtype, bigtiff=True)


def measured(*command: object) -> tuple[float, float, float]:
    """Return the seconds by the clock and of CPU, and the gigabytes at the peak."""
    start, process = time.perf_counter(), subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main(arguments: list[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    (source, model, folder, *sizes), peer = arguments[:split], arguments[split + 1 :]
    grey, scan, out = open_volume(source).read(), Path(folder) / "mirrored.tif", Path(folder) / "result"
    scan.parent.mkdir(parents=True, exist_ok=True)
    first = None
    for size in sizes:
        write_mirrored(scan, grey, [int(side) for side in size.split(",")])
        seconds, cpu, memory = measured(
            sys.executable, "-m", "flawlight", "inspect", scan, "--model", model, "--out", out, "--force"
        )
        defects = json.loads((out / "summary.json").read_text())["defects"]
        print(
            f"{size}: {seconds:.1f} s, {cpu:.1f} s of CPU, {seconds / (first or seconds):.1f}x "
            f"the first; {memory:.2f} GB; {defects:,} defects",
            flush=True,
        )
        if peer and not first:
            theirs, their_cpu, memory = measured(*peer, scan)
            print(
                f"  the peer: {theirs:.1f} s, {memory:.2f} GB; ours takes {seconds / theirs:.2f}x its time "
                f"and {cpu / their_cpu:.2f}x its CPU time",
                flush=True,
            )
        first = first or seconds
        scan.unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
