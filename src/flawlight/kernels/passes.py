"""A circuit's fused gates in groups, each of which a GPU applies in one pass over the states."""

from typing import NamedTuple

import numpy as np

from flawlight.kernels.fusing import Plan


class Passes(NamedTuple):
    """The gates of a pass act on different qubits, so it splits a state into cells that do not mix."""

    gates: np.ndarray
    """(pass, gate, 2): its first turn, and the turn after its last. Gates with no turn fill a pass up."""
    bases: np.ndarray
    """(pass, bit): an amplitude's index is the XOR of some of these.

    The first are the gates' flips, which move within a cell. The others choose the cell, and leave the qubit
    of every gate at 0.
    """


def passes_of(plan: Plan, width: int, size: int) -> Passes:
    """Return passes of at most `size` gates, for states whose indices have `width` bits."""
    groups: list[list[list[int]]] = []
    for gate in plan.gates.tolist():
        if not groups or len(groups[-1]) == size or not all(_are_apart(gate, one) for one in groups[-1]):
            groups.append([])
        groups[-1].append(gate)
    gates, bases = np.zeros((len(groups), size, 2), np.int32), np.zeros((len(groups), width), np.int32)
    for at, group in enumerate(groups):
        gates[at, : len(group)] = [gate[:2] for gate in group]
        bases[at] = [gate[2] for gate in group] + _unread([gate[3] for gate in group], width)
    return Passes(gates, bases)


def _are_apart(gate: list[int], other: list[int]) -> bool:
    """Return whether neither gate flips the qubit that the other reads."""
    return not (_parity(gate[2] & other[3]) or _parity(other[2] & gate[3]))


def _unread(reads: list[int], width: int) -> list[int]:
    """Return a basis of the indices at which all these qubits hold 0, by Gaussian elimination."""
    basis = [1 << bit for bit in range(width)]
    for read in reads:
        pivot = next(one for one in basis if _parity(one & read))
        basis = [one ^ pivot * _parity(one & read) for one in basis if one != pivot]
    return basis


def _parity(bits: int) -> int:
    return bits.bit_count() & 1
