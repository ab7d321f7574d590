"""Get the right to write a folder, or say why it cannot be had."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from flawlight.errors import InputError

_LOCK = ".flawlight-lock"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # what some network disks answer
_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


@contextmanager
def locked(folder: Path, patience: float = 0) -> Iterator[None]:
    """Keep other processes and threads from writing a folder. The holder may lock it again.

    The operating system holds the lock, so it ends with the process. The folder is made if it is missing,
    and is then removed again if nothing was put in it. Another holder is waited for, for `patience` seconds.

    Raises:
        InputError: If another run holds the folder, or it cannot be written.
    """
    check_writable(folder)
    real = folder.resolve()
    if real in _held.get():
        yield
        return
    missing = [path for path in (real, *real.parents) if not path.exists()]
    lock, before = FileLock(real / _LOCK, timeout=patience), _held.set((*_held.get(), real))
    try:
        with writing(folder):
            real.mkdir(parents=True, exist_ok=True)
            _acquire(lock, folder)
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses while it is open, and there the release removes it
                (real / _LOCK).unlink()
    finally:
        lock.release()
        _held.reset(before)
        for path in missing:
            with suppress(OSError):  # it holds a result, or another run's lock
                path.rmdir()


def is_held(folder: Path) -> bool:
    """Return whether the caller is inside `locked` for this `folder`."""
    return folder.resolve() in _held.get()


def _acquire(lock: FileLock, folder: Path) -> None:
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{folder}: another Flawlight run is writing this folder; wait for it, or choose another folder"
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise


def check_writable(folder: Path) -> None:
    """Check that a folder could be made and written.

    Raises:
        InputError: If it could not.
    """
    with writing(folder):
        nearest = next((path for path in (folder, *folder.absolute().parents) if path.exists()), None)
    if nearest is None:
        raise InputError(f"{folder}: there is no such drive")
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, not a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: permission to write there was denied")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into one line that names the path.

    Raises:
        InputError: In place of an `OSError` in the block.
    """
    try:
        yield
    except OSError as error:
        advice = "; if another program has it open, close it" if isinstance(error, PermissionError) else ""
        raise InputError(f"{path}: cannot be written ({error.strerror or error}){advice}") from error
