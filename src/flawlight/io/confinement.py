"""Keep a process to the folders that it was started with, wherever a link or a header leads."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.swapping import is_within

_ROOTS: list[Path] = []


@contextmanager
def confined(roots: Sequence[Path]) -> Iterator[None]:
    """In the block, let no thread open a scan, a mask or a drawing outside these `roots`."""
    _ROOTS[:] = roots
    try:
        yield
    finally:
        _ROOTS.clear()


def allowed(path: Path) -> Path:
    """Return a `path` once it is seen that it may be read, with all that is in it.

    Raises:
        InputError: If the process is confined, and the path or a link in it leads elsewhere.
    """
    if _ROOTS:
        _check(path)
        for above, folders, names in os.walk(path):
            for link in filter(Path.is_symlink, (Path(above, name) for name in folders + names)):
                _check(link)
    return path


def _check(path: Path) -> None:
    if not any(is_within(root, path.absolute()) for root in _ROOTS):
        raise InputError(
            f"{path}: lies outside the folders that the station was started with; copy it into one of "
            "them, or start the station with --folder"
        )
