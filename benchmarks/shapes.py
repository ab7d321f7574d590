"""How well a scan is laid on its drawing, how well its surface is measured, and what that costs.

Usage:
    shapes.py align DRAWING [POSES [SIDE]]   alignment of simulated scans in random poses
    shapes.py walls                          deviation and thickness of smooth walls
    shapes.py large FOLDER MODEL [SIDE]      time and memory with and without a million triangles
"""

import json
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import trimesh
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from flawlight import Volume, VolumeDetector
from flawlight.arrays.kernels.voxelise import voxelise
from flawlight.io.meshes.mesh import Mesh
from flawlight.simulate import Scanner
from flawlight.tiles.work import temporary_work
from flawlight.volumes.expected.expect import expect
from flawlight.volumes.nominal.design import place, with_design
from flawlight.volumes.nominal.poses import fitting_step, pose_of
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.scan.prepare import prepare


def applied(pose: np.ndarray, places: np.ndarray) -> np.ndarray:
    return places @ pose[:3, :3].T + pose[:3, 3]


def nearest_symmetry(mesh: Mesh, motion: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the motion near this one that best lays a mesh on itself, and how far that still misses."""
    points = mesh.samples(3000)[0]
    for _ in range(6):
        places = applied(motion, points)
        nearest, normals = mesh.nearest(places)
        gaps = ((places - nearest) * normals).sum(axis=1)
        motion = fitting_step(places, normals, gaps, np.ones(len(gaps)))[0] @ motion
    return motion, float(np.linalg.norm(places - nearest, axis=1).max())


def align(path: str, poses: str = "20", side: str = "128") -> None:
    nominal, count = Nominal.read(path), int(side)
    size = nominal.unit or 1
    vertices, middle = size * nominal.mesh.vertices, size * nominal.mesh.ends.mean(axis=0)
    mesh, outcomes, errors = Mesh.of(vertices, nominal.mesh.faces), Counter[str](), []
    voxel = 2 * np.linalg.norm(vertices - middle, axis=1).max() / (count - 12)
    for seed in range(int(poses)):
        rng = np.random.default_rng(seed)
        centre = voxel * (count / 2 + rng.uniform(-3, 3, 3))
        true = pose_of(Rotation.random(rng=rng).as_matrix(), middle, centre)
        triangles = (applied(true, vertices) / voxel).astype(np.float32)[mesh.faces]
        grey = Scanner().scan(voxelise(triangles, np.zeros(3, int), np.full(3, count)), rng)
        design = place(nominal, prepare(Volume(grey, (voxel,) * 3), temporary_work()))
        if not design.matches or design.alignments[0].is_ambiguous:
            outcomes["ambiguous" if design.matches else "not matched"] += 1
            continue
        motion = design.alignments[0].matrix @ true
        symmetry, miss = nearest_symmetry(mesh, motion)
        symmetry = symmetry if miss < 0.1 * voxel else np.eye(4)
        error = np.linalg.norm(applied(motion, vertices) - applied(symmetry, vertices), axis=1).max() / voxel
        is_wrong = error > 2
        said = " but said to be symmetric" * design.alignments[0].is_symmetric
        outcomes[f"placed wrongly{said}" if is_wrong else "placed"] += 1
        errors += [] if is_wrong else [error]
        print(f"pose {seed}: {error:.3f} voxels, {miss / voxel:.2f} from a symmetry", flush=True)
    print(f"{Path(path).name}, voxels of {voxel:.3g} mm: {dict(outcomes)}")
    print(f"farthest point: median {np.median(errors or 0):.3f}, worst {max(errors, default=0):.3f}")


def walls() -> None:
    """Walls stand on a plate, and each is built a known amount thicker or thinner than it is drawn."""
    drawn, added = np.array([4.0, 5, 6, 9, 14]), np.array([0.0, -0.8, 1.2, 0.5, -1.5])
    middles, side = np.array([-30.0, -17, -4, 11, 30]), 128
    ends = [((-30, -18), (-38, 38), (-42, 42))]
    ends += [((-20, 30), (-30, 34), (x - half, x + half)) for x, half in zip(middles, drawn / 2, strict=True)]
    boxes = trimesh.util.concatenate([trimesh.creation.box(bounds=np.transpose(one)) for one in ends])
    nominal = Nominal("walls", "drawing", Mesh.of(boxes.vertices, boxes.faces), 1.0)
    for name in ("blur and noise", "the simulator's scanner"):
        errors: dict[str, list[list[np.ndarray]]] = {"deviation": [], "thickness": []}
        for seed in range(4):
            rng = np.random.default_rng(seed)
            true = pose_of(Rotation.random(rng=rng).as_matrix(), np.zeros(3), np.full(3, side / 2))
            places = applied(np.linalg.inv(true), np.indices((side,) * 3).reshape(3, -1).T)
            grown = np.array(ends, float)
            grown[1:, 2] += np.outer(added / 2, [-1, 1])
            distance = np.min(
                [np.maximum(one[:, 0] - places, places - one[:, 1]).max(axis=1) for one in grown], 0
            )
            density = np.clip(0.5 - distance, 0, 1).reshape((side,) * 3).astype(np.float32)
            blurred = ndi.gaussian_filter(density, 0.8) + rng.normal(0, 0.03, density.shape)
            grey = blurred if name == "blur and noise" else Scanner().scan(density, rng)
            scan = prepare(Volume(grey, (1.0,) * 3), temporary_work())
            design = place(nominal, scan)
            skin = expect(with_design(scan, design), design, compared=True)[1].skin
            z, y, x = applied(np.linalg.inv(true), skin.mesh.vertices).T
            on_faces = [
                (np.abs(z - 6) < 19) & (np.abs(y - 2) < 27) & (np.abs(x - at) < half + 2)
                for at, half in zip(middles, drawn / 2, strict=True)
            ]
            errors["deviation"].append(
                [skin.deviation[on] - more / 2 for on, more in zip(on_faces, added, strict=True)]
            )
            errors["thickness"].append(
                [skin.thickness[on] - real for on, real in zip(on_faces, drawn + added, strict=True)]
            )
        for measure, runs in errors.items():
            each = [np.concatenate(wall) for wall in zip(*runs, strict=True)]
            figures = (
                f"{real:g}: {np.nanmean(one):+.3f} ± {np.nanstd(one):.3f}"
                for real, one in zip(drawn + added, each, strict=True)
            )
            print(f"{name}, {measure} in voxels, by the wall's thickness:", *figures, sep="  ")


def _large_part(side: int, step: float) -> np.ndarray:
    """Return the distance, in voxels, to a block with bores and fins, on a grid of `step` voxels."""
    z, y, x = (np.float32(step * one / side - 0.5) for one in np.ogrid[(slice(0, int(side / step)),) * 3])
    body = np.maximum(np.maximum(np.abs(y) - 0.36, np.abs(x) - 0.3), np.abs(z) - 0.44)
    slots = np.maximum(np.maximum(np.abs((x + 0.3) % 0.12 - 0.09) - 0.025, 0.2 - z), np.abs(y - 0.1) - 0.3)
    bores = np.minimum(np.hypot(z + 0.25, y - 0.1 * np.sin(6 * x)) - 0.05, np.hypot(y + 0.25, x - 0.1) - 0.04)
    return side * np.maximum(body, -np.minimum(slots, bores))


def large(folder: str, model: str, side: str = "512") -> None:
    out, count, rng = Path(folder), int(side), np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "part.stl").exists():
        step = count / 340  # which gives about a million triangles
        vertices, faces, *_ = marching_cubes(_large_part(count, step), 0)
        trimesh.Trimesh(0.02 * step * vertices[:, ::-1], faces, process=False).export(out / "part.stl")
        density = np.clip(0.5 - _large_part(count, 1), 0, 1)
        for z, y, x in rng.integers(count // 4, count // 2, (200, 3)):
            density[z : z + 3, y : y + 3, x : x + 3] = 0
        grey = ndi.gaussian_filter(density, 0.8) + 0.03 * rng.standard_normal(density.shape, np.float32)
        np.save(out / "scan.npy", (8000 + 20000 * grey).astype(np.uint16))
    print(f"{((out / 'part.stl').stat().st_size - 84) // 50:,} triangles")
    runs = {}
    for name in ("without", "with"):
        command = [sys.executable, __file__, "_inspect", folder, model, name]
        runs[name] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        print(f"{name} the drawing: {runs[name]}")
    print(
        *(f"{key}: {runs['with'][key] / runs['without'][key]:.2f} times" for key in ("wall", "cpu")), sep=", "
    )


def _inspect(folder: str, model: str, name: str) -> None:
    out, start = Path(folder), (time.perf_counter(), time.process_time())
    volume = Volume(np.load(out / "scan.npy", mmap_mode="r"), (0.02,) * 3)
    cad = out / "part.stl" if name == "with" else None
    result = VolumeDetector.load(model).inspect(volume, cad=cad, rules={"max_diameter": "0.5 mm"})
    result.save(out / name, force=True)
    figures = {"wall": time.perf_counter() - start[0], "cpu": time.process_time() - start[1]}
    figures["GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        json.dumps(
            {key: round(value, 2) for key, value in figures.items()} | {"defects": len(result.defects)}
        )
    )


if __name__ == "__main__":
    {"align": align, "walls": walls, "large": large, "_inspect": _inspect}[sys.argv[1]](*sys.argv[2:])
