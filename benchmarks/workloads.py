"""The inputs of benchmarks/waits.py. Each is made when it is first wanted, and kept for the next run."""

import multiprocessing
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage as ndi
from timing import flawlight

VOXEL = 0.02  # millimetres
RULES = 'max_diameter = "0.3 mm"\nmax_porosity = "2 %"\n'

_AIR, _METAL, _NOISE, _BLUR = 8000, 20000, 500, 0.9
_PITCH = 48  # voxels between pores, which puts about 1,000 in the large scan
_ENDS = 0.08, 0.92  # of the bar, in sides of the scan
_BORE = 0.4, 0.3, 0.1  # its y, x and radius in sides of a slice: off centre, so that few poses fit
_TRIANGLES = 1_000_000


def kept(path: Path, write: Callable[..., object], *arguments: Any) -> Path:
    """Return a path, after `write` has filled it if need be.

    Another process does that, since Linux counts this one's peak memory in that of each command it starts.
    """
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            pool.submit(write, draft := Path(folder, path.name), *arguments).result()
            draft.rename(path)
    return path


@dataclass
class Job:
    """Scans of one part, in the folder of a print shop's job as benchmarks/shop.py describes it."""

    home: Path
    """Where what is made of them goes."""
    given: Path | None = None
    """The job's folder. Without one, a job is simulated."""
    given_model: Path | None = None

    @cached_property
    def folder(self) -> Path:
        return self.given or kept(self.home / "job", write_simulated_job)

    @property
    def drawing(self) -> Path:
        return self.folder / "drawing.stl"

    @property
    def rules(self) -> Path:
        return self.folder / "rules.toml"

    @property
    def references(self) -> list[Path]:
        return sorted((self.folder / "references").iterdir())

    @property
    def parts(self) -> list[Path]:
        return sorted((self.folder / "parts").iterdir())

    @property
    def scan(self) -> Path:
        return self.parts[0]

    @property
    def model(self) -> Path:
        model = self.home / "model.safetensors"
        return self.given_model or kept(model, write_model, *self.references, "--cad", self.drawing)

    @cached_property
    def result(self) -> Path:
        """It is made again in each run, so that it is in the format of the code that is timed."""
        options = "--model", self.model, "--rules", self.rules, "--force"
        flawlight("inspect", self.scan, *options, "--out", self.home / "result")
        return self.home / "result"

    def copy(self) -> Path:
        """Return a copy of the result that may be changed."""
        shutil.rmtree(self.home / "copy", ignore_errors=True)
        return shutil.copytree(self.result, self.home / "copy")

    def other_rules(self, more: str = "") -> Path:
        (path := self.home / "other.toml").write_text(RULES.replace("0.3", "0.25") + more)
        return path


@dataclass
class LargeJob(Job):
    """A porous bar, or else the `given` scan mirrored to its shape. Its model keeps no nominal shape."""

    shape: tuple[int, ...] = (300, 768, 768)

    @property
    def drawing(self) -> Path:
        return kept(self.home / "drawing.stl", write_bar_drawing, self.shape)

    @property
    def rules(self) -> Path:
        return kept(self.home / "rules.toml", Path.write_text, RULES)

    @property
    def references(self) -> list[Path]:
        return [self.scan]

    @property
    def parts(self) -> list[Path]:
        return [self.longer(1)]

    def longer(self, times: int) -> Path:
        """Return the scan with so many times the slices."""
        path, shape = self.home / f"scan-{times}.tif", (times * self.shape[0], *self.shape[1:])
        return kept(path, write_mirrored, self.given, shape) if self.given else kept(path, write_bar, shape)

    @property
    def model(self) -> Path:
        if self.given_model:
            return self.given_model
        coupon = kept(self.home / "coupon.tif", write_bar, (128, 192, 192), False)
        return kept(self.home / "model.safetensors", write_model, coupon, "--any-shape")


def write_model(path: Path, *arguments: object) -> None:
    flawlight("fit", *arguments, "--out", path)


def write_simulated_job(folder: Path) -> None:
    from flawlight.io.meshes.files import write_mesh
    from flawlight.simulate import part_drawing, simulate_scan

    for name, seeds, defects in (("references", range(3), 0), ("parts", range(3, 8), 10)):
        (folder / name).mkdir(parents=True)
        for seed in seeds:
            grey = simulate_scan("channels", defects=defects, seed=seed, voxel_size=VOXEL).scan.read()
            _write_planes(folder / name / f"{seed}.tif", iter(grey), grey.shape, grey.dtype)
    write_mesh(folder / "drawing.stl", part_drawing("channels", len(grey), VOXEL))
    (folder / "rules.toml").write_text(RULES)


def _write_planes(path: Path, planes: Iterator[np.ndarray], shape: Sequence[int], dtype: Any) -> None:
    sizes = {f"PhysicalSize{axis}": 1000 * VOXEL for axis in "XYZ"}
    options = {"ome": True, "bigtiff": True, "metadata": {"axes": "ZYX"} | sizes}
    tifffile.imwrite(path, planes, shape=shape, dtype=dtype, **options)


def write_mirrored(path: Path, source: Path, shape: Sequence[int]) -> None:
    from flawlight import open_volume

    grey = open_volume(source).read()
    z, y, x = (
        np.pad(np.arange(side), (0, max(size - side, 0)), "symmetric")[:size]
        for side, size in zip(grey.shape, shape, strict=True)
    )
    _write_planes(path, (grey[plane].take(y, axis=0).take(x, axis=1) for plane in z), shape, grey.dtype)


def write_bar(path: Path, shape: Sequence[int], is_porous: bool = True) -> None:
    """Write a scan of a bar with a bore along z."""
    z, y, x = ((np.arange(side) + 0.5) / side for side in shape)
    deep, high, wide = ((_ENDS[0] < one) & (one < _ENDS[1]) for one in (z, y, x))
    is_bore = np.hypot((y[:, None] - _BORE[0]) * len(y), (x - _BORE[1]) * len(x)) < _BORE[2] * len(x)
    section, along = (
        ndi.gaussian_filter(one.astype("f4"), _BLUR) for one in (high[:, None] & wide & ~is_bore, deep)
    )
    radii = np.linalg.norm(np.indices((_PITCH,) * 3) - _PITCH // 2, axis=0)
    pore, rng = ndi.gaussian_filter((radii < 2.5 * is_porous).astype("f4"), _BLUR), np.random.default_rng(0)
    cell = np.ix_(np.arange(len(y)) % _PITCH, np.arange(len(x)) % _PITCH)
    shares = (one * section * (1 - pore[index % _PITCH][cell]) for index, one in enumerate(along))
    planes = (_AIR + _METAL * one + _NOISE * rng.standard_normal(one.shape, "f4") for one in shares)
    _write_planes(path, (one.astype(np.uint16) for one in planes), shape, np.uint16)


def write_bar_drawing(path: Path, shape: Sequence[int]) -> None:
    import trimesh
    from manifold3d import Manifold

    x, y, z = sides = VOXEL * np.array(shape[::-1])
    bore = Manifold.cylinder(z, _BORE[2] * x, -1, 256).translate((_BORE[1] * x, _BORE[0] * y, 0))
    bar = Manifold.cube(sides * np.ptp(_ENDS)).translate(sides * _ENDS[0]) - bore
    mesh = bar.refine(round(np.sqrt(_TRIANGLES / bar.num_tri()))).to_mesh()
    trimesh.Trimesh(mesh.vert_properties[:, :3], mesh.tri_verts, process=False).export(path)


@dataclass
class Photographs:
    """Simulated circuit boards: so many sound ones to learn from, and as many to score."""

    home: Path
    count: int
    side: int

    @property
    def sound(self) -> Path:
        return kept(self.home / "sound", write_boards, range(self.count), self.side, None)

    @property
    def mixed(self) -> Path:
        return kept(
            self.home / "mixed", write_boards, range(self.count, 2 * self.count), self.side, "swapped"
        )

    @property
    def model(self) -> Path:
        return kept(self.home / "model.safetensors", write_image_model, self.sound)


def write_boards(folder: Path, seeds: range, side: int, fault: Any) -> None:
    from PIL import Image

    from flawlight.simulate.boards import simulate_board

    folder.mkdir()
    for seed in seeds:
        board = simulate_board(seed, fault if seed % 2 else None, side=side)
        Image.fromarray(board.image).save(folder / f"{seed}.png")


def write_image_model(path: Path, sound: Path) -> None:
    flawlight("images", "fit", sound, "--out", path)


@dataclass
class Build:
    """The melt-pool files of a simulated build."""

    home: Path
    height: int
    """In layers."""

    @property
    def layers(self) -> Path:
        return kept(self.home / "build", write_build, self.height) / "layers"

    @cached_property
    def volume(self) -> Path:
        flawlight("meltpool", self.layers, "--out", self.home / "build.ome.zarr", "--force")
        return self.home / "build.ome.zarr"


def write_build(folder: Path, layers: int) -> None:
    flawlight("simulate", "--meltpool", "--size", layers, "--defects", layers // 8, "--out", folder)
