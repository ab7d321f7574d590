"""Seeded circuits of every kind of gate."""

import numpy as np

from flawlight.circuits.gates import GATE_WIRES, ROTATIONS

GATES = [name for name in GATE_WIRES if name not in ROTATIONS]
ON_TWO = [name for name, wires in GATE_WIRES.items() if wires == 2]


def random_circuit(seed, qubits):
    """Return an encoding, a layer's gates and observables."""
    rng = np.random.default_rng(seed)

    def gate(names):
        name = str(rng.choice([one for one in names if qubits > 1 or one not in ON_TWO]))
        return name, *rng.permutation(qubits)[: 1 + (name in ON_TWO)].tolist()

    def data():
        return "data", *gate(ROTATIONS), int(rng.integers(qubits + 2))

    gates = [data() if rng.random() < 0.2 else gate([*GATES, *ROTATIONS]) for _ in range(rng.integers(1, 14))]
    listed = [("h", wire) for wire in range(qubits)] + [data(), gate(GATES), data()]
    observables = ["".join(rng.choice(list("IXYZ"), qubits, p=[0.55, 0.15, 0.15, 0.15])) for _ in range(4)]
    return "paper" if rng.random() < 0.3 else listed, [*gates, gate(ROTATIONS)], observables
