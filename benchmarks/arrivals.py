"""Drop small scans into a watched folder, and check that each is inspected once in steady memory.

Usage: arrivals.py FOLDER [COUNT]

One in ten is copied slowly, one in ten is a folder of slices, one in twenty is cut short, and one in ten has
the name of an earlier one, in another folder. At the end, the first is replaced by a flawed one.
"""

import io
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import tifffile
from scipy import ndimage as ndi

SIDE, SETTLE = 40, 0.4


def block(seed: int, is_flawed: bool) -> np.ndarray:
    """Return a cube in air, which may have a pore 8 voxels wide."""
    offsets = np.indices((SIDE,) * 3) - SIDE // 2
    solid = (np.abs(offsets).max(axis=0) < 15) & ~((np.linalg.norm(offsets, axis=0) < 4) & is_flawed)
    noise = np.random.default_rng(seed).normal(0, 0.02, solid.shape)
    return (ndi.gaussian_filter(solid.astype(float), 0.8) + noise).astype(np.float32)


def drop(inbox: Path, number: int, voxels: np.ndarray) -> tuple[str, bool]:
    """Write one scan as its number says. Return its name, and whether it is whole."""
    if number % 10 == 3:
        (folder := inbox / f"part-{number}").mkdir()
        for level, plane in enumerate(voxels):
            tifffile.imwrite(folder / f"{level:03}.tif", plane)
            time.sleep(0.02)
        return folder.name, True
    name = f"day-{number}/part-0.tif" if number % 10 == 5 else f"part-{number}.tif"
    tifffile.imwrite(content := io.BytesIO(), voxels)
    pieces, is_whole = np.array_split(np.frombuffer(content.getvalue(), np.uint8), 3), number % 20 != 9
    (inbox / name).parent.mkdir(exist_ok=True)
    with (inbox / name).open("wb", buffering=0) as file:
        for piece in pieces[: 2 + is_whole]:
            file.write(piece)
            time.sleep(2 * SETTLE * (number % 10 == 7))
    return name, is_whole


def main(folder: Path, count: int) -> None:
    """Run the watch and the scanner side by side, and print what came of it."""
    (inbox := folder / "inbox").mkdir(parents=True)
    (folder / "rules.toml").write_text('max_diameter = "5 voxels"')
    command = f"inspect inbox --watch --out out --rules rules.toml --detector contrast --settle {SETTLE}"
    with (folder / "log.txt").open("w") as log:
        watch = subprocess.Popen(
            [sys.executable, "-m", "flawlight", *command.split(), "--patience=10"],
            cwd=folder,
            stdout=log,
            stderr=log,
        )
    wanted, memory = {}, {}
    for number in range(count):
        name, is_whole = drop(inbox, number, block(number, is_flawed := number % 3 == 1))
        wanted[name] = ("reject" if is_flawed else "accept") if is_whole else "error"
        while len(done := list(folder.glob("out/*/summary.json"))) < 0.9 * number - 5:
            time.sleep(0.2)
        memory[len(done) // 20 * 20] = psutil.Process(watch.pid).memory_info().rss >> 20
    drop(inbox, 0, block(count, True))
    wanted |= {"part-0.tif (an earlier scan of this name)": "accept", "part-0.tif": "reject"}
    watch.wait()
    rows = pl.read_csv(folder / "out" / "index.csv").with_columns(pl.col("scan").str.strip_prefix("inbox/"))
    runs = (folder / "log.txt").read_text().count("\nVerdict: ")
    is_right = dict(rows["scan", "verdict"].rows()) == wanted
    print(f"Rows: {dict(Counter(rows['verdict']))}. As they should be: {is_right}.")
    print(f"Whole scans: {sum(one != 'error' for one in wanted.values())}. Inspections: {runs}.")
    print("A bad one:", *rows.filter(verdict="error")["reason"][:1])
    print(
        "Memory in MB, by the scans done:",
        *(f"{size} by {done + 20}" for done, size in memory.items()),
        sep="\n  ",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 100)
