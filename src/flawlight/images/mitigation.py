"""Deep SVDD's distances on a back end that the model was not fitted for."""

import numpy as np
import torch
from torch import Tensor

from flawlight.images.svdd import SCORED_AT_ONCE, distances
from flawlight.nn import OrthoLinear, VariationalCircuit
from flawlight.nn.expectation import expectations
from flawlight.nn.svdd import AtEachPixel, DeepSVDD, HeadedNetwork

REFERENCES = 2
"""Circuits that each draw adds."""

_LEAST_SWING = 0.3  # between the references; less says too little about a wire's gain


@torch.no_grad()
def typical_input(network: HeadedNetwork, sound: Tensor) -> Tensor:
    """Return what the head is given for the average sound image."""
    return network.head_input(sound).mean(dim=0)


@torch.no_grad()
def device_distances(
    networks: list[HeadedNetwork], inputs: Tensor, typical: Tensor | None, shots: int | None = None
) -> np.ndarray:
    """Return the scores as measured and as corrected, with shape (2, draws, images).

    Noise shrinks every expectation, which moves sound images away from the fixed centre. If there is a
    `typical` input, it and its negative run too, and their exact values give each wire's gain and offset.
    With `shots`, the correction also takes off what their variance adds to a squared distance.
    """
    found = []
    for network in networks:
        if not isinstance(network, DeepSVDD):  # the geometric objective has no centre to move away from
            found.append(torch.from_numpy(distances([network], inputs)).expand(2, -1))
            continue
        features = torch.cat([network.features(chunk) for chunk in inputs.split(SCORED_AT_ONCE)])
        head, x = network.head, network.narrow(network.site(features))
        if isinstance(head, VariationalCircuit):
            measured, corrected, bias = _expectations(head, x, typical)
        else:  # tomography has already given an orthogonal layer's output its length
            measured = corrected = head(x)
            bias = _shot_bias(network, features, measured)
        raw, distance = ((z - network.centre).square().sum(dim=1) for z in (measured, corrected))
        found.append(torch.stack([raw, distance - bias / max(shots - 1, 1) if shots else distance]))
    return torch.stack(found, dim=1).numpy()


def _expectations(head: VariationalCircuit, x: Tensor, typical: Tensor | None) -> tuple[Tensor, ...]:
    """As measured, as corrected, and the latter's total variance for one shot. Z's own is 1 - <Z>^2."""
    if typical is None:
        z = head(x)
        return z, z, (1 - z.square()).sum(dim=1)
    references = torch.stack([typical, -typical])
    measured, z = head(torch.cat([references, x])).split([REFERENCES, len(x)])
    exact = expectations(head.circuit, head.loaded(references), head.angles)
    swing = exact[0] - exact[1]
    gain = ((measured[0] - measured[1]) / swing).clamp(0.1, 1).where(swing.abs() > _LEAST_SWING, 1)
    variance = (2 - z.square() - measured[0].square()) / gain.square()
    return z, exact[0] + (z - measured[0]) / gain, variance.sum(dim=1)


def _shot_bias(network: DeepSVDD, features: Tensor, embedded: Tensor) -> Tensor:
    """What shots add to the distance, times their number, if the last layer is not a variational circuit.

    Tomography of y on n wires has covariance (|y|^2 - y y^T) / shots, and shrinks y by (n - 1) / (2 shots).
    """
    wires = embedded.shape[1]
    if isinstance(network.head, OrthoLinear) and network.head.circuit.wires == wires:
        return (wires - 1) * embedded @ network.centre
    circuit = next((one.layer for one in network.modules() if isinstance(one, AtEachPixel)), None)
    if not isinstance(circuit, OrthoLinear | VariationalCircuit):  # a user's own module may do anything
        return embedded.new_zeros(len(embedded))
    gains = network.head(network.narrow(network.site(torch.eye(features.shape[1]))))  # all of it is linear
    if not isinstance(circuit, OrthoLinear):
        return (1 - features.square()) @ gains.square().sum(dim=1)
    y, gains = features.unflatten(1, (wires, -1)), gains.unflatten(0, (wires, -1))
    total = y.square().sum(dim=1) @ gains.square().sum(dim=(0, 2))
    along = torch.einsum("iwp,wpo->ipo", y, gains).square().sum(dim=(1, 2))
    return total - along - (wires - 1) * (embedded * (embedded - network.centre)).sum(dim=1)
