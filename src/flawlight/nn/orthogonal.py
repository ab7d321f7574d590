"""Linear and convolutional layers whose matrix is a circuit of RBS gates."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.circuits import Circuit, Layout, orthogonal_circuit, random_angles
from flawlight.nn.base import CircuitLayer
from flawlight.nn.matrix import apply_circuit, circuit_matrix, gates_are_faster
from flawlight.nn.operators import KERNEL_TYPES

Size = int | Sequence[int]


class OrthoLayer(CircuitLayer):
    """What the orthogonal layers share: a `circuit`, its `angles`, an optional `bias`, and `weight`."""

    circuit: Circuit

    def __init__(
        self,
        inputs: int,
        outputs: int,
        layout: Layout | Circuit,
        bias: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.layout = layout
        self.circuit = orthogonal_circuit(inputs, outputs, layout)
        self.angles = nn.Parameter(torch.empty(self.circuit.gate_count, device=device, dtype=dtype))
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

    @property
    def weight(self) -> Tensor:
        """The (outputs, inputs) matrix at the current angles.

        It is computed each time, so changing it in place does nothing. Assigning to it calls `set_weight`.
        """
        return circuit_matrix(self.circuit, self.angles)

    @torch.no_grad()
    def set_weight(self, weight: Tensor | np.ndarray) -> None:
        """Set the angles so that the layer has this weight. ``layer.weight = weight`` does the same.

        Raises:
            ValueError: If the shape is wrong, the matrix is not a rotation, or the layout cannot reach it.
                The angles then stay as they were.
        """
        from flawlight.nn.assigning import angles_for  # SciPy's optimisers are slow to import

        weight, shape = torch.as_tensor(weight), tuple(self.weight.shape)
        if weight.shape != shape:
            raise ValueError(f"the layer's weight has shape {shape}, not {tuple(weight.shape)}")
        self.angles.copy_(angles_for(self.circuit, self.layout, weight.flatten(1)))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":  # a property's setter would not be reached by an nn.Parameter
            self.set_weight(value)
        else:
            super().__setattr__(name, value)


class OrthoLinear(OrthoLayer):
    """``y = W x``, where W has orthonormal rows when it narrows and orthonormal columns when it widens.

    Args:
        in_features: The size of an input's last axis.
        out_features: The size of an output's last axis.
        layout: How the gates are arranged: "butterfly", "pyramid", "brick", "x", or any `Circuit`.
        bias: Whether to add a learnt bias.
        device: Where the parameters are made.
        dtype: Their type.

    Raises:
        ValueError: If the layout is unknown or cannot have this shape.

    Examples:
        >>> layer = OrthoLinear(8, 4, layout="pyramid")
        >>> layer.angles.shape, layer(torch.ones(5, 8)).shape
        (torch.Size([22]), torch.Size([5, 4]))
        >>> layer.weight = torch.eye(8)[:4]
        >>> layer(torch.arange(1.0, 9)).round().tolist()
        [1.0, 2.0, 3.0, 4.0]
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        layout: Layout | Circuit = "butterfly",
        *,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_features, out_features, layout, bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features

    def forward(self, x: Tensor) -> Tensor:
        """Map (..., in_features) to (..., out_features)."""
        if x.shape[-1:] != (self.in_features,):
            raise ValueError(f"the layer takes {self.in_features} features, not shape {tuple(x.shape)}")
        if self._can_skip_matrix(x) and gates_are_faster(self.circuit, x.numel() // self.in_features):
            y = apply_circuit(self.circuit, self.angles, x)
        elif self.binding:
            y = F.linear(x, self.weight)
        else:
            return F.linear(x, self.weight, self.bias)
        if self.binding:
            y = self.binding.orthogonal(self.circuit, self.angles, x, y)
        return y if self.bias is None else y + self.bias

    def _can_skip_matrix(self, x: Tensor) -> bool:
        """Autocast and wrong types are left to `F.linear`. An exported program must serve any batch size."""
        return (
            x.is_cpu
            and x.dtype == self.angles.dtype
            and x.dtype in KERNEL_TYPES
            and not (
                torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting() or torch.jit.is_tracing()
            )
        )

    def extra_repr(self) -> str:
        """Return the layer's settings, for printing."""
        return (
            f"{self.in_features}, {self.out_features}, layout={self.layout!r}, bias={self.bias is not None}"
        )


class OrthoConv(OrthoLayer):
    """A convolution whose flattened filters form an orthogonal matrix. Use `OrthoConv2d` or `OrthoConv3d`.

    A patch is flattened with the channel first, so the circuit has ``in_channels`` times the kernel's size
    inputs and ``out_channels`` outputs.

    Args:
        in_channels: The channels of the input.
        out_channels: The channels of the output.
        kernel_size: One size for every axis, or one for each.
        stride: As in torch's convolutions.
        padding: As in torch's convolutions, including "same" and "valid".
        layout: How the gates are arranged: "butterfly", "pyramid", "brick", "x", or any `Circuit`.
        bias: Whether to add a learnt bias.
        device: Where the parameters are made.
        dtype: Their type.

    Raises:
        ValueError: If the kernel's size is not positive, or the layout is unknown or cannot have this shape.
    """

    axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        layout: Layout | Circuit = "butterfly",
        *,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        kernel = (kernel_size,) * self.axes if isinstance(kernel_size, int) else tuple(kernel_size)
        if len(kernel) != self.axes or min(kernel) < 1:
            raise ValueError(
                f"kernel_size must be one positive size or {self.axes} of them, not {kernel_size}"
            )
        super().__init__(in_channels * math.prod(kernel), out_channels, layout, bias, device, dtype)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride, self.padding = kernel, stride, padding

    @property
    def weight(self) -> Tensor:
        """The filters, shaped as in torch's convolutions. ``weight.flatten(1)`` is the orthogonal matrix."""
        matrix = circuit_matrix(self.circuit, self.angles)
        return matrix.reshape(self.out_channels, self.in_channels, *self.kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        """Convolve (..., channels, *space), with any number of batch axes."""
        channel = -1 - self.axes
        if x.dim() <= self.axes or x.shape[channel] != self.in_channels:
            raise ValueError(
                f"the layer takes {self.in_channels} channels before {self.axes} axes of space, "
                f"not shape {tuple(x.shape)}"
            )
        if x.dim() > self.axes + 2:
            return self.forward(x.flatten(0, channel - 1)).unflatten(0, x.shape[:channel])
        convolve: Any = F.conv2d if self.axes == 2 else F.conv3d
        if not self.binding:
            return convolve(x, self.weight, self.bias, self.stride, self.padding)
        exact = convolve(x, self.weight, None, self.stride, self.padding).movedim(channel, -1)
        y = self.binding.orthogonal(self.circuit, self.angles, self.patches(x), exact)
        return (y if self.bias is None else y + self.bias).movedim(-1, channel)

    def patches(self, x: Tensor) -> Tensor:
        """Return the input of each circuit, with shape (..., *space, channels times the kernel's size)."""
        if isinstance(self.padding, str):
            totals = [(size - 1) * (self.padding == "same") for size in self.kernel_size]
        else:
            totals = (2 * np.broadcast_to(self.padding, self.axes)).tolist()
        x = F.pad(x, [amount for total in totals[::-1] for amount in (total // 2, total - total // 2)])
        first = x.dim() - self.axes
        for axis, step in enumerate(np.broadcast_to(self.stride, self.axes).tolist()):
            x = x.unfold(first + axis, self.kernel_size[axis], step)
        return x.movedim(first - 1, -1 - self.axes).flatten(-1 - self.axes)

    def extra_repr(self) -> str:
        """Return the layer's settings, for printing."""
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, layout={self.layout!r}, bias={self.bias is not None}"
        )


class OrthoConv2d(OrthoConv):
    """An orthogonal convolution of (..., channels, y, x). `OrthoConv` describes the arguments.

    Examples:
        >>> OrthoConv2d(3, 8, kernel_size=2, stride=2)(torch.ones(5, 3, 16, 16)).shape
        torch.Size([5, 8, 8, 8])
    """

    axes = 2


class OrthoConv3d(OrthoConv):
    """An orthogonal convolution of (..., channels, z, y, x). `OrthoConv` describes the arguments.

    Examples:
        >>> OrthoConv3d(1, 8, kernel_size=2, stride=2)(torch.ones(3, 1, 16, 16, 16)).shape
        torch.Size([3, 8, 8, 8, 8])
    """

    axes = 3
