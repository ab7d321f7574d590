"""Melt-pool builds: per-fault F1 on simulated ones, and the time that gridding takes.

Usage: builds.py FOLDER accuracy [NAME=VALUE...]
       builds.py FOLDER speed [MILLIONS [ROUNDS [OTHER_SRC]]]
       builds.py FOLDER layers [COUNT...]

`speed` compares gridding with Polars' reading, and with another version whose src folder is OTHER_SRC.
`layers` compares the time for each layer in builds of several heights.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import tifffile
from timing import measured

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


def speed(folder: Path, millions: str = "100", rounds: str = "11", other: str = "") -> None:
    """Grid layers of a million samples: the simulated pair of parts, copied over the plate."""
    layers, build = folder / "layers", simulate_build()
    layers.mkdir(parents=True, exist_ok=True)
    for number in range(1, 5):
        one = build.layer(number).drop("z")
        copies = (
            one.with_columns(x=(pl.col("x") + 18 * (k % 5)).round(4), y=(pl.col("y") + 9 * (k // 5)).round(4))
            for k in range(50)
        )
        pl.concat(copies).head(1_000_000).write_csv(layers / f"layer_{number}.csv")
    for number in range(5, int(millions) + 1):
        (layers / f"layer_{number}.csv").write_bytes((layers / f"layer_{number % 4 + 1}.csv").read_bytes())
    ours = (sys.executable, "-m", "flawlight", "meltpool", layers, "--out", folder / "build.ome.zarr")
    ours += ("--layer-thickness", "40um", "--force")
    commands = {"Gridding": ours, "Polars' reading": (sys.executable, "-c", READ, layers)}
    if other:
        commands["The other version"] = ("env", f"PYTHONPATH={other}", *ours)
    costs = np.array([[measured(*command) for command in commands.values()] for _ in range(int(rounds))])
    for index, name in enumerate(commands):
        wall, cpu, memory = np.median(costs[:, index], axis=0)
        print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU, {memory:.2f} GB")
        for clock, ratios in zip(("wall", "CPU"), (costs[:, 0] / costs[:, index]).T[:2], strict=True):
            if index:
                print(
                    f"  gridding takes {np.median(ratios):.2f}x its {clock} time, "
                    f"from {ratios.min():.2f}x to {ratios.max():.2f}x"
                )


def small_layers(folder: Path, count: int) -> dict[str, Path]:
    """Write a build of 400 samples a layer as a folder of tables, as one table and as a stack of images."""
    signal = np.random.default_rng(0).integers(950, 1050, (count, 20, 20), np.uint16)
    layer, y, x = np.indices(signal.shape).reshape(3, -1)
    table = pl.DataFrame({"x": x / 10, "y": y / 10, "layer": layer + 1, "signal": signal.ravel()})
    sources = {"Files": folder / "files", "One table": folder / "all.csv", "Stack": folder / "stack.tif"}
    sources["Files"].mkdir(parents=True, exist_ok=True)
    for (number,), rows in table.group_by("layer"):
        rows.drop("layer").write_csv(sources["Files"] / f"layer_{number}.csv")
    table.write_csv(sources["One table"])
    tifffile.imwrite(sources["Stack"], signal, compression="zlib")
    return sources


def by_layers(folder: Path, *counts: str) -> None:
    """Gridding is linear if a layer costs the same in every build. Small layers show overheads the most."""
    first: dict[str, np.ndarray] = {}
    for count in (10, *map(int, counts or ("1000", "10000"))):
        for name, source in small_layers(folder / str(count), count).items():
            start = np.array([time.perf_counter(), time.process_time()])
            grid_meltpool(source, folder / "build.ome.zarr", voxel_size="100um", force=True)
            each = (np.array([time.perf_counter(), time.process_time()]) - start) / count
            if count > 10:  # the first build only loads the code
                wall, cpu = each / first.setdefault(name, each)
                print(
                    f"{name}, {count:,} layers: {1000 * each[1]:.1f} ms of CPU for each, "
                    f"{cpu:.2f}x the first build's CPU time and {wall:.2f}x its wall time",
                    flush=True,
                )


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed, "layers": by_layers}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
