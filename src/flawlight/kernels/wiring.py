"""Where each wire of an ansatz lives in the state vector, and its CNOTs as one permutation."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flawlight.circuits.ansatz import Ansatz
from flawlight.circuits.circuit import Gate
from flawlight.kernels.simd import LANE_BITS, LANES


class Wiring(NamedTuple):
    """Every control sits on a higher bit than its target, so a row of 16 amplitudes moves as a whole.

    Narrow circuits are padded with idle low bits, so that wire 0's H never falls within a row.
    """

    width: int
    bits: np.ndarray
    """Of each wire."""
    sources: np.ndarray
    """(block, row): where the row's first amplitude comes from. The blocks are `before` and `after`."""
    lanes: np.ndarray
    """(block, direction, 16 x 16): for each first lane, where every lane comes from, and then goes to."""
    hadamard: bool


@lru_cache(maxsize=16)
def wiring(ansatz: Ansatz) -> Wiring:
    """Return the wiring of an ansatz that `is_chain`."""
    width = max(ansatz.qubits, LANE_BITS + 1)
    bits = width - 1 - np.arange(ansatz.qubits)
    if any(control > target for control, target in ansatz.before + ansatz.after):
        bits = bits[::-1].copy()
    blocks = [ansatz.before, ansatz.after] if ansatz.after else [ansatz.before]
    lane = np.arange(LANES)
    orders = [source_indices(block, bits, lane) ^ lane[:, None] for block in blocks]
    return Wiring(
        width,
        bits,
        np.array(
            [source_indices(block, bits, np.arange(0, 1 << width, LANES)) for block in blocks], np.int32
        ),
        np.array([[order.ravel(), order.argsort().ravel()] for order in orders], np.int32),
        ansatz.hadamard,
    )


def source_indices(cnots: tuple[Gate, ...], bits: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return where the amplitudes at `indices` were before the CNOTs."""
    for control, target in reversed(cnots):
        indices = indices ^ ((indices >> bits[control] & 1) << bits[target])
    return indices
