"""Pretrained features of an image's patches and of the whole of it."""

import copy
import hashlib
from functools import lru_cache
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from pydantic import ValidationError
from torch import Tensor, nn

from flawlight.errors import InputError
from flawlight.images.tones import resized
from flawlight.images.transformer import Architecture, Transformer
from flawlight.nn.own import module_digest

REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
"""The commit that is taken of the default backbone, so that a change on the hub changes no score."""

_MEAN, _SD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]  # ImageNet's
_DEPTHS = (0.25, 0.75, 1.0)  # an early layer sees specks and texture, and late ones see shapes


class Backbone:
    """A pretrained DINOv2 network that describes images.

    Args:
        name: A folder that holds the model, or its name on the Hugging Face hub.
        size: The network sees about `size` x `size` pixels, in the image's own proportions.
        device: Where the network runs. Images and features stay on the CPU.

    Attributes:
        fingerprint: A digest of the first layer's weights, by which a model knows its backbone.

    Raises:
        InputError: If the model cannot be fetched or read, or is not a DINOv2.
    """

    def __init__(self, name: str, size: int, device: str = "cpu") -> None:
        self.network, self.fingerprint = _load(name, device)
        self.size = size
        self.device = device

    @torch.no_grad()
    def __call__(self, image: Tensor, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        """Describe one image.

        Args:
            image: Of shape (1, 1 or 3, rows, columns), with 0 for black and 1 for white.
            dtype: The type of the matrix products. The features are float32 in any case.

        Returns:
            The patches' features, of shape (rows, columns, features), and those of the whole image.
        """
        patch = self.network.patch
        rows, columns = _grid(image, (self.size / patch) ** 2)
        pixels = (resized(image, rows * patch, columns * patch)[0] - _MEAN) / _SD
        states = list(self.network.states(pixels.to(self.device), dtype))
        layers = [states[round(depth * (len(states) - 1))][-rows * columns :] for depth in _DEPTHS]
        local = torch.cat([F.normalize(layer - layer.mean(dim=1, keepdim=True)) for layer in layers], dim=1)
        whole = F.normalize(self.network.normalised(states[-1][:1]))[0]
        return local.unflatten(0, (rows, columns)).cpu(), whole.cpu()


class OwnBackbone(Backbone):
    """A user's module as the backbone. It maps (1, 3, rows, columns), from 0 to 1, to a map of features.

    The map has shape (1, features, rows, columns), at any resolution. Its mean describes the whole image.
    """

    def __init__(self, module: nn.Module, size: int, device: str = "cpu") -> None:
        self.module, self.fingerprint = copy.deepcopy(module).eval().float().to(device), module_digest(module)
        self.size = size
        self.device = device

    @torch.no_grad()
    def __call__(self, image: Tensor, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        """Describe one image as `Backbone` does. The module always runs in float32."""
        rows, columns = _grid(image, self.size**2)
        features = self.module(resized(image, rows, columns).expand(-1, 3, -1, -1).to(self.device))
        if not isinstance(features, Tensor) or features.dim() != 4:
            raise InputError("your backbone must return one tensor of shape (1, features, rows, columns)")
        patches = features[0].movedim(0, -1).cpu()
        return F.normalize(patches, dim=-1), F.normalize(patches.mean(dim=(0, 1)), dim=0)


def _grid(image: Tensor, cells: float) -> list[int]:
    """Return the rows and columns of about so many cells over an image. Tensors let ONNX do the sum too."""
    sides = torch.stack([torch.full((), side) for side in image.shape[-2:]]).double()
    grid = (cells * (sides / sides.flip(0))).sqrt().clamp(max=cells).round().clamp(min=1).long().tolist()
    for side in grid:
        torch._check(side >= 1)
    return grid


@lru_cache(maxsize=1)
def _load(name: str, device: str) -> tuple[Transformer, str]:
    try:
        folder = Path(name) if Path(name).is_dir() else _fetched(name)
        architecture = Architecture.model_validate_json((folder / "config.json").read_bytes())
        weights = {
            key.removeprefix(f"{architecture.model_type}."): tensor.float()
            for file in sorted(folder.glob("model*.safetensors")) or [folder / "model.safetensors"]
            for key, tensor in safetensors.torch.load_file(file).items()
        }
        first = weights["embeddings.patch_embeddings.projection.weight"].numpy().astype("<f4")
    except (ValidationError, KeyError) as error:
        raise InputError(f"{name}: is not a DINOv2 model, which the backbone must be") from error
    except Exception as error:  # the hub's client raises errors of many types
        cause = " ".join(str(error).split())[:200]
        advice = "" if Path(name).is_dir() else "; with no network, give --backbone a folder that holds it"
        raise InputError(f"{name}: cannot load the pretrained model ({cause}){advice}") from error
    network = Transformer(architecture, {key: tensor.to(device) for key, tensor in weights.items()})
    return network, hashlib.sha256(first.tobytes()).hexdigest()[:16]


def _fetched(name: str) -> Path:
    """Return the folder of a model from the hub. Once fetched, a pinned model needs no network."""
    from huggingface_hub import hf_hub_download

    for file in ("config.json", "model.safetensors"):
        path = hf_hub_download(name, file, revision=REVISIONS.get(name))
    return Path(path).parent
