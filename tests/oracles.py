"""The second paper's circuits in PennyLane, written from their definitions."""

import pennylane as qml


def variational_gates(name, inputs, angles):
    n = angles.shape[1]
    chain = [(i, i + 1) for i in range(n - 1)]
    cnots = {
        "dressed": [pair for start in (0, 1) for pair in chain if pair[0] % 2 == start],
        "real-amplitude": [(j, i) for i in range(n - 1) for j in range(i + 1, n)],
        "bellman": chain,
        "ladder": chain,
    }[name]
    for wire in range(n):
        qml.Hadamard(wire)
        qml.RY(inputs[..., wire], wire)
    for layer in angles:
        if name == "bellman":
            qml.Hadamard(0)
        for pair in cnots:
            qml.CNOT(pair)
        for wire in range(n):
            qml.RY(layer[wire], wire)
        if name == "bellman":
            for pair in reversed(cnots):
                qml.CNOT(pair)
    return [qml.expval(qml.PauliZ(wire)) for wire in range(n)]
