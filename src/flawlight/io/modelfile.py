"""A model is one safetensors file: arrays, with a format version and a description as JSON metadata."""

import hashlib
import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from flawlight.errors import InputError, OutputExistsError
from flawlight.io.failures import expecting, reading
from flawlight.io.outputs import check_writable, write_file

FORMAT_VERSION = 4

_KINDS = {
    "image": "is a model of photographs; use it with `flawlight images score`",
    "volume": "is a model of scans; use it with `flawlight inspect`",
    "posterior": "is a posterior and not a detector; read it with `flawlight.learn.load_posterior`",
}


def check_model_target(path: Path, force: bool) -> None:
    """Check that a model can be written, before any time is spent on learning it.

    Args:
        path: The model's file.
        force: Whether an earlier model there may be replaced.

    Raises:
        InputError: If the path is a folder, cannot be written, or holds a file that may not be replaced.
    """
    check_writable(path.parent)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file for the model, such as model.safetensors")
    if path.exists():
        with path.open("rb") as file:
            if b'"flawlight"' not in file.read(1 << 20):
                raise InputError(f"{path}: exists and is not a Flawlight model; choose another name")
        if not force:
            raise OutputExistsError(f"{path}: already exists; choose another name")


def write_model(path: Path, description: dict, arrays: dict[str, np.ndarray], force: bool) -> None:
    """Write a model file, whole or not at all.

    Args:
        path: The file to write.
        description: Everything but the arrays. It must be fit for JSON, and give the model's `kind`.
        arrays: The arrays by name.
        force: Whether an earlier model there may be replaced.

    Raises:
        InputError: If the file cannot be written or may not be replaced.
    """
    check_model_target(path, force)
    header = {"format_version": FORMAT_VERSION, **description, "sha256": model_checksum(description, arrays)}
    write_file(path, safetensors.numpy.save(arrays, {"flawlight": json.dumps(header)}))


def read_model(path: Path, kind: str) -> tuple[dict, dict[str, np.ndarray]]:
    """Read a model file, and check it against its checksum.

    Args:
        path: The file to read.
        kind: The kind of model that is wanted: "volume" or "image".

    Returns:
        The description and the arrays, as `write_model` took them.

    Raises:
        InputError: If the file is missing, damaged, of the other kind, or from a newer Flawlight.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    with reading(path, "the model"), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "flawlight" not in metadata:
            raise InputError(f"{path}: is not a Flawlight model")
        with expecting(path, "the model"):
            description = json.loads(metadata["flawlight"])
            version, checksum = int(description.pop("format_version")), description.pop("sha256", None)
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path}: was written by a newer Flawlight (model format {version}; this one reads up to "
                f"{FORMAT_VERSION}); upgrade Flawlight"
            )
        arrays = {name: file.get_tensor(name) for name in list(file.keys())}
    if checksum != model_checksum(description, arrays):
        raise InputError(f"{path}: the model is damaged (its checksum does not match); copy or fit it again")
    if description.get("kind") != kind:
        raise InputError(f"{path}: {_KINDS.get(description.get('kind', ''), 'is another kind of model')}")
    return description, arrays


def model_checksum(description: dict, arrays: dict[str, np.ndarray]) -> str:
    """Return the SHA-256 of a model's description and arrays, which is the same on any machine."""
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(name.encode() + array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()
