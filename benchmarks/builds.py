"""Melt-pool builds: per-fault F1 on simulated ones, or the time to grid 100 million samples.

Usage: builds.py FOLDER accuracy [NAME=VALUE...]
       builds.py FOLDER speed
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from large import measured

from flawlight import Volume, VolumeDetector, grid_meltpool
from flawlight.simulate.build import THICKNESS, Build, simulate_build

READ = "import sys, pathlib, polars\nfor path in pathlib.Path(sys.argv[1]).iterdir(): polars.read_csv(path)"


def gridded(build: Build, folder: Path) -> Volume:
    build.write(folder / str(build.seed), force=True)
    return grid_meltpool(folder / str(build.seed) / "layers", folder / f"{build.seed}.ome.zarr", force=True)[
        0
    ]


def touching(faults: pl.DataFrame, found: pl.DataFrame) -> np.ndarray:
    """(fault, indication): of the same kind, with the indication's centre in the fault, give or take a
    cell."""
    (x, y, z, radius, first, last, kind) = (
        faults[name].to_numpy()[:, None] for name in ("x", "y", "z", "radius", "first", "last", "kind")
    )
    near = np.hypot(found["x"].to_numpy() - x, found["y"].to_numpy() - y) <= radius + 0.1
    level = abs(found["z"].to_numpy() - z) <= ((last - first) / 2 + 1) * THICKNESS
    return near & level & (found["kind"].to_numpy() == kind)


def accuracy(folder: Path, *settings: str) -> None:
    fitted, unfitted = (VolumeDetector(**dict(setting.split("=") for setting in settings)) for _ in range(2))
    fitted.fit([gridded(simulate_build(faults=0, seed=seed), folder) for seed in (0, 1)])
    builds = [simulate_build(seed=seed) for seed in range(300, 305)]
    faulty = [(build.faults, gridded(build, folder)) for build in builds]
    sound = [gridded(simulate_build(faults=0, seed=seed), folder) for seed in range(400, 405)]
    for name, detector in {"With a model": fitted, "With none": unfitted}.items():
        pairs = [touching(faults, detector.inspect(volume).defects) for faults, volume in faulty]
        found, real = (np.concatenate([pair.any(axis=axis) for pair in pairs]) for axis in (1, 0))
        f1 = 2 * found.mean() * real.mean() / (found.mean() + real.mean())
        print(
            f"{name}, F1 {f1:.3f}: found {found.sum()} of {len(found)}, {(~real).sum()} false; "
            f"on sound builds {[len(detector.inspect(volume).defects) for volume in sound]}",
            flush=True,
        )


def speed(folder: Path) -> None:
    """100 layers of a million samples: the simulated pair of parts, copied over the plate."""
    layers, build = folder / "layers", simulate_build()
    layers.mkdir(parents=True, exist_ok=True)
    for number in range(1, 5):
        one = build.layer(number).drop("z")
        copies = (
            one.with_columns(x=(pl.col("x") + 18 * (k % 5)).round(4), y=(pl.col("y") + 9 * (k // 5)).round(4))
            for k in range(50)
        )
        pl.concat(copies).head(1_000_000).write_csv(layers / f"layer_{number}.csv")
    for number in range(5, 101):
        (layers / f"layer_{number}.csv").write_bytes((layers / f"layer_{number % 4 + 1}.csv").read_bytes())
    command = (
        sys.executable,
        "-m",
        "flawlight",
        "meltpool",
        layers,
        "--out",
        folder / "build.ome.zarr",
        "--layer-thickness",
        "40um",
        "--force",
    )
    rounds = np.array(
        [[*measured(*command), *measured(sys.executable, "-c", READ, layers)] for _ in range(11)]
    )
    ratios = rounds[:, 0] / rounds[:, 2]
    ours, memory, theirs, _ = np.median(rounds, axis=0)
    print(
        f"Gridding {ours:.1f} s and {memory:.2f} GB; Polars reads "
        f"them in {theirs:.1f} s: {np.median(ratios):.2f}x, from {ratios.min():.2f}x to {ratios.max():.2f}x"
    )


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
