"""Time the reading of large drawings, and the refusal of absurd files: python benchmarks/drawings.py FOLDER

Each file is read in a process of its own, which may take 1 GB beyond its imports if the file is absurd. The
peer is trimesh, which only loads the triangles and neither mends nor unites them. This needs Linux.
"""

import itertools
import multiprocessing
import resource
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
import trimesh

from flawlight.errors import InputError
from flawlight.io.meshes.files import read_mesh
from flawlight.volumes.verdicts.rules import read_rules

sys.path.append(str(Path(__file__).parents[1] / "tests" / "io"))
from drawing_files import mesh_object, model, nested, write_3mf


def write_absurd(folder: Path) -> list[Path]:
    write_3mf(folder / "nested.3mf", nested(9, 10))
    with (
        zipfile.ZipFile(folder / "padded.3mf", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package,
        package.open("3D/3dmodel.model", "w", force_zip64=True) as part,
    ):
        for _ in range(400):
            part.write(b" " * 10_000_000)
    (folder / "lists.toml").write_text("forbidden = " + "[" * 100_000 + "]" * 100_000)
    (folder / "keys.toml").write_text("a." * 100_000 + "a = 1")
    return [folder / name for name in ("nested.3mf", "padded.3mf", "lists.toml", "keys.toml")]


def write_large(folder: Path, cells: int = 10) -> list[Path]:
    """Write a ball of 1.3 million triangles in each format, and a lattice with 8 beams in each cell."""
    ball, paths = (
        trimesh.creation.icosphere(8),
        [folder / f"ball.{kind}" for kind in ("stl", "ply", "obj", "3mf")],
    )
    for path in paths:
        ball.export(path)
    ends = [
        (np.add(cell, 0.5), np.add(cell, corner))
        for cell in itertools.product(range(cells), repeat=3)
        for corner in itertools.product((0, 1), repeat=3)
    ]
    nodes, beams = np.unique(np.reshape(ends, (-1, 3)), axis=0, return_inverse=True)
    listed = "".join(f'<b:beam v1="{start}" v2="{end}"/>' for start, end in beams.reshape(-1, 2))
    lattice = f'<b:beamlattice radius="0.1" minlength="0.01"><b:beams>{listed}</b:beams></b:beamlattice>'
    root = model(mesh_object(1, (nodes, []), lattice=lattice), 'objectid="1"')
    return [*paths, write_3mf(folder / "lattice.3mf", root)]


def measure(path: Path, reader: str, is_capped: bool) -> None:
    before, start = psutil.Process().memory_info(), time.process_time()
    if is_capped:
        resource.setrlimit(resource.RLIMIT_AS, (before.vms + 10**9,) * 2)
    try:
        if path.suffix == ".toml":
            outcome = str(read_rules(path))
        else:
            mesh = trimesh.load_mesh(path) if reader == "trimesh" else read_mesh(path)[0]
            outcome = f"{len(mesh.faces):,} triangles"
    except InputError as error:
        outcome = str(error).removeprefix(f"{path}: ")
    peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    seconds, megabytes = time.process_time() - start, (peak - before.rss) / 1e6
    print(f"{path.name}, {reader}: {seconds:.2f} s, {megabytes:.0f} MB, {outcome}")


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    jobs = [(path, "Flawlight", True) for path in write_absurd(folder)]
    for path in write_large(folder):
        jobs += [(path, "Flawlight", False)] + [(path, "trimesh", False)] * (path.stem == "ball")
    for job in jobs:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=job)
        process.start()
        process.join()
