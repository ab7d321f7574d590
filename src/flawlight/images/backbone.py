"""Pretrained features of an image's patches and of the whole of it."""

import hashlib
import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.errors import InputError
from flawlight.images.tones import resized

_MEAN, _SD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]  # ImageNet's
_DEPTHS = (0.25, 0.75, 1.0)  # an early layer sees specks and texture, and late ones see shapes


class Backbone:
    def __init__(self, name: str, size: int) -> None:
        self.network, self.fingerprint = _load(name)
        self.size = size

    @torch.no_grad()
    def __call__(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Features of shape (rows, columns, features) and (features,). The image keeps its proportions."""
        patch, (height, width) = self.network.config.patch_size, image.shape[-2:]
        patches = (self.size / patch) ** 2
        rows, columns = (
            max(1, round(min(math.sqrt(patches * ratio), patches)))
            for ratio in (height / width, width / height)
        )
        output = self.network(
            (resized(image, rows * patch, columns * patch) - _MEAN) / _SD, output_hidden_states=True
        )
        layers = [output.hidden_states[round(depth * (len(output.hidden_states) - 1))] for depth in _DEPTHS]
        local = [F.normalize(x[0, -rows * columns :] - x[0, -rows * columns :].mean(1, True)) for x in layers]
        return torch.cat(local, dim=1).unflatten(0, (rows, columns)), F.normalize(
            output.last_hidden_state[:, 0]
        )[0]


@lru_cache(maxsize=1)
def _load(name: str) -> tuple[Any, str]:
    from transformers import AutoModel

    try:
        network = AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        )
    except Exception as error:  # the hub's client raises errors of many types
        cause = " ".join(str(error).split())[:200]
        advice = "" if Path(name).is_dir() else "; with no network, give --backbone a folder that holds it"
        raise InputError(f"{name}: cannot load the pretrained model ({cause}){advice}") from error
    if not network.config.model_type.startswith("dinov2"):
        raise InputError(f"{name}: is a {network.config.model_type} model, and the backbone must be a DINOv2")
    weights = network.embeddings.patch_embeddings.projection.weight
    return network.eval(), hashlib.sha256(weights.detach().numpy().astype("<f4").tobytes()).hexdigest()[:16]
