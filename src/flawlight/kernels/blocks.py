"""Group a circuit's gates into blocks on a few wires each.

The compiled kernel takes one block at a time, so that its wires stay in the fastest cache. Plain torch turns
each block into a small dense matrix.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from flawlight.circuits.circuit import decoded_pairs
from flawlight.kernels.simd import kernel

BLOCK_WIRES = 32
"""A block's rows of the state and of its gradient then take 8 KB, a quarter of the smallest usual cache."""

UNDO = "-"
"""Put before a circuit's code, this stands for the inverse circuit at the same angles."""


@dataclass(frozen=True)
class Blocks:
    """A circuit's gates, block after block. The blocks of one round share no wire."""

    wires: int
    """One more than the highest wire that a gate touches."""
    steps: np.ndarray
    """(step, 3): the index of the gate's angle, and its two wires."""
    rounds: np.ndarray
    """The round of each step, rising."""
    leaders: np.ndarray
    """For each step, a wire that names its block within the round."""


@lru_cache(maxsize=256)
def blocks(code: str) -> Blocks:
    """Return the blocks of the circuit with this `Circuit.code`, which may start with `UNDO`."""
    pairs = decoded_pairs(code.removeprefix(UNDO))
    gates = np.arange(len(pairs))
    if code.startswith(UNDO):
        gates, pairs = gates[::-1], pairs[::-1, ::-1].copy()  # swapping a gate's wires negates its angle
    wires = pairs.max(initial=0) + 1
    rounds, leaders = _group(pairs, wires)
    order = np.lexsort((leaders, rounds))
    order = order[_chained(pairs[order], rounds[order], wires)]
    steps = np.column_stack([gates, pairs])[order].astype(np.uint32)
    return Blocks(int(wires), steps, rounds[order], leaders[order])


@kernel
def _group(pairs: np.ndarray, wires: int) -> tuple[np.ndarray, np.ndarray]:
    """In each round, join wires gate by gate. A gate that would overfill a block waits, with all after it."""
    rounds, leaders = np.full(len(pairs), -1, np.int32), np.empty(len(pairs), np.int32)
    waiting, count, now = np.arange(len(pairs)), len(pairs), 0
    while count:
        parent, size, closed = np.arange(wires), np.ones(wires, np.int64), np.zeros(wires, np.bool_)
        left = 0
        for index in range(count):
            gate = waiting[index]
            i, j = pairs[gate, 0], pairs[gate, 1]
            if not (closed[i] or closed[j]):
                a, b = _leader(parent, i), _leader(parent, j)
                if a == b or size[a] + size[b] <= BLOCK_WIRES:
                    if a != b:
                        parent[b] = a
                        size[a] += size[b]
                    rounds[gate] = now
                    continue
            closed[i] = closed[j] = True
            waiting[left] = gate
            left += 1
        for gate in range(len(pairs)):
            if rounds[gate] == now:
                leaders[gate] = _leader(parent, pairs[gate, 0])
        count, now = left, now + 1
    return rounds, leaders


@kernel
def _chained(pairs: np.ndarray, rounds: np.ndarray, wires: int) -> np.ndarray:
    """Return an order in which a gate's first wire is, if possible, the second wire of the one before."""
    count = len(pairs)
    following, due = np.empty((count, 2), np.int64), np.full(wires, count)  # `due` is each wire's next gate
    for gate in range(count - 1, -1, -1):
        for side in range(2):
            following[gate, side] = due[pairs[gate, side]]
            due[pairs[gate, side]] = gate
    order, done = np.empty(count, np.int64), 0
    for first in range(count):
        gate = first
        while due[pairs[gate, 0]] == gate and due[pairs[gate, 1]] == gate:
            order[done] = gate
            done += 1
            due[pairs[gate, 0]], due[pairs[gate, 1]] = following[gate, 0], following[gate, 1]
            after = following[gate, 1]
            if after == count or rounds[after] != rounds[gate] or pairs[after, 0] != pairs[gate, 1]:
                break
            gate = after
    return order


@kernel
def _leader(parent: np.ndarray, wire: int) -> int:
    while parent[wire] != wire:
        wire = parent[wire]
    return wire
