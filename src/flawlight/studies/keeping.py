"""Finished runs are kept on disk, so that an interrupted study carries on."""

import hashlib
import io
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from flawlight.io.outputs import write_file

Run = dict[str, np.ndarray]


def runs_folder(out: Path, *settings: object) -> Path:
    """Runs are resumed only under the same settings and release."""
    return (
        out
        / ".flawlight-runs"
        / hashlib.sha256(repr((version("flawlight"), *settings)).encode()).hexdigest()[:16]
    )


def kept(path: Path, work: Callable[[], Run]) -> Run:
    """Do the work, unless an earlier attempt finished it."""
    if not path.exists():
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **work())
        write_file(path, buffer.getvalue())
    with np.load(path) as file:
        return dict(file)
