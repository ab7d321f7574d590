"""Set Deep SVDD's centre and threshold on the back end that will score.

Training shrinks the sphere until sound images differ by about as much as shots make an output scatter. So
each head input is first moved further from the average one, which hardly changes their order. The centre
and the held-out scores are then measured on the back end, with whatever bias its noise gives them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flawlight.backends import Backend
from flawlight.images.svdd import SCORED_AT_ONCE, distances
from flawlight.nn.base import CircuitLayer
from flawlight.nn.binding import bound
from flawlight.nn.running import Binding
from flawlight.nn.svdd import DeepSVDD, HeadedNetwork

CENTRE_IMAGES = 20
"""Their mean is the centre, whose error then adds a twentieth to a sound image's distance."""

_SPREAD = 7.0  # of the head's inputs, in units of 1 / sqrt(shots); chosen on held-out training images
_WIDEST_SPREAD = 0.3  # beyond this the circuit saturates, and anomalies stop moving outwards


@dataclass(frozen=True)
class DeviceFit:
    """How a model scores on one back end with one number of shots. The tensors have a row for each draw."""

    name: str
    shots: int | None
    pivots: Tensor
    """The average head input."""
    gains: Tensor
    """By which a head input's difference from the pivot is multiplied."""
    centres: Tensor
    sound: np.ndarray
    """The held-out images' scores there."""

    def is_for(self, backend: Backend) -> bool:
        """Return whether scores from this back end can be compared with `sound`."""
        return (backend.name, backend.shots) == (self.name, self.shots)

    @torch.no_grad()
    def distances(self, networks: list[HeadedNetwork], inputs: Tensor) -> np.ndarray:
        """Return the scores, with shape (draws, images), from networks that are on the back end."""
        if not isinstance(networks[0], DeepSVDD):  # the geometric objective has no sphere to widen
            return distances(networks, inputs)
        return (self.embedded(networks, inputs) - self.centres[:, None]).square().sum(dim=2).numpy()

    def embedded(self, networks: list[HeadedNetwork], inputs: Tensor) -> Tensor:
        """Return the heads' outputs for the widened inputs, with shape (draws, images, outputs)."""
        each = zip(networks, self.pivots, self.gains, strict=True)
        return torch.stack(
            [one.head(pivot.lerp(_head_inputs(one, inputs), gain)) for one, pivot, gain in each]
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """Return it as named arrays for a model file."""
        values = vars(self) | {"name": np.array(list(self.name.encode()), np.uint8), "shots": self.shots or 0}
        return {f"device.{name}": np.asarray(value) for name, value in values.items()}

    @staticmethod
    def restore(arrays: dict[str, np.ndarray]) -> "DeviceFit | None":
        """Undo `arrays`. Return None for a model that was fitted for no back end."""
        if "device.name" not in arrays:
            return None
        name, shots = arrays["device.name"].tobytes().decode(), arrays["device.shots"].item() or None
        pivots, gains, centres = (
            torch.tensor(arrays[f"device.{key}"]) for key in ("pivots", "gains", "centres")
        )
        return DeviceFit(name, shots, pivots, gains, centres, arrays["device.sound"])


@torch.no_grad()
def fit_device(networks: list[HeadedNetwork], training: Tensor, held: Tensor, backend: Backend) -> DeviceFit:
    """Return the fit for a back end, from the networks' training inputs and from held-out ones.

    The centre and the held-out images go in separate jobs. A job's error in correcting the readout would
    otherwise cancel for the held-out images, as it will not for new ones.
    """
    heads = torch.stack([_head_inputs(network, training) for network in networks])
    spreads = heads.var(dim=1, correction=0).mean(dim=1).sqrt()
    wanted = 0.0
    if backend.shots and isinstance(networks[0].head, CircuitLayer):
        wanted = min(_SPREAD / math.sqrt(backend.shots), _WIDEST_SPREAD)
    gains = (wanted / spreads.clamp(min=1e-6)).clamp(min=1)
    fit = DeviceFit(backend.name, backend.shots, heads.mean(dim=1), gains, torch.empty(0), np.empty(0))
    central = training[: CENTRE_IMAGES if isinstance(networks[0], DeepSVDD) else 0]
    each = count_circuits(networks, training.shape[1:], backend).seen
    backend.expect(each * (len(central) + len(held)), 2 * len(networks))
    with bound(networks, Binding(backend)):
        if len(central):
            fit = replace(fit, centres=fit.embedded(networks, central).mean(dim=1))
        return replace(fit, sound=fit.distances(networks, held).mean(axis=0).astype(float))


def count_circuits(
    networks: list[HeadedNetwork],
    shape: tuple[int, ...],
    backend: Backend,
    layers: Sequence[str] | None = None,
) -> Binding:
    """Return a binding that has seen the circuits of one image, over all the draws, and has run none."""
    with bound(networks, Binding(backend, fraction=0), layers) as counting:
        distances(networks, torch.rand(1, *shape, generator=torch.Generator()))
    return counting


def _head_inputs(network: HeadedNetwork, inputs: Tensor) -> Tensor:
    return torch.cat([network.head_input(chunk) for chunk in inputs.split(SCORED_AT_ONCE)])
