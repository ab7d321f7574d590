"""Measure the bias of dimensions and the coverage of their intervals, on simulated scans.

Each seed gives a block with two bores and a step, in a random pose, in a scanner with its own blur, noise,
beam hardening and cone. The part differs from its drawing by up to 0.7 voxel in each dimension. The
intervals were set on seeds 0 to 59 and 1000 to 1039, so report on others:

    python benchmarks/dimensions.py 2000 40
"""

import argparse
import tempfile
import time
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import trimesh
from manifold3d import Manifold
from scipy.spatial.transform import Rotation

from flawlight import Rules, Volume, VolumeDetector
from flawlight.io.meshes.mesh import Mesh
from flawlight.simulate import Scanner
from flawlight.simulate.parts import box
from flawlight.tiles.work import temporary_work
from flawlight.volumes.expected.expect import expect
from flawlight.volumes.nominal.design import place, with_design
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.verdicts.dimensions import feature_checks, on_datums
from flawlight.volumes.verdicts.memory import Memory
from flawlight.volumes.verdicts.zones import PlacedRules

VOXEL = 0.1
WALL, STEP = 7, 8  # voxels


@dataclass(frozen=True)
class Block:
    """A block about the origin with two bores along z, and a step at its low x. Sizes are in voxels."""

    half: np.ndarray
    """Its half sides along x, y and z."""
    bores: np.ndarray
    """The x, y and diameter of each."""

    @staticmethod
    def drawn(rng: np.random.Generator) -> "Block":
        large, small = np.exp(rng.uniform(np.log(14), np.log(60))), rng.uniform(8, 14)
        half = np.array([large + small + 3 * WALL, max(large + 2 * WALL, 34), 24]) / 2
        return Block(
            half, np.array([[half[0] - WALL - large / 2, 0, large], [WALL + small / 2 - half[0], -3, small]])
        )

    def made(self, rng: np.random.Generator) -> "Block":
        return Block(self.half + rng.uniform(-0.35, 0.35, 3), self.bores + rng.uniform(-0.5, 0.5, (2, 3)))

    def distance(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        notch = box((x + self.half[0], y - self.half[1], z), (STEP, STEP / 1.5, 99))
        bores = (size / 2 - np.hypot(x - at_x, y - at_y) for at_x, at_y, size in self.bores)
        return np.max([box((x, y, z), tuple(self.half)), -notch, *bores], axis=0)

    def drawing(self, facets: int, triangles: int = 0) -> Nominal:
        solid = Manifold.cube(2 * self.half, True)
        solid -= Manifold.cube((2 * STEP, 2 * STEP / 1.5, 99), True).translate(
            (-self.half[0], self.half[1], 0)
        )
        for x, y, size in self.bores:
            solid -= Manifold.cylinder(99, size / 2, size / 2, facets, True).translate((x, y, 0))
        mesh = solid.refine(int(np.sqrt(triangles / solid.num_tri())) + 1).to_mesh()
        return Nominal(
            "block", "drawing", Mesh.of(VOXEL * mesh.vert_properties[:, ::-1], mesh.tri_verts[:, ::-1]), 1.0
        )

    def rules(self) -> Rules:
        def at(*place: float) -> dict:
            return {"at": [f"{VOXEL * one:.4f} mm" for one in place]}

        (x, y, z), wide = self.half, ["0 mm", "99 mm"]
        features = {"bottom": at(x - 2, 2 - y, -z), "right": at(x, 0, 0), "front": at(0, -y, 0)}
        for name, to, point in (
            ("top", "bottom", (x - 2, 2 - y, z)),
            ("left", "right", (-x, -3, 0)),
            ("back", "front", (x - 5, y, 0)),
        ):
            features[name] = at(*point) | {"distance": wide, "to": to, "flatness": "9 mm"}
        for name, to, (bore_x, bore_y, size) in zip(
            ("large", "small"), ("right", "large"), self.bores, strict=True
        ):
            limits = {"diameter": wide, "roundness": "9 mm", "position": "9 mm", "distance": wide, "to": to}
            features[name] = at(bore_x + size / 2, bore_y, 0) | limits
        return Rules(features=features, datums=["bottom", "front", "right"])

    def truth(self, drawn: "Block") -> dict[tuple[str, str], float]:
        true = {
            (name, "distance"): 2 * half
            for name, half in zip(("left", "back", "top"), self.half, strict=True)
        }
        true["large", "distance"] = self.half[0] - self.bores[0, 0]
        true["small", "distance"] = np.linalg.norm(self.bores[0, :2] - self.bores[1, :2])
        for name, own, meant in zip(("large", "small"), self.bores, drawn.bores, strict=True):
            true[name, "diameter"] = own[2]
            true[name, "position"] = 2 * np.linalg.norm(
                (own - meant)[:2] - (self.half - drawn.half)[:2] * (1, -1)
            )
        return true


def scan_of(block: Block, rng: np.random.Generator) -> tuple[Volume, np.ndarray]:
    """Return a scan of the block in a random pose, and the turn from the scan to the drawing."""
    turn = Rotation.random(rng=rng).as_matrix()
    height, *widths = 2 * np.abs(turn) @ block.half[::-1] + 12
    shape = np.array([height, max(widths), max(widths)]).astype(int)
    places = np.indices(shape, np.float32) - (shape / 2 + rng.uniform(-1, 1, 3))[:, None, None, None]
    z, y, x = np.einsum("ba,bzyx->azyx", turn, places).astype(np.float32)
    scanner = Scanner.laboratory(int(rng.integers(1 << 30))) if rng.random() < 0.3 else Scanner()
    scanner = replace(
        scanner,
        blur=rng.uniform(0.5, 1.2),
        hardening=rng.uniform(0.75, 2),
        photons=10 ** rng.uniform(4.3, 5.3),
    )
    grey = scanner.scan(np.clip(0.5 - block.distance(x, y, z), 0, 1), rng)
    return Volume(8000 + 20000 * grey, (VOXEL,) * 3), turn.T


def compared(seed: int) -> tuple:
    """Return a seed's drawn block, its real one, its scan and its comparison."""
    rng = np.random.default_rng(seed)
    drawn = Block.drawn(rng)
    made = drawn.made(rng)
    volume, turn = scan_of(made, rng)
    scan = prepare(volume, temporary_work())
    design = place(drawn.drawing(int(rng.choice([32, 48, 64]))), scan, turn)
    return drawn, made, *expect(with_design(scan, design), design, compared=True)


def measured(drawn: Block, made: Block, scan: object, comparison: object) -> list[dict]:
    """Return a row for each characteristic, in voxels."""
    start, coverage = time.process_time(), SimpleNamespace(scan=scan, of=lambda *_: [])
    checks = feature_checks(PlacedRules(drawn.rules(), [], Memory()), coverage, comparison, None)
    seconds, truth, rows = time.process_time() - start, made.truth(drawn), []
    for check in checks:
        name = check.settings["feature"]
        true, what = truth.get((name, check.rule), 0.0), check.rule
        if what == "diameter":
            what += ", 8 to 14" if name == "small" else ", 14 to 30" if true < 30 else ", 30 to 60"
        elif what == "distance":
            what += {"large": ", axis to plane", "small": ", axis to axis"}.get(name, ", plane to plane")
        figures = {
            end: getattr(check, end) / VOXEL - true for end in ("value", "low", "high") if check.is_measured
        }
        rows.append({"what": what, "doubt": check.doubt, "seconds": seconds, **figures})
    return rows


def scores(rows: list[dict]) -> pl.DataFrame:
    """Return the bias, the scatter and the coverage of each kind of characteristic."""
    table, error = pl.DataFrame(rows), pl.col("value")
    families = table.filter(pl.col("what").str.contains(",")).with_columns(
        pl.col("what").str.replace(",.*", ", all")
    )
    return (
        pl.concat([table, families])
        .group_by("what")
        .agg(
            count=pl.len(),
            in_doubt=(pl.col("doubt") != "").sum(),
            bias=error.mean(),
            sd=error.std(),
            worst=error.abs().max(),
            half_width=((pl.col("high") - pl.col("low")) / 2).mean(),
            covered=((pl.col("low") <= 0) & (pl.col("high") >= 0)).mean(),
        )
        .sort("what")
    )


def print_times(seed: int, triangles: int) -> None:
    """Print the processor time of an inspection, and of what its features add, with a fine drawing."""
    rng = np.random.default_rng(seed)
    block = Block.drawn(rng)
    (volume, _), mesh = scan_of(block, rng), block.drawing(64, triangles).mesh
    with tempfile.TemporaryDirectory() as folder:
        trimesh.Trimesh(mesh.vertices[:, ::-1], mesh.faces[:, ::-1], process=False).export(
            cad := f"{folder}/block.stl"
        )
        start = time.process_time()
        result = VolumeDetector().inspect(volume, cad=cad)
    middle = time.process_time()
    placed = PlacedRules(block.rules(), [], Memory())
    feature_checks(placed, result.coverage, on_datums(placed, result.comparison, result.scan), None)
    added = time.process_time() - middle
    print(f"{len(mesh.faces):,} triangles: {middle - start:.1f} s, and {added:.1f} s for 8 features.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many scans")
    parser.add_argument("--triangles", type=int, help="time one inspection with a drawing of so many instead")
    options = parser.parse_args()
    if options.triangles:
        raise SystemExit(print_times(options.first, options.triangles))
    rows = [row for seed in range(options.count) for row in measured(*compared(options.first + seed))]
    with pl.Config(tbl_rows=-1, float_precision=3, tbl_width_chars=120):
        print(scores(rows))
    print(f"The features took a median of {np.median([row['seconds'] for row in rows]):.2f} s for each scan.")
