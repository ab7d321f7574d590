"""A layer of fermionic beam splitters on the states with several wires set."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from flawlight.circuits import Layout
from flawlight.errors import InputError
from flawlight.nn.orthogonal import OrthoLayer

_MOST_STATES = 1 << 20


class CompoundLinear(OrthoLayer):
    """``y = C x`` on the amplitudes of Hamming weight k, where C[I, J] = det W[I, J].

    W is the matrix of an `OrthoLinear` with the same angles. `subsets` lists the set wires of each
    amplitude. The gates are applied one at a time, so C itself is never formed.

    >>> layer = CompoundLinear(wires=4, hamming_weight=2)
    >>> layer.subsets[:3], layer(torch.ones(5, 6)).shape
    ([(0, 1), (0, 2), (0, 3)], torch.Size([5, 6]))
    """

    def __init__(
        self,
        wires: int,
        hamming_weight: int,
        layout: Layout = "butterfly",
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
        codes = (1 << np.array(self.subsets)).sum(axis=1)
        order = codes.argsort()
        self._pairs = {gate: _pairs(codes, order, *gate) for gate in set(self.circuit.gates)}

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (len(self.subsets),):
            raise ValueError(f"the layer takes {len(self.subsets)} amplitudes, not shape {tuple(x.shape)}")
        x = x.to(torch.promote_types(x.dtype, self.angles.dtype))
        for gate, cos, sin in zip(self.circuit.gates, self.angles.cos(), self.angles.sin(), strict=True):
            first, second, signs = self._pairs[gate].to(x.device)
            a, b, signed = x[..., first], x[..., second], sin * signs
            x = x.index_copy(
                -1, torch.cat([first, second]), torch.cat([cos * a + signed * b, cos * b - signed * a], -1)
            )
        return x

    @property
    def weight(self) -> Tensor:
        """The compound matrix C."""
        return self(torch.eye(len(self.subsets)).to(self.angles)).T

    def extra_repr(self) -> str:
        return f"{self.circuit.wires}, hamming_weight={self.hamming_weight}, layout={self.layout!r}"


def _pairs(codes: np.ndarray, order: np.ndarray, i: int, j: int) -> Tensor:
    """The states with i set and j clear, their partners, and the parity of the wires between."""
    first = np.flatnonzero((codes >> i & 1) > (codes >> j & 1))
    second = order[np.searchsorted(codes, codes[first] ^ (1 << i | 1 << j), sorter=order)]
    between = np.bitwise_count(codes[first] & ((1 << max(i, j)) - (2 << min(i, j)))).astype(int)
    return torch.from_numpy(np.stack([first, second, 1 - 2 * (between & 1)]))
