"""Sizes, intervals, kinds and porosity against a known truth.

Usage: measures.py MODEL [balls|shapes|skin|parts] [FIRST_SEED] [COUNT]

The constants in `flawlight.volumes.explain` were set on seeds below 1000, from 15000 to 15023, and from
16000 to 16023.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

from flawlight import Inspection, VolumeDetector
from flawlight.simulate import Scanner, Simulation, simulate_scan
from flawlight.volumes.explain.kinds import IS_VOID

SIDE, CELL, FINE = 96, 28, 4
"""A scan's side, the side of the cell that each solid has to itself, and the samples along a voxel."""

IMAGING = ("Scanner", (0.5, 0.01), (0.8, 0.03), (0.8, 0.06), (1.2, 0.02), (1.6, 0.02))
"""The simulator's scanner, and Gaussian blurs in voxels with white noise as a share of the contrast."""

# Whether a point is inside a solid whose diameter is 2, if a voxel is `v` long.
SOLIDS: dict[str, Callable[..., np.ndarray]] = {
    "ball": lambda a, b, c, v: a**2 + b**2 + c**2 < 1,
    "egg": lambda a, b, c, v: a**2 + 2 * b**2 + 2 * c**2 < 1,
    "two balls": lambda a, b, c, v: (abs(a) - 0.47) ** 2 + b**2 + c**2 < 0.53**2,
    "cube": lambda a, b, c, v: np.maximum(np.maximum(abs(a), abs(b)), abs(c)) < 3**-0.5,
    "octahedron": lambda a, b, c, v: abs(a) + abs(b) + abs(c) < 1,
    "penny crack": lambda a, b, c, v: (a**2 + b**2 < 1 - v**2 / 4) & (abs(c) < v / 2),
    "needle": lambda a, b, c, v: (a**2 < 1 - v**2) & (b**2 + c**2 < v**2),
}


@dataclass(frozen=True)
class Solid:
    """The truth about one void, in voxels."""

    name: str
    centre: np.ndarray
    diameter: float
    sqrt_area: float
    extent_x: float


def imaged(density: np.ndarray, imaging: str | tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    if isinstance(imaging, str):
        grey = Scanner().scan(density.astype("f4"), rng)
    else:
        grey = ndi.gaussian_filter(density, imaging[0]) + rng.normal(0, imaging[1], density.shape)
    return np.clip(8000 + 20000 * grey, 0, 65535).astype("u2")


def block_of(names: list[str], least: float, rng: np.random.Generator) -> tuple[np.ndarray, list[Solid]]:
    """Return a block with 27 voids from `least` to 20 voxels wide, each turned and placed off the grid."""
    density, solids = np.pad(np.ones((SIDE - 8,) * 3), 4), []
    axis = ((np.arange(CELL * FINE) + 0.5) / FINE - 0.5).astype("f4")
    for start, name in zip(itertools.product(range(6, 6 + 3 * CELL, CELL), repeat=3), itertools.cycle(names)):
        centre, radius = (CELL - 1) / 2 + rng.uniform(-0.5, 0.5, 3), rng.uniform(least, 20) / 2
        offsets = np.ix_(*((axis - at).astype("f4") / np.float32(radius) for at in centre))
        turn = Rotation.random(random_state=rng).as_matrix().astype("f4")
        inside = SOLIDS[name](*(sum(map(np.multiply, row, offsets)) for row in turn), 1 / radius)
        cell = tuple(slice(at, at + CELL) for at in start)
        density[cell] -= inside.reshape((CELL, FINE) * 3).mean(axis=(1, 3, 5))
        shadow = inside.any(axis=0)
        sizes = np.sqrt(shadow.sum()) / FINE, shadow.any(axis=0).sum() / FINE
        solids.append(Solid(name, centre + start, 2 * radius, *sizes))
    return density, solids


def blocks(names: list[str], least: float, seeds: range) -> Iterator[tuple[str, np.ndarray, list[Solid]]]:
    """Yield a scan for each seed, taking the ways of imaging in turn."""
    for seed, imaging in zip(seeds, itertools.cycle(IMAGING)):
        rng = np.random.default_rng(seed)
        density, solids = block_of(names, least, rng)
        yield str(imaging), imaged(density, imaging, rng), solids


def skins(seeds: range) -> Iterator[tuple[str, np.ndarray, list[tuple[str, float, np.ndarray]]]]:
    """Yield scans of a rough bar with pores and cracks, and each one's name, skin in voxels and centre."""
    z, y, x = np.indices((SIDE,) * 3, "f4") - (SIDE - 1) / 2
    cases = [("crack", skin) for skin in (-3, -3, 2, 3)] + [("pore", skin) for skin in (1.5, 1.5, 2, 3)]
    for seed, imaging in zip(seeds, itertools.cycle(IMAGING)):
        rng, flaws = np.random.default_rng(seed), []
        rough = ndi.gaussian_filter(rng.standard_normal(z.shape, "f4"), 1.5)
        depth = 40 - np.hypot(y, x) + 0.3 * rough / rough.std()
        density = np.clip(0.5 + depth, 0, 1)
        for height in (-28, 0, 28):
            angles = rng.uniform(0, 2 * np.pi) + np.arange(len(cases)) * 2 * np.pi / len(cases)
            for angle, (name, skin) in zip(angles, cases, strict=True):
                radius = 7 if name == "crack" else rng.uniform(2, 5)
                outward = np.array([0, np.sin(angle), np.cos(angle)], "f4")
                centre = (40 - skin - radius) * outward + np.float32([height, 0, 0])
                offsets = [axis - at for axis, at in zip((z, y, x), centre, strict=True)]
                distance = np.sqrt(sum(offset**2 for offset in offsets)) - radius
                share = np.clip(0.5 - np.maximum(distance, skin - depth), 0, 1)
                if name == "crack":
                    normal = np.cross(outward, rng.standard_normal(3)).astype("f4")
                    across = sum(map(np.multiply, normal / np.linalg.norm(normal), offsets))
                    share *= np.clip(1 - abs(across), 0, 1)
                density *= 1 - share
                flaws.append((name, max(skin, 0), centre + (SIDE - 1) / 2))
        yield str(imaging), imaged(density, imaging, rng), flaws


def lone_balls(seeds: range) -> Iterator[tuple[str, np.ndarray, list[Solid]]]:
    """Yield scans of a bar with one ball, which has no other pore to show the scan's blur and contrast."""
    places = np.indices((64,) * 3, "f4") - 31.5
    bar = np.clip(29 - np.hypot(*places[1:]), 0, 1)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        centre, radius = rng.uniform(-8, 8, 3), rng.uniform(5, 20) / 2
        distance = np.linalg.norm(places.T - centre, axis=-1).T - radius
        grey = imaged(bar * np.clip(0.5 + distance, 0, 1), "Scanner", rng)
        yield (
            "Scanner, one ball",
            grey,
            [Solid("ball", centre + 31.5, 2 * radius, np.pi**0.5 * radius, 2 * radius)],
        )


def call_at(result: Inspection, centre: np.ndarray) -> dict | None:
    """Return the row of the call that lies at a place, if there is one."""
    found = int(result.labels[tuple(slice(at - 1, at + 2) for at in centre.round().astype(int))].max())
    return result.defects.row(found - 1, named=True) if found else None


def sizes(detector: VolumeDetector, scans: Iterable[tuple[str, np.ndarray, list[Solid]]], by: str) -> None:
    """Print the errors in voxels, and how often the diameter's interval holds the truth."""
    rows, names = [], ("diameter", "sqrt_area", "extent_x")
    for imaging, grey, solids in scans:
        result = detector.inspect(grey)
        for solid in solids:
            if row := call_at(result, solid.centre):
                errors = {name: row[name] - getattr(solid, name) for name in names}
                ends = {
                    "low": row["diameter_low"] <= solid.diameter,
                    "high": row["diameter_high"] >= solid.diameter,
                }
                rows.append({"imaging": imaging, "name": solid.name, **errors, **ends})
    table, error = pl.DataFrame(rows), pl.col("diameter")
    figures = [
        pl.len(),
        pl.col(names).mean(),
        pl.col(names).std().name.suffix(" sd"),
        error.abs().max().alias("worst"),
        (error.abs() <= 0.4).sum().alias("within 0.4"),
        (pl.col("low") & pl.col("high")).mean().alias("covered"),
        pl.col("high").mean().alias("under high"),
    ]
    groups = table.vstack(table.with_columns(pl.lit("all").alias(by))).group_by(by, maintain_order=True)
    print(groups.agg(figures).write_csv(float_precision=2), flush=True)


def balls(detector: VolumeDetector, first: int, count: int = 24) -> None:
    seeds = range(first, first + count)
    sizes(detector, itertools.chain(blocks(["ball"], 5, seeds), lone_balls(seeds)), "imaging")


def shapes(detector: VolumeDetector, first: int, count: int = 6) -> None:
    sizes(detector, blocks(list(SOLIDS)[1:], 8, range(first, first + count)), "name")


def skin(detector: VolumeDetector, first: int, count: int = 6) -> None:
    rows = []
    for _, grey, flaws in skins(range(first, first + count)):
        result = detector.inspect(grey)
        for name, depth, centre in flaws:
            row = call_at(result, centre)
            rows.append((name, float(depth), bool(row), bool(row and row["exposure"] == "open")))
    table = pl.DataFrame(rows, ["name", "skin", "called", "open"], orient="row")
    print(table.group_by("name", "skin").agg(pl.len(), pl.all().sum()).sort("name", "skin").write_csv())


def matched(part: Simulation, result: Inspection) -> Iterator[dict]:
    """Yield each true defect that one call, and only that one, covers."""
    for truth in part.defects.to_dicts():
        ids = np.setdiff1d(result.labels[part.labels == truth["id"]], [0])
        if len(ids) == 1 and len(np.setdiff1d(part.labels[result.labels == ids[0]], [0])) == 1:
            size = np.cbrt(6 * truth["voxels"] / np.pi) * part.scan.spacing[0]
            row = result.defects.row(int(ids[0]) - 1, named=True)
            yield row | {"true_size": size, "true_kind": truth["kind"], "true_voxels": truth["voxels"]}


def simulated_parts(detector: VolumeDetector, first: int, count: int = 20) -> None:
    parts = [simulate_scan(seed=seed) for seed in range(first, first + count)]
    results = [detector.inspect(part.scan) for part in parts]
    rows = [row for pair in zip(parts, results, strict=True) for row in matched(*pair)]
    table = pl.DataFrame(rows, infer_schema_length=None)
    pores = table.filter(pl.col("true_voxels") >= np.pi / 6 * 5**3, true_kind="pore")
    errors = (pores["equivalent_diameter"] / pores["true_size"] - 1).abs()
    print(
        f"Pores 5 voxels wide and up: {(errors <= 0.05).sum()} of {len(errors)} "
        f"within 5 %; mean {errors.mean():.1%}, worst {errors.max():.1%}"
    )
    covered = table["true_size"].is_between(
        table["equivalent_diameter_low"], table["equivalent_diameter_high"]
    )
    print(f"The interval of equivalent_diameter covers {covered.mean():.1%} of {len(table)}")
    large = table.filter(pl.col("true_voxels") > 50)
    print(f"Kind: right for {(large['kind'] == large['true_kind']).sum()} of {len(large)} above 50 voxels")
    truth = np.array([100 * one.defects.filter(IS_VOID)["voxels"].sum() / one.part.sum() for one in parts])
    found, low, high = np.array(
        [[one.summary["porosity_percent"], *one.summary["porosity_interval"]] for one in results]
    ).T
    print(
        f"Porosity: {(abs(found / truth - 1) <= 0.05).sum()} of {len(parts)} "
        f"within 5 %; mean error {abs(found / truth - 1).mean():.1%}, "
        f"bias {(found / truth - 1).mean():+.1%}; its interval "
        f"covers {((low <= truth) & (truth <= high)).sum()}"
    )


STUDIES = {"balls": balls, "shapes": shapes, "skin": skin, "parts": simulated_parts}


def main(model: str, study: str | None = None, first: str = "17000", *count: str) -> None:
    detector = VolumeDetector.load(model)
    for name in [study] if study else STUDIES:
        STUDIES[name](detector, int(first), *map(int, count))


if __name__ == "__main__":
    main(*sys.argv[1:])
