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
from flawlight.nn.orthogonal import OrthoLayer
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
    """Inside the block, the network's circuits run on a back end, with gradients by parameter shift.

    Args:
        network: A circuit layer, or any module that holds some.
        backend: Anything that `flawlight.backends.get_backend` takes.
        shots: For each circuit. By default 5,000.
        fraction: The share of the circuits to run there. The rest are exact.
        layers: Names from `named_modules`. By default, all the circuit layers that fit the back end.
        loader: How an orthogonal layer's input is loaded: "parallel", "diagonal" or "semi-diagonal". A
            compound layer has a loader of its own.
        seed: Fixes a simulator's shots. By default torch's global generator gives one.

    Yields:
        The binding, whose `account()` says what ran there.

    Raises:
        InputError: If the back end is unknown, or no chosen layer can run on it.

    Examples:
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
    """Put several copies of one network, such as a posterior's draws, on a back end for the block."""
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
    """Return the names of the layers that were asked for, or else of all that fit the back end.

    An orthogonal layer needs one qubit more than it has wires, to read the signs.

    Raises:
        InputError: If a layer that was asked for is unknown or too wide, or if none fits.
    """
    widths = {
        name: layer.qubits if isinstance(layer, VariationalCircuit) else layer.circuit.wires + 1
        for name, layer in network.named_modules()
        if isinstance(layer, OrthoLayer | VariationalCircuit)
    }
    if not widths:
        raise InputError(
            f"the model has no circuit layer that a back end can run, so nothing would run on {backend.name}"
        )
    if asked is None:
        fitting = [name for name, width in widths.items() if width <= (backend.qubits or width)]
        asked = fitting or [min(widths, key=widths.__getitem__)]
    for name in asked:
        if name not in widths:
            raise InputError(
                f"{name!r} is not a circuit layer; the model's circuit layers are {', '.join(widths)}"
            )
        check_width(backend, widths[name], f"the layer {name or type(network).__name__}")
    return tuple(asked)
