"""What learning leaves behind. A posterior lives outside the network, and its draws are state dicts."""

import copy
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

State = dict[str, Tensor]
Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class MeanField:
    """An independent Gaussian for each angle and weight. Entries with no `sd` are buffers."""

    mean: State
    sd: State

    def draws(self, count: int, seed: int = 0) -> list[State]:
        """Draws in mirrored pairs, which cancels the first-order sampling error of their average."""
        rng = np.random.RandomState(seed)  # the one stream that NumPy promises never to change
        states: list[State] = []
        while len(states) < count:
            step = {
                name: sd * torch.as_tensor(rng.standard_normal(tuple(sd.shape))).to(sd)
                for name, sd in sorted(self.sd.items())
            }
            for sign in (1, -1):
                states.append(self.mean | {name: self.mean[name] + sign * step[name] for name in step})
        return states[:count]


@dataclass(frozen=True)
class Samples:
    """A fixed set of states. A point estimate is a set of one."""

    states: tuple[State, ...]

    def draws(self, count: int, seed: int = 0) -> list[State]:
        """Up to `count` of the states, evenly spaced."""
        count = min(count, len(self.states))
        return [self.states[k * len(self.states) // count] for k in range(count)]


Posterior = MeanField | Samples


def frozen_copies(network: Module, states: list[State]) -> list[Module]:
    """One module for each draw. Unlike `functional_call`, these are safe to share between threads."""
    copies = [copy.deepcopy(network).eval().requires_grad_(False) for _ in states]
    for module, state in zip(copies, states, strict=True):
        module.load_state_dict(state)
    return copies


def to_arrays(posterior: Posterior) -> dict[str, np.ndarray]:
    """Flat, named arrays for a model file."""
    if isinstance(posterior, MeanField):
        groups = {"mean": posterior.mean, "sd": posterior.sd}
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
        f"{group}/{name}": value.cpu().contiguous().numpy()
        for group, state in groups.items()
        for name, value in state.items()
    }


def from_arrays(arrays: dict[str, np.ndarray]) -> Posterior:
    groups: dict[str, State] = {}
    for key, array in arrays.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = torch.tensor(array)
    if "mean" in groups:
        return MeanField(groups["mean"], groups["sd"])
    shared = groups.pop("shared", {})
    return Samples(tuple(shared | groups[group] for group in sorted(groups, key=int)))
