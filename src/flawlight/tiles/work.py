"""Runs stages of work on this machine or on a Dask cluster, and keeps what is finished."""

import hashlib
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from flawlight.arrays.boxes import Box, tiles
from flawlight.io.outputs import writing
from flawlight.kernels.threads import one_thread
from flawlight.progress import Progress, silent
from flawlight.tiles.store import Arrays, Store, load_arrays, save_arrays

Item = TypeVar("Item")
Result = TypeVar("Result")

TILE = 128

_ROUND = 8  # tasks for each thread of a cluster in one graph; between graphs, progress is told
_BUNDLE = 8  # items in one task at most, since sending a task takes as long as most stages take for a tile


class Scratch:
    """A temporary folder that lasts as long as this object does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="flawlight-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class Work:
    """Each stage has a name, and a stage whose files are in `folder` is not done again."""

    folder: Path
    tile: int = TILE
    threads: int = 1
    client: Any = None
    """Of `dask.distributed`. Its workers must see `folder` under the same path."""
    progress: Progress = silent
    scratch: Scratch | None = field(default=None, repr=False)
    title: str = "Working"
    device: str = "cpu"
    """Where the default network runs."""
    processes: int = 0
    """If not 0, at most so many take the threads' place. Threads slow down work that is mostly Python's."""

    def titled(self, title: str) -> "Work":
        """Return the same work with another `title` for its progress."""
        return replace(self, title=title)

    def under(self, name: str) -> "Work":
        """Return the same work with its files in the subfolder `name`."""
        return replace(self, folder=self.folder / name)

    def about(self, *facts: object) -> "Work":
        """Return work in a folder of its own, whose stages count only while all of the facts are the same."""
        return self.under(hashlib.sha256(repr(facts).encode()).hexdigest()[:12])

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return `function` of each of the `items`, computed on this machine or on the cluster."""
        if len(items) == 1 and not self.client:
            return [function(items[0])]
        results: list[Result] = []
        self.progress(self.title, 0, len(items))
        for result in (self._on_cluster if self.client else self._here)(function, items):
            results.append(result)
            self.progress(self.title, len(results), len(items))
        return results

    def _here(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if (processes := min(self.processes, self.threads)) > 1:
            from joblib import Parallel, delayed, parallel_config

            with parallel_config("loky", inner_max_num_threads=1):
                yield from Parallel(processes, return_as="generator")(map(delayed(function), items))
        elif processes or self.threads == 1:
            yield from map(function, items)
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                yield from pool.map(partial(_on_one_thread, function), items)

    def _on_cluster(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        import dask

        shared, task = dask.delayed(partial(_on_one_thread, function), traverse=False), dask.delayed(_call)
        count = _ROUND * max(sum(self.client.nthreads().values()), 1)
        size = min(-(-len(items) // count), _BUNDLE) or 1
        bundles = [_Whole(items[first : first + size]) for first in range(0, len(items), size)]
        for first in range(0, len(bundles), count):
            graph = [task(shared, bundle) for bundle in bundles[first : first + count]]
            for results in dask.compute(*graph, scheduler=self.client, optimize_graph=False):
                yield from results

    def each(self, stage: str, function: Callable[[Item], Arrays], items: Sequence[Item]) -> list[Path]:
        """Keep a function's result for each item as a file, and return the files.

        Args:
            stage: The name of their folder. An item whose file is there already is not computed again.
            function: Takes an item, and returns arrays.
            items: The items.
        """
        folder = self._made(stage)
        paths = [folder / str(index) for index in range(len(items))]
        self.map(
            partial(_keep, function),
            [pair for pair in zip(paths, items, strict=True) if not pair[0].exists()],
        )
        return paths

    def by_tile(
        self, stage: str, function: Callable[[Box], Arrays], shape: Sequence[int], tile: int | None = None
    ) -> Store:
        """Keep a function's result for each tile of a volume, and return them as a store.

        Args:
            stage: The name of their folder.
            function: Takes a tile's box, and returns arrays.
            shape: The volume's shape.
            tile: The voxels along a tile's side, if not the work's own.
        """
        self.each(stage, function, tiles(shape, tile or self.tile))
        return Store(self.folder / stage, tuple(shape), tile or self.tile)

    def once(self, stage: str, function: Callable[[], Arrays]) -> Arrays:
        """Return the arrays that `function` gives, computed once in this process and kept as `stage`."""
        if not (path := self._made("") / stage).exists():
            save_arrays(path, function())
        return load_arrays(path)

    def shared(self, stage: str, function: Callable[[], np.ndarray]) -> "Shared":
        """Keep the array that `function` gives as `stage`, and return a handle that workers can read."""
        if not (path := self._made("") / f"{stage}.npy").exists():
            values = np.ascontiguousarray(function())
            with writing(self.folder):
                np.save(path.with_name("partial.npy"), values)
                path.with_name("partial.npy").replace(path)
        return Shared(path)

    def _made(self, stage: str) -> Path:
        with writing(self.folder):
            (self.folder / stage).mkdir(parents=True, exist_ok=True)
        return self.folder / stage


class Shared:
    """A read-only array on disk that travels to workers as its path."""

    def __init__(self, path: Path) -> None:
        mapped = np.load(path, mmap_mode="r")
        self.path, self._dtype, self._offset, self._shape = path, mapped.dtype, mapped.offset, mapped.shape

    @property
    def array(self) -> np.ndarray:
        """A new memory map each time. None is kept, because Windows cannot delete a file that is mapped."""
        return np.asarray(np.memmap(self.path, self._dtype, "r", self._offset, self._shape))


class _Whole:
    """Keeps Dask from searching some items for tasks."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items


def _call(function: Callable[[Any], Any], wrapped: _Whole) -> list[Any]:
    return list(map(function, wrapped.items))


def _keep(function: Callable[[Any], Arrays], pair: tuple[Path, Any]) -> None:
    save_arrays(pair[0], function(pair[1]))


def _on_one_thread(function: Callable[[Any], Any], item: Any) -> Any:
    """The tasks already fill the cores."""
    with one_thread() if "torch" in sys.modules else nullcontext():
        return function(item)


def _threads() -> int:
    """Return torch's number of threads, without importing it for work on a saved result."""
    if "torch" in sys.modules:
        import torch

        return torch.get_num_threads()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (int(asked) if asked.isdecimal() else 0) or usable or 1


def temporary_work(**settings: Any) -> Work:
    """Return work in a temporary folder, on as many threads as torch uses, or would use."""
    scratch = Scratch()
    return Work(scratch.path, threads=_threads(), scratch=scratch, **settings)
