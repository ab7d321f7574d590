"""DINOv2's vision transformer, for inference only, run straight from its published weights.

It is from "DINOv2: Learning Robust Visual Features without Supervision". The matrix products may run in
bfloat16, while the sums that pass from block to block stay in float32.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel
from torch import Tensor

from flawlight.images.products import attention, product

_QUERIES = 1200  # tokens that attend at a time. The default size fits, and larger ones take bounded memory.
_SHAPES = 32  # image shapes whose position embeddings are kept


class Architecture(BaseModel):
    """What is needed from a model's `config.json`. The defaults are those of the format."""

    model_type: Literal["dinov2", "dinov2_with_registers"]
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    layer_norm_eps: float = 1e-6
    hidden_act: Literal["gelu"] = "gelu"


class Transformer:
    """A DINOv2 network on one device.

    Args:
        architecture: Its configuration.
        weights: Its float32 tensors on that device, under their published names.

    Attributes:
        patch: The side of a patch, in pixels.
    """

    def __init__(self, architecture: Architecture, weights: dict[str, Tensor]) -> None:
        self.architecture = architecture
        self.patch = weights["embeddings.patch_embeddings.projection.weight"].shape[-1]
        self._weights = weights
        self._positions = lru_cache(_SHAPES)(self._resized_positions)
        self._layer = lru_cache(None)(self._converted_layer)

    def states(self, image: Tensor, dtype: torch.dtype) -> Iterator[Tensor]:
        """Yield the tokens before the first block and after each block.

        Args:
            image: Of shape (3, rows, columns), standardised, with sides that are multiples of `patch`.
            dtype: The type of the matrix products.

        Yields:
            Tensors of shape (tokens, features). The class token is first, and the patches are last.
        """
        patches = image.unflatten(2, (-1, self.patch)).unflatten(1, (-1, self.patch)).transpose(2, 3)
        pixels = patches.permute(1, 2, 0, 3, 4).flatten(2).flatten(0, 1)
        embedded = product(pixels, *self._layer("embeddings.patch_embeddings.projection", torch.float32))
        first = self._weights["embeddings.cls_token"] + self._weights["embeddings.position_embeddings"][:, :1]
        registers = self._weights.get("embeddings.register_tokens", first[:, :0])
        positions = self._resized_positions if torch.compiler.is_exporting() else self._positions
        tokens = torch.cat([first[0], registers[0], embedded + positions(*patches.shape[1:3])])
        yield tokens
        for index in range(self.architecture.num_hidden_layers):
            block = f"encoder.layer.{index}"
            mixed = self._attention(self.normalised(tokens, f"{block}.norm1").to(dtype), f"{block}.attention")
            tokens = tokens.addcmul(mixed, self._weights[f"{block}.layer_scale1.lambda1"])
            fed = self._feed_forward(self.normalised(tokens, f"{block}.norm2").to(dtype), f"{block}.mlp")
            tokens = tokens.addcmul(fed, self._weights[f"{block}.layer_scale2.lambda1"])
            yield tokens

    def normalised(self, tokens: Tensor, layer: str = "layernorm") -> Tensor:
        """Return tokens after the named layer norm, which by default is the network's last."""
        weight, bias = self._weights[f"{layer}.weight"], self._weights[f"{layer}.bias"]
        return F.layer_norm(tokens, weight.shape, weight, bias, self.architecture.layer_norm_eps)

    def _attention(self, tokens: Tensor, name: str) -> Tensor:
        queries, keys, values = (
            self._linear(tokens, f"{name}.attention.{part}")
            .unflatten(1, (self.architecture.num_attention_heads, -1))
            .transpose(0, 1)
            for part in ("query", "key", "value")
        )
        # A softmax ignores what all keys share, and without it the logits are small enough to round well.
        keys = (keys - keys.mean(dim=1, keepdim=True)).contiguous()
        queries = (queries / math.sqrt(queries.shape[2])).contiguous()
        heads = [
            torch.cat([attention(chunk, key, value) for chunk in query.split(_QUERIES)])
            for query, key, value in zip(queries, keys, values.mT.contiguous(), strict=True)
        ]
        return self._linear(torch.cat(heads, dim=1), f"{name}.output.dense")

    def _feed_forward(self, tokens: Tensor, name: str) -> Tensor:
        if f"{name}.weights_in.weight" in self._weights:  # the largest model has gated layers
            gate, values = self._linear(tokens, f"{name}.weights_in").chunk(2, dim=1)
            return self._linear(F.silu(gate) * values, f"{name}.weights_out")
        hidden = product(tokens, *self._layer(f"{name}.fc1", tokens.dtype), gelu=True)
        return self._linear(hidden, f"{name}.fc2")

    def _linear(self, tokens: Tensor, name: str) -> Tensor:
        return product(tokens, *self._layer(name, tokens.dtype))

    def _converted_layer(self, name: str, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        bias = self._weights.get(f"{name}.bias")
        return self._weights[f"{name}.weight"].flatten(1).to(dtype), None if bias is None else bias.to(dtype)

    def _resized_positions(self, rows: int, columns: int) -> Tensor:
        learnt = self._weights["embeddings.position_embeddings"][:, 1:]
        square = learnt.unflatten(1, (math.isqrt(learnt.shape[1]), -1)).permute(0, 3, 1, 2)
        antialias = self.architecture.model_type == "dinov2_with_registers"
        return F.interpolate(square, (rows, columns), mode="bicubic", antialias=antialias)[0].flatten(1).T
