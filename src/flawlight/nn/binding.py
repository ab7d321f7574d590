"""Put a trained network's circuit layers on a back end for a while."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from flawlight.backends import get_backend
from flawlight.backends.native import check_width
from flawlight.circuits.loaders import LoaderKind
from flawlight.errors import InputError
from flawlight.nn.orthogonal import OrthoConv, OrthoLinear
from flawlight.nn.running import Binding
from flawlight.nn.variational import VariationalCircuit


@contextmanager
def on_backend(
    network: nn.Module,
    backend: Any,
    *,
    shots: int | None = None,
    fraction: float = 1.0,
    layers: Sequence[str] | None = None,
    loader: LoaderKind = "parallel",
    seed: int | None = None,
) -> Iterator[Binding]:
    """Inside the block, a `fraction` of the circuits run on the back end, and so do their gradients.

    `backend` is anything that `get_backend` takes. `layers` are names from `named_modules`; by default
    they are all the circuit layers that fit. With no `seed`, torch's global generator gives one.

    >>> layer = VariationalCircuit(4, 2)
    >>> with on_backend(layer, "shots", shots=100, fraction=0.5) as binding:
    ...     _ = layer(torch.ones(6, 4))
    >>> binding.run, binding.seen
    (3, 6)
    """
    seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else seed
    with bound(
        [network], Binding(get_backend(backend, shots, seed=seed), fraction, loader), layers
    ) as binding:
        yield binding


@contextmanager
def bound(
    networks: Sequence[nn.Module], binding: Binding, layers: Sequence[str] | None = None
) -> Iterator[Binding]:
    """The same for several copies of one network, such as a posterior's draws."""
    if not 0 <= binding.fraction <= 1:
        raise InputError(f"the fraction must be from 0 to 1, not {binding.fraction}")
    binding.layers = fitting_layers(networks[0], binding.backend, layers)
    chosen: list[Any] = [network.get_submodule(name) for network in networks for name in binding.layers]
    earlier = [layer.binding for layer in chosen]
    try:
        for layer in chosen:
            layer.binding = binding
        yield binding
    finally:
        for layer, before in zip(chosen, earlier, strict=True):
            layer.binding = before


def fitting_layers(network: nn.Module, backend: Any, asked: Sequence[str] | None = None) -> tuple[str, ...]:
    """An orthogonal layer needs one qubit more than it has wires, to read the signs."""
    widths = {
        name: layer.qubits if isinstance(layer, VariationalCircuit) else layer.circuit.wires + 1
        for name, layer in network.named_modules()
        if isinstance(layer, OrthoLinear | OrthoConv | VariationalCircuit)
    }
    if not widths:
        raise InputError(f"the model has no circuit layer, so there is nothing to run on {backend.name}")
    if asked is None:
        fitting = [name for name, width in widths.items() if width <= (backend.qubits or width)]
        asked = fitting or [min(widths, key=widths.__getitem__)]
    for name in asked:
        if name not in widths:
            raise InputError(f"{name!r} is not a circuit layer; the model's are {', '.join(widths)}")
        check_width(backend, widths[name], f"the layer {name or type(network).__name__}")
    return tuple(asked)
