"""Deep SVDD's distances when its circuit runs on a noisy device."""

import math

import numpy as np
import torch
from torch import Tensor

from flawlight.nn import VariationalCircuit
from flawlight.nn.expectation import z_expectations
from flawlight.nn.svdd import DeepSVDD

REFERENCES = 2
"""Circuits that each draw adds."""

_LEAST_SWING = 0.3  # between the references; less says too little about a wire's gain


@torch.no_grad()
def typical_input(network: DeepSVDD, sound: Tensor) -> Tensor:
    """What the head is given for the average sound image."""
    return network.head_input(sound).mean(dim=0)


@torch.no_grad()
def device_distances(networks: list[DeepSVDD], inputs: Tensor, typical: Tensor) -> np.ndarray:
    """(as measured or corrected, draws, images).

    Noise shrinks every expectation, which moves sound images away from the fixed centre. The typical
    input and its negative run too, and their known exact values give each wire's gain and offset.
    """
    references, found = torch.stack([typical, -typical]), []
    for network in networks:
        head, x = network.head, torch.cat([network.head_input(chunk) for chunk in inputs.split(500)])
        if isinstance(head, VariationalCircuit):
            measured, z = head(torch.cat([references, x])).split([REFERENCES, len(x)])
            exact = z_expectations(head.circuit, math.pi / 2 * references.tanh(), head.angles)
            swing = exact[0] - exact[1]
            gain = ((measured[0] - measured[1]) / swing).clamp(0.1, 1).where(swing.abs() > _LEAST_SWING, 1)
            both = torch.stack([z, exact[0] + (z - measured[0]) / gain])
        else:  # tomography has already given an orthogonal layer's output its length
            both = head(x).expand(2, -1, -1)
        found.append((both - network.centre).square().sum(dim=2))
    return torch.stack(found, dim=1).numpy()
