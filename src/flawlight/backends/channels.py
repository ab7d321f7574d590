"""The circuit that the `noisy` back end runs for an ansatz, as transfer matrices on Pauli coefficients.

A density matrix is a real combination of products of I, X, Y and Z, and every gate, with its noise, is a real
matrix on those coefficients. The gates are read from the back end's own transpiled circuit, so that each
pulse that Aer makes noisy is made noisy here too.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.circuit import ParameterExpression
from qiskit.circuit.library import CZGate, RZGate
from qiskit.quantum_info import PTM

from flawlight.backends.devices import named_device, relaxation
from flawlight.backends.on_qiskit import QiskitBackend
from flawlight.circuits import Ansatz
from flawlight.circuits.programs import variational_program


@dataclass(frozen=True)
class Channels:
    """A noisy circuit as CZ gates, and the runs of one-qubit gates on each wire between them.

    A run is fixed matrices with a Z rotation between each two. Run k is the first on wire k, and only those
    first runs depend on the inputs.
    """

    fixed: np.ndarray
    """(run, rotation + 1, 4, 4), in time order."""
    rates: np.ndarray
    """(run, rotation, slot): what each of the program's values adds to each rotation's angle."""
    cz: np.ndarray
    """(16, 16), with its noise."""
    pairs: list[tuple[int, int]]
    """The wires of each CZ, the lower one first."""
    after: np.ndarray
    """(CZ, 2): the run that follows it on each of its wires."""
    measured: list[int]
    """The wire that is measured for each output."""


@lru_cache(maxsize=8)
def noisy_channels(ansatz: Ansatz) -> Channels:
    """Return the ansatz's circuit as the `noisy` back end runs it."""
    program = variational_program(ansatz)
    circuit = QiskitBackend(named_device("noisy"), shots=1).template(program)[0]
    short, long = (PTM(error).data.real for error in relaxation())
    fixed = [[np.eye(4)] for _ in range(ansatz.qubits)]
    rates: list[list[np.ndarray]] = [[] for _ in fixed]
    current, measured, pairs, after = list(range(ansatz.qubits)), {}, [], []
    for gate in circuit.data:
        wires = sorted(circuit.find_bit(qubit).index for qubit in gate.qubits)
        run = current[wires[0]]
        if gate.name == "cz":
            for wire in wires:
                current[wire] = len(fixed)
                fixed.append([np.eye(4)])
                rates.append([])
            pairs.append((wires[0], wires[1]))
            after.append([current[wire] for wire in wires])
        elif gate.name == "measure":
            measured[circuit.find_bit(gate.clbits[0]).index] = wires[0]
        elif gate.name == "rz":  # it takes no time, and so has no noise
            offset, rate = _as_linear(gate.params[0], program.slots)
            fixed[run][-1] = PTM(RZGate(offset)).data.real @ fixed[run][-1]
            if rate.any():
                fixed[run].append(np.eye(4))
                rates[run].append(rate)
        elif gate.name != "barrier":
            fixed[run][-1] = short @ PTM(gate.operation).data.real @ fixed[run][-1]
    most = max(map(len, rates))
    return Channels(
        np.array([one + [np.eye(4)] * (most + 1 - len(one)) for one in fixed]),
        np.array([one + [np.zeros(program.slots)] * (most - len(one)) for one in rates]).reshape(
            len(rates), most, program.slots
        ),
        np.kron(long, long) @ PTM(CZGate()).data.real,
        pairs,
        np.array(after, int).reshape(-1, 2),
        [measured[bit] for bit in range(ansatz.qubits)],
    )


def _as_linear(angle: Any, slots: int) -> tuple[float, np.ndarray]:
    """Return an angle's value when every slot is 0, and its derivative by each slot."""
    rate = np.zeros(slots)
    if not isinstance(angle, ParameterExpression):
        return float(angle), rate
    for parameter in angle.parameters:
        rate[parameter.index] = float(angle.gradient(parameter))
    return float(angle.bind(dict.fromkeys(angle.parameters, 0))), rate
