"""Linear and 3D convolutional layers whose matrix is a circuit of RBS gates."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.circuits import Layout, orthogonal_circuit, random_angles
from flawlight.nn.matrix import circuit_matrix
from flawlight.nn.running import Binding

Size = int | tuple[int, int, int]


class OrthoLayer(nn.Module):
    """What the orthogonal layers share: a `circuit`, its `angles` and an optional `bias`."""

    binding: Binding | None = None

    def __init__(
        self,
        inputs: int,
        outputs: int,
        layout: Layout,
        bias: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.layout = layout
        self.circuit = orthogonal_circuit(inputs, outputs, layout)
        self.angles = nn.Parameter(torch.empty(len(self.circuit.gates), device=device, dtype=dtype))
        self.bias = nn.Parameter(torch.empty(outputs, device=device, dtype=dtype)) if bias else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """Draw new angles from `generator`, or from torch's global one, and zero the bias."""
        if self.angles.is_meta:
            return
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator, device="cpu")))
        angles = random_angles(len(self.circuit.inputs), len(self.circuit.outputs), self.layout, rng)
        self.angles.copy_(torch.from_numpy(angles))
        if self.bias is not None:
            self.bias.zero_()


class OrthoLinear(OrthoLayer):
    """``y = W x``, where W has orthonormal rows when it narrows and orthonormal columns when it widens.

    >>> layer = OrthoLinear(8, 4, layout="pyramid")
    >>> layer.angles.shape, layer(torch.ones(5, 8)).shape
    (torch.Size([22]), torch.Size([5, 4]))
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        layout: Layout = "butterfly",
        *,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_features, out_features, layout, bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features

    @property
    def weight(self) -> Tensor:
        """The (out_features, in_features) matrix at the current angles."""
        return circuit_matrix(self.circuit, self.angles)

    def forward(self, x: Tensor) -> Tensor:
        if not self.binding:
            return F.linear(x, self.weight, self.bias)
        y = self.binding.orthogonal(self.circuit, self.angles, x, F.linear(x, self.weight))
        return y if self.bias is None else y + self.bias

    def extra_repr(self) -> str:
        return (
            f"{self.in_features}, {self.out_features}, layout={self.layout!r}, bias={self.bias is not None}"
        )


class OrthoConv3d(OrthoLayer):
    """A 3D convolution whose flattened filters form an orthogonal matrix.

    A patch is flattened in (channel, z, y, x) order, so the circuit has
    ``max(out_channels, in_channels * kernel volume)`` wires.

    >>> OrthoConv3d(1, 8, kernel_size=2, stride=2)(torch.ones(3, 1, 16, 16, 16)).shape
    torch.Size([3, 8, 8, 8, 8])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        layout: Layout = "butterfly",
        *,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        kernel = (kernel_size,) * 3 if isinstance(kernel_size, int) else tuple(kernel_size)
        if len(kernel) != 3 or min(kernel) < 1:
            raise ValueError(f"kernel_size must be one positive size or three, not {kernel_size}")
        super().__init__(in_channels * math.prod(kernel), out_channels, layout, bias, device, dtype)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride, self.padding = kernel, stride, padding

    @property
    def weight(self) -> Tensor:
        """The filters, shaped as in `torch.nn.Conv3d`. ``weight.flatten(1)`` is the orthogonal matrix."""
        matrix = circuit_matrix(self.circuit, self.angles)
        return matrix.reshape(self.out_channels, self.in_channels, *self.kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        """Takes (..., channels, z, y, x) with any number of batch dimensions."""
        if x.dim() > 5:
            return self.forward(x.flatten(0, -5)).unflatten(0, x.shape[:-4])
        if not self.binding:
            return F.conv3d(x, self.weight, self.bias, self.stride, self.padding)
        exact = F.conv3d(x, self.weight, None, self.stride, self.padding).movedim(-4, -1)
        y = self.binding.orthogonal(self.circuit, self.angles, self.patches(x), exact)
        return (y if self.bias is None else y + self.bias).movedim(-1, -4)

    def patches(self, x: Tensor) -> Tensor:
        """The input of each circuit: (..., z, y, x, channels * kernel volume)."""
        if isinstance(self.padding, str):
            totals = [(size - 1) * (self.padding == "same") for size in self.kernel_size]
        else:
            totals = (2 * np.broadcast_to(self.padding, 3)).tolist()
        x = F.pad(x, [amount for total in totals[::-1] for amount in (total // 2, total - total // 2)])
        first = x.dim() - 3
        for axis, step in enumerate(np.broadcast_to(self.stride, 3).tolist()):
            x = x.unfold(first + axis, self.kernel_size[axis], step)
        return x.movedim(first - 1, -4).flatten(-4)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, layout={self.layout!r}, bias={self.bias is not None}"
        )
