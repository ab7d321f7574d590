"""A layer of fermionic beam splitters on the states with several wires set."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from flawlight.circuits import Circuit, Layout
from flawlight.circuits.compound import mixed_pairs
from flawlight.errors import InputError
from flawlight.nn.orthogonal import OrthoLayer

_MOST_STATES = 1 << 20


class CompoundLinear(OrthoLayer):
    """``y = C x`` on the amplitudes of Hamming weight k, where C[I, J] = det W[I, J].

    W is the matrix of an `OrthoLinear` with the same angles. `subsets` lists the set wires of each
    amplitude. The gates are applied one at a time, so C itself is never formed.

    Args:
        wires: The number of wires.
        hamming_weight: How many of them are set in each state.
        layout: How the gates are arranged, as for `OrthoLinear`.
        device: Where the angles are made.
        dtype: Their type.

    Raises:
        ValueError: If the weight is impossible, or there are more than 62 wires or 2^20 states.

    Examples:
        >>> layer = CompoundLinear(wires=4, hamming_weight=2)
        >>> layer.subsets[:3], layer(torch.ones(5, 6)).shape
        ([(0, 1), (0, 2), (0, 3)], torch.Size([5, 6]))
    """

    def __init__(
        self,
        wires: int,
        hamming_weight: int,
        layout: Layout | Circuit = "butterfly",
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if not 1 <= hamming_weight <= wires:
            raise ValueError(f"the Hamming weight must be from 1 to {wires}, not {hamming_weight}")
        if (states := math.comb(wires, hamming_weight)) > _MOST_STATES or wires > 62:
            raise InputError(
                f"{wires} wires at weight {hamming_weight} have {states:,} states; "
                f"the limits are 62 wires and {_MOST_STATES:,} states"
            )
        super().__init__(wires, wires, layout, False, device, dtype)
        self.hamming_weight = hamming_weight
        self.subsets = list(itertools.combinations(range(wires), hamming_weight))
        found = mixed_pairs(self.circuit.gates, wires, hamming_weight)
        pairs = {gate: torch.from_numpy(one) for gate, one in found.items()}
        self._pairs = [pairs[gate] for gate in self.circuit.gates]

    def forward(self, x: Tensor) -> Tensor:
        """Map (..., states) amplitudes to amplitudes of the same shape."""
        if x.shape[-1:] != (len(self.subsets),):
            raise ValueError(f"the layer takes {len(self.subsets)} amplitudes, not shape {tuple(x.shape)}")
        exact = self._rotated(x)
        if not self.binding:
            return exact
        return self.binding.orthogonal(self.circuit, self.angles, x.to(exact), exact, self.hamming_weight)

    def _rotated(self, x: Tensor) -> Tensor:
        dtype = torch.promote_types(x.dtype, self.angles.dtype)
        working = torch.promote_types(dtype, torch.float32)  # 16 bits would be rounded again at every gate
        x, angles = x.to(working).movedim(-1, 0), self.angles.to(working)
        for pairs, cos, sin in zip(self._pairs, angles.cos(), angles.sin(), strict=True):
            first, second, signs = pairs.to(x.device)
            a, b, signed = x[first], x[second], (sin * signs).view(-1, *[1] * (x.dim() - 1))
            mixed = torch.cat([cos * a + signed * b, cos * b - signed * a])
            x = x.index_put((torch.cat([first, second]),), mixed)
        return x.movedim(0, -1).to(dtype)

    @property
    def weight(self) -> Tensor:
        """The compound matrix C."""
        return self._rotated(torch.eye(len(self.subsets)).to(self.angles)).T

    def set_weight(self, weight: Tensor | np.ndarray) -> None:
        """Refuse, with a ValueError that says how to set the angles instead."""
        raise ValueError(
            "a compound matrix cannot be assigned, since it is made of the minors of a smaller matrix W; "
            "assign W to an OrthoLinear with the same layout, and load that layer's state dict into this one"
        )

    def extra_repr(self) -> str:
        """Return the layer's settings, for printing."""
        return f"{self.circuit.wires}, hamming_weight={self.hamming_weight}, layout={self.layout!r}"
