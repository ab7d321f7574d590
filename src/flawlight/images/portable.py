"""Stand-ins for the operations of torch that ONNX lacks, or has only for some sizes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class Portable(TorchFunctionMode):
    """Within this context the detectors' own code can be exported, for images of any size."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _STAND_INS.get(function, function)(*args, **kwargs or {})


def _solved(matrices: Tensor, right: Tensor) -> Tensor:
    """Eliminate in double precision. The greatest entry that is left in a column is its pivot."""
    size = matrices.shape[-1]
    rows = torch.cat([matrices, right], dim=-1).double()
    free, pivots = torch.ones_like(rows[..., :1]), []
    for column in range(size):
        entries = rows[..., column, None]
        chosen = (torch.arange(size)[:, None] == (entries.abs() * free).argmax(-2, keepdim=True)).double()
        pivot = chosen.mT @ rows / (chosen.mT @ entries)
        rows, free = rows - (entries - chosen) * pivot, free - chosen
        pivots.append(chosen)
    return (torch.cat(pivots, dim=-1).mT @ rows[..., size:]).float()


def _bins(length: int, count: int) -> Tensor:
    """Return which of `length` places adaptive pooling takes into each of `count` bins."""
    bins, places = torch.arange(count)[:, None], torch.arange(length)
    return (bins * length < (places + 1) * count) & (places * count < (bins + 1) * length)


def _means(planes: Tensor, shape: Sequence[int]) -> Tensor:
    down, across = (F.normalize(_bins(planes.shape[at], shape[at]).float(), 1) for at in (-2, -1))
    return down @ planes @ across.T


def _maxima(planes: Tensor, shape: Sequence[int], return_indices: bool = False) -> Tensor:
    for count in reversed(shape):
        planes = planes[..., None, :].where(_bins(planes.shape[-1], count), -torch.inf).amax(dim=-1).mT
    return planes


def _real_inverse(spectra: Tensor, shape: Sequence[int]) -> Tensor:
    """Only recent runtimes invert half a spectrum, so the last axis is done by a product."""
    parts = torch.view_as_real(torch.fft.ifft(spectra, dim=-2))
    waves = np.fft.irfft(np.kron(np.eye(spectra.shape[-1]), [[1], [1j]]), shape[-1])
    return parts.flatten(-2) @ torch.from_numpy(waves).float()


def _unless_sized(tensor: Tensor, size: Any, dim: int = 0) -> Sequence[Tensor]:
    """A length that depends on the image is left whole, since a graph has a fixed number of pieces."""
    return [tensor] if isinstance(tensor.shape[dim], torch.SymInt) else tensor.split(size, dim)


_STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.linalg.solve: _solved,
    torch.fft.fftfreq: lambda count: torch.from_numpy(np.fft.fftfreq(count)).float(),
    torch.fft.irfft2: _real_inverse,
    Tensor.inverse: lambda matrix: _solved(matrix, torch.eye(len(matrix))),
    Tensor.hypot: lambda one, other: (one * one + other * other).sqrt(),
    Tensor.numel: lambda tensor: math.prod(tensor.shape),
    Tensor.split: _unless_sized,
    F.adaptive_avg_pool2d: _means,
    F.adaptive_max_pool2d: _maxima,
}
