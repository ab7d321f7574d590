"""What the detectors need to know of a user's own module."""

import hashlib

import torch
from torch import Tensor, nn


def module_digest(module: nn.Module) -> str:
    """Return a short digest of a module's tensors and their names."""
    digest = hashlib.sha256()
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor):
            digest.update(name.encode() + value.to("cpu", torch.float32).numpy().astype("<f4").tobytes())
    return digest.hexdigest()[:16]
