"""Whether leaks, blockages, cuts and layer shifts get their names, and whether supports can be ignored.

The part is a small heat exchanger with two circuits, a narrow channel, a lattice and a gyroid. Each scan has
its own pose and rough skin, and goes through the simulator's scanner. FOLDER keeps the drawing and the model.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from flawlight import Volume, VolumeDetector
from flawlight.simulate import Scanner

SIDE, VOXEL = 112, 0.05
FLOOR, DECK, ROOF = -24, -2, 22
RULES = {"forbidden": ["leak", "blockage", "cut", "layer shift"], "max_diameter": "0.4 mm"}
SUPPORTS = {"frame": "part", "box": {"z": ["-9 mm", f"{FLOOR * VOXEL:g} mm"]}, "ignore": True}
STRUTS = [(y, x) for y in (-22, -8) for x in (-18, -4)]

Places = np.ndarray
"""The z, y and x of places on the drawing, in voxels."""


def box(p: Places, *ends: float) -> np.ndarray:
    return np.max([np.maximum(a - at, at - b) for at, a, b in zip(p, ends[::2], ends[1::2], strict=True)], 0)


def circuit(p: Places, y: float) -> np.ndarray:
    return np.hypot(p[0] + 13, p[1] - y) - 5.5


def narrow(p: Places) -> np.ndarray:
    return np.hypot(p[0] + 13, p[1] - 17 - 3 * np.sin(p[2] / 9)) - 3


def exchanger(p: Places) -> np.ndarray:
    """Return the signed distance to the part. The wall between its circuits is 5 voxels thick."""
    z, y, x = p
    struts = np.min([np.hypot(y - a - 0.2 * (z - 10), x - b) - 2.8 for a, b in STRUTS], axis=0)
    wave = sum(np.sin(a / 5) * np.cos(b / 5) for a, b in ((x, y), (y, z), (z, x)))
    gyroid = np.maximum(np.abs(wave) * 3.4 - 2.3, box(p, -9, ROOF, 2, 28, -24, 12))
    frame = np.minimum(box(p, ROOF - 5, ROOF, -28, 28, -24, 24), box(p, -9, ROOF, -28, 28, 18, 24))
    solid = np.min(
        [box(p, FLOOR, DECK, -28, 28, -24, 24), np.maximum(struts, np.abs(z - 8) - 12), gyroid, frame], 0
    )
    return np.max([solid, -circuit(p, -17), -circuit(p, -1), -narrow(p)], axis=0)


def filled(distance: np.ndarray) -> np.ndarray:
    return np.clip(0.5 - distance, 0, 1)


def pinhole(p: Places, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return what is taken from the wall between the circuits, and the hole's diameter."""
    width, (z, x) = rng.choice([1.5, 1.5, 2, 3, 4.5]), rng.uniform([-14, -15], [-12, 15])
    reach = np.hypot(p[0] - z, p[2] - x)
    hole = filled(reach - width / 2) * (np.abs(p[1] + 9) < 6)
    return hole * width**2 / (width**2 + 1 / 3), width  # the soft edge would add that much to its area


def scan(seed: int, flaw: str = "sound") -> tuple[Volume, float | None]:
    """Return the scan of one part, and its throat in voxels if it has one."""
    rng, throat = np.random.default_rng(seed), None
    grid = np.indices((SIDE,) * 3, np.float32) - (SIDE / 2 + rng.uniform(-1, 1, 3))[:, None, None, None]
    p = np.einsum("ba,bzyx->azyx", Rotation.random(rng=rng).as_matrix(), grid).astype(np.float32)
    grain = ndi.gaussian_filter(rng.standard_normal(p.shape[1:], np.float32), 1.3)
    if flaw == "layer shift":
        angle, length = rng.uniform(0, 2 * np.pi), rng.choice([2, 2, 3, 4])
        p[1:] -= np.multiply.outer(
            length * np.array([np.sin(angle), np.cos(angle)]), p[0] > rng.uniform(-15, 12)
        )
    density, (z, y, x) = filled(exchanger(p) + (0.25 * grain / grain.std()).clip(-0.8, 0.8)), p
    if flaw == "leak":
        hole, throat = pinhole(p, rng)
        density *= 1 - hole
    elif flaw == "blockage":
        channel, throat = (narrow(p), 0.0) if seed % 3 == 0 else (circuit(p, -17), float(seed % 3 - 1) * 4)
        plug = filled(np.abs(x - rng.uniform(-12, 12)) - rng.uniform(1.5, 5)) * filled(channel - 1.5)
        plug *= filled(throat / 2 - 5.5 - channel) if throat else rng.choice([1, 1, 0.55])
        density += (1 - density) * plug
    elif flaw == "cut":
        (a, b), height = STRUTS[rng.integers(len(STRUTS))], rng.uniform(4, 11)
        near = np.hypot(y - a - 0.2 * (z - 10), x - b) < 6
        density *= 1 - near * filled(np.abs(z - height) - rng.uniform(1.5, 4) / 2)
    elif flaw == "supports":
        walls = np.minimum(*(np.abs(along % 7 - 3.5) for along in (y, x))) - 0.8
        supports = np.maximum(walls, box(p, FLOOR - 9, FLOOR + 1, -27, 27, -23, 23))
        density = np.maximum(
            density, filled(np.minimum(supports, box(p, FLOOR - 14, FLOOR - 8, -31, 31, -26, 26)))
        )
    grey = Scanner().scan(density, rng)
    return Volume(grey, (VOXEL,) * 3), throat


def detector(folder: Path) -> VolumeDetector:
    if not (model := folder / "model.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        x, y, z = np.mgrid[-32:32:0.7, -32:32:0.7, -32:32:0.7] + 0.013
        vertices, faces, *_ = marching_cubes(exchanger(np.array([z, y, x])), 0, spacing=(0.7,) * 3)
        trimesh.Trimesh(VOXEL * (vertices - 31.987), faces).export(folder / "drawing.stl")
        VolumeDetector().fit([scan(seed)[0] for seed in range(3)], cad=folder / "drawing.stl").save(model)
    return VolumeDetector.load(model)


def main(scan: Callable[[int, str], tuple[Volume, float | None]] = scan) -> None:
    cases = ["sound", *RULES["forbidden"], "supports"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000, help="the first part's")
    options = parser.parse_args()
    model = detector(options.folder)
    for case in options.cases:
        right, errors = 0, []
        for seed in range(options.seed, options.seed + options.count):
            volume, throat = scan(seed + 100 * cases.index(case), case)
            rules = RULES | ({"zones": {"supports": SUPPORTS}} if case == "supports" else {})
            result = model.inspect(volume, rules=rules)
            found = result.defects.drop_nulls("effect")
            own = found.filter(effect=case)
            is_right = (
                result.verdict == "accept"
                if case == "supports"
                else len(own) or (case == "sound" and not len(found))
            )
            right += bool(is_right)
            if len(own) and throat is not None:
                errors.append((own["throat"][0] or 0) / VOXEL - throat)
            if not is_right or result.verdict != ("accept" if case in ("sound", "supports") else "reject"):
                print(
                    f"  {seed}: {result.verdict}, {found['effect'].to_list()}.",
                    *result.summary["reasons"][:1],
                    flush=True,
                )
        worst = f"; the throat errs by {min(errors):+.2f} to {max(errors):+.2f} voxels" if errors else ""
        print(f"{case}: {right} of {options.count} are right{worst}", flush=True)


if __name__ == "__main__":
    main()
