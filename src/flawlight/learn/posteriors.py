"""What learning leaves behind. A posterior lives outside the network, and its draws are state dicts."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from flawlight.io.failures import expecting
from flawlight.io.modelfile import read_model, write_model

State = dict[str, Tensor]
Module = TypeVar("Module", bound=nn.Module)


class _Stored:
    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the posterior as one safetensors file, which `load_posterior` reads.

        The file holds tensors under their names, and no code, so the module is built again to use it.

        Args:
            path: The file.
            force: Whether to replace an earlier Flawlight file.

        Raises:
            InputError: If the file exists or cannot be written.
        """
        assert isinstance(self, MeanField | Samples)
        write_model(Path(path), {"kind": "posterior"}, to_arrays(self), force)


@dataclass(frozen=True, repr=False)
class MeanField(_Stored):
    """An independent Gaussian for each angle and weight.

    Attributes:
        mean: The means, as a state dict.
        sd: The standard deviations. Buffers and frozen parameters have none.
        tied: For each further name of a shared parameter, the name under which it is drawn.
    """

    mean: State
    sd: State
    tied: dict[str, str] = field(default_factory=dict)

    def draws(self, count: int, seed: int = 0) -> list[State]:
        """Return `count` state dicts, which `seed` fixes.

        They come in mirrored pairs, which cancels the first-order sampling error of their average.
        """
        rng = np.random.RandomState(seed)  # the one stream that NumPy promises never to change
        states: list[State] = []
        while len(states) < count:
            step = self._step(rng)
            for sign in (1, -1):
                drawn = {name: self.mean[name] + sign * step[name] for name in step}
                states.append(self.mean | drawn | {name: drawn[first] for name, first in self.tied.items()})
        return states[:count]

    def _step(self, rng: np.random.RandomState) -> State:
        return {
            name: sd * torch.as_tensor(rng.standard_normal(tuple(sd.shape))).to(sd)
            for name, sd in sorted(self.sd.items())
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sum(sd.numel() for sd in self.sd.values()):,} parameters)"


@dataclass(frozen=True, repr=False)
class LowRank(MeanField):
    """A Gaussian whose draws also move along a few directions, by a standard normal number each.

    Attributes:
        directions: Each has a tensor for every entry of `sd`.
    """

    directions: tuple[State, ...] = ()

    def _step(self, rng: np.random.RandomState) -> State:
        step = super()._step(rng)
        for length, direction in zip(rng.standard_normal(len(self.directions)), self.directions, strict=True):
            step = {name: value + float(length) * direction[name] for name, value in step.items()}
        return step


def gaussian(mean: State, sd: State, tied: dict[str, str], directions: Sequence[State]) -> MeanField:
    """Return a `LowRank` posterior, or a `MeanField` if there are no `directions`."""
    return LowRank(mean, sd, tied, tuple(directions)) if directions else MeanField(mean, sd, tied)


@dataclass(frozen=True, repr=False)
class Samples(_Stored):
    """A fixed set of state dicts, in `states`. A point estimate is a set of one."""

    states: tuple[State, ...]

    def draws(self, count: int, seed: int = 0) -> list[State]:
        """Return up to `count` of the states, evenly spaced. The seed is not used."""
        count = min(count, len(self.states))
        return [self.states[k * len(self.states) // count] for k in range(count)]

    def __repr__(self) -> str:
        return f"Samples({len(self.states)} of {len(self.states[0])} tensors)"


Posterior = MeanField | Samples


def load_posterior(path: str | os.PathLike[str]) -> Posterior:
    """Read a posterior that its `save` method wrote. Its tensors are on the CPU.

    Raises:
        InputError: If the file is missing, damaged or of another kind.
    """
    arrays = read_model(Path(path), "posterior")[1]
    with expecting(path, "the posterior"):
        return from_arrays(arrays)


def updated(posterior: Posterior, buffers: Callable[[State], State]) -> Posterior:
    """Return the posterior with new values of some buffers, computed from its mean or from each sample."""
    if isinstance(posterior, MeanField):
        return replace(posterior, mean=posterior.mean | buffers(posterior.mean))
    return Samples(tuple(state | buffers(state) for state in posterior.states))


def frozen_copies(network: Module, states: list[State]) -> list[Module]:
    """Return a copy of the network for each draw, in eval mode and with no gradients.

    Unlike `torch.func.functional_call`, the copies are safe to share between threads.

    Args:
        network: A module like the one that was learnt. It is not changed.
        states: From a posterior's `draws`.

    Raises:
        RuntimeError: If a state does not fit the network.
    """
    extra = {name: value for name, value in network.state_dict().items() if not isinstance(value, Tensor)}
    copies = [copy.deepcopy(network).eval().requires_grad_(False) for _ in states]
    for module, state in zip(copies, states, strict=True):
        module.load_state_dict(extra | state)
    return copies


def to_arrays(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return the posterior as flat, named arrays for a model file."""
    if isinstance(posterior, MeanField):
        tied = {
            name: torch.tensor(list(one.encode()), dtype=torch.uint8) for name, one in posterior.tied.items()
        }
        groups = {"mean": posterior.mean, "sd": posterior.sd, "tied": tied}
        groups |= {str(index): one for index, one in enumerate(getattr(posterior, "directions", ()))}
    else:
        first, *rest = posterior.states  # dropout's draws differ only in their masks
        shared = {
            name: value for name, value in first.items() if rest and all(one[name] is value for one in rest)
        }
        groups = {"shared": shared} | {
            str(index): {name: value for name, value in state.items() if name not in shared}
            for index, state in enumerate(posterior.states)
        }
    return {
        f"{group}/{name}": (value.float() if value.dtype == torch.bfloat16 else value)
        .cpu()
        .contiguous()
        .numpy()
        for group, state in groups.items()
        for name, value in state.items()
    }


def from_arrays(arrays: dict[str, np.ndarray]) -> Posterior:
    """Undo `to_arrays`."""
    groups: dict[str, State] = {}
    for key, array in arrays.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = torch.tensor(array)
    if "mean" in groups:
        tied = {name: bytes(letters.tolist()).decode() for name, letters in groups.get("tied", {}).items()}
        directions = [groups[group] for group in sorted(filter(str.isdigit, groups), key=int)]
        return gaussian(groups["mean"], groups["sd"], tied, directions)
    shared = groups.pop("shared", {})
    return Samples(tuple(shared | groups[group] for group in sorted(groups, key=int)))
