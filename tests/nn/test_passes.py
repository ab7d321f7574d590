"""The grouping of gates for a GPU, which can be checked without one."""

import pytest
from random_circuits import random_circuit

from flawlight.kernels.passes import passes_of
from flawlight.kernels.variational import plan_for
from flawlight.nn import VariationalCircuit


@pytest.mark.parametrize("seed", range(16))
def test_each_pass_splits_a_state_into_cells_in_which_each_gate_has_its_own_bit(seed):
    qubits = 1 + seed % 8
    encoding, gates, _ = random_circuit(seed, qubits)
    plan = plan_for(VariationalCircuit(qubits, 2, gates, encoding=encoding).circuit)
    passes, waiting = passes_of(plan, plan.width, 4), plan.gates.tolist()
    for turns, basis in zip(passes.gates.tolist(), passes.bases.tolist(), strict=True):
        indices = [0]
        for bits in basis:
            indices += [index ^ bits for index in indices]
        assert sorted(indices) == list(range(1 << plan.width))
        for bit, (first, end) in enumerate(turns):
            if first < end:
                *expected, flips, reads = waiting.pop(0)
                assert ([first, end], basis[bit]) == (expected, flips)
                assert all(
                    (index & reads).bit_count() % 2 == at >> bit & 1 for at, index in enumerate(indices)
                )
    assert not waiting
