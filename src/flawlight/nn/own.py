"""What the detectors need to know of a user's own module."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from flawlight.errors import InputError


@contextmanager
def fitting_weights(source: object) -> Iterator[None]:
    """Raise InputError if the block cannot load the weights from `source` into the user's modules."""
    try:
        yield
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{source}: its weights do not fit the modules that were given ({cause})") from error


def module_digest(module: nn.Module) -> str:
    """Return a short digest of a module's tensors and their names."""
    digest = hashlib.sha256()
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor):
            digest.update(name.encode() + value.to("cpu", torch.float32).numpy().astype("<f4").tobytes())
    return digest.hexdigest()[:16]
