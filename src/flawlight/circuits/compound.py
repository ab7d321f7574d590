"""The states with several wires set, and what fermionic beam splitters do to their amplitudes."""

import itertools
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from flawlight.circuits.circuit import Gate
from flawlight.circuits.steps import Step


@lru_cache(maxsize=8)
def state_codes(wires: int, weight: int) -> np.ndarray:
    """Return each state with `weight` of the `wires` set, in the order of their subsets. Wire k is bit k."""
    return (1 << np.array(list(itertools.combinations(range(wires), weight)))).sum(axis=1)


def mixed_pairs(gates: Iterable[Gate], wires: int, weight: int) -> dict[Gate, np.ndarray]:
    """Return for each gate (i, j) the states with i set and j clear, their partners, and the sine's signs."""
    codes, found = state_codes(wires, weight), {}
    order = codes.argsort()
    for i, j in set(gates):
        first = np.flatnonzero((codes >> i & 1) > (codes >> j & 1))
        second = order[np.searchsorted(codes, codes[first] ^ (1 << i | 1 << j), sorter=order)]
        between = np.bitwise_count(codes[first] & ((1 << max(i, j)) - (2 << min(i, j)))).astype(int)
        found[i, j] = np.stack([first, second, 1 - 2 * (between & 1)])
    return found


def fbs_steps(gates: Iterable[Gate], first_slot: int = 0) -> tuple[Step, ...]:
    """Return fermionic beam splitters: RBS gates whose sine is negated by each set wire that they span."""
    steps = []
    for slot, (i, j) in enumerate(gates, first_slot):
        parity = [Step("cz", (between, i)) for between in range(min(i, j) + 1, max(i, j))]
        steps += [*parity, Step("rbs", (i, j), 1, slot), *parity]
    return tuple(steps)
