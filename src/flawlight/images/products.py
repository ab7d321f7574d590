"""Matrix products, which take nearly all of the time that a photograph needs."""

import os
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
_LOGIT_SHIFT = 60.0  # DINOv2's logits stay below about 52, and a float can hold exp(-87)
_STILL_EXPONENTIAL = 2e-3  # a sigmoid this small differs from the exponential by less than bfloat16 rounds


def product(rows: Tensor, weights: Tensor, bias: Tensor | None = None, *, gelu: bool = False) -> Tensor:
    """Return `rows @ weights.T + bias`, in the weights' number type.

    On x86 processors this calls oneDNN. The library that torch would choose for float32 leaves AMD's
    AVX-512 unused, and takes nearly three times as long there.

    Args:
        rows: Of shape (rows, inputs).
        weights: Of shape (outputs, inputs).
        bias: Of shape (outputs,), in the weights' type.
        gelu: Whether to apply that activation to the result, which oneDNN does in the same pass.
    """
    rows = rows.to(weights)
    if _HAS_ONEDNN and weights.is_cpu and not torch.compiler.is_exporting():
        return torch.ops.mkldnn._linear_pointwise(rows, weights, bias, "gelu" if gelu else "none", [], "none")
    result = F.linear(rows, weights, bias)
    return F.gelu(result) if gelu else result


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Return `(queries @ keys.T).softmax(1) @ values.T`.

    In bfloat16 the softmax takes as long as both products. Far below zero a sigmoid equals the exponential,
    and oneDNN applies one within the first product, before anything is rounded.

    Args:
        queries: Of shape (queries, features).
        keys: Of shape (keys, features), with a mean of zero, so that each query's largest logit is positive.
        values: Of shape (features, keys).
    """
    if _HAS_ONEDNN and keys.is_cpu and keys.dtype == torch.bfloat16:
        shift = keys.new_full((len(keys),), -_LOGIT_SHIFT)
        weights = torch.ops.mkldnn._linear_pointwise(queries, keys, shift, "sigmoid", [], "")
        if (totals := weights.sum(dim=1, keepdim=True)).max() < _STILL_EXPONENTIAL:
            return product(weights, values) / totals
    return product(product(queries, keys).softmax(dim=1), values)


@cache
def quickest_type(device: str) -> torch.dtype:
    """Return bfloat16 for a processor that has instructions for it, and otherwise float32.

    `ONEDNN_MAX_CPU_ISA` can forbid those instructions. Emulated bfloat16 is slower than float32.
    """
    allowed = os.environ.get("ONEDNN_MAX_CPU_ISA", "DEFAULT").upper()
    native = (
        device == "cpu"
        and _HAS_ONEDNN
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        and allowed not in ("AVX512_CORE", "AVX512_CORE_VNNI", "AVX2_VNNI_2")
    )
    return torch.bfloat16 if native else torch.float32
