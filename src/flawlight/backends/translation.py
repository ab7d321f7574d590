"""A program as a Qiskit circuit."""

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from flawlight.circuits.gates import ROTATIONS
from flawlight.circuits.programs import Program
from flawlight.circuits.steps import Step
from flawlight.circuits.text import Names, vector_sizes


def qiskit_circuit(
    program: Program, measure: bool, named_rbs: bool = False, names: Names = ()
) -> QuantumCircuit:
    """Open slots become parameters, in order or by their `names`. `named_rbs` keeps each RBS as one box."""
    circuit, names = QuantumCircuit(program.wires), names or [("t", slot) for slot in range(program.slots)]
    vectors = {name: ParameterVector(name, size) for name, size in vector_sizes(names).items()}
    for step in program.steps:
        for name, wires, rate, slot in [step] if named_rbs or step.name != "rbs" else step.plain():
            angle = rate if slot is None else rate * vectors[names[slot][0]][names[slot][1]]
            if name == "rbs":
                gate = QuantumCircuit(2, name="RBS")
                for one in Step(name, (0, 1), 1).plain():
                    getattr(gate, one.name)(*[one.angle * angle] * (one.name == "ry"), *one.wires)
                circuit.append(gate.to_gate(label=f"RBS {angle:.2f}" if slot is None else None), wires)
            else:
                getattr(circuit, name)(*[angle] * (name in ROTATIONS), *wires)
    if measure:
        circuit.measure_all()
    return circuit
