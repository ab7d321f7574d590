"""A program as a Qiskit circuit."""

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from flawlight.circuits.programs import Program, Step


def qiskit_circuit(program: Program, measure: bool, named_rbs: bool = False) -> QuantumCircuit:
    """Open slots become parameters, in order. `named_rbs` keeps each RBS gate as one box, for drawing."""
    circuit, values = QuantumCircuit(program.wires), ParameterVector("t", program.slots)
    for name, wires, angle, slot in (program if named_rbs else program.plain()).steps:
        if name == "rbs":
            gate = qiskit_circuit(Program(2, (Step(name, (0, 1), angle),)), measure=False)
            gate.name = "RBS"
            circuit.append(gate.to_gate(label=f"RBS {angle:.2f}"), wires)
        elif name == "ry":
            circuit.ry(angle if slot is None else angle * values[slot], *wires)
        else:
            getattr(circuit, name)(*wires)
    if measure:
        circuit.measure_all()
    return circuit
