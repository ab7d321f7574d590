"""Where an inspection runs: its tiles, its folder of finished work, its cluster and its device."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from flawlight.allocator import keep_freed_memory
from flawlight.arrays.blocks import BLOCK
from flawlight.errors import InputError
from flawlight.io.outputs import locked
from flawlight.progress import Progress
from flawlight.tiles.work import Work, temporary_work

WORK_FOLDER = ".flawlight-work"

_LARGEST_TILE = 256
_TILES = range(8, 100_001)  # those that may be asked for: no scan has a longer side


@contextmanager
def machine_for(
    tile: int, folder: str | os.PathLike[str] | None, scheduler: Any, device: str, progress: Progress
) -> Iterator[Work]:
    """Give the work for one inspection. Its folder is locked meanwhile, unless it is a temporary one.

    Args:
        tile: The voxels along a tile's side, which are rounded to what can be used.
        folder: Where finished tiles are kept, or None for a temporary folder.
        scheduler: The address or the client of a Dask cluster, or None to work in this process.
        device: Where the network runs.
        progress: Told each stage's name, and how much of it is done.

    Raises:
        InputError: If one of those cannot be used, or another run has the folder.
    """
    if not _TILES[0] <= tile <= _TILES[-1]:
        raise InputError(f"the tile size must be from {_TILES[0]} to {_TILES[-1]:,} voxels, not {tile}")
    if scheduler is not None and folder is None:
        raise InputError("a scheduler needs `work`: a folder that its workers see under the same path")
    size = min(max(tile // BLOCK, 2) * BLOCK, _LARGEST_TILE)
    work = temporary_work(
        tile=size,
        client=_client(scheduler) if isinstance(scheduler, str) else scheduler,
        device=chosen_device(device),
        progress=progress,
    )
    if folder is None:
        yield work
        return
    with locked(Path(folder)):
        work = replace(work, folder=Path(folder).absolute() / WORK_FOLDER, scratch=None)
        if work.client:
            _check_shared(work)
            work.client.run(keep_freed_memory)  # Dask starts its workers with the slowest setting
        yield work


def _check_shared(work: Work) -> None:
    """Have each worker look for a new file. An old one could be in a folder of its own at the same path."""
    work.once(name := f"seen-{uuid.uuid4().hex}", dict)
    try:
        seen = work.client.run(os.path.exists, work.folder / name)
    finally:
        (work.folder / name).unlink()
    if not all(seen.values()):
        raise InputError(
            f"{work.folder}: not every worker sees this folder; put it on a disk that they share"
        )


@contextmanager
def working_in(out: Path) -> Iterator[None]:
    """Finished tiles are deleted with success, or with bad input. After any other stop they are kept."""
    keep = True
    try:
        yield
        keep = False
    except InputError as error:
        keep = isinstance(error.__cause__, OSError) or any((out / WORK_FOLDER).glob("**/scores"))
        raise
    finally:
        if not keep:
            shutil.rmtree(out / WORK_FOLDER, ignore_errors=True)


def chosen_device(device: str) -> str:
    """Return the name of a torch device that works here. `auto` is a GPU if there is one.

    Raises:
        InputError: If the device cannot be used.
    """
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # torch has an error type for each way of not having a device
        raise InputError(f"the device {device!r} cannot be used here; choose cpu, cuda or auto") from error
    return device


def _client(address: str) -> Any:
    if not find_spec("distributed"):
        raise InputError(
            'a scheduler needs dask.distributed: in Flawlight\'s clone, run pip install ".[cluster]"'
        )
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=30)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no scheduler with a worker answers there; start `dask scheduler` and `dask worker`"
        ) from error
    return client
