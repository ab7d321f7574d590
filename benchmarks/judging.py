"""The time of `judge` beside that of the inspection, and of a decision, on a rod full of pores.

Usage: judging.py MODEL FOLDER [SIDE]

The default side of 1024 voxels gives 50,000 pores. Times are CPU seconds. An inspection that is already in
the folder is used again.
"""

import itertools
import json
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from giant import write_rod

from flawlight import Inspection

FIRST = 'max_diameter = "0.3 mm"\nmax_porosity = "2 %"\n'
LATER = {
    "other limits": 'max_diameter = "0.25 mm"\nmax_porosity = "1 %"\n',
    "a new zone and merge_within": FIRST
    + 'merge_within = "0.2 mm"\n[zones.skin]\ndepth = "0.3 mm"\nmax_count = 9\n',
    "a new window": FIRST + 'max_local_porosity = "5 %"\nwindow = "1 mm"\n',
}


def command(*arguments: object) -> float:
    """Return the CPU seconds that a flawlight command takes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "flawlight", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in (0, 3, 4)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def inspected(model: str, folder: Path, side: int) -> float:
    """Return the seconds that the inspection took."""
    scan, timing = folder / f"rod_{side}x{side}x{side}_uint16_le.raw", folder / "seconds.json"
    if not timing.exists():
        write_rod(scan, side, side * 268 // 1024)
        (folder / "rules.toml").write_text(FIRST)
        options = ("--model", model, "--voxel-size", "20um", "--rules", folder / "rules.toml")
        timing.write_text(
            json.dumps(command("inspect", scan, *options, "--out", folder / "first", "--force"))
        )
        scan.unlink()
    return json.loads(timing.read_text())


def main(model: str, name: str, side: str = "1024") -> None:
    (folder := Path(name)).mkdir(parents=True, exist_ok=True)
    seconds, out = inspected(model, folder, int(side)), folder / "result"
    kept = sum(file.stat().st_size for file in (folder / "first").rglob("*.zip"))
    print(f"Inspection: {seconds:.0f} s. It keeps {kept / 1e6:.0f} MB for judging again.", flush=True)
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(folder / "first", out)
    for title, rules in LATER.items():
        (folder / "rules.toml").write_text(rules)
        judging, start = command("judge", out, "--rules", folder / "rules.toml"), time.process_time()
        result = Inspection.load(out)
        times = [time.process_time()]
        for number in range(1, 6):
            result = result.decide(
                "dismiss", "benchmark", "timing", defects=[number * len(result.defects) // 6]
            )
            times.append(time.process_time())
        decision = statistics.median(after - before for before, after in itertools.pairwise(times))
        print(
            f"With {title}, on {len(result.detected.defects):,} defects: judge {judging:.1f} s, which is "
            f"{judging / seconds:.3f} of the inspection; load {times[0] - start:.2f} s; "
            f"decision {decision:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
