"""What `learn` must do to a user's own module and data: find its parts, seed it, and leave it as it was."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from flawlight.learn.posteriors import State

Batches = Callable[[np.random.Generator], Any] | Iterable[Any]


def trainable(module: nn.Module) -> State:
    """Return the parameters that are not frozen. A shared one comes once, under its first name."""
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def other_names(module: nn.Module, names: Iterable[str], each_slot_once: bool = False) -> dict[str, str]:
    """Return the further names of the named parameters and buffers, each with the name that it stands for.

    With `each_slot_once`, the names that arise only because a whole submodule is shared are left out.
    """
    tensors = _tensors(module)
    first = {id(tensors[name]): name for name in names}
    every = (
        (name, tensor)
        for prefix, part in module.named_modules(remove_duplicate=each_slot_once)
        for members in (part.named_parameters, part.named_buffers)
        for name, tensor in members(prefix, recurse=False, remove_duplicate=False)
    )
    return {name: first[id(tensor)] for name, tensor in every if first.get(id(tensor), name) != name}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python for the block, and then put them back."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    own_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])  # unlike the generator given to `build`
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            torch.manual_seed(own_seed)
            np.random.seed(own_seed)
            random.seed(own_seed)
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@contextmanager
def restored(module: nn.Module) -> Iterator[None]:
    """Give the module's parameters and buffers their present values again when the block ends."""
    saved = {name: value.detach().clone() for name, value in _tensors(module).items()}
    try:
        yield
    finally:
        for name, value in _tensors(module).items():
            if name in saved and not value.equal(saved[name]):
                value.data = saved[name]


def draw_again(module: nn.Module) -> None:
    """Give the trainable parameters new starting values, from torch's global generator.

    Each layer's `reset_parameters` draws them. A parameter that none reaches is drawn from a normal
    distribution with the mean and standard deviation of its entries.
    """
    learnt = trainable(module)
    before = {name: value.detach().clone() for name, value in _tensors(module).items()}
    for part in module.modules():
        if hasattr(part, "reset_parameters") and trainable(part):
            part.reset_parameters()  # type: ignore[operator]
    with torch.no_grad():
        for name, value in _tensors(module).items():
            if name not in learnt:
                value.copy_(before[name])
            elif value.numel() > 1 and value.equal(before[name]):
                value.normal_(float(value.mean()), float(value.std()))


def endless(batches: Batches, rng: np.random.Generator) -> Iterator[Any]:
    """Yield batches without end, by calling a function or by going through an iterable again and again."""
    while callable(batches):
        yield batches(rng)
    while True:
        is_empty = True
        for batch in batches:
            is_empty = False
            yield batch
        if is_empty:
            raise ValueError(
                "the batches ran out: give a DataLoader, a list or a function, and not an iterator"
            )


def arguments_of(batch: Any) -> tuple[tuple, dict[str, Any]]:
    """Return a batch as the positional and keyword arguments of a call."""
    if isinstance(batch, Mapping):
        return (), dict(batch)
    return tuple(batch) if isinstance(batch, tuple | list) else (batch,), {}


def _tensors(module: nn.Module) -> State:
    return dict(module.named_parameters()) | dict(module.named_buffers())
